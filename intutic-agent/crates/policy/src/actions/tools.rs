//! The tools of the harnesses, told apart by name and read by their arguments' keys.

use serde_json::Value;

use super::code::Language;
use super::programs::by_method;
use super::reader::Reader;
use super::text::{COMPUTED, QUOTE_BYTES, cut, listed, quote, words};
use super::url::Payload;
use super::walk::Stream;
use super::{Action, Op, TargetKind};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Family {
    Shell,
    /// It types into a program that is running.
    Keyboard,
    Code,
    Patch,
    /// Its `command` says what it does to a file.
    Editor,
    File(Op),
    Fetch,
    Sql,
    Wait,
    Does(Action),
}

/// A name is in a family if it is one of these, or ends in one after `_`, `-` or `.`.
const FAMILIES: [(&str, Family); 16] = [
    ("write_stdin", Family::Keyboard),
    ("taskoutput bashoutput wait wait_agent sleep", Family::Wait),
    (
        "bash shell sh run_command runcommand execute_command shell_command terminal execute exec \
         exec_command terminal_cmd terminal_command start_process monitor",
        Family::Shell,
    ),
    (
        "python repl run_code execute_code code_interpreter code_execution jupyter eval \
         ipython_cell javascript js",
        Family::Code,
    ),
    ("apply_patch applypatch patch", Family::Patch),
    ("str_replace_editor text_editor texteditor edit_tool", Family::Editor),
    (
        "read readfile read_file read_text_file read_many_files read_multiple_files view view_file \
         cat open_file grep grep_search search_file_content",
        Family::File(Op::Read),
    ),
    ("write write_file writefile write_to_file create_file createfile", Family::File(Op::Write)),
    (
        "edit edit_file editfile multiedit notebookedit replace replace_in_file \
         replace_file_content",
        Family::File(Op::Edit),
    ),
    ("delete_file deletefile remove_file rm_file", Family::File(Op::Delete)),
    ("move_file movefile rename_file rename", Family::File(Op::Move)),
    ("webfetch fetch fetch_url http_request browser web_search", Family::Fetch),
    ("sql query", Family::Sql),
    ("run_tests runtests", Family::Does(Action::RunTests)),
    ("git_push push_files", Family::Does(Action::Deploy)),
    ("create_release", Family::Does(Action::Release)),
];
/// Their shell keeps its folder from call to call.
const LASTING_SHELLS: &str = "Bash execute_bash";
const PATH_KEYS: &str = "file_path filepath filePath path filename file target_file TargetFile \
    notebook_path absolute_path AbsolutePath paths glob include source source_path from old_path destination \
    destination_path to new_path";
const COMMAND_KEYS: &str = "command cmd script commands CommandLine code input";
const FOLDER_KEYS: &str = "workdir cwd dir_path directory working_directory Cwd";

impl Reader<'_> {
    pub(super) fn call(&mut self, tool: &str, arguments: &str) {
        let is_json = arguments.trim_start().starts_with('{');
        match serde_json::from_str(arguments) {
            Ok(arguments) => self.tool_call(tool, &arguments),
            Err(_) if !is_json => self.tool_call(tool, &arguments.into()),
            Err(_) => self.unreadable(family(tool), arguments),
        }
        if listed(LASTING_SHELLS, tool) && *self.shell.folder != *self.place.folder {
            self.reading.folder_after = Some(self.shell.folder.to_string());
        }
    }

    pub(super) fn tool_call(&mut self, tool: &str, arguments: &Value) {
        let Some(family) = family(tool) else { return self.other_tool(tool, arguments) };
        let text = |keys| member(arguments, keys).unwrap_or(arguments).as_str().unwrap_or_default();
        if !matches!(family, Family::Shell | Family::Code | Family::Keyboard) {
            let url = member(arguments, "url uri").and_then(Value::as_str);
            let named = url.map_or(text(PATH_KEYS).to_owned(), |url| quote(&[url.to_owned()]));
            // A patch or a query as free text is content, and no name.
            let named = if arguments.is_string() { "" } else { &named };
            self.begin(cut(format!("{tool} {named}").trim(), QUOTE_BYTES));
        }
        self.works |= !matches!(family, Family::Shell | Family::Keyboard | Family::Wait);
        match family {
            Family::Shell => self.shell_tool(tool, arguments),
            Family::Keyboard if text("chars").is_empty() => self.reading.waits = true,
            Family::Keyboard => {
                self.works = true;
                self.branch(|reader| drop(reader.script(text("chars"), &Stream::Empty)));
            }
            Family::Code => self.code_tool(tool, text("language"), text(COMMAND_KEYS)),
            Family::Patch => {
                if !self.patch(text("input patch patchText")) {
                    self.files(Op::Edit, arguments.get("operation").unwrap_or(arguments));
                }
            }
            Family::Editor => match text("command") {
                "view" => self.files(Op::Read, arguments),
                "create" => self.files(Op::Write, arguments),
                _ => self.files(Op::Edit, arguments),
            },
            Family::File(op) => self.files(op, arguments),
            Family::Fetch => {
                let has_body = member(arguments, "body data payload json form files").is_some();
                let payload =
                    if has_body { Payload::Literal } else { by_method(Some(text("method"))) };
                let url = Some(text("url uri")).filter(|url| !url.is_empty());
                self.request(url.unwrap_or(COMPUTED), payload);
            }
            // A search tool has a `query` too.
            Family::Sql if words(tool).any(|w| listed("search docs web", w)) => {}
            Family::Sql => self.sql(text("sql query statement"), None),
            Family::Wait => self.reading.waits = true,
            Family::Does(action) => self.act(action),
        }
    }

    fn shell_tool(&mut self, tool: &str, arguments: &Value) {
        let arguments = arguments.get("action").filter(|a| a.is_object()).unwrap_or(arguments);
        if let Some(folder) = member(arguments, FOLDER_KEYS).and_then(Value::as_str) {
            self.enter(folder);
        }
        self.reading.timeout = self.reading.timeout.max(timeout(tool, arguments).map(|own| own.1));
        let strings = |list: &[Value]| Vec::from_iter(list.iter().map(text_of));
        let extra = arguments.get("args").and_then(Value::as_array).map(|args| strings(args));
        match (member(arguments, COMMAND_KEYS).unwrap_or(arguments), extra) {
            (Value::String(source), _)
                if tool == "exec"
                    && source.contains("tools")
                    && member(arguments, "command cmd").is_none() =>
            {
                self.code(Language::Harness, source);
            }
            // Some servers hand both to a shell.
            (Value::String(line), Some(args)) if line.contains(' ') && !line.starts_with('/') => {
                self.command_text(&[vec![line.clone()], args].concat().join(" "));
            }
            (Value::String(program), Some(args)) => {
                self.command_line(&[vec![program.clone()], args].concat())
            }
            // OpenHands waits for a running command that way.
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
                self.works = true;
                self.list_code();
            }
        }
    }

    fn command_text(&mut self, source: &str) {
        self.name(Op::Execute, TargetKind::Command, source);
        self.script(source, &Stream::Empty);
    }

    fn command_line(&mut self, argv: &[String]) {
        self.name(Op::Execute, TargetKind::Command, &argv.join(" "));
        self.argv(argv, &Stream::Empty);
    }

    fn code_tool(&mut self, tool: &str, language: &str, source: &str) {
        let hints = format!("{tool} {language}").to_ascii_lowercase();
        let is = |names| words(&hints).any(|word| listed(names, word));
        if let Some(cell) = source.trim_start().strip_prefix("%%bash") {
            return self.command_text(cell);
        }
        if is("bash sh shell") {
            return self.command_text(source);
        }
        self.name(Op::Execute, TargetKind::Opaque, source);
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
        let written = member(arguments, "content contents file_text new_string new_str new_source");
        let bytes = written.and_then(Value::as_str).map(str::len).filter(|_| op.changes_files());
        // Only a move has two ends, and `from` or `to` may mean something else to another tool.
        let keys =
            PATH_KEYS.split_ascii_whitespace().take_while(|key| op == Op::Move || *key != "source");
        for value in keys.filter_map(|key| arguments.get(key)) {
            let paths = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            paths.iter().filter_map(Value::as_str).for_each(|path| self.touch(op, path, bytes));
        }
    }

    /// A tool that we do not know is listed with what it names, and takes no action.
    fn other_tool(&mut self, tool: &str, arguments: &Value) {
        self.works = true;
        self.begin(cut(tool, QUOTE_BYTES));
        self.files(Op::Unknown, arguments);
        if let Some(url) = member(arguments, "url uri").and_then(Value::as_str) {
            self.name(Op::Unknown, TargetKind::Url, url);
        }
    }

    /// A harness may be laxer than we are, and run it all the same.
    fn unreadable(&mut self, family: Option<Family>, arguments: &str) {
        const REASON: &str = "its arguments are not valid JSON";
        match family {
            Some(Family::Shell | Family::Keyboard | Family::Code)
                if self.admits(arguments.len()) =>
            {
                self.guess(arguments, REASON);
            }
            Some(
                Family::Patch
                | Family::Editor
                | Family::File(Op::Write | Op::Edit | Op::Delete | Op::Move),
            ) => {
                self.reading.unparsed = Some(REASON.to_owned());
                self.touch(Op::Edit, COMPUTED, None);
            }
            Some(Family::Does(action)) if action != Action::RunTests => {
                self.reading.unparsed = Some(REASON.to_owned());
                self.begin(self.tool.clone());
                self.act(action);
            }
            Some(Family::Sql) => {
                self.reading.unparsed = Some(REASON.to_owned());
                self.begin(self.tool.clone());
                self.sql(
                    &arguments.replace("\\n", "\n").replace("\\\"", " ").replace('"', ";"),
                    None,
                );
            }
            _ => {}
        }
    }
}

fn family(tool: &str) -> Option<Family> {
    let name = tool.trim().to_ascii_lowercase();
    let separators = name.bytes().enumerate().filter(|(_, byte)| b"_-.".contains(byte));
    let mut endings = [0].into_iter().chain(separators.map(|(at, _)| at + 1)).map(|at| &name[at..]);
    endings.find_map(|ending| Some(FAMILIES.iter().find(|(names, _)| listed(names, ending))?.1))
}

/// The key of the time that a shell tool's call asks for, that time in milliseconds, and the
/// milliseconds in the key's unit.
pub(crate) fn timeout(tool: &str, arguments: &Value) -> Option<(&'static str, u64, u64)> {
    // Claude Code and opencode count in milliseconds, and the others in seconds.
    let of_plain = if listed("Bash bash Monitor", tool) { 1 } else { 1000 };
    let keys = [("timeout_ms", 1), ("timeout_seconds", 1000), ("timeout", of_plain)];
    keys.into_iter().find_map(|(key, unit)| {
        let asked = text_of(arguments.get(key)?).trim().parse::<f64>().ok()?;
        Some((key, (asked * unit as f64) as u64, unit))
    })
}

/// The first of `keys` that is set.
pub(super) fn member<'a>(object: &'a Value, keys: &str) -> Option<&'a Value> {
    keys.split_ascii_whitespace().filter_map(|key| object.get(key)).find(|value| !value.is_null())
}

pub(super) fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
