name: intutic
description: Run an AI agent in a sandbox, verify the signed evidence, and upload it
inputs:
  run:
    description: The agent's command, for bash
    required: true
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
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action.sh" install'
    - name: Run the agent
      id: run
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
      if: ${{ !cancelled() && steps.run.outcome != 'skipped' }}
      shell: bash
      run: '"$RUNNER_TEMP/intutic-action.sh" verify'
      env:
        EVIDENCE: ${{ runner.temp }}/${{ inputs.artifact }}
        INPUT_REQUIRE: ${{ inputs.require }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_TESTED: ${{ inputs.tested }}
    - name: Upload the evidence
      if: ${{ always() && steps.run.outcome != 'skipped' }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/${{ inputs.artifact }}
