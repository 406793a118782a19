//! The limits on memory, processes and time.

use intutic_tests::{TestNet, tools};

#[test]
fn a_run_is_ended_past_each_limit_and_sealed() {
    TestNet::run(|net| {
        let hoard = "x=$(head -c 200000000 /dev/zero | tr '\\0' x); sleep 100";
        let headless = format!(
            "{} -c 'import ctypes, threading, time
threading.Thread(target=lambda: (time.sleep(0.5), b\"x\" * int(2e8), time.sleep(20))).start()
ctypes.CDLL(None).pthread_exit(0)'",
            tools::python()
        );
        for (limit, value, agent, status) in [
            ("memory", "64M", hoard, 137),
            ("memory", "64M", &headless, 137),
            ("processes", "20", "for n in $(seq 40); do sleep 100 & done; wait", 137),
            ("timeout", "1s", "trap 'exit 0' TERM; sleep 100 & wait", 143),
        ] {
            let run = net.sandbox(&[&format!("--{limit}"), value], &["sh", "-c", agent]);
            run.assert_exit(status);
            run.assert_attested("inspected");
            assert_eq!(run.predicate()["limit_passed"], limit);
            assert!(run.stderr.contains(&format!("stopped   past its --{limit}")), "{run}");
        }
    });
}

#[test]
fn work_within_the_limits_is_left_alone_and_a_private_folder_holds_no_more_than_the_memory() {
    TestNet::run(|net| {
        net.write(
            ".intutic/policy.toml",
            "[resources]\nmemory = '64 MB'\nprocesses = 50\ntimeout = '1h'",
        );
        // Each subshell shares its parent's pages, which together would be over the limit. Init
        // sleeps between two samples, so the agent waits until init has gone to sleep six more times.
        let agent = r#"x=$(head -c 10000000 /dev/zero | tr '\0' x)
            for n in $(seq 12); do (sleep 100; true) & done
            sleeps() { sed -n 's/^voluntary_ctxt_switches:\s*//p' /proc/1/status; }
            enough=$(($(sleeps) + 6))
            until [ "$(sleeps)" -ge $enough ]; do sleep 0.02; done
            head -c 100000000 /dev/zero >/tmp/large; du -m /tmp/large"#;
        let run = net.sandbox(&["--memory", "1G"], &["sh", "-c", agent]);
        run.assert_exit(0);
        assert_eq!(run.stdout, "64\t/tmp/large\n", "{run}");
    });
}
