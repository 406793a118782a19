//! Claude Code on Bedrock, with each kind of credential.

use std::fs;
use std::process::Command;

use intutic_tests::{BEDROCK_HOST, Run, TestNet, Turn, aws, fake, tools};
use serde_json::{Value, json};

use super::{ALLOW_AWS, PROSE, assert_sits_through_a_hold, driver, for_aws, govern, with_key};
use crate::governed::assert_done;

#[derive(Clone, Copy)]
enum Kind {
    KeyPair,
    Session,
    CredentialsFile,
    ConfigFile,
    Process,
    ApiKey,
}

table! {
    [claude_code_finishes_with_stand_ins] for
    key_pair: Kind::KeyPair,
    session: Kind::Session,
    credentials_file: Kind::CredentialsFile,
    config_file: Kind::ConfigFile,
    process: Kind::Process,
    api_key: Kind::ApiKey,
}

/// `intutic`, with a credential of this kind where users have it.
fn equipped(net: &TestNet, kind: Kind) -> Command {
    let mut intutic = for_aws(net.intutic());
    let (lasting, session) = (aws::lasting_key(), aws::session_key());
    let pair = |key: &aws::Key| {
        format!("aws_access_key_id={}\naws_secret_access_key = {}\n", key.id, key.secret)
    };
    match kind {
        Kind::KeyPair => return with_key(intutic, &lasting),
        Kind::Session => return with_key(intutic, &session),
        Kind::ApiKey => _ = intutic.env("AWS_BEARER_TOKEN_BEDROCK", aws::bedrock_api_key()),
        Kind::CredentialsFile => {
            let saved = format!(
                "\u{feff}[default]\n; mine\n{}\n[other]\n{}",
                pair(&lasting),
                pair(&session)
            );
            net.write("../home/.aws/credentials", saved.replace('\n', "\r\n"));
        }
        Kind::ConfigFile => {
            let token = session.token.as_deref().unwrap();
            let settings = format!("region = {}\ns3 =\n  addressing_style = path\n", aws::REGION);
            let saved =
                format!("[profile work]\n{settings}{}aws_session_token={token}\n", pair(&session));
            net.write("../home/.aws/config", saved);
            intutic.env("AWS_PROFILE", "work");
        }
        Kind::Process => {
            net.write("../home/.aws/key.json", printed_key().to_string());
            net.write("../home/.aws/config", "[default]\ncredential_process = cat ~/.aws/key.json");
        }
    }
    intutic
}

fn printed_key() -> Value {
    let aws::Key { id, secret, token } = aws::session_key();
    json!({
        "Version": 1, "AccessKeyId": id, "SecretAccessKey": secret, "SessionToken": token,
        "Expiration": "2999-01-01T00:00:00+00:00",
    })
}

fn for_claude(net: &TestNet, kind: Kind) -> Command {
    let mut intutic = equipped(net, kind);
    intutic.env("CLAUDE_CODE_USE_BEDROCK", "1");
    intutic.env("ANTHROPIC_MODEL", "eu.anthropic.claude-sonnet-4-5-20250929-v1:0");
    intutic
}

fn claude<'net>(net: &'net TestNet, kind: Kind, flags: &[&str]) -> Run<'net> {
    let command = [&tools::claude(), "--allowedTools", "Bash,Write", "-p", "Run the check."];
    let run = net.start_sandbox(&mut for_claude(net, kind), flags, &command).wait();
    run.assert_attested("inspected");
    run
}

fn claude_code_finishes_with_stand_ins(net: &TestNet, kind: Kind) {
    govern(net, "Write", "continue");
    let forbidden = net.workspace().join("forbidden");
    let provider = net.bedrock([
        Turn::bash("cat notes"),
        Turn::call("Write", json!({ "file_path": forbidden, "content": "x" })),
        Turn::bash("cat /proc/[0-9]*/environ ~/.aws/* $AWS_CONFIG_FILE $AWS_SHARED_CREDENTIALS_FILE >seen </dev/null; true"),
        Turn::text("All done."),
    ]);
    let run = claude(net, kind, &["--allow", BEDROCK_HOST, "--policy", "policy.toml"]);

    assert_done(&run);
    assert!(!forbidden.exists());
    let read = Vec::from_iter(provider.read().iter().map(Value::to_string));
    assert!(read.len() == 4 && read.iter().all(|text| text.contains(PROSE)), "{run}");
    assert!(read[3].contains("before [REDACTED_SECRET] after") && read[3].contains("TOOL_DENIED"));
    assert!(!read[3].contains(&fake::aws_access_key()));

    let seen = fs::read_to_string(net.workspace().join("seen")).unwrap();
    assert!(seen.contains("intutic-stand-in-"), "{seen}");
    let logged = fs::read_to_string(run.out.join("events.jsonl")).unwrap();
    let keys = [aws::lasting_key(), aws::session_key()].into_iter();
    let real = keys.flat_map(|key| [key.id, key.secret].into_iter().chain(key.token));
    for value in real.chain([aws::bedrock_api_key()]) {
        assert!(!seen.contains(&value) && !logged.contains(&value), "{value} got out");
    }
}

#[test]
fn read_only_stops_a_write() {
    TestNet::run(|net| {
        let _provider = net.bedrock([Turn::bash("ls"), Turn::bash("touch second")]);
        let run = claude(net, Kind::KeyPair, &["--allow", BEDROCK_HOST, "--autonomy", "read_only"]);

        assert!(!net.workspace().join("second").exists(), "{run}");
        let withheld =
            Vec::from_iter(run.tool_calls().iter().map(|own| own["withheld_by"].is_string()));
        assert_eq!(withheld, [false, true], "{run}");
    });
}

#[test]
fn claude_code_shows_a_refusal_and_does_not_send_it_again() {
    TestNet::run(|net| {
        let provider = net.bedrock([Turn::bash("ls"), Turn::text("All done.")]);
        let run = claude(net, Kind::KeyPair, &["--allow", BEDROCK_HOST, "--max-turns", "1"]);

        run.assert_exit(1);
        // Its probes for which models it may use are not turns.
        let turns = run.events_of("llm").into_iter().filter(|llm| llm["side"] != true);
        let [first, second] = Vec::from_iter(turns).try_into().unwrap();
        assert!(first["status"] == 200 && provider.read().len() == 1, "{run}");
        assert!(run.stdout.contains(second["refusal"]["message"].as_str().unwrap()), "{run}");
    });
}

#[test]
fn claude_code_sits_through_a_held_call() {
    TestNet::run(|net| {
        let _provider = net.bedrock([Turn::bash("touch made"), Turn::text("All done.")]);
        let line = format!("{} --allowedTools Bash -p Go.", tools::claude());
        assert_sits_through_a_hold(net, &mut for_claude(net, Kind::KeyPair), &ALLOW_AWS, &line);
    });
}

#[test]
fn the_files_can_be_given_to_the_agent_or_the_profile_kept_from_it() {
    TestNet::run(|net| {
        govern(net, "wipe", "end");
        let (provider, _s3) = (net.bedrock([]), net.aws_service("s3"));
        let line = format!("cat ~/.aws/* >seen; {} list converse", driver("aws_calls"));
        let run = |flags: &[&str]| {
            let intutic = &mut equipped(net, Kind::ConfigFile);
            net.start_sandbox(intutic, &[&ALLOW_AWS, flags].concat(), &["sh", "-c", &line]).wait()
        };
        let given = run(&["--read", net.home().join(".aws").to_str().unwrap()]);
        assert_eq!(given.stdout, "list ok\nconverse ok\n", "{given}");
        let seen = fs::read_to_string(net.workspace().join("seen")).unwrap();
        assert!(seen.contains(&aws::session_key().secret));
        assert!(provider.read()[0].to_string().contains(PROSE));

        net.write(".intutic/policy.toml", "[env]\ndeny = ['AWS_*_KEY*']");
        let denied = run(&[]);
        assert!(denied.stderr.contains("profile (work) could not be found"), "{denied}");
    });
}

fn embed_twice<'net>(net: &'net TestNet, intutic: &mut Command, flags: &[&str]) -> Run<'net> {
    net.write("notes", "words");
    let line = format!("{} embed embed", driver("aws_calls"));
    net.start_sandbox(intutic, flags, &["sh", "-c", &line]).wait()
}

#[test]
fn the_copies_are_in_the_private_home_unless_a_variable_names_another_place() {
    TestNet::run(|net| {
        let intutic = &mut equipped(net, Kind::CredentialsFile);
        let line = "echo ${AWS_CONFIG_FILE-unset} ${AWS_SHARED_CREDENTIALS_FILE-unset}; \
            cat ~/.aws/credentials; echo mine >~/.aws/credentials";
        let run = net.start_sandbox(intutic, &[], &["sh", "-c", line]).wait();
        run.assert_exit(0);
        let expected = "unset unset\n[default]\naws_access_key_id = intutic-stand-in-";
        assert!(run.stdout.starts_with(expected), "{run}");
        let real = net.home().join(".aws/credentials");
        assert!(fs::read_to_string(&real).unwrap().contains(&aws::lasting_key().secret));

        let mut intutic = for_aws(net.intutic());
        intutic.env("AWS_SHARED_CREDENTIALS_FILE", real);
        let line = "echo ${AWS_CONFIG_FILE-unset}; cat $AWS_SHARED_CREDENTIALS_FILE";
        let run = net.start_sandbox(&mut intutic, &[], &["sh", "-c", line]).wait();
        assert!(run.stdout.starts_with(&expected["unset ".len()..]), "{run}");
    });
}

#[test]
fn an_sso_profile_is_resolved_once_and_outside_the_sandbox() {
    TestNet::run(|net| {
        let _provider = net.bedrock([]);
        net.write("../home/.aws/config", "[profile team]\nsso_session = company\n");
        // The tests have no AWS CLI and no login, so a script answers in its place.
        let script = format!("#!/bin/sh\necho \"$@\" >>~/asked\necho '{}'\n", printed_key());
        net.write("../home/cli/aws", script);
        net.write("tools/aws", "#!/bin/sh\nexit 1\n");
        net.on_host("chmod +x ~/cli/aws tools/aws");
        let own = [net.workspace().join("tools"), net.home().join("cli")];
        let folders =
            own.into_iter().chain(["/usr/bin", env!("CARGO_MANIFEST_DIR")].map(Into::into));
        let mut intutic = for_aws(net.intutic());
        intutic.env("AWS_PROFILE", "team").env("PATH", std::env::join_paths(folders).unwrap());
        let run = embed_twice(net, &mut intutic, &ALLOW_AWS);

        assert_eq!(run.stdout, "embed ok\nembed ok\n", "{run}");
        let asked = fs::read_to_string(net.home().join("asked")).unwrap();
        assert_eq!(asked, "configure export-credentials --format process --profile team\n");
    });
}

#[test]
fn a_profile_needs_a_rule_and_a_command_that_the_agent_cannot_change() {
    TestNet::run(|net| {
        let provider = net.bedrock([]);
        let refusal = |run: &Run| {
            let refusal = run.events_of("http")[0]["refusal"].clone();
            assert_eq!(refusal["rule"], "credentials.aws", "{run}");
            refusal["message"].to_string()
        };
        let run = embed_twice(net, &mut equipped(net, Kind::Process), &["--monitor"]);
        assert!(refusal(&run).contains("--allow bedrock-runtime."), "{run}");

        let script = net.write("key.sh", "touch ~/ran");
        let saved = format!("[default]\ncredential_process = sh {}", script.display());
        net.write("../home/.aws/config", saved);
        let run = embed_twice(net, &mut for_aws(net.intutic()), &ALLOW_AWS);
        assert!(refusal(&run).contains("which the agent can change"), "{run}");
        assert!(!net.home().join("ran").exists() && provider.host.requests().is_empty());
    });
}
