name: evidence
on: pull_request
permissions:
  contents: read
jobs:
  produced:
    if: startsWith(github.head_ref, 'agent/')
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      # The signers come from the base, since the pull request could add its own.
      - run: |
          git fetch origin 'refs/notes/*:refs/notes/*'
          git show "$BASE:.intutic/signers" >"$RUNNER_TEMP/signers"
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
      - uses: OWNER/intutic/action@COMMIT
        with:
          produced: ${{ github.event.pull_request.base.sha }}..${{ github.event.pull_request.head.sha }}
          signers: ${{ runner.temp }}/signers
          tested: npm test
