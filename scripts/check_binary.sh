#!/usr/bin/env bash
# Usage: check_binary.sh FILE [NEWEST_GLIBC]
# Fails unless a Linux binary exports only Node-API's entry points and rav1d's, and needs no glibc newer than the one given.
set -euo pipefail

exports=$(readelf --wide --dyn-syms "$1" | awk '$5 ~ /GLOBAL|WEAK/ && $7 != "UND" { print $8 }')
echo "$1 exports: $exports"
grep -qx napi_register_module_v1 <<<"$exports"
# rav1d cannot be built without its C interface. Nothing calls that, and Node loads an addon's symbols privately.
if grep -vx -e napi_register_module_v1 -e node_api_module_get_api_version_v1 -e 'dav1d_[a-z_]*' <<<"$exports"; then
  echo "Those are not Node-API's entry points." >&2
  exit 1
fi

if [ $# -gt 1 ]; then
  needed=$(readelf --wide --version-info "$1" | grep -oP 'GLIBC_\K[0-9.]+' | sort -V | tail -1)
  echo "$1 needs glibc $needed"
  printf '%s\n' "$needed" "$2" | sort --version-sort --check=quiet || { echo "That is newer than $2." >&2; exit 1; }
fi
