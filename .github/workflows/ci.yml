name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          # .ci/upgrade builds the first release.
          fetch-depth: 0
      - run: rustup update stable && rustup default stable
      - run: .ci/run
