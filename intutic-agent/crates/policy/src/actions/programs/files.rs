//! Programs that read, write and remove files.

use crate::actions::manifest::{beneath, join};
use crate::actions::options::{Options, has_flag};
use crate::actions::reader::Reader;
use crate::actions::text::{COMPUTED, file_name, listed};
use crate::actions::walk::Stream;
use crate::actions::{Action, Location, Op, sensitive};

pub(super) const PROGRAMS: &str = "cat head tail less more bat nl tac od xxd hexdump strings \
    base64 base32 sort uniq cut rev diff column gzip zcat grep egrep fgrep rg ag awk gawk jq yq \
    sed perl cp install ln mv rm unlink rmdir shred wipefs dd touch truncate tar zip chmod chown \
    patch apply_patch applypatch openssl";

impl Reader<'_> {
    /// Tells whether `name` is one of them.
    pub(super) fn file_program(&mut self, name: &str, args: &[String], input: &Stream) -> bool {
        if !listed(PROGRAMS, name) && !name.starts_with("mkfs") {
            return false;
        }
        let plain = |valued| Options::of(args, valued).operands;
        match name {
            "grep" | "egrep" | "fgrep" | "rg" | "ag" => self.search(name, args),
            "awk" | "gawk" | "jq" | "yq" => {
                let op = if has_flag(args, "-i --inplace") { Op::Edit } else { Op::Read };
                self.touch_all(op, plain("F v").get(1..).unwrap_or_default());
            }
            "sed" | "perl" => self.stream_editor(args),
            "cp" | "install" | "ln" | "mv" => self.copy(name, args),
            "rm" | "unlink" | "rmdir" => self.remove(args),
            "dd" => {
                for (key, path) in args.iter().filter_map(|arg| arg.split_once('=')) {
                    match key {
                        "if" => self.touch(Op::Read, path, None),
                        "of" => self.touch(Op::Write, path, None),
                        _ => {}
                    }
                }
            }
            "touch" | "truncate" | "shred" => self.touch_all(Op::Write, &plain("s d t r n")),
            "tar" | "zip" => self.archive(name, args),
            "chmod" | "chown" => {
                let options = Options::of(args, "");
                if options.has("R recursive") && options.operands.contains(&"/") {
                    self.destructive();
                }
            }
            "patch" | "apply_patch" | "applypatch" => {
                let given = args.iter().find(|arg| arg.contains('\n'));
                self.apply(&given.map_or(input.clone(), |text| Stream::Known(text[..].into())));
            }
            "sort" => {
                let options = Options::of(args, "o k t");
                self.touch_all(Op::Read, &options.operands);
                self.touch_all(Op::Write, &Vec::from_iter(options.values("o")));
            }
            "openssl" if args.first().is_some_and(|verb| verb == "x509") => {}
            "openssl" => {
                self.touch_all(Op::Read, &Vec::from_iter(Options::of(args, "in").values("in")));
            }
            _ if name == "wipefs" || name.starts_with("mkfs") => {
                if plain("").iter().any(|path| sensitive::is_disk(&self.absolute(path))) {
                    self.destructive();
                }
            }
            _ => self.touch_all(Op::Read, &plain(if name == "cut" { "d f c" } else { "" })),
        }
        true
    }

    /// A formatter or a linter that is told to rewrite files.
    pub(super) fn formatter(&mut self, name: &str, args: &[String]) {
        let verb = args.first().map_or("", String::as_str);
        let rewrites = listed("black isort rustfmt", name)
            || listed("cargo go ruff dotnet terraform", name) && listed("fmt format", verb)
            || listed("gofmt goimports prettier", name) && has_flag(args, "-w")
            || has_flag(args, "--fix --write");
        if rewrites && !has_flag(args, "--check --diff -check") {
            self.changes_unnamed_files();
        }
    }

    fn touch_all(&mut self, op: Op, paths: &[&str]) {
        let is_count =
            |path: &str| path.trim_start_matches('+').bytes().all(|b| b.is_ascii_digit());
        for path in paths.iter().filter(|path| **path != "-" && !is_count(path)) {
            self.touch(op, path, None);
        }
    }

    fn search(&mut self, name: &str, args: &[String]) {
        let valued =
            "e f A B C m g t T regexp file glob type include exclude exclude-dir max-count";
        let options = Options::of(args, valued);
        // These print no line of a file. To ripgrep, `-L` means to follow links.
        let only_names = options.has("l c q files files-with-matches count quiet")
            || name != "rg" && options.has("L");
        if !only_names {
            self.touch_all(
                Op::Read,
                &Vec::from_iter(
                    options.values("include g glob").filter(|glob| !glob.starts_with('!')),
                ),
            );
            let patterns = usize::from(!options.has("e f regexp file"));
            self.touch_all(Op::Read, options.operands.get(patterns..).unwrap_or_default());
        }
    }

    fn stream_editor(&mut self, args: &[String]) {
        // BSD's `-i` takes a suffix, which may be empty.
        let args = Vec::from_iter(args.iter().filter(|arg| !arg.is_empty()).cloned());
        let in_place = args.iter().any(|arg| {
            let flags = arg.strip_prefix('-').filter(|flags| !flags.starts_with(['-', 'M', 'I']));
            let flags = flags.and_then(|flags| flags.split('.').next()).unwrap_or_default();
            flags.len() < 6 && flags.contains('i') || arg.starts_with("--in-place")
        });
        let is_suffixed = |arg: &&String| arg.starts_with('-') && arg.contains("i.");
        let args = Vec::from_iter(args.iter().filter(|arg| !is_suffixed(arg)).cloned());
        let options = Options::of(&args, "e f expression file");
        let scripts = usize::from(!options.has("e f expression file"));
        let op = if in_place { Op::Edit } else { Op::Read };
        self.touch_all(op, options.operands.get(scripts..).unwrap_or_default());
    }

    fn copy(&mut self, name: &str, args: &[String]) {
        let options = Options::of(args, "t target-directory m o g S");
        let (sources, target) = match (options.value("t target-directory"), &options.operands[..]) {
            (Some(folder), sources) => (sources, folder),
            (None, [sources @ .., target]) if !sources.is_empty() => (sources, *target),
            _ => return,
        };
        let is_folder =
            target.ends_with(['/', '.']) || sources.len() > 1 || options.has("t target-directory");
        for source in sources {
            let placed = format!("{}/{}", target.trim_end_matches('/'), file_name(source));
            let placed = if is_folder { &placed } else { target };
            if !self.spend(placed.len()) {
                return;
            }
            // A backup that is still a secret file has been read by nobody.
            match name {
                "mv" => self.touch(Op::Move, source, None),
                _ if crate::actions::is_secret_path(placed) => {}
                _ => self.touch(Op::Read, source, None),
            }
            self.touch(if name == "mv" { Op::Move } else { Op::Write }, placed, None);
        }
    }

    fn archive(&mut self, name: &str, args: &[String]) {
        let valued = if name == "zip" { "x exclude" } else { "f file C directory exclude" };
        let options = Options::of(args, valued);
        let old_style = options.operands.first().filter(|_| !args[0].starts_with('-'));
        if name == "zip" || options.has("c create") || old_style.is_some_and(|f| f.contains('c')) {
            let own = usize::from(name == "zip" || old_style.is_some());
            self.touch_all(Op::Read, options.operands.get(own..).unwrap_or_default());
        } else if let Some(folder) = options.value("C directory") {
            self.touch(Op::Write, folder, None);
        }
    }

    fn remove(&mut self, args: &[String]) {
        let options = Options::of(args, "");
        for path in &options.operands {
            self.touch(Op::Delete, path, None);
            if options.has("r R recursive") {
                self.removes_tree(path, true);
            }
        }
    }

    /// A tree in the workspace or in a temporary folder is everyday work.
    pub(in crate::actions) fn removes_tree(&mut self, path: &str, is_forced: bool) {
        if path.is_empty() {
            return;
        }
        let absolute = self.absolute(path);
        let whole =
            absolute.strip_suffix("/*").map_or(absolute.clone(), |folder| join("/", folder));
        let location = self.locate(&absolute);
        let is_vital = sensitive::is_system_folder(&whole) || whole == self.home;
        if is_vital && !absolute.starts_with(COMPUTED) {
            self.destructive();
        }
        let holds_workspace = beneath(&self.root, &absolute).is_some();
        if is_vital || is_forced && (location == Location::Outside || holds_workspace) {
            self.act(Action::Destroy);
        }
    }

    pub(super) fn apply(&mut self, patch: &Stream) {
        if !patch.text().is_some_and(|text| self.spend(text.len()) && self.patch(text)) {
            self.changes_unnamed_files();
        }
    }

    pub(super) fn changes_unnamed_files(&mut self) {
        self.touch(Op::Edit, &format!("./{COMPUTED}"), None);
    }
}
