//! Actions that are held for approval: what a person is asked, and what follows from the answer.

use std::path::Path;

use intutic_actions::{Place, quoted, record, spell_call, spell_process};
use intutic_egress::Rule;
use intutic_wire::Refusal;
use serde::{Deserialize, Serialize};

use super::{Answers, Question, standing};
use crate::calls::{Call, compact};
use crate::detectors::{PendingFinding, RawFinding};
use crate::engine::Engine;
use crate::finding::{Disposition, TAG};
use crate::id::Id;
use crate::rules::StandingAnswer;

/// The most of an action that a person is shown.
const DETAIL_BYTES: usize = 256 << 10;
/// Longer arguments are not parsed for a line, which would be too long anyway.
const SPELLED_BYTES: usize = 8 << 10;
/// Arguments that only describe a command. A model rewords them on each retry, so they are left out
/// of an approval's digest.
const COMMENTS: [&str; 2] = ["description", "justification"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalSubject {
    Call,
    Request,
    /// A request to a model.
    Turn,
}

/// An action that needs a person's approval. It contains no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApprovalRequest {
    /// A digest that is equal only for exactly the same action, held by the same rules.
    pub digest: String,
    pub subject: ApprovalSubject,
    /// The action as the log and the trail keep it.
    pub summary: String,
    /// The full text of the action, to show to the person.
    pub detail: String,
    pub rule: String,
    pub reason: String,
    pub canary: Vec<&'static str>,
    /// The whole action as one line, by which a standing answer knows it. It is `None` if no line
    /// would cover only this action.
    pub line: Option<String>,
    /// The policy's own answer: whether it approves, and its entry.
    pub standing: Option<(bool, StandingAnswer)>,
    /// The managed policy may be what holds the action, so a user can approve it only once.
    pub is_managed: bool,
    /// All the rules that hold the action.
    pub(super) rules: Vec<String>,
}

/// The status of an approval request. Each variant but `Unavailable` has the approval's id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ApprovalStatus {
    /// The approval was granted, and this action has now used it up.
    Granted(String),
    Pending(String, Approver),
    /// The approval was denied. The second field is the person's note.
    Denied(String, Option<String>),
    /// Nobody can be asked, for this cause.
    Unavailable(String),
}

/// Who can give an approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Approver {
    Owner,
    /// The managed policy forbids approving one's own agent.
    SecondPerson,
}

/// An HTTP request, as it is shown to a person for approval.
pub struct RequestDetails {
    /// A digest of everything that must be the same when the request is retried.
    pub digest: [u8; 32],
    pub summary: String,
    pub detail: String,
    /// The method and the URL, or a push's refs and repository: see [`ApprovalRequest::line`].
    pub line: Option<String>,
}

/// Why an HTTP request waits for a person, whatever its action is.
pub struct RequestHold {
    pub rule: &'static str,
    pub reason: String,
}

impl RequestHold {
    pub fn of_egress(rule: &Rule) -> Self {
        Self { rule: "egress.ask", reason: format!("the egress rule `{rule}` asks for approval") }
    }
}

impl ApprovalStatus {
    pub fn nobody() -> Self {
        Self::Unavailable("there is nobody to ask".to_owned())
    }

    pub fn id(&self) -> Option<&str> {
        match self {
            Self::Granted(id) | Self::Pending(id, _) | Self::Denied(id, _) => Some(id),
            Self::Unavailable(_) => None,
        }
    }

    pub(crate) fn is_granted(&self) -> bool {
        matches!(self, Self::Granted(_))
    }

    /// Returns the sentences that tell the agent and its user what they can do next.
    pub(crate) fn way_out(&self) -> String {
        match self {
            Self::Granted(_) => String::new(),
            Self::Pending(id, Approver::Owner) => format!(
                "It needs a person: once they have run `intutic approve {id}`, the very same \
                 action passes, once."
            ),
            Self::Pending(id, Approver::SecondPerson) => format!(
                "It needs a second person: once an approver has signed the output of `intutic \
                 approvals {id} --request` with `intutic countersign`, the very same action \
                 passes, once, in this run."
            ),
            Self::Denied(id, None) => format!("A person denied it (approval {id})."),
            Self::Denied(id, Some(note)) => {
                format!(
                    "A person denied it (approval {id}), and said: {}.",
                    note.trim_end_matches('.')
                )
            }
            Self::Unavailable(cause) => format!("It needs a person, and {cause}."),
        }
    }

    /// Returns the refusal for a held request. `opening` starts its message, with the rule and
    /// reason.
    pub(crate) fn refusal(&self, rule: &str, opening: &str) -> Refusal {
        let (status, code) = match self {
            Self::Pending(..) => (428, "policy_held"),
            Self::Denied(..) => (403, "policy_denied"),
            _ => (403, "policy_held"),
        };
        let refusal = Refusal::new(status, code, rule, format!("{opening}. {}", self.way_out()));
        Refusal { approval: self.id().map(str::to_owned), ..refusal }
    }
}

impl ApprovalRequest {
    pub(super) fn of_call(
        engine: &Engine,
        call: &Call,
        arguments: &str,
        folder: Option<&str>,
        holds: &[&RawFinding],
    ) -> Self {
        let mut place = engine.place.clone();
        place.folder = folder.map_or(place.folder, str::to_owned);
        let line = (arguments.len() <= SPELLED_BYTES)
            .then(|| spell_call(standing::tool_of(call), arguments, &place))
            .flatten();
        Self::of_exact_call(engine, call, arguments, folder, holds).spelled(
            engine,
            line.map(|line| standing::of_command(line, call)),
            holds,
        )
    }

    /// A request with no line, as for a call on its way to an MCP server, which does not name that
    /// server.
    pub(super) fn of_exact_call(
        engine: &Engine,
        call: &Call,
        arguments: &str,
        folder: Option<&str>,
        holds: &[&RawFinding],
    ) -> Self {
        let (folder, identifying_arguments) =
            (folder.unwrap_or(&engine.place.folder), identifying_arguments(call, arguments));
        let action =
            Id::of(&[folder.as_bytes(), call.name.as_bytes(), identifying_arguments.as_bytes()]);
        let detail = format!("{} in {folder}\n{}", call.name, readable(arguments));
        let mut summary = call.summary(&engine.scanner);
        // Only its arguments tell one call of such a tool from another.
        if summary == call.name {
            summary =
                record::command(&engine.scanner, &format!("{summary} {}", compact(arguments)));
        }
        let summary = placed(engine, summary, call.reading.folder.as_deref().unwrap_or(folder));
        let request = Self::new(engine, ApprovalSubject::Call, action, summary, &detail, holds);
        Self { canary: call.canary().to_vec(), ..request }
    }

    pub(super) fn of_process(
        engine: &Engine,
        call: &Call,
        (command, folder): (&[String], &str),
        holds: &[&RawFinding],
    ) -> Self {
        let action =
            command.iter().map(String::as_bytes).fold(Id::of(&[folder.as_bytes()]), Id::child);
        let words = Vec::from_iter(command.iter().map(|word| quoted(word))).join(" ");
        let detail = format!("a process in {folder}\ncommand: {}", words.replace('\n', "\n    "));
        let place = Place { folder: folder.to_owned(), ..engine.place.clone() };
        let line = spell_process(command, &place).map(|line| standing::of_command(line, call));
        let summary = placed(engine, call.summary(&engine.scanner), folder);
        Self::new(engine, ApprovalSubject::Call, action, summary, &detail, holds)
            .spelled(engine, line, holds)
    }

    pub(super) fn of_request(
        engine: &Engine,
        details: &RequestDetails,
        call: Option<&Call>,
        holds: &[&RawFinding],
    ) -> Self {
        let RequestDetails { digest, summary, detail, line } = details;
        let line = line.clone().map(|line| standing::of_request(line, call));
        let summary = record::command(&engine.scanner, summary);
        Self::new(engine, ApprovalSubject::Request, Id::of(&[digest]), summary, detail, holds)
            .spelled(engine, line, holds)
    }

    fn spelled(self, engine: &Engine, line: Option<String>, holds: &[&RawFinding]) -> Self {
        let line = line.and_then(|line| standing::checked(engine, line, holds));
        let standing = line.as_ref().and_then(|line| engine.policy().source.standing.find(line));
        Self { line, standing, ..self }
    }

    pub(super) fn of_turn(engine: &Engine, turn: Id, detail: &str, holds: &[&RawFinding]) -> Self {
        Self::new(
            engine,
            ApprovalSubject::Turn,
            turn,
            "the conversation's next turn".to_owned(),
            detail,
            holds,
        )
    }

    fn new(
        engine: &Engine,
        subject: ApprovalSubject,
        action: Id,
        summary: String,
        detail: &str,
        holds: &[&RawFinding],
    ) -> Self {
        let rules = Vec::from_iter(holds.iter().map(|hold| hold.rule.clone()));
        let role = engine.role.as_deref().unwrap_or_default().as_bytes();
        let digest = rules.iter().map(String::as_bytes).fold(action.child(role), Id::child);
        let reasons = Vec::from_iter(holds.iter().map(|hold| &*hold.reason));
        let mut shown = engine.scanner.scrub_and_cut(detail, DETAIL_BYTES);
        if detail.len() > DETAIL_BYTES {
            shown += &format!("\n[{} more bytes are not shown]", detail.len() - DETAIL_BYTES);
        }
        let managed_holds = engine.policy().source.standing.managed_holds;
        Self {
            line: None,
            standing: None,
            is_managed: managed_holds.include(subject == ApprovalSubject::Request),
            digest: hex::encode(digest.as_bytes()),
            summary,
            detail: shown,
            rule: rules.first().cloned().unwrap_or_default(),
            reason: engine.reportable(&reasons.join("; ")),
            canary: Vec::new(),
            subject,
            rules,
        }
    }
}

/// Adds where a command runs, unless that is the top of the workspace. The same command may deploy
/// to staging from one folder and to production from another.
fn placed(engine: &Engine, summary: String, folder: &str) -> String {
    let folder = Path::new(folder);
    match folder.strip_prefix(&engine.place.root).unwrap_or(folder).to_str() {
        None | Some("") => summary,
        Some(folder) => format!("{summary} (in {})", engine.reportable(folder)),
    }
}

/// Judges a request that is held for a person.
pub fn request_hold(
    engine: &Engine,
    RequestHold { rule, reason }: &RequestHold,
    details: &RequestDetails,
    answers: &Answers,
) -> Result<Result<(), Refusal>, Question> {
    let hold = RawFinding::new(Disposition::Ask, *rule, reason.clone(), "");
    match answers.approval_of(&[&hold]) {
        None => Err(Question::Approval(
            ApprovalRequest::of_request(engine, details, None, &[&hold]).into(),
        )),
        Some(ApprovalStatus::Granted(_)) => Ok(Ok(())),
        Some(approval) => Ok(Err(request_refusal(&hold, Some(&approval)))),
    }
}

/// Returns the refusal for a request that `finding` stops, other than a model request.
pub(super) fn request_refusal(finding: &RawFinding, approval: Option<&ApprovalStatus>) -> Refusal {
    refusal(&format!("{TAG} This request was not sent"), finding, approval)
}

/// Returns a refusal whose message starts with `what`, and goes on with the rule and the way out.
pub(super) fn refusal(
    what: &str,
    finding: &RawFinding,
    approval: Option<&ApprovalStatus>,
) -> Refusal {
    let RawFinding { rule, reason, advice, disposition, answer, .. } = finding;
    let opening = format!("{what} (rule {rule}): {reason}");
    if let Some(approval) = approval {
        return approval.refusal(rule, &opening);
    }
    let usual = if *disposition == Disposition::Ask { "policy_held" } else { "policy_denied" };
    let (status, code) = answer.unwrap_or((403, usual));
    Refusal::new(status, code, rule, format!("{opening}. {advice}"))
}

/// Returns the findings that stop a call, if there are some and an approval can clear them all.
pub(crate) fn holds(pending: &[PendingFinding]) -> Option<Vec<&RawFinding>> {
    let stopping = pending.iter().filter(|finding| finding.stops()).map(|finding| &finding.raw);
    let stopping = Vec::from_iter(stopping);
    let are_holds = stopping.iter().all(|raw| raw.disposition == Disposition::Ask);
    (are_holds && !stopping.is_empty()).then_some(stopping)
}

fn identifying_arguments(call: &Call, arguments: &str) -> String {
    let is_command = !call.reading.commands.is_empty();
    match serde_json::from_str::<serde_json::Map<_, _>>(arguments) {
        Ok(mut members) if is_command => {
            members.retain(|key, _| !COMMENTS.contains(&key.as_str()));
            compact(&serde_json::Value::Object(members).to_string())
        }
        _ => compact(arguments),
    }
}

/// Formats the arguments for a person. Multi-line values are indented, so that no line of one can
/// pose as another argument.
fn readable(arguments: &str) -> String {
    let Ok(members) = serde_json::from_str::<serde_json::Map<_, _>>(arguments) else {
        return arguments.to_owned();
    };
    let lines = members.iter().map(|(key, value)| {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let (key, gap) = (key.escape_debug(), if text.contains('\n') { "\n    " } else { " " });
        format!("{key}:{gap}{}", text.trim_end_matches('\n').replace('\n', "\n    "))
    });
    Vec::from_iter(lines).join("\n")
}
