# The tests that concern the kernel, on each supported kernel. See docs/kernel-ci.md.
name: Kernels

on:
  push:
    branches: [main]
  pull_request:
  # Debian's kernels change without a commit here.
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cargo/registry
            target
          key: cargo-${{ runner.arch }}-${{ hashFiles('Cargo.lock') }}
          restore-keys: cargo-${{ runner.arch }}-
      - run: make build
      - uses: actions/upload-artifact@v4
        with:
          name: fulmar
          path: build/fulmar
          if-no-files-found: error
          retention-days: 7

  test:
    name: Linux ${{ matrix.kernel }}
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        kernel: ["6.1", "6.12", host]
    env:
      KERNEL: ${{ matrix.kernel }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: fulmar
          path: build
      - name: Install the tools
        run: |
          chmod +x build/fulmar
          scripts/install run kernel
      - name: Run the tests
        run: |
          accel=tcg
          if [[ -c /dev/kvm ]]; then
            sudo chown "$(id -u)" /dev/kvm
            accel=kvm
          fi
          scripts/test-kernel --accel "$accel" --out reports "$KERNEL"
      - name: Sum up
        if: ${{ !cancelled() && hashFiles('reports/summary.json') != '' }}
        run: |
          {
            jq --raw-output '"### \(.kernel): \(.verdict)", "\(.passed) passed, \(.failed) failed, \(.skipped) skipped"' reports/summary.json
            echo '```'
            cat reports/verifier.txt || true
            grep '^not ok' reports/results.tap || true
            echo '```'
          } >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: reports-${{ matrix.kernel }}
          path: reports

  runner:
    name: The runner's own verdicts
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          name: fulmar
          path: build
      - name: Install the tools
        run: |
          chmod +x build/fulmar
          scripts/install run kernel
      - run: scripts/as-root bats --print-output-on-failure tests/kernel-runner
