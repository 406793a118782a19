//! Commits are signed with the user's SSH key, which the agent can neither read nor log in with.

use std::process::Command;

use intutic_tests::{Process, TestNet, tools, wait_until};

use crate::git::repository;

const SOCKET: &str = "/run/agent.sock";

/// `key` is the private key's path, and `setting` what git's `user.signingKey` says.
fn set_up(net: &TestNet, key: &str, passphrase: &str, setting: &str) {
    tools::system("ssh-keygen", "openssh-client");
    repository(net);
    net.on_host(&format!(
        "mkdir -p ~/.ssh ~/keys; ssh-keygen -qN '{passphrase}' -t ed25519 -f {key}
        echo test@example.com $(cat {key}.pub) >../signers; cp {key}.pub .git/key.pub
        git config --global gpg.format ssh; git config --global commit.gpgSign true
        git config --global user.signingKey \"{setting}\""
    ));
}

#[track_caller]
fn assert_only_signs(net: &TestNet, intutic: &mut Command, flags: &[&str], key: &str) {
    let lines = [
        "git commit --allow-empty -m Signed && git tag -fsm Signed checkpoint".to_owned(),
        format!("grep PRIVATE {key}"),
        // This has the ssh-agent sign bytes that are not git's, as a login would.
        "ssh-add -T .git/key.pub".to_owned(),
        "ssh-keygen -Y sign -n file -f .git/key.pub <a".to_owned(),
    ];
    let (run, results) = net.sandbox_lines_through(intutic, flags, "inspected", &lines);
    results[0].assert_exit(0);
    assert!(results[1..].iter().all(|own| !own.status.success()), "{results:#?}");
    let git = "git -c gpg.ssh.allowedSignersFile=../signers -c gpg.ssh.program=ssh-keygen";
    net.on_host(&format!("{git} verify-commit HEAD; {git} verify-tag checkpoint"));
    let asked = run.events_of("ssh_agent");
    let signed = asked.iter().filter(|own| own["request"] == "sign" && own["allowed"] == true);
    assert_eq!(Vec::from_iter(signed.map(|own| &own["purpose"])), ["a signature for git"; 2]);
}

#[test]
fn a_key_in_a_file_signs_with_no_ssh_agent_running() {
    for (key, setting) in [
        ("~/.ssh/id_ed25519", "~/.ssh/id_ed25519.pub"),
        ("~/.ssh/id_ed25519", "$HOME/.ssh/id_ed25519"),
        ("~/keys/signing", "~/keys/signing"),
        ("$PWD/.git/signing", "$PWD/.git/signing"),
    ] {
        TestNet::run(|net| {
            set_up(net, key, "", setting);
            // A rule for SSH opens the relay for logins, but not with this key.
            assert_only_signs(net, &mut net.intutic(), &["--allow", "git.example.com:22"], key);
            let pgrep = tools::system("pgrep", "procps");
            let is_held =
                || net.direct(&[&pgrep, "-f", &format!("ssh-add.*{}", net.scratch().display())]);
            wait_until("the end of the key's ssh-agent", || is_held().status.code() == Some(1));
        });
    }
}

#[test]
fn a_key_in_the_users_ssh_agent_signs_and_the_other_keys_stay_out_of_reach() {
    let key = "~/.ssh/id_ed25519";
    for setting in [key, "key::$(cat ~/.ssh/id_ed25519.pub)"] {
        TestNet::run(|net| {
            set_up(net, key, "", setting);
            let _agent = Process::spawn(net.command("ssh-agent").args(["-D", "-a", SOCKET]));
            wait_until("the ssh-agent", || std::fs::exists(SOCKET).unwrap());
            net.on_host(&format!(
                "ssh-keygen -qN '' -t ed25519 -f ~/.ssh/other; SSH_AUTH_SOCK={SOCKET} ssh-add -q {key} ~/.ssh/other
                ssh-keygen -qp -P '' -N 'a made-up phrase' -f {key}
                git config --global gpg.ssh.program /opt/vault/sign"
            ));
            assert_only_signs(net, net.intutic().env("SSH_AUTH_SOCK", SOCKET), &[], key);
            let lines = ["ssh-add -l | wc -l", "ssh-keygen -Y sign -n git -f ~/.ssh/other.pub <a"];
            let mut intutic = net.intutic();
            intutic.env("SSH_AUTH_SOCK", SOCKET);
            let (_, results) = net.sandbox_lines_through(&mut intutic, &[], "inspected", &lines);
            assert!(results[0].stdout == "1\n" && !results[1].status.success(), "{results:#?}");
        });
    }
}

#[test]
fn the_user_is_told_if_no_ssh_agent_has_a_locked_key() {
    TestNet::run(|net| {
        set_up(net, "~/.ssh/id_ed25519", "a made-up phrase", "~/.ssh/id_ed25519");
        let run = net.sandbox(&[], &["true"]);
        assert!(run.stderr.contains("cannot sign commits: no ssh-agent has the key"), "{run}");
    });
}
