//! The thread that keeps a run listed as live in the shared state. It also reconnects to the store
//! and checks for `intutic kill`.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use intutic_host::{Host, LiveRun};
use intutic_proxy::Launches;

use super::ticker::Ticker;

const INTERVAL: Duration = Duration::from_millis(500);
/// How often the run's entry is renewed. Other runs take a run for dead only after much longer.
const RENEWAL: Duration = Duration::from_secs(10);

pub(super) struct Heartbeat {
    ticker: Ticker<(Instant, u64)>,
    host: Arc<Host>,
    run: Arc<LiveRun>,
}

impl Heartbeat {
    /// When this returns, the run is listed as live and has joined its graph.
    pub(super) fn start(
        host: Arc<Host>,
        run: Arc<LiveRun>,
        launches: Arc<Launches>,
    ) -> io::Result<Self> {
        run.shared.report_to(&run.journal);
        let renew = {
            let (host, run) = (host.clone(), run.clone());
            move || {
                let renewed = (Instant::now(), run.shared.connections());
                run.list(true);
                // A store reports its own failures.
                let _ = host.renew();
                renewed
            }
        };
        let parts = (host.clone(), run.clone());
        let ticker = Ticker::start("heartbeat", INTERVAL, renew(), move |renewed| {
            let (host, run) = &parts;
            run.shared.reconnect();
            run.look_for_kill();
            launches.retire_exited(host);
            if renewed.0.elapsed() >= RENEWAL || renewed.1 != run.shared.connections() {
                *renewed = renew();
            }
        })?;
        Ok(Self { ticker, host, run })
    }

    /// Call this once every exchange has ended. Gives a warning for each failure of the shared
    /// state.
    pub(super) fn stop(self) -> Vec<String> {
        let Self { ticker, host, run } = self;
        ticker.stop();
        let unsent = host.leave().err();
        run.list(false);
        let unsent = unsent.map(|_| match run.shared.remote() {
            Some(_) => "this run's spend has not reached Valkey; the next run here that does will \
                send it"
                .to_owned(),
            None => "this run's last spend was not stored, so today's total may be too low".into(),
        });
        run.shared.failures().map(|cause| format!("for a time, {cause}")).chain(unsent).collect()
    }
}
