//! Helpers for waits and heavy work, which must not delay the other tasks of an async worker.

use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

/// A step that takes this long is logged at the level `info`.
const NOTICEABLE: Duration = Duration::from_millis(100);

/// Runs `work` on this thread, and meanwhile moves the worker's other tasks to another one.
/// `what` names the step in the diagnostic log.
pub fn blocking<T>(what: &str, work: impl FnOnce() -> T) -> T {
    tracing::debug!("began {what}");
    let started = Instant::now();
    let result = tokio::task::block_in_place(work);
    if started.elapsed() >= NOTICEABLE {
        tracing::info!("spent {} ms {what}", started.elapsed().as_millis());
    }
    result
}

/// Runs `work` as [`blocking`] does if it `may_be_slow`, and otherwise on the worker.
pub(crate) fn blocking_if<T>(may_be_slow: bool, what: &str, work: impl FnOnce() -> T) -> T {
    if may_be_slow { blocking(what, work) } else { work() }
}

/// Takes a lock that is not held while waiting for a store.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes a lock whose holder may be waiting for a store.
pub(crate) fn lock_behind_store(mutex: &Mutex<()>) -> MutexGuard<'_, ()> {
    match mutex.try_lock() {
        Ok(guard) => guard,
        Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
        Err(TryLockError::WouldBlock) => {
            blocking("waiting for another request's write to the store", || lock(mutex))
        }
    }
}
