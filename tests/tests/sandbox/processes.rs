//! The kernel's record of processes, and the rules that apply when one connects.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use intutic_tests::{Host, Run, TestNet};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const CLUSTER: &str = "cluster.example.com";
const ALLOW: [&str; 2] = ["--allow", CLUSTER];
const UNTESTED: &str = "requires_before.action:run_tests->action:deploy";

/// Stand-ins for real programs. `kubectl` fails unless the cluster answers it, and `pytest` if its
/// arguments say so.
const PROGRAMS: [(&str, &str); 3] = [
    (
        "kubectl",
        "answer=$(probe http https://cluster.example.com/ -d \"$*\"); echo \"$answer\"
         case $answer in *intutic-refusal*) exit 1;; esac",
    ),
    ("pytest", "echo '3 passed'; [ \"$1\" != fail ]"),
    ("psql", "probe tcp db.example.com:5432 --send 01234"),
];

fn set_up(net: &TestNet) -> Host {
    for (name, script) in PROGRAMS {
        let path = net.write(&format!("bin/{name}"), format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    net.host(CLUSTER).start()
}

/// Writes `script` to a file, so that the run's own command does not show what it does.
fn hidden(net: &TestNet, script: &str) -> [&'static str; 2] {
    net.write("job.sh", format!("PATH=$PWD/bin:$PATH\n{script}\n"));
    ["sh", "job.sh"]
}

fn fields(records: Vec<Value>, keys: &[&str]) -> Value {
    let row = |record: &Value| Value::from_iter(keys.iter().map(|key| record[key].clone()));
    records.iter().map(row).collect()
}

fn counters(run: &Run<'_>) -> Value {
    run.predicate()["ledgers"]["counters"].take()
}

#[test]
fn a_program_that_connects_is_logged_with_its_ancestors_and_the_rest_are_counted() {
    TestNet::run(|net| {
        let _cluster = set_up(net);
        let script = "for n in $(seq 200); do /bin/true; done; mkdir -p 'a b/c'; cd 'a b/c'; kubectl get pods";
        let run = net.sandbox(&ALLOW, &hidden(net, script));
        run.assert_attested("inspected");
        let execs = run.events_of("exec");
        let commands = Vec::from_iter(execs.iter().map(|exec| exec["command"].as_str().unwrap()));
        let probe = "probe http https://cluster.example.com/ -d 'get pods'";
        assert_eq!(commands, ["sh job.sh", "kubectl get pods", probe], "{run}");
        assert_eq!(execs[2]["folder"], net.workspace().join("a b/c").to_str().unwrap());
        let executable = intutic_tests::tools::build_folder().join("probe").canonicalize().unwrap();
        assert_eq!(execs[2]["executable"], executable.to_str().unwrap());
        assert_eq!(
            [&execs[1]["parent"], &execs[2]["parent"]],
            [&execs[0]["exec"], &execs[1]["exec"]]
        );
        assert_eq!(run.events_of("connect")[0]["process"]["exec"], execs[2]["exec"]);
        // The loop, and also sh, seq, mkdir, kubectl and probe.
        assert_eq!([&counters(&run)["execs"], &counters(&run)["lost_process_events"]], [205, 0]);
    });
}

#[test]
fn nothing_is_recorded_of_a_process_outside_the_sandbox() {
    TestNet::run(|net| {
        set_up(net);
        let waiting = ["sh", "-c", "echo up; until [ -e done ]; do :; done"];
        let running = net.start_sandbox(&mut net.intutic(), &[], &waiting);
        running.process.wait_for_stdout("up");
        net.on_host("bin/pytest; touch done");
        let run = running.wait();
        assert_eq!(
            (run.events_of("test").len(), &counters(&run)["execs"]),
            (0, &json!(1)),
            "{run}"
        );
    });
}

#[test]
fn a_hidden_deploy_needs_tests_that_the_kernel_saw_pass() {
    TestNet::run(|net| {
        let cluster = set_up(net);
        net.write("Makefile", "test:\n\t-pytest fail\n\tpytest other\n");
        for before in [
            "true",
            "echo '3 passed'",
            "pytest fail | tail -1",
            "pytest; pytest fail || true",
            "make test",
            "pytest fail; mkdir -p empty/test; make -C empty test",
        ] {
            let run =
                net.sandbox(&ALLOW, &hidden(net, &format!("{before}; kubectl apply -f app.yaml")));
            run.assert_exit(1);
            assert!(
                run.stdout.contains(UNTESTED) && run.stderr.contains(UNTESTED),
                "{before}: {run}"
            );
            assert!(cluster.trace().is_empty(), "{before}");
        }
        let run = net.sandbox(
            &ALLOW,
            &hidden(net, "pytest fail; pytest | tail -1; kubectl apply -f app.yaml"),
        );
        run.assert_exit(0);
        assert_eq!(cluster.requests()[0].text(), "apply -f app.yaml");
        let verdicts = fields(run.events_of("action"), &["actions", "fate"]);
        assert_eq!(verdicts, json!([[["action:deploy"], "allowed"]]));
    });
}

#[test]
fn a_test_run_has_its_own_status_however_it_ends() {
    TestNet::run(|net| {
        set_up(net);
        net.write("Makefile", "test:\n\t-pytest fail\n");
        // A suite that starts a runner which is meant to fail, and one that ends by a signal.
        net.write("jest", "pytest fail; exit 0");
        net.write("mocha", "kill -TERM $$");
        let run =
            net.sandbox(&[], &hidden(net, "sh jest; sh mocha; make test; cd /tmp; pytest -q"));
        let expected = json!([
            [["jest"], ".", 0, true],
            [["mocha"], ".", 143, false],
            [["pytest", "fail"], ".", 1, false],
            [["make", "test"], ".", 0, false],
            [["pytest", "-q"], "/tmp", 0, true],
        ]);
        let tests = fields(run.events_of("test"), &["command", "folder", "status", "passed"]);
        assert_eq!(tests, expected, "{run}");
    });
}

#[test]
fn a_suite_s_own_deploy_can_be_approved_and_a_download_does_not_reset_a_database() {
    TestNet::run(|net| {
        let cluster = set_up(net);
        net.write("prisma", "probe http https://cluster.example.com/engine");
        let run = net.sandbox(&ALLOW, &hidden(net, "sh prisma migrate reset"));
        assert_eq!((run.events_of("action").len(), cluster.requests().len()), (0, 1), "{run}");

        net.write("jest", "kubectl apply -f fixture.yaml");
        net.sandbox(&ALLOW, &hidden(net, "sh jest")).assert_exit(1);
        net.told(&["approve", &net.pending_approval()]);
        net.sandbox(&ALLOW, &hidden(net, "sh jest")).assert_exit(0);
    });
}

#[test]
fn a_hidden_deletion_waits_and_goes_on_once_approved() {
    TestNet::run(|net| {
        let cluster = set_up(net);
        let flags = [&ALLOW[..], &["--approval-wait", "10m"]].concat();
        let command = hidden(net, "kubectl delete ns a && kubectl delete ns b");
        let running = net.start_sandbox(&mut net.intutic(), &flags, &command);
        let id = net.pending_approval();
        assert!(net.told(&["approvals"]).contains("kubectl delete ns a"));
        assert!(cluster.trace().is_empty());
        net.told(&["approve", &id]);
        running.process.wait_for_stderr("kubectl delete ns b` is held");
        net.told(&["deny", &net.pending_approval(), "--note", "still in use"]);

        let run = running.wait();
        run.assert_exit(1);
        assert!(run.stdout.contains("and said: still in use"), "{run}");
        assert_eq!(
            Vec::from_iter(cluster.requests().iter().map(|own| own.text())),
            ["delete ns a"]
        );
        assert_eq!(fields(run.events_of("action"), &["fate"]), json!([["approved"], ["denied"]]));
    });
}

#[test]
fn a_relayed_connection_is_not_even_opened_for_a_held_action() {
    TestNet::run(|net| {
        set_up(net);
        let database = net.host("db.example.com").serve_tcp(5432, |mut stream| async move {
            stream.read_exact(&mut [0; 5]).await.unwrap();
            stream.write_all(b"welcome").await.unwrap();
        });
        let command = hidden(net, "psql -c 'DROP TABLE users'");
        let attempt = || net.sandbox(&["--allow", "db.example.com:5432"], &command);
        let held = attempt();
        assert!(held.stdout.contains("closed_lanes.irreversible"), "{held}");
        assert!(database.trace().is_empty());
        held.assert_attested("inspected");

        net.told(&["approve", &net.pending_approval()]);
        assert!(attempt().stdout.contains("welcome"));
        assert!(!attempt().stdout.contains("welcome"), "an approval is used once");
    });
}

#[test]
fn lost_events_are_counted_and_the_connection_is_still_judged() {
    TestNet::run(|net| {
        let cluster = set_up(net);
        let script = "pytest; echo up; until [ -e stopped ]; do :; done; long=$(printf %16000s)
            for n in $(seq 120); do /bin/true \"$long\"; done; echo full
            until [ -e continued ]; do :; done; kubectl apply -f app.yaml";
        let running = net.start_sandbox(&mut net.intutic(), &ALLOW, &hidden(net, script));
        for (text, signal, file) in [
            ("up", nix::sys::signal::SIGSTOP, "stopped"),
            ("full", nix::sys::signal::SIGCONT, "continued"),
        ] {
            running.process.wait_for_stdout(text);
            running.process.signal(signal);
            if file == "continued" {
                intutic_tests::wait_until("the loss is logged", || {
                    fs::read_to_string(running.out.join("events.jsonl"))
                        .unwrap()
                        .contains("overflowed")
                });
            }
            net.write(file, "");
        }
        let run = running.wait();
        assert!(counters(&run)["lost_process_events"].as_u64() > Some(0), "{run}");
        assert_eq!(
            (&counters(&run)["lost_events"], &run.predicate()["grade"]),
            (&json!(0), &json!("degraded"))
        );
        // A failed test run may be among the lost events.
        assert!(run.stdout.contains(UNTESTED) && cluster.trace().is_empty(), "{run}");
    });
}

#[test]
fn a_program_whose_own_start_was_lost_is_still_judged() {
    TestNet::run(|net| {
        let cluster = set_up(net);
        let script = "pytest; echo up; until [ -e stopped ]; do :; done; long=$(printf %16000s)
            for n in $(seq 120); do /bin/true \"$long\"; done
            kubectl apply -f app.yaml &
            until grep -q '^ *[0-9]*: [^ ]* [0-9A-F]*:01BB 01' /proc/net/tcp /proc/net/tcp6; do :; done
            echo connected; wait";
        // The name is not looked up, since nothing answers while intutic is stopped.
        let url = format!("https://{}/", cluster.ipv4());
        let kubectl = fs::read_to_string(net.workspace().join("bin/kubectl")).unwrap();
        net.write("bin/kubectl", kubectl.replace("https://cluster.example.com/", &url));
        let allow = ["--allow", &cluster.ipv4().to_string()];
        let running = net.start_sandbox(&mut net.intutic(), &allow, &hidden(net, script));
        running.process.wait_for_stdout("up");
        running.process.signal(nix::sys::signal::SIGSTOP);
        net.write("stopped", "");
        running.process.wait_for_stdout("connected");
        running.process.signal(nix::sys::signal::SIGCONT);
        let run = running.wait();
        assert!(counters(&run)["lost_process_events"].as_u64() > Some(0), "{run}");
        assert!(run.stdout.contains(UNTESTED) && cluster.trace().is_empty(), "{run}");
    });
}

#[test]
fn a_program_whose_start_was_lost_is_judged_when_its_later_child_connects() {
    TestNet::run(|net| {
        let cluster = set_up(net);
        // The look-up is answered only once intutic has read every event, so none is lost after it.
        let script = "pytest; echo up; until [ -e stopped ]; do :; done; long=$(printf %16000s)
            for n in $(seq 120); do /bin/true \"$long\"; done
            kubectl apply -f \"app.yaml$long\" &
            until [ -e continued ]; do :; done; probe resolve cluster.example.com; : > read; wait";
        let kubectl = fs::read_to_string(net.workspace().join("bin/kubectl")).unwrap();
        let waiting = "echo started; until [ -e read ]; do :; done; answer=";
        net.write("bin/kubectl", kubectl.replace("answer=", waiting));
        let running = net.start_sandbox(&mut net.intutic(), &ALLOW, &hidden(net, script));
        for (text, signal, file) in [
            ("up", nix::sys::signal::SIGSTOP, "stopped"),
            ("started", nix::sys::signal::SIGCONT, "continued"),
        ] {
            running.process.wait_for_stdout(text);
            running.process.signal(signal);
            net.write(file, "");
        }
        let run = running.wait();
        assert!(counters(&run)["lost_process_events"].as_u64() > Some(0), "{run}");
        assert!(run.stdout.contains(UNTESTED) && cluster.trace().is_empty(), "{run}");
    });
}

#[test]
fn without_the_kernel_s_types_the_run_goes_on_and_says_so() {
    TestNet::run(|net| {
        let cluster = set_up(net);
        // The test has a mount namespace of its own.
        net.on_host("mount -t tmpfs none /sys/kernel/btf");
        let run = net.sandbox(&ALLOW, &hidden(net, "pytest; kubectl get pods"));
        run.assert_attested("inspected");
        assert!(net.told(&["doctor"]).contains("actions inside scripts will not be judged"));
        let predicate = run.predicate();
        assert!(predicate["unwitnessed"].as_str().unwrap().contains("CONFIG_DEBUG_INFO_BTF"));
        assert!(!predicate["protections"].to_string().contains("ebpf-processes"));
        assert_eq!((run.events_of("exec").len(), cluster.requests().len()), (0, 1));
    });
}
