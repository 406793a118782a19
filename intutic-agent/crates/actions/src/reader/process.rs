//! Reads the arguments of one process, with the same table as a tool call.
//!
//! The commands that the process would start on this machine are not read, because each of them is
//! seen when it starts. So `sh -c 'git push'` and `xargs git push` take no action of their own,
//! while `python -m pytest` and `ssh host git push` do.

use super::Reader;
use super::paths::beneath;
use super::removal::is_cached;
use super::walk::Stream;
use crate::action::Action;
use crate::catalog::{Fact, Program, Syntax};
use crate::options::Options;
use crate::reading::listing::Listing;
use crate::reading::{Act, Reach, Reading};
use crate::setting::declared::Declarations;
use crate::setting::{Limits, Place, Setting};
use crate::text::{file_name, quote};

/// An interpreter that a `#!` line names may itself be a script, a few times over.
const INTERPRETER_WORDS: usize = 8;

/// Reads `command`, as [`command_of`] gives it. `variables` are those of its environment.
pub fn read_process(
    command: &[String],
    variables: &[(String, String)],
    setting: &Setting<'_>,
) -> Reading {
    let words = command.iter().chain(variables.iter().map(|(_, value)| value));
    let mut reader = Reader::new("", words.map(String::len).sum(), setting);
    reader.is_process = true;
    variables.iter().for_each(|(name, value)| reader.assign(name, value));
    reader.reading.listing = setting.is_listed.then(Listing::default);
    reader.begin(quote(command));
    reader.run(command, &Stream::Empty);
    let mut reading = reader.finish();
    // A package manager may run the tests of a dependency, which say nothing of the project.
    let is_dependency = setting.place.folder.split('/').any(|name| name == "node_modules");
    // The status of `ssh host 'pytest | tail'` is not that of its tests.
    let succeeded = reading.ending.succeeded.clone();
    let decides_status = |act: &Act| {
        act.status_counts && act.reach <= Reach::OnSuccess && succeeded.contains(&act.position)
    };
    reading
        .acts
        .retain(|act| act.action != Action::RunTests || !is_dependency && decides_status(act));
    reading
}

/// Returns a process's command as a person would have typed it. `file` is the path that was given
/// to `execve`.
///
/// The kernel puts a script's interpreter in front of it, and a caller can put any name there.
pub fn command_of(arguments: &[String], file: &str, place: &Place) -> Vec<String> {
    let Some((first, rest)) = arguments.split_first() else { return vec![file.to_owned()] };
    let is_descriptor = file.starts_with("/proc/") || file.starts_with("/dev/fd/");
    if file_name(first) == file_name(file) || is_descriptor {
        return arguments.to_vec();
    }
    let script = rest.iter().take(INTERPRETER_WORDS).position(|word| word == file);
    let named = Program::at(file);
    let is_installed = named.is_known() && !named.has(Fact::Watches);
    let is_projects_own = |path| !is_installed && !is_cached(path);
    let program = match (beneath(file, &place.root), beneath(file, &place.folder)) {
        _ if !file.starts_with('/') => file.to_owned(),
        (Some(own), Some(near)) if is_projects_own(own) => format!("./{near}"),
        (Some(own), None) if is_projects_own(own) => file.to_owned(),
        // It was most likely found on `PATH`.
        _ => file_name(file).to_owned(),
    };
    [&[program], &rest[script.map_or(0, |at| at + 1)..]].concat()
}

/// Whether `command` is a shell that takes its commands from its input.
pub fn is_prompt(command: &[String]) -> bool {
    command.split_first().is_some_and(|(program, args)| {
        Program::at(program).syntax() == Some(Syntax::Shell)
            && Options::leading(args, "o O rcfile init-file").1.is_empty()
    })
}

/// The test runner and its arguments in the shell command `text`, as [`Act::words`] has them.
pub fn test_command(text: &str) -> Option<Vec<String>> {
    let (place, declared) = (&Place::default(), &Declarations::default());
    let limits = Limits::default();
    let setting = Setting { place, limits, declared, aliases: &[], is_listed: false };
    let mut reader = Reader::new("", text.len(), &setting);
    reader.script(text, &Stream::Empty);
    let acts = reader.finish().acts;
    acts.iter().find(|act| act.action == Action::RunTests).map(|act| act.words.to_vec())
}

impl Reader<'_> {
    /// Whether a command that is reached now will be seen as a process of its own.
    pub(super) fn starts_own_process(&self) -> bool {
        self.is_process && !self.shell.is_remote
    }
}
