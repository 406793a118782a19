//! Turns key presses into an answer, so that none that was meant for the agent becomes one.
//!
//! The menu takes keys only after the keyboard has been quiet. Nothing is selected at first, and
//! any key that has no meaning here starts the wait again.

use std::time::{Duration, Instant};

use super::keys::Key;

const QUIET: Duration = Duration::from_millis(700);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pressed {
    /// The index of a choice.
    Choice(usize),
    Escape,
    Interrupt,
}

pub(super) struct Menu {
    /// Which of the choices can be taken.
    available: Vec<bool>,
    quiet_since: Instant,
    pub(super) selected: Option<usize>,
    /// How often the person has asked for more of a long text.
    pub(super) scrolls: usize,
}

impl Menu {
    pub(super) fn new(available: Vec<bool>, now: Instant) -> Self {
        Self { available, quiet_since: now, selected: None, scrolls: 0 }
    }

    pub(super) fn is_ready(&self, now: Instant) -> bool {
        now >= self.quiet_since + QUIET
    }

    pub(super) fn reset(&mut self, now: Instant) {
        (self.quiet_since, self.selected) = (now, None);
    }

    /// `keys` are those of one read. Enter counts only if it comes alone, so pasted text does not
    /// answer, and the person has seen what is selected.
    pub(super) fn press(&mut self, keys: &[Key], now: Instant) -> Option<Pressed> {
        for key in keys {
            let mut usable = (0..self.available.len()).filter(|at| self.available[*at]);
            let selected = self.selected;
            match key {
                _ if !self.is_ready(now) => self.reset(now),
                Key::Enter if keys.len() == 1 && selected.is_some() => {
                    return selected.map(Pressed::Choice);
                }
                Key::Escape => return Some(Pressed::Escape),
                Key::Interrupt => return Some(Pressed::Interrupt),
                Key::Digit(number) => self.selected = usable.find(|at| at + 1 == *number),
                Key::Down => self.selected = usable.find(|at| Some(*at) > selected).or(selected),
                Key::Up => {
                    let first = usable.clone().next();
                    self.selected = usable.rfind(|at| Some(*at) < selected).or(first);
                }
                Key::Space => (self.scrolls, self.selected) = (self.scrolls + 1, None),
                Key::Enter | Key::Other => self.reset(now),
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::Key::*;
    use super::*;

    /// Each read comes after a pause of so many milliseconds.
    fn answer(reads: &[(u64, &[Key])]) -> Option<Pressed> {
        let mut now = Instant::now();
        let mut menu = Menu::new(vec![true, true, false, true], now);
        reads.iter().find_map(|(pause, keys)| {
            now += Duration::from_millis(*pause);
            menu.press(keys, now)
        })
    }

    #[test]
    fn a_choice_and_then_enter_answers() {
        assert_eq!(answer(&[(900, &[Digit(2)]), (50, &[Enter])]), Some(Pressed::Choice(1)));
        let down = [(900, &[Down, Down, Down, Down][..]), (50, &[Enter])];
        assert_eq!(answer(&down), Some(Pressed::Choice(3)));
        let up = [(900, &[Digit(4), Up][..]), (50, &[Enter])];
        assert_eq!(answer(&up), Some(Pressed::Choice(1)));
        assert_eq!(answer(&[(900, &[Escape])]), Some(Pressed::Escape));
    }

    #[test]
    fn keys_that_were_meant_for_the_agent_do_not_answer() {
        let typing = [(400, &[Digit(1)][..]), (400, &[Enter])].repeat(20);
        assert_eq!(answer(&typing), None);
        assert_eq!(answer(&[(100, &[Escape])]), None);
        assert_eq!(answer(&[(900, &[Enter]), (900, &[Enter])]), None);
        assert_eq!(answer(&[(900, &[Digit(1), Enter])]), None);
        assert_eq!(answer(&[(900, &[Other]), (100, &[Digit(1)]), (100, &[Enter])]), None);
        assert_eq!(answer(&[(900, &[Digit(1)]), (100, &[Space]), (100, &[Enter])]), None);
        assert_eq!(answer(&[(900, &[Digit(3)]), (100, &[Enter])]), None);
    }
}
