//! Arranges a finished timeline's items and processes as one tree, and flattens it.

use std::collections::HashMap;
use std::mem::take;

use super::processes::{Parent, Processes};
use super::{Item, Kind, Row, Shown, Timeline};

/// A node is named by its index in `rows`: first come the items, and then the processes' rows.
struct Tree {
    rows: Vec<Row>,
    top: Vec<usize>,
    below: Vec<Vec<usize>>,
    processes: Processes,
    parents: Vec<Parent>,
    /// Each process's latest node.
    latest: HashMap<usize, usize>,
    /// The processes' nodes before this one are above the latest top-level item.
    first_current: usize,
}

impl Timeline {
    /// Flattens the tree, so that each row is followed by its descendants.
    pub(crate) fn into_rows(mut self) -> Vec<Row> {
        let count = self.items.len();
        let (mut items, mut has_children) = (Vec::new(), vec![false; count]);
        for (at, item) in self.items.into_iter().enumerate().rev() {
            match (item.shown, item.parent) {
                (Shown::WithChildren, _) if !has_children[at] => continue,
                (Shown::AsItsProcess, _) | (_, Parent::Top) => {}
                (_, Parent::Item(parent)) => has_children[parent] = true,
                (_, Parent::Process(process)) => self.processes.note_row_below(process),
            }
            items.push((at, item));
        }
        let mut tree = Tree {
            rows: vec![Row::default(); count],
            top: Vec::new(),
            below: vec![Vec::new(); count],
            parents: self.processes.parents(&self.calls),
            processes: self.processes,
            latest: HashMap::new(),
            first_current: count,
        };
        items.into_iter().rev().for_each(|(at, item)| tree.add(at, item));
        tree.flatten()
    }
}

impl Tree {
    fn add(&mut self, at: usize, Item { row, parent, shown }: Item) {
        match parent {
            Parent::Process(process) if shown == Shown::AsItsProcess => {
                if !self.processes.is_left_out(process) {
                    self.node_of(process, &row);
                }
            }
            Parent::Process(process) => {
                let node = self.node_of(process, &row);
                self.below[node].push(at);
            }
            Parent::Item(parent) => self.below[parent].push(at),
            Parent::Top => {
                self.top.push(at);
                self.first_current = self.rows.len();
            }
        }
        self.rows[at] = row;
    }

    /// Finds or adds the node of `process`, with its ancestors, for `child` to go below.
    ///
    /// A process that no call started may last for the whole session. It is listed again after each
    /// turn or other top-level row, so that what it does stays in the order of time.
    fn node_of(&mut self, process: usize, child: &Row) -> usize {
        let (mut missing, mut next) = (Vec::new(), Parent::Process(process));
        let mut above = loop {
            let at = match next {
                Parent::Top => break None,
                Parent::Item(node) => break Some(node),
                Parent::Process(at) => at,
            };
            match self.latest.get(&at) {
                Some(node) if *node >= self.first_current || self.processes.call(at).is_some() => {
                    break Some(*node);
                }
                _ => missing.push(at),
            }
            next = self.parents[at];
        };
        for at in missing.into_iter().rev() {
            let (mut row, node) = (self.processes.row(at).clone(), self.rows.len());
            if self.latest.insert(at, node).is_some() {
                row.time = child.time;
            }
            self.rows.push(row);
            self.below.push(Vec::new());
            above.map_or(&mut self.top, |above| &mut self.below[above]).push(node);
            above = Some(node);
        }
        above.unwrap_or_default()
    }

    fn flatten(mut self) -> Vec<Row> {
        let mut flat = Vec::with_capacity(self.rows.len());
        let mut pending = Vec::from_iter(self.top.into_iter().rev());
        while let Some(at) = pending.pop() {
            let row = take(&mut self.rows[at]);
            let mut children = take(&mut self.below[at]);
            // A prompt is logged within the turn that carries it, but is read before that turn.
            let rows = &self.rows;
            let prompts =
                Vec::from_iter(children.extract_if(.., |child| rows[*child].kind == Kind::Prompt));
            for prompt in prompts {
                let node = row.node.clone();
                flat.push(Row { depth: row.depth, node, ..take(&mut self.rows[prompt]) });
            }
            for child in children.into_iter().rev() {
                let own = &mut self.rows[child];
                own.depth = row.depth + 1;
                own.node = own.node.take().or_else(|| row.node.clone());
                pending.push(child);
            }
            flat.push(row);
        }
        flat
    }
}
