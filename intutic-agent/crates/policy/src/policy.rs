//! What an engine enforces, as it is given and as it is made ready for one role.

use crate::actions::{self, Lane};
use crate::detectors::{DETECTORS, Detector, Objection, Setup, Trip};
use crate::dlp::Scanner;
use crate::sop::{self, Rules, Sop};
use crate::tuning::Mode;
use crate::{Disposition, OnWithhold, Tuning};

/// The part of a run's settings that can be loaded again while it runs.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub sops: Vec<Sop>,
    pub tuning: Tuning,
    /// Closed for every role. No SOP opens them.
    pub closed_lanes: Vec<Lane>,
    pub on_withhold: OnWithhold,
    pub commands: actions::Limits,
}

impl Policy {
    /// The default guards that it weakens or replaces for `role`.
    pub fn guards_off(&self, role: Option<&str>) -> Vec<String> {
        let (enforced, _) = self.sops_for(role);
        let rules = Rules::in_force(&enforced, role, &self.closed_lanes);
        self.tuning.weakened().into_iter().chain(rules.dropped_floors).collect()
    }

    /// Those to enforce and those to shadow, by title, so that the order of files changes nothing.
    fn sops_for(&self, role: Option<&str>) -> (Vec<&Sop>, Vec<&Sop>) {
        let applies = |sop: &&Sop| sop.enforced && sop::binds(&sop.roles, role);
        let mut sops = Vec::from_iter(self.sops.iter().filter(applies));
        sops.sort_by_key(|sop| (&sop.title, &sop.prose));
        sops.into_iter().partition(|sop| !sop.shadow)
    }
}

pub(crate) struct InForce {
    pub(crate) source: Policy,
    /// How many were in force before it.
    pub(crate) generation: u64,
    pub(crate) prose: Option<String>,
    pub(crate) rules: Rules,
    /// Each shadow SOP by itself, under its title.
    shadows: Vec<(String, Rules)>,
}

impl InForce {
    pub(crate) fn new(
        source: Policy,
        generation: u64,
        role: Option<&str>,
        scanner: &Scanner,
    ) -> Self {
        let (enforced, shadows) = source.sops_for(role);
        let alone = |sop: &Sop| (scanner.scrub(&sop.title).into_owned(), Rules::of(&[sop], role));
        Self {
            prose: sop::prose(&enforced, role, scanner),
            rules: Rules::in_force(&enforced, role, &source.closed_lanes),
            shadows: shadows.into_iter().map(alone).collect(),
            generation,
            source,
        }
    }

    /// Runs `check` for every detector that is not off: traffic that trips three says more than
    /// traffic that trips one.
    pub(crate) fn trips<I: IntoIterator<Item = Objection>>(
        &self,
        check: impl Fn(&Detector, &Setup<'_>) -> I,
    ) -> Vec<Trip> {
        let tuning = &self.source.tuning;
        let mut trips = Vec::new();
        for detector in DETECTORS {
            let mode = tuning.mode(detector.id);
            if mode == Mode::Off {
                continue;
            }
            let shadows = if detector.keys.is_empty() { &[] } else { &self.shadows[..] };
            let shadows = shadows.iter().map(|(title, rules)| (Some(title), rules));
            for (sop, rules) in [(None, &self.rules)].into_iter().chain(shadows) {
                for mut objection in check(detector, &Setup { rules, tuning, id: detector.id }) {
                    if mode == Mode::Advise {
                        objection.disposition = Disposition::Steer;
                    }
                    let mode = if sop.is_some() { Mode::Shadow } else { mode };
                    trips.push(Trip { detector, objection, mode, sop: sop.cloned() });
                }
            }
        }
        trips
    }
}
