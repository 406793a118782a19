//! A run's settings, resolved from its flags, its `--policy` file and the project's own files.

mod dlp;
mod limits;
mod policy_file;
mod project;
mod source;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use intutic_evidence::event::{Input, InputKind};
use intutic_policy::dlp::{Binding, Provider, Vault};
use intutic_policy::egress::{Host, Rule};
use intutic_policy::{OnWithhold, Sop};

use self::dlp::Dlp;
pub(crate) use self::limits::Limits;
use self::policy_file::{Credential, PolicyFile};
use self::project::Project;
use self::source::Source;
use crate::cli::RunArguments;

#[derive(Default)]
pub(crate) struct Config {
    /// The repository's root, or the working folder outside one.
    pub(crate) workspace: PathBuf,
    pub(crate) rules: Vec<Rule>,
    pub(crate) limits: Limits,
    pub(crate) on_withhold: Option<OnWithhold>,
    pub(crate) dlp: Dlp,
    pub(crate) bindings: Vec<Binding>,
    /// Each may be sent its provider's keys.
    pub(crate) gateways: Vec<(Provider, Host)>,
    pub(crate) sops: Vec<Sop>,
    pub(crate) inputs: Vec<Input>,
    /// What a policy asked for and did not get.
    pub(crate) notes: Vec<String>,
}

impl Config {
    pub(crate) fn load(arguments: &RunArguments) -> Result<Self> {
        let project =
            Project::find(&std::env::current_dir().context("there is no working folder")?);
        let mut config = Self {
            workspace: project.workspace().to_owned(),
            rules: arguments.allow.clone(),
            bindings: Vault::provider_bindings(variable),
            gateways: intutic_policy::dlp::gateways(variable),
            ..Self::default()
        };

        let mut trusted_text = None;
        if let Some(path) = &arguments.policy {
            let source = config.read(path)?;
            config.inputs.push(source.input(InputKind::Policy));
            config.apply(PolicyFile::parse(&source)?);
            trusted_text = Some(source.text);
        }
        if let Some(path) = project.policy_file() {
            let source = config.read(&path)?;
            if trusted_text.as_ref() != Some(&source.text) {
                config.inputs.push(source.input(InputKind::Policy));
                config.tighten(PolicyFile::parse(&source)?, &source);
            }
        }
        for (title, path) in project.sop_files()? {
            let source = config.read(&path)?;
            config.inputs.push(source.input(InputKind::Sop));
            config.sops.push(Sop::parse(&source.name, &title, &source.text)?);
        }
        if config.rules.iter().any(Rule::names_loopback)
            || config.gateways.iter().any(|(_, host)| host.is_loopback())
        {
            let note = "in the sandbox, localhost is the sandbox's own; to reach a service on this \
                machine, use and --allow another name for it from /etc/hosts";
            config.notes.push(note.to_owned());
        }
        Ok(config)
    }

    fn read(&self, path: &Path) -> Result<Source> {
        Source::read(path, &self.workspace, self.limits.policy_file_bytes)
    }

    fn apply(&mut self, policy: PolicyFile) {
        self.rules.extend(policy.rules);
        self.limits = self.limits.with(&policy.limits, true).0;
        self.on_withhold = policy.on_withhold;
        self.dlp = policy.dlp;
        for Credential { variable: name, hosts, header } in policy.credentials {
            match variable(&name).filter(|value| !value.trim().is_empty()) {
                Some(value) => self.bindings.push(Binding { variable: name, value, hosts, header }),
                None => self.notes.push(format!("the policy binds {name}, which is not set")),
            }
        }
    }

    /// A repository does not write its own permissions, so only what it tightens applies.
    fn tighten(&mut self, policy: PolicyFile, source: &Source) {
        let (limits, raised) = self.limits.with(&policy.limits, false);
        let widened: Vec<_> = (policy.rules.iter().map(|rule| format!("allow {rule}")))
            .chain(raised.iter().map(|name| format!("raise {name}")))
            .chain(policy.dlp.weakened())
            .chain(
                policy.credentials.iter().map(|credential| format!("bind {}", credential.variable)),
            )
            .collect();
        self.limits = limits;
        // In either mode the call does not run.
        self.on_withhold = self.on_withhold.or(policy.on_withhold);
        self.dlp.tighten(policy.dlp);
        if !widened.is_empty() {
            self.notes.push(format!(
                "left out what {} would widen ({}); to apply it, run with --policy {}",
                source.name,
                widened.join(", "),
                source.path.display(),
            ));
        }
    }
}

/// A key that is not UTF-8 is bound all the same, so that it still stays out of the sandbox.
fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}
