//! Tests what tool calls are read as doing.

mod commands;
mod destroy;
mod hazards;
mod limits;
mod processes;
mod record;
mod results;
mod tools;

use intutic_actions::{Declarations, Limits, Place, Reading, Setting, read_with};
use serde_json::{Value, json};

/// Reads a call with no declarations and no listing.
fn read_at(tool: &str, arguments: &str, place: &Place, limits: Limits) -> Reading {
    let declared = &Declarations::default();
    read_with(tool, arguments, &Setting { place, limits, declared, aliases: &[], is_listed: false })
}

fn call(tool: &str, arguments: Value) -> Reading {
    let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
    read_at(tool, &arguments, &Place::default(), Limits::default())
}

fn bash(command: &str) -> Reading {
    call("Bash", json!({ "command": command }))
}

/// Returns the reading's action tokens in order, without their prefix.
fn tokens(reading: &Reading) -> String {
    let names = reading.acts.iter().map(|act| &act.action.token()["action:".len()..]);
    Vec::from_iter(names).join(" ")
}

/// Each line of `table` is what is expected, ` <- `, and a command with `⏎` for a line break.
fn check(table: &str, seen: impl Fn(&str) -> String) {
    let rows = table.lines().map(str::trim).filter(|line| !line.is_empty());
    let wrong = Vec::from_iter(rows.filter_map(|row| {
        let (expected, command) = row.split_once("<- ").unwrap();
        let seen = seen(&command.replace('⏎', "\n"));
        (seen != expected.trim())
            .then(|| format!("{command}\n  expected {expected:?}, got {seen:?}"))
    }));
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
