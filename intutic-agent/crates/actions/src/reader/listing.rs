//! Builds the listing of programs for the command gate.

use super::Reader;
use super::walk::Stream;
use crate::catalog::{Fact, Program};
use crate::reading::listing::Invocation;
use crate::reading::manifest::Location;

impl Reader<'_> {
    /// Adds `argv` to the listing, if one is wanted, and then calls `read`, which lists whatever
    /// `argv` runs.
    pub(super) fn listing<T>(
        &mut self,
        (program, argv): (Program<'_>, &[String]),
        input: &Stream,
        read: impl FnOnce(&mut Self) -> T,
    ) -> T {
        if self.reading.listing.is_none() {
            return read(self);
        }
        let handles = program.has(Fact::Handles);
        // Locating each path copies the working folder, so a long one costs extra budget.
        let folder = if handles { self.shell.folder.len().saturating_sub(128) } else { 0 };
        if !self.spend(argv.iter().map(|word| word.len() + folder).sum()) {
            return read(self);
        }
        let locate = |path: &String| self.locate(&self.absolute(path));
        let operands = argv[1..].iter().filter(|word| handles && !word.starts_with('-'));
        let handled = Vec::from_iter(operands.map(|path| (path.clone(), locate(path))));
        let invocation = Invocation {
            name: program.name.to_owned(),
            argv: argv.to_vec(),
            quote: self.quote(),
            is_fed: matches!(input, Stream::Unknown),
            is_projects_own: matches!(locate(&argv[0]), Location::Inside(_)),
            ..Invocation::default()
        };
        let listing = self.reading.listing.get_or_insert_default();
        let (index, test_runs) = (listing.invocations.len(), self.known_test_runs);
        listing.invocations.push(invocation);
        listing.handled.extend(handled);

        let outcome = read(self);
        let invocations = &mut self.reading.listing.get_or_insert_default().invocations;
        invocations[index].wraps = invocations.len() > index + 1;
        invocations[index].runs_tests = self.known_test_runs > test_runs;
        outcome
    }

    /// Records whether the current program removes only disposable files.
    pub(super) fn list_removal(&mut self, paths: &[&str]) {
        if self.reading.listing.is_some() {
            let only_tidies = !paths.is_empty() && paths.iter().all(|own| self.is_disposable(own));
            let listed =
                self.reading.listing.iter_mut().filter_map(|own| own.invocations.last_mut());
            listed.for_each(|invocation| invocation.only_tidies = only_tidies);
        }
    }

    pub(super) fn note_doubt(&mut self, what: &'static str) {
        self.reading.listing.iter_mut().for_each(|listing| _ = listing.doubt.get_or_insert(what));
    }

    pub(super) fn list_code(&mut self) {
        self.reading.listing.iter_mut().for_each(|listing| listing.runs_code = true);
    }
}
