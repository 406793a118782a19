//! `intutic kill`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;
use intutic_host::registry::{self, Kill};

use crate::config::{Sharing, sharing_of};
use crate::home::State;
use crate::support::terminal::{self, counted};

#[derive(Args)]
pub(crate) struct KillArguments {
    /// A session or a graph, as `intutic status` lists it
    pub(crate) id: String,
    /// Also reach the runs on other machines, through the Valkey that this policy file names
    #[arg(long, value_name = "FILE")]
    pub(crate) policy: Option<PathBuf>,
}

pub(crate) fn kill(KillArguments { id, policy }: &KillArguments) -> Result<u8> {
    let sharing = policy.as_deref().map(sharing_of).transpose()?;
    let state = State::open()?;
    let shared = state.shared(sharing.as_ref().map(Sharing::settings).transpose()?)?;
    let kill = Kill { id: id.trim().to_owned(), uid: nix::unistd::getuid().as_raw() };
    let mut reached = std::collections::BTreeSet::new();
    // This machine's store comes first, so that its runs are ended even if Valkey is unreachable.
    for records in [shared.local()].into_iter().chain(shared.remote()) {
        let named = registry::runs(records).and_then(|(runs, _)| {
            let named = runs
                .into_iter()
                .filter(|(own, run)| *own == kill.id || run.graph.as_ref() == Some(&kill.id));
            let named = Vec::from_iter(named.map(|(session, _)| session));
            if !named.is_empty() {
                registry::kill(records, &kill)?;
                state.folder.count_kill();
            }
            Ok(named)
        });
        match named {
            Ok(named) => reached.extend(named),
            Err(cause) => {
                bail!("{cause}; {} on this machine ended", counted(reached.len() as u64, "run"))
            }
        }
    }
    ensure!(
        !reached.is_empty(),
        "there is no live run or graph {id:?}; `intutic status` lists them"
    );
    let lines = reached.iter().map(|session| format!("killed {session}"));
    terminal::print_lines(&Vec::from_iter(lines))?;
    Ok(0)
}
