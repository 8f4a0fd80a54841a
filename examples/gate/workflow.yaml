# A nightly gate in three shards. Copy it to .github/workflows/ in a provider's repository.
name: gate
on:
  schedule: [{cron: "17 2 * * *"}]
  workflow_dispatch:
permissions:
  contents: read
  actions: read # For the baseline.
env:
  # Your fork or mirror of capi-harness, which these jobs build.
  HARNESS_GIT: ${{ vars.CAPI_HARNESS_GIT }}

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - run: cargo install --locked --git "$HARNESS_GIT" --root . capi-harness
      - uses: actions/upload-artifact@v4
        with: {name: capi-harness, path: bin/capi-harness}

  shard:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 240
    strategy:
      # A cancelled shard has seconds to delete its clusters.
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with: {name: capi-harness, path: "${{ runner.temp }}"}
      - run: sudo install "$RUNNER_TEMP/capi-harness" /usr/local/bin
      # Without exec, the runner's signals would stop at the shell.
      - run: exec capi-harness run --config e2e/config.yaml --shard "$SHARD" --timeout 1h
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
      - if: always()
        uses: actions/upload-artifact@v4
        with: {name: "shard-${{ matrix.shard }}", path: _artifacts}
      - if: always()
        run: capi-harness clean --timeout 4m

  # This job is the gate.
  report:
    needs: shard
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v5
        with: {name: capi-harness, path: "${{ runner.temp }}"}
      - run: sudo install "$RUNNER_TEMP/capi-harness" /usr/local/bin
      - uses: actions/download-artifact@v5
        with: {pattern: shard-*, path: shards}
      - name: Fetch the last green report, if there is one
        continue-on-error: true
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          id=$(gh run list --workflow "$GITHUB_WORKFLOW" --status success --limit 1 --json databaseId --jq '.[0].databaseId')
          gh run download "$id" --name report --dir baseline
          echo BASELINE=baseline >> "$GITHUB_ENV"
      - run: capi-harness report shards --require lifecycle ${BASELINE:+--baseline "$BASELINE"}
      - if: always()
        uses: actions/upload-artifact@v4
        with: {name: report, path: _report}
