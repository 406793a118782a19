//! Stock cosign checks the evidence, with the command line that the docs give.

use std::fs;

use intutic_tests::{Finished, Process, Run, TestNet, tools};

pub(crate) fn verify(net: &TestNet, run: &Run) -> Finished {
    let mut cosign = net.command(tools::cosign());
    cosign.current_dir(&run.out);
    cosign.args(["verify-blob-attestation", "--bundle", "attestation.json", "--key"]);
    cosign.arg(net.public_key()).args(["--type", "urn:intutic:attestation:egress:v1"]);
    Process::run(cosign.args(["--insecure-ignore-tlog", "events.jsonl"]))
}

#[test]
fn cosign_accepts_the_evidence_until_a_line_of_the_log_changes() {
    TestNet::run(|net| {
        net.host("a.example.com").start();
        let (run, _) = net.sandbox_lines(&[], "inspected", &["probe http https://a.example.com/"]);
        verify(net, &run).assert_exit(0);

        let path = run.out.join("events.jsonl");
        let log = fs::read_to_string(&path).unwrap();
        fs::write(&path, log.replacen("a.example.com", "b.example.com", 1)).unwrap();
        let rejected = verify(net, &run);
        rejected.assert_exit(1);
        assert!(rejected.stderr.contains("digest"), "{rejected}");
    });
}
