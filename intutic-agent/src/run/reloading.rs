//! The thread that puts changed policy, SOP and rule files in force.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use intutic_evidence::event::Event;
use intutic_policy::Engine;

use super::ticker::Ticker;
use crate::config::{Change, Reloader};
use crate::journal::Journal;

const INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Reloading(Ticker<Option<String>>);

impl Reloading {
    pub(super) fn start(
        mut reloader: Reloader,
        engine: Arc<Engine>,
        journal: Arc<Journal>,
    ) -> io::Result<Self> {
        let ticker = Ticker::start("reload", INTERVAL, None, move |remark| {
            for change in reloader.poll() {
                match change {
                    Change::Loaded { policy, inputs, guards_off } => {
                        if journal.announce(&Event::Reload { inputs, guards_off }).is_ok() {
                            engine.load(*policy);
                        }
                    }
                    Change::Failed(cause) => {
                        *remark =
                            Some(format!("a change was not loaded, and the rules stayed: {cause}"));
                        journal.record(&Event::ReloadFailed { cause });
                    }
                }
            }
        });
        ticker.map(Self)
    }

    /// Gives the latest failure, which waited so as not to write over the agent's screen.
    pub(super) fn stop(self) -> Option<String> {
        self.0.stop().unwrap_or_else(|| Some("reloading failed during this run".to_owned()))
    }
}
