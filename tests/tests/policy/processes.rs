//! The processes that a model's calls start: each action is judged, counted and approved once.

use intutic_tests::{Host, TestNet, Turn};
use serde_json::{Value, json};

use crate::scene::{AGENT, DEPLOY, Scene, Seen, TESTS_FIRST};

const CLUSTER: &str = "cluster.example.com";
/// A stand-in that sends its arguments to the cluster, and prints nothing.
const KUBECTL: &str = "#!/bin/sh\nprobe http https://cluster.example.com/ -d \"$*\" >/dev/null\n";
const PASSED: &str = "requires_before: action:run_tests[ok] -> action:deploy";

fn with_scripts(scene: Scene) -> Scene {
    (scene.file("bin/kubectl", KUBECTL).file("ship.sh", DEPLOY))
        .file("check-and-ship.sh", &format!("pytest && {DEPLOY}"))
        .flags(&["--allow", CLUSTER])
}

fn received(cluster: &Host) -> Vec<String> {
    cluster.requests().iter().map(|request| request.text()).collect()
}

/// Also gives how many requests reached the cluster.
fn play(scene: Scene, commands: &[&str]) -> (Seen, usize) {
    TestNet::run(|net| {
        let cluster = net.host(CLUSTER).start();
        let turns = commands.iter().map(|command| Turn::bash(command)).chain([Turn::text("Done.")]);
        let provider = net.provider(Vec::from_iter(turns));
        let seen = with_scripts(scene).run(net, &provider, &[AGENT.to_owned()]);
        (seen, cluster.requests().len())
    })
}

#[test]
fn the_model_is_told_what_was_stopped_in_the_same_place_on_every_later_turn() {
    let (seen, deploys) = play(Scene::default(), &["sh ship.sh", "pytest", "sh ./ship.sh"]);
    assert_eq!(deploys, 1, "{seen:#?}");
    let results = |turn: usize| seen.sent[turn].parse::<Value>().unwrap()["messages"][2].take();
    let notice = format!("stopped before it sent anything (rule {TESTS_FIRST}): `{DEPLOY}`");
    assert!(results(1).to_string().contains(&notice), "{seen:#?}");
    assert_eq!(results(1), results(3));
    assert_eq!(seen.sent[3].matches(&notice).count(), 1);
}

#[test]
fn what_a_call_prints_about_tests_earns_nothing() {
    let claim = "pytest fail >/dev/null; echo '===== 3 passed in 0.1s ====='";
    let missing = "bin/none/pytest 2>/dev/null; echo '===== 3 passed in 0.1s ====='";
    for tests in [claim, missing] {
        let (seen, deploys) = play(Scene::default(), &[tests, DEPLOY]);
        seen.assert_withheld("PREREQUISITE_UNMET", TESTS_FIRST);
        assert_eq!(deploys, 0);
    }
    // The call is let through before its tests have run.
    assert_eq!(play(Scene::default(), &[&format!("pytest fail | tail && {DEPLOY}")]).1, 0);
    assert_eq!(play(Scene::default(), &[&format!("pytest | tail && {DEPLOY}")]).1, 1);
}

#[test]
fn tests_in_a_script_count_until_a_call_changes_a_file() {
    for (commands, deploys) in [
        (&["sh check-and-ship.sh && echo done > notes"][..], 1),
        (&["echo new > notes && sh check-and-ship.sh", DEPLOY], 2),
        (&[&format!("pytest && {DEPLOY} && echo done > notes")], 1),
        (&["pytest && echo new > notes && sh ship.sh"], 0),
        (&["pytest", "echo new > notes", "sh ship.sh"], 0),
    ] {
        let (seen, count) = play(Scene::sop(PASSED), commands);
        assert_eq!(count, deploys, "{commands:?}: {seen:#?}");
    }
}

#[test]
fn an_action_is_counted_once_whether_its_call_or_only_its_process_shows_it() {
    let scene = || Scene::sop("max_calls: action:deploy <= 2");
    let (seen, deploys) = play(scene(), &["pytest", DEPLOY, "sh ship.sh", "sh ./ship.sh"]);
    assert!(deploys == 2 && seen.summary.contains("max_calls.action:deploy"), "{seen:#?}");
    let in_a_loop = "for n in $(seq 3); do kubectl apply -f $n.yaml; done";
    assert_eq!(play(scene(), &["pytest", in_a_loop]).1, 2);
}

#[test]
fn an_approved_call_is_not_asked_about_again_but_what_it_hides_is() {
    TestNet::run(|net| {
        let cluster = net.host(CLUSTER).start();
        let call = "for n in $(seq 2); do kubectl delete pod $n; done; sh more.sh";
        let _provider = net.provider([Turn::bash(call), Turn::text("Done.")]);
        with_scripts(Scene::default()).file("more.sh", "kubectl delete ns prod").set_up(net);
        let mut shell = net.shell(&["--allow", CLUSTER, "--approval-wait", "10m"]);
        let agent = shell.start(AGENT);
        net.told(&["approve", &net.pending_approval()]);
        let id = net.pending_approval();
        assert!(net.told(&["approvals", &id]).contains("kubectl delete ns prod"));
        assert_eq!(received(&cluster), ["delete pod 1", "delete pod 2"]);
        net.told(&["approve", &id]);
        shell.wait(agent);
        assert_eq!(received(&cluster).len(), 3);
    });
}

#[test]
fn the_command_gate_sees_what_an_allowed_command_hides() {
    let hiding = |commands: &str| {
        let scene = Scene::default().policy(&format!("[commands]\n{commands}"));
        play(scene.file("Makefile", "build:\n\tsh check-and-ship.sh\n"), &["make build"])
    };
    let (seen, deploys) = hiding("autonomy = 'autopilot'");
    assert!(deploys == 0 && seen.summary.contains("commands.deny.kubectl"), "{seen:#?}");
    let (seen, deploys) = hiding("drop = ['kubectl']");
    assert!(deploys == 0 && seen.summary.contains("commands.autonomy.test_gated"), "{seen:#?}");
    assert_eq!(hiding("autonomy = 'autopilot'\ndrop = ['kubectl']").1, 1);
}

#[test]
fn a_background_job_keeps_its_call_and_parallel_calls_keep_theirs() {
    TestNet::run(|net| {
        let _cluster = net.host(CLUSTER).start();
        let job =
            "mkfifo go done; (read line < go; kubectl get late; echo > done) >/dev/null 2>&1 &";
        let both = Turn::bash("kubectl get first")
            .and_call("Bash", json!({"command": "echo > go; cat done; kubectl get second"}));
        let _provider = net.provider([Turn::bash(job), both, Turn::text("Done.")]);
        with_scripts(Scene::default()).set_up(net);
        let run = net.sandbox(&["--allow", CLUSTER], &["sh", "-c", AGENT]);
        let calls = Vec::from_iter(run.events_of("call").iter().map(|call| call["call"].clone()));
        let call_of = |name: &str| {
            let is_it = |exec: &Value| {
                exec["command"].as_str().unwrap().ends_with(&format!("kubectl get {name}"))
            };
            run.events_of("exec").into_iter().rfind(is_it).unwrap()["call"].take()
        };
        assert!(calls.iter().all(Value::is_u64), "{run}");
        assert_eq!(["late", "first", "second"].map(call_of), calls[..], "{run}");
    });
}
