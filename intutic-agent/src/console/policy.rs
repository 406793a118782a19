//! A workspace's command gate, as the console shows and sets it.

use std::path::Path;

use http::StatusCode;
use intutic_policy::Autonomy;
use serde_json::{Value, json};

use super::Problem;
use crate::audit::REPORT_VERSION;
use crate::config::{Config, quotable};
use crate::home::State;
use crate::home::trail::Entry;

pub(super) fn read(workspace: &Path) -> Value {
    let config = Config::read_in(workspace, None, None, None);
    let gate = config.gate();
    let shown = |texts: Vec<String>| Vec::from_iter(texts.iter().map(|text| quotable(text)));
    json!({
        "version": REPORT_VERSION,
        "workspace": workspace.to_string_lossy(),
        "autonomy": gate.autonomy(),
        "chosen": config.chosen,
        "of_files": config.gate_of_files().autonomy(),
        "ceiling": gate.ceiling,
        "allow_exec": gate.exec_denied_by.is_none(),
        "exec_denied_by": gate.exec_denied_by,
        "allow": shown(gate.allow.iter().map(ToString::to_string).collect()),
        "deny": shown(gate.denied_names()),
        "protected": shown(gate.protected_names()),
        "ask": shown(config.access.ask.iter().map(ToString::to_string).collect()),
        "caps": gate.caps,
        "max_timeout_seconds": gate.max_timeout.as_secs(),
        "files": shown(config.file_names()),
        "notes": shown([config.errors().map(ToString::to_string).collect(), config.notes.clone()].concat()),
    })
}

/// Sets the workspace's autonomy mode. `None` leaves it to the policy files again.
pub(super) fn set(
    state: &State,
    workspace: &Path,
    mode: Option<Autonomy>,
    actor: &str,
) -> Result<Value, Problem> {
    let config = Config::read_in(workspace, None, None, None);
    if let Some(ceiling) = config.gate().ceiling.filter(|ceiling| mode > Some(*ceiling)) {
        let cause =
            format!("a policy file holds this workspace to {ceiling}; change that file first");
        return Err(Problem::new(StatusCode::CONFLICT, cause));
    }
    let name = |mode: Option<Autonomy>| mode.map_or("off", Autonomy::as_str);
    let (before, after) =
        (config.gate().autonomy(), config.gate_of_files().set_to(mode).autonomy());
    let summary =
        format!("autonomy {}{}", name(after), mode.map_or(", as the files have it", |_| ""));
    let entry =
        Entry::policy_update("commands.autonomy", summary, format!("it was {}", name(before)));
    let entry = Entry { actor: actor.to_owned(), ..entry };
    state.trail(workspace).announce(entry, || state.choose(workspace, mode, actor))?;
    Ok(read(workspace))
}
