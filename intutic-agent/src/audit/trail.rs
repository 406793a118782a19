//! Selects the entries of a workspace's audit trail, for the terminal and for the console.

use std::time::Duration;

use clap::Args;
use jiff::Timestamp;

use super::ago;
use crate::home::trail::{Entry, Position, Stamped, Trail};
use crate::support::units;

#[derive(Args)]
pub(crate) struct TrailFilter {
    /// Only events with this in their name, such as approval_resolved. With denied or approved,
    /// also a person's answers of that kind
    #[arg(long, value_name = "TEXT")]
    pub(crate) event: Option<String>,
    /// Only this session's entries
    #[arg(long, value_name = "ID")]
    pub(crate) session: Option<String>,
    /// Only those within this time, such as 24h
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    pub(crate) since: Option<Duration>,
    /// Show at most this many of the latest entries
    #[arg(long, value_name = "N", default_value_t = 100)]
    pub(crate) limit: usize,
}

impl TrailFilter {
    /// Keeps those of `entries` that match. They must come newest first.
    fn select(&self, entries: impl Iterator<Item = Placed>) -> impl Iterator<Item = Placed> {
        let first = self.since.map_or(Timestamp::MIN, ago);
        entries.take_while(move |(_, own)| own.time >= first).filter(|(_, own)| {
            let Entry { event, session, .. } = &own.record;
            let is_named = |wanted| event.contains(wanted) || own.record.answer() == Some(wanted);
            let is_in = |id| session.as_ref().is_some_and(|own| own.contains(id));
            self.event.as_deref().is_none_or(is_named) && self.session.as_deref().is_none_or(is_in)
        })
    }
}

type Placed = (Position, Stamped<Entry>);

/// The entries after the position `seen`, newest first. `seen` is advanced past them.
pub(crate) fn latest(
    trail: &Trail,
    filter: &TrailFilter,
    seen: &mut Option<Position>,
) -> Vec<Stamped<Entry>> {
    let earlier = seen.clone();
    let new = read(trail).take_while(|(position, _)| Some(position) > earlier.as_ref());
    let new = new.inspect(|(position, _)| *seen = seen.take().max(Some(position.clone())));
    let most = if earlier.is_some() { usize::MAX } else { filter.limit };
    filter.select(new).take(most).map(|(_, entry)| entry).collect()
}

/// One page of entries, newest first, and the name of the next page if there is one. A page is
/// named after its first entry, so it stays the same as the trail grows.
pub(crate) fn page(
    trail: &Trail,
    filter: &TrailFilter,
    name: Option<&str>,
) -> (Vec<Stamped<Entry>>, Option<String>) {
    let name_of = |(file, offset): &Position| {
        format!("{}-{offset}", file.file_stem().unwrap_or_default().display())
    };
    let rest = read(trail).skip_while(|(at, _)| name.is_some_and(|name| name != name_of(at)));
    let mut wanted = filter.select(rest);
    let entries = wanted.by_ref().take(filter.limit).map(|(_, entry)| entry).collect();
    (entries, wanted.next().map(|(position, _)| name_of(&position)))
}

/// Reads the entries, newest first. An unreadable line becomes a `trail_damaged` entry.
fn read(trail: &Trail) -> impl Iterator<Item = Placed> {
    let mut later = Timestamp::now();
    trail.read().map(move |(position, entry)| {
        let entry = entry.unwrap_or_else(|summary| {
            let event = "trail_damaged".to_owned();
            Stamped::at(later, Entry { event, summary, ..Entry::default() })
        });
        later = entry.time;
        (position, entry)
    })
}
