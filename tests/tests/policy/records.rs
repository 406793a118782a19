//! The daily traces, and `intutic explain`.

use intutic_tests::messages::history;
use intutic_tests::{Process, TestNet, fake};
use serde_json::json;

use crate::scene::Scene;

const ALWAYS: &str = "trace_id session_id proxy_instance_id workspace_id virtual_key_id model \
    requested_model actual_model_routed provider harness_type task_type verdict created_at \
    latency_ms raw_input_tokens compressed_input_tokens output_tokens raw_cost_usd actual_cost_usd \
    cache_hit tool_result_bytes_saved reconstruction_quality token_anomaly break_glass \
    break_glass_request_id loop_run_id format_version";

#[test]
fn a_trace_has_its_turn_s_tools_and_changes_and_no_secret_or_graph_key() {
    let command = format!("pytest {} > out.log", fake::github_token());
    let seen = Scene::default().bash(&["true", &command]);
    let [first, _, last] = &seen.traces[..] else { panic!("{seen:#?}") };
    let mut keys = Vec::from_iter(first.as_object().unwrap().keys());
    keys.retain(|key| !key.starts_with("cache_") || *key == "cache_hit");
    let mut expected = Vec::from_iter(ALWAYS.split(' '));
    expected.sort_unstable();
    assert_eq!(keys, expected);
    assert!(first["harness_type"] == "probe" && first["output_tokens"].is_u64(), "{first}");
    assert_eq!(last["tools"], json!(["Bash", "action:run_tests"]));
    assert_eq!(last["change_manifest"][0]["target"], "pytest [REDACTED_SECRET] > out.log");
    assert_eq!(
        last["change_manifest"][1],
        json!({"tool": "Bash", "op": "write", "target": "out.log", "target_kind": "path"})
    );
    assert!(!format!("{:?}{:?}", seen.traces, seen.exchanges).contains(&fake::github_token()));
}

#[test]
fn a_refused_request_is_traced() {
    let seen = Scene::default()
        .send(&[history("Go.", &[("Bash", "make", ""); 5]), history(&fake::private_key(), &[])]);
    let [looping, blocked] = &seen.traces[..] else { panic!("{seen:#?}") };
    let fields = ["verdict", "anomalies", "actual_cost_usd"].map(|key| &looping[key]);
    assert_eq!(json!(fields), json!(["reasked", ["LOOP_DETECTED"], 0.0]));
    let fields = ["detector_id", "severity", "disposition", "confidence", "shadowed"];
    let finding = fields.map(|key| &looping["findings"][0][key]);
    assert_eq!(json!(finding), json!(["consecutive_repeat", "HIGH", "reask", 0.55, false]));
    assert!(blocked["verdict"] == "killed" && blocked["refusal"]["rule"] == "dlp.private_key");
}

#[test]
fn everything_that_explain_lists_is_explained_with_settings_that_load() {
    TestNet::run(|net| {
        let explain = |words: &[&str]| Process::run(net.intutic().arg("explain").args(words));
        let (listed, mut policy) = (explain(&[]).stdout, String::new());
        for id in listed.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next()) {
            let explained = explain(&[id]);
            assert!(explained.stdout.lines().count() >= 4, "{id}: {explained}");
            if explained.stdout.starts_with(&format!("{id} (")) {
                policy.extend(
                    explained.stdout.split_inclusive('\n').filter(|line| line.starts_with("    ")),
                );
            }
        }
        assert_eq!(policy.matches("[detectors.").count(), 36);
        net.write("all.toml", policy);
        let checked = Process::run(net.intutic().args(["check", "--policy", "all.toml"]));
        assert_eq!(checked.stdout, "checked 1 file: 0 errors, 0 warnings\n");

        assert!(explain(&["max_calls.action:deploy"]).stdout.starts_with("call_ceiling"));
        assert!(explain(&["action:publish"]).stdout.contains("the lane irreversible"));
        let unknown = explain(&["ping_pong"]);
        unknown.assert_exit(2);
        assert!(unknown.stderr.contains("did you mean `ping_pong_cycle`?"), "{unknown}");
    });
}
