//! Real ssh: git over it with a key that only the user's ssh-agent holds, and a refused command.

use std::fs;

use intutic_tests::{Process, TestNet, tools, wait_until};

use crate::git::repository;

#[test]
fn git_pushes_over_ssh_through_a_relay_that_only_signs() {
    TestNet::run(|net| {
        let sshd = tools::system("sshd", "openssh-server");
        repository(net);
        let address = net.host("git.example.com").tls_port(8443).start().ipv4();
        let (scratch, home) =
            (net.scratch().display().to_string(), net.home().display().to_string());
        let users = format!("root:x:0:0::{home}:/bin/sh\nsshd:x:990:990::/run/sshd:/bin/false\n");
        net.write_etc("passwd", &users, 0o644);
        net.write_etc("shadow", "root:*:19000::::::\n", 0o600);
        net.on_host(&format!("mkdir -p /run/sshd ~/.ssh/sockets; git init -q --bare ../app.git
            ssh-keygen -qN '' -t ed25519 -f ../host; ssh-keygen -qN '' -t ed25519 -f ~/.ssh/id_ed25519
            echo git.example.com $(cat ../host.pub) >~/.ssh/known_hosts
            printf 'ControlMaster auto\\nControlPath ~/.ssh/sockets/%%h\\n' >~/.ssh/config
            git remote set-url origin root@git.example.com:{scratch}/app.git"));
        let settings = format!(
            "ListenAddress {address}\nHostKey {scratch}/host\nPidFile none\nStrictModes no\n\
             AuthorizedKeysFile {home}/.ssh/id_ed25519.pub\n"
        );
        let settings = net.write("../sshd_config", settings);
        let _server = Process::spawn(net.command(sshd).args(["-D", "-e", "-f"]).arg(settings));
        let socket = "/run/agent.sock";
        let _agent = Process::spawn(net.command("ssh-agent").args(["-D", "-a", socket]));
        let on_agent = |words: &[&str]| {
            Process::run(net.command("ssh-add").args(words).env("SSH_AUTH_SOCK", socket))
        };
        wait_until("the ssh-agent", || on_agent(&[]).status.success());
        wait_until("sshd", || std::net::TcpStream::connect((address, 22)).is_ok());

        let sandbox = |flags, grade, lines: &[&str]| {
            net.sandbox_lines_through(
                net.intutic().env("SSH_AUTH_SOCK", socket),
                flags,
                grade,
                lines,
            )
        };
        let sign = "ssh-keygen -Y sign -n git -f ~/.ssh/id_ed25519.pub <a";
        let (_, closed) = sandbox(&[], "inspected", &["git push origin main", "ssh-add -l", sign]);
        assert!(closed.iter().all(|own| !own.status.success()), "{closed:#?}");
        sandbox(&["--ssh-agent"], "inspected", &[sign]).1[0].assert_exit(0);

        let add = "ssh-keygen -qN '' -t ed25519 -f /tmp/own && ssh-add /tmp/own";
        let lines = ["git push -u origin main", "cat ~/.ssh/id_ed25519", "ssh-add -D", add];
        let (run, results) = sandbox(&["--allow", "git.example.com:22"], "proxy-only", &lines);
        results[0].assert_exit(0);
        assert!(results[1..].iter().all(|own| !own.status.success()), "{results:#?}");
        assert!(fs::exists(net.scratch().join("app.git/refs/heads/main")).unwrap());
        let keys = on_agent(&["-l"]).stdout;
        let asked = run.events_of("ssh_agent");
        let signed = asked.iter().find(|own| own["request"] == "sign").unwrap();
        assert!(
            keys.lines().count() == 1 && keys.contains(signed["key"].as_str().unwrap()),
            "{keys}"
        );
        assert_eq!(signed["purpose"], "a login as root");
        assert!(
            asked.iter().any(|own| own["allowed"] == false) && run.stderr.contains("1 signature"),
            "{run}"
        );
    });
}

#[test]
fn ssh_prints_why_its_remote_command_was_refused() {
    TestNet::run(|net| {
        let host = net.host("ops.example.com").serve_tcp(22, |_| async {});
        let line = "ssh -o BatchMode=yes ops.example.com 'kubectl delete ns prod'";
        let (run, results) =
            net.sandbox_lines(&["--allow", "ops.example.com:22"], "inspected", &[line]);
        results[0].assert_exit(255);
        assert!(results[0].stderr.contains("closed_lanes.irreversible"), "{}", results[0]);
        assert!(host.trace().is_empty(), "{run}");
    });
}
