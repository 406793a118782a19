//! `intutic check`: lists the mistakes in the policy, SOP and rule files, and what is in force.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use intutic_evidence::event::Input;
use intutic_policy::Autonomy;
use serde::Serialize;

use crate::config::{Config, Diagnostic, quotable};
use crate::support::terminal::{self, counted, plain_lines};

const REPORT_VERSION: u32 = 1;
/// A file with more mistakes is probably not an SOP or a policy at all. The totals count them all.
const MAX_SHOWN_PER_FILE: usize = 100;

#[derive(Args)]
pub(crate) struct CheckArguments {
    /// Include this policy file, as `run --policy` would
    #[arg(long, value_name = "FILE")]
    pub(crate) policy: Option<PathBuf>,
    /// Use this draft of /etc/intutic, or of its policy.toml, in place of the installed one
    #[arg(long, value_name = "FOLDER")]
    pub(crate) managed: Option<PathBuf>,
    /// Use this mode of the command gate, as `run --autonomy` would
    #[arg(long, value_name = "MODE")]
    pub(crate) autonomy: Option<Autonomy>,
    /// Include this role's SOPs as well as those for everyone
    #[arg(long)]
    pub(crate) role: Option<String>,
    /// Print the result as a JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Serialize)]
struct Report {
    version: u32,
    valid: bool,
    errors: usize,
    warnings: usize,
    files: Vec<String>,
    /// The name of the user's own policy, if there is one.
    user_policy: Option<String>,
    /// The managed policy, SOPs and WASM rules, with their digests.
    managed: Vec<Input>,
    /// The keys of the managed policy's locks that are in force.
    locks: Vec<String>,
    diagnostics: Vec<Shown>,
    notes: Vec<String>,
    /// The titles of the SOPs that are enforced on the role.
    in_force: Vec<String>,
    /// The ids of the WASM rules, in the order in which they run.
    rules: Vec<String>,
    /// The spending caps, under their keys in the policy file.
    budget: BTreeMap<&'static str, f64>,
    /// The command gate's mode, if it is on.
    autonomy: Option<Autonomy>,
    exec_denied_by: Option<String>,
    guards_off: Vec<String>,
}

/// A diagnostic with its secrets scrubbed.
#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    diagnostic: Diagnostic,
    /// The text of the line that the diagnostic is about.
    source: Option<String>,
}

pub(crate) fn check(arguments: &CheckArguments) -> Result<u8> {
    let role = arguments.role.as_deref();
    let here = std::env::current_dir().context("there is no working folder")?;
    let files = (arguments.policy.as_deref(), arguments.managed.as_deref());
    let mut config = Config::read_with_draft(&here, files, role, None);
    config.choose(arguments.autonomy);
    let gate = config.gate();
    let errors = config.errors().count();
    let in_force = config.sops.iter().filter(|sop| sop.is_in_force(role));
    let report = Report {
        version: REPORT_VERSION,
        valid: errors == 0,
        errors,
        warnings: config.diagnostics.len() - errors,
        files: config.file_names(),
        user_policy: config.user_policy(),
        managed: config.inputs.iter().filter(|input| input.kind.is_managed()).cloned().collect(),
        locks: config.managed.locks(),
        diagnostics: shown(&config),
        notes: config.notes.iter().map(|note| quotable(note)).collect(),
        in_force: in_force.map(|sop| sop.title().to_owned()).collect(),
        rules: config.wasm.iter().map(|rule| rule.id().to_owned()).collect(),
        budget: config.budget.caps.listed().into_iter().collect(),
        autonomy: gate.autonomy(),
        exec_denied_by: gate.exec_denied_by,
        guards_off: config.guards_off(role),
    };
    if let Some(draft) = arguments.managed.as_ref().filter(|_| errors == 0) {
        ensure!(
            !report.managed.is_empty(),
            "{} has no policy.toml, SOP or WASM rule",
            draft.display()
        );
    }
    let text = match arguments.json {
        true => terminal::json_line(&report)?,
        false => plain_lines(&report.lines()),
    };
    terminal::print(&text)?;
    Ok((errors > 0).into())
}

fn shown(config: &Config) -> Vec<Shown> {
    let mut shown = Vec::new();
    for of_file in config.diagnostics.chunk_by(|a, b| a.place.file == b.place.file) {
        let lines = config.lines_of(&of_file[0].place.file);
        shown.extend(of_file.iter().take(MAX_SHOWN_PER_FILE).map(|diagnostic| Shown {
            source: diagnostic.place.line.and_then(|n| lines.get(n - 1)).map(|line| quotable(line)),
            diagnostic: Diagnostic { message: quotable(&diagnostic.message), ..diagnostic.clone() },
        }));
    }
    shown
}

impl Report {
    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for Shown { diagnostic, source } in &self.diagnostics {
            lines.extend(diagnostic.render(source.as_deref()).lines().map(str::to_owned));
        }
        lines.extend(self.notes.iter().map(|note| format!("note: {note}")));
        let caps = self.budget.iter().map(|(key, cap)| format!("{key} = {cap}")).collect();
        let switch = self.exec_denied_by.iter().map(|by| format!("no command runs ({by})"));
        let gate = self.autonomy.iter().map(Autonomy::to_string).chain(switch).collect();
        let managed = self.managed.iter().map(|it| format!("{} ({:.12})", it.name, it.sha256));
        for (label, names) in [
            ("managed", &managed.collect()),
            ("locks", &self.locks),
            ("your own policy", &Vec::from_iter(self.user_policy.clone())),
            ("SOPs in force", &self.in_force),
            ("WASM rules", &self.rules),
            ("budget", &caps),
            ("command gate", &gate),
            ("guards off", &self.guards_off),
        ] {
            if self.valid && !names.is_empty() {
                lines.push(format!("{label}: {}", names.join(", ")));
            }
        }
        let [files, errors, warnings] =
            [(self.files.len(), "file"), (self.errors, "error"), (self.warnings, "warning")]
                .map(|(count, noun)| counted(count as u64, noun));
        lines.push(match self.files.is_empty() && self.diagnostics.is_empty() {
            true => "nothing to check: there is no .intutic/policy.toml, sops/*.md or wasm/*.wasm"
                .into(),
            false => format!("checked {files}: {errors}, {warnings}"),
        });
        lines
    }
}
