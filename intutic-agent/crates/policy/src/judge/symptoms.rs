//! Signs that a command failed because of the sandbox's files.
//!
//! A symptom is only a suspicion, since any program can print anything. The host compares it with
//! the sandbox's mounts and the real files, and only what those confirm is told.

use intutic_actions::text::{UNKNOWN, file_name};
use intutic_actions::{
    CallResult, Change, Location, Op, Place, Reading, TargetKind, absolute_path,
};

use crate::engine::Engine;
use crate::id::Id;
use crate::session::Notice;

/// The most symptoms that are taken from one result or one process, and the most paths in each.
const MOST: usize = 16;
const LINE_BYTES: usize = 2048;
/// How the C library and the harnesses' file tools word each error, in lower case.
const ERRORS: [(&str, PathError); 7] = [
    ("read-only file system", PathError::ReadOnly),
    ("resource busy", PathError::ReadOnly),
    ("permission denied", PathError::Forbidden),
    ("no such file", PathError::Missing),
    ("does not exist", PathError::Missing),
    ("file not found", PathError::Missing),
    ("cannot find module", PathError::Missing),
];
/// What git prints when it cannot sign.
const UNSIGNED: [&str; 2] = ["fatal: failed to write commit object", "unable to sign the tag"];

#[derive(Debug, PartialEq, Eq)]
pub enum Symptom {
    /// The error concerns one of these absolute paths, of which the likeliest is first.
    Path(PathError, Vec<String>),
    /// Git could not sign.
    Unsigned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PathError {
    Missing,
    ReadOnly,
    Forbidden,
    /// A program that was given the path failed, and its error is not known.
    Unknown,
    /// The path was used with no error, as a hidden file can be: it is empty.
    None,
}

/// Symptoms, with the agent that has met them if there is one.
pub struct Symptoms {
    pub(super) runner: Option<Id>,
    pub found: Vec<Symptom>,
}

impl Symptoms {
    /// Whether they come from a model's call.
    pub fn are_of_call(&self) -> bool {
        self.runner.is_some()
    }

    /// Tells the agent that met the symptoms of a confirmed `cause`, which must hold no secret.
    pub fn tell_model(&self, engine: &Engine, cause: &str) {
        if self.are_of_call() {
            let notice = Notice::new(self.runner, &format!("The sandbox {cause}"), false);
            engine.session().briefings.notices.add(notice);
        }
    }
}

/// The symptoms in a call's result. Its text is read only if the call or one of its processes
/// `has_failed`, so a log or a source file that mentions an error has none.
pub(super) fn of_result(
    (reading, result): (&Reading, &CallResult),
    has_failed: bool,
    place: &Place,
) -> Vec<Symptom> {
    let named = || files(reading, place).map(|(_, path)| path);
    // A file tool has no conditions, so it did try each change, whatever it reports.
    let of_use = |(op, path): (Op, String)| {
        let is_tried = op.changes_files() && !reading.runs();
        Symptom::Path(if is_tried { PathError::ReadOnly } else { PathError::None }, vec![path])
    };
    // An MCP server's paths may be another machine's.
    let is_used =
        !result.never_ran() && !reading.manifest.iter().any(|own| own.tool.starts_with("mcp"));
    let mut found = Vec::from_iter(files(reading, place).filter(|_| is_used).map(of_use));
    if !has_failed {
        return found;
    }
    // Some harnesses give a command's output as a JSON string.
    let lines = result.text.lines().flat_map(|line| line.split("\\n"));
    let symptoms = lines.filter(|line| line.len() <= LINE_BYTES).filter_map(|line| {
        let lower = line.to_ascii_lowercase();
        if UNSIGNED.iter().any(|words| lower.contains(words)) {
            return Some(Symptom::Unsigned);
        }
        let (_, error) = ERRORS.iter().find(|(words, _)| lower.contains(words))?;
        // A file tool's error need not repeat the path.
        let own = named().filter(|_| !reading.runs());
        let quoted = paths_in(line).map(|path| absolute_path(path, &place.folder, &place.home));
        Some(Symptom::Path(*error, own.chain(quoted).take(MOST).collect()))
    });
    found.extend(symptoms.take(MOST));
    found
}

/// The symptoms of a process that has failed. `reading` is that of its `command`.
pub(super) fn of_process(command: &[String], reading: &Reading, place: &Place) -> Vec<Symptom> {
    let has = |run: &[&str]| command.windows(run.len()).any(|own| own == run);
    // Git gives these arguments to its signing program, whichever that is.
    if has(&["--status-fd=2", "-bsau"]) || has(&["-Y", "sign", "-n", "git"]) {
        return vec![Symptom::Unsigned];
    }
    let of_file = |(op, path): (Op, String)| {
        let error = if op.changes_files() { PathError::ReadOnly } else { PathError::Unknown };
        Symptom::Path(error, vec![path])
    };
    let known = Vec::from_iter(files(reading, place).map(of_file));
    if !known.is_empty() {
        return known;
    }
    let values = command.iter().skip(1).map(|word| word.rsplit('=').next().unwrap_or(word));
    let paths = values.filter(|word| word.len() <= LINE_BYTES && file_name(word) != *word);
    let paths = paths.map(|path| absolute_path(path, &place.folder, &place.home));
    paths.map(|path| Symptom::Path(PathError::Unknown, vec![path])).collect()
}

/// The files that a reading names, as absolute paths.
fn files<'a>(reading: &'a Reading, place: &'a Place) -> impl Iterator<Item = (Op, String)> + 'a {
    let file = |Change { op, target, location, .. }: &Change| {
        let path = match location {
            Location::Inside(inner) => absolute_path(&format!("./{inner}"), &place.root, ""),
            _ => absolute_path(target, &place.folder, &place.home),
        };
        (!path.contains(UNKNOWN)).then_some((*op, path))
    };
    let paths = reading.manifest.iter().filter(|own| own.target_kind == TargetKind::Path);
    paths.filter(|own| own.op != Op::Execute).filter_map(file).take(MOST)
}

/// What may be a path in an error's line: quoted text, text between colons, and then single words.
/// Later ones come first, since a copy or a rename names its target last.
fn paths_in(line: &str) -> impl Iterator<Item = &str> {
    // A line such as `/bin/sh: x: Read-only file system` starts with the program that failed.
    let rest = line.split_once(": ").map(|(_, rest)| rest).filter(|rest| rest.contains(": "));
    let line = rest.unwrap_or(line);
    let is_quote = |c: char| "'\"`‘’“”".contains(c);
    let quoted = line.rsplit(is_quote).filter(move |own| own.len() < line.len());
    let all = quoted.chain(line.rsplit(": ")).chain(line.rsplit(' '));
    let all =
        all.map(move |own| own.trim_matches(|c: char| is_quote(c) || " ,:()[]\\".contains(c)));
    all.filter(|own| own.contains('/') || own.trim_end_matches('.').contains('.'))
}

#[cfg(test)]
mod tests {
    use super::paths_in;

    #[test]
    fn the_path_is_found_as_common_programs_word_their_errors() {
        for (line, path) in [
            ("touch: cannot touch '/opt/my app/x': Read-only file system", "/opt/my app/x"),
            ("/bin/sh: 1: cannot create /opt/x: Read-only file system", "/opt/x"),
            ("/bin/bash: line 1: /opt/my app/x: Read-only file system", "/opt/my app/x"),
            ("OSError: [Errno 30] Read-only file system: 'schema.sql'", "schema.sql"),
            ("Error: ENOENT: no such file or directory, open '/home/a/b'", "/home/a/b"),
            ("open /home/a/b: no such file or directory", "/home/a/b"),
            ("java.io.FileNotFoundException: /home/a/b (No such file or directory)", "/home/a/b"),
            (
                r#"Error: can't read \"/home/a/b\": No such file or directory (os error 2)"#,
                "/home/a/b",
            ),
        ] {
            let found = Vec::from_iter(paths_in(line));
            assert!(found.contains(&path), "{line}: {found:?}");
            assert!(!found.iter().any(|own| own.starts_with("/bin/")), "{line}: {found:?}");
        }
    }
}
