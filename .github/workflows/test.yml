# The tests on real Windows and macOS. `.ci/run` has the full set, on Linux and under Wine.
name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: macos-15, script: test }
          - { runner: ubuntu-24.04, script: test }
          - { runner: windows-2025, script: 'test:windows' }
    name: ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - run: rustup update stable --no-self-update
      - run: npm ci
      - run: npm run ${{ matrix.script }}
