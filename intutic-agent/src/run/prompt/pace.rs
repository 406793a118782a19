//! Limits how often the person is asked, so that an agent cannot wear them down.

use std::collections::HashMap;
use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_secs(60);
const MOST_ASKED: usize = 12;
const MOST_NOT_ALLOWED: usize = 3;
/// A client's own retries of a refused host fall within this time.
const AFTER_REFUSAL: Duration = Duration::from_secs(30);
const AFTER_SILENCE: Duration = Duration::from_secs(600);
/// How long a new host waits while nobody seems to be there, since the agent is paused meanwhile.
const WAIT_WHILE_AWAY: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Allowed,
    Refused,
    Unanswered,
    /// The person pressed Ctrl-C, or the terminal could not show the question.
    Dismissed,
}

#[derive(Default)]
pub(super) struct Pace {
    /// The questions that have ended within the window.
    recent: Vec<(Instant, Ending)>,
    /// When each host may be asked about again.
    resting: HashMap<String, Instant>,
    is_away: bool,
}

impl Pace {
    pub(super) fn may_ask(&mut self, host: Option<&str>, now: Instant) -> bool {
        self.recent.retain(|(ended, _)| now < *ended + WINDOW);
        self.resting.retain(|_, until| now < *until);
        let count = |ending| self.recent.iter().filter(|(_, own)| *own == ending).count();
        self.recent.len() < MOST_ASKED
            && self.recent.len() - count(Ending::Allowed) < MOST_NOT_ALLOWED
            && count(Ending::Dismissed) == 0
            && host.is_none_or(|host| !self.resting.contains_key(host))
    }

    pub(super) fn wait_for_host(&self, usual: Duration) -> Duration {
        if self.is_away { usual.min(WAIT_WHILE_AWAY) } else { usual }
    }

    pub(super) fn note(&mut self, host: Option<&str>, ending: Ending, now: Instant) {
        self.recent.push((now, ending));
        self.is_away = ending == Ending::Unanswered;
        let rest = match ending {
            Ending::Allowed | Ending::Dismissed => return,
            Ending::Refused => AFTER_REFUSAL,
            Ending::Unanswered => AFTER_SILENCE,
        };
        self.resting.extend(host.map(|host| (host.to_owned(), now + rest)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_gets_few_questions_a_minute() {
        let cases = [(Ending::Allowed, 12), (Ending::Refused, 3), (Ending::Dismissed, 1)];
        for (ending, expected) in cases {
            let (mut pace, now) = (Pace::default(), Instant::now());
            let asked = (0..100).map(|number| format!("{number}.example.com")).filter(|host| {
                let is_asked = pace.may_ask(Some(host), now);
                is_asked.then(|| pace.note(Some(host), ending, now)).is_some()
            });
            assert_eq!(asked.count(), expected);
            assert!(pace.may_ask(None, now + WINDOW));
        }
    }

    #[test]
    fn a_retry_is_not_asked_about_and_an_absent_person_is_not_waited_for() {
        let (mut pace, now, host) = (Pace::default(), Instant::now(), Some("example.com"));
        pace.note(host, Ending::Refused, now);
        assert!(!pace.may_ask(host, now) && pace.may_ask(Some("other.example.com"), now));
        assert!(pace.may_ask(host, now + AFTER_REFUSAL));

        pace.note(host, Ending::Unanswered, now);
        assert_eq!(pace.wait_for_host(WINDOW), WAIT_WHILE_AWAY);
        pace.note(None, Ending::Allowed, now);
        assert_eq!(pace.wait_for_host(WINDOW), WINDOW);
    }
}
