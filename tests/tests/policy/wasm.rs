//! WASM rules through the proxy, `check` and `replay`.

use std::fs;

use intutic_tests::messages::{history, with_prompt};
use intutic_tests::{Asked, Process, TestNet, Turn, fake, wait_until, wasm};
use serde_json::json;

use crate::scene::{AGENT, Scene};

fn install(net: &TestNet, name: &str, module: Vec<u8>) {
    net.write(&format!(".intutic/wasm/{name}"), module);
}

#[test]
fn a_rule_withholds_a_call_before_it_runs_and_is_attested() {
    TestNet::run(|net| {
        install(
            net,
            "no-apt.wasm",
            wasm::finding("", "apt install", 1, "packages are pinned\u{1b}[2J"),
        );
        let provider = net.provider([Turn::bash("git status"), Turn::bash("apt install x")]);
        let seen = Scene::default().run(net, &provider, &[AGENT.to_owned()]);
        seen.assert_withheld("TOOL_DENIED", "local:no-apt.wasm").assert_ran(&["git status"]);
        assert!(
            seen.printed[0].contains("(rule local:no-apt.wasm): packages are pinned [2J."),
            "{seen:#?}"
        );
        assert_eq!(seen.fired(), ["wasm_rule SCOPE_VIOLATION kill"]);
        let inputs = seen.predicate["inputs"].as_array().unwrap();
        assert!(
            inputs.iter().any(|i| i["kind"] == "wasm" && i["name"] == ".intutic/wasm/no-apt.wasm")
        );
    });
}

#[test]
fn a_conversation_moves_on_from_its_history_but_not_from_what_the_request_is() {
    TestNet::run(|net| {
        let provider = net.provider([Turn::text("Hm."), Turn::bash("ls")]);
        install(net, "history.wasm", wasm::finding("tool_calls", "apt install", 1, "no apt"));
        install(net, "turn.wasm", wasm::finding("new_tool_calls", "Browse", 3, "no browsing"));
        install(net, "model.wasm", wasm::finding("model", "banned", 2, "not that model"));
        install(net, "pii.wasm", wasm::finding("dlp_findings", "github_token", 1, "no tokens"));
        let mut shell = net.shell(&[]);
        for (request, refusal) in [
            (
                history("A.", &[("Bash", "apt install x", "")]),
                "403 policy_denied local:history.wasm",
            ),
            (history("B.", &[("Browse", "x", "")]), "409 policy_reask local:turn.wasm"),
            (
                history("C.", &[("Bash", "cat x", &fake::github_token())]),
                "403 policy_denied local:pii.wasm",
            ),
        ] {
            (0..2).for_each(|_| _ = shell.ask(&[], &request).assert(refusal));
            let moved_on = shell.ask(&[], &with_prompt(&request, "Go on."));
            assert!(moved_on.answer().starts_with("200"), "{moved_on}");
            // What DLP found is still so, and the rule goes on saying no to the calls.
            assert_eq!(moved_on.0.contains("withheld"), refusal.contains("pii"), "{moved_on}");
            assert!(
                provider
                    .generations()
                    .pop()
                    .unwrap()
                    .contains("A request was refused here (rule local:")
            );
        }
        let mut banned = history("D.", &[]);
        banned["model"] = "banned".into();
        for request in [banned.clone(), with_prompt(&banned, "Please.")] {
            shell
                .ask(&[], &request)
                .assert("403 policy_denied local:model.wasm")
                .assert_says("not that model");
        }
        shell.finish();
    });
}

#[test]
fn a_rule_that_traps_refuses_requests_and_withholds_calls() {
    TestNet::run(|net| {
        let provider = net.provider([Turn::bash("git status")]);
        install(net, "odd.wasm", wasm::finding("stage", "call", 7, ""));
        let seen = Scene::default().run(net, &provider, &[AGENT.to_owned()]);
        seen.assert_withheld("GOVERNANCE_UNAVAILABLE", "local:odd.wasm").assert_ran(&[]);

        install(net, "1_trap.wasm", wasm::module("", "", "unreachable"));
        let mut shell = net.shell(&[]);
        for request in [history("Go.", &[]), with_prompt(&history("Go.", &[]), "Please.")] {
            shell
                .ask(&[], &request)
                .assert("403 GOVERNANCE_UNAVAILABLE local:1_trap.wasm")
                .assert_says("unreachable");
        }
        shell.finish();
        assert_eq!(provider.generations().len(), 1);
    });
}

#[test]
fn a_rule_gates_a_scripts_push_and_a_call_to_an_mcp_server() {
    TestNet::run(|net| {
        let host = net.host("git.example.com").start();
        install(net, "a.wasm", wasm::finding("new_tool_calls", "action:deploy", 1, "frozen"));
        install(net, "b.wasm", wasm::finding("new_calls", "production", 1, "not there"));
        net.write(".intutic/sops/own.md", "---\nrequires_before: Read -> Write\n---");
        let mut shell = net.shell(&["--allow", "git.example.com"]);
        let push = "probe http https://git.example.com/r.git/git-receive-pack -d 00000000 \
            -H 'content-type: application/x-git-receive-pack-request'";
        Asked(shell.run(push)).assert("403 policy_denied local:a.wasm");
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call",
            "params": {"name": "restart", "arguments": {"where": "production"}}});
        Asked(shell.run(&net.posting("https://git.example.com/mcp", &[], &call)))
            .assert_says("not there");
        shell.finish();
        assert!(host.requests().is_empty());
    });
}

#[test]
fn a_sandbox_is_attested_only_until_it_has_a_hole() {
    TestNet::run(|net| {
        let _provider = net.provider([]);
        install(net, "a.wasm", wasm::finding("sandbox_attested", "{}", 1, "not attested"));
        let ask = net.asking(&[], &history("Go.", &[]));
        Asked(net.sandbox(&[], &["sh", "-c", &ask]).stdout.clone()).assert_quiet();

        // A connected socket as standard input is a way around the proxy.
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let socket = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let mut intutic = net.intutic();
        intutic.stdin(std::os::fd::OwnedFd::from(socket));
        let holed = net.start_sandbox(&mut intutic, &[], &["sh", "-c", &ask]).wait();
        Asked(holed.stdout.clone()).assert("403 policy_denied local:a.wasm");
        assert_eq!(holed.predicate()["grade"], "degraded");
    });
}

#[test]
fn a_changed_rule_is_loaded_and_a_broken_one_leaves_the_last_good_in_force() {
    TestNet::run(|net| {
        let _provider = net.provider([]);
        install(net, "a.wasm", wasm::module("", "", "i32.const 0"));
        let (mut shell, go) = (net.shell(&[]), history("Go.", &[]));
        shell.ask(&[], &go).assert_quiet();
        assert!(shell.run("rm .intutic/wasm/a.wasm").contains("Read-only"));
        install(net, "a.wasm", wasm::module("", "", "i32.const 1"));
        wait_until("the new rule", || {
            shell.ask(&[], &go).answer() == "403 policy_denied local:a.wasm"
        });
        install(net, "a.wasm", b"\0asm broken".to_vec());
        wait_until("the failure", || !shell.events_of("reload_failed").is_empty());
        shell.ask(&[], &go).assert("403 policy_denied local:a.wasm");
        assert_eq!(shell.finish().predicate()["inputs"].to_string().matches("a.wasm").count(), 2);
    });
}

#[test]
fn check_lists_the_rules_in_order_and_names_each_faulty_one() {
    TestNet::run(|net| {
        let check = || Process::run(net.intutic().arg("check"));
        for name in ["b.wasm", "20_c.WASM", "3_d.wasm", "200_a.wasm"] {
            install(net, name, wasm::module("", "", "i32.const 0"));
        }
        assert!(
            check().stdout.contains(
                "rules: local:3_d.wasm, local:20_c.WASM, local:b.wasm, local:200_a.wasm\n"
            )
        );
        let seed = r#"(import "env" "seed" (func (result f64)))"#;
        for (name, module, fault) in [
            ("seed.wasm", wasm::module(seed, "", "i32.const 0"), "`env::seed`"),
            ("text.wasm", b"(module)".to_vec(), "it is not WebAssembly"),
            ("empty.wasm", Vec::new(), "it is not WebAssembly"),
            ("lfs.wasm", b"version https://git-lfs.example.com".to_vec(), "git lfs pull"),
            (
                "typo.wasm",
                wasm::finding("tool_sequnce", "x", 1, ""),
                "did you mean `tool_sequence`?",
            ),
            ("huge.wasm", vec![0; (10 << 20) + 1], "is over 10 MiB"),
            ("rule.wat", b"(module)".to_vec(), "warning: .intutic/wasm/rule.wat is not read"),
        ] {
            install(net, name, module);
            let checked = check();
            assert!(checked.stdout.contains(name) && checked.stdout.contains(fault), "{checked}");
            let is_error = name.ends_with(".wasm");
            checked.assert_exit(is_error.into());
            net.sandbox(&[], &["true"]).assert_exit(if is_error { 125 } else { 0 });
            fs::remove_file(net.workspace().join(".intutic/wasm").join(name)).unwrap();
        }
    });
}

#[test]
fn replay_asks_the_rules_and_prints_what_they_log() {
    TestNet::run(|net| {
        install(net, "no-apt.wasm", wasm::finding("new_calls", "apt install", 1, "no apt"));
        let log = r#"(import "env" "log_info" (func $log (param i32 i32)))"#;
        let body = "(call $log (local.get $at) (local.get $length)) (i32.const 0)";
        install(
            net,
            "log.wasm",
            wasm::module(log, &wasm::exported_text("fields", 0, "tool_sequence"), body),
        );
        let messages = history("Go.", &[("Bash", "pytest", "ok"), ("Bash", "apt install x", "")]);
        let lines = messages["messages"].as_array().unwrap().iter().map(|message| {
            json!({"type": message["role"], "sessionId": "s", "message": message}).to_string()
                + "\n"
        });
        net.write("session.jsonl", String::from_iter(lines));
        let replay = Process::run(net.intutic().args(["replay", "session.jsonl"]));
        replay.assert_exit(1);
        assert!(
            replay.stdout.contains("Bash: withheld by wasm_rule (local:no-apt.wasm)"),
            "{replay}"
        );
        assert!(
            replay.stderr.contains(r#"log.wasm: {"tool_sequence":["Bash","action:run_tests"]}"#),
            "{replay}"
        );
    });
}

#[test]
fn a_rule_that_the_agent_could_have_written_is_not_compiled() {
    TestNet::run(|net| {
        let shell = net.shell(&[]);
        install(net, "late.wasm", wasm::finding("", "x", 1, "no"));
        wait_until("the report", || !shell.events_of("reload_failed").is_empty());
        let run = shell.finish();
        assert!(run.stderr.contains("late.wasm; it loads in the next run"), "{run}");
        assert!(run.events_of("reload").is_empty());
    });
}
