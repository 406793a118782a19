//! `intutic approve`.

use anyhow::Result;
use clap::Args;
use intutic_host::approvals::{Answer, Approval};

use crate::audit::approvals::{ApprovalStore, as_json, time_left};
use crate::home::trail;
use crate::support::terminal;

#[derive(Args)]
pub(crate) struct AnswerArguments {
    /// The approval's id, as `intutic approvals` lists it
    pub(crate) id: String,
    /// Give a reason for the audit trail. If you deny, the agent is told it too
    #[arg(long, value_name = "TEXT", alias = "reason")]
    pub(crate) note: Option<String>,
    /// Print the result as a JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

pub(crate) fn approve(arguments: &AnswerArguments) -> Result<u8> {
    answer(arguments, true, |approval @ Approval { id, summary, .. }| {
        format!("approved {id}: `{summary}` passes once, within {}", time_left(approval))
    })
}

/// Stores the answer, and prints the result as JSON or as the line that `describe` makes.
pub(super) fn answer(
    AnswerArguments { id, note, json }: &AnswerArguments,
    is_approval: bool,
    describe: fn(&Approval) -> String,
) -> Result<u8> {
    let answer = Answer { is_approval, actor: trail::this_user(), note: note.clone() };
    let approval = ApprovalStore::open()?.resolve(id, answer)?;
    if *json {
        return terminal::print_json(&as_json(&approval, None));
    }
    terminal::print_lines(&[describe(&approval)])?;
    Ok(0)
}
