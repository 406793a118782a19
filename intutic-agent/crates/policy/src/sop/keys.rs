//! The keys of the front matter.

use super::Fault;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Key {
    Roles,
    DenyTools,
    /// Written by tools that keep track of SOPs. It has no effect.
    Bookkeeping,
}

const SUPPORTED: [(&str, Key); 8] = [
    ("roles", Key::Roles),
    ("deny_tools", Key::DenyTools),
    ("source", Key::Bookkeeping),
    ("cite", Key::Bookkeeping),
    ("content_hash", Key::Bookkeeping),
    ("intutic_id", Key::Bookkeeping),
    ("intutic_revision", Key::Bookkeeping),
    ("intutic_draft", Key::Bookkeeping),
];

/// Keys of the format that we do not enforce. To ignore one would be to promise a guard falsely.
const UNSUPPORTED: [&str; 24] = [
    "allow_harnesses",
    "closed_lanes",
    "context_isolation",
    "decide",
    "forbid_after",
    "forbid_with",
    "hook_rule",
    "intutic_enforced",
    "max_calls",
    "mode",
    "node_kind",
    "node_kind_allow",
    "on_reask_exhausted",
    "open_actions",
    "plan_approval",
    "plan_steps",
    "plan_steps_mode",
    "requires_before",
    "review_before",
    "risk_tier",
    "scope_paths",
    "scope_paths_mode",
    "sql_allow_dsns",
    "sql_guard",
];

/// Looks up `name`, which is in lower case and was found on `line`.
pub(super) fn look_up(name: &str, line: usize) -> Result<Key, Fault> {
    if let Some(key) = supported(name) {
        return Ok(key);
    }
    if UNSUPPORTED.contains(&name) {
        let problem = format!("`{name}` is not supported by this version");
        return Err(Fault::new(line, problem, "remove it, since it would not be enforced"));
    }
    let known = SUPPORTED.iter().map(|(known, _)| *known).chain(UNSUPPORTED);
    let nearest = known
        .map(|known| (strsim::jaro_winkler(name, known), known))
        .filter(|(likeness, _)| *likeness >= 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    let mend = match nearest {
        Some((_, known)) => format!("did you mean `{known}`?"),
        None => {
            "the keys are `roles` and `deny_tools`, and a line that starts with `#` is a comment"
                .to_owned()
        }
    };
    Err(Fault::new(line, format!("unknown key {name:?}"), mend))
}

/// Whether `name` declares a rule, supported or not.
pub(super) fn is_rule(name: &str) -> bool {
    supported(name).map_or_else(|| UNSUPPORTED.contains(&name), |key| key != Key::Bookkeeping)
}

fn supported(name: &str) -> Option<Key> {
    SUPPORTED.iter().find(|(known, _)| *known == name).map(|(_, key)| *key)
}
