//! A model exchange that no gate understands is refused, or the evidence says that it passed.

use intutic_tests::{Run, TestNet};
use serde_json::json;

const SESSIONS: &str = "https://api.anthropic.com/v1/sessions/s1/events";

fn post<'net>(
    net: &'net TestNet,
    flags: &[&str],
    grade: &str,
    urls: &[&str],
) -> (Run<'net>, Vec<String>) {
    let lines =
        Vec::from_iter(urls.iter().map(|url| net.posting(url, &[], &json!({"text": "Go."}))));
    let (run, answers) = net.sandbox_lines(flags, grade, &lines);
    (run, answers.into_iter().map(|answer| answer.stdout).collect())
}

#[test]
fn an_ungated_exchange_is_named_lowers_the_grade_and_can_fail_the_run() {
    TestNet::run(|net| {
        let hosts = ["api.anthropic.com", "api.openai.com"].map(|name| net.host(name).start());
        let urls = [
            SESSIONS,
            "https://api.openai.com/v1/agents/sessions",
            "https://api.openai.com/v1/threads/t/runs/r/submit_tool_outputs",
            "https://api.openai.com/v1/oracles",
        ];
        let (run, _) = post(net, &[], "proxy-only", &urls);
        assert_eq!(hosts.iter().map(|host| host.requests().len()).sum::<usize>(), 4);
        let named = json!({
            "anthropic-agents at api.anthropic.com": 1,
            "openai-agents at api.openai.com": 1,
            "openai-assistants at api.openai.com": 1,
            "/v1/oracles at api.openai.com": 1,
        });
        assert_eq!(run.predicate()["ungated_apis"], named);
        assert_eq!(run.predicate()["format_version"], 3);
        assert!(run.stderr.contains("ungated   /v1/oracles at api.openai.com"), "{run}");
        assert!(run.stderr.contains("4 model exchanges were not gated"), "{run}");
        for class in ["ungated", "any"] {
            let line = net.posting(SESSIONS, &[], &json!({}));
            let run = net.sandbox(&["--fail-on", class], &["sh", "-c", &line]);
            run.assert_exit(125);
            assert!(
                run.stderr.ends_with("anthropic-agents at api.anthropic.com was not gated\n"),
                "{run}"
            );
        }
    });
}

#[test]
fn what_is_known_to_be_something_else_passes_under_any_rule() {
    TestNet::run(|net| {
        let hosts = ["api.anthropic.com", "api.openai.com", "shop.example.com"]
            .map(|name| net.host(name).start());
        let urls = [
            "https://api.anthropic.com/api/event_logging/v2/batch",
            "https://api.openai.com/v1/embeddings",
            "https://api.openai.com/openai/deployments/d/images/generations",
            "https://shop.example.com/v1/batches",
            "https://shop.example.com/v1/messages",
            "https://shop.example.com/v1/sessions/s1/events",
        ];
        post(net, &["--allow", "shop.example.com", "--autonomy", "read_only"], "inspected", &urls);
        assert_eq!(hosts.iter().map(|host| host.requests().len()).sum::<usize>(), 6);
    });
}

#[test]
fn it_is_refused_where_a_gate_was_asked_for_unless_a_trusted_policy_accepts_it() {
    TestNet::run(|net| {
        let host = net.host("api.anthropic.com").start();
        let assert_refused = |flags: &[&str], rule: &str| {
            let (run, answers) = post(net, flags, "inspected", &[SESSIONS]);
            assert!(
                answers[0].contains(" 403 ") && answers[0].contains("x-should-retry: false"),
                "{answers:?}"
            );
            assert!(
                answers[0].contains(rule) && answers[0].contains("accept_ungated"),
                "{answers:?}"
            );
            assert!(host.requests().is_empty(), "{run}");
        };
        assert_refused(&["--autonomy", "autopilot"], "gate.ungated");
        assert_refused(&["--budget", "5"], "budget.ungated");
        net.write(".intutic/sops/house.md", "---\ndeny_tools: rm\n---\n");
        net.write(".intutic/policy.toml", "gate.accept_ungated = ['anthropic-*']");
        assert_refused(&[], "gate.ungated");

        let (run, _) = post(net, &["--policy", ".intutic/policy.toml"], "proxy-only", &[SESSIONS]);
        assert_eq!(host.requests().len(), 1);
        assert_eq!(run.predicate()["guards_off"], json!(["gate.accept_ungated anthropic-*"]));
    });
}

#[test]
fn neither_a_websocket_nor_the_look_of_mcp_gets_past_that() {
    TestNet::run(|net| {
        let host = net.host("api.openai.com").start();
        let upgrade = "-H 'connection: upgrade' -H 'upgrade: websocket'";
        let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"});
        let lines = [
            format!("probe http https://api.openai.com/v1/oracles {upgrade}"),
            format!("probe http https://api.openai.com/v1/live/sessions {upgrade}"),
            net.posting("https://api.openai.com/v1/agents/sessions", &[], &ping),
        ];
        let (run, answers) = net.sandbox_lines(&["--autonomy", "autopilot"], "inspected", &lines);
        assert!(answers.iter().all(|answer| answer.stdout.contains("x-intutic-refusal")), "{run}");
        assert!(host.requests().is_empty(), "{run}");
    });
}

#[test]
fn a_signed_request_with_no_secret_in_it_is_sent_as_it_is_after_a_stand_in() {
    TestNet::run(|net| {
        let provider = net.provider([]);
        let call = json!({"type": "tool_use", "id": "t", "name": "intutic_withheld", "input": {"reason": "No."}});
        let result = json!({"type": "tool_result", "tool_use_id": "t", "content": "No such tool."});
        let body = json!({"model": "m", "messages": [
            {"role": "user", "content": "Go."},
            {"role": "assistant", "content": [call]},
            {"role": "user", "content": [result]},
        ]});
        let signed = "authorization: AWS4-HMAC-SHA256 Credential=a/b, Signature=c";
        let line = net.posting("https://api.anthropic.com/v1/messages", &[signed], &body);
        let (run, _) = net.sandbox_lines(&[], "inspected", &[line]);
        assert_eq!(provider.turns().pop().map(|turn| turn.json()), Some(body), "{run}");
    });
}
