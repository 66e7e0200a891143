name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt
      - uses: actions/setup-go@v5
        with:
          go-version-file: bench/gnark-prover/go.mod
          cache-dependency-path: "**/*.sum"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run
        env:
          BUCKETWORKS_NO_SKIPS: "1"
          RUSTUP_TOOLCHAIN: "1.95"

  install:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal
      - run: scripts/test-install

  arm:
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 90
    env:
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --component clippy
      - run: cargo clippy --workspace --all-targets --locked -- -D warnings
      - run: scripts/test
