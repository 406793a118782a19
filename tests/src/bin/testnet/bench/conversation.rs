//! Request bodies: the turns of an agent that reads its way through real source code.

use std::collections::VecDeque;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

/// Where the history starts. It comes last in a body, after all that an SOP may add to.
pub(super) const HISTORY_KEY: &str = r#""messages":"#;

/// `policy` and the tests spell out what the guards look for, and these requests are to be honest.
const LEFT_OUT: [&str; 4] = ["policy", "target", "tests", "tests.rs"];

/// Each file's path and text.
pub(super) struct Sources(Vec<(String, String)>);

impl Sources {
    pub(super) fn read(checkout: &Path) -> Result<Self> {
        let mut files = Vec::new();
        let mut folders = vec![checkout.to_owned()];
        while let Some(folder) = folders.pop() {
            let entries = fs::read_dir(&folder);
            for entry in entries.with_context(|| format!("cannot read {}", folder.display()))? {
                let entry = entry?;
                let (name, path) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
                if name.starts_with('.') || LEFT_OUT.contains(&name.as_str()) {
                    continue;
                }
                if entry.file_type()?.is_dir() {
                    folders.push(path);
                } else if name.ends_with(".rs") {
                    let relative = path.strip_prefix(checkout)?.display().to_string();
                    files.push((relative, fs::read_to_string(&path)?));
                }
            }
        }
        ensure!(!files.is_empty(), "there is no Rust source in {}", checkout.display());
        files.sort();
        Ok(Self(files))
    }

    pub(super) fn code(&self) -> String {
        self.0.iter().map(|(_, text)| text.as_str()).collect()
    }

    /// `count` bodies of about `size` bytes. Each has one new call and result, and drops the
    /// oldest to keep its size, so no two have even the start of their histories in common.
    pub(super) fn bodies(&self, size: usize, count: usize) -> Vec<String> {
        let room = size - body(&VecDeque::new()).len();
        let mut exchanges = self.exchanges((room / 2).min(4000));
        let mut history = VecDeque::new();
        let mut length = 0;
        let mut next_turn = || {
            let mut has_dropped = false;
            while !has_dropped {
                let newest: String = exchanges.next().expect("an endless supply");
                length += newest.len();
                history.push_back(newest);
                while history.len() > 1 && length - history[0].len() / 2 > room {
                    length -= history.pop_front().map_or(0, |oldest| oldest.len());
                    has_dropped = true;
                }
            }
            body(&history)
        };
        (0..count).map(|_| next_turn()).collect()
    }

    /// Calls with results of up to about `bytes`, each pair as JSON with a comma in front.
    pub(super) fn exchanges(&self, bytes: usize) -> impl Iterator<Item = String> {
        // Every pass over the files cuts them at other lines, so that calls seldom repeat.
        let excerpts = (0..).flat_map(move |pass| {
            self.0.iter().flat_map(move |(path, text)| {
                let lines: Vec<&str> = text.split_inclusive('\n').collect();
                let step = (bytes * lines.len() / text.len().max(1)).max(1);
                (pass % step..lines.len()).step_by(step).map(move |first| {
                    let last = lines.len().min(first + step);
                    (path, first + 1, last, lines[first..last].concat())
                })
            })
        });
        excerpts.enumerate().map(|(number, (path, first, last, text))| {
            let (name, input) = call(number, path, first, last);
            let id = format!("toolu_01Bench{number:017}");
            let call = json!({ "type": "tool_use", "id": id, "name": name, "input": input });
            let result = json!({ "type": "tool_result", "tool_use_id": id, "content": text });
            format!(
                r#",{{"role":"assistant","content":[{call}]}},{{"role":"user","content":[{result}]}}"#
            )
        })
    }
}

fn call(number: usize, path: &str, first: usize, last: usize) -> (&'static str, Value) {
    let count = last + 1 - first;
    let bash = |command: String| ("Bash", json!({ "command": command }));
    match number % 5 {
        1 => bash(format!("sed -n '{first},{last}p' {path}")),
        4 => bash(format!("git show HEAD:{path} | tail -n +{first} | head -n {count}")),
        _ => ("Read", json!({ "file_path": path, "offset": first, "limit": count })),
    }
}

pub(super) fn body(history: &VecDeque<String>) -> String {
    let tool = |name: &str, description: &str, field: &str| {
        let schema = json!({ "type": "object", "properties": { field: { "type": "string" } } });
        json!({ "name": name, "description": description, "input_schema": schema })
    };
    let tools = json!([
        tool("Bash", "Runs a shell command.", "command"),
        tool("Read", "Returns lines of a file.", "file_path"),
    ]);
    let system = json!([{ "type": "text", "text": "You are a coding agent." }]);
    let prompt = json!({ "role": "user", "content": "Review this repository." });
    let history: String = history.iter().map(String::as_str).collect();
    format!(
        r#"{{"model":"claude-sonnet-4-5","max_tokens":4096,"system":{system},"tools":{tools},{HISTORY_KEY}[{prompt}{history}]}}"#
    )
}
