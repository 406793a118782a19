//! When a client whose reply is held back is sent something, so that it does not time out.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use tokio::time::{Sleep, sleep};

/// A client that has received nothing for this long is sent the pings queued behind a held call.
const PINGS_AFTER: Duration = Duration::from_secs(1);
/// After this long, a client whose response is still open is sent keep-alive bytes of our own.
const PULSE_AFTER: Duration = Duration::from_secs(3);
/// How often those two times are checked while a call waits for a person.
const TICK: Duration = Duration::from_millis(500);

pub(super) struct KeepAlive {
    last_sent: Instant,
    tick: Option<Pin<Box<Sleep>>>,
    has_waited: bool,
    /// A wait for a person is expected to be long, so a response's first one begins with a pulse.
    is_pulse_owed: bool,
}

impl KeepAlive {
    pub(super) fn new(now: Instant) -> Self {
        Self { last_sent: now, tick: None, has_waited: false, is_pulse_owed: false }
    }

    pub(super) fn note_sent(&mut self, now: Instant) {
        (self.last_sent, self.is_pulse_owed) = (now, false);
    }

    pub(super) fn are_pings_due(&self, now: Instant) -> bool {
        now - self.last_sent > PINGS_AFTER
    }

    pub(super) fn is_pulse_due(&self, now: Instant) -> bool {
        self.is_pulse_owed || now - self.last_sent > PULSE_AFTER
    }

    /// Call this while a call waits for a person. It is ready whenever something may be due.
    pub(super) fn poll_tick(&mut self, context: &mut Context<'_>) -> Poll<()> {
        if std::mem::replace(&mut self.has_waited, true) {
            ready!(self.tick.get_or_insert_with(|| Box::pin(sleep(TICK))).as_mut().poll(context));
            self.tick = None;
        } else {
            self.is_pulse_owed = true;
        }
        Poll::Ready(())
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::task::Waker;

    use super::*;

    #[test]
    fn pings_are_due_after_a_second_of_silence_and_a_pulse_after_three() {
        let start = Instant::now();
        let at = |milliseconds| start + Duration::from_millis(milliseconds);
        let due = |own: &KeepAlive, now| (own.are_pings_due(at(now)), own.is_pulse_due(at(now)));
        let mut keep_alive = KeepAlive::new(start);
        let expected = [(false, false), (true, false), (true, true)];
        assert_eq!([900, 2900, 3100].map(|now| due(&keep_alive, now)), expected);
        keep_alive.note_sent(at(3100));
        assert_eq!([4000, 6000, 6200].map(|now| due(&keep_alive, now)), expected);
    }

    #[tokio::test]
    async fn a_wait_begins_with_one_pulse_and_goes_on_ticking() {
        let (now, mut idle) = (Instant::now(), Context::from_waker(Waker::noop()));
        let mut keep_alive = KeepAlive::new(now);
        assert!(keep_alive.poll_tick(&mut idle).is_ready() && keep_alive.is_pulse_due(now));
        keep_alive.note_sent(now);
        poll_fn(|context| keep_alive.poll_tick(context)).await;
        assert!(!keep_alive.is_pulse_due(now) && keep_alive.poll_tick(&mut idle).is_pending());
    }
}
