//! `intutic approve`.

use anyhow::Result;
use clap::Args;
use intutic_host::approvals::{Answer, Approval, Lasting};

use crate::audit::approvals::{ApprovalStore, can_be_withdrawn, time_left};
use crate::config::POLICY_FILE;
use crate::home::trail;
use crate::support::terminal;

#[derive(Args)]
pub(crate) struct AnswerArguments {
    /// The approval's id, as `intutic approvals` lists it
    pub(crate) id: String,
    /// Give this answer every time in this project, and save it in the project's policy
    #[arg(long)]
    pub(crate) always: bool,
    /// Give a reason for the audit trail. If you deny, the agent is told it too
    #[arg(long, value_name = "TEXT", alias = "reason")]
    pub(crate) note: Option<String>,
    /// Print the result as a JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct ApproveArguments {
    #[command(flatten)]
    answer: AnswerArguments,
    /// Approve in the name of the second person who made this with `intutic countersign`
    #[arg(long, value_name = "HEX", conflicts_with = "always")]
    signature: Option<String>,
}

pub(crate) fn approve(
    ApproveArguments { answer: own, signature }: &ApproveArguments,
) -> Result<u8> {
    let actor = match signature {
        Some(signature) => ApprovalStore::open()?.attach_signature(&own.id, signature)?,
        None => trail::this_user(),
    };
    answer(own, (true, actor))
}

/// Stores the answer, and prints the result.
pub(super) fn answer(
    AnswerArguments { id, always, note, json }: &AnswerArguments,
    (is_approval, actor): (bool, String),
) -> Result<u8> {
    let lasting = if *always { Lasting::Always } else { Lasting::Once };
    let answer = Answer { is_approval, lasting, actor, note: note.clone() };
    let store = ApprovalStore::open()?;
    let was_granted = store.find(id.trim())?.is_some_and(|own| can_be_withdrawn(&own));
    let approval = store.resolve(id, answer)?;
    if *json {
        return terminal::print_json(&store.as_json(&approval, None));
    }
    let Approval { id, workspace, summary, .. } = &approval;
    let (done, when) = if is_approval { ("approved", "always") } else { ("denied", "never") };
    terminal::print_lines(&[match approval.line_to_save(is_approval).filter(|_| *always) {
        Some(line) => {
            format!("{done} {id}: `{line}` {when} passes, by {workspace}/{POLICY_FILE}")
        }
        None if is_approval => {
            format!("approved {id}: `{summary}` passes once, within {}", time_left(&approval))
        }
        None if was_granted => format!("denied {id}: `{summary}`; its approval is withdrawn"),
        None => format!("denied {id}: `{summary}`"),
    }])?;
    if can_be_withdrawn(&approval) && store.is_run_over(&approval) {
        terminal::say(format_args!(
            "its run is over, so this is for a later run; `intutic deny {id}` withdraws it"
        ));
    }
    Ok(0)
}
