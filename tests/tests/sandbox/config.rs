//! Flags, policy files and SOP files: what applies, and what stops the start.

use std::io::Write;
use std::process::Stdio;

use intutic_tests::{Biller, Finished, Process, TestNet};
use serde_json::json;

const FETCH: [&str; 3] = ["probe", "http", "https://app.example.com/"];
const POLICY: &str = "version = 1\n\n[egress]\nallow = [\"app.example.com\"] # the app\n";

#[track_caller]
fn assert_refused(net: &TestNet, run: &Finished, cause: &str) {
    run.assert_exit(125);
    assert!(run.stderr.contains(cause), "no {cause:?} in {run}");
    assert!(!net.workspace().join("ran").exists());
}

#[test]
fn a_project_cannot_widen_its_own_permissions() {
    TestNet::run(|net| {
        let host = net.host("app.example.com").start();
        net.write(".intutic/policy.toml", format!("{POLICY}[limits]\nconnections = 9999\n"));
        let run = net.sandbox(&[], &FETCH);
        assert!(run.stdout.contains("egress_denied") && host.trace().is_empty(), "{run}");
        let note = "left out what .intutic/policy.toml would widen (allow app.example.com, raise connections)";
        assert!(run.stderr.contains(note), "{run}");

        let run = net.sandbox(&["--policy", ".intutic/policy.toml"], &FETCH);
        assert!(run.stdout.contains("hello from") && !run.stderr.contains("left out"), "{run}");
    });
}

#[test]
fn what_a_project_tightens_applies_from_any_folder_in_it() {
    TestNet::run(|net| {
        let _provider = net.provider([intutic_tests::Turn::text("hi")]);
        net.write(".git/HEAD", "ref: refs/heads/main\n");
        net.write(".intutic/policy.toml", "[limits]\nrequest_bytes = 10\n");
        net.write(".intutic/sops/team/Root.MD", "From the root.\n");
        let subfolder = net.write("app/.intutic/sops/near.md", "From nearby.\n");
        net.write("app/.intutic/sops/.near.md.swp", [0xff]);

        let mut intutic = net.intutic();
        intutic.current_dir(subfolder.ancestors().nth(3).unwrap());
        let run = net.start_sandbox(&mut intutic, &[], &["probe", "agent", "hello"]).wait();
        assert_eq!(run.events_of("llm")[0]["refusal"]["rule"], "limits.request_bytes");
        let predicate = run.predicate();
        let names: Vec<_> =
            predicate["inputs"].as_array().unwrap()[2..].iter().map(|i| &i["name"]).collect();
        assert_eq!(
            names,
            [".intutic/policy.toml", ".intutic/sops/team/Root.MD", "app/.intutic/sops/near.md"]
        );
    });
}

#[test]
fn a_policy_saved_on_windows_means_the_same() {
    TestNet::run(|net| {
        let _host = net.host("app.example.com").start();
        net.write("policy.toml", format!("\u{feff}{}", POLICY.replace('\n', "\r\n")));
        let run = net.sandbox(&["--policy", "policy.toml"], &FETCH);
        assert!(run.stdout.contains("hello from"), "{run}");
    });
}

#[test]
fn a_policy_typed_loosely_or_piped_means_the_same() {
    TestNet::run(|net| {
        let _host = net.host("app.example.com").start();
        let loose = "Version = '1'\n[Egress]\nALLOW = 'b.example.com, App.Example.com,'\n\
            [Gate]\nonWithhold = 'Continue'\n[DLP.Actions]\nJWT = 'Off'\n\
            [limits]\nidle-seconds = 1200.0\n";
        let mut intutic = net.intutic();
        let flags = ["--policy", "/dev/stdin"];
        let mut running = net.start_sandbox(intutic.stdin(Stdio::piped()), &flags, &FETCH);
        running.process.stdin().write_all(loose.as_bytes()).unwrap();
        let run = running.wait();
        assert!(run.stdout.contains("hello from"), "{run}");
        assert_eq!(run.predicate()["guards_off"], json!(["dlp.actions.jwt"]));
    });
}

#[test]
fn a_subfolders_policy_does_not_replace_the_roots() {
    TestNet::run(|net| {
        let _provider = net.provider([intutic_tests::Turn::text("hi")]);
        net.write(".git/HEAD", "ref: refs/heads/main\n");
        net.write(".intutic/policy.toml", "[limits]\nrequest_bytes = 10\n");
        net.write("app/.intutic/policy.toml", "[limits]\nrequest_bytes = 1_000_000\n");
        let mut intutic = net.intutic();
        intutic.current_dir(net.workspace().join("app"));
        let run = net.start_sandbox(&mut intutic, &[], &["probe", "agent", "hello"]).wait();
        assert_eq!(run.events_of("llm")[0]["refusal"]["rule"], "limits.request_bytes");
    });
}

#[test]
fn the_managed_policy_can_raise_the_limit_on_the_size_of_a_file() {
    TestNet::run(|net| {
        net.write(".intutic/policy.toml", "#".repeat((1 << 20) + 1));
        assert_refused(net, &net.sandbox(&[], &["touch", "ran"]), "is over 1048576 bytes");

        net.write_etc("intutic/policy.toml", "limits.policy_file_bytes = 2_000_000", 0o644);
        assert!(net.told(&["check"]).ends_with("\nchecked 2 files: 0 errors, 0 warnings\n"));
        net.write(".intutic/sops/long.md", "Take care.\n".repeat(100_000));
        let checked = net.told(&["check"]);
        assert!(checked.contains("checked 3 files: 0 errors"), "{checked}");
    });
}

#[test]
fn a_run_with_its_own_policy_still_needs_the_managed_valkey() {
    TestNet::run(|net| {
        let managed = "[state]\nvalkey = 'valkey://fleet.example.com'\npassword_variable = 'FLEET'";
        net.write_etc("intutic/policy.toml", managed, 0o644);
        net.write(".intutic/policy.toml", POLICY);
        net.told(&["trust"]);
        for flags in [&[][..], &["--policy", ".intutic/policy.toml"]] {
            let run = net.sandbox(flags, &["touch", "ran"]);
            assert_refused(net, &run, "takes Valkey's password from FLEET, which is not set");
        }
    });
}

#[test]
fn a_managed_price_wins_over_a_users_price_with_a_closer_name() {
    TestNet::run(|net| {
        let _biller = net.biller();
        let managed = "budget.run_usd = 1\nprices.'meter*' = { input = 0, output = 10000 }";
        net.write_etc("intutic/policy.toml", managed, 0o644);
        net.write("own.toml", "prices.metered = { input = 0, output = 0 }");
        let mut shell = net.shell_through(&mut net.intutic(), &["--policy", "own.toml"]);
        shell.ask(&[], &Biller::request(100)).assert("200");
        shell.ask(&[], &Biller::request(1)).assert_says("$1.00 is spent");
        shell.finish();
    });
}

#[test]
fn the_agent_can_read_its_rules_and_cannot_change_them() {
    TestNet::run(|net| {
        let sop = net.write(".intutic/sops/a.md", "Take care.\n");
        let policy = net.write("conf/p.toml", POLICY);
        let lines = [
            "echo >> .intutic/sops/a.md",
            "rm .intutic/sops/a.md",
            "touch .intutic/policy.toml",
            "mv .intutic elsewhere",
            "ln .intutic/sops/a.md linked",
            "echo >> conf/p.toml",
            "rm conf/p.toml",
            "mv conf elsewhere",
            "cat .intutic/sops/a.md conf/p.toml > conf/copy && ln conf/copy conf/link",
        ];
        let (_, results) = net.sandbox_lines(&["--policy", "conf/p.toml"], "inspected", &lines);
        let worked = Vec::from_iter(results.iter().map(|line| line.status.success()));
        assert_eq!(worked, [[false; 8].as_slice(), &[true]].concat(), "{results:#?}");
        let texts = [sop, policy].map(|path| std::fs::read_to_string(path).unwrap());
        assert_eq!(texts, ["Take care.\n", POLICY]);
    });
}

#[test]
fn a_faulty_file_stops_the_start_and_names_the_line() {
    TestNet::run(|net| {
        let (policy, sop) = (".intutic/policy.toml", ".intutic/sops/a.md");
        let too_long = "#".repeat((1 << 20) + 1);
        for (name, text, cause) in [
            (policy, &b"[egress]\nalow = []\n"[..], "policy.toml:2: unknown field `alow`"),
            (
                policy,
                b"[egress]\nallow = [\n\"https://example.com\"]\n",
                "policy.toml:3: \"https://example.com\": a rule names a host",
            ),
            (
                policy,
                b"[limits]\nconections = 1\n",
                "policy.toml:2: unknown field `conections`; did you mean `connections`?",
            ),
            (policy, b"[limits]\nconnections = 0\n", "policy.toml:2: invalid value"),
            (
                policy,
                b"version = 2\n[future]\n",
                "policy.toml:1: this intutic reads policies of version 1",
            ),
            (policy, too_long.as_bytes(), "limits.policy_file_bytes"),
            (sop, b"---\ndeny_tool: Bash\n---\n", "a.md:2: "),
            (sop, b"Fine.\nCaf\xe9\n", "a.md:2: this is not UTF-8"),
        ] {
            let path = net.write(name, text);
            let run = net.sandbox(&[], &["touch", "ran"]);
            assert_refused(net, &run, cause);
            assert_eq!(run.stderr.lines().count(), 1, "{run}");
            std::fs::remove_file(path).unwrap();
        }
    });
}

#[test]
fn a_wrong_call_to_run_exits_125_and_loses_nothing() {
    TestNet::run(|net| {
        let earlier = net.sandbox(&[], &["true"]);
        for (flags, cause) in [
            (["--allow", "*"], "see also --monitor"),
            (["--alow", "example.com"], "--allow"),
            (["--require", "best"], "the grades are"),
            (["--policy", "missing.toml"], "cannot read missing.toml"),
            (["--out", earlier.out.to_str().unwrap()], "holds another run's evidence"),
            (["--out", "."], "keep the evidence and INTUTIC_HOME in folders of their own"),
            (["--out", "/etc/hosts/x"], "cannot write evidence to /etc/hosts/x"),
        ] {
            let run =
                Process::run(net.intutic().arg("run").args(flags).args(["--", "touch", "ran"]));
            assert_refused(net, &run, cause);
        }
        earlier.verify(&[]).assert_exit(0);
        assert_eq!(std::fs::read_dir(net.workspace()).unwrap().count(), 0);
    });
}

#[test]
fn root_is_told_at_once_of_folders_that_are_another_users() {
    TestNet::run(|net| {
        let theirs = net.home().join("theirs");
        std::fs::create_dir(&theirs).unwrap();
        for folder in [&theirs, &net.workspace()] {
            std::os::unix::fs::chown(folder, Some(4321), None).unwrap();
        }
        let run =
            Process::run(net.intutic().args(["run", "--out"]).arg(&theirs).args(["echo", "ran"]));
        assert_refused(net, &run, "is not this user's");
        assert_eq!(run.stdout, "");
        let run = net.sandbox(&[], &["true"]);
        assert!(run.stderr.starts_with("intutic: the agent is root without capabilities"), "{run}");
    });
}
