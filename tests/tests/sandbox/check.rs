//! `intutic check`, and the warnings that a run starts with.

use intutic_tests::{Finished, Process, TestNet, fake};
use serde_json::{Value, json};

const POLICY: &str = ".intutic/policy.toml";
const SOP: &str = ".intutic/sops/a.md";

fn check(net: &TestNet, flags: &[&str]) -> Finished {
    Process::run(net.intutic().arg("check").args(flags))
}

fn report(net: &TestNet, flags: &[&str]) -> Value {
    serde_json::from_str(&check(net, &[flags, &["--json"]].concat()).stdout).unwrap()
}

#[test]
fn every_mistake_of_every_file_is_shown_with_its_line() {
    TestNet::run(|net| {
        net.write(POLICY, "\u{feff}[gate]\r\non_withhold = 'contine'\r\nallow = []\r\n");
        net.write(SOP, "\n---\nreview_before: action:deplyo\nmax_calls: deploy <= 1\n---\n");
        net.write(".intutic/sops/b.md", b"Fine.\nCaf\xe9\n");
        net.write(".intutic/sops/c.md.txt", "");
        let checked = check(net, &[]);
        checked.assert_exit(1);
        let expected = r#".intutic/sops/b.md:2: error: this is not UTF-8; save the file as UTF-8
warning: .intutic/sops/c.md.txt is not read; an SOP's name ends in `.md`
.intutic/policy.toml:2: error: unknown variant `contine`; did you mean `continue`?
  |
2 | on_withhold = 'contine'
  |                ^^^^^^^
.intutic/policy.toml:3: error: unknown field `allow`; it belongs under [egress]
  |
3 | allow = []
  | ^^^^^
.intutic/sops/a.md:3: error: "action:deplyo" is not an action; did you mean `action:deploy`?
  |
3 | review_before: action:deplyo
  |                ^^^^^^^^^^^^^
.intutic/sops/a.md:4: warning: "deploy" matches only a tool of that very name; did you mean `action:deploy`?
  |
4 | max_calls: deploy <= 1
  |            ^^^^^^
checked 4 files: 4 errors, 2 warnings
"#;
        assert_eq!(checked.stdout, expected);

        let report = report(net, &[]);
        assert_eq!((&report["version"], &report["valid"]), (&json!(1), &json!(false)));
        let diagnostic = json!({
            "severity": "error", "file": POLICY, "line": 3, "source": "allow = []",
            "message": "unknown field `allow`; it belongs under [egress]",
        });
        assert_eq!(report["diagnostics"][3], diagnostic);
        let run = net.sandbox(&[], &["true"]);
        assert!(run.stderr.ends_with("(`intutic check` lists 3 more errors)\n"), "{run}");
    });
}

#[test]
fn a_warning_passes_the_check_and_is_shown_when_a_run_starts() {
    TestNet::run(|net| {
        let checked = check(net, &[]);
        checked.assert_exit(0);
        assert!(checked.stdout.starts_with("nothing to check") && !net.state().exists());

        net.write(SOP, "---\nroles: dev\nscope_paths: src/**\n---\n");
        check(net, &[]).assert_exit(0);
        assert_eq!(report(net, &[])["in_force"], json!([]));
        assert_eq!(report(net, &["--role", "Dev"])["in_force"], json!(["a"]));
        let run = net.sandbox(&[], &["true"]);
        run.assert_exit(0);
        assert!(run.stderr.starts_with(&format!("intutic: {SOP}:3: warning: \"src/**\"")), "{run}");
    });
}

#[test]
fn each_mistake_in_a_policy_names_its_line_and_a_fix() {
    TestNet::run(|net| {
        for (policy, line, words) in [
            ("\n[gate]\non_withhold = end", 3, "this is not TOML; string values must be quoted"),
            ("[egres]", 1, "did you mean `egress`?"),
            ("[[gate]]", 1, "write a table"),
            ("[gate]\non_withhold = 'end'\nOnWithhold = 'end'", 3, "is given twice"),
            ("[egress]\nallow = [\n'example.com',\n443]", 4, "write a list"),
            ("[egress]\nallow = 'a.example.com b.example.com'", 2, "a rule is one host"),
            ("[limits]\nrequest_bytes = '64 MiB'", 2, "with no unit"),
            ("[limits]\nidle_seconds = 1.5", 2, "a whole number"),
            ("\n[[credentials]]\nvariable = 'A'", 2, "has no `hosts`"),
            ("[[credentials]]\nvariable = 'A'\nhosts = 'a b'", 1, "A cannot be bound"),
            ("[dlp.actions]\nPII.Crad = 'off'", 2, "did you mean `pii.card`?"),
            ("[[dlp.patterns]]\nname = 'a'", 1, "has no `regex`"),
            ("[detectors.context_growht]\nmode = 'off'\ntokens = 5", 1, "`context_growth`?"),
            ("[audit]\nretention = '6M'", 2, "such as 90d"),
        ] {
            net.write("p.toml", policy);
            let report = report(net, &["--policy", "p.toml"]);
            let error = &report["diagnostics"][0];
            assert!(report["errors"] == 1 && error["line"] == line, "{policy}: {report}");
            assert!(error["message"].as_str().unwrap().contains(words), "{report}");
        }
        let missing = check(net, &["--policy", "missing.toml"]);
        missing.assert_exit(1);
        assert!(missing.stdout.starts_with("error: cannot read missing.toml"), "{missing}");
    });
}

#[test]
fn a_quoted_line_shows_no_secret_and_moves_no_cursor() {
    TestNet::run(|net| {
        let (token, password) = (fake::github_token(), ["horse", "staple"].concat());
        let keys = format!("{token}: \x1b[2J\nsql_allow_dsns: postgres://me:{password}@db/*");
        net.write(SOP, format!("---\n{keys}\nmax_calls: {token}\n---\n"));
        let run = net.sandbox(&[], &["true"]);
        for output in [check(net, &[]).stdout, check(net, &["--json"]).stdout, run.stderr.clone()] {
            let output = output.to_lowercase();
            assert!(output.contains("[redacted") && !output.contains('\x1b'), "{output}");
            assert!(
                !output.contains(&token.to_lowercase()) && !output.contains(&password),
                "{output}"
            );
        }
    });
}

#[test]
fn too_many_files_and_endless_ones_are_refused() {
    TestNet::run(|net| {
        let policy = net.write(POLICY, "");
        std::fs::remove_file(&policy).unwrap();
        net.direct(&["mkfifo", POLICY]).assert_exit(0);
        for n in 0..=4096 {
            net.write(&format!(".intutic/sops/{n}.md"), "Take care.");
        }
        let checked = check(net, &[]);
        checked.assert_exit(1);
        for cause in ["policy.toml is not a regular file", "4096 files in all"] {
            assert!(checked.stdout.contains(cause), "{checked}");
        }
    });
}

#[test]
fn what_pasting_leaves_in_a_policy_is_named() {
    TestNet::run(|net| {
        for (text, hint) in [
            ("```toml\nversion = 1\n```", "1: error: this is not TOML; remove the Markdown fence"),
            ("\nversion =\u{a0}1", "2: error: this is not TOML; replace the no-break space"),
            ("[git]\n[gate]\n[git]", "3: error: this is not TOML; this name is already used above"),
            ("gate.on_withhold = “end”", "use straight quotes"),
            ("[detectors.landmark]\nmode = 'off'", "did you mean `landmark_cycle`?"),
        ] {
            net.write(".intutic/policy.toml", text);
            let checked = check(net, &[]);
            checked.assert_exit(1);
            assert!(checked.stdout.contains(hint), "{checked}");
        }
    });
}

#[test]
fn json_holds_no_character_that_a_terminal_obeys() {
    TestNet::run(|net| {
        net.write(".intutic/sops/a\u{9b}2J\u{202e}.md", "Take care.");
        let printed = check(net, &["--json"]).stdout;
        assert!(printed.is_ascii() && printed.contains("2J"), "{printed:?}");
    });
}
