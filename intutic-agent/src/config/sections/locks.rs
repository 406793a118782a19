//! `[locks]`: what only the managed policy may grant.

use std::collections::BTreeMap;
use std::fmt;

use intutic_evidence::PublicKey;

use super::Section;
use crate::config::merge::Merge;
use crate::config::reader::{Field, Reader};

const KEYS: [&str; 10] = [
    "allow",
    "monitor",
    "passthrough",
    "other_protocols",
    "host_sockets",
    "host_ports",
    "publish",
    "devices",
    "self_approval",
    "approvers",
];

/// In the order of [`KEYS`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lock {
    Allow,
    Monitor,
    Passthrough,
    OtherProtocols,
    HostSockets,
    HostPorts,
    Publish,
    Devices,
    SelfApproval,
}

impl Lock {
    pub(crate) const ALL: [Self; 9] = [
        Self::Allow,
        Self::Monitor,
        Self::Passthrough,
        Self::OtherProtocols,
        Self::HostSockets,
        Self::HostPorts,
        Self::Publish,
        Self::Devices,
        Self::SelfApproval,
    ];

    pub(crate) fn key(self) -> &'static str {
        KEYS[self as usize]
    }
}

impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.key())
    }
}

#[derive(Default)]
pub(crate) struct LocksSection {
    /// The locks that the file sets, to `true` or to `false`.
    pub(crate) set: BTreeMap<Lock, bool>,
    pub(crate) approvers: Vec<PublicKey>,
}

impl Section for LocksSection {
    const KEYS: &[&str] = &KEYS;

    fn read(reader: &mut Reader<'_>, table: Field<'_>) -> Self {
        if !reader.is_managed {
            let problem = "[locks] works only in the managed policy; to try a draft of that, run \
                `intutic check --managed FOLDER`";
            reader.error(table.offset, problem);
            return Self::default();
        }
        let [switches @ .., approvers] = reader.table(table, &KEYS);
        let set = Lock::ALL.into_iter().zip(switches);
        let set =
            BTreeMap::from_iter(set.filter_map(|(lock, it)| Some((lock, reader.switch(it)?))));
        match (set.get(&Lock::SelfApproval), approvers) {
            (Some(true), None) => {
                let problem = "`self_approval` needs `approvers`; list the line that each of them \
                    gets from `intutic key --name NAME`, or none with []";
                reader.error(table.offset, problem);
            }
            (None, Some(field)) => {
                reader.error(field.offset, "`approvers` needs `self_approval = true`");
            }
            _ => {}
        }
        Self { set, approvers: approvers.map(|field| keys(reader, field)).unwrap_or_default() }
    }

    /// Only one file has this section, and [`crate::config::Managed`] reads it from there.
    fn merge(&mut self, _: &Self, _: &mut Merge) {}
}

/// The items together are read as a signers file.
fn keys(reader: &mut Reader<'_>, field: Field<'_>) -> Vec<PublicKey> {
    let lines = Vec::from_iter(field.items().into_iter().filter_map(|item| reader.text(item)));
    if lines.is_empty() {
        return Vec::new();
    }
    PublicKey::all_from_signers(lines.join("\n").as_bytes()).unwrap_or_else(|problem| {
        reader.error(field.offset, format!("invalid value for `approvers`; {problem}"));
        Vec::new()
    })
}
