//! The sandbox's processes, as the kernel reports them.
//!
//! The log gets the programs that connect, test or take an action, and their ancestors. A build may
//! start a million others, which are forgotten as they end.

mod image;
mod judge;
mod test_runs;

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

pub use image::Image;
use intutic_actions::Action;
use intutic_dlp::Scanner;
use intutic_evidence::event::{self, Event, Exit};
use intutic_policy::Engine;
use intutic_policy::judge::note_lost_processes;
use jiff::Timestamp;
pub use judge::Connection;

use crate::host::Host;
use crate::journal::Journal;
use crate::obstacles::Obstacles;

/// The most programs that are logged only because their arguments show an action. A test suite may
/// push to a local folder thousands of times.
const LOGGED_ACTIONS: usize = 1000;
const LOGGED_PATH_BYTES: usize = 1024;
/// The exit statuses that stand for a signal, which is no failure of the program's own.
const SIGNALLED: RangeInclusive<u8> = 129..=192;

/// A program that the kernel saw start.
pub struct Exec {
    pub pid: u32,
    pub time: Timestamp,
    pub arguments: Vec<String>,
    /// The path that was given to `execve`, which is a script's own and not its interpreter's.
    pub file: String,
    pub executable: String,
    pub folder: String,
}

/// Give it the kernel's events in their order.
pub struct ProcessTree {
    engine: Arc<Engine>,
    obstacles: Arc<Obstacles>,
    journal: Arc<Journal>,
    scanner: Arc<Scanner>,
    /// What each live process runs. After a fork that is its parent's program.
    running: HashMap<u32, Arc<Image>>,
    execs: u64,
    logged_actions: usize,
}

impl ProcessTree {
    pub fn new(host: &Host, journal: Arc<Journal>, scanner: Arc<Scanner>) -> Self {
        let (engine, obstacles) = (host.engine().clone(), host.obstacles().clone());
        Self {
            engine,
            obstacles,
            journal,
            scanner,
            running: HashMap::new(),
            execs: 0,
            logged_actions: 0,
        }
    }

    /// What the process `pid` runs, unless it has not started a program, like the sandbox's init.
    pub fn image(&self, pid: u32) -> Option<&Arc<Image>> {
        self.running.get(&pid)
    }

    pub fn fork(&mut self, parent: u32, child: u32) {
        match self.running.get(&parent).cloned() {
            Some(image) => self.running.insert(child, image),
            None => self.running.remove(&child),
        };
    }

    /// Puts `child` under the program that `parent` runs, unless it is there already. After a lost
    /// event it may be under an earlier program or under none, and so escape its parent's verdict.
    pub fn adopt(&mut self, parent: u32, child: u32) {
        let Some(above) = self.image(parent) else { return };
        let lineage = || self.image(child).into_iter().flat_map(|image| image.lineage());
        if lineage().any(|image| image.number == above.number) {
            return;
        }
        let own = lineage().take_while(|image| image.pid == child && !image.has_ended());
        let own = Vec::from_iter(own.map(Image::to_exec));
        self.fork(parent, child);
        own.into_iter().rev().for_each(|exec| self.exec(exec));
    }

    pub fn exec(&mut self, exec: Exec) {
        self.execs += 1;
        let parent = self.running.remove(&exec.pid);
        let image = Arc::new(Image::new(&self.engine, self.execs, exec, parent));
        let has_action = !image.program.actions.is_empty() && self.logged_actions < LOGGED_ACTIONS;
        self.logged_actions += usize::from(has_action);
        if has_action || image.test_run.is_some() {
            self.keep(&image);
        }
        self.running.insert(image.pid, image);
    }

    /// `status` is as a shell would give it.
    pub fn exit(&mut self, pid: u32, status: u8, time: Timestamp) {
        let Some(last) = self.running.remove(&pid) else { return };
        // A fork that has started no program is only a part of its parent's.
        if last.pid == pid && !last.has_ended() && status != 0 && !SIGNALLED.contains(&status) {
            self.obstacles.examine(&last.program.fail(&self.engine, &last.arguments));
        }
        for image in last.lineage().take_while(|image| image.pid == pid) {
            // An earlier process may have had the same id.
            if image.ended.set((status, time)).is_err() {
                break;
            }
            if image.is_logged() {
                self.log_exit(image);
            }
            self.end_test_run(image, status, time);
        }
    }

    pub fn note_lost_events(&self) {
        note_lost_processes(&self.engine);
    }

    /// Logs `image` and its ancestors, if they have not been logged.
    pub fn keep(&self, image: &Image) {
        let new = Vec::from_iter(image.lineage().take_while(|own| own.mark_logged()));
        for image in new.into_iter().rev() {
            let tests = image.test_run.as_ref().map(|_| Action::RunTests);
            let actions = tests.into_iter().chain(image.program.actions.iter());
            self.journal.record(&Event::Exec(Box::new(event::Exec {
                exec: image.number,
                parent: image.parent.as_ref().map(|parent| parent.number),
                pid: image.pid,
                started: image.started,
                executable: self.loggable(&image.executable),
                command: image.program.recorded(&self.engine),
                folder: self.loggable(&image.program.folder),
                call: image.program.call.as_ref().map(|call| call.number()),
                actions: actions.map(|action| action.token().to_owned()).collect(),
            })));
            self.log_exit(image);
        }
    }

    fn log_exit(&self, image: &Image) {
        if let Some(&(status, ended)) = image.ended.get() {
            self.journal.record(&Event::Exit(Exit { exec: image.number, ended, status }));
        }
    }

    fn loggable(&self, text: &str) -> String {
        self.scanner.scrub_and_cut(text, LOGGED_PATH_BYTES)
    }
}
