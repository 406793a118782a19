//! Real clients accept the test network with no product in between, so that a failure with the
//! product in between is the product's.

use intutic_tests::{Process, TestNet, Turn, fake, tools};

#[test]
fn claude_code_completes_a_round_trip_with_the_mock() {
    TestNet::run(|net| {
        let provider =
            net.provider([Turn::bash("echo round trip $((6 * 7))"), Turn::text("All done.")]);
        let claude = Process::run(
            net.command(tools::claude())
                .args(["-p", "Run the check.", "--allowedTools", "Bash"])
                .env("ANTHROPIC_API_KEY", fake::anthropic_api_key())
                .env("NODE_EXTRA_CA_CERTS", net.ca_file()),
        );
        claude.assert_exit(0);
        assert_eq!(claude.stdout, "All done.\n");
        assert_eq!(provider.turns().len(), 2);
        assert_eq!(provider.tool_results(), ["round trip 42"]);
    });
}

#[test]
fn curl_python_and_node_trust_a_test_host() {
    TestNet::run(|net| {
        net.host("a.example.com").start();
        let url = "https://a.example.com/";
        let python =
            "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())";
        let node = "fetch(process.argv[1]).then(reply => reply.text()).then(console.log)";
        for (program, args) in [
            (tools::curl(), ["--silent", "--show-error", url]),
            (tools::python(), ["-c", python, url]),
            (tools::node(), ["-e", node, url]),
        ] {
            let client = Process::run(
                net.command(&program).args(args).env("NODE_EXTRA_CA_CERTS", net.ca_file()),
            );
            assert_eq!(client.stdout.trim(), "hello from a.example.com", "{program}: {client}");
        }
    });
}

#[test]
fn cosign_starts() {
    TestNet::run(|net| net.direct(&[&tools::cosign(), "version"]).assert_exit(0));
}
