name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache: false
      - run: rustup toolchain install 1.95 --profile minimal --component rustfmt,clippy && rustup default 1.95
      - uses: actions/cache@v4
        with:
          path: ~/.cache/tfshim-test-programs
          key: test-programs-${{ hashFiles('tests/src/programs.rs', 'Makefile') }}
      # Ubuntu keeps ordinary users from the namespaces in which `replay` and `shrink` shut a provider in.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  action:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - uses: hashicorp/setup-terraform@v3
        with:
          terraform_wrapper: false
      - run: terraform -chdir=tests/scenarios init
      - uses: ./
        id: traced
        with:
          command: terraform apply -auto-approve
          working-directory: tests/scenarios
      - env:
          REPORT: ${{ steps.traced.outputs.report }}
        run: tfshim diff "$REPORT" "$REPORT" --fail-on slower=20%
