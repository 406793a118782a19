//! Whatever the number of connections and however their peers behave, the ledgers agree and the
//! proxy gives back what it took.

use std::fs;
use std::time::Duration;

use bytes::Bytes;
use http::Response;
use intutic_tests::processes::megabytes;
use intutic_tests::{Host, Run, Shell, TestNet, Turn, body, wait_until};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{ALLOW, capped};

const FLOWS: &str = "inside flows app.example.com:80";
/// What may stay: the connections to the server that are kept for reuse.
const SPARE_DESCRIPTORS: usize = 16;
const SPARE_MEGABYTES: f64 = 16.0;

fn server(net: &TestNet) -> Host {
    net.host("app.example.com").without_recording_requests().serve(|request| async move {
        match request.uri().path() {
            "/stall" => std::future::pending().await,
            "/large" => Response::new(body::repeated(vec![b'x'; 1 << 20].into(), 1000)),
            "/slow" => Response::new(trickle()),
            _ => Response::new(body::full("hello")),
        }
    })
}

fn trickle() -> body::Body {
    let (mut sender, body) = body::channel();
    tokio::spawn(async move {
        for _ in 0..20 {
            tokio::time::sleep(Duration::from_millis(400)).await;
            let _ = sender.send_data(Bytes::from_static(b".")).await;
        }
    });
    body
}

fn descriptors(shell: &Shell<'_>) -> usize {
    fs::read_dir(format!("/proc/{}/fd", shell.running.process.id())).unwrap().count()
}

fn memory(shell: &Shell<'_>) -> f64 {
    megabytes(shell.running.process.id(), "RssAnon")
}

fn wait_for_descriptors(shell: &Shell<'_>, earlier: usize) {
    wait_until("descriptors to close", || descriptors(shell) <= earlier + SPARE_DESCRIPTORS);
}

/// Gives the file that ends the hold, and what [`Shell::wait`] takes.
fn hold(net: &TestNet, shell: &mut Shell<'_>, ending: &str, count: usize) -> (String, usize) {
    let (name, out) = (format!("{ending}-{}", fastrand::u32(..)), net.workspace().join("held"));
    fs::write(&out, "").unwrap();
    let started = shell.start(&format!("{FLOWS} {ending} {count} --until {name} >>held 2>&1"));
    wait_until("the connections to open", || fs::read(&out).unwrap().ends_with(b"\n"));
    assert_eq!(fs::read_to_string(&out).unwrap(), "held\n");
    (name, started)
}

fn assert_flows(run: &Run<'_>, flows: u64) {
    let ledgers = &run.predicate()["ledgers"];
    let counts = [&ledgers["kernel"]["flows"], &ledgers["proxy"]["flows"]];
    assert_eq!(counts, [flows; 2].map(|own| json!(own)).each_ref(), "{ledgers}");
}

#[test]
fn a_hundred_thousand_connections_match_to_the_byte_in_flat_memory() {
    TestNet::run(|net| {
        let (_server, mut shell) = (server(net), capped(net, &[]));
        let (idle, tenth) = (descriptors(&shell), format!("{FLOWS} orderly 5000"));
        let used = [(); 10].map(|()| {
            assert_eq!(shell.run(&format!("{tenth} & {tenth}; wait")), "");
            wait_for_descriptors(&shell, idle);
            memory(&shell)
        });
        assert!(used[9] <= used[0] + SPARE_MEGABYTES, "{used:?}");
        let run = shell.finish();
        assert_flows(&run, 100_000);
        let ledgers = &run.predicate()["ledgers"];
        assert!(ledgers["clean_flows"] == 100_000 && ledgers["kernel"] == ledgers["proxy"]);
    });
}

#[test]
fn connections_up_to_the_limit_are_served_at_once_wave_after_wave() {
    TestNet::run(|net| {
        let (_server, mut shell) = (server(net), capped(net, &[]));
        let idle = descriptors(&shell);
        let used = [(); 4].map(|()| {
            let (release, started) = hold(net, &mut shell, "kept", 4096);
            assert!(descriptors(&shell) >= idle + 4096);
            let used = memory(&shell);
            net.write(&release, "");
            shell.wait(started);
            wait_for_descriptors(&shell, idle);
            used
        });
        assert!(used[3] <= used[0] * 1.25, "{used:?}");
        let refused = shell.run(&format!("{FLOWS} kept 4097"));
        assert!(refused.contains("HTTP/1.1 503"), "{refused}");
        let run = shell.finish();
        assert_flows(&run, 5 * 4096 + 1);
        assert_eq!(run.events_of("denied").len(), 1);
    });
}

#[test]
fn slow_stalled_and_resetting_peers_on_either_side_hold_up_nobody() {
    TestNet::run(|net| {
        let _server = server(net);
        for (name, said) in [
            ("at-once", ""),
            ("in-head", "HTTP/1.1 2"),
            ("in-body", "HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\na"),
        ] {
            net.host(&format!("{name}.example.com")).serve_tcp(80, move |mut stream| async move {
                let _ = stream.read(&mut [0; 999]).await;
                let _ = stream.write_all(said.as_bytes()).await;
                tokio::time::sleep(Duration::from_millis(100)).await;
                stream.set_zero_linger()
            });
        }
        net.write("idle.toml", "[limits]\nidle_seconds = 4");
        let mut shell = capped(net, &["--policy", "idle.toml"]);
        let (idle, before) = (descriptors(&shell), memory(&shell));
        let background = |line: &str, file| format!("{{ {line}; echo $?; }} >{file} 2>&1 &");
        shell.run(&background("probe http https://app.example.com/slow", "slow-server"));
        shell.run(&background(&format!("{FLOWS} trickled 1"), "slow-agent"));
        for (ending, count) in [("stalled", 20), ("unsent-at-exit", 5)] {
            shell.run(&format!("{FLOWS} {ending} {count} --until over >{ending} 2>&1 &"));
            wait_until(ending, || shell.run(&format!("cat {ending}")) == "held\n");
        }
        assert!(memory(&shell) <= before + 64.0, "{before} and {}", memory(&shell));

        assert_eq!(shell.run(&format!("{FLOWS} reset-after-sending 500; {FLOWS} orderly 500")), "");
        for (name, told) in [("at-once", " 502 "), ("in-head", " 502 "), ("in-body", "broke off")] {
            let printed = shell.run(&format!("probe http http://{name}.example.com/"));
            assert!(printed.contains(told), "{printed}");
        }
        // Both take longer than the idle limit, and neither is ever idle for so long.
        let done = |file| fs::read_to_string(net.workspace().join(file)).unwrap();
        wait_until("the slow agent", || !done("slow-agent").is_empty());
        wait_until("the slow server", || {
            done("slow-server").ends_with(&format!("{}0\n", ".".repeat(20)))
        });
        assert_eq!(done("slow-agent"), "0\n");
        wait_for_descriptors(&shell, idle);
        assert_flows(&shell.finish(), 1030);
    });
}

#[test]
fn twenty_sandboxes_share_a_machine_and_each_attests_its_own_traffic() {
    TestNet::run(|net| {
        let provider = net.provider([Turn::text("OK")]);
        let hosts = Vec::from_iter((0..20).map(|n| net.host(&format!("h{n}.example.com")).start()));
        let request = json!({"model": "claude-sonnet-4-5", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi."}]});
        let runs = Vec::from_iter((0..20).map(|n| {
            let script = format!(
                "touch up{n}; until test -e go; do sleep 0.05; done
                probe http https://h{n}.example.com/ --repeat {}; {} --repeat 10",
                50 + n,
                net.asking(&[], &request)
            );
            net.start_sandbox(&mut net.intutic(), &ALLOW, &["sh", "-ec", &script])
        }));
        wait_until("all to start", || {
            (0..20).all(|n| net.workspace().join(format!("up{n}")).exists())
        });
        net.write("go", "");
        let mut cost = 0.0;
        for (n, (run, host)) in runs.into_iter().zip(hosts).enumerate() {
            let run = run.wait();
            run.assert_exit(0);
            run.assert_attested("inspected");
            assert_flows(&run, 60 + n as u64);
            assert_eq!(host.requests().len(), 50 + n);
            cost += run.predicate()["cost_usd"].as_f64().unwrap();
        }
        assert_eq!(provider.turns().len(), 200);
        let status = net.told_json(&["status"]).remove(0);
        assert!(
            cost > 0.0 && (status["spent_today_usd"].as_f64().expect("a sum") - cost).abs() < 1e-6,
            "{status}"
        );
    });
}
