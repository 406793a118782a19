//! `intutic audit`, and the same entries for the console.

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::{FOLLOW_INTERVAL, ago};
use crate::cli::{AuditArguments, TrailFilter};
use crate::config::this_workspace;
use crate::state::State;
use crate::state::trail::{Entry, Position, Stamped, Trail};
use crate::terminal::{self, plain};

/// Newest first, from after `seen`, which is moved on. What cannot be read is an entry too.
pub(crate) fn latest(
    trail: &Trail,
    TrailFilter { event, session, since, limit }: &TrailFilter,
    seen: &mut Option<Position>,
) -> Vec<Stamped<Entry>> {
    let (earlier, first) = (seen.clone(), since.map_or(Timestamp::MIN, ago));
    let mut later = Timestamp::now();
    let is_wanted = |Entry { event: name, session: own, .. }: &Entry| {
        event.as_ref().is_none_or(|event| name.contains(&**event))
            && session.as_ref().is_none_or(|id| own.as_ref().is_some_and(|own| own.contains(&**id)))
    };
    let new = trail.read().take_while(|(position, _)| Some(position) > earlier.as_ref());
    let entries = new.map(|(position, entry)| {
        *seen = seen.take().max(Some(position));
        let entry = entry.unwrap_or_else(|summary| {
            Stamped::at(
                later,
                Entry { event: "trail_damaged".to_owned(), summary, ..Entry::default() },
            )
        });
        later = entry.time;
        entry
    });
    let wanted = entries.take_while(|own| own.time >= first).filter(|own| is_wanted(&own.record));
    wanted.take(if earlier.is_some() { usize::MAX } else { *limit }).collect()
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
    let Entry { event, actor, summary, rule, reason, approval_id, approved, canary, .. } = record;
    let time = TimeZone::system().to_datetime(*time).strftime("%Y-%m-%d %H:%M:%S").to_string();
    let notes = [
        approved.map(|approved| if approved { "approved" } else { "denied" }.to_owned()),
        approval_id.clone(),
        rule.as_ref().map(|rule| format!("{rule}: {}", reason.as_deref().unwrap_or_default())),
        (!canary.is_empty()).then(|| format!("canary: {}", canary.join(", "))),
    ];
    let notes = Vec::from_iter(notes.into_iter().flatten()).join("; ");
    plain(&format!("{time}  {event:<18}  {actor}  {summary}  ({notes})"))
}
