//! What a CI job can demand of a run, and the key that it signs with.

use std::fs;

use intutic_tests::{Process, Run, TestNet, Turn, fake, wait_until};

#[track_caller]
pub(crate) fn assert_verdicts(run: &Run, cases: &[(&str, i32, &str)]) {
    for (flags, status, said) in cases {
        let verified = run.verify(&Vec::from_iter(flags.split(' ')));
        verified.assert_exit(*status);
        assert!(verified.stderr.contains(said), "{flags}: {verified}");
    }
}

#[test]
fn the_commit_the_age_and_the_hosts_are_checked() {
    TestNet::run(|net| {
        let _host = net.host("a.example.com").start();
        net.write(".git/HEAD", "abc1234".repeat(6).split_at(40).0);
        let agent = "probe http https://a.example.com/; probe http https://denied.example.com/";
        let run = net.sandbox(&["--allow", "a.example.com"], &["sh", "-c", agent]);
        assert_verdicts(
            &run,
            &[
                ("--commit ABC1234 --max-age 1h --allow-only b.example.com,*.example.com", 0, ""),
                ("--allow-only a.example.com", 0, ""),
                ("--commit abc1235", 1, "started from the commit abc1234"),
                ("--commit HEAD", 2, "git rev-parse"),
                ("--tree abc1234", 1, "does not say that the run left the tree"),
                ("--max-age 60", 2, "with its unit"),
                ("--allow-only b.example.com", 1, "reached a.example.com"),
                ("--allow-only a.example.com:8443", 1, "reached a.example.com"),
                ("--fail-on egress", 1, "denied.example.com was refused by egress.default_deny"),
                ("--fail-on refused,withheld,dlp,config", 0, ""),
            ],
        );
        // This comes last, so that the checks above use up part of the shortest age there is.
        wait_until("the run to be too old", || !run.verify(&["--max-age", "1s"]).status.success());
        assert_verdicts(&run, &[("--max-age 1s", 1, "past --max-age")]);
    });
}

#[test]
fn exactly_this_policy_means_no_other_file_flag_or_later_rule() {
    TestNet::run(|net| {
        net.write(".intutic/policy.toml", "[egress]\nallow = ['a.example.com']");
        net.write(".intutic/sops/a.md", "Take care.");
        net.write(".intutic/wasm/build/unread.wasm", "");
        net.write("other.toml", "[egress]\nallow = ['b.example.com']");
        let (own, whole) = ("--policy .intutic/policy.toml", "--policy .intutic");
        let plain = net.sandbox(&["--policy", ".intutic/policy.toml"], &["true"]);
        assert_verdicts(
            &plain,
            &[
                (own, 0, ""),
                (whole, 0, ""),
                ("--policy other.toml", 1, "did not use other.toml"),
                ("--policy missing.toml", 2, "cannot read missing.toml"),
            ],
        );
        assert_verdicts(
            &net.sandbox(&["--policy", "other.toml"], &["true"]),
            &[(own, 1, "also used other.toml"), ("--policy .intutic --policy other.toml", 0, "")],
        );
        assert_verdicts(
            &net.sandbox(&["--host-port", "80"], &["true"]),
            &[(own, 1, "host_ports 80")],
        );
        let shell = net.shell(&[]);
        Process::run(net.intutic().args(["allow", "c.example.com"])).assert_exit(0);
        assert_verdicts(&shell.finish(), &[(own, 1, "`intutic allow c.example.com`")]);
        net.write(".intutic/sops/a.md", "Take more care.");
        assert_verdicts(&plain, &[(own, 0, ""), (whole, 1, "did not use .intutic/sops/a.md")]);
    });
}

#[test]
fn a_withheld_call_fails_the_job_although_the_agent_exits_0() {
    TestNet::run(|net| {
        net.write(".env", fake::aws_access_key());
        let _provider = net.provider([Turn::bash("cat .env"), Turn::bash("kubectl apply")]);
        let agent = ["probe", "agent", "Ship it."];
        let run = net.sandbox(&["--fail-on", "egress"], &agent);
        run.assert_exit(0);
        assert_verdicts(
            &run,
            &[
                ("--fail-on withheld", 1, "a call to Bash was withheld"),
                ("--fail-on dlp", 1, "DLP found"),
                ("--fail-on missing_predecessor", 1, "fired"),
                ("--fail-on scope_violation", 1, "SCOPE_VIOLATION fired"),
                ("--fail-on any", 1, "more"),
                ("--fail-on LOOP_DETECTED,refused", 0, ""),
            ],
        );
        let failed = net.sandbox(&["--fail-on", "withheld"], &agent);
        failed.assert_exit(125);
        assert!(
            failed.stderr.ends_with("--fail-on withheld: a call to Bash was withheld\n"),
            "{failed}"
        );
        failed.assert_attested("inspected");
    });
}

#[test]
fn a_key_from_a_file_or_a_secret_signs_and_never_enters_the_sandbox() {
    TestNet::run(|net| {
        let private = Process::run(net.intutic().args(["key", "--new"])).stdout;
        assert!(!net.state().exists());
        net.write("keys/private.pem", private.replace('\n', "\r\n"));
        let public =
            Process::run(net.intutic().args(["key", "--signing-key", "keys/private.pem"])).stdout;
        net.write("both.pem", fs::read_to_string(net.public_key()).unwrap() + &public);
        net.write("public.pem", public);

        let look = ["sh", "-c", "env; cat /proc/*/environ keys/*; mv keys moved"];
        let by_file = net.sandbox(&["--signing-key", "keys/private.pem"], &look);
        fs::remove_file(net.workspace().join("keys/private.pem")).unwrap();
        let mut intutic = net.intutic();
        intutic.env("INTUTIC_SIGNING_KEY", &private).env("INPUT_KEY", private.replace('\n', " "));
        for run in [by_file, net.start_sandbox(&mut intutic, &[], &look).wait()] {
            assert!(run.stdout.contains("HOME=") && !run.stdout.contains("PRIVATE KEY"), "{run}");
            run.verify(&[]).assert_exit(1);
            assert_verdicts(&run, &[("--key public.pem", 0, ""), ("--key both.pem", 0, "")]);
        }
        let unset =
            net.start_sandbox(net.intutic().env("INTUTIC_SIGNING_KEY", ""), &[], &["true"]).wait();
        assert!(unset.stderr.contains("cannot use $INTUTIC_SIGNING_KEY"), "{unset}");
    });
}

#[test]
fn the_step_summary_keeps_the_agents_text_as_text() {
    TestNet::run(|net| {
        let run = net.sandbox(&[], &["true", "`a` | <img src=x>\n# [b](https://example.com)"]);
        run.verify(&["--summary", "summary.md"]).assert_exit(0);
        run.verify(&["--summary", "summary.md", "--commit", "1234567"]).assert_exit(1);
        let summary = fs::read_to_string(net.workspace().join("summary.md")).unwrap();
        let headings = Vec::from_iter(summary.lines().filter(|line| line.starts_with('#')));
        assert_eq!(headings, ["### intutic: verified", "### intutic: not verified"]);
        assert!(summary.contains("| grade | <code>inspected"), "{summary}");
        assert!(
            ["`", "<img", "[b]", "https:"].iter().all(|mark| !summary.contains(mark)),
            "{summary}"
        );
    });
}
