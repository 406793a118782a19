//! Programs that run another command.

use intutic_wire::words::listed;

use super::{Outcome, Stream, assignment};
use crate::catalog::{Fact, Program, Syntax};
use crate::classify::url;
use crate::options::{Options, subcommand};
use crate::reader::Reader;
use crate::reading::Hazard;
use crate::reading::manifest::Op;
use crate::text::{COMPUTED, UNKNOWN};

impl Reader<'_> {
    pub(super) fn wrapper(
        &mut self,
        program: Program<'_>,
        args: &[String],
        input: &Stream,
    ) -> Option<Outcome> {
        let leading = || Options::leading(args, program.valued());
        match program.syntax() {
            Some(Syntax::Xargs) => return Some(self.xargs(leading(), input)),
            Some(Syntax::Find) => return Some(self.find(args)),
            Some(Syntax::Ssh) => return self.ssh(program, args, input),
            Some(Syntax::Container) => return self.container(program, args, input),
            Some(Syntax::Watch) => {
                return Some(self.child_shell(&[], &leading().1.join(" "), &[], input));
            }
            _ => {}
        }
        let after = |phrase, marks| {
            subcommand(args, phrase)?;
            Some(&args[args.iter().position(|arg| listed(marks, arg))? + 1..])
        };
        let wraps = program.facts().any(|fact| matches!(fact, Fact::Wraps(..)));
        program.facts().find_map(|fact| match fact {
            Fact::Wraps(phrase, operands) => {
                self.wrapped(program, subcommand(args, phrase)?, operands, input)
            }
            Fact::WrapsAfter(phrase, marks) => Some(self.inner(after(phrase, marks)?, input)),
            Fact::WrapsRemotely(phrase, marks) => {
                let command = after(phrase, marks)?;
                Some(self.on_other_machine(|reader| reader.inner(command, input)))
            }
            Fact::RunsOption(names) if !wraps => {
                Some(self.child_shell(&[], Options::of(args, names).value(names)?, &[], input))
            }
            Fact::RunsInstalled(verbs) => self.installed(verbs, args, input),
            _ => None,
        })
    }

    /// Reads the command that follows a wrapper's options and its first `operands` operands.
    fn wrapped(
        &mut self,
        program: Program<'_>,
        args: &[String],
        operands: usize,
        input: &Stream,
    ) -> Option<Outcome> {
        let (options, rest) = Options::leading(args, program.valued());
        let command = rest.get(operands..)?;
        // To `env`, a lone dash is an option.
        let command = &command[usize::from(command.first().is_some_and(|w| listed("- --", w)))..];
        Some(self.subshell(|reader| {
            let mut source = None;
            for fact in program.facts().chain([Fact::Enters("chdir directory cwd")]) {
                match fact {
                    Fact::Enters(names) => options.values(names).for_each(|own| reader.enter(own)),
                    Fact::RunsOption(names) => source = options.value(names),
                    _ => {}
                }
            }
            match (source, command) {
                (Some(source), _) => {
                    reader.child_shell(&[], &[source, &command.join(" ")].join(" "), &[], input)
                }
                (_, [flag, source, ..]) if flag == "-c" => {
                    reader.child_shell(&[], source, &[], input)
                }
                (_, []) if program.name == "sudo" && options.has("s i") => {
                    reader.inner(&["sh".into()], input)
                }
                _ => reader.inner(command, input),
            }
        }))
    }

    /// Reads the command that a wrapper runs, which may start with assignments.
    pub(super) fn inner(&mut self, command: &[String], input: &Stream) -> Outcome {
        if self.is_wrapped && self.starts_own_process() {
            return Outcome::unknown();
        }
        let count = command.iter().take_while(|word| assignment(word).is_some()).count();
        command[..count].iter().for_each(|word| self.assign_word(word));
        self.spend(command.len());
        self.nested(|reader| reader.run(&command[count..], input))
    }

    /// Reads the command behind leading words that may vanish. These are variables, as in
    /// `$SUDO git push`, and options that a `shift` on a branch would have removed.
    pub(super) fn behind_optional_words(&mut self, argv: &[String], input: &Stream) {
        let is_optional = |word: &&String| word.starts_with(['-', UNKNOWN]) && !word.contains('/');
        let count = argv.iter().take_while(is_optional).count();
        if count > 0 && argv.get(count).is_some_and(|path| Program::at(path).is_known()) {
            self.note_doubt("a program whose name is computed");
            let (changes, guards) = (self.reading.manifest.len(), self.guards);
            self.read_alternative(|reader| drop(reader.inner(&argv[count..], input)));
            // Drop its file changes, or `$PIP install a b` would be read as the `install` program
            // copying a file.
            self.reading.manifest.truncate(changes);
            self.guards = guards;
        }
    }

    /// Reads an installed program that a package manager runs, as in `yarn jest` and
    /// `pnpm prisma db push`.
    fn installed(&mut self, verbs: &str, args: &[String], input: &Stream) -> Option<Outcome> {
        let rest = Options::leading(args, "C dir cwd F filter").1;
        let rest = rest.strip_prefix(&["run".to_owned()]).unwrap_or(rest);
        let is_program = rest
            .first()
            .is_some_and(|name| !listed(verbs, name) && Program::named(name).is_known());
        is_program.then(|| self.inner(rest, input))
    }

    fn xargs(&mut self, (options, command): (Options<'_>, &[String]), input: &Stream) -> Outcome {
        let items = input.text().filter(|text| self.spend(text.len())).unwrap_or(COMPUTED).trim();
        let run = |reader: &mut Self, argv: Vec<String>| {
            reader.spend(argv.iter().map(String::len).sum());
            reader.subshell(|reader| reader.inner(&argv, &Stream::Empty));
        };
        let Some(slot) = options.value("I").filter(|slot| !slot.is_empty()) else {
            let items = items.split_whitespace().filter(|_| !command.is_empty()).map(Into::into);
            run(self, command.iter().cloned().chain(items).collect());
            return Outcome::unknown();
        };
        for line in items.split('\n').map(str::trim) {
            let mut argv = Vec::new();
            for word in command {
                if word.len() < slot.len() {
                    argv.push(word.clone());
                } else if self.spend(word.matches(slot).count().saturating_mul(line.len())) {
                    argv.push(word.replace(slot, line));
                }
            }
            run(self, argv);
            if !self.spend(command.len()) {
                break;
            }
        }
        Outcome::unknown()
    }

    fn find(&mut self, args: &[String]) -> Outcome {
        self.does_more_than_wait = true;
        let args = &args[args.iter().take_while(|arg| listed("-H -L -P", arg)).count()..];
        let (starts, mut rest) =
            args.split_at(args.iter().take_while(|arg| !arg.starts_with(['-', '(', '!'])).count());
        let starts = if starts.is_empty() { &[".".to_owned()] } else { starts };
        let mut pattern = "*";
        while let [word, after @ ..] = rest {
            rest = after;
            let found = starts.iter().map(|start| format!("{start}/{pattern}"));
            if listed("-name -iname", word) {
                pattern = after.first().map_or(pattern, String::as_str);
            } else if word == "-delete" {
                for path in found {
                    if !self.spend(path.len()) {
                        break;
                    }
                    self.record_file(Op::Delete, &path, None);
                    self.removes_tree(&path, false);
                }
            } else if listed("-exec -execdir -ok -okdir", word) {
                let command;
                (command, rest) =
                    after.split_at(after.iter().take_while(|w| !listed("; +", w)).count());
                let slots = command.iter().map(|word| word.matches("{}").count()).sum::<usize>();
                let bytes = command.iter().map(String::len).sum::<usize>();
                for path in found.take(if slots == 0 { 1 } else { starts.len() }) {
                    if !self.spend(path.len().saturating_mul(slots + 1).saturating_add(bytes)) {
                        return Outcome::unknown();
                    }
                    let argv = Vec::from_iter(command.iter().map(|word| word.replace("{}", &path)));
                    self.branch(|reader| {
                        reader.subshell(|reader| reader.nested(|r| r.argv(&argv, &Stream::Empty)));
                    });
                }
            } else if pattern == "*"
                && word.starts_with('-')
                && !listed("-type -mindepth -maxdepth -depth -xdev -print", word)
            {
                // Some other test selects the files, so the pattern no longer means all of them.
                pattern = "{}";
            }
        }
        Outcome::unknown()
    }

    fn ssh(&mut self, program: Program<'_>, args: &[String], input: &Stream) -> Option<Outcome> {
        let (host, rest) = Options::leading(args, program.valued()).1.split_first()?;
        let source = Options::leading(rest, program.valued()).1.join(" ");
        let is_fed = matches!(input, Stream::Unknown) || source.contains(COMPUTED);
        if is_fed && !url::is_loopback(url::host(host)) {
            self.note_hidden_upload();
        }
        Some(self.on_other_machine(|reader| match input.text() {
            Some(script) if source.is_empty() => {
                reader.child_shell(&[], script, &[], &Stream::Empty)
            }
            _ => reader.child_shell(&[], &source, &[], input),
        }))
    }

    fn container(
        &mut self,
        program: Program<'_>,
        args: &[String],
        input: &Stream,
    ) -> Option<Outcome> {
        let phrases = ["exec|run", "compose|container exec|run"];
        let rest = phrases.iter().find_map(|phrase| subcommand(args, phrase))?;
        let (options, rest) = Options::leading(rest, program.valued());
        let entry = options.value("entrypoint").map(str::to_owned);
        let command = Vec::from_iter(entry.into_iter().chain(rest.get(1..)?.iter().cloned()));
        self.spend(command.iter().map(String::len).sum());
        // A new container that shares nothing with the host has nothing to lose.
        let shares = program.name.ends_with("-compose")
            || options.has("v volume mount volumes-from device privileged");
        let (is_throwaway, known) =
            (subcommand(args, "run").is_some() && !shares, self.reading.hazards.len());
        // Nobody waits for a detached command, so it is no evidence that tests ran.
        let was_guessing = self.is_guessing;
        self.is_guessing |= options.has("d detach");
        let outcome = self.on_other_machine(|reader| {
            reader.shell.is_throwaway = is_throwaway;
            options.values("e env").for_each(|word| reader.assign_word(word));
            reader.inner(&command, input)
        });
        self.is_guessing = was_guessing;
        if is_throwaway {
            let own = self.reading.hazards.split_off(known).into_iter();
            self.reading
                .hazards
                .extend(own.filter(|hazard| !matches!(hazard, Hazard::Destructive(_))));
        }
        Some(outcome)
    }

    fn on_other_machine(&mut self, read: impl FnOnce(&mut Self) -> Outcome) -> Outcome {
        self.does_more_than_wait = true;
        self.subshell(|reader| {
            (reader.shell.is_remote, reader.shell.folder) = (true, COMPUTED.into());
            reader.shell.is_throwaway = false;
            read(reader)
        })
    }
}
