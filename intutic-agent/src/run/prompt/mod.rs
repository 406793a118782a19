//! Asks the person at the terminal about a new host or a held action, over the agent's own screen.
//!
//! One thread takes the questions in turn. [`screen`] freezes the agent and borrows the terminal,
//! [`page`] draws, [`keys`] and [`menu`] read the answer, and [`matter`] carries it out.

mod keys;
mod matter;
mod menu;
mod pace;
mod page;
mod screen;

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Receiver;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use intutic_egress::Egress;
use intutic_host::Journal;
use intutic_host::questions::{Question, Questions, Topic};
use intutic_sandbox::{Freezer, open_terminal};

use self::keys::Key;
use self::matter::{HeldMatter, HostMatter, Matter, Reply};
use self::menu::{Menu, Pressed};
use self::pace::{Ending, Pace};
use self::page::{Choice, fits};
use self::screen::{Screen, Terminal};
use super::approvals;

/// How often an open question is drawn again and checked for an answer from elsewhere, in
/// milliseconds.
const TICK: u16 = 100;
/// A desktop notification, and the bell.
const ALERT: &str = "\x1b]9;intutic has a question\x07\x07";

/// What the supervisor has opened for asking.
pub(super) struct Handles {
    pub(super) freezer: Freezer,
    /// The terminal that sudo has made for the agent, if it has made one.
    pub(super) terminal: Option<File>,
}

pub(super) struct Parts {
    pub(super) queue: (Questions, Receiver<Question>),
    pub(super) workspace: PathBuf,
    pub(super) egress: Arc<Egress>,
    pub(super) journal: Arc<Journal>,
    /// How long a question waits for its answer.
    pub(super) wait: Duration,
}

/// Dropping it ends any open question, and returns once the terminal is restored.
pub(super) struct Prompt {
    flags: Arc<Flags>,
    questions: Questions,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Flags {
    is_interrupted: AtomicBool,
    is_stopping: AtomicBool,
}

impl Prompt {
    /// Whether a person could be at the terminal to answer.
    pub(super) fn is_possible() -> bool {
        io::stdin().is_terminal()
            && io::stderr().is_terminal()
            && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
            && open_terminal().is_ok()
    }

    pub(super) fn start((parts, handles): (Parts, Handles)) -> io::Result<Self> {
        let terminal = Terminal::open(handles.freezer, handles.terminal)?;
        let (flags, questions) = (Arc::<Flags>::default(), parts.queue.0.clone());
        let asker = Asker { parts, terminal, flags: flags.clone() };
        let thread = thread::Builder::new().name("prompt".to_owned()).spawn(move || asker.run())?;
        Ok(Self { flags, questions, thread: Some(thread) })
    }

    /// Ends any open question without an answer, since a frozen agent cannot take a signal.
    pub(super) fn interrupt(&self) {
        self.flags.is_interrupted.store(true, Ordering::Relaxed);
    }
}

impl Drop for Prompt {
    fn drop(&mut self) {
        self.flags.is_stopping.store(true, Ordering::SeqCst);
        // This wakes the thread if it is waiting for a question.
        self.questions.post(Topic::Held(String::new()));
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

struct Asker {
    parts: Parts,
    terminal: Terminal,
    flags: Arc<Flags>,
}

/// How a question that was shown has ended.
enum Outcome {
    Replied(Reply),
    Interrupted,
    Unanswered,
    /// It was answered from elsewhere.
    Closed,
}

impl Asker {
    fn run(self) {
        let mut pace = Pace::default();
        for question in &self.parts.queue.1 {
            if self.flags.is_stopping.load(Ordering::SeqCst) {
                return;
            }
            self.flags.is_interrupted.store(false, Ordering::Relaxed);
            let (is_confirmed, screen) = self.handle(&question, &mut pace);
            // The request goes on while the screen is restored, so that its response comes sooner.
            if is_confirmed {
                question.confirm();
            } else {
                drop(question);
            }
            drop(screen);
        }
    }

    /// Returns whether to [confirm](Question::confirm), and the screen if it was borrowed.
    fn handle(&self, question: &Question, pace: &mut Pace) -> (bool, Option<Screen<'_>>) {
        let Parts { workspace, egress, journal, wait, .. } = &self.parts;
        match &question.topic {
            Topic::NewHost(_) if !question.has_waiter() => (false, None),
            Topic::NewHost(new) => {
                let matter = HostMatter { new, workspace, egress, journal };
                let deadline = Instant::now() + pace.wait_for_host(*wait);
                let (outcome, screen) = self.ask(&matter, (pace, Some(&matter.rule())), deadline);
                (matches!(outcome, Some(Outcome::Replied(Reply::ALLOW_ONCE))), screen)
            }
            Topic::Held(id) => {
                let Ok(Some(matter)) = HeldMatter::find(id) else { return (false, None) };
                let deadline = question.posted + *wait;
                let (outcome, screen) = self.ask(&matter, (pace, None), deadline);
                let is_open = matter.is_open();
                let is_waiting = is_open && Instant::now() < deadline;
                if outcome.is_none() && is_waiting && !question.has_waiter() {
                    approvals::tell_in_passing(&matter.approval, *wait);
                }
                (!is_open, screen)
            }
        }
    }

    /// There is no outcome if the question was not shown.
    fn ask(
        &self,
        matter: &dyn Matter,
        (pace, host): (&mut Pace, Option<&str>),
        deadline: Instant,
    ) -> (Option<Outcome>, Option<Screen<'_>>) {
        let now = Instant::now();
        if now >= deadline || !matter.is_open() || !pace.may_ask(host, now) {
            return (None, None);
        }
        let Some(borrowed) = self.terminal.borrow().transpose() else { return (None, None) };
        let shown = borrowed.and_then(|mut screen| {
            self.converse(&mut screen, matter, deadline).map(|outcome| (outcome, screen))
        });
        let shown = shown.inspect_err(|error| tracing::info!("cannot show a question: {error}"));
        let (outcome, screen) = shown.ok().unzip();
        let ending = match outcome {
            Some(Outcome::Replied(Reply { is_approval: false, .. })) => Ending::Refused,
            Some(Outcome::Replied(_) | Outcome::Closed) => Ending::Allowed,
            Some(Outcome::Unanswered) => Ending::Unanswered,
            Some(Outcome::Interrupted) | None => Ending::Dismissed,
        };
        pace.note(host, ending, Instant::now());
        (outcome, screen)
    }

    fn converse(
        &self,
        screen: &mut Screen<'_>,
        matter: &dyn Matter,
        deadline: Instant,
    ) -> io::Result<Outcome> {
        let replies = Reply::choices(matter);
        let available = Vec::from(replies.map(|reply| matter.can_take(reply)));
        let choice = |(reply, is_available): (&Reply, &bool)| Choice {
            label: reply.label(),
            is_available: *is_available,
        };
        let mut page = matter.page(replies.iter().zip(&available).map(choice).collect());
        let mut menu = Menu::new(available, Instant::now());
        let left = |now| deadline.saturating_duration_since(now);
        let mut drawn = page.draw(screen.size()?, (&menu, false), left(Instant::now()));
        screen.write_and_confirm(&[&drawn, ALERT].concat())?;
        menu.reset(Instant::now());
        loop {
            let (mut keys, size) = (screen.read(TICK)?.keys, screen.size()?);
            if !fits(size) {
                // A question that cannot be read can only be denied.
                keys.retain(|key| matches!(key, Key::Escape | Key::Interrupt));
                menu.selected = None;
            }
            let (now, Flags { is_interrupted, is_stopping }) = (Instant::now(), &*self.flags);
            if is_interrupted.load(Ordering::Relaxed) || is_stopping.load(Ordering::Relaxed) {
                return Ok(Outcome::Interrupted);
            } else if !matter.is_open() {
                return Ok(Outcome::Closed);
            } else if now >= deadline {
                return Ok(Outcome::Unanswered);
            }
            if let Some(pressed) = menu.press(&keys, now) {
                let reply = match pressed {
                    Pressed::Choice(at) => replies[at],
                    Pressed::Escape | Pressed::Interrupt => Reply::DENY_ONCE,
                };
                match matter.carry_out(reply) {
                    Ok(()) if pressed == Pressed::Interrupt => return Ok(Outcome::Interrupted),
                    Ok(()) => return Ok(Outcome::Replied(reply)),
                    Err(error) => page.failure = Some(format!("{error:#}")),
                }
                (menu.selected, menu.scrolls) = (None, 0);
            }
            let drawing = page.draw(size, (&menu, menu.is_ready(now)), left(now));
            if drawing != drawn {
                screen.write(&drawing)?;
                drawn = drawing;
            }
        }
    }
}
