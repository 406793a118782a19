//! What every HTTP request and response goes through.
//!
//! [`Pipeline::clear`] checks which host a request names, scans it, and has the engine judge it.
//! Nothing else can make the [`Cleared`] value that the upstream pool needs to send a request.
//! [`Pipeline::respond`] passes a model's response through the gate, and masks any real key that
//! the server echoes.

mod answer;
mod bill;
mod body;
mod cleared;
mod closer;
mod exchange;
mod filter;
mod git;
mod head;
mod held;
mod identity;
mod in_flight;
mod keep_alive;
mod model;
mod outbound;
mod owner;
mod process;
mod records;
mod redirects;
mod request;
mod response;
mod scan;
mod sender;
mod signing;
mod stop;
mod telling;
mod trace;
mod ungated;
mod upload;
mod websocket;

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

pub(crate) use answer::Answer;
pub(crate) use cleared::Cleared;
use closer::Closer;
pub(crate) use exchange::{Exchange, Origin};
pub use git::GitParts;
pub(crate) use head::{Scheme, is_websocket};
use in_flight::InFlight;
use intutic_dlp::{Credentials, Scanner, Vault};
use intutic_host::questions::Questions;
use intutic_host::{Host, Journal};
use intutic_wire::Refusal;
use intutic_wire::git::Repository;
pub(crate) use records::loggable;
use redirects::Redirects;
pub use sender::Launches;
pub(crate) use sender::Sender;
pub(crate) use stop::{Stop, refusal_response};
pub use trace::Tracer;
pub(crate) use upload::Outgoing;
pub(crate) use websocket::Tunnel;

use crate::aws::Aws;
use crate::limits::Limits;

/// Opens the git repository that the process with this pid works in.
type RepositoryOf = fn(u32) -> Option<Box<dyn Repository>>;

pub struct PipelineParts {
    pub host: Arc<Host>,
    pub journal: Arc<Journal>,
    /// With `None`, no traces are written.
    pub tracer: Option<Tracer>,
    pub scanner: Arc<Scanner>,
    pub credentials: Credentials,
    pub vault: Vault,
    pub aws: Aws,
    pub git: GitParts,
    pub limits: Limits,
    pub questions: Questions,
    pub repository_of: RepositoryOf,
    /// Gives free memory back to the kernel. It is called under heavy load, and after it.
    pub trim_heap: fn(),
}

pub struct Pipeline {
    host: Arc<Host>,
    journal: Arc<Journal>,
    closer: Arc<Closer>,
    scanner: Arc<Scanner>,
    credentials: Arc<Credentials>,
    vault: Arc<Vault>,
    aws: Aws,
    git: GitParts,
    limits: Limits,
    repository_of: RepositoryOf,
    redirects: Redirects,
    in_flight: InFlight,
    /// The number of the next request.
    requests: AtomicU64,
    /// Model requests that wait for room in a budget queue on this lock, which is fair.
    budget_queue: tokio::sync::Mutex<()>,
    pub(crate) questions: Questions,
    pub launches: Arc<Launches>,
}

impl Pipeline {
    pub fn new(parts: PipelineParts) -> io::Result<Self> {
        let PipelineParts { host, journal, scanner, aws, limits, repository_of, .. } = parts;
        Ok(Self {
            closer: Arc::new(Closer::start(host.clone(), journal.clone(), parts.tracer)?),
            credentials: Arc::new(parts.credentials),
            vault: Arc::new(parts.vault),
            git: parts.git,
            redirects: Redirects::default(),
            in_flight: InFlight::new(limits.in_flight_bytes, parts.trim_heap),
            requests: AtomicU64::new(1),
            budget_queue: tokio::sync::Mutex::default(),
            questions: parts.questions,
            launches: Arc::default(),
            host,
            journal,
            scanner,
            aws,
            limits,
            repository_of,
        })
    }

    /// See [`Closer::drain`].
    pub(crate) fn drain(&self) {
        self.closer.drain();
    }

    pub(crate) fn trim_heap(&self) {
        (self.in_flight.trim_heap)();
    }

    pub(crate) fn refuse_if_killed(&self) -> Result<(), Refusal> {
        self.host.refuse_if_killed()
    }
}

/// Formats an error with its causes, which hyper's own text leaves out.
pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
