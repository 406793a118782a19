//! Resolves the paths that a call names, and records them in the manifest.

use super::Reader;
use crate::action::Action;
use crate::classify::sensitive;
use crate::reading::manifest::{Change, Location, Op, Risk, TargetKind};
use crate::text::{UNKNOWN, cut};

const TARGET_BYTES: usize = 512;

const SCRATCH: [&str; 12] = [
    "/tmp",
    "/var/tmp",
    "/private/tmp",
    "/var/folders",
    "/private/var/folders",
    "/dev/shm",
    "/dev/null",
    "/dev/stdin",
    "/dev/stdout",
    "/dev/stderr",
    "/dev/tty",
    "/dev/fd",
];

impl Reader<'_> {
    /// Records `op` on a file, with any action or hazard that follows from which file it is.
    pub(super) fn record_file(&mut self, op: Op, path: &str, bytes: Option<usize>) {
        if path.is_empty() || !self.spend(self.shell.folder.len().saturating_sub(128)) {
            return;
        }
        let absolute = self.absolute(path);
        let location = self.locate(&absolute);
        let mut risk = sensitive::risks(match &location {
            Location::Inside(inner) => inner,
            _ => &absolute,
        });
        if op == Op::Read && risk.contains(&Risk::SecretPath) {
            self.act(Action::SecretRead);
        }
        if op == Op::Read && risk.contains(&Risk::PiiPath) {
            self.act(Action::PiiExport);
        }
        if op == Op::Write && sensitive::is_disk(&absolute) {
            self.destructive();
        }
        let known = absolute.split_once(UNKNOWN).and_then(|(known, _)| known.rsplit_once('/'));
        let folder = known.filter(|_| op.changes_files()).map(|(folder, _)| self.locate(folder));
        if let Some((listing, folder)) = self.reading.listing.as_mut().zip(folder) {
            listing.handled.push((cut(path, TARGET_BYTES), folder));
        }
        risk.extend((location == Location::Outside).then_some(Risk::OutsideRepo));
        let change = self.change(op, TargetKind::Path, path);
        self.reading.manifest.push(Change { risk, bytes, location, ..change });
    }

    /// Records a target that is not a path.
    pub(super) fn record_target(&mut self, op: Op, kind: TargetKind, target: &str) {
        self.reading.manifest.push(self.change(op, kind, target));
    }

    /// Resolves `path` against the working folder. The result starts with [`UNKNOWN`] if that
    /// folder is not known.
    pub(super) fn absolute(&self, path: &str) -> String {
        absolute_path(path, &self.shell.folder, &self.home)
    }

    pub(super) fn locate(&self, absolute: &str) -> Location {
        let is_scratch = SCRATCH.iter().any(|folder| beneath(absolute, folder).is_some());
        let inner = beneath(absolute, &self.root).filter(|_| !self.shell.is_remote);
        match (absolute.split_once(UNKNOWN), inner) {
            (Some((known, _)), None) if is_scratch && !self.root.starts_with(known) => {
                Location::Scratch
            }
            (Some(_), _) if !self.shell.is_remote => Location::Unknown,
            (_, Some(inner)) => Location::Inside(inner.to_owned()),
            _ if is_scratch => Location::Scratch,
            _ => Location::Outside,
        }
    }

    fn change(&self, op: Op, target_kind: TargetKind, target: &str) -> Change {
        Change {
            tool: self.tool.clone(),
            op,
            target: cut(target, TARGET_BYTES),
            target_kind,
            risk: Vec::new(),
            bytes: None,
            location: Location::Nowhere,
            position: self.current.position,
        }
    }
}

/// Resolves `path` as a shell in `folder` would, without following links.
pub fn absolute_path(path: &str, folder: &str, home: &str) -> String {
    match path.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => join(home, rest),
        Some(user) => join("/home", user),
        None if path.starts_with('/') => join("/", path),
        None if path.starts_with(UNKNOWN) => path.to_owned(),
        None => join(folder, path),
    }
}

/// Appends `path` to `folder`, resolving `.` and `..`. A `..` never removes a component whose value
/// is unknown.
pub(super) fn join(folder: &str, path: &str) -> String {
    let mut steps: Vec<&str> = Vec::with_capacity(16);
    for step in folder.split('/').chain(path.split('/')) {
        match step {
            "" | "." => {}
            ".." if !steps.last().is_some_and(|last| *last == ".." || last.contains(UNKNOWN)) => {
                steps.pop();
            }
            _ => steps.push(step),
        }
    }
    let start = if folder.starts_with(UNKNOWN) { "" } else { "/" };
    [start, &steps.join("/")].concat()
}

/// Returns `path` relative to `folder`, if it is that folder or lies in it.
pub(super) fn beneath<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    rest.strip_prefix('/').or(rest.is_empty().then_some(rest))
}
