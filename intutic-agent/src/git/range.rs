//! Lists the commits of a range, as `git rev-list BASE..TIP` does.

use std::collections::{BinaryHeap, HashMap};

use anyhow::{Result, bail, ensure};
use intutic_wire::git::{Commit, Id, Object};

const MAX_COMMITS: usize = 100_000;

pub(crate) struct RangeCommit {
    pub(crate) id: Id,
    pub(crate) tree: Id,
    pub(crate) parents: Vec<Id>,
    /// The committer's date, in seconds since the epoch.
    pub(crate) time: i64,
    /// The first line of the message.
    pub(crate) subject: String,
}

struct Visit {
    id: Id,
    /// `None` if the repository lacks the commit, as a shallow clone may.
    commit: Option<RangeCommit>,
    /// The base has this commit, so it is outside the range.
    is_hidden: bool,
}

/// Walks both histories together, newest first, so that it reads little beyond the range.
struct Walk<F> {
    read: F,
    visits: Vec<Visit>,
    positions: HashMap<Id, usize>,
    /// The date and position of each commit whose parents are still to be visited, and whether it
    /// was in the range when it was queued.
    queue: BinaryHeap<(i64, usize, bool)>,
    queued_in_range: usize,
}

/// The commits that `tip` has and `base` lacks, each before its parents if the dates are in order.
/// Dates that are out of order can add commits of the base, and never lose one of the range.
pub(crate) fn commits_between(
    read: impl Fn(Id) -> Option<Object>,
    base: Option<Id>,
    tip: Id,
) -> Result<Vec<RangeCommit>> {
    let (visits, positions, queue) = Default::default();
    let mut walk = Walk { read, visits, positions, queue, queued_in_range: 0 };
    base.into_iter().for_each(|base| walk.visit(base, true));
    walk.visit(tip, false);
    let (mut oldest, mut order) = (i64::MAX, Vec::new());
    while let Some((time, at, was_in_range)) = walk.queue.pop() {
        if walk.queued_in_range == 0 && time < oldest {
            break;
        }
        ensure!(walk.visits.len() <= MAX_COMMITS, "it has over {MAX_COMMITS} commits");
        walk.queued_in_range -= usize::from(was_in_range);
        let Visit { commit, is_hidden, .. } = &walk.visits[at];
        let (parents, is_hidden) = (commit.as_ref().map(|own| own.parents.clone()), *is_hidden);
        if !is_hidden {
            oldest = oldest.min(time);
            order.push(at);
        }
        parents.into_iter().flatten().for_each(|parent| walk.visit(parent, is_hidden));
    }
    let mut commits = Vec::new();
    for at in order {
        match &mut walk.visits[at] {
            Visit { is_hidden: true, .. } => {}
            Visit { id, commit: None, .. } => {
                bail!(
                    "the commit {id:.12} is missing; in a shallow clone, run `git fetch --unshallow`"
                )
            }
            Visit { commit, .. } => commits.extend(commit.take()),
        }
    }
    Ok(commits)
}

impl<F: Fn(Id) -> Option<Object>> Walk<F> {
    fn visit(&mut self, id: Id, is_hidden: bool) {
        let at = match self.positions.get(&id) {
            Some(&at) if is_hidden && !self.visits[at].is_hidden => at,
            Some(_) => return,
            None => {
                let commit = (self.read)(id).and_then(|object| RangeCommit::of(id, &object));
                self.positions.insert(id, self.visits.len());
                self.visits.push(Visit { id, commit, is_hidden });
                self.visits.len() - 1
            }
        };
        self.visits[at].is_hidden = is_hidden;
        let time = self.visits[at].commit.as_ref().map_or(i64::MIN, |own| own.time);
        self.queue.push((time, at, !is_hidden));
        self.queued_in_range += usize::from(!is_hidden);
    }
}

impl RangeCommit {
    pub(crate) fn of(id: Id, object: &Object) -> Option<Self> {
        let Commit { tree, parents } = object.as_commit()?;
        let text = String::from_utf8_lossy(&object.content);
        let (headers, message) = text.split_once("\n\n").unwrap_or((&text, ""));
        let committer = headers.lines().find(|line| line.starts_with("committer "));
        let time = committer.and_then(|line| line.rsplit(' ').nth(1)?.parse().ok()).unwrap_or(0);
        let subject = message.lines().next().unwrap_or_default().chars().take(72).collect();
        Some(Self { id, tree, parents, time, subject })
    }
}
