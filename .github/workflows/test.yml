name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  simulator:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.14"]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run

  tdengine:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        image:
          - tdengine/tdengine:3.3.6.13
          - tdengine/tsdb:3.3.8.8
          - tdengine/tsdb:3.4.1.13
          - tdengine/tsdb:3.4.2.8
          - tdengine/tsdb:3.4.3.9
    services:
      tdengine:
        image: ${{ matrix.image }}
        env:
          TAOS_TELEMETRY_REPORTING: "0"
          TAOS_CRASH_REPORTING: "0"
          TAOS_DISABLE_EXPLORER: "1"
          TAOS_SUPPORT_VNODES: "256"
          TAOS_TMQ_MAX_TOPIC_NUM: "200"
        ports:
          - 127.0.0.1:6041:6041
        options: >-
          --health-cmd "taos -k | grep -q 'service ok' && bash -c ': </dev/tcp/127.0.0.1/6041'"
          --health-interval 2s --health-retries 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: make test
        env:
          TDENGINE_URL: ws://127.0.0.1:6041

  valkey:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: .ci/valkey
