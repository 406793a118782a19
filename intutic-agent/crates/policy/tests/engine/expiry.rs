//! What depends on the environment: its clock, a memory that cannot be read, and a panic.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use intutic_host::{Environment, Host, HostParts};
use intutic_policy::budget::Budget;
use intutic_policy::{Drift, Memory, Pin, Policy, Sop};
use serde_json::json;

use crate::driver::hosted;
use crate::{post, refusal, respond, send, send_as, step, user};

#[derive(Default)]
struct Damaged {
    now: AtomicU64,
}

impl Environment for Damaged {
    fn now(&self) -> u64 {
        self.now.load(Ordering::Relaxed)
    }

    fn recall(&self, _: &str) -> Result<Option<Memory>, String> {
        Err("the file is damaged".to_owned())
    }

    fn pin(&self, _: &str, _: &[Pin]) -> Vec<Drift> {
        panic!("the pins are damaged")
    }
}

fn keeping(store: &Arc<Damaged>) -> Arc<Host> {
    let sop = "---\nrequires_before: action:run_tests[ok] -> action:deploy\n---";
    let policy =
        Policy { sops: vec![Sop::parse("file", "Ship", sop).unwrap()], ..Policy::default() };
    hosted(policy, HostParts { environment: store.clone(), ..HostParts::default() })
}

#[test]
fn passed_tests_count_for_a_day() {
    let store = Arc::default();
    let (engine, tests) = (keeping(&store), json!({"command": "pytest"}));
    respond(&engine, "Bash", tests.clone());
    send(&engine, &[&[user("go")], &step(0, "Bash", tests, "1 passed in 1s")[..]].concat());
    let withheld = [24 * 3600 - 1, 24 * 3600].map(|now| {
        store.now.store(now, Ordering::Relaxed);
        respond(&engine, "Bash", json!({"command": "git push"})).1.tool_calls[0].is_withheld()
    });
    assert_eq!(withheld, [false, true]);
}

#[test]
fn a_conversation_whose_memory_cannot_be_read_is_refused() {
    let judgement = send_as(&keeping(&Arc::default()), &[("session-id", "s")], &[user("go")]);
    let refusal = refusal(&judgement);
    assert_eq!((refusal.status, refusal.code), (403, "GOVERNANCE_UNAVAILABLE"));
    assert!(refusal.message.contains("the file is damaged"));
}

#[test]
fn a_panic_while_judging_releases_the_reservation() {
    let mut budget = Budget::default();
    budget.caps.turns = Some(1);
    let parts = HostParts { environment: Arc::<Damaged>::default(), budget, ..Default::default() };
    let engine = hosted(Policy::default(), parts);
    let tools = json!([{"name": "lookup", "input_schema": {"type": "object"}}]);
    let body = json!({"model": "m", "messages": [user("go")], "tools": tools}).to_string();
    let judge = || post(&engine, "/v1/messages", &[], body.as_bytes());
    assert!(catch_unwind(AssertUnwindSafe(judge)).is_err());
    let turns = [(); 2].map(|()| send(&engine, &[user("go")]).reservation.is_some());
    assert_eq!(turns, [true, false]);
}
