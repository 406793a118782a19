#!/usr/bin/env bash
# The steps of action.yml. Inputs come as variables, so that none is ever read as shell.
set -euo pipefail

# The runner's own, which the agent cannot write.
public_key=$RUNNER_TEMP/intutic-public.pem

demands=(--require "${INPUT_REQUIRE:-inspected}")
[[ -z ${INPUT_FAIL_ON:-} ]] || demands+=(--fail-on "$INPUT_FAIL_ON")

# Each line of the text that is not empty, without the space around it.
lines() {
    sed -e 's/^[[:space:]]*//' -e 's/[[:space:]]*$//' -e '/^$/d' <<<"$1"
}

install_intutic() {
    # The action may lie in the workspace, where the agent could rewrite it.
    cp "$0" "$RUNNER_TEMP/intutic-action.sh"
    ! command -v intutic >/dev/null || return 0
    cargo install --locked --root "$RUNNER_TEMP/intutic" \
        --path "$GITHUB_ACTION_PATH/../intutic-agent"
    echo "$RUNNER_TEMP/intutic/bin" >>"$GITHUB_PATH"
}

run_agent() {
    local flags=(--out "$EVIDENCE" "${demands[@]}") line token status=0
    [[ -z ${INPUT_POLICY:-} ]] || flags+=(--policy "$INPUT_POLICY")
    while read -r line; do flags+=("--allow=$line"); done < <(lines "${INPUT_ALLOW:-}")
    while read -r line; do flags+=("$line"); done < <(lines "${INPUT_FLAGS:-}")
    if [[ -n ${INPUT_SIGNING_KEY:-} ]]; then
        export INTUTIC_SIGNING_KEY=$INPUT_SIGNING_KEY
    else
        echo "::warning::There is no signing-key, so only this job can verify the evidence."
    fi
    intutic key >"$public_key"

    # The runner obeys commands in a step's output, and the agent writes that.
    token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
    echo "::stop-commands::$token"
    intutic run "${flags[@]}" -- bash -eo pipefail -c "$INPUT_RUN" 2>&1 || status=$?
    printf '\n::%s::\n' "$token"
    return "$status"
}

verify_evidence() {
    local said line
    while read -r line; do
        case $line in
        true) demands+=(--tested) ;;
        false) ;;
        *) demands+=("--tested=$line") ;;
        esac
    done < <(lines "${INPUT_TESTED:-}")
    said=$(intutic verify "$EVIDENCE" --key "$public_key" "${demands[@]}")
    said=${said%%$'\n'*}
    echo "$said"
    echo "grade=${said##* }" >>"$GITHUB_OUTPUT"
}

case $1 in
install) install_intutic ;;
run) run_agent ;;
verify) verify_evidence ;;
*) echo "usage: action.sh install|run|verify" >&2 && exit 2 ;;
esac
