//! The tree of the processes that the kernel witnessed, and which of them are worth a row.

use std::collections::HashMap;

use intutic_evidence::event::{Exec, Exit};

use super::Row;

const SHELLS: [&str; 5] = ["sh", "ash", "bash", "dash", "zsh"];

/// A process is named by its index here. Its parent always has a lower one.
#[derive(Default)]
pub(super) struct Processes {
    all: Vec<Process>,
    by_exec: HashMap<u64, usize>,
}

#[derive(Default)]
struct Process {
    row: Row,
    pid: u32,
    parent: Option<usize>,
    call: Option<u64>,
    children: usize,
    /// It is a shell that was given its command with `-c`.
    is_wrapper: bool,
    /// It went on as another program, with `exec`.
    is_replaced: bool,
    /// It, or a descendant, has sent a request to a model.
    leads_to_model: bool,
    /// A connection, a test or the like is listed directly below it.
    has_rows: bool,
}

/// What a row is listed below.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Parent {
    Top,
    Item(usize),
    Process(usize),
}

impl From<Option<usize>> for Parent {
    fn from(item: Option<usize>) -> Self {
        item.map_or(Self::Top, Self::Item)
    }
}

impl Processes {
    /// Gives `None` for a second record with the same number.
    pub(super) fn add(&mut self, exec: &Exec, row: Row) -> Option<usize> {
        if self.by_exec.contains_key(&exec.exec) {
            return None;
        }
        let (parent, at) = (exec.parent.and_then(|parent| self.find(parent)), self.all.len());
        if let Some(parent) = parent.map(|parent| &mut self.all[parent]) {
            parent.children += 1;
            parent.is_replaced |= parent.pid == exec.pid;
        }
        let (pid, call, is_wrapper) = (exec.pid, exec.call, is_wrapper(exec));
        self.all.push(Process { row, pid, parent, call, is_wrapper, ..Process::default() });
        self.by_exec.insert(exec.exec, at);
        Some(at)
    }

    pub(super) fn find(&self, exec: u64) -> Option<usize> {
        self.by_exec.get(&exec).copied()
    }

    pub(super) fn end(&mut self, exit: &Exit) -> Option<usize> {
        let at = self.find(exit.exec)?;
        self.all[at].row.outcome = format!("exit {}", exit.status);
        Some(at)
    }

    pub(super) fn row(&self, at: usize) -> &Row {
        &self.all[at].row
    }

    pub(super) fn call(&self, at: usize) -> Option<u64> {
        self.all[at].call
    }

    pub(super) fn note_row_below(&mut self, at: usize) {
        self.all[at].has_rows = true;
    }

    pub(super) fn note_model_request(&mut self, at: usize) {
        let mut next = Some(at);
        while let Some(own) = next.map(|at| &mut self.all[at]).filter(|own| !own.leads_to_model) {
            own.leads_to_model = true;
            next = own.parent;
        }
    }

    /// Whether the process is left out, so that its children take its place.
    pub(super) fn is_left_out(&self, at: usize) -> bool {
        let own = &self.all[at];
        let only_starts_others =
            own.is_wrapper && own.children > 0 || own.is_replaced && own.children == 1;
        own.is_harness() || only_starts_others && !own.has_rows
    }

    /// What each process is listed below. `calls` has the item of each call, by its number.
    pub(super) fn parents(&self, calls: &HashMap<u64, usize>) -> Vec<Parent> {
        let mut parents = Vec::with_capacity(self.all.len());
        for own in &self.all {
            let inherited = own.parent.and_then(|parent| self.all[parent].call);
            let call = own.call.filter(|_| own.call != inherited).and_then(|call| calls.get(&call));
            parents.push(match (call, own.parent) {
                (Some(call), _) => Parent::Item(*call),
                (None, Some(parent)) if self.is_left_out(parent) => parents[parent],
                (None, Some(parent)) => Parent::Process(parent),
                (None, None) => Parent::Top,
            });
        }
        parents
    }
}

impl Process {
    /// Whether it is the run's harness or one of its ancestors. A harness that a call started is
    /// part of that call's work.
    fn is_harness(&self) -> bool {
        self.leads_to_model && self.call.is_none()
    }
}

fn is_wrapper(Exec { executable, command, .. }: &Exec) -> bool {
    let mut options = command.split(' ').skip(1).take_while(|word| word.starts_with('-'));
    executable.rsplit('/').next().is_some_and(|name| SHELLS.contains(&name))
        && options.any(|option| !option.starts_with("--") && option.contains('c'))
}
