//! An ordinary user, who gets root for the set-up from the real sudo.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, chown};
use std::process::{Command, Stdio};

use intutic_tests::{Process, Terminal, TestNet, Tmux, tools};
use nix::mount::{MsFlags, mount};

pub(crate) const UID: u32 = 4321;
const PASSWORD: &str = "made-up-for-tests";
/// The user may have no way into the folder that the binaries were built in.
pub(crate) const BINARIES: &str = "/run/bin";
pub(crate) const ONLY_THE_SUPERVISOR: &str =
    "tester ALL=(root) NOPASSWD: /run/bin/intutic supervise *";

pub(crate) fn add_user(net: &TestNet, sudoers: &str) {
    tools::sudo();
    fs::create_dir(BINARIES).unwrap();
    mount(Some(&tools::build_folder()), BINARIES, None::<&str>, MsFlags::MS_BIND, None::<&str>)
        .unwrap();
    for folder in [net.home(), net.workspace()] {
        chown(folder, Some(UID), Some(UID)).unwrap();
    }
    let hash = net.direct(&["perl", "-e", "print crypt($ARGV[0], '$6$saltsalt')", PASSWORD]).stdout;
    let users = format!(
        "root:x:0:0::/root:/bin/sh\ntester:x:{UID}:{UID}::{}:/bin/sh\n",
        net.home().display()
    );
    net.write_etc("passwd", &users, 0o644);
    net.write_etc("shadow", &format!("root:*:19000::::::\ntester:{hash}:19000::::::\n"), 0o600);
    let defaults = "Defaults env_reset, use_pty, !lecture, secure_path=/usr/bin, umask=077";
    net.write_etc("sudoers", &format!("{defaults}\n{sudoers}\n"), 0o440);
}

fn launcher(net: &TestNet) -> Command {
    let mut launcher = net.command(format!("{BINARIES}/inside"));
    launcher.env("PATH", format!("{BINARIES}:/usr/local/bin:/usr/bin:/bin"));
    launcher.args(["launch", "--user", &UID.to_string()]);
    launcher
}

pub(crate) fn intutic(net: &TestNet) -> Command {
    let mut intutic = launcher(net);
    intutic.args(["--", "intutic"]);
    intutic
}

/// Opens the user's own shell on a terminal of theirs, with `folder` on the `PATH`.
pub(crate) fn tmux<'net>(
    net: &'net TestNet,
    folder: &str,
    variables: &[(&str, String)],
) -> Tmux<'net> {
    let path = ("PATH", format!("{BINARIES}:{folder}:/usr/bin:/bin"));
    let tmux = Tmux::start(net, &[variables, &[path]].concat());
    let shell = "env PS1='ready> ' bash --norc";
    tmux.enter(&format!("chown {UID} $(tty); exec inside launch --user {UID} -- {shell}"));
    tmux
}

#[test]
fn the_agent_keeps_the_users_identity_environment_and_status() {
    TestNet::run(|net| {
        add_user(net, ONLY_THE_SUPERVISOR);
        let _host = net.host("app.example.com").start();
        let agent = r#"cat; id -u; id -G; echo "$KEPT $PATH ${SUDO_UID-none} $(umask)"; ls -A ~/.intutic
            sudo -n true 2>/dev/null || echo no-sudo
            probe http https://app.example.com/ | grep -o 'hello from'; touch made; exit 9"#;
        let umask = net.direct(&["sh", "-c", "umask"]).stdout;
        let mut intutic = intutic(net);
        intutic.env("KEPT", "kept").stdin(Stdio::piped());
        let mut running =
            net.start_sandbox(&mut intutic, &["--allow", "app.example.com"], &["sh", "-c", agent]);
        running.process.stdin().write_all(b"piped\n").unwrap();
        let run = running.wait();

        run.assert_exit(9);
        let path = format!("{BINARIES}:/usr/local/bin:/usr/bin:/bin");
        let expected =
            format!("piped\n4321\n4321 4322\nkept {path} none {umask}no-sudo\nhello from\n");
        assert_eq!(run.stdout, expected, "{run}");
        for file in [net.workspace().join("made"), run.out.join("attestation.json"), net.state()] {
            assert_eq!(fs::metadata(file).unwrap().uid(), UID);
        }
        run.verify(&["--require", "inspected"]).assert_exit(0);
    });
}

#[test]
fn a_question_is_answered_in_place_with_and_without_sudos_terminal() {
    for pty in ["use_pty", "!use_pty"] {
        TestNet::run(|net| {
            add_user(net, &format!("Defaults {pty}\n{ONLY_THE_SUPERVISOR}"));
            let host = net.host("new.example.com").start();
            let tmux = tmux(net, "/usr/local/bin", &[]);
            let agent = "probe http https://new.example.com/ | tail -1; read line; echo got-$line";
            tmux.enter(&format!("clear; intutic run -- sh -c '{agent}'"));
            tmux.answer("new.example.com", "Always allow");
            tmux.expect("hello from");
            tmux.enter("more");
            tmux.expect("got-more");
            tmux.expect("grade     inspected");
            assert_eq!(host.requests().len(), 1);
            let policy = net.workspace().join(".intutic/policy.toml");
            assert_eq!(fs::metadata(policy).unwrap().uid(), UID);
        });
    }
}

#[test]
fn a_password_is_asked_once_and_the_terminal_is_the_agents() {
    for pty in ["use_pty", "!use_pty"] {
        TestNet::run(|net| {
            add_user(net, &format!("Defaults {pty}\ntester ALL=(root) ALL"));
            let mut terminal = Terminal::open(launcher(net));
            terminal.type_keys("echo piped | intutic run -- sh -c 'cat; id -u; exit 3' >out; echo status=$?; cat out\n");
            terminal.expect("password for tester");
            terminal.type_keys(&format!("{PASSWORD}\n"));
            terminal.expect("status=3\r\npiped\r\n4321\r\n");
            terminal.expect("ready> ");

            // With its output in a pipe, sudo starts the agent in the background of its terminal,
            // and changes the mode of ours at the first read. Lines end rightly before and after.
            let gate = |name| format!("until [ -e {name} ]; do sleep 0.02; done");
            let (read, end) = (gate("read"), gate("end"));
            let agent = format!("echo up-$((1+1)); {read}; read a; echo got-$a; {end}; echo $a-$a");
            terminal.type_keys(&format!("intutic run -- sh -c '{agent}' | cat\n"));
            terminal.expect("up-2\r\n");
            net.write("read", "");
            terminal.type_keys("typed\n");
            terminal.expect("got-typed");
            terminal.await_line_ends();
            net.write("end", "");
            terminal.expect("typed-typed\r\n");
            terminal.expect("ready> ");
            terminal.check_job_control();
        });
    }
}

#[test]
fn without_root_from_sudo_the_last_line_names_the_cure() {
    TestNet::run(|net| {
        add_user(net, "tester ALL=(root) ALL");
        let run = net.start_sandbox(&mut intutic(net), &[], &["true"]).wait();
        run.assert_exit(125);
        assert!(run.stderr.ends_with("NOPASSWD: /usr/local/bin/intutic supervise *`\n"), "{run}");

        let run = net.start_sandbox(intutic(net).env("PATH", BINARIES), &[], &["true"]).wait();
        run.assert_exit(125);
        assert_eq!(
            run.stderr,
            "intutic: building the sandbox needs root: install sudo, or run intutic as root\n"
        );
        assert!(!run.out.exists());
    });
}

#[test]
fn the_sudoers_line_serves_nobody_but_its_user() {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixListener};

    TestNet::run(|net| {
        add_user(net, ONLY_THE_SUPERVISOR);
        let _roots_run =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name("roots").unwrap()).unwrap();
        let refused = Process::run(launcher(net).args([
            "--",
            "sudo",
            "/run/bin/intutic",
            "supervise",
            "roots",
        ]));
        refused.assert_exit(125);
        assert!(refused.stderr.contains("that socket is another user's"), "{refused}");

        // A folder on the PATH is carried into the sandbox, but only with the user's own rights.
        fs::create_dir_all("/run/private/bin").unwrap();
        net.direct(&["chmod", "700", "/run/private"]).assert_exit(0);
        let mut intutic = intutic(net);
        intutic.env("PATH", format!("/run/private/bin:{BINARIES}:/usr/bin"));
        assert_eq!(
            net.start_sandbox(&mut intutic, &[], &["ls", "/run"]).wait().stdout,
            "bin\nintutic\n"
        );
    });
}

#[test]
fn an_ordinary_user_has_the_same_confinement_and_needs_no_root_to_verify() {
    TestNet::run(|net| {
        add_user(net, ONLY_THE_SUPERVISOR);
        let as_user = |script: &str| {
            let done = Process::run(launcher(net).args(["--", "sh", "-ec", script]));
            done.assert_exit(0);
            done.stdout
        };
        as_user("intutic doctor; git init -q; touch .gitignore");
        as_user(
            "mkdir -p ~/.cache/pip/own ~/.aws; echo old >~/.cache/pip/own/a; ln -s $PWD/netrc ~/.netrc; touch netrc; echo netrc >.gitignore",
        );
        let mut running = net.start_sandbox(intutic(net).stdin(Stdio::piped()), &[], &["sh"]);
        let mut input = running.process.stdin();
        writeln!(
            input,
            "git config user.name Me; echo new >>~/.cache/pip/own/a && ! ls ~/.aws && echo refused"
        )
        .unwrap();
        running.process.wait_for_stdout("refused");
        as_user("echo secret >next; mv next netrc");
        writeln!(input, "while grep -q secret netrc; do sleep 0.1; done").unwrap();
        drop(input);
        let run = running.wait();
        assert_eq!(run.predicate()["changes"]["diff"]["files"][0], "A .gitignore", "{run}");

        net.write_etc("sudoers", "", 0o440);
        let verify =
            format!("intutic verify {} --key ~/key --require inspected", run.out.display());
        assert_eq!(
            as_user(&format!(
                "intutic key >~/key; {verify} >&2; git config user.name; cat ~/.cache/pip/own/a"
            )),
            "Me\nold\n"
        );
    });
}

#[test]
fn an_overlay_gives_an_ordinary_user_no_way_into_roots_files() {
    TestNet::run(|net| {
        add_user(net, ONLY_THE_SUPERVISOR);
        let as_user = |script: &str| Process::run(launcher(net).args(["--", "sh", "-c", script]));
        // The user's own folder in the layer will lend its open permissions to root's closed one.
        as_user("mkdir -p ~/.cache/pip; intutic run -- sh -c 'mkdir ~/.cache/pip/roots; touch ~/.cache/pip/roots/own'").assert_exit(0);
        net.on_host("cd ~/.cache/pip; mkdir -m 700 roots; echo planted >roots/a; echo shown >b");
        let run = as_user("intutic run -- cat ~/.cache/pip/b ~/.cache/pip/roots/a");
        assert!(run.stdout == "shown\n" && run.stderr.contains("Permission denied"), "{run}");
    });
}

#[test]
fn a_granted_device_keeps_the_permissions_that_it_has_on_the_host() {
    TestNet::run(|net| {
        add_user(net, ONLY_THE_SUPERVISOR);
        // Each node is the kernel's zero device. The user is in the group 4322.
        net.on_host(
            "cd /run; mkdir nodev; mount -t tmpfs -o nodev none nodev; mknod -m 666 nodev/card c 1 5
            mknod -m 600 roots c 1 5; mknod -m 644 readable c 1 5
            mknod -m 660 groups c 1 5; chgrp 4322 groups; mknod -m 666 revoked c 1 5",
        );
        let flags = ["--device", "/run/roots"];
        let refused = net.start_sandbox(&mut intutic(net), &flags, &["true"]).wait();
        refused.assert_exit(125);
        assert!(refused.stderr.contains("you may not open it yourself"), "{refused}");

        let nodes = ["/run/groups", "/run/readable", "/run/nodev/card", "/run/revoked"];
        let flags = nodes.map(|node| ["--device", node]);
        let mut intutic = intutic(net);
        let mut running =
            net.start_sandbox(intutic.stdin(Stdio::piped()), flags.as_flattened(), &["sh"]);
        let mut input = running.process.stdin();
        writeln!(input, "echo started").unwrap();
        running.process.wait_for_stdout("started");
        // It is the kernel that decides, and not the check that came before the run.
        net.on_host("chmod 600 /run/revoked");
        let each = "head -c 0 $node && printf r; (echo >>$node) && printf w; echo";
        writeln!(input, "for node in {}; do {each}; done", nodes.join(" ")).unwrap();
        drop(input);
        let run = running.wait();
        assert_eq!(run.stdout, "started\nrw\nr\n\n\n", "{run}");
    });
}
