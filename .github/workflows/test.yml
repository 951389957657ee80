name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable --no-self-update
      - run: cargo +stable clippy --locked --all-targets -- -D warnings
      - run: cargo +stable test --locked --no-fail-fast
      - run: cargo +stable clippy --locked --all-features -- -D warnings
      - run: cargo +stable test --locked --no-fail-fast -p onbeat-interop

  check:
    strategy:
      fail-fast: false
      matrix:
        target:
          - aarch64-apple-ios
          - aarch64-linux-android
          - armv7-unknown-linux-gnueabihf
          - x86_64-unknown-freebsd
        scope: [--all-targets]
        include:
          - target: aarch64-pc-windows-msvc
            scope: --lib
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable --no-self-update
      - run: rustup target add --toolchain stable ${{ matrix.target }}
      - run: cargo +stable clippy --locked --target ${{ matrix.target }} ${{ matrix.scope }} -- -D warnings
