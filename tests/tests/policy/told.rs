//! What the model and the summary are told when the sandbox is why a command failed.

use intutic_tests::{Provider, Run, TestNet, Turn, fake};
use serde_json::Value;

use crate::scene::{read, write};

const TAG: &str = "[Intutic Governance] ";
const POLICY: &str = "[files]\nhide = ['.env', 'vault']\nread_only = ['db']\n";

/// A home that has been lived in, and a repository with guarded paths.
fn set_up(net: &TestNet) {
    net.write("policy.toml", POLICY);
    net.on_host(
        "mkdir -p ~/notes ~/.config ~/tools db vault; echo a > ~/notes/plan.txt; echo a > .env
        echo a > db/schema.sql; echo a > vault/a; git init -q
        git config user.name A; git config user.email a@example.com",
    );
}

fn play<'net>(net: &'net TestNet, flags: &[&str], turns: &[Turn]) -> (Provider, Run<'net>) {
    let provider = net.provider([turns, &[Turn::text("All done.")]].concat());
    let run = net.sandbox(&[&["--policy", "policy.toml"], flags].concat(), &["probe", "agent"]);
    run.assert_exit(0);
    (provider, run)
}

/// For each turn's results, the notices that the model read behind them in its last turn.
fn notices(provider: &Provider) -> Vec<String> {
    let last = provider.read().pop().unwrap();
    let of_message = |message: &Value| {
        let blocks = message["content"].as_array().unwrap().iter();
        let lines = blocks.filter_map(|block| block["text"].as_str()).flat_map(str::lines);
        Vec::from_iter(lines.filter_map(|line| line.strip_prefix(TAG))).join("\n")
    };
    last["messages"].as_array().unwrap().iter().skip(2).step_by(2).map(of_message).collect()
}

fn blocked(run: &Run) -> Vec<String> {
    let lines = run.stderr.lines().filter_map(|line| line.split_once(" the sandbox "));
    lines.map(|(_, cause)| cause.to_owned()).collect()
}

#[test]
fn a_failure_on_a_guarded_or_absent_path_is_explained_once_with_what_opens_it() {
    TestNet::run(|net| {
        set_up(net);
        let (home, root) = (net.home(), net.workspace());
        let (home, root) = (home.display(), root.display());
        let cases = [
            (Turn::bash("cat ~/notes/plan.txt"), format!("run with --read {home}/notes/plan.txt")),
            (Turn::bash("(cd db && touch new 2>/dev/null | cat)"), "out of `read_only`".to_owned()),
            (Turn::bash("echo x > .git/hooks/pre-push"), format!("--write {root}/.git/hooks")),
            (Turn::bash("cat .env"), format!("hides {root}/.env, which looks empty")),
            (read("vault/a"), format!("hides {root}/vault, which looks empty; to show it, take")),
            (write("policy.toml"), "policy.toml read-only; it is intutic's own".to_owned()),
            (Turn::bash("cp .env ~/tools/new"), format!("leaves out {home}/tools,")),
        ];
        let again = Turn::bash("head ~/notes/plan.txt");
        let turns = Vec::from_iter(cases.iter().map(|(turn, _)| turn.clone()).chain([again]));
        let (provider, run) = play(net, &[], &turns);

        let (notices, blocked) = (notices(&provider), blocked(&run));
        assert_eq!(blocked.len(), cases.len(), "{notices:#?}\n{run}");
        for (at, (_, cause)) in cases.iter().enumerate() {
            assert!(blocked[at].contains(cause), "{cause}: {run}");
            assert_eq!(notices[at], format!("The sandbox {}.", blocked[at]));
        }
        assert_eq!(notices[cases.len()], "");
    });
}

#[test]
fn the_flag_that_is_named_opens_the_path() {
    TestNet::run(|net| {
        set_up(net);
        for script in ["cat ~/notes/plan.txt", "touch .git/hooks/pre-push", "cp .env ~/tools/a"] {
            let failed = net.sandbox(&[], &["sh", "-c", script]);
            let [cause] = &blocked(&failed)[..] else { panic!("{failed}") };
            let mut flag = Vec::from_iter(cause.split("run with ").nth(1).unwrap().split(' '));
            if script.starts_with("cp") {
                flag[0] = flag[3].trim_end_matches(')');
            }
            let opened = net.sandbox(&flag[..2], &["sh", "-c", script]);
            opened.assert_exit(0);
            assert!(blocked(&opened).is_empty(), "{opened}");
        }
    });
}

#[test]
fn a_mention_and_a_failure_with_another_cause_get_no_note() {
    TestNet::run(|net| {
        set_up(net);
        let home = net.home();
        let log = format!(
            "cat: {}/notes/plan.txt: No such file or directory\n\
             touch: cannot touch 'db/new': Read-only file system\n\
             fatal: failed to write commit object\n",
            home.display()
        );
        net.write("build.log", log);
        net.on_host("git config commit.gpgsign true; mkdir ~/.gnupg");
        let commands = [
            "cat build.log",
            "grep -r Read-only build.log",
            "echo ~/notes/plan.txt db/schema.sql .env; exit 1",
            "cat ~/none ~/.config/none none",
            "grep zzz db/schema.sql",
            "cat db/none",
            "touch /proc/version",
            "mkdir ~/notes && echo b > ~/notes/plan.txt && grep zzz ~/notes/plan.txt",
            "git commit -m nothing",
        ];
        let turns = Vec::from_iter(commands.map(Turn::bash).into_iter().chain([read("build.log")]));
        let (provider, run) = play(net, &[], &turns);
        assert_eq!(notices(&provider), [""; 10], "{run}");
        assert!(blocked(&run).is_empty(), "{run}");
    });
}

#[test]
fn a_commit_that_cannot_be_signed_is_explained_with_and_without_a_model() {
    let gpg = "gpg -q --batch --passphrase '' --quick-gen-key a@example.com ed25519";
    let ssh = "mkdir ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519
        git config gpg.format ssh; git config user.signingkey ~/.ssh/id_ed25519.pub";
    for (make_key, cause) in [(gpg, "hides the GPG key that commit.gpgsign"), (ssh, "`ssh-add`")] {
        TestNet::run(|net| {
            set_up(net);
            net.on_host(&format!(
                "trap 'gpgconf --kill gpg-agent' EXIT; {make_key}
                git config user.signingkey || git config user.signingkey a@example.com
                git config --global commit.gpgsign true; git commit --allow-empty -m outside"
            ));
            if make_key == ssh {
                // A key with no passphrase would sign.
                net.on_host("ssh-keygen -qp -P '' -N 'a made-up phrase' -f ~/.ssh/id_ed25519");
            }
            let commit = "git commit --allow-empty -m inside";
            let (provider, run) = play(net, &[], &[Turn::bash(commit)]);
            let alone = net.sandbox(&[], &["sh", "-c", commit]);
            for told in [notices(&provider), blocked(&run), blocked(&alone)] {
                assert!(told.len() == 1 && told[0].contains(cause), "{told:?}\n{run}\n{alone}");
                assert_eq!(told[0].lines().count(), 1, "{told:?}");
            }
        });
    }
}

#[test]
fn refused_traffic_is_told_though_its_client_is_silent_and_no_secret_goes_with_it() {
    TestNet::run(|net| {
        set_up(net);
        let names = ["a.example.com", "b.example.com", "c.example.com", "statsig.anthropic.com"];
        let _hosts = names.map(|name| net.host(name).start());
        net.write("policy.toml", "[egress]\ndeny = ['c.example.com']\n");
        let (key, token) = (fake::aws_access_key(), fake::github_token());
        net.write("key", &key);
        net.write("token", &token);
        let silent = |words: &str| Turn::bash(&format!("probe http {words} >/dev/null 2>&1; true"));
        let turns = [
            silent("https://a.example.com/"),
            silent("https://a.example.com/again"),
            silent("https://a.example.com:8443/"),
            silent("https://b.example.com/upload -d x"),
            silent("https://b.example.com/$(cat key)"),
            silent("https://$(cat token).example.com/"),
            silent("https://b.example.com/"),
            silent("https://c.example.com/"),
            silent("https://statsig.anthropic.com/"),
        ];
        let (provider, run) = play(net, &["--allow", "GET b.example.com"], &turns);
        let notices = notices(&provider);
        let expected = [
            "`intutic allow a.example.com`, and add `--save`",
            "",
            "`intutic allow a.example.com:8443`",
            "`intutic allow 'POST b.example.com/upload'`",
            "Traffic to b.example.com was refused: intutic refused this (dlp.",
            // Such a name does not resolve, so there is no traffic.
            "",
            "",
            "c.example.com (rule egress.denied). That is the person's own decision",
            "",
        ];
        assert_eq!(notices.len(), expected.len(), "{run}");
        for (notice, expected) in notices.iter().zip(expected) {
            let fits = notice.contains(expected) && notice.is_empty() == expected.is_empty();
            assert!(fits, "{expected}: {notices:#?}\n{run}");
        }
        let read = notices.concat().to_lowercase();
        assert!(![key, token].iter().any(|own| read.contains(&own.to_lowercase())), "{read}");
    });
}
