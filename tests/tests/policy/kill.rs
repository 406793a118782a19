//! `intutic kill` and `intutic status`.

use intutic_tests::messages::with_prompt;
use intutic_tests::{Asked, Biller, TestNet, wait_until};
use serde_json::json;

use crate::budgets::capped;

const TERMINATED: &str = "403 LOOP_RUN_TERMINATED run.killed";

#[test]
fn every_later_request_of_a_killed_run_is_refused_and_no_other_runs() {
    TestNet::run(|net| {
        let (biller, site) = (net.biller(), net.host("site.example.com").start());
        let flags = ["--allow", "site.example.com", "--allow", "site.example.com:22"];
        let [mut doomed, mut other] = [(); 2].map(|()| capped(net, "", &flags));
        doomed.ask(&[], &Biller::request(5)).assert_quiet();
        let session = doomed.session();
        wait_until("the spend", || {
            net.tell(&["status"]).stdout.contains(&format!("{session}  $0.05, 1 turn  /"))
        });
        assert!(net.tell(&["status"]).stdout.ends_with("2 live runs; $0.05 spent today\n"));

        assert_eq!(net.tell(&["kill", &session]).stdout, format!("killed {session}\n"));
        Asked(doomed.run("probe http https://site.example.com/")).assert(TERMINATED);
        Asked(doomed.run("probe http http://site.example.com:22/")).assert(TERMINATED);
        doomed.ask(&[], &with_prompt(&Biller::request(5), "Please.")).assert(TERMINATED);
        other.ask(&[], &Biller::request(5)).assert_quiet();
        let run = doomed.finish();
        assert_eq!(
            json!([run.events_of("killed")[0]["id"], run.predicate()["killed"]]),
            json!([session, true])
        );
        assert!(
            run.events_of("llm")[1]["verdict"] == "killed" && run.stderr.contains("  killed  "),
            "{run}"
        );
        assert!(biller.host.requests().len() == 2 && site.trace().is_empty());

        other.finish();
        let again = net.tell(&["kill", &session]);
        again.assert_exit(2);
        assert!(again.stderr.contains("`intutic status` lists them"), "{again}");
    });
}

#[test]
fn a_killed_graph_runs_no_call_that_was_on_its_way_and_takes_no_new_run() {
    TestNet::run(|net| {
        let biller = net.biller();
        let [mut first, mut second] = [(); 2].map(|()| capped(net, "", &["--graph", "g"]));
        let mut request = Biller::request(1);
        request["metadata"]["company"] = 2.into();
        let call =
            json!({"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "ls"}});
        request["metadata"]["reply"] = json!({"content": [call], "stop_reason": "tool_use"});
        let started = first.start(&net.asking(&[], &request));
        wait_until("the request", || biller.in_progress() == 1);
        assert_eq!(net.tell(&["kill", "g"]).stdout.lines().count(), 2);
        // The provider replies once a second request has arrived.
        net.on_host(&net.asking(&[], &Biller::request(1)));
        Asked(first.wait(started)).assert("200 LOOP_RUN_TERMINATED run.killed");
        second.ask(&[], &Biller::request(1)).assert(TERMINATED);
        let late = net.sandbox(&["--graph", "g"], &["true"]);
        late.assert_exit(125);
        assert!(late.stderr.contains("give --graph another ID"), "{late}");
        [first, second].into_iter().for_each(|shell| drop(shell.finish()));
    });
}
