//! Decides which sessions produced which commits.
//!
//! A commit is covered by a chain of sessions, usually of one. The first started clean from an
//! ancestor of the commit, each other started on the tree that the one before it left, and the last
//! left the commit's tree.

use std::collections::{HashMap, HashSet, VecDeque};

use intutic_evidence::Predicate;
use intutic_evidence::event::{Changes, Diff};
use intutic_wire::git::Id;

use super::target::Target;
use crate::git::RangeCommit;

const NAMED_FILES: usize = 5;

/// A session whose signature and log are valid.
pub(super) struct Candidate {
    pub(super) predicate: Predicate,
    pub(super) signer: Option<String>,
    /// Why the session cannot count at all, and why it cannot be the one that left the newest commit.
    pub(super) unmet: Option<String>,
    pub(super) unmet_as_last: Option<String>,
}

#[derive(Default)]
pub(super) struct Coverage {
    /// For each covered commit, the positions of its sessions among the candidates, the last first.
    pub(super) chains: HashMap<Id, Vec<usize>>,
    /// Why each other commit is not covered.
    pub(super) causes: HashMap<Id, String>,
}

struct Search<'a> {
    target: &'a Target,
    sessions: &'a [Candidate],
}

pub(super) fn cover(target: &Target, sessions: &[Candidate]) -> Coverage {
    let (search, mut coverage) = (Search { target, sessions }, Coverage::default());
    for (position, commit) in target.commits.iter().enumerate() {
        if coverage.chains.contains_key(&commit.id) {
            continue;
        }
        match search.chain_for(commit, position == 0) {
            Ok((chain, covered)) => {
                for id in covered {
                    coverage.causes.remove(&id);
                    coverage.chains.entry(id).or_insert_with(|| chain.clone());
                }
            }
            Err(cause) => _ = coverage.causes.insert(commit.id, cause),
        }
    }
    coverage
}

impl Search<'_> {
    /// The shortest chain that covers `commit`, and all the commits that it covers.
    fn chain_for(
        &self,
        commit: &RangeCommit,
        is_newest: bool,
    ) -> Result<(Vec<usize>, Vec<Id>), String> {
        let tree = commit.tree.to_string();
        let mut pending = VecDeque::from_iter(self.that_left(&tree).map(|last| vec![last]));
        let (mut tried, mut cause) = (HashSet::new(), None);
        while let Some(chain) = pending.pop_front() {
            let first = chain[chain.len() - 1];
            let session = &self.sessions[first];
            let as_last = session.unmet_as_last.as_ref().filter(|_| is_newest && chain.len() == 1);
            if let Some(unmet) = as_last {
                cause = Some(session.blamed(unmet));
                continue;
            }
            if !tried.insert(first) {
                continue;
            }
            let outcome = session.found().and_then(|found| {
                let earlier = self.that_left(&found.tree);
                pending.extend(earlier.map(|earlier| [&chain[..], &[earlier]].concat()));
                self.covered_by(&chain, found, commit)
            });
            match outcome {
                Ok(covered) => return Ok((chain, covered)),
                Err(own) => cause = Some(session.blamed(&own)),
            }
        }
        Err(cause.unwrap_or_else(|| self.none_left(commit)))
    }

    fn that_left<'s>(&'s self, tree: &'s str) -> impl Iterator<Item = usize> + 's {
        let has_left =
            move |at: &usize| self.sessions[*at].left().is_some_and(|own| own.tree == tree);
        (0..self.sessions.len()).filter(has_left)
    }

    /// Explains it by the session that comes nearest: the last that started from its parent.
    fn none_left(&self, RangeCommit { tree, parents, .. }: &RangeCommit) -> String {
        let is_from_parent = |own: &&Candidate| {
            let start = own.predicate.run.git_commit.as_ref();
            parents.iter().any(|parent| start == Some(&parent.to_string()))
        };
        let only = self
            .sessions
            .first()
            .filter(|_| self.sessions.len() == 1 && self.target.commits.len() == 1);
        let Some(nearest) = self.sessions.iter().rfind(is_from_parent).or(only) else {
            return "no session left its tree".to_owned();
        };
        let error = nearest.changes().and_then(|changes| changes.error.as_ref());
        nearest.blamed(&match (nearest.left(), error) {
            (Some(left), _) => format!(
                "the run left the tree {:.12}, not {tree:.12}, so a file was edited afterwards or \
                 was not committed",
                left.tree
            ),
            (None, Some(error)) => format!("the tree that the run left is not known: {error}"),
            (None, None) => "the run was not in a git repository".to_owned(),
        })
    }

    /// The commits that `chain` covers, up to `tip`. `found` is what its first session found.
    fn covered_by(
        &self,
        chain: &[usize],
        found: &Diff,
        tip: &RangeCommit,
    ) -> Result<Vec<Id>, String> {
        if found.changed_files > 0 {
            return Err(format!("the run started with uncommitted changes: {}", some_files(found)));
        }
        if found.tree == tip.tree.to_string() {
            return Err("the run changed nothing, so it produced no commit".to_owned());
        }
        let sessions = || chain.iter().map(|at| &self.sessions[*at]);
        let named = sessions().next_back().and_then(|own| own.predicate.run.git_commit.as_ref());
        let start = named.map(|id| Id::from_hex(id.as_bytes()).ok_or("the run names no commit"));
        let start = start.transpose()?;
        let from = start.map_or("no commit".to_owned(), |id| format!("{id:.12}"));
        let commits = (self.target.since(start, tip.id))
            .map_err(|error| {
                format!(
                    "the run started from {from}, and the history since cannot be read: {error}"
                )
            })?
            .ok_or_else(|| {
                format!("the run started from {from}, which is not an ancestor of it")
            })?;

        let gained = || sessions().filter_map(Candidate::changes).flat_map(|own| &own.commits);
        let was_made = HashMap::<_, _>::from_iter(gained().map(|own| (&*own.id, own.made)));
        // Commits are also matched by tree, since they may have been reworded or signed since.
        let made = gained().filter(|own| own.made).map(|own| &*own.tree);
        let left = sessions().filter_map(Candidate::left).map(|own| &*own.tree);
        let trees = HashSet::<_>::from_iter(made.chain(left));
        let mut covered = Vec::new();
        for RangeCommit { id, tree, .. } in commits {
            let is_step = || start.is_some_and(|own| self.target.is_step_between(own, id, tip.id));
            match was_made.get(&*id.to_string()) {
                Some(false) if id == tip.id => {
                    return Err("the run only fetched it or checked it out".to_owned());
                }
                Some(false) => {}
                _ if trees.contains(&*tree.to_string()) || is_step() => covered.push(id),
                _ => {
                    return Err(format!(
                        "the run started from {from}, and did not make {id:.12}, which lies between"
                    ));
                }
            }
        }
        Ok(covered)
    }
}

impl Candidate {
    fn changes(&self) -> Option<&Changes> {
        self.predicate.changes.as_ref()
    }

    fn left(&self) -> Option<&Diff> {
        self.changes()?.diff.as_ref()
    }

    /// The workspace as the run found it, or why the session cannot be part of a chain.
    fn found(&self) -> Result<&Diff, String> {
        self.unmet.clone().map_or(Ok(()), Err)?;
        let found = self.changes().and_then(|changes| changes.at_start.as_ref());
        let found = found.ok_or("the evidence does not say what was uncommitted at the start")?;
        for (diff, verb) in [(self.left(), "left"), (Some(found), "found")] {
            if let Some(at) = diff.and_then(|own| own.inexact.first()) {
                return Err(format!("the tree that the run {verb} is not known at {at}"));
            }
        }
        Ok(found)
    }

    pub(super) fn blamed(&self, cause: &str) -> String {
        format!("in session {}, {cause}", self.predicate.run.session)
    }
}

fn some_files(Diff { changed_files, files, .. }: &Diff) -> String {
    let named = &files[..files.len().min(NAMED_FILES)];
    match changed_files.saturating_sub(named.len() as u64) {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
