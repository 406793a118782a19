//! Resolves the usual ways to name a commit: a ref, an id or its start, with any `~N` and `^N`.

use anyhow::{Context, Result, bail};
use intutic_wire::git::{Id, Kind};

use super::{ObjectStore, Repository, read};

/// Where git looks for a short name, in its order.
const REF_PLACES: [(&str, &str); 6] = [
    ("", ""),
    ("refs/", ""),
    ("refs/tags/", ""),
    ("refs/heads/", ""),
    ("refs/remotes/", ""),
    ("refs/remotes/", "/HEAD"),
];
/// How many symbolic refs, or tags of tags, are followed.
const MAX_INDIRECTIONS: usize = 8;
const MIN_ID_DIGITS: usize = 4;

impl Repository {
    pub(crate) fn commit_named(&self, objects: &ObjectStore, revision: &str) -> Result<Id> {
        let (name, mut steps) =
            revision.split_at(revision.find(['~', '^']).unwrap_or(revision.len()));
        let mut id = peeled(objects, self.object_named(objects, name)?)?;
        while let Some(rest) = steps.strip_prefix(['~', '^']) {
            let (digits, rest) = rest.split_at(rest.find(['~', '^']).unwrap_or(rest.len()));
            let number = if digits.is_empty() { Ok(1) } else { digits.parse::<usize>() };
            let number = number.context("only a number may follow ~ or ^")?;
            let (generations, parent) = match number.checked_sub(1) {
                Some(parent) if steps.starts_with('^') => (1, parent),
                _ => (number, 0),
            };
            for _ in 0..generations {
                let commit = objects.read_checked(id).and_then(|object| object.as_commit());
                id =
                    commit.and_then(|own| own.parents.get(parent).copied()).with_context(|| {
                        format!(
                            "the commit {id:.12} has no such parent here; is this a shallow clone?"
                        )
                    })?;
            }
            steps = rest;
        }
        Ok(id)
    }

    /// The object that a ref such as `HEAD` or `refs/notes/commits` points to.
    pub(crate) fn target(&self, reference: &str) -> Option<Id> {
        let mut reference = reference.to_owned();
        for _ in 0..MAX_INDIRECTIONS {
            let is_of_worktree = reference.ends_with("HEAD") && !reference.contains('/');
            let value = match () {
                () if is_of_worktree => read(&self.git.join(&reference))?,
                () if !reference.starts_with("refs/") || reference.contains("..") => return None,
                () => self.resolve(&reference)?,
            };
            match value.strip_prefix("ref: ") {
                Some(next) => next.clone_into(&mut reference),
                None => return Id::from_hex(value.split_whitespace().next()?.as_bytes()),
            }
        }
        None
    }

    fn object_named(&self, objects: &ObjectStore, name: &str) -> Result<Id> {
        let name = if ["", "@"].contains(&name) { "HEAD" } else { name };
        let is_full = name == "HEAD" || name.starts_with("refs/");
        if let Some(id) =
            Id::from_hex(name.as_bytes()).or_else(|| self.target(name).filter(|_| is_full))
        {
            return Ok(id);
        }
        let refs = REF_PLACES.iter().map(|(start, end)| format!("{start}{name}{end}"));
        let mut meanings = Vec::from_iter(refs.filter_map(|own| Some((self.target(&own)?, own))));
        let is_hex = name.len() >= MIN_ID_DIGITS && name.bytes().all(|own| own.is_ascii_hexdigit());
        let ids = is_hex.then(|| objects.ids_from(&name.to_ascii_lowercase(), self.algorithm()));
        let commits = ids.into_iter().flatten().filter(|id| peeled(objects, *id).is_ok());
        meanings.extend(commits.map(|id| (id, id.to_string())));
        // Git would take the first, so a fetched tag `main` could move the base of a range.
        meanings.dedup_by_key(|(id, _)| peeled(objects, *id).ok());
        match &meanings[..] {
            [(id, _)] => Ok(*id),
            [] if self.common.join("reftable").is_dir() => {
                bail!("refs in a reftable cannot be read; give the commit's id")
            }
            [] => bail!("no branch, tag or commit is named {name:?}; `git rev-parse` gives an id"),
            [(_, one), (_, other), ..] => {
                bail!("{name} may mean {one} or {other}; write the one that you mean in full")
            }
        }
    }
}

/// The commit that `id` is, or that the tag `id` points to.
fn peeled(objects: &ObjectStore, mut id: Id) -> Result<Id> {
    for _ in 0..MAX_INDIRECTIONS {
        let object = objects.read_checked(id);
        let object = object.with_context(|| format!("{id:.12} is not here; fetch it first"))?;
        let first_line = object.content.split(|byte| *byte == b'\n').next().unwrap_or_default();
        match (object.kind, first_line.strip_prefix(b"object ").and_then(Id::from_hex)) {
            (Kind::Commit, _) => return Ok(id),
            (Kind::Tag, Some(tagged)) => id = tagged,
            _ => break,
        }
    }
    bail!("{id:.12} is not a commit")
}
