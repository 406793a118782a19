//! The summary names what a run destroyed, and an undo destroys nothing more.

use intutic_tests::TestNet;

use crate::undo::{REPOSITORY, STATE, agent, intutic, row, session, way_back};

/// Makes an ignored folder that is too large to record and is not build output.
const DATA: &str = "echo data >>.git/info/exclude; mkdir data
    for n in $(seq 20); do truncate -s 9M data/$n; done; echo mine >data/notes; sleep 0.05";

#[test]
fn what_was_not_kept_and_has_only_been_moved_is_not_removed() {
    for (work, check) in [
        ("mv data moved", "grep mine moved/notes"),
        ("mv data/notes moved", "grep mine moved"),
        ("mkdir new; mv db.log new/db", "tail -c 5 new/db | grep mine"),
        ("mv db.log notes", "grep -x notes notes; tail -c 5 notes.set-aside-0 | grep mine"),
    ] {
        TestNet::run(|net| {
            net.on_host(&format!(
                "{REPOSITORY}; truncate -s 11M db.log; echo mine >>db.log; {DATA}"
            ));
            // The large files are emptied so that reading them takes no time.
            agent(
                net,
                &format!(
                    "{work}; find . -name '[0-9]*' -size 9M -exec truncate -s 0 {{}} +; touch made"
                ),
            );
            let undone = intutic(net, "undo --yes --force");
            undone.assert_exit(1);
            let checked = net.direct(&["sh", "-ec", &format!("{check}; test ! -e made")]);
            assert!(checked.status.success(), "{work}\n{undone}");
        });
    }
}

#[test]
fn what_may_be_a_copy_of_something_that_was_not_kept_goes_only_by_force() {
    for original in ["db.log", "data/1"] {
        TestNet::run(|net| {
            net.on_host(&format!("{REPOSITORY}; truncate -s 11M db.log; {DATA}"));
            agent(net, &format!("mkdir new; cp {original} new/copy; rm {original}; touch small"));
            let undone = intutic(net, "undo --yes");
            assert!(
                undone.stdout.contains("leave    new/: it may be all that is left"),
                "{undone}"
            );
            net.on_host("test -e new/copy -a ! -e small");
            intutic(net, "undo --yes --force").assert_exit(1);
            assert!(!net.workspace().join("new").exists());
        });
    }
}

#[test]
fn with_no_session_named_only_a_run_in_the_workspace_is_undone() {
    TestNet::run(|net| {
        net.on_host(REPOSITORY);
        let before = net.on_host(STATE);
        let id = session(&agent(net, "git reset -q --hard; rm notes"));
        net.sandbox(&["--isolate"], &["true"]).assert_exit(0);
        net.on_host("echo later >notes; intutic undo --yes c");
        let undone = intutic(net, "undo --yes");
        assert!(undone.stdout.contains(&format!(": intutic undo {id} --force)")), "{undone}");
        net.on_host("intutic undo --yes --force; intutic undo --yes");
        assert_eq!(net.on_host(STATE), before);
    });
}

#[test]
fn work_that_the_run_committed_is_destroyed_only_if_no_branch_has_it() {
    for (then, lost) in [
        ("git checkout -q -", &[][..]),
        ("echo other >notes; git commit -qam again", &[]),
        ("git rm -q notes; git commit -qm again; git checkout -q -; git gc -q", &[]),
        ("git checkout -q -; git branch -qD saved", &["uncommitted work: notes"]),
    ] {
        TestNet::run(|net| {
            net.on_host(&format!("{REPOSITORY}; git commit -qam mine"));
            let save = "git checkout -qb saved; git add notes; git commit -qm saved";
            let run = agent(net, &format!("{save}; {then}"));
            assert_eq!(row(&run, "destroyed"), lost, "{then}\n{run}");
        });
    }
}

#[test]
fn a_kept_file_that_became_too_large_comes_back() {
    TestNet::run(|net| {
        net.on_host(REPOSITORY);
        let run = agent(net, "truncate -s 0 .env; truncate -s 11M .env");
        assert_eq!(row(&run, "destroyed"), ["uncommitted work: .env"], "{run}");
        let undone = net.on_host("intutic undo --yes");
        assert!(undone.contains("now to .env.set-aside-0\n"), "{undone}");
        let both = "cat .env; stat -c %s .env.set-aside-0";
        assert_eq!(net.on_host(both), "SETTING=mine\n11534336\n");
        net.direct(&["sh", "-c", &way_back(&undone)]).assert_exit(1);
        assert_eq!(net.on_host(both), "SETTING=mine\n11534336\n");
    });
}

#[test]
fn head_stays_with_its_branch_and_its_index() {
    for (work, later, left) in [
        ("git branch feat", "git checkout -q feat", "branch feat: it is checked out"),
        (
            "git checkout -qb feat; git commit -qam agent",
            "echo later >>src/b; git commit -qam mine",
            "HEAD: its branch or its index is left",
        ),
    ] {
        TestNet::run(|net| {
            net.on_host(REPOSITORY);
            agent(net, work);
            let state =
                "git branch --show-current; git rev-parse HEAD; git diff --cached; git reflog feat";
            let (before, undone) =
                (net.on_host(&format!("{later}; {state}")), intutic(net, "undo --yes"));
            assert!(undone.status.code() == Some(1) && undone.stdout.contains(left), "{undone}");
            assert_eq!(net.on_host(state), before);
        });
    }
}

#[test]
fn the_summary_names_losses_in_a_nested_repository_in_the_index_and_in_a_large_folder() {
    TestNet::run(|net| {
        net.on_host(&format!(
            "{REPOSITORY}; {DATA}; git clone -q . lib; git -c protocol.file.allow=always submodule -q add $PWD/lib sub
            git commit -qam more; for own in lib sub; do echo mine | tee $own/notes >>$own/c; done
            echo staged >>src/b; git add src/b; git show HEAD:src/b >src/b"
        ));
        let run = agent(
            net,
            "for own in lib sub; do (cd $own; git reset -q --hard; git clean -qfd; rm src/a); done",
        );
        assert_eq!(
            row(&run, "destroyed"),
            ["uncommitted work: lib/c, lib/notes, sub/c, sub/notes"],
            "{run}"
        );
        let run = agent(net, "git reset -q --hard; rm data/*");
        assert_eq!(
            row(&run, "destroyed"),
            ["uncommitted work: the staged version of src/b"],
            "{run}"
        );
        assert_eq!(row(&run, "not kept"), ["too large to undo: data/ (changed)"], "{run}");
    });
}

#[test]
fn what_lies_among_gits_objects_and_is_none_is_shown_and_undone() {
    TestNet::run(|net| {
        net.on_host(REPOSITORY);
        let names = [".git/objects/info/alternates", ".git/objects/pack/multi-pack-index"];
        agent(net, &format!("echo /missing | tee {}", names.join(" ")));
        let listed = names.map(|name| format!("added   {name}\n")).concat();
        assert_eq!(net.on_host("intutic diff --names"), listed);
        net.on_host("intutic undo --yes");
        assert!(names.iter().all(|name| !net.workspace().join(name).exists()));
    });
}

#[test]
fn a_setuid_file_comes_back_with_its_owner_or_without_that_bit() {
    TestNet::run(|net| {
        net.on_host("echo one >own; chmod 4755 own");
        // Only root can give a file away.
        let is_root = net
            .direct(&["sh", "-c", "cp own other; chown 1234:1234 other && chmod 6755 other"])
            .status
            .success();
        let state = "stat -c '%n %a %u %g' own other";
        let before = net.on_host(state);
        agent(net, "rm -f own other");
        net.on_host("intutic undo --yes");
        assert_eq!(net.on_host(state), before);
        if is_root {
            agent(net, "rm -f other");
            net.on_host("setpriv --bounding-set -chown --inh-caps -chown intutic undo --yes");
            assert_eq!(net.on_host("stat -c '%a %u' other"), "755 0\n");
        }
    });
}

#[test]
fn the_size_cap_drops_destroyed_work_last_and_says_what_it_dropped() {
    TestNet::run(|net| {
        net.write("notes", "mine");
        let policy = net.write("../policy.toml", "[snapshots]\nmax_size = '4M'");
        let run = |script: &str| {
            net.sandbox(&["--policy", policy.to_str().unwrap()], &["sh", "-ec", script])
        };
        let destructive = session(&run("rm notes"));
        let runs = [(); 5].map(|()| run("head -c 1M /dev/urandom >changing"));
        let said = runs.iter().flat_map(|run| run.stderr.lines());
        let said = String::from_iter(said.filter(|line| line.contains("can no longer be undone")));
        assert!(said.contains(&session(&runs[0])) && !said.contains(&destructive), "{said}");
        net.on_host(&format!("intutic undo --yes {destructive}; grep mine notes"));
    });
}
