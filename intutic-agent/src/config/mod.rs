//! A run's settings, resolved from its flags, its `--policy` file and the project's own files.

mod limits;
mod policy_file;
mod project;
mod source;

use std::path::PathBuf;

use anyhow::{Context, Result};
use intutic_evidence::event::{Input, InputKind};
use intutic_policy::Sop;
use intutic_policy::egress::Rule;
pub(crate) use limits::Limits;
use policy_file::PolicyFile;
use project::Project;
use source::Source;

use crate::cli::RunArguments;

pub(crate) struct Config {
    /// The repository's root, or the working folder outside one.
    pub(crate) workspace: PathBuf,
    pub(crate) rules: Vec<Rule>,
    pub(crate) limits: Limits,
    pub(crate) sops: Vec<Sop>,
    pub(crate) inputs: Vec<Input>,
    /// What the project's policy asked for and did not get.
    pub(crate) left_out: Option<String>,
}

impl Config {
    pub(crate) fn load(arguments: &RunArguments) -> Result<Self> {
        let project =
            Project::find(&std::env::current_dir().context("there is no working folder")?);
        let mut config = Self {
            workspace: project.workspace().to_owned(),
            rules: arguments.allow.clone(),
            limits: Limits::default(),
            sops: Vec::new(),
            inputs: Vec::new(),
            left_out: None,
        };

        let mut trusted_text = None;
        if let Some(path) = &arguments.policy {
            let source = config.read(InputKind::Policy, path)?;
            let policy = PolicyFile::parse(&source)?;
            config.rules.extend(policy.rules);
            config.limits = config.limits.with(&policy.limits, true).0;
            trusted_text = Some(source.text);
        }
        if let Some(path) = project.policy_file() {
            let source = Source::read(&path, &config.workspace, config.limits.policy_file_bytes)?;
            if trusted_text.as_ref() != Some(&source.text) {
                config.inputs.push(source.input(InputKind::Policy));
                config.tighten(&source)?;
            }
        }
        for (title, path) in project.sop_files()? {
            let source = config.read(InputKind::Sop, &path)?;
            config.sops.push(Sop::parse(&source.name, &title, &source.text)?);
        }
        Ok(config)
    }

    fn read(&mut self, kind: InputKind, path: &std::path::Path) -> Result<Source> {
        let source = Source::read(path, &self.workspace, self.limits.policy_file_bytes)?;
        self.inputs.push(source.input(kind));
        Ok(source)
    }

    /// A repository does not write its own permissions, so only what it tightens applies.
    fn tighten(&mut self, source: &Source) -> Result<()> {
        let policy = PolicyFile::parse(source)?;
        let (limits, raised) = self.limits.with(&policy.limits, false);
        self.limits = limits;
        let widened = policy.rules.iter().map(|rule| format!("allow {rule}"));
        let widened: Vec<_> =
            widened.chain(raised.iter().map(|name| format!("raise {name}"))).collect();
        self.left_out = (!widened.is_empty()).then(|| {
            format!(
                "left out what {} would widen ({}); to apply it, run with --policy {}",
                source.name,
                widened.join(", "),
                source.path.display(),
            )
        });
        Ok(())
    }
}
