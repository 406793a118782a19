use intutic_dlp::Scanner;
use intutic_policy::judge::{Answers, Question, RequestDetails, RequestHold, request_hold};
use intutic_policy::{Engine, ManagedHolds, Policy};
use intutic_store::Sqlite;

use super::*;
use crate::folder::StateFolder;

struct Store {
    records: Sqlite,
    folder: tempfile::TempDir,
}

/// A held POST to `path`. Requests with another `body` differ in their digests alone.
fn request(path: &str, body: u8, managed_holds: ManagedHolds) -> ApprovalRequest {
    let mut policy = Policy::default();
    policy.standing.managed_holds = managed_holds;
    let engine = Engine::new(Scanner::new().into(), policy, None, intutic_wire::Limits::default());
    let line = format!("POST https://example.com/{path}");
    let (summary, detail) = (line.clone(), line.clone());
    let details = RequestDetails { digest: [body; 32], summary, detail, line: Some(line) };
    let hold = RequestHold::of_egress(&"example.com".parse().unwrap());
    match request_hold(&engine, &hold, &details, &Answers::new(0, true)) {
        Err(Question::Approval(request)) => *request,
        _ => panic!("it was not held"),
    }
}

impl Store {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let Ok(records) = Sqlite::open(&folder.path().join("state")) else { panic!("no store") };
        Self { records, folder }
    }

    fn take(&self, request: &ApprovalRequest, session: &str) -> Approval {
        let expiry = Duration::from_hours(1);
        let asker = Asker { workspace: "/work".into(), session: session.into(), expiry };
        records::take(&self.records, request, &asker).unwrap()
    }

    fn answer(&self, id: &str, is_approval: bool, lasting: Lasting) -> Result<(), String> {
        let answer = Answer { is_approval, lasting, actor: "user".into(), note: None };
        let state = StateFolder(self.folder.path().to_owned());
        let resolved = resolve(&state, &self.records, id, &answer, |_| Ok(()));
        resolved.map(drop).map_err(|error| error.to_string())
    }
}

#[test]
fn an_answer_for_the_session_covers_that_action_until_the_run_that_asked_ends() {
    use ApprovalState::{Approved, Denied, Pending};
    for (is_approval, answered) in [(true, Approved), (false, Denied)] {
        let store = Store::new();
        let state = |path, body, session| {
            store.take(&request(path, body, ManagedHolds::Nothing), session).state
        };
        // The run that asks again is not the one that asked first.
        let id = store.take(&request("a", 0, ManagedHolds::Nothing), "earlier").id;
        records::leave(&store.records, "earlier").unwrap();
        assert!(
            store.answer(&id, is_approval, Lasting::Session).unwrap_err().contains("has ended")
        );
        assert_eq!(state("a", 0, "live"), Pending);

        store.answer(&id, is_approval, Lasting::Session).unwrap();
        assert_eq!([0, 0, 1].map(|body| state("a", body, "live")), [answered; 3]);
        assert_eq!([state("ab", 2, "live"), state("a", 3, "other")], [Pending; 2]);
        records::leave(&store.records, "live").unwrap();
        assert_eq!(state("a", 0, "live"), Pending);
    }
}

#[test]
fn an_approval_for_the_session_can_be_withdrawn() {
    let (store, request) = (Store::new(), request("a", 0, ManagedHolds::Nothing));
    let id = store.take(&request, "live").id;
    store.answer(&id, true, Lasting::Session).unwrap();
    assert_eq!(store.take(&request, "live").state, ApprovalState::Approved);
    store.answer(&id, false, Lasting::Once).unwrap();
    assert_eq!(store.take(&request, "live").state, ApprovalState::Denied);
}

#[test]
fn what_the_managed_policy_holds_is_approved_only_once_but_can_be_denied_for_good() {
    let store = Store::new();
    let held = store.take(&request("a", 0, ManagedHolds::Requests), "live");
    assert_eq!(held.line_to_save(true), None);
    assert_eq!(held.line_to_save(false), Some("POST https://example.com/a"));
    for lasting in [Lasting::Session, Lasting::Always] {
        assert!(store.answer(&held.id, true, lasting).unwrap_err().contains("managed policy"));
    }
    store.answer(&held.id, true, Lasting::Once).unwrap();
}
