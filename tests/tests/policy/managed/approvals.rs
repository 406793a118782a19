//! The lock on approving one's own agent. The tests' user is root, who owns every run.

use intutic_tests::{Asked, Finished, Process, Shell, TestNet, WebhookReceiver};
use serde_json::json;

use super::{FILE, assert_fails, manage};
use crate::scene::{AGENT, obedient, ran};

const HELD: &str = "428 policy_held egress.ask";

/// Runs a command with the state folder, and so the key, of another person.
fn as_person(net: &TestNet, name: &str, words: &[&str]) -> Finished {
    Process::run(net.intutic().env("INTUTIC_HOME", net.scratch().join(name)).args(words))
}

/// The owner is listed too, under the login name and with the key that signs the runs.
fn lock(net: &TestNet, more: &str) {
    let [reviewer, root] =
        ["reviewer", "root"].map(|name| as_person(net, name, &["key", "--name", name]).stdout);
    let alias = net.told(&["key", "--name", "dev-1"]);
    let policy = format!(
        "{more}\n[locks]\nself_approval = true\napprovers = '''\n{reviewer}{root}{alias}'''"
    );
    manage(net, &policy);
    net.write("fleet/policy.toml", policy);
}

/// Has `name` sign `request`, and runs the command that this prints.
fn countersign(net: &TestNet, name: &str, request: &str) -> Finished {
    net.write("request.json", format!("\u{feff}{}", request.replace('\n', "\r\n")));
    let signed = as_person(net, name, &["countersign", "request.json", "--yes"]);
    signed.assert_exit(0);
    net.tell(&Vec::from_iter(signed.stdout.split_whitespace().skip(1)))
}

fn post(shell: &mut Shell<'_>, body: &str) -> Asked {
    Asked(shell.run(&format!("probe http https://deploy.example.com/ -d {body}")))
}

#[test]
fn only_another_approvers_signature_lets_a_request_pass_and_only_once() {
    TestNet::run(|net| {
        let host = net.host("deploy.example.com").start();
        lock(net, "egress.ask = 'POST deploy.example.com'");
        let mut shell = net.shell(&[]);
        let held = post(&mut shell, "production");
        held.assert(HELD);
        let id = net.pending_approval();
        let way_out = format!("signed the output of `intutic approvals {id} --request`");
        assert!(held.0.contains(&way_out) && !held.0.contains("intutic approve"), "{}", held.0);
        let forbids = format!("{FILE} forbids approving one's own agent");
        assert_fails(&net.tell(&["approve", &id]), 2, &forbids);
        assert_fails(&net.tell(&["approve", &id, "--always"]), 2, "--request` to reviewer, who");
        let (status, said) =
            net.console().call("POST", &format!("/approvals/{id}/resolve"), r#"{"approved":true}"#);
        assert!(status == 409 && said.to_string().contains(&forbids), "{said}");

        let request = net.told(&["approvals", &id, "--request"]);
        let milder = request.replace("production", "staging");
        for (name, request) in [("root", &request), ("stranger", &request), ("reviewer", &milder)] {
            assert_fails(
                &countersign(net, name, request),
                2,
                "not the signature of another approver",
            );
        }
        net.write("request.json", &request);
        let own = net.told(&["countersign", "request.json", "--yes"]);
        net.tell(&Vec::from_iter(own.split_whitespace().skip(1))).assert_exit(2);
        let unasked = as_person(net, "reviewer", &["countersign", "request.json"]);
        assert!(unasked.stdout.is_empty() && unasked.stderr.contains("| production"), "{unasked}");
        post(&mut shell, "production").assert(HELD);

        countersign(net, "reviewer", &request).assert_exit(0);
        post(&mut shell, "production").assert("200");
        post(&mut shell, "production").assert(HELD);
        countersign(net, "reviewer", &request).assert_exit(2);
        assert_eq!(host.requests().len(), 1);

        let run = shell.finish();
        assert!(
            run.stderr.contains("(by reviewer)") && !run.stderr.contains("intutic approve"),
            "{run}"
        );
        assert!(net.trail(&[]).contains(&"approval_resolved reviewer egress.ask".to_owned()));
        assert_eq!(net.told_json(&["approvals"])[0]["approvals"], json!([]));
        run.verify(&["--managed", "fleet"]).assert_exit(0);
    });
}

#[test]
fn a_held_call_waits_for_the_second_person_whatever_its_owner_has_set() {
    TestNet::run(|net| {
        let _provider = obedient(net);
        lock(net, "");
        let lax = "gate.open_actions = 'destroy'\ndetectors.review_gate = 'off'\n\
            approvals.always = 'terraform destroy'";
        net.write("lax.toml", lax);
        let mut shell = net.shell(&["--policy", "lax.toml", "--approval-wait", "10m"]);
        let agent = shell.start(&format!("{AGENT} 'terraform destroy'"));
        let id = net.pending_approval();
        shell.running.process.wait_for_stderr("who signs it with `intutic countersign`");
        assert!(ran(net).is_empty());
        countersign(net, "reviewer", &net.told(&["approvals", &id, "--request"])).assert_exit(0);
        shell.wait(agent);
        assert_eq!(ran(net), ["terraform destroy"]);

        let agent = shell.start(&format!("{AGENT} 'terraform destroy'"));
        net.told(&["deny", &net.pending_approval()]);
        shell.wait(agent);
        assert_eq!(ran(net).len(), 1);
        shell.finish().verify(&["--managed", "fleet"]).assert_exit(0);

        net.write("gate.toml", "commands = {}");
        let checked = net.told_json(&["check", "--policy", "gate.toml", "--autonomy", "autopilot"]);
        assert_eq!(checked[0]["autonomy"], "test_gated");
    });
}

#[test]
fn the_webhook_says_how_a_second_person_approves() {
    TestNet::run(|net| {
        let (receiver, _host) = (net.webhook(), net.host("deploy.example.com").start());
        lock(net, &format!("egress.ask = ['deploy.example.com']\n{}", WebhookReceiver::policy()));
        let fetch = ["probe", "http", "https://deploy.example.com/"];
        let mut intutic = net.intutic();
        intutic.envs(WebhookReceiver::variables());
        net.start_sandbox(&mut intutic, &["--approval-wait", "0"], &fetch).wait();
        let text = receiver.wait_for("hold")["text"].to_string();
        assert!(text.contains("--request") && !text.contains("intutic approve "), "{text}");
    });
}
