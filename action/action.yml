name: intutic
description: Run an AI agent in a sandbox, verify the signed evidence, and upload it. Or check that such runs produced some commits
inputs:
  run:
    description: The agent's command, for bash. Without one, the action checks `produced` against the evidence in git notes
  policy:
    description: A policy file to apply whole
  allow:
    description: More egress rules, one to a line
  flags:
    description: More arguments for `intutic run`, one to a line
  require:
    description: The lowest grade to accept
    default: inspected
  fail-on:
    description: The classes of finding that fail the job, with commas between
    default: withheld
  tested:
    description: Test commands, one to a line, that must have passed on the tree that the agent left. `true` stands for whichever ran last
  produced:
    description: A commit, or a range BASE..REV, that runs must have produced. If the agent commits, the default is HEAD, and `false` turns the check off
  signers:
    description: The signers file to verify against. The default is this job's own key
  managed:
    description: A copy of the managed policy's folder, which each run must have had
  release:
    description: The address of a release's tarball, to install instead of building intutic
  sha256:
    description: The SHA-256 of that tarball
  signing-key:
    description: A private key from `intutic key --new`. Without one, the evidence proves nothing outside this job
  artifact:
    description: The name under which the evidence is uploaded
    default: intutic-evidence
outputs:
  evidence:
    description: The folder with events.jsonl and attestation.json
    value: ${{ runner.temp }}/${{ inputs.artifact }}
  grade:
    description: The run's grade, if its evidence is verified
    value: ${{ steps.verify.outputs.grade }}
runs:
  using: composite
  steps:
    - name: Install intutic
      id: install
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action.sh" install'
      env:
        INPUT_RUN: ${{ inputs.run }}
        INPUT_PRODUCED: ${{ inputs.produced }}
        INPUT_SIGNERS: ${{ inputs.signers }}
        INPUT_RELEASE: ${{ inputs.release }}
        INPUT_SHA256: ${{ inputs.sha256 }}
    - name: Run the agent
      id: run
      if: ${{ inputs.run != '' }}
      shell: bash
      run: '"$RUNNER_TEMP/intutic-action.sh" run'
      env:
        EVIDENCE: ${{ runner.temp }}/${{ inputs.artifact }}
        INPUT_RUN: ${{ inputs.run }}
        INPUT_POLICY: ${{ inputs.policy }}
        INPUT_ALLOW: ${{ inputs.allow }}
        INPUT_FLAGS: ${{ inputs.flags }}
        INPUT_REQUIRE: ${{ inputs.require }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_SIGNING_KEY: ${{ inputs.signing-key }}
    - name: Verify the evidence
      id: verify
      if: ${{ !cancelled() && steps.install.outcome == 'success' }}
      shell: bash
      run: '"$RUNNER_TEMP/intutic-action.sh" verify'
      env:
        EVIDENCE: ${{ runner.temp }}/${{ inputs.artifact }}
        INPUT_REQUIRE: ${{ inputs.require }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_TESTED: ${{ inputs.tested }}
        INPUT_MANAGED: ${{ inputs.managed }}
        INPUT_RUN: ${{ inputs.run }}
        INPUT_PRODUCED: ${{ inputs.produced }}
        INPUT_SIGNERS: ${{ inputs.signers }}
    - name: Upload the evidence
      if: ${{ always() && steps.run.outcome != 'skipped' }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/${{ inputs.artifact }}
    - name: Send what waits for the evidence store
      if: ${{ always() && steps.run.outcome != 'skipped' }}
      shell: bash
      run: intutic upload
