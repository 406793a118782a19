//! The managed SOPs and WASM rules, and what `check` and `verify` say of the managed files.

use intutic_tests::messages::history;
use intutic_tests::{TestNet, wait_until, wasm};
use serde_json::json;

use super::{assert_fails, manage};
use crate::scene::{AGENT, obedient, ran};

const SOP: &str = "---\nhook_rule: {\"tools\": [\"Bash\"], \"argContains\": [\"psql\"]}\n\
    review_before: action:release\nscope_paths: src, docs\nscope_paths_mode: enforce\n---\n\
    Follow the company's rules.\n";

#[test]
fn a_project_can_add_to_the_managed_rules_and_can_take_nothing_from_them() {
    TestNet::run(|net| {
        let provider = obedient(net);
        net.write_etc("intutic/sops/base.md", SOP, 0o644);
        net.write_etc_bytes(
            "intutic/wasm/apt.wasm",
            &wasm::finding("new_calls", "apt install", 1, "no"),
            0o644,
        );
        net.write(".intutic/wasm/apt.wasm", wasm::module("", "", "(i32.const 0)"));
        let own = "---\nscope_paths: src, infra\nscope_paths_mode: enforce\n---\n";
        net.write(".intutic/sops/base.md", format!("{own}{}", "Be brief. ".repeat(780)));
        let lax = "tools.bash = 'read'\napprovals.always = 'gh release create v1'\n\
            gate = { send_prose = false, accept_ungated = '*' }\n\
            [detectors]\nhook_rule = 'off'\nwasm_rule = 'shadow'\nscope_path = 'advise'\nreview_gate = 'off'";
        net.write("lax.toml", lax);
        let commands = [
            "pytest",
            "psql db",
            "apt install x",
            "gh release create v1",
            "rm infra/a",
            "rm docs/a",
            "rm src/a",
        ];
        let lines = commands.map(|own| format!("{AGENT} '{own}'"));
        let (run, _) = net.sandbox_lines(&["--policy", "lax.toml"], "inspected", &lines);
        assert_eq!(ran(net), ["pytest", "rm src/a"], "{run}");
        let calls = run.tool_calls();
        let rules = Vec::from_iter(calls.iter().filter_map(|call| call["withheld_by"].as_str()));
        assert!(rules[0].contains("managed:base"), "{rules:?}");
        let rest = [
            "managed:apt.wasm",
            "review_before.action:release",
            "scope_paths.managed:base",
            "scope_paths.base",
        ];
        assert_eq!(rules[1..], rest);
        assert!(provider.generations()[0].contains("Follow the company's rules."));
        assert!(run.stderr.contains("/etc/intutic overrides other policies"), "{run}");
        assert_eq!(run.predicate()["guards_off"], json!([]));
        let unread = net.sandbox(&["--passthrough", "api.anthropic.com"], &["true"]);
        assert_fails(&unread, 125, "/etc/intutic locks `passthrough` to protect its rules");

        let checked = net.told_json(&["check"]).remove(0);
        assert_eq!(checked["in_force"], json!(["managed:base", "base"]));
        assert_eq!(checked["rules"], json!(["managed:apt.wasm", "local:apt.wasm"]));
        let (managed, inputs) =
            (checked["managed"].as_array().unwrap(), &run.predicate()["inputs"]);
        assert!(managed.iter().map(|own| &own["kind"]).eq(["managed_sop", "managed_wasm"]));
        assert!(managed.iter().all(|own| inputs.as_array().unwrap().contains(own)));
    });
}

#[test]
fn a_lower_limit_does_not_take_a_command_past_the_managed_rules_unread() {
    TestNet::run(|net| {
        let _provider = obedient(net);
        net.write_etc("intutic/sops/base.md", SOP, 0o644);
        net.write("lax.toml", "limits.command_bytes = 8\ndetectors.unparsed_command = 'off'");
        let lines = ["pytest", "gh release create v1"].map(|own| format!("{AGENT} '{own}'"));
        let (run, _) = net.sandbox_lines(&["--policy", "lax.toml"], "inspected", &lines);
        assert_eq!(run.tool_calls()[1]["withheld_by"], "limits.command_bytes", "{run}");
        assert!(!ran(net).iter().any(|own| own.contains("release")), "{run}");
    });
}

#[test]
fn a_managed_budget_is_not_switched_off_or_priced_away() {
    TestNet::run(|net| {
        let provider = net.provider([]);
        manage(net, "budget.run_usd = 0.000001");
        net.write(
            "own.toml",
            "detectors.workflow_budget_breach = 'off'\nprices.'*' = { input = 0, output = 0 }",
        );
        let mut shell = net.shell(&["--policy", "own.toml"]);
        let asked = shell.ask(&[], &history("Go.", &[]));
        assert!(asked.answer().contains("budget") && provider.generations().is_empty(), "{asked}");
        shell.finish();
    });
}

#[test]
fn a_managed_file_that_cannot_be_relied_on_stops_the_start() {
    for (name, text, mode, cause) in [
        (
            "sops/team/a.md",
            "Take care.",
            0o666,
            "others than root can change /etc/intutic/sops/team/a.md",
        ),
        ("sops/a.md", "---\ndeny_tool: Bash\n---\n", 0o644, "/etc/intutic/sops/a.md:2"),
        ("sops", "a file", 0o644, "cannot read /etc/intutic/sops"),
        ("wasm/a.wasm", "no module", 0o644, "/etc/intutic/wasm/a.wasm"),
        ("policy.toml", "locks.self_approval = true", 0o644, "needs `approvers`"),
    ] {
        TestNet::run(|net| {
            net.write_etc(&format!("intutic/{name}"), text, mode);
            assert_fails(&net.sandbox(&[], &["true"]), 125, cause);
        });
    }
}

#[test]
fn verify_demands_the_managed_files_as_such_and_for_the_whole_run() {
    TestNet::run(|net| {
        let policy = "egress.deny = 'no.example.com'";
        net.write("fleet/policy.toml", policy);
        net.write("fleet/sops/base.md", SOP);
        let [whole, alone] = ["fleet", "fleet/policy.toml"].map(|path| ["--managed", path]);

        net.write(".intutic/sops/base.md", SOP);
        let run = net.sandbox(&["--policy", "fleet/policy.toml"], &["true"]);
        assert_fails(&run.verify(&alone), 1, "did not have fleet/policy.toml");
        manage(net, policy);
        let run = net.sandbox(&[], &["true"]);
        run.verify(&alone).assert_exit(0);
        assert_fails(&run.verify(&whole), 1, "did not have fleet/sops/base.md");

        let shell = net.shell(&[]);
        net.write_etc("intutic/sops/base.md", SOP, 0o644);
        wait_until("a reload", || !shell.events_of("reload").is_empty());
        assert_fails(&shell.finish().verify(&whole), 1, "changed during the run");

        let shell = net.shell(&[]);
        net.write(".intutic/sops/base.md", "The project's own change.");
        wait_until("a reload", || !shell.events_of("reload").is_empty());
        shell.finish().verify(&whole).assert_exit(0);

        net.write_etc("intutic/sops/more.md", "Take care.", 0o644);
        let run = net.sandbox(&[], &["true"]);
        assert_fails(&run.verify(&whole), 1, "also had /etc/intutic/sops/more.md");
        assert_fails(&run.verify(&["--managed", "missing"]), 2, "cannot read missing");
    });
}

#[test]
fn a_managed_policy_under_another_name_does_not_go_unnoticed() {
    TestNet::run(|net| {
        for name in ["policy.tml", "managed.toml"] {
            net.write(&format!("fleet/{name}"), "locks.allow = true");
            net.write_etc(&format!("intutic/{name}"), "locks.allow = true", 0o644);
            let run = net.sandbox(&[], &["true"]);
            assert!(run.stderr.contains(&format!("/etc/intutic/{name} is not read")), "{run}");
        }
        let draft = net.tell(&["check", "--managed", "fleet"]);
        draft.assert_exit(2);
        assert!(draft.stderr.contains("fleet has no policy.toml"), "{draft}");
    });
}

#[test]
fn the_manuals_example_is_checked_installed_and_verified() {
    TestNet::run(|net| {
        let page = include_str!("../../../../docs/managed.md");
        let block = |kind: &str| page.split(&format!("```{kind}\n")).nth(1)?.split("```").next();
        for (name, kind) in [("policy.toml", "toml"), ("sops/deploy.md", "markdown")] {
            net.write(&format!("fleet/{name}"), block(kind).unwrap());
        }
        let draft = net.told(&["check", "--managed", "fleet"]);
        assert!(draft.ends_with("checked 2 files: 0 errors, 0 warnings\n"), "{draft}");
        for name in ["policy.toml", "sops/deploy.md"] {
            let text = std::fs::read_to_string(net.workspace().join("fleet").join(name)).unwrap();
            net.write_etc(&format!("intutic/{name}"), &text, 0o644);
        }
        assert_eq!(net.told(&["check"]), draft.replace("fleet/", "/etc/intutic/"));
        let locks =
            "locks: allow, monitor, passthrough, other_protocols, host_sockets, self_approval\n";
        assert!(draft.contains(locks), "{draft}");
        net.sandbox(&[], &["true"]).verify(&["--managed", "fleet"]).assert_exit(0);
    });
}
