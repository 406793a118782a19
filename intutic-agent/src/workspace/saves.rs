//! Keeps the answers that a person saves to the policy during a run from counting as that run's
//! changes.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::scope::Scope;
use super::snapshot::{Body, Folder, Node, Snapshot};
use crate::config::POLICY_FILE;
use crate::home::State;

/// If saves alone have changed the policy, puts its last version into `before`, as if it had been
/// there all along. Returns whether it did.
pub(super) fn backdate(
    before: &mut Snapshot,
    after: &Snapshot,
    scope: &Scope,
    state: &State,
) -> bool {
    let path = scope.root().join(POLICY_FILE);
    let digest = |snapshot: &Snapshot| snapshot.get(&path)?.digest().map(hex::encode);
    let (first, last) = (digest(before), digest(after));
    let is_saved = last.as_ref().is_some_and(|own| {
        first != last
            && state.trust().is_ok_and(|trust| trust.was_saved(&path, first.as_deref(), own))
    });
    let roots = before.0.first_mut().zip(after.0.first());
    is_saved && roots.and_then(|(to, from)| copy(POLICY_FILE.as_ref(), from, to)).is_some()
}

/// Copies the node at `path`, and each missing folder above it without its other entries.
fn copy(path: &Path, from: &Node, to: &mut Node) -> Option<()> {
    let mut steps = path.iter();
    let Some(name) = steps.next() else {
        to.clone_from(from);
        return Some(());
    };
    let (from, Body::Folder(folder)) = (from.get(name)?, &mut to.body) else { return None };
    let at = folder.find(name.as_bytes()).unwrap_or_else(|at| {
        let empty = Node { body: Body::Folder(Folder::default()), ..from.clone() };
        folder.children.make_mut().insert(at, empty);
        at
    });
    copy(steps.as_path(), from, &mut folder.children.make_mut()[at])
}
