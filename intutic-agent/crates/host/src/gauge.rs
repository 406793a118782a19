//! A count of the jobs that are under way, which stays right if one is cancelled or panics.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Default)]
pub struct Gauge(Arc<AtomicUsize>);

/// Counts as one job until it is dropped.
pub struct Entered(Arc<AtomicUsize>);

impl Gauge {
    pub fn enter(&self) -> Entered {
        self.0.fetch_add(1, Ordering::Relaxed);
        Entered(self.0.clone())
    }

    pub fn count(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
