//! The programs that really start in the sandbox: which call started each, what its arguments
//! show, and how its tests ended.

mod connection;
mod tie;

use std::sync::{Arc, OnceLock};

pub use connection::{ProcessJudge, ProcessJudgement};
use intutic_actions::{
    Act, Action, Actions, Branches, Place, Reading, Setting, read_process, record,
};
pub use tie::Parent;

use super::{Symptoms, symptoms};
use crate::calls::{Call, Moment};
use crate::detectors::Suite;
use crate::engine::Engine;
use crate::policy::ActivePolicy;
use crate::session::{Credit, Session, StartedCall};

/// A program that has started.
pub struct Program {
    /// Its command as a person would have typed it. It may hold a secret.
    pub command: Vec<String>,
    /// Whether it is a shell that takes commands from its input.
    pub is_prompt: bool,
    pub folder: String,
    /// The tool call that started it, directly or through its ancestors.
    pub call: Option<Arc<StartedCall>>,
    /// The actions that are judged when it connects. Running tests is not among them.
    pub actions: Actions,
    pub tests: Option<Tests>,
    /// What was let through when it connected. That covers its descendants and its traffic too.
    passed: OnceLock<Vec<Credit>>,
}

/// The test run that a program is.
pub struct Tests {
    act: Act,
    started: Moment,
}

impl Program {
    /// Reads a program that has just started. `file` is the path that was given to `execve`.
    pub fn start(
        engine: &Engine,
        (arguments, file): (&[String], &str),
        folder: String,
        parent: Parent<'_>,
    ) -> Self {
        let place = Place { folder, ..engine.place.clone() };
        let command = intutic_actions::command_of(arguments, file, &place);
        let Reading { acts, .. } = read(&command, &[], &place, &engine.policy(), false);
        let (tests, others): (Vec<_>, Vec<_>) =
            acts.into_iter().partition(|act| act.action == Action::RunTests);

        let session = &mut *engine.session();
        let call = tie::find(&mut session.open_calls, &command, parent);
        let tests = tests.into_iter().next().map(|act| {
            let started = match &call {
                Some(call) => (call.number, position_in(call, &act)),
                None => (session.ledger.admitted(), usize::MAX),
            };
            Tests { act, started }
        });
        Self {
            actions: others.iter().map(|act| act.action).collect(),
            folder: place.folder,
            passed: OnceLock::new(),
            is_prompt: intutic_actions::is_prompt(&command),
            command,
            call,
            tests,
        }
    }

    /// Its command as the log keeps it.
    pub fn recorded(&self, engine: &Engine) -> String {
        // A harness, or a script around one, may have been given the prompt as an argument.
        let may_be_harness = self.call.is_none() && self.actions.is_empty() && self.tests.is_none();
        match may_be_harness && !engine.records_prompts {
            true => record::arguments(&engine.scanner, &record::without_operands(&self.command)),
            false => record::arguments(&engine.scanner, &self.command),
        }
    }

    /// Whether it has actions that have not been let through.
    pub fn awaits_verdict(&self) -> bool {
        !self.actions.is_empty() && self.passed.get().is_none()
    }

    /// Notes that its tests have ended. With `is_outermost`, no script or target around it is a test
    /// run too, so this one is counted unless its call showed it.
    pub fn end_tests(&self, engine: &Engine, has_passed: bool, is_outermost: bool, now: u64) {
        let Some(Tests { act, started }) = &self.tests else { return };
        let session = &mut *engine.session();
        let is_counted =
            self.call.as_ref().is_some_and(|own| own.call.shape.actions.contains(act.action));
        if is_outermost && !is_counted {
            session.ledger.admit(&Call::of_acts(vec![act.clone()]), now);
        }
        session.ledger.note_test_process(*started, has_passed, now);
        let call = self.call.as_ref().map(|call| call.number);
        session.processes.latest_pass = has_passed.then_some((call, started.1));
    }

    /// Notes that the program has failed, and returns any signs that the sandbox's files caused it.
    pub fn fail(&self, engine: &Engine, command: &[String]) -> Symptoms {
        let runner = self.call.as_ref().map(|call| call.runner);
        runner.into_iter().for_each(|own| engine.session().processes.have_failed.insert(own, true));
        let place = Place { folder: self.folder.clone(), ..engine.place.clone() };
        let reading = read(command, &[], &place, &engine.policy(), false);
        Symptoms { runner, found: symptoms::of_process(command, &reading, &place) }
    }

    pub(super) fn passed(&self) -> &[Credit] {
        self.passed.get().map_or(&[], Vec::as_slice)
    }
}

impl Tests {
    /// The runner and its arguments.
    pub fn words(&self) -> &[String] {
        &self.act.words
    }

    /// Whether no test has run unless the program started another, as with `make test`.
    pub fn needs_child(&self) -> bool {
        self.act.needs_child() && !self.act.is_remote
    }

    /// Whether the tests run on another machine or in a container.
    pub fn are_remote(&self) -> bool {
        self.act.is_remote
    }

    /// Whether the program is a test runner, and not a script or a target that may start one.
    pub fn is_runner(&self) -> bool {
        self.act.is_by_runner()
    }
}

/// Notes that the kernel has lost events. A failed test run may be among them.
pub fn note_lost_processes(engine: &Engine) {
    let session = &mut *engine.session();
    (session.ledger.are_tests_unproved, session.ledger.passed_at) = (true, None);
    session.processes.latest_pass = None;
}

/// Whether tests have passed earlier in `call`, with no edit between them and its scripts. With no
/// call, whether they have passed outside any call.
pub(super) fn has_just_passed(session: &Session, call: Option<&StartedCall>) -> bool {
    match (session.processes.latest_pass, call) {
        (Some((None, _)), None) => session.ledger.passed_at.is_some(),
        (Some((Some(number), position)), Some(own)) if number == own.number => {
            let last = own.scripts().max().unwrap_or(usize::MAX);
            !session.ledger.has_edit_after(number)
                && !own.call.edits().any(|edit| position < edit && edit <= last)
        }
        _ => false,
    }
}

/// The position in `call` of the test run `act`. If the call does not show it, this is the earliest
/// command that may have started it, so that no later edit is overlooked.
fn position_in(call: &StartedCall, act: &Act) -> usize {
    let shown = call.untaken(act).map(|index| call.call.reading.acts[index].position);
    call.take(act);
    let tests = || call.call.acts(Action::RunTests).map(|own| own.position);
    shown.or_else(|| tests().chain(call.scripts()).min()).unwrap_or(0)
}

fn read(
    command: &[String],
    variables: &[(String, String)],
    place: &Place,
    policy: &ActivePolicy,
    is_listed: bool,
) -> Reading {
    let (limits, declared) = (policy.source.commands, &policy.source.declared);
    read_process(command, variables, &Setting { place, limits, declared, aliases: &[], is_listed })
}

/// What is known of a process when it connects, beyond its arguments.
pub struct Surroundings<'a> {
    pub variables: &'a [(String, String)],
    pub branches: Branches,
    pub traffic: Traffic,
    /// Present if it is part of a test run that has not ended, and has had no failure so far.
    pub suite: Option<Suite>,
}

/// What a process is about to send.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Traffic {
    /// An HTTP request that only reads.
    Download,
    /// Any other HTTP request.
    Request,
    /// Bytes that are relayed unread.
    Unread,
}
