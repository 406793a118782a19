//! `intutic report`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;

use crate::audit::session::Named;
use crate::audit::source::SessionSource;
use crate::console::page;
use crate::home::State;
use crate::support::terminal;

#[derive(Args)]
pub(crate) struct ReportArguments {
    #[command(flatten)]
    pub(crate) named: Named,
    /// Write it here, or with - to standard output [default: intutic-<id>.html]
    #[arg(long, short, value_name = "FILE", alias = "output")]
    pub(crate) out: Option<PathBuf>,
}

pub(crate) fn report(ReportArguments { named, out }: &ReportArguments) -> Result<u8> {
    let source = SessionSource::open(&State::of_a_person()?, &named.source)?;
    let session = source.find(named.session.as_deref())?;
    let page = page(&session)?;
    // The id goes into a file name, and comes from a log that anybody may have written.
    let id = String::from_iter(
        session.id.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(64),
    );
    let path = out.clone().unwrap_or_else(|| PathBuf::from(format!("intutic-{id}.html")));
    if path == Path::new("-") {
        terminal::print(&page)?;
    } else {
        std::fs::write(&path, page).with_context(|| format!("cannot write {}", path.display()))?;
        terminal::print_lines(&[path.display().to_string()])?;
    }
    if let Some(error) = &session.verification.error {
        terminal::say(format_args!("the report says that the session is not verified: {error}"));
    }
    Ok(0)
}
