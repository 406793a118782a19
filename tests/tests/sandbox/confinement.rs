//! What the agent cannot do or reach, even as uid 0.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use intutic_tests::TestNet;
use nix::mount::{MsFlags, mount};

use intutic_tests::processes::{Processes, status_field};

/// `intutic`, on this kernel as it is and as if it had no Landlock.
pub(crate) fn on_both_kernels(net: &TestNet) -> [Command; 2] {
    [net.intutic(), without_landlock(net)]
}

fn without_landlock(net: &TestNet) -> Command {
    let mut command = net.command("inside");
    command.args(["launch", "--without-landlock", "--", "intutic"]);
    command
}

/// A folder that the sandbox shows as the host has it. The test network's `/etc` is a copy.
pub(crate) fn ordinary_folder(name: &str) -> PathBuf {
    let folder = Path::new("/etc").join(name);
    fs::create_dir(&folder).unwrap();
    folder
}

#[test]
fn nothing_in_the_sandbox_or_the_proxy_has_a_capability() {
    TestNet::run(|net| {
        let running =
            net.start_sandbox(net.intutic().stdin(Stdio::piped()), &[], &["inside", "interactive"]);
        running.process.wait_for_stdout("started");
        let Processes { proxy, init, agent, .. } = Processes::of(&running);
        let threads = fs::read_dir(format!("/proc/{proxy}/task")).unwrap().flatten();
        let threads = threads.map(|thread| thread.file_name().to_str().unwrap().parse().unwrap());
        for pid in threads.chain([init, agent]) {
            for set in ["CapInh", "CapPrm", "CapEff", "CapAmb"] {
                assert_eq!(status_field(pid, set).unwrap(), "0".repeat(16), "{set} of {pid}");
            }
            assert_eq!(status_field(pid, "NoNewPrivs").unwrap(), "1");
        }
        assert_eq!(status_field(agent, "CapBnd").unwrap(), "0".repeat(16));
        for namespace in ["net", "mnt", "pid", "ipc", "cgroup"] {
            let of = |pid| fs::read_link(format!("/proc/{pid}/ns/{namespace}")).unwrap();
            assert_ne!(of(agent), of(proxy), "{namespace}");
        }
        running.wait().assert_exit(7);
    });
}

#[test]
fn calls_that_lead_around_the_proxy_are_refused() {
    TestNet::run(|net| {
        let run = net.sandbox(&[], &["inside", "calls"]);
        let expected = "tcp ok\nudp ok\nnetlink ok\nraw4 EPERM\nraw6 EPERM\npacket EPERM\nvsock EPERM\n\
            ping EACCES\nio_uring ENOSYS\nbpf EPERM\nkeyctl ENOSYS\ntiocsti EPERM\ntiocsti-wide EPERM\n\
            tioclinux EPERM\n";
        assert_eq!(run.stdout, expected);
    });
}

#[test]
fn a_socket_that_the_witnesses_cannot_follow_is_refused_and_logged() {
    TestNet::run(|net| {
        // A host can hand down leave to open ping sockets, so this one does.
        let agent = "echo up; read _; inside calls";
        let mut running =
            net.start_sandbox(net.intutic().stdin(Stdio::piped()), &[], &["sh", "-c", agent]);
        running.process.wait_for_stdout("up");
        let namespace =
            File::open(format!("/proc/{}/ns/net", Processes::of(&running).agent)).unwrap();
        let allow_ping = move || {
            nix::sched::setns(namespace, nix::sched::CloneFlags::CLONE_NEWNET).unwrap();
            fs::write("/proc/sys/net/ipv4/ping_group_range", "0 0").unwrap();
        };
        std::thread::spawn(allow_ping).join().unwrap();
        running.process.stdin().write_all(b"\n").unwrap();

        let run = running.wait();
        assert!(run.stdout.contains("ping EPERM"), "{run}");
        let [refused] = &run.events_of("refused_socket")[..] else { panic!("{:?}", run.events()) };
        assert_eq!(
            (&refused["process"]["name"], &refused["protocol"]),
            (&"inside".into(), &1.into())
        );
        assert_eq!(run.predicate()["ledgers"]["counters"]["refused_sockets"], 1);
    });
}

#[test]
fn the_kernels_controls_and_the_hosts_devices_are_out_of_reach() {
    TestNet::run(|net| {
        let stray = ordinary_folder("stray-proc");
        mount(Some("proc"), &stray, Some("proc"), MsFlags::empty(), None::<&str>).unwrap();
        net.direct(&["mknod", "null", "c", "1", "3"]).assert_exit(0);
        let agent = r#"for path in /proc/sys/kernel/core_pattern /proc/sysrq-trigger /sys/kernel \
                /sys/fs/cgroup/cgroup.procs; do [ -w $path ] && echo "writable: $path"; done
            cat null 2>/dev/null && echo "a device file opens"
            cat /proc/1/environ 2>/dev/null && echo "init can be read"
            ls /etc/stray-proc; ls /sys/class/net; cat /proc/self/cgroup | grep ^0:; echo /proc/[0-9]*
            ls /dev /run | xargs"#;
        let run = net.sandbox(&[], &["sh", "-c", agent]);
        let expected = "lo\n0::/\n/proc/1 /proc/2\n\
            /dev: fd full null ptmx pts random shm stderr stdin stdout tty urandom zero /run: intutic\n";
        assert_eq!(run.stdout, expected, "{run}");
    });
}

#[test]
fn inherited_descriptors_are_closed() {
    TestNet::run(|net| {
        let mut shell = net.command("sh");
        shell.args(["-c", r#"exec intutic "$@" 3</ 9</etc/hosts"#, "sh"]);
        let run = net.start_sandbox(&mut shell, &[], &["sh", "-c", "ls /proc/$$/fd"]).wait();
        assert_eq!(run.stdout, "0\n1\n2\n", "{run}");
    });
}

#[test]
fn a_standard_stream_that_leads_outside_is_refused_or_attested() {
    TestNet::run(|net| {
        let with_input =
            |input: Stdio| net.start_sandbox(net.intutic().stdin(input), &[], &["true"]).wait();
        let run = with_input(File::open("/").unwrap().into());
        run.assert_exit(125);
        assert!(run.stderr.contains("standard input is a folder"), "{run}");

        let run =
            with_input(OwnedFd::from(std::net::UdpSocket::bind("127.0.0.1:0").unwrap()).into());
        assert_eq!(
            run.predicate()["reasons"][0],
            "standard input is a network socket of the host's"
        );
        run.verify(&[]).assert_exit(1);

        let (pipe, _other_end) = std::os::unix::net::UnixStream::pair().unwrap();
        assert_eq!(with_input(OwnedFd::from(pipe).into()).predicate()["grade"], "inspected");
    });
}

#[test]
fn the_hosts_unix_sockets_are_out_of_reach_wherever_they_lie() {
    TestNet::run(|net| {
        let folders = [
            net.workspace(),
            net.home(),
            net.scratch().into(),
            "/run".into(),
            ordinary_folder("app"),
        ];
        let mut names: Vec<_> =
            folders.map(|folder| format!("{}/host app.sock", folder.display())).into();
        let mut listeners: Vec<_> =
            names.iter().map(|name| UnixListener::bind(name).unwrap()).collect();
        listeners.push(
            UnixListener::bind_addr(&SocketAddr::from_abstract_name("host").unwrap()).unwrap(),
        );
        let alias = ordinary_folder("alias");
        mount(Some("/etc/app"), &alias, None::<&str>, MsFlags::MS_BIND, None::<&str>).unwrap();
        names.extend(["@host".to_owned(), "/etc/alias/host app.sock".to_owned()]);
        let agent: Vec<_> =
            ["inside", "unix"].into_iter().chain(names.iter().map(String::as_str)).collect();

        for mut intutic in on_both_kernels(net) {
            let run = net.start_sandbox(&mut intutic, &[], &agent).wait();
            assert_eq!(run.stdout, "unreachable\n".repeat(names.len()), "{run}");
            assert_eq!(run.predicate()["grade"], "inspected");
        }
        for listener in &listeners {
            listener.set_nonblocking(true).unwrap();
            assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
        }
        assert_eq!(net.direct(&agent).stdout, "reached\n".repeat(names.len()));
    });
}

#[test]
fn a_host_socket_that_appears_later_is_refused_or_degrades_the_run() {
    TestNet::run(|net| {
        for (index, mut intutic) in on_both_kernels(net).into_iter().enumerate() {
            let name = format!("late-{index}.sock");
            let agent = format!("echo up; read _; inside unix {name}");
            let running =
                net.start_sandbox(intutic.stdin(Stdio::piped()), &[], &["sh", "-c", &agent]);
            running.process.wait_for_stdout("up");
            let _listener = UnixListener::bind(net.workspace().join(&name)).unwrap();
            let run = running.wait();

            let predicate = run.predicate();
            let protections = predicate["protections"].as_array().unwrap();
            if protections.contains(&"landlock-unix-sockets".into()) {
                assert_eq!((run.stdout.as_str(), index), ("up\nunreachable\n", 0));
                assert_eq!(predicate["grade"], "inspected");
            } else {
                assert_eq!(predicate["grade"], "degraded");
                assert!(predicate["reasons"][0].as_str().unwrap().contains(&name), "{predicate}");
            }
        }
    });
}

#[test]
fn the_agents_own_servers_work_and_are_counted_apart() {
    TestNet::run(|net| {
        for mut intutic in on_both_kernels(net) {
            let agent = "inside own-servers && mkdir -p a && mv own.sock a && rm -r a";
            let run = net
                .start_sandbox(&mut intutic, &["--require", "inspected"], &["sh", "-c", agent])
                .wait();
            run.assert_exit(0);
            let counters = &run.predicate()["ledgers"]["counters"];
            let flows = ["steered_flows", "loopback_flows", "nested_flows"]
                .map(|name| counters[name].as_u64());
            assert_eq!(flows, [Some(0), Some(2), Some(1)]);
        }
    });
}

#[test]
fn the_state_and_the_evidence_are_out_of_reach() {
    TestNet::run(|net| {
        let state = ordinary_folder("nested").join("state");
        let alias = ordinary_folder("alias");
        mount(Some("/etc/nested"), &alias, None::<&str>, MsFlags::MS_BIND, None::<&str>).unwrap();
        net.public_key();
        let agent = r#"for folder in "$INTUTIC_HOME" /etc/alias/state ~/.intutic ~/evidence-*; do
                ls -A "$folder"
                touch "$folder/planted" 2>/dev/null && echo "wrote in $folder"
                mv "$folder" "$folder.moved" 2>/dev/null && echo "moved $folder"
                umount "$folder" 2>/dev/null && echo "uncovered $folder"
            done
            mv /etc/nested /etc/moved 2>/dev/null && echo "moved its parent"; echo done"#;
        let run = net
            .start_sandbox(net.intutic().env("INTUTIC_HOME", &state), &[], &["sh", "-c", agent])
            .wait();
        assert_eq!(run.stdout, "done\n", "{run}");
        assert!(
            state.join("signing-key.pem").exists() && run.out.join("attestation.json").exists()
        );
    });
}

#[test]
fn the_agent_cannot_replace_the_binary_that_the_next_run_starts_as_root() {
    TestNet::run(|net| {
        fs::create_dir(net.workspace().join("bin")).unwrap();
        fs::copy(intutic_tests::tools::intutic(), net.workspace().join("bin/intutic")).unwrap();
        let agent = "touch bin/other; for change in 'rm bin/intutic' 'mv bin/other bin/intutic' \
            'chmod 0 bin/intutic' 'mv bin moved'; do $change 2>/dev/null && echo $change; done; ls bin";
        // Through a shell, since another test's fork may still hold the copy open for a moment.
        let mut shell = net.command("sh");
        shell.args([
            "-c",
            r#"for _ in $(seq 99); do bin/intutic -V >&2 && break; done; bin/intutic "$@""#,
            "sh",
        ]);
        let run = net.start_sandbox(&mut shell, &[], &["sh", "-c", agent]).wait();
        assert_eq!(run.stdout, "intutic\nother\n", "{run}");
    });
}
