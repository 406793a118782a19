//! Decides how much authority each file has, and combines the files into a [`Config`].
//!
//! [`super::merge`] describes the layers and their order.

mod managed;
#[cfg(test)]
mod tests;

use intutic_evidence::event::Input;
use intutic_policy::Sop;
use intutic_policy::sop::{self, Lanes, SopFile};

use super::diagnostic::Place;
use super::edit::{self, Parts};
use super::managed::{Managed, ManagedRules};
use super::merge::Layer;
use super::policy_file::PolicyFile;
use super::project::MANAGED_FOLDER;
use super::sections::access::rules_and_access;
use super::sections::commands::ALLOW_EXEC_VARIABLE;
use super::source::{self, Kind, Source};
use super::wasm::RuleLoader;
use super::{Config, Diagnostic, Oversight, Severity, sections, variable};
use crate::home::Trust;

/// What all the policy files add up to.
#[derive(Default)]
pub(super) struct MergedPolicies {
    pub(super) policy: PolicyFile,
    managed: Managed,
    inputs: Vec<Input>,
    trusted: Vec<Input>,
    diagnostics: Vec<Diagnostic>,
    notes: Vec<String>,
}

impl MergedPolicies {
    /// `late` holds the files that appeared during the run. None of them can be the primary file.
    pub(super) fn new(sources: &[Source], late: &[Source], trust: &Trust) -> Self {
        let of_kind = |kind: Kind| sources.iter().filter(move |source| source.kind == kind);
        let has_trusted_version =
            |source: &&Source| is_trusted(source, trust) || trust.last_text(&source.path).is_some();
        let given = of_kind(Kind::GivenPolicy).next();
        let primary = given.or_else(|| of_kind(Kind::ProjectPolicy).find(has_trusted_version));
        let is_other = |source: &&Source| primary.is_none_or(|primary| primary.text != source.text);

        let mut all = Self::default();
        let managed = of_kind(Kind::ManagedPolicy).next();
        let managed = managed.map(|source| (source.name.as_str(), all.parse(source)));
        managed.iter().for_each(|(_, file)| _ = all.policy.merge(file, Layer::Primary));
        for source in of_kind(Kind::UserPolicy).take(1).chain(given) {
            let file = all.parse(source);
            all.policy.merge(&file, Layer::Primary);
        }
        if let Some(source) = primary.filter(|_| given.is_none()) {
            all.add_project(source, Layer::Primary, trust);
        }
        for source in of_kind(Kind::ProjectPolicy).filter(is_other) {
            all.add_project(source, Layer::Trusted, trust);
        }
        for source in late.iter().filter(|source| source.is_policy()).filter(is_other) {
            all.add_whole(source, Layer::Trusted, trust);
        }
        if sources.iter().any(|source| source.kind.is_managed()) {
            let (name, file) = managed.unwrap_or((MANAGED_FOLDER, PolicyFile::default()));
            all.enforce_managed(name, file, &ManagedRules::of(sources));
        }
        all
    }

    fn parse(&mut self, source: &Source) -> PolicyFile {
        let (file, errors) = PolicyFile::parse(source);
        self.inputs.push(source.input());
        self.diagnostics.extend(errors);
        file
    }

    /// `layer` is the authority that the file has as far as it is trusted.
    fn add_project(&mut self, source: &Source, layer: Layer, trust: &Trust) {
        match trust.last_text(&source.path).filter(|_| !is_trusted(source, trust)) {
            Some(last) => self.add_edited(source, last, layer),
            None => self.add_whole(source, layer, trust),
        }
    }

    fn add_whole(&mut self, source: &Source, layer: Layer, trust: &Trust) {
        let (file, is_trusted) = (self.parse(source), is_trusted(source, trust));
        self.trusted.extend(is_trusted.then(|| source.input()));
        let layer = if is_trusted { layer } else { Layer::Untrusted };
        let left_out = self.policy.merge(&file, layer).concat();
        let hint = if is_trusted {
            not_primary(source)
        } else if trust.knows(&source.path) {
            "it has changed since it was trusted, so read it and run `intutic trust`".to_owned()
        } else {
            format!(
                "to apply it, run `intutic trust`, or run with --policy {}",
                source.path.display()
            )
        };
        self.note_left_out(source, &left_out, &hint);
    }

    /// Applies the text that was `last` trusted, as far as the edit since does not tighten it.
    fn add_edited(&mut self, source: &Source, last: &str, layer: Layer) {
        let errors = self.diagnostics.len();
        let mut whole = self.parse(source);
        self.diagnostics.extend(whole.dlp.remove_invalid());
        if self.diagnostics.len() > errors {
            return;
        }
        let name = format!("{} (as last trusted)", source.name);
        let trusted = Source { name, text: last.to_owned(), ..source.clone() }.input();
        self.inputs.push(trusted.clone());
        self.trusted.push(trusted);

        let Parts { kept, withdrawn, added } = edit::parts(last, source);
        let mut merge = |part, layer| self.policy.merge(&PolicyFile::parse(part).0, layer).concat();
        let of_trusted = merge(&kept, layer);
        merge(&withdrawn, Layer::Untrusted);
        let of_edit = match merge(&added, Layer::Untrusted).join(", ") {
            none if none.is_empty() => none,
            some => format!(" What it would widen does not ({some})."),
        };
        self.note_left_out(source, &of_trusted, &not_primary(source));
        self.notes.push(format!(
            "{} has changed since it was trusted. The trusted version applies, and so does what \
             the change tightens.{of_edit} Read the file and run `intutic trust`",
            source.name
        ));
    }

    fn note_left_out(&mut self, Source { name, .. }: &Source, left_out: &[String], hint: &str) {
        if !left_out.is_empty() {
            let left_out = left_out.join(", ");
            self.notes.push(format!("left out what {name} would widen ({left_out}); {hint}"));
        }
    }
}

fn is_trusted(source: &Source, trust: &Trust) -> bool {
    source.kind == Kind::ProjectPolicy && trust.accepts(&source.path, &source.input().sha256)
}

fn not_primary(Source { path, .. }: &Source) -> String {
    format!(
        "another policy applies whole, so to apply this one run with --policy {}",
        path.display()
    )
}

/// Names the settings of a policy file that apply only if the file is trusted.
pub(super) fn settings_that_need_trust(source: &Source) -> Vec<String> {
    PolicyFile::default().merge(&PolicyFile::parse(source).0, Layer::Untrusted).concat()
}

impl Config {
    /// Combines policies, SOPs and WASM rules. The agent may have written the files in `late`, so
    /// they can only add rules.
    pub(super) fn resolve(
        sources: &[Source],
        late: &[Source],
        role: Option<&str>,
        loader: &RuleLoader,
        trust: &Trust,
    ) -> Self {
        let mut config = Self::from_policies(MergedPolicies::new(sources, late, trust));
        let allow_exec = variable(ALLOW_EXEC_VARIABLE);
        if let Err(problem) = config.commands.apply_variable(allow_exec.as_deref()) {
            config.diagnostics.push(Place::whole_file(ALLOW_EXEC_VARIABLE).error(problem));
        }
        config.diagnostics.extend(config.dlp.remove_invalid());

        let is_suspect = |source: &Source| {
            matches!(source.kind, Kind::Sop { is_managed: false, .. })
                && trust.suspects(&source.path)
        };
        let (suspects, others): (Vec<_>, Vec<_>) = sources.iter().cloned().partition(is_suspect);
        config.notes.extend(suspects.first().map(|Source { name, .. }| {
            format!(
                "{name} appeared while an agent ran, so it can only add rules; if it is yours, run \
                 `intutic trust`"
            )
        }));
        let (managed, others): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|source| source.kind.is_managed());
        config.sops = config.read_sops(&managed, role).into_iter().map(Sop::managed).collect();
        let own_sops = config.read_sops(&others, role);
        config.sops.extend(own_sops);
        let late_sops = config.read_sops(&[&suspects, late].concat(), role);
        config.sops.extend(late_sops.into_iter().map(Sop::only_tightening));
        config.load_rules(sources.iter().chain(late), loader);
        config.diagnostics.sort_by(|a, b| a.place.cmp(&b.place));
        config
    }

    fn from_policies(
        MergedPolicies { policy, managed, inputs, trusted, diagnostics, mut notes }: MergedPolicies,
    ) -> Self {
        let PolicyFile {
            egress,
            files,
            env,
            network,
            resources,
            limits,
            detectors,
            dlp,
            credentials,
            git,
            budget,
            prices,
            state,
            commands,
            gate,
            actions,
            tools,
            approvals,
            audit,
            snapshots,
            locks: _,
        } = policy;
        let (mut rules, mut access) = rules_and_access(egress, files, env, network, resources);
        notes.extend(managed.notes(managed.remove_locked(&mut rules, &mut access)));
        access.denied_variables.extend(state.unused_password_variable);
        Self {
            rules,
            access,
            managed,
            limits: limits.limits(),
            budget: sections::budget::budget(budget, prices),
            sharing: state.sharing,
            standing: approvals.standing.clone(),
            oversight: Oversight::new(approvals, audit, snapshots),
            tuning: detectors.0,
            credentials: credentials.0,
            tool_gate: gate,
            git,
            dlp,
            commands,
            actions,
            tools,
            inputs,
            trusted,
            diagnostics,
            notes,
            ..Self::default()
        }
    }

    fn read_sops(&mut self, sources: &[Source], role: Option<&str>) -> Vec<Sop> {
        let mut files = Vec::new();
        for source @ Source { kind, name, text, .. } in sources {
            let Kind::Sop { title, .. } = kind else { continue };
            self.inputs.push(source.input());
            // The project's policy may have lowered the limit since the file was read.
            if text.len() > self.limits.policy_file_bytes {
                self.diagnostics.push(source::too_long(name, self.limits.policy_file_bytes));
            } else {
                files.push(SopFile { file: name, title, text });
            }
        }
        let gate = &self.tool_gate;
        let lanes = Lanes { closed: &gate.closed_lanes, open: &gate.open_actions };
        let sop::Review { sops, errors, warnings } = sop::review(&files, role, lanes);
        for (severity, problems) in [(Severity::Error, errors), (Severity::Warning, warnings)] {
            let diagnostic = |problem| Diagnostic::from_sop(severity, problem);
            self.diagnostics.extend(problems.into_iter().map(diagnostic));
        }
        sops
    }
}
