//! Judges a program's actions when it, or a descendant, first connects to something outside.
//!
//! An action is counted once and approved once. So this leaves out what was let through with the
//! program's tool call or with one of its ancestors.

use std::sync::Arc;

use intutic_actions::{Act, Action, Actions, Extent, Lane, Place, text};
use intutic_wire::Refusal;

use super::{Program, Surroundings, Traffic, has_just_passed, read};
use crate::budget::BudgetStatus;
use crate::calls::Call;
use crate::detectors::{Attempt, Origin, PendingFinding, RawFinding, Seen, missing_predecessor};
use crate::engine::Engine;
use crate::finding::{Disposition, Finding, TAG};
use crate::graph::{Broadcast, Caller};
use crate::id::Id;
use crate::judge::approval::refusal;
use crate::judge::outbound::Sender;
use crate::judge::weighing::{Weighed, weigh};
use crate::judge::{Answers, ApprovalRequest, Decision, Question, custom};
use crate::rules::commands::Screening;
use crate::session::{Credit, Session, StartedCall};

pub struct ProcessJudge<'a> {
    engine: &'a Engine,
    program: &'a Program,
    /// The program's actions, less those that an ancestor was let through with.
    call: Call,
    /// All of the program's actions.
    credits: Vec<Credit>,
    /// The tool call that started the program, or else a running one that shows its actions.
    started: Option<Arc<StartedCall>>,
    origin: Origin,
    seen: Seen,
    timing: Timing,
    sender: Sender,
}

/// When a program's actions get their verdict.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Timing {
    Now,
    /// The only action is a git push that the proxy will see. It is counted and held there, where
    /// an approval can be for those very commits, and here it can only be denied.
    OnWire,
    /// A tool that resets a database only downloads something, such as its own plugin. It is judged
    /// if it ever reaches a database outside the sandbox.
    Later,
}

pub struct ProcessJudgement {
    /// The record for the log, or `None` if nothing was left to judge.
    pub decision: Option<Decision>,
    pub findings: Vec<Finding>,
    pub outcome: Result<(), Refusal>,
}

impl<'a> ProcessJudge<'a> {
    pub fn new(
        engine: &'a Engine,
        caller: &Caller<'_>,
        (program, ancestors): (&'a Program, &[&Program]),
        Surroundings { variables, branches, traffic, suite }: Surroundings<'_>,
        budget: BudgetStatus,
    ) -> Self {
        let sender = Sender::of(engine, caller, program.call.as_deref(), budget);
        let gate = &sender.policy.source.gate;
        let place = Place { folder: program.folder.clone(), branches, ..engine.place.clone() };
        let mut reading = read(&program.command, variables, &place, &sender.policy, gate.is_on());
        reading.acts.retain(|act| act.action != Action::RunTests);
        let listing = reading.listing.take().filter(|_| !reading.acts.is_empty());
        let screening = listing.and_then(|listing| gate.screen(&reading, &listing, ""));
        // The files that the program writes do not leave the sandbox.
        reading.manifest.clear();
        reading.written = program.recorded(engine);

        let credits = Vec::from_iter(reading.acts.iter().map(Credit::of_any));
        let earlier = || ancestors.iter().flat_map(|ancestor| ancestor.passed());
        reading.acts.retain(|act| !earlier().any(|own| own.covers(Credit::of_any(act))));

        let mut session = engine.session();
        let acts = &reading.acts;
        let started = program.call.clone().or_else(|| {
            let mut running = session.open_calls.running().map(|call| call.started());
            running.find(|call| shows_all(call, acts))
        });
        let is_alone = started.is_none() && session.open_calls.running().next().is_none();
        let is_typed =
            |act: &Act| is_alone && session.command.acts.iter().any(|own| own.shows(act));
        let is_asked_for = |act: &Act| is_typed(act) || session.command.implies(act.action);
        let origin = if acts.iter().all(is_asked_for) { Origin::Person } else { Origin::Agent };
        let is_permitted =
            acts.iter().all(is_typed) || started.as_ref().is_some_and(|call| call.is_approved);
        drop(session);

        let screening = screening.map(|own| own.of_process(is_permitted));
        let timing = match &acts[..] {
            [_, ..] if traffic == Traffic::Download && acts.iter().all(Act::is_on_database) => {
                Timing::Later
            }
            [only] if traffic != Traffic::Unread && is_push(only) => Timing::OnWire,
            _ => Timing::Now,
        };
        let seen = suite.map_or(Seen::InProcess, Seen::InSuite);
        let call = Call::of_reading(reading, screening);
        Self { engine, program, call, credits, started, origin, seen, timing, sender }
    }

    pub fn call(&self) -> &Call {
        &self.call
    }

    /// Counts the actions unless something stops them.
    pub fn decide(&self, answers: &Answers) -> Result<ProcessJudgement, Question> {
        let Self { engine, program, call, started, .. } = self;
        let no_verdict = ProcessJudgement { decision: None, findings: Vec::new(), outcome: Ok(()) };
        if self.timing == Timing::Later {
            return Ok(no_verdict);
        }
        let session = engine.session();
        let acts = &call.reading.acts;
        let shown_by = started.as_deref().filter(|started| shows_all(started, acts));
        let counted_with = shown_by.filter(|own| acts.iter().all(|act| own.untaken(act).is_some()));
        let mut pending = self.check(&session, counted_with.is_some(), answers)?;
        if self.timing == Timing::OnWire {
            // Git connects before its pre-push hook has run the tests.
            let is_early = |own: &PendingFinding| {
                counted_with.is_none() && own.is_of(&missing_predecessor::DETECTOR)
            };
            pending.retain(|own| {
                own.stops() && own.raw.disposition != Disposition::Ask && !is_early(own)
            });
            if pending.is_empty() {
                return Ok(no_verdict);
            }
        } else if shown_by.is_some() {
            // A loop may run a command that was approved once many times.
            pending.retain(|finding| finding.raw.disposition != Disposition::Ask);
        }
        let node = started.as_ref().map(|call| call.node).unwrap_or_default();
        let process = (&program.command[..], &*program.folder);
        let ask = |holds: &[&RawFinding]| ApprovalRequest::of_process(engine, call, process, holds);
        let (mut session, Weighed { stop, approval, approved, mut findings, .. }) =
            weigh((session, node), &mut pending, answers, Some(ask))?;
        let stop = stop.as_ref().map(|stop| &stop.raw);
        if stop.is_none() {
            self.admit(&mut session, counted_with, answers.now);
        }
        drop(session);

        let mut decision = Decision::of(call, engine);
        let outcome = stop.map_or(Ok(()), |stop| {
            // The message is cut for the log, so a long command would push the reason out.
            let quote = engine.reportable_command(&text::quote(&program.command));
            let what = match stop.reason.contains(&quote) {
                true => format!("{TAG} A command was stopped before it sent anything"),
                false => format!("{TAG} `{quote}` was stopped before it sent anything"),
            };
            Err(refusal(&what, stop, approval.as_ref()))
        });
        let finding = stop.or(approved.as_ref());
        if let Some(finding) = finding {
            decision = decision.with(finding, approval.as_ref());
        }
        findings.iter_mut().for_each(|finding| finding.snippet = Some(decision.summary.clone()));
        let decision = (finding.is_some() || !acts.is_empty()).then_some(decision);
        Ok(ProcessJudgement { decision, findings, outcome })
    }

    /// Returns the notices about `findings` for the graph's other nodes.
    pub fn broadcasts(&self, findings: &[Finding]) -> Vec<Broadcast> {
        self.sender.broadcasts(self.engine, findings)
    }

    /// Runs the detectors and the custom rules. Actions that are `is_counted` have passed them all
    /// with their call, but `pytest | tail && deploy` did so before its tests had ended.
    fn check(
        &self,
        session: &Session,
        is_counted: bool,
        answers: &Answers,
    ) -> Result<Vec<PendingFinding>, Question> {
        let Self { engine, call, started, sender: Sender { rule_context, policy }, .. } = self;
        if self.credits.is_empty() {
            return Ok(Vec::new());
        }
        let previous = started.as_ref().and_then(|call| call.previous.as_deref());
        let attempt = Attempt {
            behind_tests: has_just_passed(session, started.as_deref()).then_some(true),
            seen: if is_counted { Seen::Again } else { self.seen },
            origin: self.origin,
            ..Attempt::new(call, "", &session.ledger, previous, answers.now)
        };
        let mut pending = engine.attach(Id::default(), policy.check_call(&attempt));
        if is_counted {
            pending.retain(|own| own.is_of(&missing_predecessor::DETECTOR) && own.stops());
        } else if !call.reading.acts.is_empty() {
            let rules = custom::Rules { engine, policy, answers };
            pending.extend(rules.on_call(rule_context, &[], "", &attempt).map_err(Question::Rule)?);
        }
        Ok(pending)
    }

    fn admit(&self, session: &mut Session, counted_with: Option<&StartedCall>, now: u64) {
        let (program, acts) = (self.program, &self.call.reading.acts);
        let _ = program.passed.set(self.credits.clone());
        if acts.iter().any(|act| act.action.lane() != Lane::ReversibleContained) {
            session.processes.latest_pass = None;
        }
        match counted_with {
            Some(started) => {
                acts.iter().for_each(|act| _ = started.take(act));
                if acts.iter().any(is_push) {
                    session.open_calls.spend_push(started.number);
                }
            }
            None if acts.is_empty() => {}
            None => {
                let call = Call::of_acts(acts.clone());
                session.ledger.admit(&call, now);
                let proved = acts.iter().filter(|act| !act.is_alleged).map(|act| act.action);
                session.ledger.note_run(&call, Actions::from_iter(proved));
            }
        }
    }
}

fn is_push(act: &Act) -> bool {
    act.action == Action::Deploy && act.extent < Extent::Full
}

fn shows_all(call: &StartedCall, acts: &[Act]) -> bool {
    !acts.is_empty() && acts.iter().all(|act| call.showing(act).next().is_some())
}

impl Screening {
    /// Keeps what concerns a process's connection. With `is_permitted`, a person has typed or
    /// approved the command that it is part of, so only the deny-list is left.
    fn of_process(self, is_permitted: bool) -> Self {
        let Self { denied, held, runs, unlisted, .. } = self;
        let (runs, unlisted) = (runs && !is_permitted, unlisted.filter(|_| !is_permitted));
        Self { denied, held, runs, unlisted, ..Self::default() }
    }
}
