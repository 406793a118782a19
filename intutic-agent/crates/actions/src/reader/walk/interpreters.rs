//! Shells and interpreters, which take code as an argument, on their input or from a file.

use intutic_wire::words::listed;

use super::{Outcome, Stream};
use crate::catalog::{Fact, Program, Syntax};
use crate::options::Options;
use crate::reader::Reader;
use crate::reader::code::Language;
use crate::text::file_name;

impl Reader<'_> {
    pub(super) fn interpreter(
        &mut self,
        program: Program<'_>,
        argv: &[String],
        input: &Stream,
    ) -> Option<Outcome> {
        let (name, args) = (program.name, &argv[1..]);
        match program.syntax() {
            Some(Syntax::Shell) => self.shell_program(args, input),
            Some(Syntax::Python) => self.python(args, input),
            Some(Syntax::Node) => self.node(args, input),
            Some(Syntax::Script) => {
                let (options, rest) = Options::leading(args, program.valued());
                if options.has("i") {
                    self.stream_editor(args);
                }
                (!options.has("e i") && !rest.is_empty()).then(|| self.inner(rest, input))
            }
            _ if argv[0].contains('/') || name.ends_with(".py") => {
                let Stream::Known(text) = self.written(&argv[0]) else { return None };
                let first_line = text.lines().next().filter(|line| line.starts_with("#!"));
                Some(match first_line.unwrap_or(name) {
                    kind if kind.contains("python") || kind.ends_with(".py") => {
                        self.interpret(Language::Python, &text)
                    }
                    kind if kind.contains("node") => self.interpret(Language::JavaScript, &text),
                    _ => self.child_shell(&[], &text, args, input),
                })
            }
            _ => None,
        }
    }

    /// Reads `source` in a new shell that has these `options` and `parameters`.
    pub(crate) fn child_shell(
        &mut self,
        options: &[String],
        source: &str,
        parameters: &[String],
        input: &Stream,
    ) -> Outcome {
        if self.starts_own_process() {
            return Outcome::unknown();
        }
        self.subshell(|reader| {
            let shell = &mut reader.shell;
            (shell.exits_on_error, shell.is_tested, shell.pipefail) = (false, false, false);
            (shell.exits_on_unset, shell.parameters) = (false, Some(parameters.into()));
            reader.set(options);
            reader.nested(|reader| reader.script(source, input))
        })
    }

    fn shell_program(&mut self, args: &[String], input: &Stream) -> Option<Outcome> {
        // `+x` switches an option off. Of such options, only `+o` and `+O` take a value.
        let dashed = Vec::from_iter(args.iter().map(|arg| match arg.strip_prefix('+') {
            Some(letters) if letters.ends_with(['o', 'O']) => "-o".to_owned(),
            Some(_) => "-x".to_owned(),
            None => arg.clone(),
        }));
        let (options, rest) = Options::leading(&dashed, "o O rcfile init-file");
        let rest = &args[args.len() - rest.len()..];
        let flags = &args[..args.len() - rest.len()];
        if options.has("n version help") {
            return None;
        }
        Some(match rest {
            [source, after @ ..] if options.has("c") => {
                self.child_shell(flags, source, after.get(1..).unwrap_or_default(), input)
            }
            [path, after @ ..] if !options.has("s") && !listed("- /dev/stdin", path) => {
                match self.written(path) {
                    Stream::Known(text) => self.child_shell(flags, &text, after, input),
                    _ => self.inner(rest, input),
                }
            }
            _ => self.child_shell(flags, input.text()?, rest, &Stream::Empty),
        })
    }

    fn python(&mut self, args: &[String], input: &Stream) -> Option<Outcome> {
        // What follows `-m MODULE` belongs to the module.
        let ends = |arg: &String| arg.starts_with("-m") || listed("-um -Bm -Im", arg);
        let (own, module) = args.split_at(args.iter().position(ends).unwrap_or(args.len()));
        let (options, rest) = Options::leading(own, "c W X");
        if let Some(source) = options.value("c") {
            return Some(self.interpret(Language::Python, source));
        }
        match (rest, module) {
            ([], [flag, after @ ..]) => {
                let attached = flag.strip_prefix("-m").filter(|name| !name.is_empty());
                let argv =
                    Vec::from_iter(attached.map(Into::into).into_iter().chain(after.to_vec()));
                self.spend(argv.iter().map(String::len).sum());
                Some(self.inner(&argv, input))
            }
            _ => self.file_or_input(Language::Python, &args[own.len() - rest.len()..], input),
        }
    }

    fn node(&mut self, args: &[String], input: &Stream) -> Option<Outcome> {
        let (options, rest) = Options::leading(args, "e eval p print r require import loader");
        match options.value("e eval p print") {
            Some(source) => Some(self.interpret(Language::JavaScript, source)),
            None if options.has("test c check run") => None,
            None => self.file_or_input(Language::JavaScript, rest, input),
        }
    }

    fn file_or_input(
        &mut self,
        language: Language,
        rest: &[String],
        input: &Stream,
    ) -> Option<Outcome> {
        let Some(path) = rest.first().filter(|path| *path != "-") else {
            return Some(self.interpret(language, input.text()?));
        };
        self.needs_program(file_name(path));
        let name = file_name(path);
        // `jest.js` is Jest and `npm-cli.js` is npm, but `test.js` is not the shell's `test`.
        let known = [".js", ".cjs", ".mjs"]
            .into_iter()
            .find_map(|ending| name.strip_suffix(ending))
            .map(|stem| Program::named(stem.strip_suffix("-cli").unwrap_or(stem)))
            .filter(|own| own.is_known() && !own.has(Fact::Watches));
        let program = known.unwrap_or_else(|| Program::named(name));
        self.with_words(program, &rest[1..], |reader| {
            if !program.has(Fact::Loads) || reader.wrapper(program, &rest[1..], input).is_none() {
                reader.program(program, rest, input);
            }
            reader.declared_actions(program, rest);
        });
        if let Stream::Known(text) = self.written(path) {
            self.interpret(language, &text);
        }
        Some(Outcome::unknown())
    }

    fn interpret(&mut self, language: Language, source: &str) -> Outcome {
        self.nested(|reader| reader.code(language, source));
        Outcome::unknown()
    }
}
