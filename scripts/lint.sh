#!/bin/sh
# The formatter, the linters and the type checks. Run it as `npm run lint`.
set -ex

cargo fmt --check
node scripts/check-layers.js
cargo clippy --locked --all-targets -- --deny warnings
prettier --check .
oxlint --deny-warnings
node scripts/types.js --check
tsc
