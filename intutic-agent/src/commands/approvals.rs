//! `intutic approvals`.

use anyhow::{Result, ensure};
use clap::Args;
use intutic_evidence::event::ApprovalState;
use intutic_host::approvals::{Approval, Lasting, Unresolved};

use crate::audit::approvals::{ApprovalStore, can_be_withdrawn, time_left};
use crate::support::terminal::{self, counted};

/// How many lines of each action a list of approvals shows.
const LISTED_LINES: usize = 12;

#[derive(Args)]
pub(crate) struct ApprovalsArguments {
    /// Show only this approval, with its action in full
    pub(crate) id: Option<String>,
    /// List every answer that has not been used and has not expired, denials too
    #[arg(long)]
    pub(crate) all: bool,
    /// Print this approval as a request for a second person to sign with `intutic countersign`
    #[arg(long, requires = "id")]
    pub(crate) request: bool,
    /// Print them as a JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

pub(crate) fn list(
    ApprovalsArguments { id, all, request, json }: &ApprovalsArguments,
) -> Result<u8> {
    let store = ApprovalStore::open()?;
    if let Some(id) = id.as_ref().filter(|_| *request) {
        return terminal::print_json(&store.signing_request(id)?.1);
    }
    let mut listed = store.list()?;
    listed.retain(|(own, _)| match id {
        Some(id) => own.id == id.trim(),
        // Programs take each approval in the JSON for one that waits.
        None => *all || own.state == ApprovalState::Pending || !json && can_be_withdrawn(own),
    });
    if let Some(id) = id {
        ensure!(!listed.is_empty(), Unresolved::Unknown(id.clone()));
    }
    if *json {
        return terminal::print_json(&store.report(&listed));
    }
    let most = if id.is_some() { usize::MAX } else { LISTED_LINES };
    let mut lines =
        Vec::from_iter(listed.iter().flat_map(|(own, detail)| shown(&store, own, detail, most)));
    let pending = listed.iter().filter(|(own, _)| own.state == ApprovalState::Pending).count();
    lines.push(match pending {
        0 => "nothing is pending".to_owned(),
        _ => format!("{pending} pending; answer with `intutic approve ID` or `intutic deny ID`"),
    });
    terminal::print_lines(&lines)?;
    Ok(0)
}

fn shown(store: &ApprovalStore, approval: &Approval, detail: &str, most: usize) -> Vec<String> {
    let Approval { id, summary, rule, reason, canary, workspace, session, .. } = approval;
    let actor = approval.actor.as_deref().unwrap_or_default();
    let standing = match approval.state {
        ApprovalState::Pending => "pending".to_owned(),
        ApprovalState::Approved => format!("approved by {actor}"),
        ApprovalState::Denied => format!("denied by {actor}"),
    };
    let lasts = match approval.lasting {
        Lasting::Once => format!("for {} more", time_left(approval)),
        Lasting::Session => "for its session".to_owned(),
        Lasting::Always => "and saved in the policy".to_owned(),
    };
    let mut lines = vec![
        format!("{id}  {summary}"),
        format!("  {standing}, {lasts}"),
        format!("  rule     {rule}: {reason}"),
        format!("  session  {session} in {workspace}"),
    ];
    if store.is_run_over(approval) && approval.state != ApprovalState::Denied {
        lines.push("  its run is over, so an approval is for a later run there".to_owned());
    }
    lines.extend(can_be_withdrawn(approval).then(|| format!("  `intutic deny {id}` withdraws it")));
    lines.extend((!canary.is_empty()).then(|| format!("  canary   {}", canary.join(", "))));
    lines.extend(approval.line_to_save(true).map(|line| format!("  --always {line}")));
    let approvers = approval.approvers.iter().filter(|_| approval.state == ApprovalState::Pending);
    lines.extend(approvers.map(|own| format!("  locked   {}", own.instructions(id))));
    let detail = Vec::from_iter(detail.split_terminator('\n'));
    lines
        .extend(detail.iter().take(most).map(|line| format!("  | {}", line.replace('\t', "    "))));
    if detail.len() > most {
        let more = counted((detail.len() - most) as u64, "more line");
        lines.push(format!("  `intutic approvals {id}` shows {more}"));
    }
    lines.push(String::new());
    lines
}
