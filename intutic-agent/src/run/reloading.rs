//! The thread that puts changed policy and SOP files in force.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use intutic_evidence::event::Event;
use intutic_policy::Engine;

use crate::config::{Change, Reloader};
use crate::journal::Journal;

const INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Reloading {
    /// Dropping it ends the thread.
    running: Sender<()>,
    thread: JoinHandle<Option<String>>,
}

impl Reloading {
    pub(super) fn start(
        mut reloader: Reloader,
        engine: Arc<Engine>,
        journal: Arc<Journal>,
    ) -> io::Result<Self> {
        let (running, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name("reload".to_owned()).spawn(move || {
            let mut remark = None;
            while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                for change in reloader.poll() {
                    match change {
                        Change::Loaded { policy, inputs, guards_off } => {
                            if journal.announce(&Event::Reload { inputs, guards_off }).is_ok() {
                                engine.load(*policy);
                            }
                        }
                        Change::Failed(cause) => {
                            remark = Some(format!(
                                "a change was not loaded, and the rules stayed: {cause}"
                            ));
                            journal.record(&Event::ReloadFailed { cause });
                        }
                    }
                }
            }
            remark
        })?;
        Ok(Self { running, thread })
    }

    /// Gives the latest failure, which waited so as not to write over the agent's screen.
    pub(super) fn stop(self) -> Option<String> {
        drop(self.running);
        self.thread.join().unwrap_or_else(|_| Some("reloading failed during this run".to_owned()))
    }
}
