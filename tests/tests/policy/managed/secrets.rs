//! A managed DLP rule, with no `[locks]` at all.

use intutic_tests::{Asked, Shell, TestNet, fake};
use tokio::io::AsyncWriteExt;

use super::{FILE, assert_locked, manage};

const BLOCK: &str = "dlp.actions.github_token = 'block'\n\
    dlp.patterns = [{ name = 'ticket', regex = 'TICKET-[0-9]{4}', action = 'block' }]\n";

fn send(shell: &mut Shell<'_>, arguments: &str) -> Asked {
    Asked(shell.run(&format!("probe http https://web.example.com/ {arguments}")))
}

#[track_caller]
fn assert_stopped(asked: &Asked, pattern: &str) {
    assert!(asked.answer().ends_with(&format!(" dlp.{pattern}")), "{asked}");
}

#[test]
fn nothing_is_relayed_unread_unless_the_managed_policy_says_so() {
    TestNet::run(|net| {
        let raw = net.host("raw.example.com").serve_tcp(7, |stream| async {
            let (mut from, mut to) = tokio::io::split(stream);
            tokio::io::copy(&mut from, &mut to).await?;
            to.shutdown().await
        });
        let _web = net.host("web.example.com").start();
        manage(net, BLOCK);
        assert_locked(net, &["--passthrough", "web.example.com"], "passthrough");
        assert_locked(net, &["--host-socket", "a.sock"], "host_sockets");
        assert_locked(net, &["--publish", "3000"], "publish");

        net.write(
            "own.toml",
            "egress = { passthrough = 'web.example.com', allow = 'web.example.com' }",
        );
        let flags = ["--policy", "own.toml", "--allow", "raw.example.com:7"];
        let talk = "probe tcp raw.example.com:7 --send 'TICKET-1234\n' --half-close";
        let mut shell = net.shell(&flags);
        assert_stopped(&send(&mut shell, "-d TICKET-1234"), "ticket");
        send(&mut shell, "-d plain").assert("200");
        net.told(&["allow", "*.example.com:7"]);
        assert!(!shell.run(talk).contains("TICKET"));
        assert!(shell.events_of("denied")[0].to_string().contains(FILE));
        let run = shell.finish();
        assert!(run.stderr.contains("so only HTTP reaches raw.example.com:7"), "{run}");
        assert!(raw.trace().connections.is_empty());

        for own in ["egress.allow = 'raw.example.com:7'", "locks.other_protocols = false"] {
            manage(net, &format!("{BLOCK}{own}"));
            let (_, said) = net.sandbox_lines(&flags, "proxy-only", &[talk]);
            assert_eq!(said[0].stdout, "TICKET-1234\n");
        }
        manage(net, &format!("{BLOCK}egress.passthrough = 'web.example.com'"));
        let flags = ["--passthrough", "web.example.com"];
        let lines = [format!("SSL_CERT_FILE=roots.pem probe http https://{}/", flags[1])];
        net.write("roots.pem", std::fs::read(net.ca_file()).unwrap());
        net.sandbox_lines(&flags, "proxy-only", &lines).1[0].assert_exit(0);
    });
}

#[test]
fn a_users_exemptions_apply_only_to_the_patterns_that_are_not_managed() {
    TestNet::run(|net| {
        let web = net.host("web.example.com").start();
        let (token, key) = (fake::github_token(), fake::aws_access_key());
        net.write("token", &token);
        net.write("key", &key);
        manage(net, BLOCK);
        let mut shell = net.shell(&["--allow", "web.example.com"]);
        let [of_token, of_key] =
            [("token", "the managed"), ("key", "a trusted")].map(|(file, policy)| {
                let refused = send(&mut shell, &format!("--body-file {file}"));
                refused.assert_says(&format!("under [dlp] in {policy} policy"));
                refused.0.split("its fingerprint ").nth(1).unwrap()[..20].to_owned()
            });
        shell.finish();

        let own = format!(
            "egress.allow = 'web.example.com'\n\
             credentials = {{ variable = 'LENT', hosts = 'web.example.com' }}\n\
             [dlp]\nallow = ['{of_token}', '{of_key}']\nactions.github_token = 'off'\n\
             patterns = [{{ name = 'wider', regex = 'x-TICKET-[0-9]+', category = 'credential' }}]\n\
             issuers = {{ github_token = 'web.example.com', wider = 'web.example.com' }}"
        );
        net.write("own.toml", own);
        let start =
            || net.shell_through(net.intutic().env("LENT", &token), &["--policy", "own.toml"]);
        let mut shell = start();
        assert_stopped(&send(&mut shell, "--body-file token"), "github_token");
        assert_stopped(
            &send(&mut shell, "-H \"authorization: Bearer $(cat token)\""),
            "github_token",
        );
        assert_stopped(&send(&mut shell, "-H 'authorization: x-TICKET-1234'"), "ticket");
        assert_eq!(shell.run("echo \"[$LENT]\""), "[]\n");
        assert!(web.requests().is_empty());
        send(&mut shell, "--body-file key").assert("200");
        shell.finish();

        manage(net, &format!("{BLOCK}dlp.allow = '{of_token}'"));
        net.write("own.toml", "egress.allow = 'web.example.com'");
        let mut shell = net.shell(&["--policy", "own.toml"]);
        send(&mut shell, "--body-file token").assert("200");
        shell.finish();
    });
}
