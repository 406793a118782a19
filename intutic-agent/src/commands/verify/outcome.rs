//! What `verify` found, as text and as JSON.

use intutic_actions::command_line;
use intutic_evidence::{Grade, Predicate};
use serde::Serialize;
use serde_json::{Value, json};

use crate::audit::test_results;
use crate::support::terminal::counted;

#[derive(Default)]
pub(super) struct Outcome {
    /// The sessions whose signature and log are valid, oldest first.
    pub(super) sessions: Vec<CheckedSession>,
    pub(super) failure: Option<String>,
    /// How many commits `--produced` names, and those of them that no session covers.
    pub(super) commits: usize,
    pub(super) uncovered: Vec<Uncovered>,
}

#[derive(Serialize)]
pub(super) struct CheckedSession {
    pub(super) predicate: Predicate,
    pub(super) signer: Option<String>,
    /// The commits that it covers, oldest first.
    pub(super) commits: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Uncovered {
    pub(super) commit: String,
    pub(super) subject: String,
    pub(super) cause: String,
}

impl Outcome {
    pub(super) fn failed(cause: String) -> Self {
        Self { failure: Some(cause), ..Self::default() }
    }

    pub(super) fn json(&self) -> Value {
        let last = self.sessions.last();
        let mut report = json!({
            "valid": self.failure.is_none(),
            "grade": self.lowest_grade(),
            "signer": last.map(|own| &own.signer),
            "error": self.failure,
            "predicate": last.map(|own| &own.predicate),
        });
        if self.commits > 0 {
            report["sessions"] = json!(self.sessions);
            report["uncovered"] = json!(self.uncovered);
        }
        report
    }

    /// What is printed if the evidence is verified. The first line ends with the grade.
    pub(super) fn lines(&self) -> Vec<String> {
        let total = self.lowest_grade().filter(|_| self.commits > 0).map(|grade| {
            let sessions = counted(self.sessions.len() as u64, "session");
            let commits = counted(self.commits as u64, "commit");
            format!("verified: {sessions} produced {commits}, grade {grade}")
        });
        total.into_iter().chain(self.sessions.iter().flat_map(CheckedSession::lines)).collect()
    }

    fn lowest_grade(&self) -> Option<Grade> {
        self.sessions.iter().map(|own| own.predicate.grade).min()
    }
}

impl CheckedSession {
    pub(super) fn short_commits(&self) -> Vec<String> {
        self.commits.iter().map(|id| format!("{id:.12}")).collect()
    }

    fn lines(&self) -> Vec<String> {
        let Self { predicate: predicate @ Predicate { grade, run, ledgers, .. }, signer, .. } =
            self;
        let records = counted(predicate.records, "record");
        let mut lines = vec![format!("verified: session {}, grade {grade}", run.session)];
        lines.extend(predicate.traffic.task.iter().map(|task| format!("  task     {task}")));
        lines.push(format!(
            "  command  {} (exit {})",
            command_line(&run.command),
            predicate.exit_status
        ));
        lines.push(format!("  log      {records}, from {:.0}", predicate.started));
        lines.extend(signer.iter().map(|name| format!("  signer   {name}")));
        lines.extend(self.short_commits().iter().map(|id| format!("  produced {id}")));
        for (witness, totals) in [("kernel", ledgers.kernel), ("proxy", ledgers.proxy)] {
            let (flows, sent) = (counted(totals.flows, "flow"), counted(totals.bytes_sent, "byte"));
            lines.push(format!("  {witness:<8} {flows}, {sent} from the agent"));
        }
        lines
            .extend(test_results::lines(predicate).iter().map(|test| format!("  test     {test}")));
        lines.extend(predicate.reasons.iter().map(|reason| format!("  because  {reason}")));
        lines
    }
}
