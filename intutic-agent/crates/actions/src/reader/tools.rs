//! Reads a tool call according to the tool's family and the keys of its arguments.

use intutic_wire::words::listed;
use serde_json::{Value, json};

use super::code::{Language, seems_javascript};
use super::http::{Payload, Sending};
use super::programs::Database;
use super::walk::Stream;
use super::{Reader, sql};
use crate::action::Action;
use crate::classify::deletion;
use crate::classify::families::{Family, Match, family};
use crate::reading::Extent;
use crate::reading::manifest::{Change, Op, TargetKind};
use crate::setting::declared::{DeclaredTool, ToolKind};
use crate::text::{COMPUTED, QUOTE_BYTES, command_line, cut, words};

/// Tools whose shell keeps its working folder from one call to the next.
const PERSISTENT_SHELLS: &str = "Bash execute_bash";
const PATH_KEYS: &str = "file_path filepath filePath path filename file target_file TargetFile \
    notebook_path absolute_path AbsolutePath paths glob include source source_path from old_path destination \
    destination_path to new_path";
const COMMAND_KEYS: &str = "command cmd script commands CommandLine code input";
const TYPED_KEYS: &str = "chars input text data keys command";
/// The keys of a plain fetch. Text under any other key may tell a browser to click or to type.
const FETCH_KEYS: &str = "url uri prompt query method format";
const CONTENT_KEYS: &str = "content contents file_text new_string new_str new_source newString";
/// These keys also hold a file's new text, if the call has a path too.
const OTHER_CONTENT_KEYS: &str =
    "text new_text newText data body edits patch diff replacement repl";
/// Copilot CLI keeps the agent's to-do list in these tables of a database of its own.
const TODO_TABLES: &str = "todos todo_deps";
const FOLDER_KEYS: &str = "workdir cwd dir_path directory working_directory Cwd";

impl<'a> Reader<'a> {
    pub(super) fn call(&mut self, tool: &str, aliases: &[String], arguments: &str) {
        let is_json = arguments.trim_start().starts_with('{');
        match serde_json::from_str(arguments) {
            Ok(arguments) => self.tool_call(tool, aliases, &arguments),
            Err(_) if !is_json => self.tool_call(tool, aliases, &arguments.into()),
            Err(_) => {
                let declared = self.declaration(tool, aliases).map(|own| family_of(own.kind));
                self.unreadable(tool, declared.or(family(tool).map(|own| own.0)), arguments);
            }
        }
        if listed(PERSISTENT_SHELLS, tool) && *self.shell.folder != *self.place.folder {
            self.reading.folder_after = Some(self.shell.folder.to_string());
        }
    }

    pub(super) fn tool_call(&mut self, tool: &str, aliases: &[String], arguments: &Value) {
        let is_understood = match (self.declaration(tool, aliases), family(tool)) {
            (Some(declared), _) => self.declared_call(tool, declared, arguments),
            (None, Some((family, certainty))) => {
                let (shown, commands) = (self.reading.manifest.len(), self.reading.commands.len());
                let only_reads = self.family_call(tool, family, arguments);
                let is_effect = |own: &Change| own.op.changes_files() || own.op == Op::Execute;
                let takes_commands = matches!(family, Family::Shell | Family::Code);
                self.reading.manifest[shown..].iter().any(is_effect)
                    || self.reading.commands.len() > commands
                    || certainty == Match::Whole && (only_reads || takes_commands)
            }
            (None, None) => {
                self.other_tool(tool, arguments);
                false
            }
        };
        if !is_understood {
            self.reading.unknown_tool.get_or_insert_with(|| cut(tool, QUOTE_BYTES));
        }
    }

    fn declaration(&self, tool: &str, aliases: &[String]) -> Option<&'a DeclaredTool> {
        let declared = self.declared.tool(aliases.iter().map(String::as_str).chain([tool]));
        declared.filter(|own| own.is_trusted || family(tool).is_none())
    }

    /// Reads a call to a declared tool. Returns whether the reading shows all that the call does.
    fn declared_call(&mut self, tool: &str, declared: &DeclaredTool, arguments: &Value) -> bool {
        let usual = if declared.kind == ToolKind::Shell { "command" } else { "file_path" };
        if !declared.is_trusted {
            self.other_tool(tool, arguments);
        }
        let mut arguments = arguments.clone();
        if let Some(key) = &declared.argument {
            match arguments.get(key).cloned() {
                Some(value) => arguments[usual] = value,
                None if arguments.is_string() => {}
                None if declared.kind == ToolKind::Read => {}
                None => arguments = json!({}),
            }
        }
        let shown = self.reading.manifest.len();
        self.by_declaration(declared.is_trusted, |reader| {
            reader.family_call(tool, family_of(declared.kind), &arguments);
        });
        declared.is_trusted
            && (declared.kind != ToolKind::Write || self.reading.manifest.len() > shown)
    }

    /// Reads a call to a tool of a known family. Returns whether the call only reads.
    fn family_call(&mut self, tool: &str, family: Family, arguments: &Value) -> bool {
        let text = |keys| member(arguments, keys).unwrap_or(arguments).as_str().unwrap_or_default();
        if !matches!(family, Family::Shell | Family::Code | Family::Keyboard) {
            let url = member(arguments, "url uri").and_then(Value::as_str);
            let named = url.unwrap_or(text(PATH_KEYS));
            // Free-text arguments, such as a patch or a query, are content and must not be quoted
            // as a name.
            let named = if arguments.is_string() { "" } else { named };
            self.begin(cut(format!("{tool} {named}").trim(), QUOTE_BYTES));
            let written = if family == Family::Sql { text("sql query statement") } else { named };
            self.note_written(format!("{tool} {written}").trim());
        }
        self.does_more_than_wait |=
            !matches!(family, Family::Shell | Family::Keyboard | Family::Wait);
        match family {
            Family::Shell => self.shell_tool(tool, arguments),
            Family::Keyboard if text(TYPED_KEYS).is_empty() => {
                self.reading.waits = true;
                return has_only_text_under(arguments, |key| key.to_lowercase().ends_with("id"));
            }
            Family::Keyboard => {
                self.does_more_than_wait = true;
                self.note_written(text(TYPED_KEYS).trim_end_matches('\n'));
                self.branch(|reader| drop(reader.script(text(TYPED_KEYS), &Stream::Empty)));
                // Keys that are not a command, such as Enter, only answer a program that was
                // already judged.
                return true;
            }
            Family::Code => self.code_tool(tool, text("language lang"), text(COMMAND_KEYS)),
            Family::Patch => {
                if !self.patch(text("input patch patchText")) {
                    self.files(Op::Edit, arguments.get("operation").unwrap_or(arguments));
                }
            }
            Family::Editor => {
                let op = match text("command") {
                    "view" => Op::Read,
                    "create" => Op::Write,
                    _ => Op::Edit,
                };
                self.files(op, arguments);
                return op == Op::Read;
            }
            Family::File(op) => {
                self.files(op, arguments);
                return op == Op::Read;
            }
            Family::Fetch => {
                let mut sending = Sending::by_method(Some(text("method")));
                let body = member(arguments, "body data payload json form files");
                body.into_iter().for_each(|body| sending.add(Payload::Literal, &text_of(body)));
                let url = Some(text("url uri")).filter(|url| !url.is_empty());
                self.request(url.unwrap_or(COMPUTED), sending);
                let is_get =
                    text("method").is_empty() || text("method").eq_ignore_ascii_case("get");
                return is_get
                    && body.is_none()
                    && has_only_text_under(arguments, |key| listed(FETCH_KEYS, key));
            }
            Family::Sql => return self.sql_tool(tool, text("sql query statement")),
            Family::Wait => {
                self.reading.waits = true;
                return true;
            }
            Family::Passive => {
                self.files(Op::Unknown, arguments);
                return true;
            }
            Family::Does(action) => {
                self.does(action);
                return action == Action::RunTests && member(arguments, COMMAND_KEYS).is_none();
            }
        }
        self.reading.gives_content |= family == Family::Patch;
        false
    }

    /// Records a tool's action. The tools that count as a deploy only push source.
    fn does(&mut self, action: Action) {
        self.act_as(action, if action == Action::Deploy { Extent::Push } else { Extent::Full });
    }

    /// Reads a call to an SQL tool. Returns whether the call only reads.
    fn sql_tool(&mut self, tool: &str, source: &str) -> bool {
        // A search tool has a `query` too.
        if words(tool).any(|word| listed("search docs web", word)) {
            return false;
        }
        if tool == "sql" && sql::names_only(source, TODO_TABLES) {
            return true;
        }
        self.sql(source, &Database::default());
        !source.is_empty() && sql::only_reads(source)
    }

    fn shell_tool(&mut self, tool: &str, arguments: &Value) {
        let arguments = arguments.get("action").filter(|a| a.is_object()).unwrap_or(arguments);
        if let Some(folder) = member(arguments, FOLDER_KEYS).and_then(Value::as_str) {
            self.enter(folder);
        }
        self.reading.timeout = self.reading.timeout.max(timeout(tool, arguments).map(|own| own.1));
        let strings = |list: &[Value]| Vec::from_iter(list.iter().map(text_of));
        let extra = arguments.get("args").and_then(Value::as_array).map(|args| strings(args));
        let language =
            member(arguments, "language lang").and_then(Value::as_str).unwrap_or_default();
        // Only these keys are sure to hold a shell command. Other text may be code.
        let is_named = member(arguments, "command cmd CommandLine").is_some();
        match (member(arguments, COMMAND_KEYS).unwrap_or(arguments), extra) {
            (Value::String(source), _) if !language.is_empty() && !is_named => {
                self.code_tool("", language, source);
            }
            // This is Codex's `exec`, whose script calls its other tools.
            (Value::String(source), _)
                if tool == "exec"
                    && !is_named
                    && (source.contains("tools") || seems_javascript(source)) =>
            {
                self.code(Language::Harness, source);
                // The commands that were worked out may not be all that the script runs.
                if self.reading.unparsed.is_some() || self.reading.over_limit.is_some() {
                    self.reading.written.clear();
                    self.note_written(source);
                }
            }
            (Value::String(source), _) if !is_named && seems_javascript(source) => {
                self.code_tool("", "javascript", source);
            }
            // Some MCP servers join the command and its arguments, and pass them to a shell.
            (Value::String(line), Some(args)) if line.contains(' ') && !line.starts_with('/') => {
                self.command_text(&[vec![line.clone()], args].concat().join(" "));
            }
            (Value::String(program), Some(args)) => {
                self.command_line(&[vec![program.clone()], args].concat())
            }
            // OpenHands sends an empty command to wait for one that is running.
            (Value::String(source), None) if source.is_empty() => self.reading.waits = true,
            (Value::String(source), None) => self.command_text(source),
            (Value::Array(sources), _) if arguments.get("commands").is_some() => {
                for source in strings(sources) {
                    let mark = self.mark();
                    self.command_text(&source);
                    self.forget(mark);
                }
            }
            (Value::Array(argv), _) => self.command_line(&strings(argv)),
            _ => {
                self.does_more_than_wait = true;
                self.list_code();
            }
        }
    }

    fn command_text(&mut self, source: &str) {
        self.note_written(source);
        self.record_target(Op::Execute, TargetKind::Command, source);
        self.script(source, &Stream::Empty);
    }

    fn command_line(&mut self, argv: &[String]) {
        self.note_written(&command_line(argv));
        self.record_target(Op::Execute, TargetKind::Command, &argv.join(" "));
        self.argv(argv, &Stream::Empty);
    }

    fn code_tool(&mut self, tool: &str, language: &str, source: &str) {
        let hints = format!("{tool} {language}").to_ascii_lowercase();
        let is = |names| words(&hints).any(|word| listed(names, word));
        if let Some(cell) = source.trim_start().strip_prefix("%%bash") {
            return self.command_text(cell);
        }
        if is("bash sh shell zsh powershell") {
            return self.command_text(source);
        }
        self.note_written(source);
        self.record_target(Op::Execute, TargetKind::Opaque, source);
        self.code(
            if is("js javascript node typescript") {
                Language::JavaScript
            } else {
                Language::Python
            },
            source,
        );
        // A notebook hands these lines to a shell.
        for line in source.lines().filter_map(|line| line.trim_start().strip_prefix('!')) {
            self.branch(|reader| drop(reader.script(line, &Stream::Empty)));
        }
    }

    fn files(&mut self, op: Op, arguments: &Value) {
        let written = member(arguments, CONTENT_KEYS);
        self.reading.gives_content |= matches!(op, Op::Write | Op::Edit);
        let bytes = written.and_then(Value::as_str).map(str::len).filter(|_| op.changes_files());
        // Only a move has two ends, and `from` or `to` may mean something else to another tool.
        let keys =
            PATH_KEYS.split_ascii_whitespace().take_while(|key| op == Op::Move || *key != "source");
        for value in keys.filter_map(|key| arguments.get(key)) {
            let paths = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            paths
                .iter()
                .filter_map(Value::as_str)
                .for_each(|path| self.record_file(op, path, bytes));
        }
    }

    /// Reads a call to an unknown tool, and records the paths and the URL that it names.
    fn other_tool(&mut self, tool: &str, arguments: &Value) {
        self.does_more_than_wait = true;
        self.begin(cut(tool, QUOTE_BYTES));
        self.note_written(tool);
        self.files(Op::Unknown, arguments);
        let has = |keys| member(arguments, keys).is_some();
        let names_file = has(PATH_KEYS)
            || arguments.as_object().is_some_and(|own| {
                own.keys().any(|key| key.to_ascii_lowercase().ends_with("path") || key == "files")
            });
        let is_writer = words(&tool.to_ascii_lowercase())
            .any(|word| listed("write edit editor replace patch insert append", word));
        self.reading.gives_content |=
            is_writer || names_file && (has(CONTENT_KEYS) || has(OTHER_CONTENT_KEYS));
        if deletion::is_deleting_tool(tool) {
            self.act(Action::Destroy);
        }
        if let Some(url) = member(arguments, "url uri").and_then(Value::as_str) {
            self.record_target(Op::Unknown, TargetKind::Url, url);
        }
    }

    /// Reads a call whose arguments are not valid JSON. A harness may be more lenient than we are,
    /// and run it anyway.
    fn unreadable(&mut self, tool: &str, family: Option<Family>, arguments: &str) {
        const REASON: &str = "its arguments are not valid JSON";
        self.reading.unknown_tool = Some(self.tool.clone());
        match family {
            Some(Family::Shell | Family::Keyboard | Family::Code)
                if self.accepts_length(arguments.len()) =>
            {
                self.note_written(arguments);
                self.guess(arguments, REASON);
            }
            Some(
                Family::Patch
                | Family::Editor
                | Family::File(Op::Write | Op::Edit | Op::Delete | Op::Move),
            ) => {
                self.reading.unparsed = Some(REASON.to_owned());
                self.record_file(Op::Edit, COMPUTED, None);
            }
            Some(Family::Does(action)) if action != Action::RunTests => {
                self.reading.unparsed = Some(REASON.to_owned());
                self.begin(self.tool.clone());
                self.does(action);
            }
            Some(Family::Sql) => {
                self.reading.unparsed = Some(REASON.to_owned());
                self.begin(self.tool.clone());
                self.sql(
                    &arguments.replace("\\n", "\n").replace("\\\"", " ").replace('"', ";"),
                    &Database::default(),
                );
            }
            None => self.other_tool(tool, &Value::Null),
            _ => {}
        }
    }
}

fn family_of(kind: ToolKind) -> Family {
    match kind {
        ToolKind::Shell => Family::Shell,
        ToolKind::Write => Family::File(Op::Write),
        ToolKind::Read => Family::File(Op::Read),
    }
}

/// Finds the timeout that a shell tool's call asks for. Returns its key, its value in milliseconds,
/// and the number of milliseconds in the key's unit.
pub fn timeout(tool: &str, arguments: &Value) -> Option<(&'static str, u64, u64)> {
    // Claude Code and opencode count in milliseconds, and the others in seconds.
    let of_plain = if listed("Bash bash Monitor", tool) { 1 } else { 1000 };
    let keys = [("timeout_ms", 1), ("timeout_seconds", 1000), ("timeout", of_plain)];
    keys.into_iter().find_map(|(key, unit)| {
        let asked = text_of(arguments.get(key)?).trim().parse::<f64>().ok()?;
        Some((key, (asked * unit as f64) as u64, unit))
    })
}

/// Whether every argument that is non-empty text has a key that `is_known`.
fn has_only_text_under(arguments: &Value, is_known: impl Fn(&str) -> bool) -> bool {
    let mut members = arguments.as_object().into_iter().flatten();
    members.all(|(key, value)| is_known(key) || value.as_str().is_none_or(str::is_empty))
}

/// Returns the value of the first of `keys` that is set.
pub(super) fn member<'a>(object: &'a Value, keys: &str) -> Option<&'a Value> {
    keys.split_ascii_whitespace().filter_map(|key| object.get(key)).find(|value| !value.is_null())
}

pub(super) fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
