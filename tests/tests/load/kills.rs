//! `kill -9` of each of our processes, from the start of a run to its sealing.

use std::fs;
use std::time::Duration;

use intutic_tests::processes::{cgroup_of, children};
use intutic_tests::{TestNet, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use serde_json::Value;

use crate::ALLOW;

const ROUNDS: u64 = 25;
const REQUESTS: usize = 150;
/// Each as the way to it from `intutic run`, through the oldest children first.
const VICTIMS: [(&str, &[usize]); 4] =
    [("proxy", &[]), ("supervisor", &[0]), ("janitor", &[0, 0]), ("init", &[0, 1])];

#[test]
fn a_kill_at_any_moment_leaves_no_request_unlogged_no_false_seal_and_nothing_behind() {
    TestNet::run(|net| {
        let host = net.host("app.example.com").start();
        net.sandbox(&[], &["true"]).assert_exit(0);
        let (mut random, mut cut_short) = (fastrand::Rng::with_seed(8), 0);
        let mounts = || fs::read_to_string("/proc/thread-self/mountinfo").unwrap();
        let (mounted, cgroup) = (mounts(), cgroup_of(std::process::id()));
        for (round, (name, way)) in (0..ROUNDS).flat_map(|round| VICTIMS.map(|own| (round, own))) {
            let url = format!("http://app.example.com/{name}-{round}");
            let agent = ["probe", "http", &url, "--repeat", &REQUESTS.to_string()];
            let running = net.start_sandbox(&mut net.intutic(), &ALLOW, &agent);
            let proxy = running.process.id();
            std::thread::sleep(Duration::from_micros(random.u64(..8000 * (round + 1))));
            let mut supervisor = None;
            wait_until("the victim, or the run's end", || {
                supervisor = supervisor.or(children(proxy).first().copied());
                let victim = way.iter().try_fold(proxy, |pid, at| children(pid).get(*at).copied());
                victim.is_some_and(|own| kill(pid(own), Signal::SIGKILL).is_ok())
                    || has_ended(proxy)
            });
            // This returns only once every process that holds the run's output is gone.
            let run = running.wait();
            let context = format!("{name}, round {round}: {}\n{}", run.status, run.stderr);

            let log = fs::read_to_string(run.out.join("events.jsonl")).unwrap_or_default();
            let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
            let records = Vec::from_iter(whole.map(|line| line.parse::<Value>().unwrap()));
            let logged = records.iter().filter(|record| record["type"] == "request").count();
            let arrived = host.requests().iter().filter(|own| url.ends_with(&own.target)).count();
            assert!(arrived <= logged, "{arrived} arrived, and {logged} are logged; {context}");
            cut_short += usize::from((1..REQUESTS).contains(&arrived));
            if !records.is_empty() {
                let shown = net.told_json(&["show", run.out.to_str().unwrap()]).remove(0);
                let is_cut = |own: &Value| own["line"] == records.len() + 1;
                assert!(shown["breaks"].as_array().unwrap().iter().all(is_cut), "{context}");
                let is_sealed = records.last().unwrap()["type"] == "end";
                assert!(is_sealed || !run.verify(&["--require", "degraded"]).status.success());
            }
            assert!(!run.status.success() || arrived == REQUESTS, "{context}");

            let start = format!("intutic-{}-", supervisor.unwrap_or_default());
            wait_until(&format!("the cgroup to go; {context}"), || {
                let mut all = fs::read_dir(&cgroup).unwrap().flatten();
                !all.any(|own| own.file_name().to_string_lossy().starts_with(&start))
            });
        }
        assert!(cut_short >= 5, "only {cut_short} runs were killed in mid-traffic");
        assert_eq!(mounts(), mounted);
        assert_eq!(fs::read_dir(net.workspace()).unwrap().count(), 0);
        net.sandbox(&[], &["true"]).assert_attested("inspected");
    });
}

fn pid(number: u32) -> Pid {
    Pid::from_raw(number.cast_signed())
}

fn has_ended(child: u32) -> bool {
    let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT | WaitPidFlag::WNOHANG;
    waitid(Id::Pid(pid(child)), flags) != Ok(WaitStatus::StillAlive)
}
