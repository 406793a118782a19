//! The kernel's record of who opened each connection. The proxy serves no connection without one.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use intutic_evidence::event::Process;
use intutic_host::Image;

/// The pauses between attempts to find a kernel event. An event is written before its packet is
/// sent, but it can be queued behind one that another processor has not finished writing.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(1), Duration::from_millis(10), Duration::from_millis(100)];

/// A connection that the kernel saw open.
pub struct Opened {
    pub flow: u64,
    pub process: Process,
    /// What that process runs, if the kernel witnesses processes.
    pub image: Option<Arc<Image>>,
    /// The address that the agent dialled.
    pub destination: SocketAddr,
}

pub trait Witness: Send + Sync {
    /// Takes the record of the accepted connection with this source and destination. `is_alive`
    /// says whether that connection is still open.
    fn claim(&self, ends: (SocketAddr, SocketAddr), is_alive: &dyn Fn() -> bool) -> Option<Opened>;

    /// The process that sent a DNS datagram from `source`.
    fn dns_sender(&self, source: SocketAddr) -> Option<Process>;

    /// Whether every flow that opened has closed, and has been accepted if it ever can be.
    fn is_settled(&self) -> bool;
}

/// Calls `find` until it returns a record, a few times, since the record may be a moment late.
pub(crate) async fn with_retries<T>(find: impl Fn() -> Option<T>) -> Option<T> {
    for pause in PAUSES {
        if let Some(found) = find() {
            return Some(found);
        }
        tokio::time::sleep(pause).await;
    }
    find()
}
