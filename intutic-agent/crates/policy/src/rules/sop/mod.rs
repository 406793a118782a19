//! Standard operating procedures: Markdown files whose prose goes to the model, and whose front
//! matter the proxy enforces.

mod front_matter;
mod hook_rule;
mod keys;
mod list;
mod prose;
mod reader;
mod review;
mod rules;
mod terms;
mod tier;
mod values;
mod warnings;

use intutic_actions::{Action, Lane};
use keys::Key;
pub(crate) use prose::prose;
use reader::Reader;
pub use review::{Review, SopFile, review};
pub use rules::Lanes;
pub(crate) use rules::{Author, Declared, Rules, binds};
pub(crate) use terms::{Ceiling, HookRule, Material, Order, RiskTier, SqlGuard, Subject, Taint};
pub(crate) use tier::Tier;
pub(crate) use values::plain_dsn;

use crate::graph::{Capability, Kind};

/// One SOP file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sop {
    pub(crate) title: String,
    /// The roles that the SOP applies to, in lower case. With none, it applies to everyone.
    pub(crate) roles: Vec<String>,
    pub(crate) prose: String,
    pub(crate) shadow: bool,
    pub(crate) risk_tier: Option<RiskTier>,
    pub(crate) enforced: bool,
    pub(crate) deny_tools: Vec<String>,
    /// The permitted harnesses, in lower case.
    pub(crate) allow_harnesses: Vec<String>,
    pub(crate) plan_steps: Vec<Subject>,
    pub(crate) enforces_plan: bool,
    /// Paths from the workspace's root, with no `/` at either end. The root itself is "".
    pub(crate) scope_paths: Vec<String>,
    pub(crate) enforces_scope: bool,
    pub(crate) review_before: Vec<Subject>,
    pub(crate) requires_before: Vec<Order>,
    pub(crate) forbid_after: Vec<Order>,
    pub(crate) max_calls: Vec<Ceiling>,
    pub(crate) forbid_with: Vec<Taint>,
    /// The lanes as written, without the one that a high risk tier adds.
    pub(crate) closed_lanes: Vec<Lane>,
    pub(crate) open_actions: Vec<Action>,
    /// `on_reask_exhausted: pause`
    pub(crate) pauses: bool,
    pub(crate) hook_rules: Vec<HookRule>,
    pub(crate) sql_guard: Option<SqlGuard>,
    pub(crate) sql_allow_dsns: Vec<String>,
    /// `context_isolation: enforce`
    pub(crate) isolates_context: bool,
    pub(crate) node_kind: Option<Kind>,
    pub(crate) node_kind_allow: Vec<Capability>,
    /// See [`Sop::only_tightening`].
    pub(crate) only_tightens: bool,
    /// See [`Sop::managed`].
    pub(crate) is_managed: bool,
}

/// What some SOPs put in force, for any role.
#[derive(Default)]
pub struct Declares {
    /// The keys of their front matter that have a rule.
    pub keys: Vec<&'static str>,
    pub has_prose: bool,
}

impl Declares {
    pub fn add(&mut self, text: &str) {
        let Reader { sop, lines, .. } = Reader::read("", text);
        if sop.enforced && !sop.shadow {
            let is_rule =
                |key: &Key| !matches!(key, Key::Roles | Key::Mode | Key::Enforced | Key::RiskTier);
            let given = lines.into_iter().filter(|(key, lines)| is_rule(key) && !lines.is_empty());
            self.keys.extend(given.map(|(key, _)| key.name()));
            self.has_prose |= !sop.prose.is_empty();
        }
    }
}

/// Why an SOP file cannot be used. The parser never guesses, since that could switch a guard off.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}:{line}: {problem}; {mend}")]
pub struct SopError {
    pub file: String,
    /// Counted from 1.
    pub line: usize,
    pub problem: String,
    pub mend: String,
}

impl Sop {
    /// Reads `text`. The model sees it under `title`, and errors name `file`.
    pub fn parse(file: &str, title: &str, text: &str) -> Result<Self, SopError> {
        let Reader { sop, faults, .. } = Reader::read(title, text);
        faults.into_iter().next().map_or(Ok(sop), |fault| Err(fault.in_file(file)))
    }

    /// Whether the SOP is enforced on a run in `role`.
    pub fn is_in_force(&self, role: Option<&str>) -> bool {
        binds(&self.roles, role.as_slice()) && self.enforced && !self.shadow
    }

    /// `role` must be in lower case.
    pub(crate) fn names_role(&self, role: &String) -> bool {
        self.roles.contains(role) || self.hook_rules.iter().any(|rule| rule.roles.contains(role))
    }

    /// The closed lanes, including the one that a high risk tier adds.
    fn all_closed_lanes(&self) -> Vec<Lane> {
        let mut lanes = self.closed_lanes.clone();
        if !lanes.is_empty() && self.risk_tier >= Some(RiskTier::High) {
            lanes.push(Lane::ReversibleWide);
        }
        lanes
    }

    pub fn title(&self) -> &str {
        &self.title
    }

    /// Marks an SOP that the agent may have written. It then replaces no built-in rule, and adds
    /// nothing to a list of what other SOPs allow.
    #[must_use]
    pub fn only_tightening(self) -> Self {
        Self { only_tightens: true, ..self }
    }

    /// Marks an administrator's SOP. It applies beside the others, so neither can loosen the
    /// other, and it replaces no built-in rule.
    #[must_use]
    pub fn managed(self) -> Self {
        Self { is_managed: true, ..self }
    }
}

/// Returns the word in `known` that `word` is most likely a typo for, in any letter case.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    (known.into_iter())
        .map(|known| (strsim::jaro_winkler(&word, &known.to_lowercase()), known))
        .filter(|(likeness, _)| *likeness >= 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, known)| known)
}

/// A line of the file, or the part of one that follows a key.
#[derive(Clone, Copy)]
struct Line<'a> {
    number: usize,
    text: &'a str,
}

/// A [`SopError`] that does not know its file yet.
#[derive(Clone)]
struct Fault {
    line: usize,
    problem: String,
    mend: String,
}

impl Fault {
    fn new(line: usize, problem: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { line, problem: problem.into(), mend: mend.into() }
    }

    fn in_file(self, file: &str) -> SopError {
        SopError { file: file.to_owned(), line: self.line, problem: self.problem, mend: self.mend }
    }
}
