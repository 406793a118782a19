//! Several users send their sessions to a real S3 server, and a reviewer searches them.

use std::fs;
use std::os::unix::fs::chown;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use intutic_tests::listed::Listed;
use intutic_tests::stored::{Signer, Template};
use intutic_tests::{Finished, Process, S3Server, TestNet, fake, wait_until};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::sudo::{BINARIES, UID, add_user};

const NAMES: [&str; 3] = ["dev-1", "dev-2", "ci"];

/// A user of the machine, with a home, a signing key and a repository of their own.
struct User<'net> {
    net: &'net TestNet,
    name: &'static str,
    uid: u32,
    home: PathBuf,
}

impl<'net> User<'net> {
    fn add_all(net: &'net TestNet) -> [Self; 3] {
        add_user(net, &format!("ALL ALL=(root) NOPASSWD: {BINARIES}/intutic supervise *"));
        let users: [Self; 3] = std::array::from_fn(|at| {
            let home = net.scratch().join(NAMES[at]);
            Self { net, name: NAMES[at], uid: UID + 1 + at as u32, home }
        });
        let (mut passwd, mut shadow) = ("root:x:0:0::/root:/bin/sh\n".to_owned(), String::new());
        for Self { name, uid, home, .. } in &users {
            passwd += &format!("{name}:x:{uid}:{uid}::{}:/bin/sh\n", home.display());
            shadow += &format!("{name}:*:19000::::::\n");
            for folder in [home.clone(), home.join("app")] {
                fs::create_dir(&folder).unwrap();
                chown(folder, Some(*uid), Some(*uid)).unwrap();
            }
        }
        net.write_etc("passwd", &passwd, 0o644);
        net.write_etc("shadow", &shadow, 0o600);
        users
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut command = self.net.command(format!("{BINARIES}/inside"));
        command.env("PATH", format!("{BINARIES}:/usr/local/bin:/usr/bin:/bin"));
        command.env("HOME", &self.home).env_remove("INTUTIC_HOME").envs(S3Server::writer());
        command.current_dir(self.home.join("app"));
        command.args(["launch", "--user", &self.uid.to_string(), "--"]).args(words);
        command
    }

    #[track_caller]
    fn told(&self, words: &[&str]) -> String {
        let done = Process::run(&mut self.command(words));
        done.assert_exit(0);
        done.stdout
    }

    /// Runs a line of shell in a sandbox that may reach docs.example.com, and gives the session's id.
    fn run(&self, line: &str) -> String {
        let line = format!("{line}; true");
        self.told(&["intutic", "run", "--allow", "docs.example.com", "--", "sh", "-c", &line]);
        self.latest()
    }

    fn latest(&self) -> String {
        Listed::by(&mut self.command(&["intutic", "sessions"])).ids()[0].to_owned()
    }
}

/// A command of the reviewer, whose key may only read.
fn review(net: &TestNet, location: &str, words: &[&str]) -> Command {
    let mut command = net.intutic();
    command.envs(S3Server::reader()).args(words).args(["--signers", "signers", "--from", location]);
    command
}

#[track_caller]
fn assert_unreachable(done: &Finished, cause: &str) {
    let says = |text| done.stderr.contains(text);
    assert!(says("cannot read the evidence store s3://") && says(cause), "{done}");
    done.assert_exit(2);
}

#[test]
fn three_users_sessions_arrive_through_an_outage_and_a_kill_and_are_found() {
    TestNet::run(|net| {
        let (mut s3, _host) = (net.seaweedfs(), net.host("docs.example.com").start());
        let (users, location) = (User::add_all(net), s3.location());
        net.write_etc("intutic/policy.toml", &s3.policy(), 0o644);
        let remotes = ["git@git.example.com:team/app.git", "https://git.example.com/team/app"];
        for (user, remote) in users.iter().zip(remotes) {
            user.told(&["sh", "-c", "git init -q && git remote add origin $0", remote]);
        }
        let key = |user: &User| user.told(&["intutic", "key", "--name", user.name]);
        net.write("signers", String::from_iter(users.iter().map(key)));
        let listed = |flags: &[&str]| Listed::by(review(net, &location, &["sessions"]).args(flags));
        let has =
            |s3: &S3Server, id: &str, part: &str| s3.names().contains(&format!("{id}.v1.{part}"));
        let [one, two, ci] = &users;

        let reader = one.run("probe http https://docs.example.com/");
        let mut agent = ci.command(&["intutic", "run", "--", "sh", "-c", "echo up; exec cat"]);
        let agent = Process::spawn(agent.stdin(Stdio::piped()));
        agent.wait_for_stdout("up");
        let killed = ci.latest();
        wait_until("the start notice", || has(&s3, &killed, "start.json"));
        wait_until("the first session", || has(&s3, &reader, "attestation.json"));
        agent.signal(Signal::SIGKILL);
        agent.wait();

        s3.stop();
        let leaker =
            two.run(&format!("probe http https://docs.example.com/ -d {}", fake::github_token()));
        let stray = ci.run("probe http https://drop.example.com/");
        assert_unreachable(&Process::run(&mut review(net, &location, &["sessions"])), "refused");
        s3.start();
        // Nobody asks for the upload: each user's next run sends what is waiting.
        let later = [two.run("true"), ci.run("true")];
        for id in [&leaker, &stray, &later[0], &later[1]] {
            wait_until("the sessions of the outage", || has(&s3, id, "attestation.json"));
        }

        let all = listed(&[]);
        assert_eq!(
            all.ids(),
            [&later[1], &later[0], &stray, &leaker, &killed, &reader],
            "{:#?}",
            s3.names()
        );
        for (id, name) in [(&reader, "dev-1"), (&leaker, "dev-2"), (&stray, "ci")] {
            let row = ["integrity", "grade", "user", "signer"].map(|key| &all.row(id)[key]);
            assert_eq!(json!(row), json!(["verified", "inspected", name, name]));
        }
        all.assert_unverified(&killed, "missing", "no sealed session");
        assert_eq!(all.row(&killed)["signer"], "ci");
        for (flags, expected) in [
            (["--host", "docs.example.com"], vec![&leaker, &reader]),
            (["--host", "drop.example.com"], vec![&stray]),
            (["--finding", "dlp"], vec![&leaker]),
            (["--finding", "egress"], vec![&stray]),
            (["--user", "dev-2"], vec![&later[0], &leaker]),
            (["--repo", "ssh://git@git.example.com/team/app"], vec![&later[0], &leaker, &reader]),
        ] {
            let found = listed(&flags);
            assert_eq!(found.ids(), expected, "{flags:?}");
            assert_eq!(found.unsearched(), [&killed], "{flags:?}");
        }
        let shown = Process::run(&mut review(net, &location, &["show", &stray])).stdout;
        assert!(
            shown.contains("signed by ci") && shown.contains("[denied] drop.example.com"),
            "{shown}"
        );

        // Whoever administers the bucket can change it, but not unseen.
        let log = format!("{stray}.v1.events.jsonl");
        s3.put(&log, String::from_utf8(s3.get(&log)).unwrap().replace("drop.", "docs."));
        s3.delete(&format!("{leaker}.v1.attestation.json"));
        for name in s3.names().iter().filter(|name| name.starts_with(&reader)) {
            s3.delete(name);
        }
        listed(&["--host", "drop.example.com"]).assert_unverified(&stray, "damaged", "hash chain");
        listed(&["--finding", "dlp"]).assert_unverified(&leaker, "missing", "was deleted");
        listed(&["--user", "dev-1"]).assert_unverified(
            &reader,
            "missing",
            "deleted from the store",
        );
    });
}

#[test]
fn a_bucket_of_many_pages_and_odd_names_is_listed_whole() {
    const SESSIONS: usize = 700;
    TestNet::run(|net| {
        let (s3, signer) = (net.seaweedfs(), Signer::new("dev-1"));
        let (template, folder) =
            (Template::of(&net.sandbox(&[], &["true"])), net.scratch().join("new"));
        net.write("signers", signer.entry());
        let upload = |numbers: &mut dyn Iterator<Item = usize>| {
            fs::create_dir(&folder).unwrap();
            let ids = Vec::from_iter(numbers.map(|n| template.store(&folder, n, &signer, &[])));
            s3.put_all(&folder);
            fs::remove_dir_all(&folder).unwrap();
            ids
        };
        let ids = upload(&mut (0..SESSIONS).map(|n| 2 * n));
        // The client library refuses a name with a control character, and its whole page with it.
        for name in
            [&format!("{}%09.v1.start.json", ids[500]), "9/nested.v1.start.json", "notes.txt"]
        {
            s3.put(name, "x");
        }
        let verified = || {
            let flags = ["sessions", "--grade", "inspected", "--limit", "0"];
            let listed = Listed::by(&mut review(net, &s3.location(), &flags));
            assert!(listed.unsearched().is_empty(), "{listed}");
            listed.0["total"].clone()
        };
        assert_eq!(verified(), SESSIONS);
        // With an index, the bucket is listed in several ranges at once. One now overflows its page.
        upload(&mut (300..350).map(|n| 2 * n + 1));
        assert_eq!(verified(), SESSIONS + 50);

        let mut sessions = review(net, &s3.location(), &["sessions"]);
        assert_unreachable(&Process::run(sessions.envs(S3Server::writer())), "AccessDenied");
        s3.signal(Signal::SIGSTOP);
        assert_unreachable(&Process::run(&mut sessions), "did not answer");
    });
}
