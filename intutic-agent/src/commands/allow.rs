//! `intutic allow`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, bail};
use clap::Args;
use intutic_egress::Rule;
use intutic_host::registry;
use intutic_sandbox::Channel;

use crate::config::{self, Change, Config, policy_to_save, this_workspace};
use crate::home::State;
use crate::home::run_socket::{Answer, connect, is_live};
use crate::support::terminal::{self, plain};
use crate::support::units::name;

#[derive(Args)]
pub(crate) struct AllowArguments {
    /// The hosts to allow, written as for `run --allow`
    #[arg(required = true, value_name = "RULE")]
    pub(crate) rules: Vec<Rule>,
    /// The run, as `intutic status` lists it [default: this workspace's live run]
    #[arg(long, value_name = "ID", value_parser = name)]
    pub(crate) session: Option<String>,
    /// Also add the rules to the project's policy, for later runs. No run need be live
    #[arg(long)]
    pub(crate) save: bool,
}

pub(crate) fn allow(AllowArguments { rules, session, save }: &AllowArguments) -> Result<u8> {
    // A run that could not add itself to the list of runs still has its socket.
    if let (Some(session), false) = (session, save) {
        return tell(session, rules).map(|()| 0);
    }
    let here = this_workspace()?;
    let mut live = live_runs()?;
    if let Some(session) = session {
        live.retain(|(own, _)| own == session);
    } else if live.iter().any(|(_, workspace)| *workspace == here) || *save && is_project(&here) {
        live.retain(|(_, workspace)| *workspace == here);
    }
    let sessions = Vec::from_iter(live.iter().map(|(session, _)| session.as_str()));
    let workspace = live.first().map_or(&here, |(_, workspace)| workspace);
    // A saved rule is for the project, and so for all of its runs.
    let is_one_project = *save && live.iter().all(|(_, other)| other == workspace);
    match (session, sessions.len()) {
        (Some(session), 0) => bail!(no_such_run(session)),
        (None, 0) if !save => {
            check_managed(&Config::read_in(&here, None, None, None), rules)?;
            bail!(
                "there is no live run; add --save to allow it from now on, or start one with \
                 `intutic run --allow RULE`"
            )
        }
        (None, 2..) if !is_one_project => {
            bail!("several runs are live; add --session and one of {}", sessions.join(", "))
        }
        _ => {}
    }
    if *save {
        save_rules(workspace, rules)?;
    }
    sessions.iter().try_for_each(|session| tell(session, rules))?;
    Ok(0)
}

fn check_managed(Config { managed, .. }: &Config, rules: &[Rule]) -> Result<()> {
    let objection = |rule| managed.egress.overrides(rule).or(managed.egress.admits(rule).err());
    rules.iter().find_map(objection).map_or(Ok(()), |cause| Err(Error::msg(cause)))
}

fn save_rules(workspace: &Path, rules: &[Rule]) -> Result<()> {
    let config = Config::read_in(workspace, None, None, None);
    check_managed(&config, rules)?;
    if let Some(rule) = rules.iter().find(|rule| config.access.deny.contains(rule)) {
        bail!(
            "a policy has {rule} under `deny`, which wins; remove it there, and run `intutic trust`"
        );
    }
    let mut has_untrusted_rest = false;
    for rule in rules {
        let saved = config::save(workspace, &Change::Allow(rule.clone()))?;
        terminal::print_lines(&[format!("saved {rule} in {}", saved.path.display())])?;
        has_untrusted_rest = saved.has_untrusted_rest;
    }
    if has_untrusted_rest {
        terminal::say(
            "that applies, but the file has more that is not trusted; read it and run \
             `intutic trust`",
        );
    }
    Ok(())
}

fn tell(session: &str, rules: &[Rule]) -> Result<()> {
    let stream = connect(session).with_context(|| no_such_run(session))?;
    let channel = Channel::<Vec<String>, Answer>::new(stream);
    channel.send(&rules.iter().map(Rule::to_string).collect())?;
    let answer = channel.receive().ok().flatten();
    answer
        .context("the run did not answer; if it is suspended, bring it back with `fg`")?
        .map_err(Error::msg)?;
    let lines = rules.iter().map(|rule| plain(&format!("allowed {rule} in {session}")) + "\n");
    terminal::print(&String::from_iter(lines))?;
    Ok(())
}

fn no_such_run(session: &str) -> String {
    format!("there is no live run {session:?} of yours; `intutic status` lists them")
}

/// The session and the workspace of each live run.
fn live_runs() -> Result<Vec<(String, PathBuf)>> {
    let shared = State::open()?.shared(None)?;
    let (runs, _) = registry::runs(shared.local()).map_err(Error::msg)?;
    let live = runs.into_iter().filter(|(session, _)| is_live(session));
    Ok(live.map(|(session, run)| (session, run.workspace.into())).collect())
}

/// A rule that is saved from a project's folder must never go to another project's run.
fn is_project(folder: &Path) -> bool {
    folder.join(".git").exists() || policy_to_save(folder).is_ok_and(|policy| policy.exists())
}
