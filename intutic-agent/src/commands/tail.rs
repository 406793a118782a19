//! `intutic tail`.

use anyhow::{Result, ensure};

use super::show::{Printer, TimelineArguments, evidence_status};
use crate::audit::FOLLOW_INTERVAL;
use crate::audit::integrity::Status;
use crate::audit::session::Session;
use crate::audit::sessions;
use crate::audit::timeline::{Row, Settled, Timeline};
use crate::home::State;
use crate::support::terminal;

/// Prints rows until the session ends, and then says whether its evidence verifies.
pub(crate) fn tail(TimelineArguments { named, filter, json }: &TimelineArguments) -> Result<u8> {
    ensure!(named.source.from.is_none(), "a store has no live session; use `intutic show --from`");
    let state = State::of_a_person()?;
    let folder = sessions::find(&state, named.session.as_deref())?;
    let (mut reader, mut timeline) = (sessions::open_log(&folder)?, Timeline::default());
    let (printer, mut is_over) = (Printer::new(), false);
    loop {
        let whole = reader.next_line()?;
        let is_last = whole.is_none() && is_over;
        match whole.or_else(|| reader.cut().filter(|_| is_last)) {
            Some(line) => {
                timeline.add(&line);
                for settled in timeline.settled().filter(|own| filter.admits(own.row)) {
                    let text = if *json {
                        terminal::json(&settled, terminal::is_hidden)?
                    } else {
                        printer.line(&with_origin(&settled))
                    };
                    if !terminal::keep_printing(&text) {
                        return Ok(0);
                    }
                }
            }
            None if is_last => {}
            None => {
                std::thread::sleep(FOLLOW_INTERVAL);
                is_over = Status::of(&folder) != Status::Live;
            }
        }
        if is_last {
            let session = Session::read(&folder, &named.source.keys.or_own(&state)?)?;
            terminal::say(format_args!("session {}: {}", session.id, evidence_status(&session)));
            return Ok(0);
        }
    }
}

/// `tail` prints no tree, so each row names the process and the call that it is from.
fn with_origin(Settled { row, process, call }: &Settled<'_>) -> Row {
    let mut row = Row::clone(row);
    let process = process.filter(|own| *own != row.title).map(|own| format!("by `{own}`"));
    let call = call.map(|own| format!("for the call `{own}`"));
    process.into_iter().chain(call).for_each(|origin| row.add_detail(&origin));
    row
}
