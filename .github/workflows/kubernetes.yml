# The full default stack, with what the lab has to stand in for: the official node image and the upstream charts.
name: kubernetes
on:
  push: { branches: [main] }
  pull_request:
permissions: { contents: read }

jobs:
  default-stack:
    strategy:
      fail-fast: false
      matrix: { runner: [ubuntu-24.04, ubuntu-24.04-arm] }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - name: Make room for the images
        run: sudo rm -rf /usr/share/dotnet /usr/local/lib/android /opt/ghc
      - run: rustup toolchain install 1.100 --profile minimal && cargo +1.100 install --locked --debug --path .
      - run: lakehouse doctor && lakehouse demo && lakehouse run jobs/spark_pi.yaml && lakehouse plan --check
      - name: A large upload and a query through ingress-nginx
        run: |
          eval "$(lakehouse env)"
          address() { lakehouse status | grep -o "http://$1.localhost:[0-9]*"; }
          head -c 100M /dev/urandom >large
          curl --fail-with-body --aws-sigv4 "aws:amz:$AWS_REGION:s3" --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
            --header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' --upload-file large "$(address s3)/lakehouse/large"
          page=$(curl --fail-with-body --header 'X-Trino-User: ci' --data 'SELECT 1' "$(address trino)/v1/statement")
          while next=$(jq --exit-status --raw-output .nextUri <<<"$page"); do page=$(curl --fail-with-body "$next"); done
          jq --exit-status '.stats.state == "FINISHED"' <<<"$page"
      - name: The table outlives stop and down
        run: for command in stop down; do lakehouse "$command"; lakehouse up; lakehouse verify; done
      - if: failure()
        run: lakehouse logs --all --out logs
      - if: failure()
        uses: actions/upload-artifact@v4
        with: { name: "logs-${{ matrix.runner }}", path: logs }
