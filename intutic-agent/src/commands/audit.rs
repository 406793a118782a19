//! `intutic audit`.

use anyhow::Result;
use clap::Args;
use jiff::tz::TimeZone;

use crate::audit::FOLLOW_INTERVAL;
use crate::audit::trail::{TrailFilter, latest};
use crate::config::this_workspace;
use crate::home::State;
use crate::home::trail::{Entry, Stamped};
use crate::support::terminal::{self, plain};

#[derive(Args)]
pub(crate) struct AuditArguments {
    #[command(flatten)]
    pub(crate) filter: TrailFilter,
    /// Go on printing as the trail grows
    #[arg(long, short)]
    pub(crate) follow: bool,
    /// Print one JSON object a line
    #[arg(long)]
    pub(crate) json: bool,
}

pub(crate) fn print(AuditArguments { filter, follow, json }: &AuditArguments) -> Result<u8> {
    let workspace = this_workspace()?;
    let (trail, mut seen) = (State::of_a_person()?.trail(&workspace), None);
    loop {
        for entry in latest(&trail, filter, &mut seen).iter().rev() {
            let text =
                if *json { terminal::json(entry, terminal::is_hidden)? } else { line(entry) };
            if !terminal::keep_printing(&text) {
                return Ok(0);
            }
        }
        if !follow {
            if seen.is_none() {
                terminal::say(format_args!("the trail of {} is empty", workspace.display()));
            }
            return Ok(0);
        }
        std::thread::sleep(FOLLOW_INTERVAL);
    }
}

fn line(Stamped { time, record, .. }: &Stamped<Entry>) -> String {
    let Entry { event, actor, summary, rule, reason, approval_id, note, canary, .. } = record;
    let time = TimeZone::system().to_datetime(*time).strftime("%Y-%m-%d %H:%M:%S").to_string();
    let notes = [
        record.answer().map(str::to_owned),
        approval_id.clone(),
        rule.as_ref().map(|rule| match note {
            Some(note) => format!("{rule}; note: {note}"),
            None => format!("{rule}: {}", reason.as_deref().unwrap_or_default()),
        }),
        (!canary.is_empty()).then(|| format!("canary: {}", canary.join(", "))),
    ];
    let notes = Vec::from_iter(notes.into_iter().flatten()).join("; ");
    plain(&format!("{time}  {event:<18}  {actor}  {summary}  ({notes})"))
}
