//! The managed policy, against each flag, file and command that a user has.

mod approvals;
mod hosts;
mod rules;
mod secrets;

use intutic_tests::{Asked, Finished, Shell, TestNet};

const FILE: &str = "/etc/intutic/policy.toml";

fn manage(net: &TestNet, policy: &str) {
    net.write_etc("intutic/policy.toml", policy, 0o644);
}

fn get(shell: &mut Shell<'_>, host: &str) -> Asked {
    Asked(shell.run(&format!("probe http https://{host}/")))
}

#[track_caller]
fn assert_fails(finished: &Finished, status: i32, says: &str) {
    assert!(finished.status.code() == Some(status) && finished.stderr.contains(says), "{finished}");
}

/// With these flags no run starts, because of this lock.
#[track_caller]
fn assert_locked(net: &TestNet, flags: &[&str], lock: &str) {
    assert_fails(
        &net.sandbox(flags, &["touch", "started"]),
        125,
        &format!("{FILE} locks `{lock}`"),
    );
    assert!(!net.workspace().join("started").exists());
}

/// The refusal names the managed file, and advises no flag.
#[track_caller]
fn assert_final(asked: &Asked, answer: &str) {
    asked.assert(answer).assert_says(FILE);
    assert!(!asked.0.contains("--allow"), "{asked}");
}
