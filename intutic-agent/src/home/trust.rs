//! Which projects' policies the user has accepted, and which rules an agent may have written.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use intutic_host::read_versioned;
use serde::{Deserialize, Serialize};

use super::State;
use crate::git::Repository;
use crate::support::digest;

const FILE: &str = "trust.json";
const VERSION: u32 = 1;
/// How many saves are remembered for one policy file.
const KEPT_SAVES: usize = 256;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Trust {
    version: u32,
    /// The SHA-256 of each trusted policy file, by its path.
    pub(crate) policies: BTreeMap<String, String>,
    /// The `.intutic` folders that appeared while an agent could write there.
    pub(crate) suspects: BTreeSet<String>,
    /// The text for each digest in `policies`. A record from before texts were kept has none.
    #[serde(default)]
    texts: BTreeMap<String, String>,
    /// For a path of `policies`, the digests that were trusted before permissions were saved to it.
    /// They permit less, and stay trusted, since other branches and worktrees still have them.
    #[serde(default)]
    narrower: BTreeMap<String, Vec<String>>,
    /// For each path of `policies` in a linked worktree, the same path in the main one.
    #[serde(default)]
    in_main: BTreeMap<String, String>,
    /// The latest changes that intutic made to each policy file for the user, oldest first.
    #[serde(default)]
    saves: BTreeMap<String, Vec<Save>>,
    #[serde(skip)]
    worktree: Option<Worktree>,
}

/// The digests of a file before and after a save.
#[derive(Clone, Serialize, Deserialize)]
struct Save {
    before: Option<String>,
    after: String,
}

/// A linked worktree, which shares the trust of its repository.
#[derive(Clone)]
struct Worktree {
    root: PathBuf,
    main: PathBuf,
}

impl Worktree {
    /// Any folder can have a `.git` file that names a repository, so the repository must agree.
    fn at(root: &Path) -> Option<Self> {
        let Repository { root, common, .. } = Repository::at(root)
            .filter(|own| own.git != own.common && own.is_claimed_from_outside())?;
        // A bare repository has no main worktree, and gets a path that no policy can have.
        let main = match common.ends_with(".git") {
            true => common.parent()?.to_owned(),
            false => common.join("HEAD"),
        };
        Some(Self { root, main })
    }
}

impl Trust {
    pub(crate) fn key(path: &Path) -> String {
        path.to_string_lossy().into_owned()
    }

    /// Notes that the paths which follow are in `workspace`, which may be a linked worktree.
    pub(crate) fn enter(&mut self, workspace: &Path) {
        self.worktree = Worktree::at(workspace);
    }

    /// Takes the records of `newer`. The worktree stays, since an agent may have changed `.git`.
    pub(crate) fn update(&mut self, newer: Self) {
        *self = Self { worktree: self.worktree.take(), ..newer };
    }

    fn key_in_main(&self, policy: &Path) -> Option<String> {
        let Worktree { root, main } = self.worktree.as_ref()?;
        Some(Self::key(&main.join(policy.strip_prefix(root).ok()?)))
    }

    /// The records of `policy`, as paths and digests: its own, the main worktree's, and those of
    /// the other worktrees.
    fn records(&self, policy: &Path) -> Vec<(&String, &String)> {
        let own = Self::key(policy);
        let main = self.key_in_main(policy).unwrap_or_else(|| own.clone());
        let linked = self.in_main.iter().filter(|(_, other)| **other == main).map(|(path, _)| path);
        let paths = [&own, &main].into_iter().chain(linked);
        paths.filter_map(|path| self.policies.get_key_value(path)).collect()
    }

    pub(crate) fn knows(&self, policy: &Path) -> bool {
        !self.records(policy).is_empty()
    }

    pub(crate) fn accepts(&self, policy: &Path, sha256: &str) -> bool {
        self.records(policy)
            .iter()
            .any(|(path, trusted)| *trusted == sha256 || self.is_narrower(path, sha256))
    }

    fn is_narrower(&self, path: &str, sha256: &str) -> bool {
        self.narrower.get(path).is_some_and(|all| all.iter().any(|own| own == sha256))
    }

    /// The text that `policy` had when it was last trusted, here or else in another worktree.
    pub(crate) fn last_text(&self, policy: &Path) -> Option<&str> {
        Some(self.texts.get(self.records(policy).first()?.1)?)
    }

    /// Whether `policy` has a record of its own whose text is missing, or does not cover `text`.
    pub(crate) fn is_behind(&self, policy: &Path, text: &str) -> bool {
        let key = Self::key(policy);
        self.policies.contains_key(&key)
            && self.last_text(policy) != Some(text)
            && !self.is_narrower(&key, &digest::of(text))
    }

    /// Trusts `text`, which only adds a permission to a trusted version. That stays trusted.
    pub(crate) fn widen(&mut self, policy: &Path, text: &str) {
        let key = Self::key(policy);
        let mut narrower = self.narrower.remove(&key).unwrap_or_default();
        narrower.extend(self.policies.get(&key).filter(|own| **own != digest::of(text)).cloned());
        narrower.drain(..narrower.len().saturating_sub(KEPT_SAVES));
        self.grant(policy, text);
        self.narrower.insert(key, narrower);
    }

    /// Trusts `text` in place of all earlier versions of `policy`.
    pub(crate) fn grant(&mut self, policy: &Path, text: &str) {
        let (key, sha256) = (Self::key(policy), digest::of(text));
        match self.key_in_main(policy) {
            Some(main) => self.in_main.insert(key.clone(), main),
            None => self.in_main.remove(&key),
        };
        self.narrower.remove(&key);
        self.texts.insert(sha256.clone(), text.to_owned());
        self.policies.insert(key, sha256);
    }

    /// Ends the trust in `policy` in every worktree. Returns the paths that had a record.
    pub(crate) fn revoke(&mut self, policy: &Path) -> BTreeSet<String> {
        let paths = BTreeSet::from_iter(self.records(policy).into_iter().map(|own| own.0.clone()));
        self.policies.retain(|path, _| !paths.contains(path));
        paths
    }

    /// Forgets the versions of `policy` that were trusted only in worktrees that are gone.
    pub(crate) fn forget_removed_worktrees(&mut self, policy: &Path) {
        let paths = self.records(policy).into_iter().map(|(path, _)| path.clone());
        let is_gone = |path: &String| self.in_main.contains_key(path) && !Path::new(path).exists();
        let gone = Vec::from_iter(paths.filter(is_gone));
        self.policies.retain(|path, _| !gone.contains(path));
    }

    pub(crate) fn suspects(&self, file: &Path) -> bool {
        file.ancestors().any(|folder| self.suspects.contains(&Self::key(folder)))
    }

    pub(crate) fn note_save(&mut self, policy: &Path, before: Option<&str>, after: &str) {
        let saves = self.saves.entry(Self::key(policy)).or_default();
        saves.push(Save { before: before.map(digest::of), after: digest::of(after) });
        saves.drain(..saves.len().saturating_sub(KEPT_SAVES));
    }

    /// Whether saves alone took `policy` from the digest `before` to the digest `after`.
    pub(crate) fn was_saved(&self, policy: &Path, before: Option<&str>, after: &str) -> bool {
        let mut reached = Vec::new();
        for save in self.saves.get(&Self::key(policy)).into_iter().flatten() {
            let start = save.before.as_deref();
            if start == before || start.is_some_and(|start| reached.contains(&start)) {
                reached.push(save.after.as_str());
            }
        }
        reached.contains(&after)
    }

    fn drop_unused(&mut self) {
        let Self { policies, texts, narrower, in_main, saves, .. } = self;
        texts.retain(|sha256, _| policies.values().any(|used| used == sha256));
        narrower.retain(|path, _| policies.contains_key(path));
        in_main.retain(|path, _| policies.contains_key(path));
        saves.retain(|path, _| Path::new(path).exists());
    }
}

impl State {
    pub(crate) fn trust(&self) -> Result<Trust> {
        let path = self.folder.join(FILE);
        read_versioned(&path, VERSION).map(Option::unwrap_or_default).with_context(|| {
            format!("cannot read {}; delete it, and run `intutic trust` again", path.display())
        })
    }

    /// A value that differs after each change of what is trusted.
    pub(crate) fn trust_stamp(&self) -> Option<(u64, i64, i64)> {
        let file = self.folder.join(FILE).metadata().ok()?;
        Some((file.ino(), file.ctime(), file.ctime_nsec()))
    }

    pub(crate) fn change_trust<T>(&self, change: impl FnOnce(&mut Trust) -> T) -> Result<T> {
        let _lock = self.folder.lock()?;
        let mut trust = Trust { version: VERSION, ..self.trust()? };
        let outcome = change(&mut trust);
        trust.drop_unused();
        let saved =
            self.folder.replace(&self.folder.join(FILE), &serde_json::to_vec_pretty(&trust)?);
        saved.context("cannot record what is trusted").map(|()| outcome)
    }
}
