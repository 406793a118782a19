//! Decides whether a held action can have a standing answer, and under which line.

use intutic_actions::{Act, Action, Extent, name_at_server};

use crate::calls::Call;
use crate::detectors::RawFinding;
use crate::engine::Engine;

/// A longer line is more than a person can check in a question or in a policy.
const LINE_BYTES: usize = 500;
/// How the rules start that hold an action for what it is. Others hold it for its circumstances.
const ROUTINE_RULES: [&str; 4] = ["closed_lanes.", "commands.", "egress.ask", "review_before."];

/// Passes `line` on if it can be shown and saved whole, and if nothing unusual holds its action.
pub(super) fn checked(engine: &Engine, line: String, holds: &[&RawFinding]) -> Option<String> {
    let is_routine = |hold: &&RawFinding| {
        hold.rule != "commands.canary" && ROUTINE_RULES.iter().any(|own| hold.rule.starts_with(own))
    };
    let is_visible = |c: char| "'\"\\".contains(c) || c.escape_debug().len() == 1;
    let is_fit = holds.iter().all(is_routine)
        && line.len() <= LINE_BYTES
        && line.chars().all(is_visible)
        && engine.scanner.scrub(&line) == line;
    is_fit.then_some(line)
}

/// The tool's name, with its MCP server's if the call gives that apart, as a namespace.
pub(super) fn tool_of(call: &Call) -> &str {
    let mut names = [&call.name].into_iter().chain(call.shape.tools.iter());
    names.find(|name| name_at_server(name).is_some()).unwrap_or(&call.name)
}

/// What a bare `git push` does depends on the branch that is checked out, so its line says that.
pub(super) fn of_command(line: String, call: &Call) -> String {
    let hides_target = |act: &Act| {
        let words = act.words.iter().skip_while(|word| *word != "push").skip(1);
        let operands = Vec::from_iter(words.filter(|word| !word.starts_with('-')));
        let is_current = |word: &&String| matches!(word.trim_start_matches('+'), "HEAD" | "@");
        act.extent == Extent::PushToDefault
            && (operands.len() < 2 || operands.iter().any(is_current))
    };
    match call.reading.acts.iter().any(hides_target) {
        true => line + " # to the default branch",
        false => line,
    }
}

/// A push that destroys history has the same refs as one that does not, so its line says that.
pub(super) fn of_request(line: String, call: Option<&Call>) -> String {
    match call.is_some_and(|call| call.shape.actions.contains(Action::Destroy)) {
        true => line + " # destructive",
        false => line,
    }
}
