//! A thread for the writes that need not precede a reply, such as traces and the audit trail.

use std::io;
use std::sync::mpsc::{SyncSender, TrySendError, sync_channel};
use std::thread;
use std::time::Duration;

use crate::blocking::blocking;

/// When this many jobs are queued, adding another one blocks.
const QUEUED_JOBS: usize = 1024;
/// The thread collects jobs for this long, so that a busy proxy does not wake it for each one.
const GATHERING: Duration = Duration::from_millis(20);

type Job = Box<dyn FnOnce() + Send>;

/// A handle to the thread. Jobs run in the order in which they were added.
#[derive(Clone)]
pub struct Background {
    jobs: SyncSender<Job>,
    /// Cuts the gathering short. Unparking would not do, since a wait on `jobs` can swallow that.
    hurry: SyncSender<()>,
}

impl Background {
    pub fn start() -> io::Result<Self> {
        let (jobs, queue) = sync_channel::<Job>(QUEUED_JOBS);
        let (hurry, hurried) = sync_channel(1);
        let work = move || {
            while let Ok(first) = queue.recv() {
                let _ = hurried.recv_timeout(GATHERING);
                [first].into_iter().chain(queue.try_iter()).for_each(|job| job());
            }
        };
        thread::Builder::new().name("background".to_owned()).spawn(work)?;
        Ok(Self { jobs, hurry })
    }

    pub fn add(&self, job: impl FnOnce() + Send + 'static) {
        match self.jobs.try_send(Box::new(job)) {
            Ok(()) => {}
            Err(TrySendError::Full(job)) => {
                self.hurry();
                drop(blocking("waiting for background writes", || self.jobs.send(job)));
            }
            // The thread has ended because an earlier job panicked.
            Err(TrySendError::Disconnected(job)) => job(),
        }
    }

    /// Starts the queued jobs without waiting for more.
    pub fn hurry(&self) {
        let _ = self.hurry.try_send(());
    }

    /// Blocks until every job that was added earlier has run.
    pub fn flush(&self) {
        let (done, wait) = sync_channel::<()>(0);
        self.add(move || drop(done));
        self.hurry();
        // This returns when the job drops the sender.
        let _ = wait.recv();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn a_flush_finds_every_job_done_in_order_even_past_the_length_of_the_queue() {
        let (background, (log, logged)) = (Background::start().unwrap(), channel());
        for number in 0..3 * QUEUED_JOBS {
            let log = log.clone();
            background.add(move || log.send(number).unwrap());
        }
        background.flush();
        assert!(logged.try_iter().eq(0..3 * QUEUED_JOBS));
    }
}
