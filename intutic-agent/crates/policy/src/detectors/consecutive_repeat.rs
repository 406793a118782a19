//! Five calls in a row with the same name, the same arguments and the same result.
//!
//! Fires: `cat build.log` five times, with the same output each time.
//! Does not: five reads of different files, polling a job whose output changes, or a call made
//! once for each of five answered prompts.
//!
//! It reads only the history in the request, so agents that run side by side never mix.

use intutic_wire::json::{Value, same_text};
use intutic_wire::{PastCall, Request, Role, ToolResult};

use super::{Detector, Objection, Trip};
use crate::Disposition;
use crate::sop::Rules;

const REPEATS: usize = 5;
/// The lines that Gemini CLI and Codex add to a command's output, which differ on every run.
const CHANGING_LINES: [&str; 3] = ["Process Group PGID:", "Wall time", "Chunk ID:"];

pub(super) const DETECTOR: Detector = Detector {
    id: "consecutive_repeat",
    kind: "LOOP_DETECTED",
    disposition: Disposition::Reask,
    on_request,
    on_call: None,
};

fn on_request(request: &Request<'_>, _: &Rules) -> Vec<Trip> {
    let Request { calls, messages, .. } = request;
    // A final assistant message is a prefill, not a reply.
    let answered = messages.iter().rposition(|message| message.role == Role::User).unwrap_or(0);
    let last_reply = messages[..answered].iter().rposition(|m| m.role == Role::Assistant);

    let mut trips = Vec::new();
    let mut run = 1;
    for (index, call) in calls.iter().enumerate().skip(1) {
        let before = &calls[index - 1];
        run = if repeats(before, call) && !turn_ended(request, before, call) { run + 1 } else { 1 };
        if run >= REPEATS {
            let objection = Objection {
                rule: DETECTOR.id.to_owned(),
                reason: format!(
                    "`{}` was called {REPEATS} times in a row with the same arguments and result",
                    call.name
                ),
                advice: "Repeating it will not help: try another approach.",
            };
            trips.push(Trip { call: index, over: Some(call.message) < last_reply, objection });
        }
    }
    trips
}

fn repeats(a: &PastCall<'_>, b: &PastCall<'_>) -> bool {
    a.name == b.name
        && both_or_neither(a.arguments, b.arguments, same_arguments)
        && both_or_neither(a.result.as_ref(), b.result.as_ref(), same_result)
}

fn same_result(a: &ToolResult<'_>, b: &ToolResult<'_>) -> bool {
    a.is_error == b.is_error
        && a.parts.len() == b.parts.len()
        && a.parts.iter().zip(&b.parts).all(|(a, b)| same_part(*a, *b))
}

fn same_arguments(a: Value<'_>, b: Value<'_>) -> bool {
    a.same_as(b) || a.text().zip(b.text()).is_some_and(|(a, b)| same_text(&a, &b))
}

fn same_part(a: Value<'_>, b: Value<'_>) -> bool {
    a.same_as(b)
        || a.text().zip(b.text()).is_some_and(|(a, b)| steady_lines(&a).eq(steady_lines(&b)))
}

pub(crate) fn steady_lines(output: &str) -> impl Iterator<Item = &str> {
    let lines = output.lines();
    lines.filter(|line| !CHANGING_LINES.iter().any(|start| line.starts_with(start))).map(steady_end)
}

/// A Codex script prints a command's result as an object that opens with an id and a duration.
fn steady_end(line: &str) -> &str {
    let after_id = line.strip_prefix(r#"{"chunk_id":"#).and_then(|rest| rest.split_once(','));
    let duration = after_id.and_then(|(_, rest)| rest.strip_prefix(r#""wall_time_seconds":"#));
    duration.and_then(|rest| rest.split_once(',')).map_or(line, |(_, rest)| rest)
}

fn both_or_neither<T>(a: Option<T>, b: Option<T>, same: impl Fn(T, T) -> bool) -> bool {
    match (a, b) {
        (Some(a), Some(b)) => same(a, b),
        (a, b) => a.is_none() && b.is_none(),
    }
}

/// Whether, between two calls, the model gave an answer and was asked again.
fn turn_ended(request: &Request<'_>, before: &PastCall<'_>, call: &PastCall<'_>) -> bool {
    let between = request.messages.get(before.message + 1..call.message).unwrap_or_default();
    let roles = between.iter().map(|message| message.role);
    roles
        .skip_while(|&role| role != Role::User)
        .skip_while(|&role| role != Role::Assistant)
        .any(|role| role == Role::User)
}
