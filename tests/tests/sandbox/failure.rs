//! When a part of the product dies or cannot start, the agent has no network and nothing is left.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use intutic_tests::{Host, Process, Running, TestNet, sys};
use nix::mount::{MsFlags, mount};
use nix::sys::signal::{Signal, killpg};
use nix::sys::socket::{Shutdown, shutdown};
use nix::unistd::Pid;

use intutic_tests::processes::{self, Processes};

/// An agent that makes one request, and another if its input ends while it still lives.
fn start_agent(net: &TestNet) -> (Running<'_>, Processes) {
    let agent =
        "probe http http://app.example.com/before; read _; probe http http://app.example.com/after";
    let mut intutic = net.intutic();
    intutic.process_group(0).stdin(Stdio::piped());
    let running =
        net.start_sandbox(&mut intutic, &["--allow", "app.example.com"], &["sh", "-c", agent]);
    running.process.wait_for_stdout("hello from");
    let processes = Processes::of(&running);
    (running, processes)
}

fn assert_nothing_later(host: &Host) {
    assert!(host.requests().iter().all(|request| request.target == "/before"));
}

#[test]
fn killing_any_of_our_processes_ends_the_agent_and_leaves_nothing() {
    TestNet::run(|net| {
        let host = net.host("app.example.com").start();
        let victims: [fn(&Processes); 3] = [
            |run| processes::signal(run.proxy, Signal::SIGKILL),
            |run| processes::signal(run.supervisor, Signal::SIGKILL),
            |run| killpg(Pid::from_raw(run.proxy.cast_signed()), Signal::SIGKILL).unwrap(),
        ];
        for kill in victims {
            let (running, processes) = start_agent(net);
            kill(&processes);
            processes.wait_until_gone();
            assert!(!processes.cgroup.exists());

            let run = running.wait();
            assert!(matches!(run.status.code(), None | Some(125)), "{run}");
            assert_eq!(run.events_of("request").len(), 1);
            let verdict = run.verify(&["--require", "degraded"]);
            verdict.assert_exit(1);
            assert!(verdict.stderr.contains("unsealed"), "{verdict}");
        }
        assert_nothing_later(&host);
        assert_eq!(std::fs::read_dir(net.workspace()).unwrap().count(), 0);
    });
}

#[test]
fn the_next_run_sweeps_what_a_killed_janitor_left() {
    TestNet::run(|net| {
        let _host = net.host("app.example.com").start();
        let (running, processes) = start_agent(net);
        processes::signal(processes.janitor, Signal::SIGKILL);
        processes::signal(processes.supervisor, Signal::SIGKILL);
        processes.wait_until_gone();
        running.wait().assert_exit(125);
        net.sandbox(&[], &["true"]).assert_exit(0);
        assert!(!processes.cgroup.exists());
    });
}

#[test]
fn detaching_any_program_ends_the_agent_and_fails_verification() {
    TestNet::run(|net| {
        let host = net.host("app.example.com").start();
        let mut detached = Vec::new();
        for index in 0.. {
            let (running, processes) = start_agent(net);
            let links = processes::descriptors(processes.supervisor).filter_map(|(link, info)| {
                Some((info.split_once("attach_type:")?.1.to_owned(), link))
            });
            let Some(link) = BTreeMap::from_iter(links).into_values().nth(index) else { break };
            sys::detach_link(link.as_fd()).unwrap();
            processes.wait_until_gone();
            assert!(!processes.cgroup.exists());

            let run = running.wait();
            run.assert_exit(125);
            assert!(run.stderr.contains("was detached, so the agent was stopped"), "{run}");
            run.verify(&[]).assert_exit(1);
            detached.push(run.predicate()["reasons"][0].as_str().unwrap().to_owned());
        }
        detached.sort();
        let programs = [
            "connect4",
            "connect6",
            "datagrams",
            "flows",
            "sendmsg4",
            "sendmsg6",
            "sockets",
            "steer",
        ];
        assert_eq!(detached, programs.map(|name| format!("the eBPF program {name} was detached")));
        assert_nothing_later(&host);
    });
}

#[test]
fn a_full_disk_stops_the_agent_before_anything_goes_unlogged() {
    TestNet::run(|net| {
        let host = net.host("app.example.com").start();
        std::fs::create_dir("/run/small").unwrap();
        mount(Some("tmpfs"), "/run/small", Some("tmpfs"), MsFlags::empty(), Some("size=16k"))
            .unwrap();
        let arguments = "run --allow app.example.com --out /run/small -- \
            probe http http://app.example.com/ --repeat 500 --keep-alive";
        let run = Process::run(net.intutic().args(arguments.split_whitespace()));
        run.assert_exit(125);
        assert!(run.stderr.contains("unsealed") && run.stderr.contains("No space left"), "{run}");

        let log = std::fs::read_to_string("/run/small/events.jsonl").unwrap();
        let (whole_lines, _) = log.rsplit_once('\n').unwrap();
        let logged = whole_lines.matches(r#""type":"request""#).count();
        assert!((1..=logged).contains(&host.requests().len()), "{logged} were logged");
    });
}

#[test]
fn a_machine_that_cannot_hold_a_sandbox_gets_one_line_with_the_cure() {
    TestNet::run(|net| {
        for (flags, cause, cure) in [
            ("--old-kernel", "this is Linux 2.6.", "upgrade the kernel"),
            ("--without-capability CAP_NET_ADMIN", "root lacks CAP_NET_ADMIN", "--privileged"),
            ("--in-user-namespace", "this is a user namespace", "run on the host"),
        ] {
            let mut launch = net.command("inside");
            launch.arg("launch").args(flags.split(' ')).args(["--", "intutic"]);
            let run = net.start_sandbox(&mut launch, &[], &["touch", "ran"]).wait();
            run.assert_exit(125);
            assert_eq!(run.stderr.lines().count(), 1, "{run}");
            assert!(run.stderr.contains(cause) && run.stderr.contains(cure), "{run}");
            assert!(!run.out.exists() && !net.workspace().join("ran").exists());
        }
    });
}

#[test]
fn with_no_listener_a_connection_is_refused_and_the_programs_diagnostic_is_logged() {
    TestNet::run(|net| {
        let host = net.host("app.example.com").start();
        let agent = format!("echo up; read _; probe tcp {}:80", host.ipv4());
        let running =
            net.start_sandbox(net.intutic().stdin(Stdio::piped()), &[], &["sh", "-c", &agent]);
        running.process.wait_for_stdout("up");
        let listener = Processes::of(&running).listener();
        shutdown(listener.as_raw_fd(), Shutdown::Both).unwrap();

        let run = running.wait();
        run.assert_exit(1);
        let message = run.events_of("diagnostic")[0]["message"].take();
        // ESOCKTNOSUPPORT: the kernel assigns no TCP socket that has stopped listening.
        assert_eq!(message, "no listener took a connection: error -94");
        assert_eq!(run.predicate()["ledgers"]["never_accepted_flows"], 1);
        assert!(host.trace().is_empty());
    });
}
