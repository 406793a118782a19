use intutic_dlp::Scanner;
use intutic_evidence::{PublicKey, SigningKey};
use intutic_policy::judge::{Answers, Question, RequestDetails, RequestHold, request_hold};
use intutic_policy::{Engine, ManagedHolds, Policy};
use intutic_store::{Key, Sqlite};
use serde_json::{Value, json};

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
        let asker =
            Asker { workspace: "/work".into(), session: session.into(), expiry, approvers: None };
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

#[test]
fn an_owner_who_edits_the_store_gets_no_approval() {
    let new_key = || SigningKey::from_pem(SigningKey::generate_pem().unwrap().as_bytes()).unwrap();
    let (reviewer, owner) = (new_key(), new_key());
    let listed = |key: &SigningKey| {
        let entry = key.public_key().to_signers_entry("reviewer").unwrap();
        PublicKey::all_from_signers(entry.as_bytes()).unwrap()
    };
    let approvers = Approvers::new("managed", &listed(&reviewer), ("dev-1", &owner.public_key()));
    let (workspace, session, expiry) = ("/work".into(), "live".into(), Duration::from_hours(1));
    let asker = Asker { workspace, session, expiry, approvers: Some(approvers) };
    let (store, asked) = (Store::new(), Asked::default());
    let [mild, grave] =
        ["mild", "grave"].map(|own| request(own, own.len() as u8, ManagedHolds::Nothing));
    let ask = |request| take(&store.records, request, &asker, &asked).unwrap();
    let sign = |approval: &Approval, request: &ApprovalRequest, key| {
        SigningRequest::of(approval, &request.detail).unwrap().sign(key)
    };
    // Replaces all that is stored by `approval`, marked as approved and with these other fields.
    let forge = |approval: &Approval, fields: Value| {
        let mut forged = json!(approval);
        forged.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        (forged["state"], forged["actor"]) = (json!("approved"), json!("someone"));
        let key = Key { name: "approvals".to_owned(), lifetime: None };
        let records: &dyn Records = &store.records;
        records.change_one(key, |all: &mut Vec<Value>, _| *all = vec![forged.clone()]).unwrap();
    };
    let assert_pending = |request| assert_eq!(ask(request).0.state, ApprovalState::Pending);

    for fields in [json!({}), json!({"approvers": null}), json!({"lasting": "session"})] {
        forge(&ask(&grave).0, fields);
        assert_pending(&grave);
    }
    let held = ask(&grave).0;
    let own = Approvers::new("managed", &listed(&owner), ("dev-1", &reviewer.public_key()));
    forge(&held, json!({"approvers": own, "signature": sign(&held, &grave, &owner)}));
    assert_pending(&grave);

    let (other, held) = (json!(ask(&grave).0), ask(&mild).0);
    forge(&held, json!({"digest": other["digest"], "signature": sign(&held, &mild, &reviewer)}));
    assert_pending(&grave);

    let held = ask(&grave).0;
    let signed = json!({"signature": sign(&held, &grave, &reviewer)});
    forge(&held, signed.clone());
    let (Approval { id: approval_id, state, actor, summary, rule, reason, .. }, countersignature) =
        ask(&grave);
    assert_eq!((state, actor.as_deref()), (ApprovalState::Approved, Some("reviewer")));
    forge(&held, signed);
    assert_pending(&grave);

    let logged =
        event::Approval { approval_id, state, actor, summary, rule, reason, countersignature };
    assert!(logged.is_countersigned("live", &listed(&reviewer)));
    assert!(!logged.is_countersigned("other", &listed(&reviewer)));
    assert!(!logged.is_countersigned("live", &listed(&owner)));
    let reworded = event::Approval { summary: "other".to_owned(), ..logged };
    assert!(!reworded.is_countersigned("live", &listed(&reviewer)));
}
