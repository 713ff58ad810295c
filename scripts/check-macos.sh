#!/bin/sh
# Lints the macOS code on Linux, with conda-forge's Rust and its standard library for Apple silicon.
# That Rust is also the oldest that Cargo.toml allows. Needs micromamba.
set -eu
cd "$(dirname "$0")/.."

target=aarch64-apple-darwin
version=1.94.0
toolchain=${REWIND_MACOS_TOOLCHAIN:-$PWD/target/macos/rust-$version}

if [ ! -x "$toolchain/bin/cargo-clippy" ]; then
  micromamba create --yes --quiet --prefix "$toolchain" --override-channels --channel conda-forge \
    "rust=$version" "rust-std-$target=$version"
fi

# Nothing is linked, so the C libraries, which would need Apple's SDK, aren't built.
set --
for library in git2 z libdeflate; do
  set -- "$@" --config "target.$target.$library.rustc-link-lib=[]"
done

# psm has no `links` key to override, so its assembler and archiver are no-ops.
export CC_aarch64_apple_darwin=true AR_aarch64_apple_darwin=true

PATH=$toolchain/bin:$PATH CARGO_TARGET_DIR=target/macos \
  cargo clippy "$@" --locked --all-targets --target "$target" -- --deny warnings
