//! The timeline puts each process of a real CLI below the call that started it.

use intutic_tests::{TestNet, Turn};
use serde_json::json;

use crate::client::Client;
use crate::governed::assert_done;

const ALLOW: &[&str] = &["--allow", "docs.example.com"];

table! {
    [ties_a_call_to_its_process] for
    claude_code: Client::ClaudeCode,
    codex: Client::Codex,
    gemini_cli: Client::GeminiCli,
}

fn fetch(page: &str) -> String {
    format!("curl -s https://docs.example.com/{page}")
}

/// The rows from a turn down to the request for `page`, each as its depth, kind and title.
fn path_to(net: &TestNet, page: &str) -> Vec<String> {
    let request = format!("GET docs.example.com/{page}");
    let session = net.told_json(&["show", "--grep", &request]).remove(0);
    assert_eq!(session["processes"]["witnessed"], true);
    let rows = session["timeline"].as_array().unwrap().iter().map(|row| {
        let [kind, title] = ["kind", "title"].map(|key| row[key].as_str().unwrap());
        format!("{} {kind} {title}", row["depth"])
    });
    let rows = Vec::from_iter(rows);
    assert!(rows[0].starts_with("0 turn "), "{}", net.told(&["show"]));
    rows
}

fn ties_a_call_to_its_process(net: &TestNet, client: Client) {
    let _host = net.host("docs.example.com").start();
    let _provider = client.provider(net, &[&fetch("one"), &fetch("two")]);
    assert_done(&client.sandboxed(net, ALLOW));
    for page in ["one", "two"] {
        let expected = [
            format!("1 call {}", fetch(page)),
            format!("2 process {}", fetch(page)),
            "3 connection docs.example.com:443".to_owned(),
            format!("4 request GET docs.example.com/{page}"),
        ];
        assert_eq!(path_to(net, page)[1..], expected);
    }
}

#[test]
fn parallel_calls_and_a_background_job_keep_their_own_requests() {
    TestNet::run(|net| {
        let _host = net.host("docs.example.com").start();
        let pages = ["job", "left", "right"];
        // The job's request is sent while the later calls are open.
        net.write("job.sh", format!("read line <go; {}; echo >done", fetch("job")));
        net.write("left.sh", format!("echo >go; read line <done; {}; true", fetch("left")));
        net.write("right.sh", format!("{}; true", fetch("right")));
        net.on_host("mkfifo go done");
        let script = vec![
            Turn::call("Bash", json!({"command": "sh job.sh", "run_in_background": true})),
            Turn::bash("sh left.sh").and_call("Bash", json!({"command": "sh right.sh"})),
            Turn::text("All done."),
            // The end of the job may prompt one more turn.
            Turn::text("All done."),
        ];
        let _provider = Client::ClaudeCode.provider_playing(net, script);
        assert_done(&Client::ClaudeCode.sandboxed(net, ALLOW));
        for page in pages {
            let expected = [
                format!("1 call sh {page}.sh"),
                format!("2 process sh {page}.sh"),
                format!("3 process {}", fetch(page)),
            ];
            assert_eq!(path_to(net, page)[1..4], expected);
        }
    });
}
