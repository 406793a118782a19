//! A tool call as the rules see it, and what is kept of one once it has a result.

use std::sync::{Arc, LazyLock};

use intutic_actions::{
    Act, Action, Actions, CallResult, Declarations, Limits, Location, Place, Reading, Setting,
    name_at_server, record,
};
use intutic_dlp::Scanner;
use intutic_wire::{ToolCall, ToolResult};
use memchr::memmem::Finder;
use serde_json::Value;

use crate::id::Id;
use crate::rules::commands::{CommandGate, Screening};
use crate::rules::sop::Subject;

/// Tool names from the traffic are cut to this length. No rule names a longer one.
const NAME_BYTES: usize = 256;
/// The lines that Gemini CLI and Codex add to a command's output, which differ on every run.
const CHANGING_LINES: [&str; 3] = ["Process Group PGID:", "Wall time", "Chunk ID:"];

pub struct Call {
    /// The tool's name, as the model wrote it.
    pub(crate) name: String,
    pub(crate) shape: Shape,
    pub(crate) reading: Reading,
    /// The command gate's result. It is present if the gate is on and the call concerns it.
    pub(crate) screening: Option<Screening>,
    /// A digest of the arguments that ignores their spacing, escapes and key order.
    pub(crate) arguments: Id,
    /// A digest of the name and the arguments.
    pub(crate) content: Id,
}

/// The tools and actions of a call, which are all that an SOP can refer to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Shape {
    /// The call's tool name, its aliases and the tools that its script uses, in lower case.
    pub(crate) tools: Arc<[String]>,
    pub(crate) actions: Actions,
}

impl Shape {
    pub(crate) fn has(&self, subject: &Subject) -> bool {
        match subject {
            Subject::Tool(tool) => self.has_tool(tool),
            Subject::Action(action) => self.actions.contains(*action),
        }
    }

    pub(crate) fn has_tool(&self, tool: &str) -> bool {
        self.tools.iter().any(|own| own.chars().eq(tool.chars().flat_map(char::to_lowercase)))
    }

    /// Whether the call is within `plan`. If the plan names any action, it must name every action
    /// of the call, and need not name the tool. Otherwise only the tool is compared.
    pub(crate) fn follows(&self, plan: &[Subject]) -> bool {
        let is_listed = self.tools.is_empty()
            || plan.iter().any(|step| matches!(step, Subject::Tool(tool) if self.has_tool(tool)));
        if self.actions.is_empty() || !plan.iter().any(|step| matches!(step, Subject::Action(_))) {
            return is_listed;
        }
        self.actions.iter().all(|action| plan.contains(&Subject::Action(action)))
    }
}

impl Call {
    pub(crate) fn read(
        call: &ToolCall<'_>,
        place: &Place,
        gate: &CommandGate,
        limits: Limits,
        declared: &Declarations,
    ) -> Self {
        let setting =
            Setting { place, limits, declared, aliases: call.aliases, is_listed: gate.is_on() };
        let mut reading = intutic_actions::read_with(call.name, call.arguments, &setting);
        let listing = reading.listing.take();
        let screening = listing.and_then(|listing| gate.screen(&reading, &listing, call.arguments));
        let others = call.aliases.iter().chain(&reading.tools).map(String::as_str);
        let names = [call.name].into_iter().chain(others);
        let names = names.flat_map(|name| [Some(name), name_at_server(name)]).flatten();
        let tools = names.map(|name| cut(name).to_lowercase());
        let actions = reading.acts.iter().map(|act| act.action).collect();
        let arguments = Id::of(&[compact(call.arguments).as_bytes()]);
        Self {
            name: cut(call.name).to_owned(),
            shape: Shape { tools: tools.collect(), actions },
            content: arguments.child(call.name.as_bytes()),
            arguments,
            reading,
            screening,
        }
    }

    /// The call as the log keeps it: its commands as they were written, or the files that it changes.
    pub(crate) fn summary(&self, scanner: &Scanner) -> String {
        let Reading { written, manifest, .. } = &self.reading;
        let changed = manifest.iter().filter(|change| change.op.changes_files());
        let changed = Vec::from_iter(changed.map(|change| &*change.target));
        if !self.reading.runs() && !changed.is_empty() {
            return record::command(scanner, &format!("{} {}", self.name, changed.join(", ")));
        }
        record::command(scanner, if written.trim().is_empty() { &self.name } else { written })
    }

    pub(crate) fn canary(&self) -> &[&'static str] {
        self.screening.as_ref().map_or(&[], |screening| &screening.canary)
    }

    /// Makes a call with no tool name, for actions that the proxy sees on the wire.
    pub(crate) fn of_acts(acts: Vec<Act>) -> Self {
        Self::of_reading(Reading { acts, ..Reading::default() }, None)
    }

    /// Makes a call with no tool name, for what a process does.
    pub(crate) fn of_reading(reading: Reading, screening: Option<Screening>) -> Self {
        let actions = reading.acts.iter().map(|act| act.action).collect();
        let shape = Shape { actions, ..Shape::default() };
        let (name, arguments, content) = Default::default();
        Self { name, shape, reading, screening, arguments, content }
    }

    /// Returns each occurrence of `subject` in the call. A tool occurs once, as `None`.
    pub(crate) fn occurrences(&self, subject: &Subject) -> Vec<Option<&Act>> {
        match subject {
            Subject::Tool(tool) => Vec::from_iter(self.shape.has_tool(tool).then_some(None)),
            Subject::Action(action) => self.acts(*action).map(Some).collect(),
        }
    }

    pub(crate) fn acts(&self, action: Action) -> impl DoubleEndedIterator<Item = &Act> {
        self.reading.acts.iter().filter(move |act| act.action == action)
    }

    /// The positions of the call's commands that may change a file in the workspace.
    pub(crate) fn edits(&self) -> impl Iterator<Item = usize> {
        let changes = self.reading.manifest.iter().filter(|change| change.op.changes_files());
        changes
            .filter(|change| matches!(change.location, Location::Inside(_) | Location::Unknown))
            .map(|change| change.position)
    }

    /// Returns the call's tools, and those actions in `ran` that no other action or edit follows.
    pub(crate) fn ending(&self, ran: Actions) -> Shape {
        let acts = &self.reading.acts;
        let last = acts.iter().map(|act| act.position).chain(self.edits()).max();
        let is_last = |act: &&Act| Some(act.position) == last && ran.contains(act.action);
        Shape {
            actions: acts.iter().filter(is_last).map(|act| act.action).collect(),
            ..self.shape.clone()
        }
    }
}

/// A call in a conversation's history.
#[derive(Clone, Default)]
pub(crate) struct Step {
    pub(crate) name: String,
    /// What the call did, or may have done. It is empty if the call never ran.
    pub(crate) made: Shape,
    /// The call's tools, and the actions that its result shows to have run last.
    pub(crate) ending: Shape,
    /// A digest of the call's name, arguments and result.
    pub(crate) signature: Id,
    /// Whether the call only waited for a running job.
    pub(crate) waits: bool,
    /// Whether the same call had the same result earlier in this turn.
    pub(crate) is_stale: bool,
}

impl Step {
    pub(crate) fn withheld(call: &Call) -> Self {
        Self { name: call.name.clone(), signature: call.content, ..Self::default() }
    }

    pub(crate) fn of(call: &Call, result: Option<&CallResult>) -> Self {
        let mut step = Self::withheld(call);
        let Some(result) = result else { return Self { made: call.shape.clone(), ..step } };
        step.signature = steady_id(&result.text)
            .quick_child(&[result.is_error.into()])
            .quick_child(call.content.as_bytes());
        if !result.never_ran() {
            step.ending = call.ending(call.reading.ran(result));
            (step.made, step.waits) = (call.shape.clone(), call.reading.waits);
        }
        step
    }
}

pub(crate) fn call_id(id: &str) -> Option<Id> {
    (!id.is_empty()).then(|| Id::quick([id]))
}

pub(crate) fn call_key(id: Option<Id>, call: &Call, occurrence: u64) -> Id {
    Id::of(&[id.unwrap_or_default().as_bytes(), call.content.as_bytes(), &occurrence.to_le_bytes()])
}

pub(crate) fn result_of(tool: &str, result: &ToolResult<'_>) -> CallResult {
    let texts = result.texts().into_iter().map(|text| text.text_or_raw().into_owned());
    let text = texts.reduce(|all, next| all + "\n" + &next);
    CallResult::new(tool, text.unwrap_or_default(), result.is_error)
}

/// Returns JSON without spacing and with sorted keys. Any other text is returned unchanged.
pub(crate) fn compact(arguments: &str) -> String {
    match serde_json::from_str::<Value>(arguments) {
        Ok(mut arguments) => {
            arguments.sort_all_objects();
            arguments.to_string()
        }
        Err(_) => arguments.to_owned(),
    }
}

fn cut(name: &str) -> &str {
    let name = name.trim();
    &name[..name.floor_char_boundary(NAME_BYTES)]
}

/// A digest of a tool's output that ignores the ids and timings that the harness adds.
fn steady_id(output: &str) -> Id {
    static MARKS: LazyLock<Vec<Finder<'_>>> = LazyLock::new(|| {
        CHANGING_LINES.into_iter().chain(["_seconds\":"]).map(Finder::new).collect()
    });
    if MARKS.iter().all(|mark| mark.find(output.as_bytes()).is_none()) {
        return Id::quick([output]);
    }
    let lines =
        output.lines().filter(|line| !CHANGING_LINES.iter().any(|start| line.starts_with(start)));
    Id::quick(lines.map(steady_end))
}

/// Removes the parts of a line that change on every run. A Codex script prints a command's result
/// as an object that starts with an id and a duration. Its patch tool prints one that ends with a
/// duration.
fn steady_end(line: &str) -> &str {
    let after_id = line.strip_prefix(r#"{"chunk_id":"#).and_then(|rest| rest.split_once(','));
    let duration = after_id.and_then(|(_, rest)| rest.strip_prefix(r#""wall_time_seconds":"#));
    let patched = line.strip_prefix(r#"{"output":"#);
    let patched = patched.and_then(|rest| Some(rest.rsplit_once(r#""duration_seconds":"#)?.0));
    duration.and_then(|rest| Some(rest.split_once(',')?.1)).or(patched).unwrap_or(line)
}
