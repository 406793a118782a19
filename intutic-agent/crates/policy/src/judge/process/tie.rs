//! Finds the tool call that started a program.
//!
//! A program belongs to its parent's call. Only where a harness or a waiting shell starts a command
//! is it compared with the running calls, by its words.

use std::cmp::Reverse;
use std::sync::Arc;

use intutic_actions::text::{file_name, words};
use intutic_actions::{Op, TargetKind};

use crate::session::{OpenCall, OpenCalls, StartedCall};

/// What is known of the program that started another.
#[derive(Clone, Copy, Default)]
pub struct Parent<'a> {
    pub call: Option<&'a Arc<StartedCall>>,
    /// Whether it has sent a model request, so that it may run calls of its own.
    pub is_harness: bool,
    /// Whether it is a shell that takes commands from its input, and may serve many calls.
    pub is_prompt: bool,
}

pub(super) fn find(
    calls: &mut OpenCalls,
    command: &[String],
    parent: Parent<'_>,
) -> Option<Arc<StartedCall>> {
    let inherited = parent.call.map(|call| call.number);
    let is_running =
        |calls: &mut OpenCalls| calls.running().any(|own| Some(own.number) == inherited);
    if inherited.is_some() && !parent.is_harness && (!parent.is_prompt || is_running(calls)) {
        return parent.call.cloned();
    }
    let candidates = calls.running().filter(|call| Some(call.number) != inherited);
    let scored = candidates.filter_map(|call| Some((likeness(call, command, parent)?, call)));
    // Of calls that are alike, take the earliest one that has not started.
    let best =
        scored.max_by_key(|(score, call)| (*score, Reverse((call.commands_started, call.number))));
    let started = best.map(|(_, call)| {
        call.commands_started += 1;
        call.started()
    });
    started.or_else(|| parent.call.cloned())
}

/// How well `command` fits the call, or `None` if it does not.
///
/// A harness quotes the call's text in its own way, and adds commands around it. So only the runs of
/// letters and digits are compared, in order.
fn likeness(open_call: &OpenCall, command: &[String], parent: Parent<'_>) -> Option<usize> {
    let (reading, (program, args)) = (&open_call.call.reading, command.split_first()?);
    let started = || words(file_name(program)).chain(args.iter().flat_map(|arg| words(arg)));
    let texts = reading
        .manifest
        .iter()
        .filter(|change| change.op == Op::Execute && change.target_kind == TargetKind::Command);
    let scores = texts.filter_map(|change| {
        // The text may start with a program's path, of which `started` has only the name.
        let (first, rest) = change.target.split_once(' ').unwrap_or((&change.target, ""));
        let written = || words(file_name(first)).chain(words(rest));
        match () {
            () if is_within(written(), started()) => Some(written().count()),
            () if parent.is_prompt && is_within(started(), written()) => Some(started().count()),
            () => None,
        }
    });
    let is_named = || reading.commands.iter().any(|name| file_name(program).starts_with(name));
    scores
        .filter(|score| *score > 0)
        .max()
        .or_else(|| (parent.is_prompt && is_named()).then_some(0))
}

/// Whether `all` has the words of `some` in their order.
fn is_within<'a>(
    mut some: impl Iterator<Item = &'a str>,
    mut all: impl Iterator<Item = &'a str>,
) -> bool {
    some.all(|word| all.any(|own| own == word))
}
