//! The thread that keeps a run's place in the shared state.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use intutic_policy::Engine;

use super::ticker::Ticker;
use crate::pipeline::Launches;
use crate::state::Presence;

const INTERVAL: Duration = Duration::from_millis(500);
/// Well within the time after which other runs take this one for dead.
const RENEWAL: Duration = Duration::from_secs(10);

pub(super) struct Tending {
    ticker: Ticker<(Instant, u64)>,
    engine: Arc<Engine>,
    presence: Arc<Presence>,
}

impl Tending {
    /// The run is listed, and has joined its graph, when this returns.
    pub(super) fn start(
        engine: Arc<Engine>,
        presence: Arc<Presence>,
        launches: Arc<Launches>,
    ) -> io::Result<Self> {
        presence.commons.report_to(&presence.journal);
        let renew = {
            let (engine, presence) = (engine.clone(), presence.clone());
            move || {
                let renewed = (Instant::now(), presence.commons.connections());
                presence.list(true);
                // A store reports its own failures.
                let _ = engine.tend();
                renewed
            }
        };
        let shared = (engine.clone(), presence.clone());
        let ticker = Ticker::start("tend", INTERVAL, renew(), move |renewed| {
            let (engine, presence) = &shared;
            presence.commons.reconnect();
            presence.is_killed();
            launches.retire_exited(engine);
            if renewed.0.elapsed() >= RENEWAL || renewed.1 != presence.commons.connections() {
                *renewed = renew();
            }
        })?;
        Ok(Self { ticker, engine, presence })
    }

    /// Call it once every exchange is over. Gives what went wrong during the run.
    pub(super) fn stop(self) -> Vec<String> {
        let Self { ticker, engine, presence } = self;
        ticker.stop();
        let unsent = engine.leave().err().filter(|_| presence.commons.remote().is_some());
        presence.list(false);
        let unsent = unsent.map(|_| {
            "this run's spend has not reached Valkey; the next run here that does will send it"
                .to_owned()
        });
        presence
            .commons
            .failures()
            .map(|cause| format!("for a time, {cause}"))
            .chain(unsent)
            .collect()
    }
}
