//! Reading the sessions of a shared folder with `--from`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use intutic_tests::listed::{Listed, wait_until_indexable};
use intutic_tests::stored::{Signer, Template};
use intutic_tests::{Process, TestNet};
use nix::fcntl::AT_FDCWD;
use nix::sys::fanotify::{EventFFlags, Fanotify, InitFlags, MarkFlags, MaskFlags};
use nix::sys::stat::Mode;
use serde_json::{Value, json};

use crate::sessions::overwrite;

/// A store with two signers, whose sessions were each refused one host.
struct Share<'net> {
    net: &'net TestNet,
    folder: PathBuf,
    template: Template,
    signers: [Signer; 2],
}

impl<'net> Share<'net> {
    fn new(net: &'net TestNet) -> Self {
        let run = net.sandbox(&[], &["probe", "http", "https://drop.example.com/"]);
        let (folder, signers) = (net.scratch().join("share"), ["dev-1", "dev-2"].map(Signer::new));
        fs::create_dir(&folder).unwrap();
        net.write("signers", signers[0].entry() + &signers[1].entry());
        Self { net, folder, template: Template::of(&run), signers }
    }

    fn add(&self, number: usize) -> String {
        self.template.store(&self.folder, number, &self.signers[0], &[])
    }

    fn object(&self, id: &str, name: &str) -> PathBuf {
        self.folder.join(format!("{id}.v1.{name}"))
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut command = self.net.intutic();
        command.args(words).args(["--signers", "signers", "--from"]).arg(&self.folder);
        command
    }

    fn listed(&self, flags: &[&str]) -> Listed {
        Listed::by(self.command(&["sessions"]).args(flags))
    }

    fn shown(&self, id: &str) -> String {
        let shown = Process::run(&mut self.command(&["show", id]));
        shown.assert_exit(0);
        shown.stdout
    }
}

const PARTS: [&str; 3] = ["start.json", "events.jsonl", "attestation.json"];

#[test]
fn a_run_s_upload_to_a_shared_folder_is_listed_and_shown_with_its_signer() {
    TestNet::run(|net| {
        let share = Share::new(net);
        net.write("policy.toml", format!("[audit]\nupload = '{}'", share.folder.display()));
        let run =
            net.sandbox(&["--policy", "policy.toml"], &["probe", "http", "https://x.example.com/"]);
        net.told(&["upload"]);
        let (own, other) = (run.predicate()["session"].as_str().unwrap().to_owned(), share.add(1));
        net.write("signers", net.told(&["key", "--name", "ci"]) + &share.signers[0].entry());

        assert_eq!(share.listed(&["--host", "x.example.com"]).ids(), [&own]);
        assert_eq!(share.listed(&["--user", "dev-1", "--finding", "egress"]).ids(), [&other]);
        let table = Process::run(&mut share.command(&["sessions", "--user", "ci"])).stdout;
        let cells = Vec::from_iter(table.lines().nth(1).unwrap().split_whitespace());
        assert_eq!(
            [cells[0], cells[3], cells[4], cells[5]],
            [&own, "inspected", "root", "ci"],
            "{table}"
        );
        let shown = share.shown(&own[own.len() - 8..]);
        for part in
            ["verified, grade inspected, signed by ci", "root on ", "[denied] x.example.com"]
        {
            assert!(shown.contains(part), "no {part} in {shown}");
        }
    });
}

#[test]
fn each_kind_of_tampering_with_a_store_shows_whether_or_not_it_was_indexed() {
    TestNet::run(|net| {
        let share = Share::new(net);
        let (intact, stranger) = (share.add(0), Signer::new("stranger"));
        let remove = |id: &str, parts: &[&str]| {
            parts.iter().for_each(|part| fs::remove_file(share.object(id, part)).unwrap());
        };
        let copy = |id: &str, parts: &[&str]| {
            let copy = |part| fs::copy(share.object(&intact, part), share.object(id, part));
            parts.iter().for_each(|part| _ = copy(part).unwrap());
        };
        let seal_again = |id: &str, signer: &Signer| {
            let notice = fs::read(share.object(id, PARTS[0])).unwrap();
            let number = usize::from_str_radix(&id[id.len() - 8..], 16).unwrap();
            share.template.store(&share.folder, number, signer, &[("drop.", "docs.")]);
            fs::write(share.object(id, PARTS[0]), notice).unwrap();
        };
        let log = |id: &str| share.object(id, PARTS[1]);
        type Change<'a> = &'a dyn Fn(&str);
        let changes: [(Change, &str, &str); 10] = [
            (&|id| overwrite(&log(id), "drop.", "docs."), "damaged", "hash chain"),
            (&|id| remove(id, &PARTS[1..2]), "damaged", "events.jsonl is missing"),
            (&|id| remove(id, &PARTS[1..]), "missing", "attestation"),
            (&|id| remove(id, &PARTS[2..]), "missing", "attestation"),
            (&|id| copy(id, &PARTS[1..]), "damaged", &intact),
            (&|id| copy(id, &PARTS), "damaged", &intact),
            (&|id| fs::write(share.object(id, PARTS[0]), "{}").unwrap(), "damaged", "start notice"),
            (&|id| seal_again(id, &share.signers[1]), "damaged", "another signer"),
            (&|id| seal_again(id, &stranger), "damaged", "another signer"),
            (
                &|id| {
                    remove(id, &PARTS[1..2]);
                    nix::unistd::mkfifo(&log(id), Mode::S_IRWXU).unwrap();
                },
                "unreadable",
                "not a regular file",
            ),
        ];
        let ids = Vec::from_iter((1..=changes.len()).map(|number| share.add(number)));
        let [deleted, replaced, forged] = [20, 21, 22].map(|number| share.add(number));
        wait_until_indexable(&share.folder);
        assert_eq!(share.listed(&["--grade", "inspected"]).0["total"], ids.len() + 4);

        changes.iter().zip(&ids).for_each(|((change, ..), id)| change(id));
        remove(&deleted, &PARTS);
        seal_again(&replaced, &share.signers[0]);
        share.template.store(&share.folder, 22, &stranger, &[("drop.", "docs.")]);
        let check = |all: &Listed| {
            for ((_, integrity, cause), id) in changes.iter().zip(&ids) {
                all.assert_unverified(id, integrity, cause);
                let shown = share.shown(id);
                assert!(shown.contains("NOT verified") && shown.contains(cause), "{shown}");
            }
            assert_eq!(all.row(&intact)["integrity"], "verified");
        };
        // Only the index can tell these three. It also remembers the host that they were refused.
        let found = share.listed(&["--host", "drop.example.com"]);
        found.assert_unverified(&deleted, "missing", "deleted from the store");
        found.assert_unverified(&replaced, "damaged", "replaced");
        found.assert_unverified(&forged, "damaged", "replaced");
        assert!(share.shown(&deleted).contains("deleted from the store"));
        check(&share.listed(&[]));
        assert_eq!(
            share.listed(&["--host", "other.example.com"]).unsearched().len(),
            ids.len() + 3
        );

        fs::remove_dir_all(net.state().join("index")).unwrap();
        // The attestation still names the host that was edited out of the log.
        share.listed(&["--host", "drop.example.com"]).row(&ids[0]);
        assert!(share.listed(&["--host", "docs.example.com"]).unsearched().contains(&&*ids[0]));
        check(&share.listed(&[]));
    });
}

#[test]
fn the_index_saves_reading_but_follows_the_signers_file_and_is_rebuilt_if_damaged() {
    TestNet::run(|net| {
        let share = Share::new(net);
        let (first, [one, two]) = (share.add(1), &share.signers);
        let second = share.template.store(&share.folder, 2, two, &[]);
        wait_until_indexable(&share.folder);
        let flags = InitFlags::FAN_NONBLOCK | InitFlags::FAN_CLOEXEC;
        let watch = Fanotify::init(flags, EventFFlags::O_RDONLY | EventFFlags::O_CLOEXEC).unwrap();
        let opens = MaskFlags::FAN_OPEN | MaskFlags::FAN_EVENT_ON_CHILD;
        watch.mark(MarkFlags::FAN_MARK_ADD, opens, AT_FDCWD, Some(&share.folder)).unwrap();
        // Each session's signer, and how many objects were opened to find that.
        let query = |signers: String| {
            net.write("signers", signers);
            let listed = share.listed(&[]);
            let opened = watch.read_events().map_or(0, |events| events.len());
            let of = |id| json!([listed.row(id)["integrity"], listed.row(id)["signer"]]);
            json!([of(&first), of(&second), opened])
        };
        let both = || one.entry() + &two.entry();
        let verified = |name| json!(["verified", name]);
        assert_eq!(query(both()), json!([verified("dev-1"), verified("dev-2"), 6]));
        assert_eq!(query(both()), json!([verified("dev-1"), verified("dev-2"), 0]));
        assert_eq!(query(one.entry()), json!([verified("dev-1"), ["unknown_signer", null], 3]));
        let renamed = both().replace("dev-2 ", "ci ");
        assert_eq!(query(renamed), json!([verified("dev-1"), verified("ci"), 3]));

        let index =
            fs::read_dir(net.state().join("index")).unwrap().next().unwrap().unwrap().path();
        let whole = fs::read(&index).unwrap();
        let mut of_another_version = whole.clone();
        of_another_version[63] += 1;
        for damaged in
            [b"not a database".repeat(99), whole[..whole.len() / 2].to_vec(), of_another_version]
        {
            fs::write(&index, damaged).unwrap();
            assert_eq!(query(both()), json!([verified("dev-1"), verified("dev-2"), 6]));
            assert_eq!(query(both())[2], 0);
        }
    });
}

#[test]
fn a_stranger_s_claims_neither_hide_a_session_nor_spoil_the_table() {
    TestNet::run(|net| {
        let share = Share::new(net);
        let user = format!(r#""user":"\u001b[2J{}""#, "x".repeat(70_000));
        let claims = [(r#""user":"root""#, &*user), (r#""time":"20"#, r#""time":"19"#)];
        let id = share.template.store(&share.folder, 1, &Signer::new("stranger"), &claims);
        share.listed(&["--since", "1h"]).assert_unverified(&id, "unknown_signer", "none of the");
        let table = Process::run(&mut share.command(&["sessions"]));
        table.assert_exit(0);
        assert!(
            table.stdout.contains("unknown signer") && !table.stdout.contains('\x1b'),
            "{table}"
        );
        assert!(table.stdout.lines().all(|line| line.len() < 300), "{table}");
    });
}

#[test]
fn foreign_files_in_a_store_are_skipped_and_a_wrong_store_is_an_error() {
    TestNet::run(|net| {
        let share = Share::new(net);
        let (id, linked) = (share.add(1), share.add(2));
        for name in ["notes.txt", "\x1b[2J.v1.start.json", "..v1.events.jsonl", "a b.v1.start.json"]
        {
            fs::write(share.folder.join(name), "x").unwrap();
        }
        symlink(&share.folder, share.folder.join("loop")).unwrap();
        let outside = net.scratch().join("log");
        fs::rename(share.object(&linked, PARTS[1]), &outside).unwrap();
        symlink(&outside, share.object(&linked, PARTS[1])).unwrap();
        let all = share.listed(&[]);
        assert!(all.0["total"] == 2 && all.row(&id)["integrity"] == "verified", "{all}");
        all.assert_unverified(&linked, "unreadable", "events.jsonl");

        for (words, cause) in
            [(&["show", "../log"][..], "no such session"), (&["tail"], "use `intutic show --from`")]
        {
            let done = Process::run(&mut share.command(words));
            assert!(done.status.code() == Some(2) && done.stderr.contains(cause), "{done}");
        }
        let absent = net.tell(&["sessions", "--from", "absent", "--signers", "signers"]);
        absent.assert_exit(2);
        assert!(absent.stderr.contains("cannot read the evidence store absent"), "{absent}");
    });
}

#[test]
fn a_killed_run_s_log_is_searched_and_a_log_that_nobody_signed_for_is_not() {
    TestNet::run(|net| {
        let share = Share::new(net);
        let (killed, bare) = (share.add(1), share.add(2));
        for (id, part) in [(&killed, PARTS[2]), (&bare, PARTS[2]), (&bare, PARTS[0])] {
            fs::remove_file(share.object(id, part)).unwrap();
        }
        share.listed(&[]).assert_unverified(&bare, "unknown_signer", "only a log");
        let found = Process::run(&mut share.command(&["search", "--json", "drop.example.com"]));
        let found: Value = serde_json::from_str(&found.stdout).unwrap();
        let quoted = found["unverified"].as_array().unwrap();
        assert!(!quoted.is_empty() && quoted.iter().all(|own| own["session"] == killed), "{found}");
        assert_eq!(found["grounded"], false);
    });
}

#[test]
fn two_signers_of_one_session_are_told_apart_by_keys_that_have_no_name() {
    TestNet::run(|net| {
        let share = Share::new(net);
        let (intact, resealed) = (share.add(1), share.add(2));
        let notice = fs::read(share.object(&resealed, PARTS[0])).unwrap();
        share.template.store(&share.folder, 2, &share.signers[1], &[]);
        fs::write(share.object(&resealed, PARTS[0]), notice).unwrap();
        net.write("keys.pem", share.signers[0].pem() + &share.signers[1].pem());
        let flags = ["sessions", "--key", "keys.pem", "--from"];
        let listed = Listed::by(net.intutic().args(flags).arg(&share.folder));
        assert_eq!(listed.row(&intact)["integrity"], "verified");
        listed.assert_unverified(&resealed, "damaged", "another signer");
    });
}

#[test]
fn a_row_of_the_index_that_cannot_be_read_still_shows_a_deletion() {
    TestNet::run(|net| {
        let share = Share::new(net);
        let id = share.add(1);
        assert_eq!(share.listed(&[]).row(&id)["integrity"], "verified");
        let index = fs::read_dir(net.state().join("index")).unwrap().next().unwrap().unwrap();
        let index = rusqlite::Connection::open(index.path()).unwrap();
        assert_eq!(index.execute("UPDATE sessions SET brief = '[]'", []), Ok(1));
        PARTS.iter().for_each(|part| fs::remove_file(share.object(&id, part)).unwrap());
        share.listed(&[]).assert_unverified(&id, "missing", "deleted from the store");
    });
}

#[test]
fn a_stored_session_can_be_held_to_the_requirements_of_verify() {
    TestNet::run(|net| {
        let share = Share::new(net);
        let empty = Process::run(&mut share.command(&["sessions"]));
        assert!(empty.stdout.contains("holds no session at all"), "{empty}");
        let (id, copied) = (share.add(1), share.add(2));
        let other = Process::run(&mut share.command(&["sessions", "--user", "dev1"]));
        assert_eq!(other.stdout, "no session matches, out of 2\n");

        let verify = |words: &[&str]| Process::run(share.command(&["verify"]).args(words));
        let verified = verify(&[&id[id.len() - 8..]]);
        assert!(verified.stdout.starts_with(&format!("verified: session {id}")), "{verified}");
        verify(&[&id, "--fail-on", "egress"]).assert_exit(1);
        verify(&["ffffffff"]).assert_exit(2);
        for part in PARTS {
            fs::copy(share.object(&id, part), share.object(&copied, part)).unwrap();
        }
        let swapped = verify(&[&copied]);
        swapped.assert_exit(1);
        assert!(swapped.stderr.contains(&id), "{swapped}");
    });
}
