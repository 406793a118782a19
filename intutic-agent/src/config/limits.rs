//! The most that a run's inputs may ask of us. Each is a key of the policy's `[limits]`.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Limit {
    RequestBytes,
    JsonDepth,
    EventBytes,
    HeldBytes,
    Connections,
    PolicyFileBytes,
    IdleSeconds,
}

pub(super) type Settings = BTreeMap<Limit, NonZeroU32>;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) model: intutic_wire::Limits,
    pub(crate) connections: usize,
    pub(crate) policy_file_bytes: usize,
    idle_seconds: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            model: intutic_wire::Limits::default(),
            connections: 4096,
            policy_file_bytes: 1 << 20,
            idle_seconds: 600,
        }
    }
}

impl Limits {
    pub(crate) fn idle(&self) -> Duration {
        Duration::from_secs(self.idle_seconds as u64)
    }

    /// Also names the settings that were ignored because they would raise a limit.
    pub(super) fn with(
        mut self,
        settings: &Settings,
        may_raise: bool,
    ) -> (Self, Vec<&'static str>) {
        let mut ignored = Vec::new();
        for (limit, value) in settings {
            let (name, current) = match limit {
                Limit::RequestBytes => ("request_bytes", &mut self.model.request_bytes),
                Limit::JsonDepth => ("json_depth", &mut self.model.json_depth),
                Limit::EventBytes => ("event_bytes", &mut self.model.event_bytes),
                Limit::HeldBytes => ("held_bytes", &mut self.model.held_bytes),
                Limit::Connections => ("connections", &mut self.connections),
                Limit::PolicyFileBytes => ("policy_file_bytes", &mut self.policy_file_bytes),
                Limit::IdleSeconds => ("idle_seconds", &mut self.idle_seconds),
            };
            let value = value.get() as usize;
            if may_raise || value <= *current {
                *current = value;
            } else {
                ignored.push(name);
            }
        }
        (self, ignored)
    }
}
