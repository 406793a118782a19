//! Decides which programs are test runs, and whether they passed.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use intutic_evidence::event::{self, Event};
use intutic_policy::Suite;
use intutic_policy::judge::{Program, Tests};
use jiff::Timestamp;

use super::{Image, LOGGED_PATH_BYTES, ProcessTree};
use crate::blocking::lock;

const LOGGED_WORDS: usize = 64;

#[derive(Default)]
pub(super) struct TestRun {
    /// For a script or a target: the test runs inside it that failed and were not made good. `pytest || true` in
    /// a makefile does not make `make test` pass.
    failed: Mutex<BTreeSet<Vec<String>>>,
    /// Whether it has started a program. A target that is "up to date" starts none.
    has_child: AtomicBool,
}

impl TestRun {
    /// Returns `None` unless `program` is a test run of its own. A suite may start runners that are
    /// meant to fail, and one command may start itself again under another interpreter.
    pub(super) fn of(program: &Program, parent: Option<&Image>) -> Option<Self> {
        let outer = around(program, parent);
        let is_part = |tests: &Tests| {
            outer.is_some_and(|(outer, own, _)| {
                own.is_runner() || own.words() == tests.words() && outer.folder == program.folder
            })
        };
        if let Some((_, _, run)) = outer.filter(|_| !program.tests.iter().any(is_part)) {
            run.has_child.store(true, Ordering::Relaxed);
        }
        (!is_part(program.tests.as_ref()?)).then(Self::default)
    }
}

/// The nearest test run that `program` is inside. An agent that a suite starts makes calls of its
/// own, and those are not inside the suite.
fn around<'a>(
    program: &Program,
    parent: Option<&'a Image>,
) -> Option<(&'a Program, &'a Tests, &'a TestRun)> {
    let call = |program: &Program| program.call.as_ref().map(|call| call.number());
    let ancestors = parent?.lineage().take_while(|image| call(&image.program) == call(program));
    ancestors.filter(|image| !image.has_ended()).find_map(|image| {
        Some((&image.program, image.program.tests.as_ref()?, image.test_run.as_ref()?))
    })
}

/// Says what kind of suite `image` is part of, if it is inside a test run with no failure so far.
pub(super) fn suite_around(image: &Image, is_to_host_port: bool) -> Option<Suite> {
    let (_, tests, run) = around(&image.program, image.parent.as_deref())?;
    let suite = if is_to_host_port && tests.is_runner() { Suite::Local } else { Suite::Other };
    lock(&run.failed).is_empty().then_some(suite)
}

impl ProcessTree {
    pub(super) fn end_test_run(&self, image: &Image, status: u8, time: Timestamp) {
        let Image { program, parent, .. } = image;
        let Some((tests, run)) = program.tests.as_ref().zip(image.test_run.as_ref()) else {
            return;
        };
        if status == 0 && tests.needs_child() && !run.has_child.load(Ordering::Relaxed) {
            return;
        }
        let passed = status == 0 && lock(&run.failed).is_empty();
        let outer = around(program, parent.as_deref());
        if let Some((_, _, outer)) = outer {
            // A retry may add options, as `pytest || pytest --last-failed` does.
            let operands = tests.words().iter().filter(|word| !word.starts_with('-'));
            let name = Vec::from_iter(operands.chain([&program.folder]).cloned());
            match passed {
                true => lock(&outer.failed).remove(&name),
                false => lock(&outer.failed).insert(name),
            };
        }
        program.end_tests(&self.engine, passed, outer.is_none(), time.as_second().unsigned_abs());

        let mut command =
            self.scanner.scrub_arguments(tests.words(), intutic_actions::is_secret_path);
        command.truncate(LOGGED_WORDS);
        command
            .iter_mut()
            .for_each(|word| word.truncate(word.floor_char_boundary(LOGGED_PATH_BYTES)));
        let folder = match Path::new(&program.folder).strip_prefix(&self.engine.place().root) {
            _ if tests.are_remote() => event::TestRun::REMOTE.to_owned(),
            Ok(inner) if inner.as_os_str().is_empty() => ".".to_owned(),
            Ok(inner) => self.loggable(&inner.to_string_lossy()),
            Err(_) => self.loggable(&program.folder),
        };
        self.journal.record(&Event::Test(Box::new(event::TestRun {
            exec: image.number,
            started: image.started,
            ended: time,
            command,
            folder,
            status,
            passed,
        })));
    }
}
