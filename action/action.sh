#!/usr/bin/env bash
# The steps of action.yml. Inputs come as variables, so that none is ever read as shell.
set -euo pipefail

# These lie in the runner's own folder, which the agent cannot write.
public_key=$RUNNER_TEMP/intutic-public.pem
start_commit=$RUNNER_TEMP/intutic-start-commit
prefix=$RUNNER_TEMP/intutic

demands=(--require "${INPUT_REQUIRE:-inspected}")
[[ -z ${INPUT_FAIL_ON:-} ]] || demands+=(--fail-on "$INPUT_FAIL_ON")

fail() {
    echo "::error::$1" >&2
    exit 2
}

# Each line of the text that is not empty, without the space around it.
lines() {
    sed -e 's/^[[:space:]]*//' -e 's/[[:space:]]*$//' -e '/^$/d' <<<"$1"
}

# Prints nothing outside a repository, or before its first commit.
head_commit() {
    git rev-parse --quiet --verify HEAD 2>/dev/null || true
}

install_release() {
    local tarball=$RUNNER_TEMP/intutic.tar.gz wanted found
    wanted=$(lines "${INPUT_SHA256:-}")
    [[ -n ${INPUT_RELEASE:-} && $wanted =~ ^[[:xdigit:]]{64}$ ]] ||
        fail "Give both release, a tarball's address, and sha256, its 64 hex digits."
    curl --fail --silent --show-error --location --retry 3 --output "$tarball" --url "$INPUT_RELEASE"
    found=$(sha256sum <"$tarball")
    [[ ${found%% *} == "${wanted,,}" ]] ||
        fail "The release's SHA-256 is ${found%% *}, not $wanted, so it was not installed."
    mkdir -p "$prefix"
    tar -xzf "$tarball" --strip-components=1 -C "$prefix"
}

build_from_source() (
    local source
    source=$(realpath "$GITHUB_ACTION_PATH/..")
    # Cargo and rustup take settings from the working folder, so the build leaves the workspace.
    cd "$RUNNER_TEMP"
    RUSTUP_TOOLCHAIN=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' "$source/Cargo.toml")
    export RUSTUP_TOOLCHAIN
    rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
    cargo install --locked --root "$prefix" --path "$source/intutic-agent"
)

install_intutic() {
    [[ -n ${INPUT_RUN:-} || (-n ${INPUT_PRODUCED:-} && -n ${INPUT_SIGNERS:-}) ]] ||
        fail "Give run to start an agent, or produced and signers to check commits."
    # The action may lie in the workspace, where the agent could rewrite it.
    cp "$0" "$RUNNER_TEMP/intutic-action.sh"
    if [[ -n ${INPUT_RELEASE:-}${INPUT_SHA256:-} ]]; then
        install_release
    elif command -v intutic >/dev/null; then
        return 0
    else
        build_from_source
    fi
    echo "$prefix/bin" >>"$GITHUB_PATH"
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
    head_commit >"$start_commit"

    # The runner obeys commands in a step's output, and the agent writes that.
    token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
    echo "::stop-commands::$token"
    intutic run "${flags[@]}" -- bash -eo pipefail -c "$INPUT_RUN" 2>&1 || status=$?
    printf '\n::%s::\n' "$token"
    return "$status"
}

verify_evidence() {
    local produced=${INPUT_PRODUCED:-} said line
    while read -r line; do
        case $line in
        true) demands+=(--tested) ;;
        false) ;;
        *) demands+=("--tested=$line") ;;
        esac
    done < <(lines "${INPUT_TESTED:-}")
    [[ -z ${INPUT_MANAGED:-} ]] || demands+=(--managed "$INPUT_MANAGED")
    if [[ -n ${INPUT_SIGNERS:-} ]]; then
        demands+=(--signers "$INPUT_SIGNERS")
    else
        demands+=(--key "$public_key")
    fi
    if [[ -n ${INPUT_RUN:-} ]]; then
        demands=("$EVIDENCE" "${demands[@]}")
        [[ -n $produced || $(head_commit) == "$(<"$start_commit")" ]] || produced=HEAD
    fi
    [[ -z $produced || $produced == false ]] || demands+=("--produced=$produced")
    said=$(intutic verify "${demands[@]}")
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
