//! One simple command: its assignments, its redirections and what it calls.

use std::rc::Rc;
use std::slice;

use intutic_wire::words::listed;

use super::{Outcome, Status, Stream, assignment};
use crate::catalog::{Fact, Program};
use crate::classify::url;
use crate::reader::{Reader, programs};
use crate::reading::Reach;
use crate::reading::manifest::Op;
use crate::shell::{Part, Redirect, Word};
use crate::text::{QUOTE_BYTES, cut, file_name, quote};

const QUOTED_FILES: usize = 3;

/// A command's redirections, expanded.
#[derive(Default)]
pub(super) struct Files {
    read: Vec<String>,
    written: Vec<(Op, String)>,
    text: Option<Rc<str>>,
}

impl Files {
    pub(super) fn quote(&self) -> String {
        let read = self.read.iter().map(|path| ('<', path));
        let files = read.chain(self.written.iter().map(|(_, path)| ('>', path))).take(QUOTED_FILES);
        let quoted = files.map(|(sign, path)| format!("{sign} {}", quote(slice::from_ref(path))));
        Vec::from_iter(quoted).join(" ")
    }
}

impl Reader<'_> {
    pub(super) fn simple(
        &mut self,
        words: &[Word],
        redirects: &[Redirect],
        input: &Stream,
    ) -> Outcome {
        let checkpoint = self.definitions.variables.checkpoint();
        let count = words.iter().take_while(|word| is_assignment(word)).count();
        let declares = matches!(words.get(count).map(|word| &word[..]), Some([Part::Bare(name)])
            if listed("export local declare readonly typeset", name));
        let argv = match declares {
            true => words[count..].iter().map(|word| self.expand_whole(word)).collect(),
            false => self.expand_all(&words[count..]),
        };
        let is_text = |part: &Part| matches!(part, Part::Bare(_) | Part::Quoted(_));
        if words.get(count).is_some_and(|program| !program.iter().all(is_text)) {
            self.note_doubt("a program whose name is computed");
        }
        let first = self.next_position;
        for word in &words[..count] {
            let word = self.expand_whole(word);
            self.assign_word(&word);
        }
        let substitutes = self.next_position > first;
        let files = self.expand_redirects(redirects);
        self.begin(match redirects.is_empty() {
            true => quote(&argv),
            false => [quote(&argv), files.quote()].join(" ").trim().to_owned(),
        });
        let input = self.open(&files, input);
        let outcome = match &argv[..] {
            [] if substitutes || !files.read.is_empty() => Outcome::unknown(),
            [] => Outcome::silent(Status::Success),
            _ => self.function_or_program(&argv, &input),
        };
        if count > 0 && !argv.is_empty() {
            self.definitions.variables.undo(checkpoint);
        }
        self.close(&files, outcome)
    }

    /// Reads a command that a tool or a script gives as a list of arguments.
    pub(crate) fn argv(&mut self, argv: &[String], input: &Stream) -> Outcome {
        if self.starts_own_process()
            || !self.accepts_length(
                argv.iter().map(|arg| arg.len() + 1).sum::<usize>().saturating_sub(1),
            )
        {
            return Outcome::default();
        }
        self.begin(quote(argv));
        self.run(argv, input)
    }

    pub(super) fn assign_word(&mut self, word: &str) {
        let Some((name, value)) = assignment(word) else { return };
        let Some(name) = name.strip_suffix('+') else { return self.assign(name, value) };
        self.note_use(name);
        let earlier = self.variable(name).unwrap_or_default();
        if self.spend(earlier.len()) {
            self.assign(name, &[&earlier, value].concat());
        }
    }

    fn function_or_program(&mut self, argv: &[String], input: &Stream) -> Outcome {
        let Some(body) = self.definitions.functions.get(&argv[0]).cloned() else {
            return self.run(argv, input);
        };
        if self.definitions.calling.contains(&argv[0]) {
            if self.shell.is_forked && argv.len() == 1 && self.reach <= Reach::OnSuccess {
                self.current.quote = cut(&format!("{0}() {{ {0} | {0} & }}", argv[0]), QUOTE_BYTES);
                self.destructive();
            }
            return Outcome::unknown();
        }
        // Also read the program of the same name, since the function's definition may not have run
        // or may have been in a subshell.
        let was_guessing = std::mem::replace(&mut self.is_guessing, true);
        self.branch(|reader| drop(reader.run(argv, input)));
        self.is_guessing = was_guessing;
        self.definitions.calling.push(argv[0].clone());
        let (parameters, reach) = (self.shell.parameters.replace(argv[1..].into()), self.reach);
        let is_forked = std::mem::take(&mut self.shell.is_forked);
        let outcome = self.command(&body, input);
        (self.shell.parameters, self.shell.is_forked, self.reach) = (parameters, is_forked, reach);
        self.definitions.calling.pop();
        outcome
    }

    /// Reads `argv` as the current simple command, or as the part of it that a wrapper runs.
    pub(crate) fn run(&mut self, argv: &[String], input: &Stream) -> Outcome {
        let Some(path) = argv.first() else { return Outcome::unknown() };
        let program @ Program { name, .. } = Program::at(path);
        self.reading.commands.push(cut(name, QUOTE_BYTES));
        self.needs_program(file_name(path));
        self.reading.waits |= listed("sleep wait", name);
        self.with_words(program, &argv[1..], |reader| {
            let outcome =
                reader.listing((program, argv), input, |own| own.dispatch(program, argv, input));
            reader.declared_actions(program, argv);
            outcome
        })
    }

    /// Records the actions that a policy declares for this command.
    pub(super) fn declared_actions(&mut self, program: Program<'_>, argv: &[String]) {
        let args = &argv[1..];
        for own in self.declared.of_command(program.name, argv) {
            if !programs::asks_help(args) && !programs::is_dry_run(program, args) {
                self.by_declaration(own.is_trusted, |reader| reader.widen_act(own.action));
            }
        }
    }

    fn dispatch(&mut self, program: Program<'_>, argv: &[String], input: &Stream) -> Outcome {
        let (name, args) = (program.name, &argv[1..]);
        if let Some(outcome) = self.builtin(name, args, input) {
            return outcome;
        }
        let was_wrapped = std::mem::replace(&mut self.is_wrapped, !program.has(Fact::Loads));
        let wrapped = self.wrapper(program, args, input);
        self.is_wrapped = was_wrapped;
        if let Some(outcome) = wrapped {
            return outcome;
        }
        if let Some(outcome) = self.interpreter(program, argv, input) {
            return outcome;
        }
        self.behind_optional_words(argv, input);
        self.program(program, argv, input);
        Outcome::unknown()
    }

    pub(super) fn expand_redirects(&mut self, redirects: &[Redirect]) -> Files {
        let mut files = Files::default();
        for redirect in redirects {
            self.spend(1);
            match redirect {
                Redirect::Read(word) => files.read.push(self.expand_whole(word)),
                Redirect::Write(word) => files.written.push((Op::Write, self.expand_whole(word))),
                Redirect::Append(word) => files.written.push((Op::Edit, self.expand_whole(word))),
                Redirect::Duplicate(word) => {
                    let target = self.expand_whole(word);
                    if !target.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-') {
                        files.written.push((Op::Write, target));
                    }
                }
                Redirect::Text(text) => {
                    files.text = text.get().map(|word| self.expand_whole(word).into());
                }
            }
        }
        files
    }

    /// Records the redirections, and returns the command's input after them.
    pub(super) fn open(&mut self, files: &Files, piped: &Stream) -> Stream {
        let mut input = piped.clone();
        for path in &files.read {
            input = if path == "/dev/null" { Stream::Empty } else { self.contents(path) };
        }
        for (op, path) in &files.written {
            if path != "/dev/null" && socket_host(path).is_none() {
                self.record_file(*op, path, files.text.as_deref().map(str::len));
            }
        }
        files.text.clone().map_or(input, Stream::Known)
    }

    /// Remembers what the command wrote to files, since a later command may run them.
    pub(super) fn close(&mut self, files: &Files, outcome: Outcome) -> Outcome {
        for (op, path) in &files.written {
            if socket_host(path).is_some_and(|host| !url::is_loopback(host)) {
                self.note_hidden_upload();
            }
            if path != "/dev/null" {
                self.keep(*op, path, &outcome.output);
            }
        }
        outcome
    }

    pub(super) fn keep(&mut self, op: Op, path: &str, output: &Stream) {
        if self.shell.is_alternative {
            return;
        }
        let earlier = if op == Op::Edit { self.written(path) } else { Stream::Empty };
        let (earlier, text) =
            (earlier.text().unwrap_or_default(), output.text().unwrap_or_default());
        if self.spend(earlier.len() / 8 + text.len() + self.shell.folder.len() / 8) {
            let path = self.absolute(path);
            match [earlier, text].concat() {
                text if text.is_empty() => self.definitions.files.remove(&path),
                text => self.definitions.files.insert(path, text.into()),
            };
        }
    }
}

fn is_assignment(word: &Word) -> bool {
    matches!(word.first(), Some(Part::Bare(text)) if assignment(text).is_some())
}

/// Bash opens a connection for a path such as `/dev/tcp/HOST/PORT`.
fn socket_host(path: &str) -> Option<&str> {
    path.strip_prefix("/dev/tcp/").or(path.strip_prefix("/dev/udp/"))?.split('/').next()
}
