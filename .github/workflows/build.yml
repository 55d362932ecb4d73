# Builds and tests the binary on each platform of npm/. A tag such as v1.2.3 also publishes them.
name: Build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  build:
    name: ${{ matrix.platform }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          # AlmaLinux 8 has glibc 2.28, the oldest that Node 20 runs on.
          - { platform: linux-x64-gnu, runner: ubuntu-24.04, image: "almalinux:8", glibc: "2.28" }
          - { platform: linux-arm64-gnu, runner: ubuntu-24.04-arm, image: "almalinux:8", glibc: "2.28" }
          - {
              platform: linux-x64-musl,
              runner: ubuntu-24.04,
              image: "node:22-alpine",
              lacks: onnxruntime-node,
            }
          - {
              platform: linux-arm64-musl,
              runner: ubuntu-24.04-arm,
              image: "node:22-alpine",
              lacks: onnxruntime-node,
            }
          - { platform: darwin-x64, runner: macos-15-intel, lacks: onnxruntime-node }
          - { platform: darwin-arm64, runner: macos-15 }
          - { platform: win32-x64-msvc, runner: windows-2025 }
          - { platform: win32-arm64-msvc, runner: windows-11-arm }
    env:
      # A package that has no build for this platform. The tests that compare Tenon with it are listed, and left out.
      TENON_TEST_WITHOUT: ${{ matrix.lacks }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        if: ${{ !matrix.image }}
        with:
          node-version: 22
      - uses: dtolnay/rust-toolchain@stable
        if: ${{ !matrix.image }}
      - run: npm test
        if: ${{ !matrix.image }}
      # Not a container job, whose actions cannot run on Alpine for arm64.
      - run: docker run --rm --init --env TENON_TEST_WITHOUT --volume "$PWD:/tenon" --workdir /tenon "$IMAGE" sh .github/test_in_container.sh
        if: matrix.image
        env:
          IMAGE: ${{ matrix.image }}
      - run: scripts/check_binary.sh tenon.${{ matrix.platform }}.node ${{ matrix.glibc }}
        if: matrix.glibc
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: tenon.${{ matrix.platform }}.node
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    environment: npm
    # Trusted publishing: npm takes this job's identity in place of a token.
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          # It comes with npm 11. Trusted publishing needs 11.5.1 or later.
          node-version: 24
          package-manager-cache: false
      - uses: dtolnay/rust-toolchain@stable
      - name: Check that the tag is the package's version
        run: test "$GITHUB_REF_NAME" = "v$(node -p "require('./package.json').version")"
      - uses: actions/download-artifact@v5
        with:
          path: ${{ runner.temp }}/binaries
          merge-multiple: true
      - run: npm ci
      # It lists the platform packages first, so that no package names one that is not there yet.
      - run: node scripts/release.mjs "$RUNNER_TEMP/binaries" "$RUNNER_TEMP/release" >"$RUNNER_TEMP/tarballs"
      - run: xargs node scripts/publish.mjs <"$RUNNER_TEMP/tarballs"
