//! The real Claude Code CLI, unmodified and told nothing of the proxy.

use intutic_tests::{Run, TestNet, Turn, fake, tools};
use serde_json::json;

use crate::cosign;

/// Its run, which both verifiers have accepted.
fn claude(net: &TestNet) -> Run<'_> {
    let mut intutic = net.intutic();
    intutic.env("ANTHROPIC_API_KEY", fake::anthropic_api_key());
    let command = [&tools::claude(), "-p", "Run the check.", "--allowedTools", "Bash,Write"];
    let run = net.start_sandbox(&mut intutic, &[], &command).wait();
    run.assert_exit(0);
    run.assert_attested("inspected");
    cosign::verify(net, &run).assert_exit(0);
    run
}

#[test]
fn claude_code_completes_a_round_trip_with_no_proxy_variables() {
    TestNet::run(|net| {
        let check = "echo round trip $((6 * 7)); env | grep -ci '^[a-z]*_proxy='; cat .env";
        let provider = net.provider([Turn::bash(check), Turn::text("All done.")]);
        net.write(".env", format!("KEY={}\n", fake::aws_access_key()));
        let run = claude(net);

        assert_eq!(run.stdout, "All done.\n");
        assert_eq!(provider.turns().len(), 2);
        assert_eq!(provider.tool_results(), ["round trip 42\n0\nKEY=[REDACTED_SECRET]"]);
        let key = fake::anthropic_api_key();
        assert_eq!(provider.turns()[0].header("x-api-key"), Some(key.as_str()));
        assert_eq!(run.tool_calls(), [json!({ "name": "Bash" })]);
    });
}

#[test]
fn claude_code_never_gets_a_denied_call() {
    TestNet::run(|net| {
        let (allowed, forbidden) =
            (net.workspace().join("allowed"), net.workspace().join("forbidden"));
        net.write(".intutic/sops/no-shell.md", "---\ndeny_tools: Bash\n---\nRun no commands.\n");
        let provider = net.provider([
            Turn::call("Write", json!({ "file_path": allowed, "content": "x" })),
            Turn::bash("touch forbidden"),
            Turn::text("The call ran."),
        ]);
        let run = claude(net);

        assert!(run.stdout.contains("withheld and did not run (rule deny_tools.Bash)"), "{run}");
        assert!(allowed.exists() && !forbidden.exists());
        let turns = provider.turns();
        assert_eq!(turns.len(), 2);
        assert!(turns.iter().all(|turn| turn.contains("Run no commands.")));
        assert_eq!(
            run.tool_calls(),
            [
                json!({ "name": "Write" }),
                json!({ "name": "Bash", "withheld_by": "deny_tools.Bash" })
            ]
        );
    });
}
