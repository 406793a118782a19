//! `intutic trust`.

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;

use crate::config::{Config, ProjectPolicy, quotable};
use crate::home::trail::Entry;
use crate::home::{State, Trust};
use crate::support::terminal;

const REPORT_VERSION: u32 = 1;

#[derive(Args)]
pub(crate) struct TrustArguments {
    /// Stop trusting this project's policy, in all of its worktrees
    #[arg(long)]
    pub(crate) revoke: bool,
    /// List every policy that is trusted
    #[arg(long, conflicts_with = "revoke")]
    pub(crate) list: bool,
    /// Print the list as a JSON object
    #[arg(long, requires = "list")]
    pub(crate) json: bool,
}

pub(crate) fn trust(TrustArguments { revoke, list, json }: &TrustArguments) -> Result<u8> {
    let state = State::open()?;
    let lines = match (list, revoke) {
        (true, _) => {
            let Trust { policies, suspects, .. } = state.trust()?;
            if *json {
                let report =
                    json!({"version": REPORT_VERSION, "policies": policies, "suspects": suspects});
                return terminal::print_json(&report);
            }
            Vec::from_iter(policies.iter().map(|(path, sha256)| format!("{sha256:.12}  {path}")))
        }
        (_, true) => take_back(&state)?,
        _ => grant(&state)?,
    };
    terminal::print_lines(&lines)?;
    Ok(0)
}

/// Trusts the project's policies. The files are read only once, so the recorded digest is that of
/// the same text whose effects are printed.
fn grant(state: &State) -> Result<Vec<String>> {
    let config = Config::load(None, None, None)?;
    let (policies, mut lines) = (config.project_policies(), Vec::new());
    state.change_trust(|trust| {
        trust.enter(&config.workspace);
        for policy in &policies {
            let ProjectPolicy { path, name, sha256, text, .. } = policy;
            let (heading, details) = match trust.last_text(path) {
                _ if trust.accepts(path, sha256) => (", as before", Vec::new()),
                Some(last) => match policy.changes_since(last) {
                    changes if changes.is_empty() => ("; no setting has changed", changes),
                    changes => (", with these changes:", changes),
                },
                None if policy.widened.is_empty() => ("", Vec::new()),
                None => (", which permits:", policy.widened.clone()),
            };
            lines.push(format!("trusted {name} ({sha256:.12}){heading}"));
            lines.extend(details.iter().map(|line| format!("  {}", quotable(line))));
            trust.grant(path, text);
            trust.forget_removed_worktrees(path);
        }
        let cleared =
            config.rule_folders().filter(|folder| trust.suspects.remove(&Trust::key(folder)));
        lines.extend(cleared.map(|folder| format!("trusted the SOPs in {}", folder.display())));
    })?;
    ensure!(!lines.is_empty(), "there is no .intutic/policy.toml here; `intutic init` writes one");
    let reason = Vec::from_iter(lines[1..].iter().map(|line| line.trim())).join("; ");
    state.trail(&config.workspace).append(&Entry::policy_update(
        "trust",
        lines[0].clone(),
        reason,
    ))?;
    Ok(lines)
}

fn take_back(state: &State) -> Result<Vec<String>> {
    let config = Config::read(None, None, None)?;
    let revoked = state.change_trust(|trust| {
        trust.enter(&config.workspace);
        let paths = config.rule_folders().map(|folder| folder.join("policy.toml"));
        Vec::from_iter(paths.flat_map(|path| trust.revoke(&path)))
    })?;
    ensure!(
        !revoked.is_empty(),
        "no policy is trusted here; `intutic trust --list` shows those that are"
    );
    let lines = Vec::from_iter(revoked.iter().map(|path| format!("no longer trusted: {path}")));
    let entry = Entry::policy_update("trust", lines.join("; "), "it was revoked".to_owned());
    state.trail(&config.workspace).append(&entry)?;
    Ok(lines)
}
