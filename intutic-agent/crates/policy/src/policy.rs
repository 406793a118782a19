//! What an engine enforces: the [`Policy`] as loaded, and the [`ActivePolicy`] prepared for a node.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex, PoisonError};

use intutic_actions::{Action, Declarations, Lane};
use intutic_dlp::Scanner;

use crate::budget::Enforcement;
use crate::detectors::{
    Attempt, DETECTORS, Detector, Mode, PendingFinding, RawFinding, Setup, Tuning,
    spawn_budget_breach, wasm_rule,
};
use crate::graph::Claim;
use crate::id::Id;
use crate::rules::commands::CommandGate;
use crate::rules::sop::{self, Lanes, Rules, Sop, Tier};
use crate::rules::{CustomRule, StandingAnswers, Transitions};

/// The agent can combine claims freely, so at most this many prepared policies are cached.
const VARIANTS: usize = 256;

/// What the agent gets in the place of a withheld call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnWithhold {
    /// The agent gets the reason as text. The turn ends unless another call is left.
    #[default]
    End,
    /// The agent gets a failed call with the reason as its result, so that it carries on.
    Continue,
}

/// The part of a run's settings that can be reloaded while it runs.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub sops: Vec<Sop>,
    pub tuning: Tuning,
    /// The action lanes that need a person's approval in every role. No SOP can open them.
    pub closed_lanes: Vec<Lane>,
    /// The irreversible actions that need no approval, unless their lane is explicitly closed.
    pub open_actions: Vec<Action>,
    /// The names and hosts of model APIs that may be used with no gate, in lower case. A `*`
    /// matches any text.
    pub accepted_ungated: Vec<String>,
    /// If true, the SOPs' text is not sent to models. Their rules are still enforced.
    pub sends_no_prose: bool,
    pub declared: Declarations,
    pub on_withhold: OnWithhold,
    pub commands: intutic_actions::Limits,
    pub gate: CommandGate,
    pub standing: StandingAnswers,
    /// The custom rules, in the order in which they run.
    pub rules: Vec<Arc<dyn CustomRule>>,
    pub transitions: Option<Arc<Transitions>>,
}

impl Policy {
    /// Names the default guards that this policy weakens or replaces for `role`.
    pub fn guards_off(&self, role: Option<&str>) -> Vec<String> {
        let roles = Vec::from_iter(role);
        let (enforced, _) = self.sops_for(&roles);
        let rules = Rules::in_force(&enforced, (role, &[]), &roles, self.lanes());
        let dropped = self.gate.dropped.iter().map(|name| format!("commands.drop {name}"));
        let held = self.gate.held.iter().map(|name| format!("commands.hold {name}"));
        self.tuning
            .weakened()
            .into_iter()
            .chain(rules.dropped_floors)
            .chain(dropped)
            .chain(held)
            .chain(self.accepted_ungated.iter().map(|api| format!("gate.accept_ungated {api}")))
            .chain(self.sends_no_prose.then(|| "gate.send_prose".to_owned()))
            .collect()
    }

    fn lanes(&self) -> Lanes<'_> {
        Lanes { closed: &self.closed_lanes, open: &self.open_actions }
    }

    /// Returns the enforced SOPs and the shadow SOPs. They are sorted by title, so that the order
    /// of the files does not matter. The managed ones come first, so that their prose always fits.
    fn sops_for(&self, roles: &[&str]) -> (Vec<&Sop>, Vec<&Sop>) {
        let applies = |sop: &&Sop| sop.enforced && sop::binds(&sop.roles, roles);
        let mut sops = Vec::from_iter(self.sops.iter().filter(applies));
        sops.sort_by_key(|sop| (!sop.is_managed, &sop.title, &sop.prose));
        sops.into_iter().partition(|sop| !sop.shadow)
    }
}

/// A policy with its SOPs merged for one role and one set of claims.
pub(crate) struct ActivePolicy {
    pub(crate) source: Arc<Policy>,
    /// A number that differs for every policy and variant that the run has had.
    pub(crate) generation: u64,
    /// The digest of the SOP text for the system prompt, and that text.
    pub(crate) prose: Option<(Id, Arc<str>)>,
    pub(crate) rules: Rules,
    /// The title and the rules of each shadow SOP, which is evaluated on its own.
    shadows: Vec<(String, Rules)>,
    /// The same policy as prepared for nodes that claim a role or a kind.
    variants: Mutex<HashMap<Vec<Claim>, Arc<Self>>>,
}

impl ActivePolicy {
    /// `role` is the one that the run was started with.
    pub(crate) fn new(
        source: Arc<Policy>,
        generation: u64,
        (role, claims): (Option<&str>, &[Claim]),
        scanner: &Scanner,
    ) -> Self {
        let roles =
            Vec::from_iter(role.into_iter().chain(claims.iter().filter_map(|c| c.role.as_deref())));
        let (enforced, shadows) = source.sops_for(&roles);
        let alone = |sop: &Sop| {
            let tier = Tier { sops: vec![sop], ..Tier::default() };
            (scanner.scrub(&sop.title).into_owned(), Rules::of(&[tier], &roles))
        };
        let prose = sop::prose(&enforced, roles.last().copied(), scanner)
            .filter(|_| !source.sends_no_prose);
        Self {
            prose: prose.map(|text| (Id::of(&[text.as_bytes()]), text.into())),
            rules: Rules::in_force(&enforced, (role, claims), &roles, source.lanes()),
            shadows: shadows.into_iter().map(alone).collect(),
            variants: Mutex::default(),
            generation,
            source,
        }
    }

    /// Returns the policy for a node that makes `claims`. A role that no SOP names changes nothing.
    pub(crate) fn under(
        self: Arc<Self>,
        role: Option<&str>,
        claims: &[Claim],
        scanner: &Scanner,
    ) -> Arc<Self> {
        let claims = claims.iter().map(|Claim { role, kind }| {
            let role = role.as_ref().map(|role| role.trim().to_lowercase());
            let is_named = |role: &String| self.source.sops.iter().any(|sop| sop.names_role(role));
            Claim { role: role.filter(is_named), kind: *kind }
        });
        let claims = Vec::from_iter(claims.filter(|claim| *claim != Claim::default()));
        if claims.is_empty() {
            return self;
        }
        let mut variants = self.variants.lock().unwrap_or_else(PoisonError::into_inner);
        if variants.len() >= VARIANTS {
            variants.clear();
        }
        let variant = variants.entry(claims).or_insert_with_key(|claims| {
            let generation =
                BuildHasherDefault::<DefaultHasher>::new().hash_one((self.generation, claims));
            Arc::new(Self::new(self.source.clone(), generation, (role, claims), scanner))
        });
        variant.clone()
    }

    /// Runs `check` for every detector that is not off. It never stops at the first finding,
    /// because findings from several detectors corroborate each other.
    pub(crate) fn detect<I: IntoIterator<Item = RawFinding>>(
        &self,
        check: impl Fn(&Detector, &Setup<'_>) -> I,
    ) -> Vec<PendingFinding> {
        let (tuning, transitions) = (&self.source.tuning, self.source.transitions.as_deref());
        let mut pending = Vec::new();
        for detector in DETECTORS {
            let (id, mode) = (detector.id, tuning.mode(detector.id));
            if mode == Mode::Off {
                continue;
            }
            let shadows = if detector.keys.is_empty() { &[] } else { &self.shadows[..] };
            let shadows = shadows.iter().map(|(title, rules)| (Some(title), rules));
            let enforced =
                self.rules.managed_lists_for(detector.keys).into_iter().chain([&self.rules]);
            for (sop, rules) in enforced.map(|rules| (None, rules)).chain(shadows) {
                let (gate, is_shadow) = (&self.source.gate, sop.is_some());
                let setup = Setup { id, rules, tuning, gate, transitions, is_shadow };
                let findings = check(detector, &setup).into_iter();
                pending.extend(
                    findings.map(|finding| PendingFinding::new(detector, finding, mode, sop)),
                );
            }
        }
        pending
    }

    pub(crate) fn check_call(&self, attempt: &Attempt<'_>) -> Vec<PendingFinding> {
        self.detect(|detector, setup| {
            detector.on_call.map(|check| check(attempt, setup)).unwrap_or_default()
        })
    }

    pub(crate) fn custom_rules(&self) -> &[Arc<dyn CustomRule>] {
        let is_off = self.source.tuning.mode(wasm_rule::DETECTOR.id) == Mode::Off;
        if is_off { &[] } else { &self.source.rules }
    }

    /// Which of the budget's caps the detectors' settings enforce.
    pub(crate) fn enforcement(&self) -> Enforcement {
        let tuning = &self.source.tuning;
        let mild = DETECTORS.iter().filter(|detector| tuning.mode(detector.id) != Mode::On);
        let percent = tuning.value(spawn_budget_breach::DETECTOR.id, &spawn_budget_breach::PERCENT);
        Enforcement {
            unenforced: mild.flat_map(|detector| detector.limits).copied().collect(),
            fan_out_percent: percent as u64,
        }
    }

    /// Applies `detector`'s mode to findings made outside [`Self::detect`]. The detector must not
    /// be off.
    pub(crate) fn tune(
        &self,
        detector: &'static Detector,
        findings: Vec<RawFinding>,
    ) -> Vec<PendingFinding> {
        let mode = self.source.tuning.mode(detector.id);
        findings
            .into_iter()
            .map(|finding| PendingFinding::new(detector, finding, mode, None))
            .collect()
    }
}
