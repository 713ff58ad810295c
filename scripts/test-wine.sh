#!/bin/bash
# Cross-builds for Windows x64 and runs the tests under Wine, as an ordinary user. Needs Debian, root, Rust and micromamba.
#
# Usage: test-wine.sh [setup | stage | rust FILTER | js FILE... | cargo ARG...]. Without arguments it runs the first four.
# WINE_WORK_DIRECTORY holds the toolchain (default: target/wine).
set -euo pipefail
cd "$(dirname "$0")/.."

target=x86_64-pc-windows-gnu
work=${WINE_WORK_DIRECTORY:-$PWD/target/wine}
# The checkout may be in a private home, so the Wine user gets copies of what it runs.
stage=${TMPDIR:-/tmp}/rewind-wine-$(echo "$work" | cksum | cut -d' ' -f1)
checkout=$stage/checkout

export MAMBA_ROOT_PREFIX=$work/mamba LIBNODE_PATH=$work/libnode
export CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUSTFLAGS="--sysroot $work/sysroot"

install_conda_package() {
  micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$@"
}

# As root, Wine ignores the read-only attribute and can open the machine's serial ports.
run_as_user() {
  setpriv --reuid=nobody --regid=nogroup --clear-groups env -i PATH=/usr/bin:/bin HOME="$stage/home" LC_ALL=C.UTF-8 \
    WINEPREFIX="$stage/home/prefix" WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml=" WINEPATH="Z:$stage/node" "$@"
}

# conda-forge has no standard library for the target. The subshell keeps the unstable options from other builds.
build_standard_library() (
  install_conda_package "$work/rust-src" --no-deps "rust-src=$(rustc --version | cut -d' ' -f2)"
  sources=$work/rust-src/lib/rustlib/src/rust/library
  libraries=$work/sysroot/lib/rustlib/$target/lib
  mkdir -p "$libraries" "$work/std/src"
  cd "$work/std"
  echo '#![no_std]' >src/lib.rs
  printf '[package]\nname = "empty"\nedition = "2024"\n[workspace]\n[profile.release]\nopt-level = 1\n' >Cargo.toml
  export RUSTC_BOOTSTRAP=1
  RUSTFLAGS=-Cembed-bitcode=yes __CARGO_TESTS_ONLY_SRC_ROOT=$sources \
    cargo build --quiet --release --target $target --target-dir target -Zbuild-std=std,panic_abort,test
  find target/$target/release \( -name '*.rlib' -o -name '*.rmeta' \) ! -name '*empty*' -exec cp {} "$libraries" \;
  for object in rsbegin rsend; do
    rustc --target $target --emit=obj -O -o "$libraries/$object.o" "$sources/rtstartup/$object.rs"
  done
  rm -r "$work/std"
)

create_prefix() {
  mkdir -p "$stage/home"
  chown nobody "$stage/home"
  CONDA_OVERRIDE_WIN=10 install_conda_package "$stage/node" --platform win-64 nodejs=22
  chmod -R a+rX "$stage"
  run_as_user wineboot --init
  run_as_user wine reg add 'HKCU\Software\Wine' /v Version /d win10 /f
  # Rust's standard library imports ProcessPrng, which Wine 8 lacks.
  x86_64-w64-mingw32-gcc -shared -x c - -o "$stage/home/prefix/drive_c/windows/system32/bcryptprimitives.dll" <<'END'
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE buffer, SIZE_T size) { return RtlGenRandom(buffer, size); }
END
}

set_up_toolchain() {
  if ! command -v wine >/dev/null || ! command -v x86_64-w64-mingw32-gcc >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends wine wine64 gcc-mingw-w64-x86-64-win32 >/dev/null
  fi
  # napi's build script demands these files, but the addon finds Node-API in node.exe at run time.
  mkdir -p "$LIBNODE_PATH"
  [ -e "$LIBNODE_PATH/libnode.a" ] || { : >"$LIBNODE_PATH/libnode.dll" && echo '!<arch>' >"$LIBNODE_PATH/libnode.a"; }
  [ -e "$work/sysroot/lib/rustlib/$target/lib/rsend.o" ] || build_standard_library
  [ -e "$stage/home/prefix/drive_c/windows/system32/bcryptprimitives.dll" ] || create_prefix
}

# Copies the package and its tests, with the Windows binaries. Wine has no Git, so Linux's creates a repository.
stage_checkout() {
  cargo build --locked --target $target
  rm -rf "$checkout"
  mkdir -p "$checkout/npm/native"
  git ls-files -z --cached --others --exclude-standard | tar --null --files-from - --ignore-failed-read -c | tar -x -C "$checkout"
  x86_64-w64-mingw32-strip target/$target/debug/rewind.exe -o "$checkout/npm/native/rewind.exe"
  x86_64-w64-mingw32-strip target/$target/debug/rewind.dll -o "$checkout/npm/native/rewind.node"
  node __test__/windows/repository.mjs "$checkout/repository"
  chmod -R a+rX "$checkout"
}

# node.exe can't write to a Unix pipe, so its output goes through a file.
run_windows_program() {
  local log status=0
  log=$(mktemp)
  (cd "$checkout" && run_as_user REWIND_TEST_WINE=1 wine "$@") </dev/null >"$log" 2>&1 || status=$?
  cat "$log"
  rm "$log"
  return $status
}

run_rust_tests() {
  local executable
  executable=$(cargo test --locked --lib --no-run --target $target --message-format json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
  install -m 755 "$executable" "$checkout/tests.exe"
  # These tests run Git.
  run_windows_program tests.exe --quiet --skip _and_git_gc --skip forgetting_a_file_in_a_git_directory "$@" |
    tee "$work/rust-tests.log"
  # Under Wine, a stack overflow exits with 0.
  grep --quiet '^test result: ok' "$work/rust-tests.log"
}

run_javascript_tests() {
  run_windows_program node.exe __test__/windows/run.mjs "$@"
}

case ${1:-all} in
setup) set_up_toolchain ;;
cargo) cargo "$2" --target $target "${@:3}" ;;
stage) stage_checkout ;;
rust) run_rust_tests "${@:2}" ;;
js) run_javascript_tests "${@:2}" ;;
all)
  set_up_toolchain
  stage_checkout
  run_rust_tests
  run_javascript_tests
  ;;
*) echo "Unknown step: $1" >&2 && exit 2 ;;
esac
