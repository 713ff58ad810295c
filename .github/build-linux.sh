#!/bin/sh
# Builds, tests and packs one Linux platform inside a container: Alpine for musl, and for glibc
# AlmaLinux 8, whose glibc 2.28 is the oldest that Node 20 runs on.
set -eux

case $1 in
  *-musl)
    apk add --no-cache bash build-base coreutils curl git util-linux
    # A statically linked C runtime prevents building a shared library.
    export RUSTFLAGS='-C target-feature=-crt-static'
    ;;
  *)
    dnf module enable --assumeyes nodejs:22
    dnf install --assumeyes diffutils findutils gcc git make nodejs npm procps-ng util-linux
    ;;
esac
curl --proto '=https' --fail --silent --show-error https://sh.rustup.rs | sh -s -- -y --profile minimal
export PATH="$HOME/.cargo/bin:$PATH"

npm ci
npm test
node scripts/package.js dist "$1"
