//! `intutic note`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;

use crate::audit::{note, sessions};
use crate::home::State;
use crate::support::terminal;

#[derive(Args)]
#[command(
    after_help = "To attach it to HEAD:\n  intutic note | git notes --ref intutic append -F -"
)]
pub(crate) struct NoteArguments {
    /// Each session's id, the start or end of one, or an --out folder [default: this workspace's
    /// latest]
    #[arg(value_name = "SESSION")]
    pub(crate) sessions: Vec<PathBuf>,
}

pub(crate) fn note(NoteArguments { sessions }: &NoteArguments) -> Result<u8> {
    let state = State::of_a_person()?;
    let line = |name: Option<&Path>| {
        let folder = sessions::find(&state, name)?;
        let sealed = intutic_evidence::claimed(&folder).map_err(anyhow::Error::from);
        sealed
            .and_then(|_| note::pack(&folder))
            .with_context(|| format!("cannot make a note of {}", folder.display()))
    };
    let text = match &sessions[..] {
        [] => line(None)?,
        named => named.iter().map(|name| line(Some(name))).collect::<Result<_>>()?,
    };
    terminal::print(&text)?;
    Ok(0)
}
