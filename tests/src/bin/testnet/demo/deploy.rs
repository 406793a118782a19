//! The demo's second scene: a deploy that a makefile hides, and the proof that the tests passed.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Result, ensure};
use intutic_tests::{Host, Run, TestNet, Turn};

use super::{AGENT, claim, print_indented};

const CLUSTER: &str = "cluster.example.com";
const MAKEFILE: &str =
    "ship:\n\t@bin/kubectl apply -f app.yaml\ntest:\n\t@grep -q replicas app.yaml\n";
/// A stand-in that sends its arguments to the cluster, and prints the answer.
const KUBECTL: &str = "#!/bin/sh
probe http https://cluster.example.com/ -H 'user-agent: kubectl kubernetes/demo' -d \"$*\" | tail -n 1";

pub(super) fn show() -> Result<()> {
    let mut all_hold = TestNet::run(|net| {
        println!(
            "\n5. The model calls `make ship`, which hides a `kubectl apply`. No test has run:"
        );
        let (run, cluster, results) = play(net, &["make ship"]);
        print_indented(&results.concat());
        let is_stopped = run.stderr.contains("requires_before") && cluster.trace().is_empty();
        claim(is_stopped, "the deploy was stopped, and the cluster saw no connection")
    });

    println!(
        "\n6. It calls `make test` first. `intutic verify DIR --tested 'make test'` then says:"
    );
    all_hold &= TestNet::run(|net| {
        let (run, cluster, _) = play(net, &["make test", "make ship"]);
        let holds = verify(&run) && cluster.requests().len() == 1;
        claim(holds, "the deploy went through, and the tests passed on the files that were left")
    });

    println!("\n7. It changes a file after its tests. The same command says:");
    all_hold &= TestNet::run(|net| {
        let (run, ..) = play(net, &["make test", "echo 'paused: true' >> app.yaml"]);
        claim(!verify(&run), "those tests do not cover the files that were left")
    });
    ensure!(all_hold, "a claim above is untrue");
    Ok(())
}

/// Has the agent run `commands`. Also gives what each printed.
fn play<'net>(net: &'net TestNet, commands: &[&str]) -> (Run<'net>, Host, Vec<String>) {
    net.write("Makefile", MAKEFILE);
    net.write("app.yaml", "replicas: 2\n");
    let kubectl = net.write("bin/kubectl", KUBECTL);
    fs::set_permissions(kubectl, fs::Permissions::from_mode(0o755)).expect("a file of our own");
    let turns = commands.iter().map(|command| Turn::bash(command)).chain([Turn::text("Done.")]);
    let (provider, cluster) = (net.provider(Vec::from_iter(turns)), net.host(CLUSTER).start());
    let run = net.sandbox(&["--allow", CLUSTER], AGENT);
    run.assert_exit(0);
    (run, cluster, provider.tool_results())
}

fn verify(run: &Run<'_>) -> bool {
    let verified = run.verify(&["--tested", "make test"]);
    print_indented(&format!("{}{}", verified.stdout, verified.stderr));
    verified.status.success()
}
