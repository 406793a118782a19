//! What the managed policy locks, and how that applies to the other files and to the flags.
//!
//! A lock is in force if `[locks]` sets it, or if one of the managed rules could be got round
//! without it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use intutic_egress::{MANAGED_POLICY, ManagedEgress, Rule};
use intutic_evidence::PublicKey;
use intutic_evidence::event::Input;
use intutic_policy::sop::Declares;

use super::policy_file::PolicyFile;
use super::scan::{ManagedCopy, ScanBuilder};
use super::sections::access::permissions;
use super::sections::locks::Lock;
use super::source::{Kind, Source};
use super::{Access, Config, quotable};

/// The default stands for a machine with no managed files.
#[derive(Clone, Default)]
pub(crate) struct Managed {
    pub(crate) egress: ManagedEgress,
    /// Who may approve while [`Lock::SelfApproval`] is in force.
    pub(crate) approvers: Vec<PublicKey>,
    /// Each lock in force, with the rule that needs it unless `[locks]` sets it.
    locks: BTreeMap<Lock, Option<&'static str>>,
    /// What the managed policy grants itself, to which no lock applies.
    granted: Access,
}

/// What the managed SOPs and WASM rules put in force.
#[derive(Default)]
pub(super) struct ManagedRules {
    pub(super) sops: Declares,
    pub(super) has_wasm: bool,
}

/// A copy of the managed files, as `verify` compares a run with it.
pub(crate) struct ManagedFiles {
    pub(crate) inputs: Vec<Input>,
    pub(crate) managed: Managed,
}

impl ManagedRules {
    pub(super) fn of(sources: &[Source]) -> Self {
        let mut rules = Self::default();
        for source in sources {
            match source.kind {
                Kind::Sop { is_managed: true, .. } => rules.sops.add(&source.text),
                Kind::Rule { is_managed: true, .. } => rules.has_wasm = true,
                _ => {}
            }
        }
        rules
    }

    /// Whether these rules or the managed `policy` work only if tool calls are read as they are.
    pub(super) fn judge_calls(&self, policy: &PolicyFile) -> bool {
        self.has_wasm
            || !self.sops.keys.is_empty()
            || policy.commands.is_present()
            || !policy.gate.closed_lanes.is_empty()
            || policy.locks.set.get(&Lock::SelfApproval) == Some(&true)
    }
}

impl Managed {
    pub(super) fn new(name: &str, policy: &PolicyFile, rules: &ManagedRules) -> Self {
        let (allow, granted) = permissions(&policy.egress, &policy.files, &policy.network);
        let is_set = |lock| policy.locks.set.get(&lock) == Some(&true);
        let dlp = (!policy.dlp.enforced().is_empty()).then_some("its DLP rules");
        let hosts = is_set(Lock::Allow).then_some("its lock on `allow`");
        let has_branch_rules =
            !policy.git.branches.protect.is_empty() || !policy.git.branches.push.is_empty();
        let needed_by = |lock| match lock {
            Lock::Monitor | Lock::HostPorts => hosts,
            Lock::Passthrough => dlp
                .or(rules.judge_calls(policy).then_some("its rules on tool calls"))
                .or(policy.budget.has_caps().then_some("its budget"))
                .or(has_branch_rules.then_some("its rules on branches")),
            Lock::OtherProtocols => {
                dlp.or(is_set(Lock::Passthrough).then_some("its lock on `passthrough`"))
            }
            Lock::HostSockets => {
                dlp.or(hosts).or((!granted.deny.is_empty()).then_some("its denied hosts"))
            }
            Lock::Publish => dlp,
            Lock::Allow | Lock::Devices | Lock::SelfApproval => None,
        };
        let locks = BTreeMap::from_iter(Lock::ALL.into_iter().filter_map(|lock| {
            match policy.locks.set.get(&lock) {
                Some(true) => Some((lock, None)),
                // `--monitor` would allow hosts.
                Some(false) if lock != Lock::Monitor => None,
                _ => needed_by(lock).map(|rule| (lock, Some(rule))),
            }
        }));
        let egress = ManagedEgress {
            file: name.to_owned(),
            allow: [allow, granted.passthrough.clone()].concat(),
            deny: granted.deny.clone(),
            host_ports: granted.host_ports.clone(),
            locks_hosts: locks.contains_key(&Lock::Allow),
            locks_every_host: locks.contains_key(&Lock::Monitor),
            locks_other_protocols: locks.contains_key(&Lock::OtherProtocols),
        };
        Self { egress, approvers: policy.locks.approvers.clone(), locks, granted }
    }

    pub(crate) fn file(&self) -> &str {
        &self.egress.file
    }

    pub(crate) fn is_locked(&self, lock: Lock) -> bool {
        self.locks.contains_key(&lock)
    }

    /// The keys of the locks in force.
    pub(crate) fn locks(&self) -> Vec<String> {
        self.locks.keys().map(Lock::to_string).collect()
    }

    /// Fails if `lock` is in force. `what` is the grant that was asked for.
    pub(crate) fn check(&self, lock: Lock, what: &str) -> Result<()> {
        ensure!(!self.is_locked(lock), "{what} is refused: {}", self.cause(lock));
        Ok(())
    }

    fn cause(&self, lock: Lock) -> String {
        let because = self.locks.get(&lock).copied().flatten();
        let because = because.map(|rule| format!(" to protect {rule}"));
        format!("{MANAGED_POLICY} {} locks `{lock}`{}", self.file(), because.unwrap_or_default())
    }

    /// Removes the grants that a lock forbids. Returns each as the key and the value of its
    /// setting, with the lock. `access.ask` may stay, since it allows nothing without its rule.
    pub(super) fn remove_locked(
        &self,
        rules: &mut Vec<Rule>,
        access: &mut Access,
    ) -> Vec<(Lock, String)> {
        let mut removed = Vec::new();
        let Self { granted, egress, .. } = self;
        let path = |path: &std::path::PathBuf| path.display().to_string();
        let mut keep_own = Keeper { managed: self, removed: &mut removed };
        keep_own.of(
            Lock::Passthrough,
            &mut access.passthrough,
            &granted.passthrough,
            Rule::to_string,
        );
        keep_own.of(Lock::HostSockets, &mut access.host_sockets, &granted.host_sockets, path);
        keep_own.of(Lock::HostPorts, &mut access.host_ports, &granted.host_ports, u16::to_string);
        keep_own.of(Lock::Publish, &mut access.publish, &granted.publish, ToString::to_string);
        keep_own.of(Lock::Devices, &mut access.devices, &granted.devices, path);

        let lock = if egress.locks_hosts { Lock::Allow } else { Lock::Monitor };
        access.passthrough.retain(|rule| {
            let is_refused = egress.admits(rule).is_err();
            removed.extend(is_refused.then(|| (lock, format!("passthrough {rule}"))));
            !is_refused
        });
        rules.retain(|rule| {
            // Asking about every host is not monitoring, since each request waits for a person.
            let is_asked = lock == Lock::Monitor && access.ask.contains(rule);
            is_asked
                || egress.admits(rule).unwrap_or_else(|_| {
                    removed.push((lock, format!("allow {rule}")));
                    false
                })
        });
        removed
    }

    /// One note for each lock that [`Self::remove_locked`] has applied.
    pub(super) fn notes(&self, mut removed: Vec<(Lock, String)>) -> Vec<String> {
        removed.sort();
        let notes = removed.chunk_by(|a, b| a.0 == b.0).map(|same| {
            let settings = Vec::from_iter(same.iter().map(|(_, setting)| setting.as_str()));
            format!("{}, so left out {}", self.cause(same[0].0), settings.join(", "))
        });
        notes.collect()
    }
}

/// Keeps only the managed policy's own entries of a list whose lock is in force.
struct Keeper<'a> {
    managed: &'a Managed,
    removed: &'a mut Vec<(Lock, String)>,
}

impl Keeper<'_> {
    fn of<T: PartialEq>(
        &mut self,
        lock: Lock,
        list: &mut Vec<T>,
        own: &[T],
        show: fn(&T) -> String,
    ) {
        if self.managed.is_locked(lock) {
            let others = list.extract_if(.., |entry| !own.contains(entry));
            self.removed.extend(others.map(|entry| (lock, format!("{lock} {}", show(&entry)))));
        }
    }
}

impl Config {
    /// Fails if the flags ask for what is locked, and returns the rules that they add. `--ask` also
    /// restricts, so it only loses the hosts that it would allow.
    pub(super) fn admit_flags(&mut self, allow: &[Rule], access: &Access) -> Result<Vec<Rule>> {
        let (managed, mut rules, mut asked) = (&self.managed, allow.to_vec(), access.ask.clone());
        if let Some((lock, what)) = managed.remove_locked(&mut rules, &mut access.clone()).first() {
            managed.check(*lock, &format!("`{what}` on the command line"))?;
        }
        let mut only_asks = Access { ask: asked.clone(), ..Access::default() };
        self.notes.extend(managed.notes(managed.remove_locked(&mut asked, &mut only_asks)));
        Ok([rules, asked].concat())
    }

    /// Says which of the rules in force the managed policy lets do less than they would.
    pub(super) fn note_overridden_rules(&mut self) {
        let (managed, egress) = (&self.managed, &self.managed.egress);
        let rules = self.rules.iter().chain(&self.access.passthrough);
        self.notes.extend(rules.filter_map(|rule| egress.overrides(rule)));
        if managed.is_locked(Lock::OtherProtocols) {
            let rules = self.rules.iter().filter(|it| it.relays() && !egress.allow.contains(it));
            let ports = self.access.host_ports.iter().filter(|it| !egress.host_ports.contains(it));
            let ports = ports.map(|port| format!("localhost:{port}"));
            let limited = Vec::from_iter(rules.map(Rule::to_string).chain(ports)).join(", ");
            if !limited.is_empty() {
                let cause = managed.cause(Lock::OtherProtocols);
                self.notes.push(format!("{cause}, so only HTTP reaches {limited}"));
            }
        }
    }
}

impl ManagedFiles {
    /// `path` is laid out like `/etc/intutic`, or is the policy file alone.
    pub(crate) fn read(path: &Path) -> Result<Self> {
        // The run's own limit on a file's size is not known here.
        let mut builder = ScanBuilder::new(path, 16 << 20);
        builder.managed(path, ManagedCopy::Other);
        let (sources, problems) = (builder.scan.sources, builder.scan.problems);
        let policy = sources.iter().find(|source| source.kind == Kind::ManagedPolicy);
        let (policy, errors) = policy.map(PolicyFile::parse).unwrap_or_default();
        let problems = problems.into_iter().map(|problem| problem.diagnostic);
        if let Some(error) = problems.chain(errors).find(|diagnostic| diagnostic.is_error()) {
            bail!(quotable(&error.to_string()));
        }
        ensure!(!sources.is_empty(), "{} has no policy.toml, SOP or WASM rule", path.display());
        let managed = Managed::new(&path.to_string_lossy(), &policy, &ManagedRules::of(&sources));
        Ok(Self { inputs: sources.iter().map(Source::input).collect(), managed })
    }
}
