//! What judging needs from outside the engine, and the answers that the host has gathered.
//!
//! A step returns a [`Lookup`] or a [`Question`] as its error. It is then safe to run that step
//! again: nothing is counted twice.

use std::collections::HashMap;
use std::sync::Arc;

use intutic_actions::Branches;

use super::{ApprovalRequest, ApprovalStatus, Symptoms};
use crate::detectors::RawFinding;
use crate::id::Id;
use crate::rules::{Answer, CustomRule};
use crate::session::{Memory, Session};

/// Something that must be read before a conversation's history can be judged.
pub enum Lookup {
    /// The memory that an earlier run saved under this name.
    Memory(String),
    /// The git branches of the repository that this folder is in.
    Branches(String),
    /// The causes of these symptoms, which the host tells the model. They are asked for only once.
    Causes(Symptoms),
}

/// The results of one request's lookups.
#[derive(Default)]
pub struct Lookups {
    pub memories: HashMap<String, Option<Memory>>,
    pub branches: HashMap<String, Branches>,
}

impl Lookups {
    pub(super) fn memory(&self, name: Id) -> Result<Option<&Memory>, Lookup> {
        let name = hex::encode(name.as_bytes());
        self.memories.get(&name).map(Option::as_ref).ok_or(Lookup::Memory(name))
    }

    pub(super) fn branches(&self, folder: &str) -> Result<&Branches, Lookup> {
        self.branches.get(folder).ok_or_else(|| Lookup::Branches(folder.to_owned()))
    }

    /// Loads the memory saved under `name` into `session`, unless it is already loaded.
    pub(super) fn resume(&self, session: &mut Session, name: Id) -> Result<(), Lookup> {
        if !session.knows_conversation(name) {
            session.resume(name, self.memory(name)?.cloned());
        }
        Ok(())
    }
}

/// Something that a custom rule or a person must answer before a verdict can be given.
pub enum Question {
    Rule(RuleCase),
    Approval(Box<ApprovalRequest>),
}

/// One evaluation of a custom rule. The fields are those of a [`crate::rules::Case`].
pub struct RuleCase {
    pub rule: Arc<dyn CustomRule>,
    pub context: Vec<u8>,
    pub arguments: Vec<String>,
    pub folder: String,
    pub(super) key: Id,
}

/// The answers to the questions about one request or one call.
pub struct Answers {
    /// The current time, in seconds since 1970.
    pub(super) now: u64,
    /// Whether the records of the kernel and the proxy agree so far that nothing bypassed the
    /// proxy.
    pub(super) is_attested: bool,
    rules: HashMap<Id, Answer>,
    approval: Option<(Vec<String>, ApprovalStatus)>,
}

impl Answers {
    pub fn new(now: u64, is_attested: bool) -> Self {
        Self { now, is_attested, rules: HashMap::new(), approval: None }
    }

    pub fn note_rule(&mut self, case: &RuleCase, answer: Answer) {
        self.rules.insert(case.key, answer);
    }

    pub fn note_approval(&mut self, request: ApprovalRequest, status: ApprovalStatus) {
        self.approval = Some((request.rules, status));
    }

    pub(super) fn of_rule(&self, key: Id) -> Option<Answer> {
        self.rules.get(&key).cloned()
    }

    /// Returns the approval's status only if it was asked for exactly the rules in `holds`.
    pub(super) fn approval_of(&self, holds: &[&RawFinding]) -> Option<ApprovalStatus> {
        let (rules, status) = self.approval.as_ref()?;
        rules.iter().eq(holds.iter().map(|hold| &hold.rule)).then(|| status.clone())
    }
}
