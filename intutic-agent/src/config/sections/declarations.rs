//! `[actions]` and `[tools]`: what a project's own commands and tools do.

use intutic_actions::{
    Action, CommandPattern, Declarations, DeclaredCommand, DeclaredTool, ToolKind,
};

use super::Section;
use crate::config::merge::{Layer, Merge};
use crate::config::reader::{Field, Reader, is_word};

pub(crate) const TOOL_KEYS: [&str; 2] = ["kind", "argument"];

/// An entry is read as trusted. Merging takes that away if its file is not trusted.
#[derive(Default)]
pub(crate) struct ActionsSection {
    commands: Vec<DeclaredCommand>,
    /// The entries of `run_tests`, which the command gate allows like the test commands it knows.
    pub(crate) allowed_tests: Vec<CommandPattern>,
}

impl Section for ActionsSection {
    const KEYS: &[&str] = &[];

    fn read(reader: &mut Reader<'_>, table: Field<'_>) -> Self {
        let mut commands = Vec::new();
        for field in reader.open_table(table) {
            let action = action(reader, field.offset, field.key);
            commands.extend(reader.entries(field, str::parse).into_iter().filter_map(|pattern| {
                Some(DeclaredCommand { action: action?, pattern, is_trusted: true })
            }));
        }
        let tests = commands.iter().filter(|command| command.action == Action::RunTests);
        Self { allowed_tests: tests.map(|test| test.pattern.clone()).collect(), commands }
    }

    fn merge(&mut self, file: &Self, merge: &mut Merge) {
        let Self { commands, allowed_tests } = file;
        merge.command_grants(&mut self.allowed_tests, allowed_tests, |pattern| {
            format!("{pattern} as a test run")
        });
        match merge.layer {
            Layer::Primary | Layer::Trusted => self.commands.extend_from_slice(commands),
            // A test run unlocks other actions. Any other entry only exposes a command to rules.
            Layer::Untrusted => self.commands.extend(
                (commands.iter().filter(|command| command.action != Action::RunTests))
                    .map(|command| DeclaredCommand { is_trusted: false, ..command.clone() }),
            ),
            Layer::Managed { .. } => {}
        }
    }
}

/// Reads the name of an action, which may be written with or without `action:`.
pub(super) fn action(reader: &mut Reader<'_>, offset: usize, text: &str) -> Option<Action> {
    let name = match text.split_once(':') {
        Some((prefix, name)) if is_word(prefix, "action") => name,
        _ => text,
    };
    let names = Action::ALL.map(|action| (action.token().trim_start_matches("action:"), action));
    reader.word(offset, name, &names)
}

/// An entry is read as trusted. Merging takes that away if its file is not trusted.
#[derive(Default)]
pub(crate) struct ToolsSection(Vec<DeclaredTool>);

impl Section for ToolsSection {
    const KEYS: &[&str] = &[];

    fn read(reader: &mut Reader<'_>, table: Field<'_>) -> Self {
        Self(reader.open_table(table).into_iter().filter_map(|it| tool(reader, it)).collect())
    }

    fn merge(&mut self, Self(file): &Self, merge: &mut Merge) {
        match merge.layer {
            // The first entry that matches a tool applies, and these outrank the managed defaults.
            Layer::Primary => self.0 = [&file[..], &self.0].concat(),
            Layer::Trusted => self.0.extend_from_slice(file),
            Layer::Untrusted => self.0.extend(without_trust(file.clone(), merge)),
            Layer::Managed { judges_calls: true, .. } => {
                self.0.retain(|tool| !file.contains(tool));
                let others = without_trust(std::mem::take(&mut self.0), merge);
                self.0 = [file.clone(), others].concat();
            }
            Layer::Managed { judges_calls: false, .. } => {}
        }
    }
}

/// Keeps only what exposes more of a call to the rules. A `read` entry would exempt its tool.
fn without_trust(mut tools: Vec<DeclaredTool>, merge: &mut Merge) -> Vec<DeclaredTool> {
    for tool in tools.iter_mut().filter(|tool| tool.is_trusted) {
        merge.left_out.push(format!("the tool {}", tool.name));
        tool.is_trusted = false;
    }
    tools.retain(|tool| tool.kind != ToolKind::Read);
    tools
}

fn tool(reader: &mut Reader<'_>, entry: Field<'_>) -> Option<DeclaredTool> {
    // `lookup = "read"` is short for `lookup = { kind = "read" }`.
    let [kind, argument] = match entry.value.is_table() {
        true => reader.table(entry, &TOOL_KEYS),
        false => [Some(Field { key: "kind", ..entry }), None],
    };
    reader.require(entry, "kind", kind);
    let kind = reader.choice(kind, &ToolKind::WORDS);
    let argument = reader.text(argument).map(|argument| argument.trim().to_owned());
    let name = entry.key.trim().to_lowercase();
    Some(DeclaredTool { name, kind: kind?, argument, is_trusted: true })
}

/// Orders the merged entries for the engine, which takes the first that matches: trusted ones
/// first, and among tools an exact name before a wildcard.
pub(crate) fn declarations(actions: &ActionsSection, tools: &ToolsSection) -> Declarations {
    let (mut commands, mut tools) = (actions.commands.clone(), tools.0.clone());
    commands.sort_by_key(|command| !command.is_trusted);
    tools.sort_by_key(|tool| (!tool.is_trusted, tool.name.contains('*')));
    Declarations { commands, tools }
}
