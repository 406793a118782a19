//! Sending to a real S3 server, to a folder that several Unix users share, and to a webhook whose
//! signatures the Standard Webhooks library checks.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::process::Command;

use http::Response;
use intutic_tests::{
    Finished, Process, Run, S3Server, TestNet, WebhookReceiver, aws, body, tools, wait_until,
};
use nix::sys::signal::Signal;
use serde_json::{Map, json};

use crate::sudo;

const POLICY: [&str; 2] = ["--policy", "audit.toml"];

fn writer(net: &TestNet) -> Command {
    let mut intutic = net.intutic();
    intutic.envs(S3Server::writer());
    intutic
}

fn upload(intutic: &mut Command) -> Finished {
    Process::run(intutic.arg("upload"))
}

fn name(run: &Run, file: &str) -> String {
    format!("{}.v1.{file}", run.events()[0]["session"].as_str().unwrap())
}

#[track_caller]
fn assert_stored(server: &S3Server, run: &Run) {
    for file in ["events.jsonl", "attestation.json"] {
        assert_eq!(server.get(&name(run, file)), fs::read(run.out.join(file)).unwrap());
    }
    assert!(server.names().contains(&name(run, "start.json")));
}

#[test]
fn sessions_reach_s3_through_a_hang_an_outage_and_a_kill() {
    TestNet::run(|net| {
        let mut server = net.seaweedfs();
        net.write("audit.toml", server.policy());
        let start = |command: &[&str]| net.start_sandbox(&mut writer(net), &POLICY, command);

        let killed = start(&["sh", "-c", "echo started; exec sleep 600"]);
        killed.process.wait_for_stdout("started");
        killed.process.signal(Signal::SIGKILL);
        let killed = killed.wait();
        let unsealed = ["events.jsonl", "start.json"].map(|file| name(&killed, file));
        wait_until("the killed run's start and log", || server.names() == unsealed);

        // The run ends while its first request is still unanswered.
        server.signal(Signal::SIGSTOP);
        let hung = start(&["true"]).wait();
        hung.assert_attested("inspected");
        assert!(hung.stderr.contains("no answer has come yet"), "{hung}");

        server.stop();
        let down = start(&["true"]).wait();
        down.assert_attested("inspected");
        let left = upload(&mut writer(net));
        left.assert_exit(1);
        assert!(left.stderr.contains("waiting for s3://evidence/agents"), "{left}");
        assert!(left.stderr.contains("Connection refused"), "{left}");

        server.start();
        let later = start(&["true"]).wait();
        wait_until("a later run to send the rest", || server.names().len() == 11);
        [hung, down, later].iter().for_each(|run| assert_stored(&server, run));
        upload(&mut writer(net)).assert_exit(0);
    });
}

#[test]
fn only_the_stores_own_key_is_used_and_it_stays_out_of_the_sandbox_and_the_evidence() {
    TestNet::run(|net| {
        let server = net.seaweedfs();
        net.write("audit.toml", server.policy());
        let ([(id_variable, id), (secret_variable, secret)], agents) =
            (S3Server::writer(), aws::lasting_key());

        // The agent's key would be accepted, and is not tried.
        let mut intutic = net.intutic();
        let [(_, admin), (_, admins_secret)] = S3Server::admin();
        intutic.env("AWS_ACCESS_KEY_ID", admin).env("AWS_SECRET_ACCESS_KEY", admins_secret);
        let keyless = net.start_sandbox(&mut intutic, &POLICY, &["true"]).wait();
        for (mut intutic, wrong, cause) in [
            (net.intutic(), None, "INTUTIC_S3_SECRET_ACCESS_KEY are not set"),
            (writer(net), Some((secret_variable, "wrong")), "SignatureDoesNotMatch"),
            (writer(net), Some((id_variable, "line\nbreak")), "has a space"),
        ] {
            let left = upload(intutic.envs(wrong));
            left.assert_exit(1);
            assert!(left.stderr.contains(cause), "{left}");
        }
        assert_eq!(server.names(), [""; 0]);

        // The store keeps an object that it has, and a key that can read says so.
        let taken = name(&keyless, "start.json");
        server.put(&taken, "other bytes");
        let left = upload(net.intutic().envs(S3Server::admin()));
        assert!(left.stderr.contains(&format!("it holds a different {taken}")), "{left}");
        upload(&mut writer(net)).assert_exit(0);
        assert_eq!(server.get(&taken), b"other bytes");

        let lines = format!("export {id_variable}={id}\nexport {secret_variable}={secret}\n");
        for file in [net.state().join("audit.env"), net.home().join(".bashrc")] {
            fs::write(file, &lines).unwrap();
        }
        let sts = net.aws_service("sts");
        let mut intutic = writer(net);
        intutic.env("COPY", format!("key={secret}"));
        intutic.env("AWS_ACCESS_KEY_ID", &agents.id).env("AWS_SECRET_ACCESS_KEY", &agents.secret);
        let script = format!(
            r#"cat /proc/[0-9]*/environ ~/.intutic/audit.env ~/.bashrc
            {} -sS --aws-sigv4 aws:amz:eu-west-1:sts -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
                -w ' status %{{http_code}}' https://sts.eu-west-1.amazonaws.com/"#,
            tools::curl()
        );
        let flags = [&POLICY[..], &["--allow", "sts.eu-west-1.amazonaws.com"]].concat();
        let run = net.start_sandbox(&mut intutic, &flags, &["sh", "-c", &script, &secret]).wait();
        assert!(run.stdout.contains("HOME=") && run.stdout.ends_with("status 200"), "{run}");
        assert!(!run.to_string().contains(&secret) && sts.requests().len() == 1, "{run}");

        // This takes the key from the state folder.
        upload(&mut net.intutic()).assert_exit(0);
        assert_stored(&server, &run);
        assert!(!format!("{:?} {}", run.events(), run.predicate()).contains(&secret));
    });
}

#[test]
fn two_users_add_to_a_folder_that_only_the_reviewers_group_can_read() {
    const REVIEWERS: u32 = 5000;
    TestNet::run(|net| {
        sudo::add_user(net, "ALL ALL=(root) NOPASSWD: /run/bin/intutic supervise *");
        let (users, folder) = ([sudo::UID, 4400], net.scratch().join("evidence"));
        let passwd = fs::read_to_string("/etc/passwd").unwrap() + "second:x:4400:4400::/:/bin/sh\n";
        net.write_etc("passwd", &passwd, 0o644);
        let shadow = fs::read_to_string("/etc/shadow").unwrap() + "second:*:19000::::::\n";
        net.write_etc("shadow", &shadow, 0o600);
        fs::create_dir(&folder).unwrap();
        chown(&folder, None, Some(REVIEWERS)).unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o3753)).unwrap();
        net.write_etc("intutic/policy.toml", &format!("audit.upload = {folder:?}"), 0o644);
        for uid in users {
            let home = net.scratch().join(format!("home-{uid}"));
            fs::create_dir(&home).and_then(|()| chown(&home, Some(uid), Some(uid))).unwrap();
            let script = "umask 077; mkdir work; cd work; intutic run -- true; intutic upload";
            let mut shell = net.command("/run/bin/inside");
            shell.current_dir(&home).env("HOME", &home).env_remove("INTUTIC_HOME");
            shell.env("PATH", "/run/bin:/usr/bin:/bin");
            shell.args(["launch", "--user", &uid.to_string(), "--", "sh", "-ec", script]);
            Process::run(&mut shell).assert_exit(0);
        }
        let files = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().metadata().unwrap());
        let mut files = Vec::from_iter(files.map(|own| (own.uid(), own.gid(), own.mode() & 0o777)));
        files.sort();
        assert_eq!(files, users.map(|uid| [(uid, REVIEWERS, 0o440); 3]).concat());
    });
}

#[test]
fn the_standard_webhooks_library_accepts_a_message_and_refuses_a_changed_one() {
    const VERIFY: &str = "import json, sys, standardwebhooks
standardwebhooks.Webhook(sys.argv[1]).verify(sys.argv[2], json.loads(sys.argv[3]))";
    TestNet::run(|net| {
        let receiver = net.webhook();
        net.write("audit.toml", WebhookReceiver::policy());
        let mut intutic = net.intutic();
        intutic.envs(WebhookReceiver::variables());
        net.start_sandbox(&mut intutic, &POLICY, &["probe", "http", "http://denied.example.com/"])
            .wait();
        receiver.wait_for("refusal");
        let request = &receiver.host.requests()[0];
        let header =
            |name: &http::HeaderName| (name.to_string(), json!(request.header(name.as_str())));
        let headers = json!(Map::from_iter(request.headers.keys().map(header))).to_string();
        let (python, secret) = (tools::webhooks_python(), WebhookReceiver::secret());
        let verify = |body: &str| net.direct(&[&python, "-c", VERIFY, &secret, body, &headers]);
        verify(&request.text()).assert_exit(0);
        let changed = verify(&request.text().replace("denied", "other"));
        assert!(changed.stderr.contains("WebhookVerificationError"), "{changed}");
    });
}

#[test]
fn a_conflict_between_two_writers_leaves_the_evidence_in_the_queue() {
    TestNet::run(|net| {
        // As for a key that may only write, the object cannot be read to see if it is there.
        let _server = net.host("s3.example.com").serve(async |request| {
            let status = if request.method() == "PUT" { 409 } else { 403 };
            Response::builder().status(status).body(body::full("")).unwrap()
        });
        net.write("audit.toml", "audit.upload = 's3://evidence?endpoint=https://s3.example.com'");
        net.start_sandbox(&mut writer(net), &POLICY, &["true"]).wait().assert_exit(0);
        let left = upload(&mut writer(net));
        left.assert_exit(1);
        assert!(left.stderr.contains("1 session waiting") && left.stderr.contains("409"), "{left}");
    });
}
