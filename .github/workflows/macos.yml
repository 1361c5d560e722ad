name: macos
on:
  push: { branches: [main] }
  pull_request:
permissions: { contents: read }

jobs:
  local-target:
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.100 --profile minimal && cargo +1.100 install --locked --debug --path .
      - run: lakehouse demo --target local && lakehouse plan --check
      - run: lakehouse snapshot save demo && lakehouse snapshot restore demo
      - run: lakehouse down && lakehouse up && lakehouse verify
      - if: failure()
        run: lakehouse logs --all --out logs
      - if: failure()
        uses: actions/upload-artifact@v4
        with: { name: logs, path: logs }
