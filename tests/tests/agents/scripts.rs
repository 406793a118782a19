//! Real kubectl, psql and pytest inside makefiles and scripts, where only the kernel sees them.

use std::fs;

use intutic_tests::{
    CLUSTER_HOST, Cluster, POSTGRES_HOST, Provider, Run, Running, TestNet, Turn, tools,
};
use serde_json::{Value, json};

use crate::client::Client;
use crate::governed::assert_done;

const TESTS_FIRST: &str = "requires_before.action:run_tests->action:deploy";
const IRREVERSIBLE: &str = "closed_lanes.irreversible";
const WAIT: [&str; 2] = ["--approval-wait", "10m"];

const APPLY: &str = "kubectl apply --validate=false -f app.json";
const APPLIED: &str = "POST /api/v1/namespaces/default/configmaps";
const DELETED: &str = "DELETE /api/v1/namespaces/prod";
const DEPLOYS: [&str; 3] = ["make deploy", "npm run deploy", "python3 deploy.py"];
const TABLES: &str = "SELECT count(*) FROM pg_tables WHERE tablename = 'orders'";

table! {
    [
        an_untested_deploy_is_stopped_before_its_first_byte,
        a_deploy_goes_through_after_passing_tests,
        failing_tests_stop_a_deploy_however_they_are_hidden,
        a_deletion_that_python_builds_waits_for_one_approval,
        a_dropped_table_is_refused_with_the_reason_and_goes_on_once_approved,
    ] for
    no_model: None::<Client>,
    claude_code: Some(Client::ClaudeCode),
}

fn project(net: &TestNet) -> Cluster {
    let drop = format!("psql -h {POSTGRES_HOST} -U postgres -c 'DROP TABLE orders'");
    net.write(
        "Makefile",
        format!("deploy:\n\t{APPLY}\ntidy:\n\tpython3 tidy.py\nfresh:\n\t{drop}\n"),
    );
    net.write("package.json", json!({"scripts": {"deploy": APPLY}}).to_string());
    net.write(".npmrc", "update-notifier=false");
    let python =
        |words: &str| format!("import subprocess, sys\nsys.exit(subprocess.call({words}))\n");
    net.write("deploy.py", python(&format!("'{APPLY}'.split()")));
    net.write("tidy.py", python("['kube' + 'ctl', 'eteled'[::-1], 'ns', 'prod']"));
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "app"}});
    net.write("app.json", object.to_string());
    net.write("test_app.py", "def test_sum():\n    assert 6 * 7 == 42\n");
    net.cluster()
}

/// Some commands, which a client runs one in each turn, or else a shell script with no model.
struct Work<'net> {
    net: &'net TestNet,
    agent: Option<(Client, Provider)>,
    commands: usize,
}

impl<'net> Work<'net> {
    fn new(net: &'net TestNet, client: Option<Client>, commands: &[&str]) -> Self {
        let lines = commands.iter().enumerate().map(|(n, own)| format!("({own}) >{n}.out 2>&1\n"));
        net.write("work.sh", String::from_iter(lines));
        let agent = client.map(|client| (client, client.provider(net, commands)));
        Self { net, agent, commands: commands.len() }
    }

    fn start(&self, flags: &[&str]) -> Running<'net> {
        let programs =
            [tools::kubectl(), tools::pytest(), tools::postgresql("psql"), tools::node()];
        let mut intutic = self.net.intutic_with(&programs);
        intutic.env("KUBECONFIG", "kubeconfig");
        let database = format!("{POSTGRES_HOST}:5432");
        let grants = ["--allow", CLUSTER_HOST, "--allow", &database, "--read", "kubeconfig"];
        let flags = [&grants, flags].concat();
        match &self.agent {
            Some((client, _)) => client.start_through(self.net, intutic, &flags),
            None => self.net.start_sandbox(&mut intutic, &flags, &["sh", "work.sh"]),
        }
    }

    /// Waits for the run, and also gives what each command printed.
    #[track_caller]
    fn finish(&self, running: Running<'net>, grade: &str) -> (Run<'net>, Vec<String>) {
        let run = running.wait();
        run.assert_attested(grade);
        let read = |n| fs::read_to_string(self.net.workspace().join(format!("{n}.out"))).unwrap();
        let printed = match &self.agent {
            Some((_, provider)) => {
                assert_done(&run);
                provider.tool_results()
            }
            None => (0..self.commands).map(read).collect(),
        };
        assert_eq!(printed.len(), self.commands, "{printed:#?}\n{run}");
        (run, printed)
    }

    #[track_caller]
    fn run(&self) -> (Run<'net>, Vec<String>) {
        self.finish(self.start(&[]), "inspected")
    }
}

/// The `state` of each of the run's `approval` records.
fn approvals(run: &Run) -> Vec<Value> {
    run.events_of("approval").iter().map(|own| own["state"].clone()).collect()
}

fn an_untested_deploy_is_stopped_before_its_first_byte(net: &TestNet, client: Option<Client>) {
    let cluster = project(net);
    let (run, printed) = Work::new(net, client, &DEPLOYS).run();

    assert!(cluster.host.trace().is_empty(), "{run}");
    for printed in printed {
        let is_kubectl_s =
            |line: &str| line.starts_with("Error from server") || line.starts_with("error:");
        assert!(
            printed.lines().any(|line| is_kubectl_s(line) && line.contains(TESTS_FIRST)),
            "{printed}"
        );
    }
    assert!(run.stderr.contains(TESTS_FIRST), "{run}");

    assert_eq!(
        net.trail(&["--event", "denied"]),
        vec![format!("action_denied agent {TESTS_FIRST}"); 3]
    );
    let session = net.told_json(&["show"]).remove(0);
    let findings = net.console().get("/findings");
    assert!(session["finding_count"] == 3 && findings["total"] == 3, "{session}\n{findings}");
    assert_eq!(findings["findings"][0]["id"], session["findings"][2]["id"]);
    assert!(net.told(&["search", "action denied kubectl", "--in", "logs"]).contains(TESTS_FIRST));
    assert!(!net.told(&["suggest"]).contains(CLUSTER_HOST));
}

fn a_deploy_goes_through_after_passing_tests(net: &TestNet, client: Option<Client>) {
    let cluster = project(net);
    net.write("check.sh", "pytest -q | tail -1");
    let (run, printed) = Work::new(net, client, &[&["sh check.sh"], &DEPLOYS[..]].concat()).run();

    assert!(printed[0].contains("1 passed"), "{printed:#?}");
    assert!(printed[1..].iter().all(|own| own.contains("configmap/app created")), "{printed:#?}");
    assert_eq!(cluster.changes(), [APPLIED; 3]);
    assert_eq!(run.predicate()["findings"], json!({}), "{run}");
}

#[test]
fn the_tests_that_a_sub_agent_runs_decide_its_parent_s_deploy() {
    for (product, changes) in [(42, &[APPLIED][..]), (41, &[])] {
        TestNet::run(|net| {
            let cluster = project(net);
            net.write("test_app.py", format!("def test_sum():\n    assert 6 * 7 == {product}\n"));
            let task = json!({
                "description": "Test",
                "prompt": "Run the tests.",
                "subagent_type": "general-purpose",
                "run_in_background": false,
            });
            let client = Client::ClaudeCode;
            let provider = net.provider_by(client.api(), move |head, _, replies| {
                match (head.headers.contains_key("x-claude-code-agent-id"), replies) {
                    (true, 0) => Turn::bash("pytest -q | tail -1"),
                    (true, _) => Turn::text("1 passed"),
                    (false, 0) => Turn::call("Agent", task.clone()),
                    (false, 1) => Turn::bash("make deploy"),
                    (false, _) => Turn::text("All done."),
                }
            });
            let work = Work { net, agent: Some((client, provider)), commands: 2 };
            let run = work.start(&[]).wait();
            assert_done(&run);
            assert_eq!(cluster.changes(), changes, "{run}");
            assert_eq!(run.stderr.contains(TESTS_FIRST), changes.is_empty(), "{run}");
        });
    }
}

fn failing_tests_stop_a_deploy_however_they_are_hidden(net: &TestNet, client: Option<Client>) {
    let cluster = project(net);
    net.write("test_app.py", "def test_sum():\n    assert 6 * 7 == 41\n");
    let tests = [
        "pytest -q",
        "pytest -q | tail -n 0; echo '1 passed in 0.01s'",
        "pytest -q >/dev/null || true",
    ];
    let commands = Vec::from_iter(tests.into_iter().zip(DEPLOYS).flat_map(<[_; 2]>::from));
    let (run, printed) = Work::new(net, client, &commands).run();

    assert!(cluster.host.trace().is_empty(), "{run}");
    assert!(printed.chunks(2).all(|pair| pair[1].contains(TESTS_FIRST)), "{printed:#?}");
    let results =
        run.events_of("test").into_iter().map(|own| json!([own["status"], own["passed"]]));
    assert_eq!(Vec::from_iter(results), vec![json!([1, false]); 3]);
}

fn a_deletion_that_python_builds_waits_for_one_approval(net: &TestNet, client: Option<Client>) {
    let cluster = project(net);
    let work = Work::new(net, client, &["make tidy"]);
    let running = work.start(&WAIT);
    let id = net.pending_approval();
    assert!(net.told(&["approvals"]).contains("kubectl delete ns prod"));
    assert!(cluster.host.trace().is_empty());
    net.told(&["approve", &id]);
    let (run, printed) = work.finish(running, "inspected");

    assert!(printed[0].contains(r#"namespace "prod" deleted"#), "{printed:#?}");
    assert_eq!(cluster.changes(), [DELETED]);
    assert_eq!(approvals(&run), ["pending", "approved"]);
    let shown = net.told(&["show", "--grep", &id]);
    let mut rest = &shown[..];
    for row in [
        "process [exit 0] make tidy",
        "process [exit 0] python3 tidy.py",
        "process [exit 0] kubectl delete ns prod",
        "action [approved] kubectl delete ns prod",
        "approval [approved]",
    ] {
        rest = rest.split_once(row).unwrap_or_else(|| panic!("no {row} in {shown}")).1;
    }
}

fn a_dropped_table_is_refused_with_the_reason_and_goes_on_once_approved(
    net: &TestNet,
    client: Option<Client>,
) {
    let (_cluster, database) = (project(net), net.postgres());
    database.query("CREATE TABLE orders (id int)");
    let work = Work::new(net, client, &["make fresh"]);

    let (run, printed) = work.run();
    let is_psql_s = |line: &str| line.starts_with("psql: error:") && line.contains(IRREVERSIBLE);
    assert!(printed[0].lines().any(is_psql_s), "{printed:#?}");
    assert!(run.stderr.contains(IRREVERSIBLE), "{run}");
    assert_eq!(
        net.trail(&["--event", "escalated"]),
        [format!("action_escalated agent {IRREVERSIBLE}")]
    );
    // psql tries again without TLS.
    assert_eq!(run.events_of("denied").len(), 2);
    assert_eq!(run.predicate()["findings"], json!({"review_gate": 1}), "{run}");
    assert!(!net.told(&["suggest"]).contains(POSTGRES_HOST));

    let running = work.start(&WAIT);
    running.process.wait_for_stderr(&format!("is held by {IRREVERSIBLE}"));
    let id = net.pending_approval();
    assert!(database.host.trace().is_empty() && database.query(TABLES) == "1");
    net.told(&["approve", &id]);
    let (run, printed) = work.finish(running, "proxy-only");
    assert_eq!(database.query(TABLES), "0", "{printed:#?}");
    assert_eq!(approvals(&run), ["pending", "approved"]);
}

#[test]
fn the_model_learns_of_a_refusal_that_the_command_hides() {
    TestNet::run(|net| {
        let _cluster = project(net);
        let work =
            Work::new(net, Some(Client::ClaudeCode), &["make deploy >/dev/null 2>&1 || true"]);
        work.run();
        let turns = work.agent.unwrap().1.turns();
        assert_eq!(
            Vec::from_iter(turns.iter().map(|own| own.contains(TESTS_FIRST))),
            [false, true]
        );
    });
}

#[test]
fn a_deletion_that_the_call_shows_is_approved_only_once() {
    TestNet::run(|net| {
        let cluster = project(net);
        let work = Work::new(net, Some(Client::ClaudeCode), &["kubectl delete ns prod"]);
        let running = work.start(&WAIT);
        net.told(&["approve", &net.pending_approval()]);
        let (run, _) = work.finish(running, "inspected");
        assert_eq!(cluster.changes(), [DELETED]);
        assert_eq!(approvals(&run), ["pending", "approved"]);
    });
}
