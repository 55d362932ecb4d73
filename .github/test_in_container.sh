#!/bin/sh
# Builds and tests in a fresh AlmaLinux 8 or node:alpine container.
set -eu

if command -v apk >/dev/null; then
  apk add --no-cache curl gcc git musl-dev
else
  dnf module enable -y nodejs:22
  dnf install -y gcc git nodejs npm
fi
curl --proto '=https' -sSf -o /tmp/rustup.sh https://sh.rustup.rs
sh /tmp/rustup.sh -y --profile minimal
PATH=$HOME/.cargo/bin:$PATH npm test
