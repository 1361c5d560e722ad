# A tag such as v0.1.0 drafts a release with a binary for each platform.
name: release
on:
  push: { tags: ["v*"] }
permissions: { contents: read }

jobs:
  build:
    strategy:
      matrix:
        include:
          # The oldest runners, since a binary needs at least the glibc that it was built on.
          - { runner: ubuntu-22.04, platform: linux-amd64 }
          - { runner: ubuntu-22.04-arm, platform: linux-arm64 }
          - { runner: macos-15, platform: macos-arm64 }
          - { runner: macos-15-intel, platform: macos-amd64 }
    runs-on: ${{ matrix.runner }}
    env: { MACOSX_DEPLOYMENT_TARGET: "13.0" }
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.100 --profile minimal && cargo +1.100 build --locked --release
      - run: test "$(target/release/lakehouse --version)" = "lakehouse ${GITHUB_REF_NAME#v}"
      - run: tar -czf "lakehouse-${{ matrix.platform }}.tar.gz" LICENSE -C target/release lakehouse
      - uses: actions/upload-artifact@v4
        with: { name: "${{ matrix.platform }}", path: "*.tar.gz" }

  draft:
    needs: build
    runs-on: ubuntu-24.04
    permissions: { contents: write }
    steps:
      - uses: actions/download-artifact@v5
        with: { merge-multiple: true }
      - run: sha256sum ./*.tar.gz >SHA256SUMS && gh release create "$GITHUB_REF_NAME" --draft --generate-notes ./*
        env: { GH_TOKEN: "${{ github.token }}", GH_REPO: "${{ github.repository }}" }
