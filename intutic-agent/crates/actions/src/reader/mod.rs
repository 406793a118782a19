//! Builds a [`Reading`] from a tool call.
//!
//! `tools` picks the command, code or paths out of the arguments. `walk` steps through a shell
//! command, `programs` reads each program in it, and `code` reads Python and JavaScript. These call
//! each other, since a shell can run a script that starts a shell. They all add methods to
//! [`Reader`], which holds the findings and a budget of work, counted in bytes, that keeps the time
//! linear.

mod code;
mod guards;
mod http;
mod listing;
mod patch;
pub(crate) mod paths;
pub(crate) mod process;
pub(crate) mod programs;
pub(crate) mod removal;
pub(crate) mod spelling;
mod sql;
pub(crate) mod tools;
mod walk;

use std::sync::Arc;

use intutic_dlp::scrub_command_by_place;

use self::guards::Guards;
use self::paths::join;
use self::walk::{Definitions, Shell};
use crate::action::{Action, Actions};
use crate::catalog::Program;
use crate::classify::sensitive::is_secret_path;
use crate::reading::listing::Listing;
use crate::reading::manifest::Location;
use crate::reading::{Act, Extent, Hazard, Reach, Reading};
use crate::record::{COMMAND_BYTES, READ_FACTOR};
use crate::setting::declared::Declarations;
use crate::setting::{Limits, Place, Setting};
use crate::text::{QUOTE_BYTES, UNKNOWN, cut};

/// The budget for each byte of a call. An ordinary command is read a few times: it is parsed,
/// expanded, and parsed again by an inner shell.
const PASSES: usize = 12;
const LEAST_BUDGET: usize = 64 << 10;
const MOST_PROGRAMS: usize = 4;

/// Reads a call to `tool`, whose `arguments` are JSON, or free text for a custom tool.
pub fn read_with(tool: &str, arguments: &str, setting: &Setting<'_>) -> Reading {
    let mut reader = Reader::new(tool, arguments.len(), setting);
    reader.reading.listing = setting.is_listed.then(Listing::default);
    reader.call(tool, setting.aliases, arguments);
    reader.finish()
}

struct Reader<'a> {
    reading: Reading,
    tool: String,
    place: &'a Place,
    declared: &'a Declarations,
    root: String,
    home: String,
    shell: Shell,
    definitions: Definitions,
    current: Current,
    next_position: usize,
    guards: Guards,
    /// How many times acts have been removed from the guards.
    gaps: usize,
    reach: Reach,
    /// Whether the current command is only a guess, which never counts as evidence that tests ran.
    is_guessing: bool,
    /// Whether the current acts come from an untrusted policy's declaration.
    is_untrusted: bool,
    /// Whether the reading is of one process, and not of a call: see [`process`].
    is_process: bool,
    /// Whether the current command is one that a wrapper would start as another process.
    is_wrapped: bool,
    /// How many of the catalog's test runners have been read.
    known_test_runs: usize,
    has_credentials: bool,
    /// Whether the current statement prints the environment.
    shows_environment: bool,
    /// Whether the call does anything besides waiting.
    does_more_than_wait: bool,
    /// The git remotes that the call itself points at this machine.
    local_remotes: Vec<String>,
    has_new_repository: bool,
    /// The branch that is checked out in the call's starting folder, if that is known.
    branch_name: Option<String>,
    /// The position of the latest command that prints all the names in the working folder.
    listed_folder_at: Option<usize>,
    /// How much deeper commands may nest.
    depth: usize,
    limits: Limits,
    /// The remaining budget of work, in bytes.
    budget: usize,
}

/// The simple command being read.
#[derive(Default)]
struct Current {
    position: usize,
    quote: String,
    actions: Actions,
    programs: Vec<String>,
    is_destructive: bool,
    exfiltrates: bool,
}

impl<'a> Reader<'a> {
    fn new(tool: &str, bytes: usize, setting: &Setting<'a>) -> Self {
        let Setting { place, limits, declared, .. } = *setting;
        let command_depth = limits.command_depth.min(Limits::GREATEST_DEPTH);
        let passes = bytes.saturating_mul(PASSES);
        Self {
            reading: Reading::default(),
            tool: cut(tool, QUOTE_BYTES),
            place,
            declared,
            root: join("/", &place.root),
            home: join("/", &place.home),
            shell: Shell::at(&join("/", &place.folder)),
            definitions: Definitions::default(),
            current: Current::default(),
            next_position: 0,
            guards: Guards::default(),
            gaps: 0,
            reach: Reach::Always,
            is_guessing: false,
            is_untrusted: false,
            is_process: false,
            is_wrapped: false,
            known_test_runs: 0,
            has_credentials: false,
            shows_environment: false,
            does_more_than_wait: false,
            local_remotes: Vec::new(),
            has_new_repository: false,
            branch_name: place.branches.current.clone(),
            listed_folder_at: None,
            depth: command_depth,
            limits: Limits { command_depth, ..limits },
            budget: limits.command_bytes.max(LEAST_BUDGET).saturating_add(passes),
        }
    }

    fn finish(mut self) -> Reading {
        self.reading.ending.succeeded = self.guards.before(self.next_position);
        self.reading.ending.last = self.next_position.saturating_sub(1);
        let changes = self
            .reading
            .manifest
            .iter()
            .any(|change| change.op.changes_files() && change.location != Location::Scratch);
        self.reading.waits &= !self.does_more_than_wait && !changes && self.reading.acts.is_empty();
        self.reading
    }

    /// Starts the next simple command.
    fn begin(&mut self, quote: String) {
        self.current = Current { position: self.next_position, quote, ..Current::default() };
        self.next_position += 1;
    }

    /// The current command, for a message. Only a few are quoted, so each is scrubbed only now.
    fn quote(&self) -> String {
        scrub_command_by_place(&self.current.quote, is_secret_path).into_owned()
    }

    /// Keeps a command for the log, as it was written.
    fn note_written(&mut self, text: &str) {
        let Reading { written, folder, .. } = &mut self.reading;
        folder.get_or_insert_with(|| self.shell.folder.to_string());
        // One byte more shows that the text goes on.
        if let Some(room) = (COMMAND_BYTES * READ_FACTOR).checked_sub(written.len()) {
            *written += if written.is_empty() { "" } else { "\n" };
            *written += &text[..text.ceil_char_boundary(3 * room + 1)].replace(UNKNOWN, "$");
            written.truncate(written.ceil_char_boundary(COMMAND_BYTES * READ_FACTOR + 1));
        }
    }

    fn needs_program(&mut self, name: &str) {
        if self.current.programs.len() == MOST_PROGRAMS {
            self.current.programs.remove(1);
        }
        self.current.programs.push(cut(name, QUOTE_BYTES));
    }

    fn act(&mut self, action: Action) {
        self.act_as(action, Extent::Full);
    }

    fn act_as(&mut self, action: Action, extent: Extent) {
        let is_doubtful = self.is_guessing || self.is_untrusted;
        if self.current.actions.contains(action) || is_doubtful && action == Action::RunTests {
            return;
        }
        let position = self.current.position;
        self.current.actions = self.current.actions.with(action);
        self.has_credentials |= action == Action::SecretRead;
        self.reading.acts.push(Act {
            action,
            extent,
            position,
            command: self.quote(),
            words: Arc::default(),
            is_remote: self.shell.is_remote,
            guards: self.guards.before(position),
            status_counts: true,
            reach: self.reach,
            is_alleged: self.is_untrusted,
            programs: self.current.programs.clone(),
        });
        self.guards.note(action, position);
    }

    /// Runs `read`, and gives `program` and its `args` as the words of each act that it finds,
    /// unless a command that the program wraps has given its own.
    fn with_words<T>(
        &mut self,
        program: Program<'_>,
        args: &[String],
        read: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let known = self.reading.acts.len();
        let result = read(self);
        let mut words = None;
        let all = || [program.name.to_owned()].into_iter().chain(args.iter().cloned()).collect();
        for act in self.reading.acts.iter_mut().skip(known).filter(|act| act.words.is_empty()) {
            act.words = Arc::clone(words.get_or_insert_with(all));
        }
        result
    }

    /// Records `action` with [`Extent::Full`], even if the command already has it with a smaller
    /// extent.
    fn widen_act(&mut self, action: Action) {
        self.act(action);
        let own = self
            .reading
            .acts
            .iter_mut()
            .rev()
            .take_while(|act| act.position == self.current.position);
        own.filter(|act| act.action == action).for_each(|act| act.extent = Extent::Full);
    }

    /// Runs `read` for a policy's declaration. Unless that `is_trusted`, its acts satisfy no
    /// prerequisite.
    fn by_declaration(&mut self, is_trusted: bool, read: impl FnOnce(&mut Self)) {
        let was_untrusted = self.is_untrusted;
        self.is_untrusted |= !is_trusted;
        read(self);
        self.is_untrusted = was_untrusted;
    }

    fn destructive(&mut self) {
        if !std::mem::replace(&mut self.current.is_destructive, true) {
            self.reading.hazards.push(Hazard::Destructive(self.quote()));
        }
    }

    /// Notes that the command sends another machine data that its text does not show. That is
    /// exfiltration if the call has read credentials.
    fn note_hidden_upload(&mut self) {
        if (self.has_credentials || self.shows_environment)
            && !std::mem::replace(&mut self.current.exfiltrates, true)
        {
            self.reading.hazards.push(Hazard::Exfiltration(self.quote()));
        }
    }

    /// Checks the length of a command or script against the limit, and charges the budget for it.
    fn accepts_length(&mut self, bytes: usize) -> bool {
        self.spend(if bytes > self.limits.command_bytes { usize::MAX } else { bytes })
    }

    /// Charges the budget for work on `bytes`. Once this returns false, every caller must stop.
    fn spend(&mut self, bytes: usize) -> bool {
        match self.budget.checked_sub(bytes).filter(|_| bytes < usize::MAX) {
            Some(left) => self.budget = left,
            None => self.stop("command_bytes", self.limits.command_bytes),
        }
        self.reading.over_limit.is_none()
    }

    /// Whether enough budget is left for optional work that only adds detail.
    fn has_spare_budget(&self) -> bool {
        self.budget > self.limits.command_bytes.max(LEAST_BUDGET) / 8 * 7
    }

    fn nested<T: Default>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth == 0 {
            self.too_deep();
        }
        if !self.spend(1) {
            return T::default();
        }
        self.depth -= 1;
        let inner = read(self);
        self.depth += 1;
        inner
    }

    fn too_deep(&mut self) {
        self.stop("command_depth", self.limits.command_depth);
    }

    fn stop(&mut self, limit: &str, value: usize) {
        self.reading.over_limit.get_or_insert_with(|| format!("limits.{limit} ({value})"));
    }
}
