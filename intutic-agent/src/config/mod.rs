//! Turns policy files, SOPs and WASM rules into the settings of a run, a check or a replay.
//!
//! `project` finds the files and `scan` reads them. `sections` has a type for each section of a
//! policy file. `layers` decides how much authority each file has, and `merge` has the rules for
//! combining a key across files. `reload` does it all again while the agent runs. `edit` compares
//! a file with its last trusted version, and `save` adds a person's answer to it. `managed` applies
//! the managed policy's locks.

// A key that is taken out of its section and then ignored would be lost without a word.
#![deny(unused_variables)]

mod access;
mod collector;
mod destinations;
mod diagnostic;
mod edit;
mod layers;
mod learn;
mod managed;
mod merge;
mod policy_file;
mod project;
mod quote;
mod reader;
mod reload;
mod save;
mod scan;
mod sections;
mod source;
mod splice;
mod wasm;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use intutic_actions::Place;
use intutic_dlp::{Binding, Credentials, Provider, Scanner, Vault};
use intutic_egress::{Host, Rule};
use intutic_evidence::event::Input;
use intutic_policy::budget::Budget;
use intutic_policy::{Autonomy, CommandGate, CustomRule, Policy, Sop, StandingAnswers, Tuning};
use intutic_wasm::Log;

pub(crate) use self::access::{Access, Publication, passthrough, path, port};
pub(crate) use self::collector::Collector;
pub(crate) use self::destinations::Webhook;
pub(crate) use self::diagnostic::{Diagnostic, Severity};
use self::layers::MergedPolicies;
pub(crate) use self::managed::{Managed, ManagedFiles};
use self::project::Project;
pub(crate) use self::project::this_workspace;
pub(crate) use self::quote::quotable;
pub(crate) use self::reload::{Reload, Reloader};
pub(crate) use self::save::{Change, POLICY_FILE, policy_to_save, replace_saved, save};
use self::scan::Scan;
use self::sections::commands::CommandsSection;
use self::sections::credentials::Credential;
use self::sections::declarations::{ActionsSection, ToolsSection, declarations};
use self::sections::dlp::DlpSection;
use self::sections::gate::GateSection;
use self::sections::git::GitSection;
pub(crate) use self::sections::limits::Limits;
pub(crate) use self::sections::locks::Lock;
pub(crate) use self::sections::oversight::{Oversight, SnapshotLimits};
pub(crate) use self::sections::state::Sharing;
use self::source::{Kind, Source};
use self::wasm::RuleLoader;
use crate::home::{Fitted, State, Trust};
use crate::support::digest;
use crate::support::terminal::counted;

/// A run prints at most this many warnings when it starts.
const SHOWN_WARNINGS: usize = 8;

#[derive(Default)]
pub(crate) struct Config {
    /// The repository's root, or the working folder outside one.
    pub(crate) workspace: PathBuf,
    /// The destinations that the agent may reach.
    pub(crate) rules: Vec<Rule>,
    pub(crate) access: Access,
    pub(crate) managed: Managed,
    pub(crate) limits: Limits,
    pub(crate) dlp: DlpSection,
    pub(crate) git: GitSection,
    pub(crate) bindings: Vec<Binding>,
    /// Hosts that a base-URL variable names. Each may be sent its provider's keys.
    pub(crate) gateways: Vec<(Provider, Host)>,
    pub(crate) sops: Vec<Sop>,
    pub(crate) wasm: Vec<Arc<dyn CustomRule>>,
    pub(crate) budget: Budget,
    pub(crate) sharing: Option<Sharing>,
    pub(crate) oversight: Oversight,
    /// The command gate's mode, if `--autonomy` or the console has set one.
    pub(crate) chosen: Option<Autonomy>,
    /// The model of tool transitions that `intutic fit` saved for this workspace.
    pub(crate) fitted: Option<Fitted>,
    /// The name and digest of each file that was applied, for the evidence.
    pub(crate) inputs: Vec<Input>,
    /// Messages for the user, mostly about settings that were left out.
    pub(crate) notes: Vec<String>,
    /// Errors and warnings. They may quote a secret, so show them only through [`quotable`].
    pub(crate) diagnostics: Vec<Diagnostic>,
    /// Those of `inputs` that are trusted versions of a project's policy.
    trusted: Vec<Input>,
    standing: StandingAnswers,
    tool_gate: GateSection,
    actions: ActionsSection,
    tools: ToolsSection,
    tuning: Tuning,
    commands: CommandsSection,
    credentials: Vec<Credential>,
    project: Arc<Project>,
    loader: Arc<RuleLoader>,
    scan: Scan,
}

/// A project's `policy.toml`, as `intutic trust` sees it.
pub(crate) struct ProjectPolicy {
    pub(crate) path: PathBuf,
    pub(crate) name: String,
    pub(crate) sha256: String,
    pub(crate) text: String,
    /// The settings that apply only once the file is trusted.
    pub(crate) widened: Vec<String>,
}

impl ProjectPolicy {
    /// Describes each setting that differs from those in the text `earlier`.
    pub(crate) fn changes_since(&self, earlier: &str) -> Vec<String> {
        edit::differences(earlier, &self.text)
    }
}

impl Config {
    /// Reads the files, and fails if any has an error. It needs no root and writes nothing.
    pub(crate) fn load(
        policy: Option<&Path>,
        role: Option<&str>,
        log: Option<Log>,
    ) -> Result<Self> {
        Self::read(policy, role, log)?.checked()
    }

    /// Fails with the first error, if there is one.
    pub(crate) fn checked(self) -> Result<Self> {
        let mut errors = self.errors();
        if let Some(first) = errors.next() {
            let first = quotable(&first.to_string());
            match errors.count() as u64 {
                0 => bail!(first),
                more => bail!("{first} (`intutic check` lists {})", counted(more, "more error")),
            }
        }
        drop(errors);
        Ok(self)
    }

    /// Like [`Self::load`], but errors in files go to `diagnostics` and do not make it fail.
    pub(crate) fn read(
        policy: Option<&Path>,
        role: Option<&str>,
        log: Option<Log>,
    ) -> Result<Self> {
        let working_folder = std::env::current_dir().context("there is no working folder")?;
        Ok(Self::read_in(&working_folder, policy, role, log))
    }

    pub(crate) fn read_in(
        working_folder: &Path,
        policy: Option<&Path>,
        role: Option<&str>,
        log: Option<Log>,
    ) -> Self {
        Self::read_with_draft(working_folder, (policy, None), role, log)
    }

    /// Reads `managed_draft`, if it is given, in place of the installed managed files.
    pub(crate) fn read_with_draft(
        working_folder: &Path,
        (policy, managed_draft): (Option<&Path>, Option<&Path>),
        role: Option<&str>,
        log: Option<Log>,
    ) -> Self {
        let state = State::existing();
        let (mut project, trust_error) = Project::find(working_folder, policy, state.as_ref());
        project.managed_draft = managed_draft.map(Path::to_owned);
        let mut config = Self::from_project(project, role, log);
        config.diagnostics.extend(trust_error.iter().map(Diagnostic::from_state));
        if let Some(state) = state {
            match state.fitted(&config.workspace) {
                Ok(fitted) => config.fitted = fitted,
                Err(error) => config.diagnostics.push(Diagnostic::from_state(&error)),
            }
            match state.choice(&config.workspace) {
                Ok(choice) => config.chosen = choice.autonomy,
                Err(error) => config.diagnostics.push(Diagnostic::from_state(&error)),
            }
        }
        config
    }

    /// Applies `--autonomy`. Adds a note if a policy or the console decides the mode instead.
    pub(crate) fn choose(&mut self, flag: Option<Autonomy>) {
        self.chosen = flag.or(self.chosen);
        let gate = self.gate();
        self.notes.extend(match gate.wanted.zip(gate.autonomy()) {
            Some((wanted, mode)) if wanted != mode => {
                Some(format!("a policy holds the command gate to {mode}, so {wanted} is left out"))
            }
            Some((_, mode)) if flag.is_none() && self.chosen.is_some() => {
                Some(format!("the command gate is in {mode}, as set in `intutic console`"))
            }
            _ => None,
        });
    }

    pub(crate) fn gate(&self) -> CommandGate {
        self.gate_of_files().set_to(self.chosen)
    }

    /// The command gate without the mode that `--autonomy` or the console has set.
    pub(crate) fn gate_of_files(&self) -> CommandGate {
        let mut gate = self.commands.gate();
        gate.allow.extend_from_slice(&self.actions.allowed_tests);
        // Choosing a laxer mode would approve all that the files' mode holds.
        if self.managed.is_locked(Lock::SelfApproval) {
            gate.ceiling = gate.autonomy();
        }
        gate
    }

    fn from_project(project: Project, role: Option<&str>, log: Option<Log>) -> Self {
        let scan = scan_within_limit(&project);
        let loader = Arc::new(RuleLoader::new(&project.workspace, log));
        let mut config = Self::resolve(&scan.sources, &[], role, &loader, &project.trust);
        config.diagnostics.splice(..0, scan.problems.iter().map(|it| it.diagnostic.clone()));
        config.bind_credentials();
        Self {
            workspace: project.workspace.clone(),
            project: project.into(),
            loader,
            scan,
            ..config
        }
    }

    /// Adds the egress rules and the access that the command line gives, unless they are locked.
    pub(crate) fn allow(&mut self, rules: &[Rule], access: Access) -> Result<()> {
        let rules = self.admit_flags(rules, &access)?;
        self.rules.splice(..0, rules);
        self.access.join(access);
        self.note_overridden_rules();
        let names_loopback = self.rules.iter().any(Rule::names_loopback)
            || self.gateways.iter().any(|(_, host)| host.is_loopback());
        let may_add_port = !self.managed.is_locked(Lock::HostPorts);
        if names_loopback && may_add_port && self.access.host_ports.is_empty() {
            let note = "in the sandbox, localhost is the sandbox's own; to reach a service on this \
                machine, add --host-port PORT";
            self.notes.push(note.to_owned());
        }
        Ok(())
    }

    /// What the engine enforces.
    pub(crate) fn policy(&self) -> Policy {
        let GateSection {
            on_withhold,
            closed_lanes,
            open_actions,
            accepted_ungated,
            sends_no_prose,
        } = self.tool_gate.clone();
        Policy {
            sops: self.sops.clone(),
            tuning: self.tuning.clone(),
            closed_lanes,
            open_actions,
            accepted_ungated,
            sends_no_prose,
            declared: declarations(&self.actions, &self.tools),
            on_withhold: on_withhold.unwrap_or_default(),
            commands: self.limits.commands,
            gate: self.gate(),
            standing: self.standing.clone(),
            rules: self.wasm.clone(),
            transitions: self.fitted.as_ref().map(|fitted| fitted.transitions.clone()),
        }
    }

    /// The folders against which the paths in the agent's commands are resolved.
    pub(crate) fn place(&self) -> Place {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let root = text(&self.workspace);
        let folder = std::env::current_dir().map_or(root.clone(), |folder| text(&folder));
        let home = std::env::home_dir().map_or(Place::default().home, |home| text(&home));
        Place { root, folder, home, host_ports: self.access.host_ports.clone(), ..Place::default() }
    }

    /// The default guards that are weakened or replaced for `role`.
    pub(crate) fn guards_off(&self, role: Option<&str>) -> Vec<String> {
        let unread = self.access.passthrough.iter().map(|rule| format!("passthrough {rule}"));
        [self.dlp.weakened(), self.policy().guards_off(role), unread.collect()].concat()
    }

    pub(crate) fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.diagnostics.iter().filter(|diagnostic| diagnostic.is_error())
    }

    /// The warnings and the notes that a run prints when it starts, one line each.
    pub(crate) fn remarks(&self) -> Vec<String> {
        let shown = self.diagnostics.iter().take(SHOWN_WARNINGS).map(|d| quotable(&d.to_string()));
        let more = self.diagnostics.len().saturating_sub(SHOWN_WARNINGS) as u64;
        let more =
            (more > 0).then(|| format!("`intutic check` lists {}", counted(more, "more warning")));
        shown.chain(more).chain(self.notes.clone()).collect()
    }

    /// The names of all the files that were found, including those that could not be read.
    pub(crate) fn file_names(&self) -> Vec<String> {
        let unread = self.scan.problems.iter().map(|problem| &problem.diagnostic.place.file);
        // The last trusted version of a policy is an input, but no file.
        let is_file = |name: &&String| self.scan.sources.iter().any(|own| own.name == **name);
        self.inputs.iter().map(|input| &input.name).filter(is_file).chain(unread).cloned().collect()
    }

    /// The lines of the file that diagnostics call `name`.
    pub(crate) fn lines_of(&self, name: &str) -> Vec<&str> {
        let source = self.scan.sources.iter().find(|source| source.name == name);
        source.into_iter().flat_map(Source::lines).collect()
    }

    /// The name and text of each SOP that the agent cannot have written, for any role.
    pub(crate) fn sop_texts(&self) -> impl Iterator<Item = (&str, &str)> {
        let sops = self.scan.sources.iter().filter(|it| matches!(it.kind, Kind::Sop { .. }));
        sops.filter(|sop| sop.is_read_only).map(|sop| (&*sop.name, &*sop.text))
    }

    /// What the sandbox must make read-only, so that the agent cannot loosen its own rules.
    pub(crate) fn guarded_paths(&self) -> Vec<PathBuf> {
        let links = self.rule_folders().filter(|folder| folder.is_symlink()).cloned();
        links.chain(self.project.guarded_paths()).collect()
    }

    /// Each path where a `.intutic` folder is looked for, nearest first. It may not exist.
    pub(crate) fn rule_folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.project.folders()
    }

    pub(crate) fn project_policies(&self) -> Vec<ProjectPolicy> {
        let policies = self.scan.sources.iter().filter(|source| source.kind == Kind::ProjectPolicy);
        let described = policies.map(|source| ProjectPolicy {
            path: source.path.clone(),
            name: source.name.clone(),
            sha256: source.input().sha256,
            text: source.text.clone(),
            widened: layers::settings_that_need_trust(source),
        });
        described.collect()
    }

    pub(crate) fn user_policy(&self) -> Option<String> {
        let source = self.scan.sources.iter().find(|source| source.kind == Kind::UserPolicy);
        source.map(|source| source.name.clone())
    }

    /// Makes each trusted policy the version that stays in force after an edit. Its record may have
    /// only a digest, or an older text if this one was trusted in another worktree.
    pub(crate) fn keep_trusted_texts(&self, state: &State) -> Result<()> {
        let is_due = |trust: &Trust, Source { kind, path, text, .. }: &Source| {
            *kind == Kind::ProjectPolicy
                && trust.is_behind(path, text)
                && trust.accepts(path, &digest::of(text))
        };
        for source in self.scan.sources.iter().filter(|own| is_due(&self.project.trust, own)) {
            state.change_trust(|trust| {
                trust.enter(&self.workspace);
                if is_due(trust, source) {
                    trust.grant(&source.path, &source.text);
                }
            })?;
        }
        Ok(())
    }

    /// Reads the providers' keys and the policy's credentials from the environment.
    fn bind_credentials(&mut self) {
        self.bindings = Vault::provider_bindings(variable);
        self.gateways = intutic_dlp::gateways(variable);
        for credential @ Credential { variable: name, .. } in &self.credentials {
            let Some(value) = variable(name).filter(|value| !value.trim().is_empty()) else {
                self.notes.push(format!("the policy binds {name}, which is not set"));
                continue;
            };
            let binding = credential.binding(value);
            match self.forbidden_host(&binding).filter(|_| !credential.is_managed) {
                None => self.bindings.push(binding),
                Some(host) => {
                    self.access.denied_variables.push(name.clone());
                    self.notes.push(format!(
                        "a DLP rule of {} keeps the value of {name} from {host}, so the agent does \
                         not get that variable",
                        self.managed.file()
                    ));
                }
            }
        }
    }

    /// A bound value is put in after the scan, so the managed DLP rules are applied to it here.
    fn forbidden_host(&self, Binding { value, hosts, .. }: &Binding) -> Option<String> {
        let settings = Some(self.dlp.settings()).filter(|own| !own.managed.is_empty())?;
        let gateways = self.gateways.iter().map(|(provider, host)| (*provider, host.to_string()));
        let credentials = Credentials::new(gateways).using(Scanner::with(settings).ok()?.into());
        hosts.iter().find(|host| !credentials.may_bind(value, host)).cloned()
    }
}

/// Reads all the files, each up to `limits.policy_file_bytes`, which those very files may set.
fn scan_within_limit(project: &Project) -> Scan {
    let limit_of = |sources: &[Source]| {
        MergedPolicies::new(sources, &[], &project.trust).policy.limits.limits().policy_file_bytes
    };
    // The `--policy` file may be a pipe, so it is read only once.
    let given = project.scan_given(Limits::default().policy_file_bytes);
    let limit = limit_of(&given.sources);
    let scan = given.clone().followed_by(project.scan_folders(limit));
    if scan.problems.is_empty() {
        return scan;
    }
    // A file may have been too long only for want of a trusted or managed policy's higher limit.
    match limit_of(&scan.sources) {
        higher if higher > limit => given.followed_by(project.scan_folders(higher)),
        _ => scan,
    }
}

/// A value that is not UTF-8 is still returned, so that such a key is kept out of the sandbox too.
fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

/// A fault elsewhere in the project must not stand in the way of a kill.
pub(crate) fn sharing_of(policy: &Path) -> Result<Sharing> {
    let config = Config::read(Some(policy), None, None)?;
    match (&config.sharing, config.errors().next()) {
        (Some(sharing), _) => Ok(sharing.clone()),
        (None, Some(error)) => bail!(quotable(&error.to_string())),
        (None, None) => {
            bail!("{} names no `valkey` under [state]; leave --policy out", policy.display())
        }
    }
}
