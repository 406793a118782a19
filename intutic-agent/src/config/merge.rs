//! The layers of policy files, and the rules by which one key is merged across them.
//!
//! Files are merged in this order:
//!
//! 1. The managed policy, as [`Layer::Primary`]. Its values are then the defaults, so it loses none
//!    to a file that does not mention them.
//! 2. The user's own policy, in the same way.
//! 3. The `--policy` file, or else the nearest trusted project policy, also as [`Layer::Primary`].
//! 4. The other project policies, nearest first, as [`Layer::Trusted`] or [`Layer::Untrusted`].
//! 5. The managed policy again, as [`Layer::Managed`], to undo what the others may not change.
//!
//! A section gives each of its keys to one method of [`Merge`], or matches on the layer itself.

/// How much authority a file has.
#[derive(Clone, Copy)]
pub(super) enum Layer {
    /// Everything that the file says applies.
    Primary,
    /// The file tightens, and adds to the lists of what is permitted. It raises no limit and
    /// replaces no value, because two files could disagree on those.
    Trusted,
    /// The file only tightens, because a repository must not write its own permissions.
    Untrusted,
    /// The file has been applied already, and now overrides the others.
    Managed {
        /// It has a `[commands]` section, so no other file may let a call past the command gate.
        owns_command_gate: bool,
        /// A managed rule judges tool calls, so no other file may change how a tool is read.
        judges_calls: bool,
    },
}

/// The merging of one section of one file. In each method, `merged` is what the earlier files add
/// up to, `file` is what this file says, and `describe` names a setting for the user.
pub(super) struct Merge {
    pub(super) layer: Layer,
    /// The settings that do not apply. They are this file's own, except in [`Layer::Managed`],
    /// where they are the other files' settings that it overrode.
    pub(super) left_out: Vec<String>,
}

impl Merge {
    /// A list of what is forbidden. Any file can add to it.
    pub(super) fn restrictions<T: Clone>(&self, merged: &mut Vec<T>, file: &[T]) {
        match self.layer {
            Layer::Primary | Layer::Trusted | Layer::Untrusted => merged.extend_from_slice(file),
            Layer::Managed { .. } => {}
        }
    }

    /// A list of what is permitted. Only a trusted file can add to it.
    pub(super) fn grants<T: Clone>(
        &mut self,
        merged: &mut Vec<T>,
        file: &[T],
        describe: impl Fn(&T) -> String,
    ) {
        match self.layer {
            Layer::Primary | Layer::Trusted => merged.extend_from_slice(file),
            Layer::Untrusted => self.left_out.extend(file.iter().map(describe)),
            Layer::Managed { .. } => {}
        }
    }

    /// Like [`Self::grants`], for a list that lets calls past the command gate. If the managed
    /// policy owns that gate, only its entries remain.
    pub(super) fn command_grants<T: Clone + PartialEq>(
        &mut self,
        merged: &mut Vec<T>,
        file: &[T],
        describe: impl Fn(&T) -> String,
    ) {
        if let Layer::Managed { owns_command_gate: true, .. } = self.layer {
            self.left_out.extend(keep_managed(merged, file, describe));
        } else {
            self.grants(merged, file, describe);
        }
    }

    /// Like [`Self::grants`], for a permission that is on or off.
    pub(super) fn granted_switch(&mut self, merged: &mut bool, file: bool, description: &str) {
        match self.layer {
            Layer::Primary | Layer::Trusted => *merged |= file,
            Layer::Untrusted => self.left_out.extend(file.then(|| description.to_owned())),
            Layer::Managed { .. } => {}
        }
    }

    /// An upper limit that has a default. Any file can lower it, and only the primary file can
    /// raise it, up to the managed policy's value.
    pub(super) fn limit<T: Copy + Ord>(
        &mut self,
        merged: &mut Option<T>,
        file: Option<T>,
        default: T,
        key: &str,
    ) {
        let Some(value) = file else { return };
        let current = merged.unwrap_or(default);
        let (result, is_raise_left_out) = match self.layer {
            Layer::Primary => (value, false),
            Layer::Trusted | Layer::Untrusted => (value.min(current), value > current),
            Layer::Managed { .. } => (value.min(current), current > value),
        };
        *merged = Some(result);
        self.left_out.extend(is_raise_left_out.then(|| format!("raise {key}")));
    }

    /// An upper limit that is off by default. Any value tightens, and the lowest applies.
    pub(super) fn cap<T: Copy + Ord>(
        &mut self,
        merged: &mut Option<T>,
        file: Option<T>,
        key: &str,
    ) {
        let Some(value) = file else { return };
        match self.layer {
            Layer::Trusted | Layer::Untrusted => *merged = Some(merged.unwrap_or(value).min(value)),
            Layer::Primary | Layer::Managed { .. } => self.limit(merged, file, value, key),
        }
    }

    /// A choice that neither permits nor forbids anything. The primary file decides, then the
    /// managed policy, then the nearest other file.
    pub(super) fn preference<T: Copy>(&self, merged: &mut Option<T>, file: Option<T>) {
        match self.layer {
            Layer::Primary => *merged = file.or(*merged),
            Layer::Trusted | Layer::Untrusted => *merged = merged.or(file),
            Layer::Managed { .. } => {}
        }
    }

    /// A value that is unsafe to change in any direction, such as an address. The managed policy
    /// decides, or else the primary file.
    pub(super) fn protected_value<T: Clone + PartialEq>(
        &mut self,
        merged: &mut Option<T>,
        file: Option<&T>,
        describe: impl Fn(&T) -> String,
    ) {
        let Some(value) = file else { return };
        let differs = merged.as_ref() != Some(value);
        match self.layer {
            Layer::Primary => *merged = Some(value.clone()),
            Layer::Trusted | Layer::Untrusted => {
                self.left_out.extend(differs.then(|| describe(value)));
            }
            Layer::Managed { .. } => {
                let replaced = merged.replace(value.clone()).filter(|_| differs);
                self.left_out.extend(replaced.as_ref().map(describe));
            }
        }
    }
}

/// Leaves only the `managed` policy's entries in a list, and describes the others.
pub(super) fn keep_managed<T: Clone + PartialEq>(
    merged: &mut Vec<T>,
    managed: &[T],
    describe: impl Fn(&T) -> String,
) -> Vec<String> {
    let others = std::mem::replace(merged, managed.to_vec());
    others.iter().filter(|entry| !managed.contains(entry)).map(describe).collect()
}
