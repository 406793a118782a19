name: agent
on: workflow_dispatch
permissions:
  contents: read
jobs:
  fix:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: npm install --global @anthropic-ai/claude-code
      - uses: OWNER/intutic/action@COMMIT
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          run: claude -p 'Fix the failing test.' --allowedTools Bash,Edit
          policy: .intutic/policy.toml
          flags: |
            --budget=5
            --timeout=30m
          fail-on: withheld,dlp
          tested: npm test
          signing-key: ${{ secrets.INTUTIC_SIGNING_KEY }}
