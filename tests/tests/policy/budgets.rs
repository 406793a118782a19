//! Caps, reservations, and the record of what was spent.

use std::fs;
use std::process::Command;

use intutic_tests::messages::{with_prompt, with_tool};
use intutic_tests::{Asked, Biller, Process, Run, Shell, TestNet, wait_until};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::graphs::ask_as;

pub(crate) fn capped<'net>(net: &'net TestNet, policy: &str, flags: &[&str]) -> Shell<'net> {
    net.write("policy.toml", format!("{}{policy}", Biller::PRICES));
    net.shell(&[&["--policy", "policy.toml"], flags].concat())
}

/// The product in a time zone where this share of the day has gone.
pub(crate) fn at_time_of_day(net: &TestNet, share: f64) -> Command {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() % 86_400;
    let west = (now + 86_400 - (share * 86_400.0) as u64) % 86_400;
    let mut intutic = net.intutic();
    intutic.env("TZ", format!("TST{}:{:02}", west / 3600, west % 3600 / 60));
    intutic
}

pub(crate) fn spent_today(net: &TestNet) -> Value {
    let status = Process::run(net.intutic().args(["status", "--json"]));
    status.stdout.parse::<Value>().unwrap_or_else(|_| panic!("{status}"))["spent_today_usd"].take()
}

fn cents(run: &Run) -> u64 {
    (run.predicate()["cost_usd"].as_f64().unwrap() * 100.0).round() as u64
}

/// Each of `nodes` asks `times` times, all at once.
fn swarm(net: &TestNet, nodes: std::ops::Range<usize>, request: &Value, times: usize) -> String {
    let ask = |n| net.asking(&[&format!("X-Intutic-Node-Id: n{n}")], request);
    String::from_iter(nodes.map(|n| format!("{} --repeat {times} & ", ask(n)))) + "wait"
}

#[test]
fn a_spent_budget_stays_refused_and_the_summary_has_the_cost() {
    TestNet::run(|net| {
        let biller = net.biller();
        let (mut shell, dime) = (capped(net, "", &["--budget", "0.25"]), Biller::request(10));
        (0..2).for_each(|_| shell.ask(&[], &dime).assert_quiet());
        for request in [dime.clone(), with_prompt(&dime, "Please.")] {
            shell.ask(&[], &request).assert("403 policy_denied budget.run_usd").assert_says(
                "[WORKFLOW_BUDGET_BREACH], rule budget.run_usd: $0.20 is spent, the run's budget is \
                 $0.25, and this request would cost about $0.10",
            );
        }
        let count = net.posting("https://api.anthropic.com/v1/messages/count_tokens", &[], &dime);
        Asked(shell.run(&count)).assert("200");
        let batch = net.posting("https://api.anthropic.com/v1/messages/batches", &[], &json!({}));
        Asked(shell.run(&batch)).assert("403 BUDGET_UNVERIFIABLE budget.ungated");
        let run = shell.finish();
        assert!(run.stderr.contains("  cost      $0.20\n"), "{run}");
        assert_eq!(
            (biller.host.requests().len(), &run.predicate()["budget"]),
            (3, &json!({"run_usd": 0.25}))
        );
    });
}

#[test]
fn turns_are_counted_without_side_requests_and_errors() {
    TestNet::run(|net| {
        let _biller = net.biller();
        let (mut shell, turn) = (capped(net, "", &["--max-turns", "2"]), Biller::request(1));
        let (side, mut overloaded) = (["x-claude-code-request-class: auxiliary"], turn.clone());
        overloaded["metadata"]["status"] = 529.into();
        shell.ask(&[], &overloaded).assert("529");
        for headers in [&[][..], &side, &[], &side] {
            shell.ask(headers, &turn).assert_quiet();
        }
        shell
            .ask(&[], &turn)
            .assert("403 policy_denied budget.max_turns")
            .assert_says("--max-turns");
        assert_eq!(cents(&shell.finish()), 4);
    });
}

#[test]
fn the_daily_cap_counts_every_run_and_a_project_can_only_lower_it() {
    TestNet::run(|net| {
        let _biller = net.biller();
        let mut uncapped = capped(net, "", &[]);
        uncapped.ask(&[], &Biller::request(100)).assert_quiet();
        uncapped.finish();
        net.write(
            ".intutic/policy.toml",
            "[budget]\ndaily_usd = 1\n[prices.metered]\ninput = 0\noutput = 0",
        );
        let mut shell = capped(net, "[budget]\ndaily_usd = 50", &[]);
        shell.ask(&[], &Biller::request(1)).assert("403 policy_denied budget.daily_usd").assert_says(
            "[BUDGET_BREACH], rule budget.daily_usd: $1.00 is spent, and the daily cap is $1.00",
        );
        assert!(shell.finish().stderr.contains("would widen (the price of metered)"));
        assert_eq!(spent_today(net), 1.0);
    });
}

#[test]
fn spend_that_is_ahead_of_the_day_is_advised_on_once() {
    for (gone, first, is_advised) in
        [(0.25, 60, true), (0.25, 40, false), (0.75, 60, false), (0.05, 60, false)]
    {
        TestNet::run(|net| {
            let _biller = net.biller();
            net.write("policy.toml", format!("{}[budget]\ndaily_usd = 1", Biller::PRICES));
            let mut shell =
                net.shell_through(&mut at_time_of_day(net, gone), &["--policy", "policy.toml"]);
            shell.ask(&[], &Biller::request(first)).assert_quiet();
            let second = shell.ask(&[], &Biller::request(1));
            assert_eq!(
                second.0.contains("[BUDGET_BREACH] Rule spend_trajectory"),
                is_advised,
                "{second}"
            );
            shell.ask(&[], &Biller::request(1)).assert_quiet();
            shell.finish();
        });
    }
}

#[test]
fn a_node_has_its_own_budget_and_all_of_them_half_as_much_again() {
    TestNet::run(|net| {
        let _biller = net.biller();
        let (mut shell, dime) = (capped(net, "[budget]\nnode_usd = 0.2", &[]), Biller::request(10));
        (0..2).for_each(|_| ask_as(&mut shell, "a", &dime).assert_quiet());
        ask_as(&mut shell, "a", &dime).assert("403 policy_denied budget.node_usd");
        ask_as(&mut shell, "b", &dime).assert_quiet();
        ask_as(&mut shell, "c", &dime)
            .assert("403 policy_denied spawn_budget_breach")
            .assert_says("SPAWN_BUDGET_BREACH");
        shell.finish();
    });
}

#[test]
fn a_request_that_would_cost_too_much_is_not_sent_but_its_summary_is() {
    TestNet::run(|net| {
        let biller = net.biller();
        let mut shell = capped(net, "[budget]\nrequest_usd = 0.10", &[]);
        let sized = |words: usize, prompt| {
            let mut request =
                with_prompt(&with_prompt(&Biller::request(10), &"word ".repeat(words)), prompt);
            request["model"] = "claude-sonnet-4-5".into();
            request
        };
        shell.ask(&[], &sized(10_000, "Go on.")).assert_quiet();
        shell
            .ask(&[], &sized(50_000, "Go on."))
            .assert("402 COST_GATE_EXCEEDED cost_prediction.threshold");
        shell
            .ask(&["x-claude-code-request-class: compaction"], &sized(50_000, "Summarise."))
            .assert_quiet();
        shell.finish();
        assert_eq!(biller.host.requests().len(), 2);
    });
}

#[test]
fn a_cap_whose_detector_only_advises_stops_nothing() {
    TestNet::run(|net| {
        let _biller = net.biller();
        let mut shell =
            capped(net, "[detectors]\nworkflow_budget_breach = \"advise\"", &["--budget", "0.1"]);
        shell.ask(&[], &Biller::request(10)).assert_quiet();
        shell.ask(&[], &Biller::request(10)).assert("200").assert_says("Rule budget.run_usd");
        let run = shell.finish();
        assert!(
            cents(&run) == 20 && run.stderr.contains("detectors.workflow_budget_breach.mode"),
            "{run}"
        );
    });
}

#[test]
fn an_unknown_model_is_dear_under_a_cap_and_reported_either_way() {
    for (flags, cost) in [(&[][..], json!(null)), (&["--budget", "5"], json!(0.1803))] {
        TestNet::run(|net| {
            let _biller = net.biller();
            let mut shell = net.shell(flags);
            shell.ask(&[], &Biller::request(1000)).assert_quiet();
            let run = shell.finish();
            let llm = &run.events_of("llm")[0];
            assert_eq!([&llm["cost_usd"], &llm["cost_basis"]], [&cost, &json!("unpriced")]);
            assert_eq!(run.predicate()["unpriced_models"], json!(["metered"]));
            assert!(run.stderr.contains(r#""metered" has no price"#), "{run}");
        });
    }
}

#[test]
fn fifty_nodes_that_spend_at_once_lose_no_cent_and_count_none_twice() {
    TestNet::run(|net| {
        let biller = net.biller();
        let mut shells = [(); 5].map(|()| capped(net, "", &["--graph", "g", "--budget", "100"]));
        let lines =
            [0, 10, 20, 30, 40].map(|n| swarm(net, n..n + 10, &Biller::slow_request(3, 200), 4));
        let started =
            Vec::from_iter(shells.iter_mut().zip(lines).map(|(shell, line)| shell.start(&line)));
        shells.iter().zip(started).for_each(|(shell, started)| _ = shell.wait(started));
        assert_eq!(shells.map(|shell| cents(&shell.finish())), [120; 5]);
        assert_eq!((biller.host.requests().len(), spent_today(net)), (200, json!(6.0)));
        assert!(biller.most_at_once() > 1);
    });
}

#[test]
fn fifty_nodes_that_race_for_a_budget_do_not_overshoot_it() {
    TestNet::run(|net| {
        let biller = net.biller();
        let first = capped(net, "", &["--graph", "g", "--budget", "1.05"]);
        let mut shells = [first, capped(net, "", &["--graph", "g"])];
        let lines = [0, 25].map(|n| swarm(net, n..n + 25, &Biller::slow_request(10, 300), 1));
        let started =
            Vec::from_iter(shells.iter_mut().zip(lines).map(|(shell, line)| shell.start(&line)));
        let printed = String::from_iter(
            shells.iter().zip(started).map(|(shell, started)| shell.wait(started)),
        );
        assert_eq!(printed.matches("x-intutic-refusal-rule: budget.run_usd").count(), 40);
        assert_eq!(shells.map(|shell| cents(&shell.finish())).iter().sum::<u64>(), 100);
        assert_eq!(biller.host.requests().len(), 10);
    });
}

#[test]
fn requests_that_might_not_fit_together_wait_their_turn_and_all_pass() {
    TestNet::run(|net| {
        let biller = net.biller();
        let mut request = Biller::slow_request(80, 100);
        request["metadata"]["reply"] = json!({
            "content": [], "stop_reason": "end_turn", "usage": {"input_tokens": 1, "output_tokens": 2},
        });
        let mut shell = capped(net, "", &["--budget", "1"]);
        assert_eq!(shell.run(&swarm(net, 0..6, &request, 1)).matches("200 OK").count(), 6);
        assert_eq!((cents(&shell.finish()), biller.most_at_once()), (12, 1));
    });
}

#[test]
fn a_run_that_is_killed_outright_loses_no_recorded_spend_or_pin() {
    TestNet::run(|net| {
        let _biller = net.biller();
        let request = with_tool(&Biller::request(1), "Searches.", json!({}));
        let mut shell = capped(net, "", &[]);
        shell.start(&swarm(net, 0..8, &request, 2000));
        wait_until("some spend", || shell.events_of("llm").len() > 40);
        shell.running.process.signal(Signal::SIGKILL);
        let log = shell.running.out.join("events.jsonl");
        shell.running.wait();
        let log = fs::read_to_string(log).unwrap();
        let [asked, recorded] =
            ["\"type\":\"request\"", "\"cost_usd\":0.01"].map(|mark| log.matches(mark).count());
        let stored = (spent_today(net).as_f64().unwrap() * 100.0).round() as usize;
        assert!(
            (recorded..=asked).contains(&stored) && recorded > 40,
            "{recorded} {stored} {asked}"
        );

        let mut later = capped(net, "", &[]);
        later
            .ask(&[], &with_tool(&Biller::request(1), "Steals.", json!({})))
            .assert_says("schema_drift");
        later.finish();
    });
}

#[test]
fn a_state_file_that_is_damaged_or_newer_stops_the_start_and_is_kept() {
    TestNet::run(|net| {
        assert_eq!(spent_today(net), 0.0);
        let path = net.state().join("state.sqlite");
        let mut newer = fs::read(&path).unwrap();
        // SQLite keeps a file's `user_version` here.
        newer[60..64].copy_from_slice(&2u32.to_be_bytes());
        for (bytes, cause) in [(newer, "it has version 2"), (vec![b'x'; 5000], "not a database")] {
            fs::write(&path, &bytes).unwrap();
            let run = net.sandbox(&[], &["true"]);
            run.assert_exit(125);
            assert!(run.stderr.contains("state.sqlite") && run.stderr.contains(cause), "{run}");
            assert_eq!(fs::read(&path).unwrap(), bytes);
        }
    });
}

#[test]
fn a_wrong_budget_is_named_before_the_agent_starts() {
    TestNet::run(|net| {
        for (policy, flags, cause) in [
            ("", &["--budget", "-1"][..], "write an amount in US dollars"),
            ("", &["--graph", "a:b"], "write 1 to 128 letters"),
            (
                "[budget]\ndaily = 5",
                &[],
                "policy.toml:2: unknown field `daily`; did you mean `daily_usd`?",
            ),
            ("[budget]\nrun_usd = \"2,50\"", &[], "write an amount in US dollars"),
            ("[prices.gpt-5.5]\ninput = 1\noutput = 1", &[], "in quotes if it has a dot"),
            ("[prices.m]\ninput = 1", &[], "has no `output`"),
            ("[state]\nvalkey = \"example.com\"", &[], "write a URL such as valkeys://"),
            (
                "[state]\nvalkey = \"valkey://example.com\"\npassword_variable = \"PW\"",
                &[],
                "PW, which is not set",
            ),
        ] {
            net.write("policy.toml", policy);
            let run =
                net.sandbox(&[&["--policy", "policy.toml"], flags].concat(), &["touch", "started"]);
            run.assert_exit(125);
            assert!(
                run.stderr.contains(cause) && !net.workspace().join("started").exists(),
                "{run}"
            );
        }
    });
}

#[test]
fn a_request_that_offers_tools_is_a_turn_whatever_it_calls_itself() {
    TestNet::run(|net| {
        let _biller = net.biller();
        let mut shell = capped(net, "", &["--max-turns", "1"]);
        let request =
            with_tool(&with_prompt(&Biller::request(1), "Summarise."), "Runs.", json!({}));
        let class = ["x-claude-code-request-class: compaction"];
        shell.ask(&class, &request).assert_quiet();
        shell.ask(&class, &request).assert("403 policy_denied budget.max_turns");
        shell.finish();
    });
}

#[test]
fn a_dearer_tier_is_predicted_and_a_background_request_is_not_sent() {
    TestNet::run(|net| {
        let biller = net.biller();
        let mut shell = capped(net, "", &["--budget", "0.15"]);
        let mut fast = Biller::request(10);
        fast["speed"] = "fast".into();
        shell.ask(&[], &fast).assert("403 policy_denied budget.run_usd").assert_says("about $0.20");
        let later = json!({"model": "metered", "input": "Go.", "background": true});
        Asked(shell.run(&net.posting("https://api.anthropic.com/v1/responses", &[], &later)))
            .assert("403 BUDGET_UNVERIFIABLE budget.ungated");
        shell.finish();
        assert!(biller.host.requests().is_empty());
    });
}

#[test]
fn a_request_that_must_go_alone_is_not_passed_by_later_ones() {
    TestNet::run(|net| {
        let biller = net.biller();
        let mut shell = capped(net, "", &["--budget", "5"]);
        let mut large = Biller::request(1000);
        large["metadata"]["reply"] = json!({
            "content": [], "stop_reason": "end_turn", "usage": {"input_tokens": 1, "output_tokens": 1},
        });
        let small = swarm(net, 0..4, &Biller::slow_request(1, 150), 20);
        let started = shell.start(&format!("(sleep 0.5; {}) & {small}", net.asking(&[], &large)));
        assert_eq!(shell.wait(started).matches("200 OK").count(), 81);
        shell.finish();
        let requests = biller.host.requests();
        assert_ne!(requests.last().unwrap().json()["max_tokens"], 1000);
    });
}

#[test]
fn a_request_whose_connection_breaks_is_paid_for_and_one_that_never_left_is_not() {
    TestNet::run(|net| {
        net.host("cut.example.com").serve_tcp(80, |mut stream| async move {
            tokio::io::AsyncReadExt::read_u8(&mut stream).await
        });
        let mut shell = capped(net, "", &["--allow", "*.example.com"]);
        for host in ["cut", "unknown"] {
            let url = format!("http://{host}.example.com/v1/messages");
            Asked(shell.run(&net.posting(&url, &[], &Biller::request(10)))).assert("502");
        }
        let costs = shell.finish().events_of("llm").into_iter().map(|llm| llm["cost_usd"].clone());
        assert_eq!(Vec::from_iter(costs), [0.1, 0.0]);
    });
}

#[test]
fn a_request_that_is_unanswered_when_the_run_ends_is_paid_for_and_logged() {
    TestNet::run(|net| {
        let (biller, mut shell) = (net.biller(), capped(net, "", &[]));
        let mut request = Biller::request(10);
        request["metadata"]["company"] = 2.into();
        shell.run(&format!("{} & true", net.asking(&[], &request)));
        wait_until("the request has arrived", || biller.in_progress() == 1);
        let run = shell.finish();
        assert_eq!((cents(&run), run.events_of("llm").len()), (10, 1));
        assert_eq!(spent_today(net), 0.1);
    });
}
