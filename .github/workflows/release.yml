# A tag such as v0.1.0 builds, tests and publishes. A manual run stops before publishing.
name: Release

on:
  push:
    tags: ['v*']
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { platform: darwin-arm64, runner: macos-15 }
          - { platform: darwin-x64, runner: macos-15-intel }
          - { platform: linux-arm64-gnu, runner: ubuntu-24.04-arm, image: 'almalinux:8' }
          - { platform: linux-arm64-musl, runner: ubuntu-24.04-arm, image: 'node:22-alpine' }
          - { platform: linux-x64-gnu, runner: ubuntu-24.04, image: 'almalinux:8' }
          - { platform: linux-x64-musl, runner: ubuntu-24.04, image: 'node:22-alpine' }
          - { platform: win32-x64, runner: windows-2025 }
    name: ${{ matrix.platform }}
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
      IMAGE: ${{ matrix.image }}
      MACOSX_DEPLOYMENT_TARGET: '11.0'
      # Cargo.toml favours build time. A smaller executable takes fewer page faults in each hook.
      CARGO_PROFILE_RELEASE_LTO: fat
      CARGO_PROFILE_RELEASE_CODEGEN_UNITS: '1'
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - if: runner.os == 'Linux'
        run: >
          docker run --rm --init --env GITHUB_REPOSITORY --volume "$PWD:/source" --workdir /source
          --env CARGO_PROFILE_RELEASE_LTO --env CARGO_PROFILE_RELEASE_CODEGEN_UNITS
          "$IMAGE" sh .github/build-linux.sh "$PLATFORM"
      - if: runner.os != 'Linux'
        uses: actions/setup-node@v5
        with:
          node-version: 22
      - if: runner.os == 'macOS'
        run: |
          rustup update stable
          npm ci
          npm test
          node scripts/package.js dist "$PLATFORM"
      - if: runner.os == 'Windows'
        shell: bash
        env:
          # Users need no Visual C++ runtime.
          RUSTFLAGS: -C target-feature=+crt-static
        run: |
          rustup update stable --no-self-update
          npm ci
          npm run test:windows
          node scripts/package.js dist "$PLATFORM"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist/*.tgz
          if-no-files-found: error

  publish:
    if: github.ref_type == 'tag' && github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - uses: actions/download-artifact@v5
        with:
          path: dist/platforms
          merge-multiple: true
      - name: Check that the tag matches the package version
        run: test "$GITHUB_REF_NAME" = "v$(node --print "require('./package.json').version")"
      - run: node scripts/package.js dist main
      - name: Publish the platforms, then the package that depends on them
        # npm authenticates with this job's OIDC token. A repeated run skips what is already published.
        run: |
          for tarball in ./dist/platforms/*.tgz ./dist/*.tgz; do
            package=$(tar -xzOf "$tarball" package/package.json | jq --raw-output '"\(.name)@\(.version)"')
            if [ -n "$(npm view "$package" version 2>/dev/null)" ]; then continue; fi
            npm publish --provenance --access public "$tarball"
          done
