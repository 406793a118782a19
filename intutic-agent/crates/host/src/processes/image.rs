//! One program in one process, with the programs that led to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use intutic_actions::text::file_name;
use intutic_policy::judge::{Parent, Program};
use intutic_policy::{Engine, harness};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::{Mutex, SetOnce};

use super::Exec;
use super::test_runs::TestRun;

/// Past this many ancestors, a program takes its parent's place. A script can `exec` itself for
/// ever.
const GENERATIONS: usize = 256;
/// These are enough to tell a harness or a node.
const KEPT_ARGUMENTS: usize = 16;
/// How long a program's actions and their verdict outlast it for its descendants. A job that it left
/// behind finishes its work, but a daemon such as Gradle's goes on to serve other commands.
const OUTLASTING: SignedDuration = SignedDuration::from_secs(10);

/// A process image: what a process runs from one `exec` to the next, or to its end.
pub struct Image {
    /// The number of its record in the log.
    pub number: u64,
    pub pid: u32,
    /// Its first few arguments.
    pub arguments: Vec<String>,
    pub executable: String,
    name: String,
    pub program: Program,
    /// The program that ran in this process before, or else in the process that forked it. It stays
    /// the parent after it has ended.
    pub(super) parent: Option<Arc<Self>>,
    generation: usize,
    pub(super) started: Timestamp,
    /// The process's exit status, and when it ended.
    pub(super) ended: SetOnce<(u8, Timestamp)>,
    pub(super) test_run: Option<TestRun>,
    /// Held while the program's actions are judged, so that its connections share one verdict.
    pub(super) verdict: Mutex<Verdict>,
    is_harness: AtomicBool,
    is_logged: AtomicBool,
}

#[derive(Default)]
pub(super) struct Verdict {
    /// Until when the program's connections wait for a person.
    pub(super) deadline: Option<Instant>,
    /// What its latest connection was refused with.
    pub(super) refusal: Option<String>,
}

impl Image {
    pub(super) fn new(engine: &Engine, number: u64, exec: Exec, parent: Option<Arc<Self>>) -> Self {
        let Exec { pid, time, mut arguments, file, executable, folder } = exec;
        let of_parent = parent.as_ref().map(|parent| Parent {
            call: parent.program.call.as_ref(),
            is_harness: parent.is_harness.load(Ordering::Relaxed),
            is_prompt: parent.program.is_prompt,
        });
        let program =
            Program::start(engine, (&arguments, &file), folder, of_parent.unwrap_or_default());
        arguments.truncate(KEPT_ARGUMENTS);
        arguments.shrink_to_fit();
        let parent = parent.and_then(|parent| match parent.generation {
            ..GENERATIONS => Some(parent),
            _ => parent.parent.clone(),
        });
        Self {
            generation: parent.as_ref().map_or(0, |parent| parent.generation + 1),
            test_run: TestRun::of(&program, parent.as_deref()),
            name: file_name(&file).to_owned(),
            started: time,
            ended: SetOnce::new(),
            verdict: Mutex::default(),
            is_harness: AtomicBool::new(false),
            is_logged: AtomicBool::new(false),
            number,
            pid,
            arguments,
            executable,
            program,
            parent,
        }
    }

    /// Whether `exec` starts this same program with the same arguments.
    pub fn is_of(&self, exec: &Exec) -> bool {
        self.executable == exec.executable
            && self.arguments.iter().eq(exec.arguments.iter().take(KEPT_ARGUMENTS))
    }

    /// The exec that started it, with the arguments that were kept.
    pub(super) fn to_exec(&self) -> Exec {
        Exec {
            pid: self.pid,
            time: self.started,
            arguments: self.arguments.clone(),
            file: self.name.clone(),
            executable: self.executable.clone(),
            folder: self.program.folder.clone(),
        }
    }

    /// This image and its ancestors, nearest first.
    pub fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |image| image.parent.as_deref())
    }

    /// Like [`Self::lineage`], for a caller that keeps one.
    pub fn shared_lineage(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        std::iter::successors(Some(self), |image| image.parent.as_ref())
    }

    /// The part of [`Self::lineage`] whose actions this image may be carrying out.
    pub fn acting_for(&self) -> impl Iterator<Item = &Self> {
        let is_over = |image: &Self| {
            image
                .ended
                .get()
                .is_some_and(|(_, at)| Timestamp::now().duration_since(*at) > OUTLASTING)
        };
        self.lineage().filter(move |image| !image.program.actions.is_empty() && !is_over(image))
    }

    pub fn has_ended(&self) -> bool {
        self.ended.initialized()
    }

    /// The name by which it was started. For a script, that is the script's and not its
    /// interpreter's.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn harness_name(&self) -> String {
        harness::name(&self.executable, &Vec::from_iter(self.arguments.iter().map(String::as_str)))
    }

    /// Notes that the program has sent a model request, so its children may belong to new calls.
    pub fn note_model_request(&self) {
        self.is_harness.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_logged(&self) -> bool {
        self.is_logged.load(Ordering::Relaxed)
    }

    /// Returns whether it was not marked before.
    pub(super) fn mark_logged(&self) -> bool {
        !self.is_logged.swap(true, Ordering::Relaxed)
    }
}
