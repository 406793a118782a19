//! The cap on the request bodies that are in memory at once. Past it, a request waits before its
//! body is read.

use std::sync::Arc;
use std::time::Instant;

use intutic_host::{Entered, Gauge};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// An uncompressed body up to this size is not counted, so it never queues behind large uploads. A
/// connection's own buffers are as large.
pub(super) const UNCOUNTED_BYTES: usize = 256 << 10;
/// The semaphore counts in units of this many bytes, because one acquisition is limited to a `u32`.
const UNIT: usize = 1 << 10;
/// How many large bodies are judged at once. Each may take a thread, and a heap with it.
const JUDGED_AT_ONCE: usize = 8;

pub(super) struct InFlight {
    free: Arc<Semaphore>,
    /// The requests that have a lease or wait for one.
    requests: Gauge,
    all: u32,
    judging: Semaphore,
    pub(super) trim_heap: fn(),
}

/// One request's part of the cap. Dropping it releases that part.
pub(super) struct Lease {
    permit: OwnedSemaphorePermit,
    _request: Entered,
}

impl InFlight {
    pub(super) fn new(bytes: usize, trim_heap: fn()) -> Self {
        let all = units(bytes);
        let (free, judging) = (Semaphore::new(all as usize), Semaphore::new(JUDGED_AT_ONCE));
        Self { free: Arc::new(free), requests: Gauge::default(), all, judging, trim_heap }
    }

    /// Runs `judge`, which reads a body of this many bytes.
    ///
    /// The allocator keeps freed memory for a while, which makes one conversation faster. With many
    /// large ones that would double the proxy's size, so then it goes back to the kernel at once.
    pub(super) async fn judge<T>(&self, bytes: usize, judge: impl FnOnce() -> T) -> T {
        if bytes <= UNCOUNTED_BYTES {
            return judge();
        }
        let _turn = self.judging.acquire().await;
        let result = judge();
        if self.requests.count() >= JUDGED_AT_ONCE {
            (self.trim_heap)();
        }
        result
    }

    /// Waits for `bytes` of the cap. Requests are served in order, and one that is larger than the
    /// whole cap waits until it is alone.
    ///
    /// A request takes all that it can need at once. Two that each took half and waited for more
    /// would deadlock.
    pub(super) async fn lease(&self, bytes: usize) -> Option<Lease> {
        let (wanted, _request) = (units(bytes).min(self.all), self.requests.enter());
        if let Ok(permit) = self.free.clone().try_acquire_many_owned(wanted) {
            return Some(Lease { permit, _request });
        }
        tracing::info!("a request waits for {bytes} bytes of limits.in_flight_bytes");
        let started = Instant::now();
        let permit = self.free.clone().acquire_many_owned(wanted).await.ok()?;
        tracing::info!(
            "a request waited {} ms for limits.in_flight_bytes",
            started.elapsed().as_millis()
        );
        Some(Lease { permit, _request })
    }
}

impl Lease {
    /// Releases all but `bytes`.
    pub(super) fn shrink_to(&mut self, bytes: usize) {
        drop(self.permit.split(self.permit.num_permits().saturating_sub(units(bytes) as usize)));
    }
}

fn units(bytes: usize) -> u32 {
    bytes.div_ceil(UNIT).try_into().unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::task::{Context, Poll, Waker};

    use super::*;

    fn poll<T>(future: std::pin::Pin<&mut impl Future<Output = T>>) -> Poll<T> {
        future.poll(&mut Context::from_waker(Waker::noop()))
    }

    #[test]
    fn a_request_waits_until_others_give_back_enough_and_a_huge_one_goes_alone() {
        let cap = InFlight::new(10 << 20, || {});
        let Poll::Ready(Some(mut first)) = poll(pin!(cap.lease(8 << 20))) else { panic!() };
        let (mut second, mut huge) = (pin!(cap.lease(4 << 20)), pin!(cap.lease(usize::MAX)));
        assert!(poll(second.as_mut()).is_pending() && poll(huge.as_mut()).is_pending());
        first.shrink_to(6 << 20);
        let Poll::Ready(Some(second)) = poll(second) else { panic!() };
        drop(first);
        assert!(poll(huge.as_mut()).is_pending());
        drop(second);
        assert!(matches!(poll(huge), Poll::Ready(Some(_))));
    }
}
