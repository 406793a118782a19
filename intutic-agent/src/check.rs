//! `intutic check`.

use std::collections::BTreeMap;

use anyhow::Result;
use intutic_policy::Autonomy;
use serde::Serialize;

use crate::cli::CheckArguments;
use crate::config::{Config, Diagnostic, quotable};
use crate::terminal::{self, counted, plain_lines};

const REPORT_VERSION: u32 = 1;
/// A file with more is no SOP or policy at all. The totals count them still.
const SHOWN_OF_A_FILE: usize = 100;

#[derive(Serialize)]
struct Report {
    version: u32,
    valid: bool,
    errors: usize,
    warnings: usize,
    files: Vec<String>,
    diagnostics: Vec<Shown>,
    notes: Vec<String>,
    /// The titles of the SOPs that are enforced on the role.
    in_force: Vec<String>,
    /// The ids of the WASM rules, in the order in which they are asked.
    rules: Vec<String>,
    /// The caps, by their keys.
    budget: BTreeMap<&'static str, f64>,
    /// The command gate's mode, if it is on.
    autonomy: Option<Autonomy>,
    exec_denied_by: Option<String>,
    guards_off: Vec<String>,
}

#[derive(Serialize)]
struct Shown {
    #[serde(flatten)]
    diagnostic: Diagnostic,
    /// The line itself.
    source: Option<String>,
}

pub(crate) fn check(arguments: &CheckArguments) -> Result<u8> {
    let role = arguments.role.as_deref();
    let mut config = Config::read(arguments.policy.as_deref(), role, None)?;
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
        diagnostics: shown(&config),
        notes: config.notes.iter().map(|note| quotable(note)).collect(),
        in_force: in_force.map(|sop| sop.title().to_owned()).collect(),
        rules: config.wasm.iter().map(|rule| rule.id().to_owned()).collect(),
        budget: config.budget.caps.listed().into_iter().collect(),
        autonomy: gate.autonomy(),
        exec_denied_by: gate.exec_denied_by,
        guards_off: config.guards_off(role),
    };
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
        shown.extend(of_file.iter().take(SHOWN_OF_A_FILE).map(|diagnostic| Shown {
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
            let Diagnostic { place, message, .. } = diagnostic;
            let severity = if diagnostic.is_error() { "error" } else { "warning" };
            lines.push(format!("{}{severity}: {message}", place.prefix()));
            if let Some((number, source)) = place.line.zip(source.as_ref()) {
                lines.push(format!("{number:>5} | {}", source.replace('\t', "    ")));
            }
        }
        lines.extend(self.notes.iter().map(|note| format!("note: {note}")));
        let caps = self.budget.iter().map(|(key, cap)| format!("{key} = {cap}")).collect();
        let switch = self.exec_denied_by.iter().map(|by| format!("no command runs ({by})"));
        let gate = self.autonomy.iter().map(Autonomy::to_string).chain(switch).collect();
        for (label, names) in [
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
