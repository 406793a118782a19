//! The agent as a process: its status, streams, environment, signals and terminal.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use intutic_tests::{Process, Terminal, TestNet};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

#[test]
fn the_exit_status_is_the_commands() {
    TestNet::run(|net| {
        net.write("not-executable", "");
        for (command, status, complaint) in [
            (&["true"][..], 0, ""),
            (&["sh", "-c", "exit 42"], 42, ""),
            (&["sh", "-c", "kill -KILL $$"], 137, ""),
            (&["sh", "-c", "kill -40 $$"], 168, ""),
            (&["./not-executable"], 126, "intutic: ./not-executable: cannot execute"),
            (&["no-such-command"], 127, "intutic: no-such-command: command not found"),
        ] {
            let run = net.sandbox(&[], command);
            run.assert_exit(status);
            assert!(run.stdout.is_empty() && run.stderr.contains(complaint), "{run}");
            assert_eq!(run.predicate()["exit_status"], status);
            run.verify(&["--require", "inspected"]).assert_exit(0);
        }
    });
}

#[test]
fn the_callers_streams_environment_and_limits_are_kept() {
    TestNet::run(|net| {
        let agent = r#"cat; echo "$KEPT ${HTTPS_PROXY-none} ${http_proxy-none} $(umask) $(ulimit -n) $PWD"
            echo to-stderr >&2; yes | head -1; grep -E '^Sig(Blk|Ign)' /proc/self/status | cut -c18-"#;
        let mut shell = net.command("sh");
        shell.args(["-c", r#"umask 027; ulimit -Sn 345; exec intutic "$@""#, "sh"]);
        shell
            .env("KEPT", "a b")
            .env("HTTPS_PROXY", "x")
            .env("http_proxy", "x")
            .stdin(Stdio::piped());
        let mut running = net.start_sandbox(&mut shell, &[], &["sh", "-c", agent]);
        running.process.stdin().write_all(b"from stdin\n").unwrap();
        let run = running.wait();

        // The ordinary signals that are blocked or ignored, as under nohup, are the caller's.
        let masks = "grep -E '^Sig(Blk|Ign)' /proc/self/status | cut -c18-";
        let signals = net.direct(&["sh", "-c", masks]).stdout;
        let workspace = net.workspace();
        let expected =
            format!("from stdin\na b none none 0027 345 {}\ny\n{signals}", workspace.display());
        assert_eq!(run.stdout, expected, "{run}");
        assert!(run.stderr.starts_with("to-stderr\nintutic: session "), "{run}");
    });
}

#[test]
fn the_agent_is_not_denied_huge_pages() {
    TestNet::run(|net| {
        let show = ["grep", "THP_enabled", "/proc/self/status"];
        assert_eq!(net.sandbox(&[], &show).stdout, "THP_enabled:\t1\n");
        let node = [&["intutic", "exec", "--"], &show[..]].concat();
        assert_eq!(net.sandbox(&[], &node).stdout, "THP_enabled:\t1\n");
    });
}

#[test]
fn a_node_that_a_real_time_signal_ends_gives_that_status() {
    TestNet::run(|net| {
        net.sandbox(&[], &["intutic", "exec", "--", "sh", "-c", "kill -40 $$"]).assert_exit(168);
    });
}

#[test]
fn init_reaps_orphans_and_the_rest_die_with_the_agent() {
    TestNet::run(|net| {
        let agent = r#"orphan=$(sh -c 'true & echo $!')
            for _ in $(seq 500); do [ -e /proc/$orphan ] || break; sleep 0.02; done
            [ -e /proc/$orphan ] || echo reaped
            sleep 1000 &"#;
        // The fixture waits for the end of the output, which the sleeper holds open.
        assert_eq!(net.sandbox(&[], &["sh", "-c", agent]).stdout, "reaped\n");
    });
}

#[test]
fn a_signal_reaches_the_agent_once() {
    TestNet::run(|net| {
        let mut intutic = net.intutic();
        intutic.process_group(0).stdin(Stdio::piped());
        let running = net.start_sandbox(&mut intutic, &[], &["inside", "interactive"]);
        running.process.wait_for_stdout("started");
        killpg(Pid::from_raw(running.process.id().cast_signed()), Signal::SIGINT).unwrap();
        running.process.wait_for_stdout("SIGINT");
        // This one goes to `intutic` alone, behind any copy of the first.
        running.process.signal(Signal::SIGTERM);
        running.process.wait_for_stdout("SIGTERM");
        let run = running.wait();
        run.assert_exit(7);
        assert_eq!(run.stdout, "started without one\nSIGINT number 1\nSIGTERM\n");
    });
}

#[test]
fn a_terminated_run_is_still_sealed() {
    TestNet::run(|net| {
        let running =
            net.start_sandbox(&mut net.intutic(), &[], &["sh", "-c", "echo up; exec sleep 1000"]);
        running.process.wait_for_stdout("up");
        running.process.signal(Signal::SIGTERM);
        let run = running.wait();
        run.assert_exit(143);
        run.verify(&[]).assert_exit(0);
    });
}

#[test]
fn the_terminal_is_the_agents() {
    TestNet::run(|net| {
        let mut inside = net.command("inside");
        inside.arg("launch");
        Terminal::open(inside).check_job_control();
    });
}

#[test]
fn an_agent_that_stops_its_whole_group_is_stopped_only_once() {
    TestNet::run(|net| {
        let mut inside = net.command("inside");
        inside.arg("launch");
        let mut terminal = Terminal::open(inside);
        terminal.type_keys("intutic run -- inside interactive\n");
        terminal.expect("started on a terminal");
        // As a person does: past the time in which init takes a copy of a signal for an echo.
        let pause = || std::thread::sleep(std::time::Duration::from_millis(400));
        // Which of our processes hears of it first differs from one time to the next.
        for _ in 0..12 {
            pause();
            terminal.type_keys("suspend\n");
            terminal.expect("ready> ");
            pause();
            terminal.type_keys("fg\n");
            terminal.expect("SIGCONT");
            terminal.type_keys("again\n");
            terminal.expect("read again");
        }
    });
}

#[test]
fn a_folder_and_a_command_under_tmp_come_along() {
    TestNet::run(|net| {
        let script = net.scratch().join("no-shebang");
        std::fs::write(&script, "echo ran; ls ..").unwrap();
        net.direct(&["chmod", "+x", script.to_str().unwrap()]).assert_exit(0);
        let run = Process::run(net.intutic().args(["run", "--"]).arg(&script));
        assert_eq!(run.stdout, "ran\nhome\nno-shebang\nworkspace\n", "{run}");
    });
}

#[test]
fn a_script_under_tmp_comes_with_its_installation_and_other_arguments_do_not() {
    TestNet::run(|net| {
        net.write("../node_modules/library/data", "from the library\n");
        let private = net.write("../private.txt", "private\n");
        let script =
            net.write("../node_modules/tool/main", r#"cat "${0%/*}/../library/data" "$1""#);
        let [script, private] =
            [script, private].map(|path| path.canonicalize().unwrap().display().to_string());
        assert_eq!(net.sandbox(&[], &["sh", &script, &private]).stdout, "from the library\n");
        assert_eq!(net.sandbox(&[], &["cat", &private]).stdout, "");
    });
}
