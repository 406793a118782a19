//! The thread that applies changes during a run: to the policy, SOP and rule files, and to the
//! autonomy mode that is set in the console.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use intutic_evidence::event::Event;
use intutic_host::Journal;
use intutic_policy::{Autonomy, Engine, Policy};

use super::ticker::Ticker;
use crate::config::{Config, Reload, Reloader};
use crate::home::{Choice, State};

const INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Reloading(Ticker<Watch>);

pub(super) struct Watch {
    reloader: Reloader,
    engine: Arc<Engine>,
    journal: Arc<Journal>,
    state: State,
    workspace: PathBuf,
    /// The policy as the files define it, without the `chosen` mode.
    policy: Policy,
    /// The mode from `--autonomy`, until a person sets one in the console.
    chosen: Option<Autonomy>,
    seen: Choice,
    remark: Option<String>,
}

impl Watch {
    pub(super) fn new(
        config: &Config,
        role: Option<&str>,
        state: &State,
        (engine, journal): (Arc<Engine>, Arc<Journal>),
    ) -> anyhow::Result<Self> {
        config.keep_trusted_texts(state)?;
        Ok(Self {
            reloader: config.reloader(role, state),
            seen: state.choice(&config.workspace)?,
            state: state.clone(),
            workspace: config.workspace.clone(),
            policy: Policy { gate: config.gate_of_files(), ..config.policy() },
            chosen: config.chosen,
            remark: None,
            engine,
            journal,
        })
    }

    fn poll(&mut self) {
        for change in self.reloader.poll() {
            match change {
                Reload::Loaded { policy, inputs, guards_off } => {
                    self.policy = *policy;
                    self.load(&Event::Reload { inputs, guards_off });
                }
                Reload::Failed(cause) => {
                    self.remark =
                        Some(format!("a change was not loaded, and the rules stayed: {cause}"));
                    self.journal.record(&Event::ReloadFailed { cause });
                }
            }
        }
        match self.state.choice(&self.workspace) {
            Ok(choice) if choice != self.seen => {
                let gate = &self.policy.gate;
                self.chosen = choice.autonomy;
                self.load(&Event::Autonomy {
                    mode: gate.clone().set_to(self.chosen).autonomy().map(|mode| mode.to_string()),
                    actor: choice.actor.clone(),
                    widens: gate.is_widened_by(self.chosen),
                });
                self.seen = choice;
            }
            Ok(_) => {}
            Err(error) => self.remark = Some(format!("the autonomy mode stayed: {error:#}")),
        }
    }

    fn load(&self, announcement: &Event) {
        if self.journal.announce(announcement).is_ok() {
            let gate = self.policy.gate.clone().set_to(self.chosen);
            self.engine.load(Policy { gate, ..self.policy.clone() });
        }
    }
}

impl Reloading {
    pub(super) fn start(watch: Watch) -> io::Result<Self> {
        Ticker::start("reload", INTERVAL, watch, Watch::poll).map(Self)
    }

    /// Gives the latest failure. It was not printed at the time, so as not to write over the
    /// agent's screen.
    pub(super) fn stop(self) -> Option<String> {
        self.0.stop().map_or(Some("reloading failed during this run".to_owned()), |own| own.remark)
    }
}
