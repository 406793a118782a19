//! `[audit] upload` to a shared folder, and the queue behind it.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use intutic_evidence::{PublicKey, StartNotice};
use intutic_tests::processes::{children, signal};
use intutic_tests::{Finished, Process, Run, TestNet, wait_until};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::signal::Signal;

const WAITER: [&str; 3] = ["sh", "-c", "echo started; exec sleep 600"];

/// Names the folder in the user's own policy, and does not make it.
fn store(net: &TestNet) -> PathBuf {
    let folder = net.scratch().join("share/evidence");
    fs::create_dir_all(net.state()).unwrap();
    fs::write(net.state().join("policy.toml"), format!("[audit]\nupload = {folder:?}\n")).unwrap();
    folder
}

fn upload(net: &TestNet) -> Finished {
    Process::run(net.intutic().arg("upload"))
}

fn id(run: &Run) -> String {
    run.events()[0]["session"].as_str().unwrap().to_owned()
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names =
        Vec::from_iter(entries.map(|own| own.unwrap().file_name().display().to_string()));
    names.sort();
    names
}

fn stored(folder: &Path, session: &str, file: &str) -> Vec<u8> {
    fs::read(folder.join(format!("{session}.v1.{file}"))).unwrap()
}

#[test]
fn the_start_is_stored_while_the_agent_runs_and_the_folder_is_out_of_its_reach() {
    TestNet::run(|net| {
        let folder = store(net);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("earlier"), "another user's").unwrap();
        let (path, share) = (folder.to_str().unwrap(), folder.parent().unwrap().to_str().unwrap());
        let script = format!(
            "until [ -e go ]; do sleep 0.01; done; cat {path}/*; ls -A {path}; touch {path}/forged
             rm -rf {path}/*; mv {path} {path}.old; touch {share}/beside"
        );
        let flags = ["--write", share, "--write", path];
        let running = net.start_sandbox(&mut net.intutic(), &flags, &["sh", "-c", &script]);
        wait_until("the start notice", || names(&folder)[0].ends_with(".v1.start.json"));
        let moved = net.scratch().join("moved");
        fs::rename(&running.out, &moved).unwrap();
        net.write("go", "");
        let mut run = running.wait();
        run.out = moved;
        run.assert_exit(0);
        assert_eq!(run.stdout, "");
        upload(net).assert_exit(0);

        let session = id(&run);
        assert_eq!(names(&folder).len(), 4);
        assert_eq!(names(share.as_ref()), ["beside", "evidence"]);
        for file in ["events.jsonl", "attestation.json"] {
            assert_eq!(stored(&folder, &session, file), fs::read(run.out.join(file)).unwrap());
        }
        let keys = PublicKey::all_from_pem(&fs::read(net.public_key()).unwrap()).unwrap();
        let (notice, _) =
            StartNotice::open(&stored(&folder, &session, "start.json"), &keys).unwrap();
        assert_eq!(notice.run.session, session);
    });
}

#[test]
fn what_waits_outlasts_retention_and_a_deleted_out_folder_and_later_runs_send_it() {
    TestNet::run(|net| {
        let folder = store(net);
        let first = net.sandbox(&[], &["true"]);
        first.assert_exit(0);
        let (session, log) = (id(&first), fs::read(first.out.join("events.jsonl")).unwrap());
        fs::remove_dir_all(&first.out).unwrap();
        net.told(&["run", "--", "true"]);
        let left = upload(net);
        left.assert_exit(1);
        let backlog = |count| {
            format!(
                "{count} sessions waiting for {0}: cannot open the folder {0}",
                folder.display()
            )
        };
        assert!(left.stderr.contains(&backlog(2)), "{left}");

        net.on_host("touch -d '2 days ago' ~/.intutic/sessions/*/events.jsonl");
        net.write("short.toml", "audit.retention = '1d'");
        let third = net.sandbox(&["--policy", "short.toml"], &["true"]);
        assert_eq!(names(&net.state().join("sessions")), [""; 0]);
        assert!(third.stderr.contains(&format!("  upload    {}", backlog(3))), "{third}");
        let doctor = Process::run(net.intutic().arg("doctor"));
        doctor.assert_exit(0);
        assert!(
            doctor.stdout.contains(&format!("warn  upload          {}", backlog(3))),
            "{doctor}"
        );

        fs::create_dir_all(&folder).unwrap();
        let together = [(); 2].map(|()| net.start_sandbox(&mut net.intutic(), &[], &["true"]));
        together.into_iter().for_each(|running| running.wait().assert_exit(0));
        let is_sealed = |name: &&String| name.ends_with("attestation.json");
        wait_until("five sessions", || names(&folder).iter().filter(is_sealed).count() == 5);
        upload(net).assert_exit(0);
        assert_eq!(names(&folder).len(), 15);
        assert_eq!(stored(&folder, &session, "events.jsonl"), log);
    });
}

#[test]
fn a_run_that_is_killed_with_its_sender_is_stored_unsealed_even_past_its_retention() {
    TestNet::run(|net| {
        let folder = store(net);
        let run = Process::spawn(net.intutic().args(["run", "--"]).args(WAITER));
        run.wait_for_stdout("started");
        let words = |pid: &u32| fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap();
        let sender = children(run.id()).into_iter().find(|pid| words(pid).contains("\0send\0"));
        signal(sender.unwrap(), Signal::SIGKILL);
        run.signal(Signal::SIGKILL);
        run.wait();

        net.on_host("touch -d '2 days ago' ~/.intutic/sessions/*/events.jsonl");
        fs::write(net.state().join("policy.toml"), "audit.retention = '1d'").unwrap();
        net.sandbox(&[], &["true"]).assert_exit(0);
        fs::create_dir_all(&folder).unwrap();
        upload(net).assert_exit(0);
        let session = &names(&net.state().join("sessions"))[0];
        assert_eq!(
            names(&folder),
            ["events.jsonl", "start.json"].map(|own| format!("{session}.v1.{own}"))
        );
    });
}

#[test]
fn a_stored_file_is_never_replaced_and_holds_no_other_session_back() {
    TestNet::run(|net| {
        let folder = store(net);
        let (first, second) = (net.sandbox(&[], &["true"]), net.sandbox(&[], &["true"]));
        let (staged, taken) =
            (net.scratch().join("staged"), format!("{}.v1.events.jsonl", id(&first)));
        fs::create_dir_all(staged.join("evidence")).unwrap();
        fs::write(staged.join("evidence").join(&taken), "other bytes").unwrap();
        // An earlier attempt, whose answer was lost, has left this one.
        let same = staged.join(format!("evidence/{}.v1.events.jsonl", id(&second)));
        fs::copy(second.out.join("events.jsonl"), same).unwrap();
        fs::rename(staged, folder.parent().unwrap()).unwrap();

        let left = upload(net);
        left.assert_exit(1);
        assert!(left.stderr.contains("1 session waiting"), "{left}");
        assert!(left.stderr.contains(&format!("it holds a different {taken}")), "{left}");
        assert_eq!(fs::read(folder.join(&taken)).unwrap(), b"other bytes");
        assert_eq!(names(&folder).len(), 6);
        fs::remove_file(folder.join(&taken)).unwrap();
        upload(net).assert_exit(0);
        assert_eq!(
            fs::read(folder.join(taken)).unwrap(),
            fs::read(first.out.join("events.jsonl")).unwrap()
        );
    });
}

#[test]
fn an_untrusted_policy_gets_no_evidence_and_a_mistyped_store_can_be_rerouted() {
    TestNet::run(|net| {
        let (mistyped, other) = (store(net), net.scratch().join("other"));
        fs::create_dir(&other).unwrap();
        net.write(".intutic/policy.toml", format!("audit.upload = {other:?}"));
        let run = net.sandbox(&[], &["true"]);
        assert!(run.stderr.contains(&format!("widen (upload to {})", other.display())), "{run}");
        assert!(run.stderr.contains(&format!("waiting for {}", mistyped.display())), "{run}");
        assert_eq!(names(&other), [""; 0]);

        net.told(&["upload", "--reroute", "--policy", ".intutic/policy.toml"]);
        assert_eq!(names(&other).len(), 3);
    });
}

#[test]
fn a_store_that_cannot_be_kept_from_the_agent_stops_the_run() {
    TestNet::run(|net| {
        for (folder, cause) in
            [(net.scratch(), "a folder of its own"), ("here".as_ref(), "from / or ~")]
        {
            net.write("audit.toml", format!("audit.upload = {folder:?}"));
            let run = net.sandbox(&["--policy", "audit.toml"], &["true"]);
            run.assert_exit(125);
            assert!(run.stderr.contains(cause), "{run}");
        }
    });
}

#[test]
fn a_share_that_hangs_or_fails_does_not_keep_the_agent_from_starting() {
    TestNet::run(|net| {
        // `/tmp` is private in the sandbox anyway, so the share is mounted where the agent looks.
        let none = None::<&str>;
        mount(Some("tmpfs"), "/mnt", Some("tmpfs"), MsFlags::empty(), none).unwrap();
        fs::create_dir_all("/mnt/share/evidence").unwrap();
        net.write("audit.toml", "audit.upload = '/mnt/share/evidence'");
        // Nobody serves this file system, so every access waits until the device is closed.
        let device = File::options().read(true).write(true).open("/dev/fuse").unwrap();
        let options = format!("fd={},rootmode=40000,user_id=0,group_id=0", device.as_raw_fd());
        mount(Some("share"), "/mnt/share", Some("fuse"), MsFlags::empty(), Some(&*options))
            .unwrap();
        let run = || {
            let run = net.sandbox(&["--policy", "audit.toml"], &["ls", "-A", "/mnt"]);
            run.assert_exit(0);
            run.assert_attested("inspected");
            assert!(run.stdout.is_empty() && run.stderr.contains("all of /mnt is hidden"), "{run}");
            run
        };
        let hung = run();
        drop(device);
        let failed = run();

        umount2("/mnt/share", MntFlags::MNT_DETACH).unwrap();
        upload(net).assert_exit(0);
        for run in [hung, failed] {
            assert!(
                !stored("/mnt/share/evidence".as_ref(), &id(&run), "attestation.json").is_empty()
            );
        }
    });
}
