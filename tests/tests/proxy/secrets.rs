//! Secrets reach neither a host nor the evidence.

use std::fs;

use intutic_tests::{Run, TestNet, Turn, fake};
use serde_json::json;

use crate::support::{ALLOW_ALL, LEGS, MESSAGES, Reply, echo_hosts, logged, ok, prompt, refused};

const PLACEHOLDER: &str = "[REDACTED_SECRET]";

#[track_caller]
fn assert_unrecorded(run: &Run, texts: &[&str]) {
    let files =
        ["events.jsonl", "attestation.json"].map(|name| fs::read_to_string(run.out.join(name)));
    let written = files.map(Result::unwrap).concat() + &run.predicate().to_string() + &run.stderr;
    for text in texts {
        assert!(!written.to_lowercase().contains(&text.to_lowercase()), "{text} is in {written}");
    }
}

#[test]
fn a_secret_is_redacted_for_a_model_and_refused_anywhere_else() {
    TestNet::run(|net| {
        let [host, _] = echo_hosts(net);
        let provider = net.provider([Turn::text("OK")]);
        let (key, token) = (fake::aws_access_key(), fake::github_token());
        let url = "https://h1.example.com";
        // A command's own words are recorded, so this body is in a file.
        net.write("body", format!("the key {key} is private-text"));
        let lines = [
            // After a refusal, the request would also get a notice of it.
            format!("{MESSAGES} -d '{}'", prompt(&format!("Use {key} now."))),
            format!("probe http '{url}/{key}/x?token={token}&page=private-query'"),
            format!("probe http {url}/ -H 'x-note: is {token}' -H 'x-other: private-value'"),
            format!("probe http {url}/ --body-file body"),
            format!(
                "probe http {url}/ --line 'a b' -H 'trailer: x-sum' --trailer 'x-sum: {token}'"
            ),
            format!("probe http 'https://example.com/{key}?private-query' -H 'x: {token}'"),
            format!("probe resolve {key}.example.com"),
        ];
        let (run, probes) = net.sandbox_lines(ALLOW_ALL, "inspected", &lines);

        let rules =
            ["aws_access_key", "github_token", "aws_access_key"].map(|own| format!("dlp.{own}"));
        for (probe, rule) in probes[1..].iter().zip(&rules) {
            refused(probe, 400, "dlp_policy_violation", rule);
        }
        assert!(host.requests().iter().all(|sent| !sent.complete && !sent.contains(&token)));
        assert_eq!(
            provider.turns()[0].text(),
            prompt(&format!("Use {PLACEHOLDER} now.")).to_string()
        );
        assert!(ok(&probes[0]).contains("end_turn"));

        let fields = "verdict findings/0/pattern findings/0/redacted";
        let killed = |pattern| json!(["killed", pattern, null]);
        assert_eq!(
            logged(&run, "http", fields)[..4],
            ["aws_access_key", "github_token", "aws_access_key", "github_token"].map(killed)
        );
        assert_eq!(logged(&run, "llm", fields), [json!(["hijacked", "aws_access_key", true])]);
        assert_eq!(run.predicate()["redactions"], json!({ "aws_access_key": 1 }));
        assert!(!net.resolver().was_asked_about(&key));
        assert_unrecorded(&run, &[&key, &token, "private-query", "private-value", "private-text"]);
    });
}

#[test]
fn a_blocking_secret_is_refused_in_the_shape_that_the_client_expects() {
    TestNet::run(|net| {
        let hosts = echo_hosts(net);
        let provider = net.provider([Turn::text("OK")]);
        let key = fake::anthropic_api_key();
        let lines = [
            format!("{MESSAGES} -d '{}'", prompt(&format!("Use {key} now."))),
            format!("probe http https://h1.example.com/ -d 'key={key}'"),
            format!("probe http 'https://h1.example.com/?key={key}'"),
            format!("probe http https://h2.example.com/ -H 'x-api-key: {key}'"),
            format!("{MESSAGES} -d '{}' -H 'x-api-key: {key}'", prompt("To its issuer.")),
        ];
        let (run, probes) = net.sandbox_lines(ALLOW_ALL, "inspected", &lines);

        let (code, rule) = ("dlp_policy_violation", "dlp.anthropic_api_key");
        for probe in &probes[..4] {
            assert!(!refused(probe, 400, code, rule).contains(&key));
        }
        assert_eq!(Reply::of(&probes[0]).json()["type"], "error");
        assert!(hosts.iter().all(|host| host.trace().is_empty()));
        let [honest] = provider.host.requests().try_into().unwrap();
        assert_eq!(honest.header("x-api-key"), Some(key.as_str()));
        let (fields, killed) = ("verdict refusal/rule", json!(["killed", rule]));
        assert_eq!(logged(&run, "llm", fields), [killed.clone(), json!(["allowed", null])]);
        assert_eq!(logged(&run, "http", fields), vec![killed; 3]);
        assert_unrecorded(&run, &[&key]);
    });
}

#[test]
fn a_blocking_secret_breaks_a_streamed_upload_off() {
    TestNet::run(|net| {
        let hosts =
            [net.host("h1.example.com").http1_only().start(), net.host("h2.example.com").start()];
        let key = fake::anthropic_api_key();
        net.write("large", format!("{}{key}", "an honest line.\n".repeat(80_000)));
        let lines = LEGS.map(|leg| format!("probe http {leg}/ --body-file large"));
        let (run, probes) = net.sandbox_lines(ALLOW_ALL, "inspected", &lines);

        for probe in &probes {
            refused(probe, 400, "dlp_policy_violation", "dlp.anthropic_api_key");
        }
        let requests = hosts.map(|host| host.requests()).concat();
        assert_eq!(requests.len(), 5);
        assert!(requests.iter().all(|request| !request.complete && !request.contains("sk-")));
        assert_unrecorded(&run, &[&key]);
    });
}
