//! Programs that run another command.

use super::simple::program_name;
use super::{Outcome, Stream, assignment};
use crate::actions::options::{Options, subcommand};
use crate::actions::reader::Reader;
use crate::actions::text::{COMPUTED, UNKNOWN, listed};
use crate::actions::{Hazard, Op, programs, url};

const CONTAINER_VALUED: &str = "e env env-file u user w workdir v volume p publish name network net \
    entrypoint mount platform m memory cpus l label h hostname add-host cap-add cap-drop device \
    gpus pull restart security-opt shm-size tmpfs ulimit volumes-from ipc pid userns index link \
    dns group-add log-driver log-opt runtime expose";
const UV_VALUED: &str = "with with-requirements with-editable p python project directory package \
    extra group only-group env-file from index";
const SSH_VALUED: &str = "b c D E e F I i J L l m O o p Q R S W w";
/// What npm's rivals do themselves. Any other word is a script or an installed program.
const PACKAGE_VERBS: &str = "add install i remove rm uninstall update up upgrade why info view list \
    ls link unlink outdated init create publish version test t npm config patch pack audit deploy";

/// The subcommand that runs a command, its options that take a value, and how many operands come
/// before the command.
fn syntax(name: &str) -> Option<(&'static str, &'static str, usize)> {
    Some(match name {
        "sudo" | "doas" => ("", "u g h p C D R T U user group host prompt chdir", 0),
        "env" => ("", "u C S unset chdir split-string", 0),
        "time" => ("", "f o format output", 0),
        "timeout" | "gtimeout" => ("", "k s kill-after signal", 1),
        "nice" | "ionice" => ("", "n c adjustment", 0),
        "stdbuf" => ("", "i o e", 0),
        "exec" => ("", "a", 0),
        "sshpass" => ("", "p f d P", 0),
        "strace" | "ltrace" => ("", "e o p s", 0),
        "xvfb-run" => ("", "s n e f server-args", 0),
        "flock" => ("", "w E timeout", 1),
        "taskset" | "chroot" | "chrt" => ("", "", 1),
        "dotenv" => ("", "e f v", 0),
        "nohup" | "command" | "builtin" | "setsid" | "busybox" | "unbuffer" | "caffeinate"
        | "chronic" | "valgrind" | "cross-env" | "corepack" | "nyc" | "c8" | "coproc" => {
            ("", "", 0)
        }
        "npx" | "bunx" | "pnpx" => ("", "p package c call w workspace", 0),
        "npm" => ("exec|x", "package c call w workspace", 0),
        "pnpm" | "yarn" | "bun" => ("exec|dlx|x", "p package", 0),
        "uvx" => ("", UV_VALUED, 0),
        "uv" => ("run", UV_VALUED, 0),
        "poetry" | "pipenv" | "pdm" | "rye" | "pipx" | "pixi" | "hatch" => {
            ("run", "spec e environment", 0)
        }
        "conda" | "mamba" | "micromamba" => ("run", "n name p prefix cwd", 0),
        "coverage" => ("run", "source rcfile include omit data-file context concurrency", 0),
        "bundle" | "pyenv" | "rbenv" | "asdf" | "composer" | "opam" => ("exec", "", 0),
        "rustup" => ("run", "", 1),
        "direnv" => ("exec", "", 1),
        _ => return None,
    })
}

impl Reader<'_> {
    pub(super) fn wrapper(
        &mut self,
        name: &str,
        args: &[String],
        input: &Stream,
    ) -> Option<Outcome> {
        let after_dashes = || Some(&args[args.iter().position(|arg| arg == "--")? + 1..]);
        match name {
            "xargs" => return Some(self.xargs(args, input)),
            "find" => return Some(self.find(args)),
            "ssh" => return self.ssh(args, input),
            "docker" | "podman" | "nerdctl" | "docker-compose" => {
                return self.container(name, args, input);
            }
            "kubectl" | "oc" => {
                subcommand(args, "exec|run")?;
                let command = after_dashes()?;
                return Some(self.elsewhere(|reader| reader.inner(command, input)));
            }
            "mise" | "aws-vault" | "op" | "doppler" | "infisical" => {
                subcommand(args, if name == "mise" { "exec|x" } else { "exec|run" })?;
                return Some(self.inner(after_dashes()?, input));
            }
            "nix" => {
                let start = args.iter().position(|arg| listed("-c --command", arg))?;
                return Some(self.inner(&args[start + 1..], input));
            }
            "su" | "runuser" | "script" | "nix-shell" => {
                let source = Options::of(args, "c command run").value("c command run")?;
                return Some(self.child_shell(&[], source, &[], input));
            }
            "watch" => {
                let source = Options::leading(args, "n interval").1.join(" ");
                return Some(self.child_shell(&[], &source, &[], input));
            }
            _ => {}
        }
        let (phrase, valued, operands) = syntax(name)?;
        let Some(rest) = subcommand(args, phrase) else { return self.installed(name, args, input) };
        let (options, rest) = Options::leading(rest, valued);
        let command = rest.get(operands..)?;
        // To `env`, a lone dash is an option.
        let command = &command[usize::from(command.first().is_some_and(|w| listed("- --", w)))..];
        Some(self.subshell(|reader| {
            let folder = if name == "env" { "C chdir" } else { "chdir directory cwd" };
            options.values(folder).for_each(|folder| reader.enter(folder));
            let own = if name == "env" { "S split-string" } else { "call" };
            if let Some(source) =
                options.value(own).or(options.value("c").filter(|_| listed("npx npm", name)))
            {
                return reader.child_shell(
                    &[],
                    &[source, &command.join(" ")].join(" "),
                    &[],
                    input,
                );
            }
            match command {
                [flag, source, ..] if name == "flock" && flag == "-c" => {
                    reader.child_shell(&[], source, &[], input)
                }
                [] if name == "sudo" && options.has("s i") => reader.inner(&["sh".into()], input),
                _ => reader.inner(command, input),
            }
        }))
    }

    /// Runs what follows a wrapper, which may start with assignments.
    pub(super) fn inner(&mut self, command: &[String], input: &Stream) -> Outcome {
        let count = command.iter().take_while(|word| assignment(word).is_some()).count();
        command[..count].iter().for_each(|word| self.assign_word(word));
        self.spend(command.len());
        self.nested(|reader| reader.run(&command[count..], input))
    }

    /// `$SUDO git push`, or an option that a `shift` on a branch would have taken away.
    pub(super) fn behind_optional_words(&mut self, argv: &[String], input: &Stream) {
        let is_optional = |word: &&String| word.starts_with(['-', UNKNOWN]) && !word.contains('/');
        let count = argv.iter().take_while(is_optional).count();
        let Some(name) = argv.get(count).filter(|_| count > 0).map(|path| program_name(path))
        else {
            return;
        };
        if programs::is_known(name) || syntax(name).is_some() || listed("sh bash ssh", name) {
            self.doubt("a program whose name is computed");
            let (changes, guards) = (self.reading.manifest.len(), self.guards);
            self.suppose(|reader| drop(reader.inner(&argv[count..], input)));
            // `$PIP install a b` copies no file.
            self.reading.manifest.truncate(changes);
            self.guards = guards;
        }
    }

    /// `yarn jest` and `pnpm prisma db push`.
    fn installed(&mut self, name: &str, args: &[String], input: &Stream) -> Option<Outcome> {
        let rest = Options::leading(args, "C dir cwd F filter").1;
        let rest = rest.strip_prefix(&["run".to_owned()]).unwrap_or(rest);
        let program = rest.first().filter(|_| listed("yarn pnpm bun", name))?;
        let is_program = !listed(PACKAGE_VERBS, program) && programs::is_known(program);
        is_program.then(|| self.inner(rest, input))
    }

    fn xargs(&mut self, args: &[String], input: &Stream) -> Outcome {
        let (options, command) = Options::leading(args, "I n P L d a s E max-args max-procs");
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
        self.works = true;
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
                    self.touch(Op::Delete, &path, None);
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
                // Some other test picks the files.
                pattern = "{}";
            }
        }
        Outcome::unknown()
    }

    fn ssh(&mut self, args: &[String], input: &Stream) -> Option<Outcome> {
        let (host, rest) = Options::leading(args, SSH_VALUED).1.split_first()?;
        let source = Options::leading(rest, SSH_VALUED).1.join(" ");
        let is_fed = matches!(input, Stream::Unknown) || source.contains(COMPUTED);
        if is_fed && !url::is_loopback(url::host(host)) {
            self.sends_out();
        }
        Some(self.elsewhere(|reader| match input.text() {
            Some(script) if source.is_empty() => {
                reader.child_shell(&[], script, &[], &Stream::Empty)
            }
            _ => reader.child_shell(&[], &source, &[], input),
        }))
    }

    fn container(&mut self, name: &str, args: &[String], input: &Stream) -> Option<Outcome> {
        let phrases = ["exec|run", "compose|container exec|run"];
        let rest = phrases.iter().find_map(|phrase| subcommand(args, phrase))?;
        let (options, rest) = Options::leading(rest, CONTAINER_VALUED);
        let entry = options.value("entrypoint").map(str::to_owned);
        let command = Vec::from_iter(entry.into_iter().chain(rest.get(1..)?.iter().cloned()));
        self.spend(command.iter().map(String::len).sum());
        let known = self.reading.hazards.len();
        let outcome = self.elsewhere(|reader| {
            options.values("e env").for_each(|word| reader.assign_word(word));
            reader.inner(&command, input)
        });
        // A new container that shares nothing with the host has nothing to lose.
        let shares = name == "docker-compose"
            || options.has("v volume mount volumes-from device privileged");
        if subcommand(args, "run").is_some() && !shares {
            let own = self.reading.hazards.split_off(known).into_iter();
            self.reading
                .hazards
                .extend(own.filter(|hazard| !matches!(hazard, Hazard::Destructive(_))));
        }
        Some(outcome)
    }

    fn elsewhere(&mut self, read: impl FnOnce(&mut Self) -> Outcome) -> Outcome {
        self.works = true;
        self.subshell(|reader| {
            (reader.shell.is_remote, reader.shell.folder) = (true, COMPUTED.into());
            read(reader)
        })
    }
}
