//! All of the engine's I/O: the stores, approvals, tool pins, custom rules and the run's log.
//!
//! A [`Host`] takes each request and each tool call through the engine's steps, and does what the
//! engine needs in between. Start at [`Host::judge_request`].
//!
//! The host is synchronous. Before it waits or does heavy work on a worker of the async runtime, it
//! hands that worker's other tasks to another thread.

pub mod approvals;
mod background;
mod blocking;
mod conversations;
mod environment;
pub mod files;
mod folder;
mod gate;
mod gauge;
mod graph;
mod host;
mod journal;
mod live_run;
mod obstacles;
mod pins;
mod processes;
pub mod questions;
mod refusals;
pub mod registry;
mod run_environment;
mod shared_state;
mod spending;
mod traces;
mod wake;

pub use background::Background;
pub use blocking::blocking;
pub use environment::{Detached, Environment, Wakeup};
pub use folder::{StateFolder, make_folder, read_versioned, workspace_digest};
pub use gate::ResponseGate;
pub use gauge::{Entered, Gauge};
pub use host::{Host, HostParts};
pub use journal::{Follower, Journal, Unlogged};
pub use live_run::LiveRun;
pub use obstacles::Obstacles;
pub use pins::{Definition, Pinned, Pins};
pub use processes::{Connection, Exec, Image, ProcessTree};
pub use run_environment::RunEnvironment;
pub use shared_state::{SharedState, ValkeySettings};
pub use spending::{CROWDED, day_spend};
pub use traces::Traces;
