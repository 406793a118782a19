//! The variables that a command sets, with every value that its branches may leave in them.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use crate::reader::Reader;
use crate::text::{UNKNOWN, unknown_variables};

/// The most values that are tracked for a variable. Each `flags="$flags -x"` on a branch doubles
/// their number.
const MOST_VALUES: usize = 32;

/// A variable's possible values. There is at least one, and the first is used for the main reading.
pub(super) type Values = Rc<[Rc<str>]>;
pub(super) type Assignments = BTreeMap<Rc<str>, Values>;

#[derive(Default)]
pub(super) struct Variables {
    values: HashMap<Rc<str>, Values>,
    /// The earlier value of each assignment, so that leaving a subshell costs only as much as it
    /// changed.
    undo: Vec<(Rc<str>, Option<Values>)>,
}

/// A point from which assignments can be undone.
#[derive(Clone, Copy)]
pub(super) struct Checkpoint(usize);

impl Variables {
    pub(super) fn get(&self, name: &str) -> Option<&Values> {
        self.values.get(name)
    }

    pub(super) fn set(&mut self, name: Rc<str>, values: Values) {
        let earlier = self.values.insert(Rc::clone(&name), values);
        self.undo.push((name, earlier));
    }

    pub(super) fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.undo.len())
    }

    pub(super) fn undo(&mut self, checkpoint: Checkpoint) {
        for (name, earlier) in self.undo.drain(checkpoint.0..).rev() {
            match earlier {
                Some(values) => self.values.insert(name, values),
                None => self.values.remove(&name),
            };
        }
    }
}

impl Reader<'_> {
    pub(crate) fn variable(&self, name: &str) -> Option<Rc<str>> {
        if let Some(values) = self.definitions.variables.get(name) {
            return Some(Rc::clone(&values[0]));
        }
        let parameters = self.shell.parameters.as_deref();
        match name {
            "HOME" => Some(self.home.as_str().into()),
            "PWD" => Some(Rc::clone(&self.shell.folder)),
            "OLDPWD" => Some(Rc::clone(&self.shell.previous_folder)),
            "TMPDIR" => Some("/tmp".into()),
            "IFS" => Some(" ".into()),
            "$" | "RANDOM" => Some("0".into()),
            "@" | "*" => Some(parameters?.join(" ").into()),
            _ => Some(parameters?.get(name.parse::<usize>().ok()?.checked_sub(1)?)?[..].into()),
        }
    }

    pub(crate) fn assign(&mut self, name: &str, value: &str) {
        if self.definitions.looping.iter().any(|own| own == name) {
            self.note_doubt("a change to a loop's variable");
        }
        if let Some(listing) = &mut self.reading.listing {
            listing.assigned.push((name.to_owned(), value.to_owned()));
        }
        self.definitions.variables.set(name.into(), [value.into()].into());
    }

    /// Notes that the call tests the variables in `words`. We assume that it handles their being
    /// empty.
    pub(super) fn note_checked(&mut self, words: &[String]) {
        let names = words.iter().flat_map(|word| unknown_variables(word));
        self.definitions.checked.extend(names.map(str::to_owned));
    }

    /// Whether a variable of unknown value may be empty. A value that the call computes has no
    /// name, and never counts as empty.
    pub(crate) fn may_be_empty(&self, name: &str) -> bool {
        name.starts_with(char::is_alphanumeric)
            && !self.shell.exits_on_unset
            && !self.definitions.checked.contains(name)
    }

    pub(super) fn assigned_since(&mut self, checkpoint: Checkpoint) -> Assignments {
        let Variables { values, undo } = &self.definitions.variables;
        let present = |(name, _): &(Rc<str>, _)| Some((Rc::clone(name), values.get(name)?.clone()));
        let assignments = undo[checkpoint.0..].iter().filter_map(present).collect();
        self.spend(undo[checkpoint.0..].iter().map(|(name, _)| name.len()).sum());
        assignments
    }

    /// Undoes the assignments since `checkpoint`, and returns them.
    pub(super) fn take_assignments(&mut self, checkpoint: Checkpoint) -> Assignments {
        let assignments = self.assigned_since(checkpoint);
        self.definitions.variables.undo(checkpoint);
        assignments
    }

    /// Notes that the commands since `checkpoint` may have stopped at any point, so each variable
    /// may still have an earlier value.
    pub(super) fn may_have_stopped(&mut self, checkpoint: Checkpoint) {
        for (name, earlier) in Vec::from(&self.definitions.variables.undo[checkpoint.0..]) {
            let earlier = earlier.unwrap_or_else(|| unset(&name));
            self.may_hold(name, &earlier);
        }
    }

    /// Merges the assignments of several branches, of which exactly one was taken. The last branch
    /// that sets a variable supplies its first value.
    pub(super) fn join(&mut self, ways: &[Assignments]) {
        let mut setters = BTreeMap::<_, Vec<_>>::new();
        for (name, values) in ways.iter().rev().flatten() {
            setters.entry(name).or_default().push(values);
        }
        for (name, all) in setters {
            let earlier = self.possible(name);
            self.definitions.variables.set(Rc::clone(name), Rc::clone(all[0]));
            for values in
                all[1..].iter().copied().chain((all.len() < ways.len()).then_some(&earlier))
            {
                self.may_hold(Rc::clone(name), values);
            }
        }
    }

    /// Adds to the values that `name` may have.
    pub(super) fn may_hold(&mut self, name: Rc<str>, more: &[Rc<str>]) {
        let mut values = self.possible(&name).to_vec();
        for value in more {
            if values.len() < MOST_VALUES
                && self.spend(values.len() * (1 + value.len() / 256))
                && !values.contains(value)
            {
                values.push(Rc::clone(value));
            }
        }
        self.definitions.variables.set(name, values.into());
    }

    fn possible(&self, name: &str) -> Values {
        self.definitions.variables.get(name).cloned().unwrap_or_else(|| unset(name))
    }
}

/// The value of a variable that comes from the environment, and so is unknown.
fn unset(name: &str) -> Values {
    [format!("{UNKNOWN}{name}").into()].into()
}
