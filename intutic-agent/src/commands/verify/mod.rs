//! `intutic verify`.

mod demands;
mod markdown;
mod tested;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use intutic_egress::Rule;
use intutic_evidence::{Expectation, Grade, Predicate, Verdict};
use serde_json::json;

use self::demands::Demands;
use self::tested::{ANY_COMMAND, Tested};
use crate::audit::fail_on::Class;
use crate::audit::test_results;
use crate::home::TrustedKeys;
use crate::support::terminal::{self, counted, plain_lines};
use crate::support::units;

#[derive(Args)]
#[command(override_usage = "intutic verify [OPTIONS] <--key PUBLIC.pem | --signers FILE> <DIR>")]
pub(crate) struct VerifyArguments {
    /// The folder with events.jsonl and attestation.json
    #[arg(value_name = "DIR", required_unless_present = "tested")]
    pub(crate) folder: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) keys: TrustedKeys,
    /// The lowest grade to accept: inspected, proxy-only or degraded
    #[arg(long, value_name = "GRADE", default_value_t = Grade::ProxyOnly)]
    pub(crate) require: Grade,
    /// Accept a run that was made with --monitor
    #[arg(long)]
    pub(crate) accept_monitor: bool,
    /// The run must have started from this commit
    #[arg(long, value_name = "ID", value_parser = object_id)]
    pub(crate) commit: Option<String>,
    /// The run must have left the workspace as this git tree
    #[arg(long, value_name = "ID", value_parser = object_id)]
    pub(crate) tree: Option<String>,
    /// The last test run, or the last that starts with COMMAND, must have passed on the tree that
    /// the run left
    #[arg(long, value_name = "COMMAND", num_args = 0..=1, default_missing_value = ANY_COMMAND)]
    pub(crate) tested: Vec<Tested>,
    /// The run must have used exactly this policy file, or all of this .intutic folder
    #[arg(long, value_name = "FILE")]
    pub(crate) policy: Vec<PathBuf>,
    /// The run must have ended within this time, such as 2h
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    pub(crate) max_age: Option<Duration>,
    /// The run must have reached no other host, not even a model provider's
    #[arg(long, value_name = "HOST", value_delimiter = ',', value_parser = whole_host)]
    pub(crate) allow_only: Vec<Rule>,
    /// The run must have no such finding: withheld, refused, egress, dlp, config, ungated, any, a category or a detector
    #[arg(long, value_name = "CLASS", value_delimiter = ',')]
    pub(crate) fail_on: Vec<Class>,
    /// Add the result to this file, as Markdown [default: $GITHUB_STEP_SUMMARY]
    #[arg(long, value_name = "FILE")]
    pub(crate) summary: Option<PathBuf>,
    /// Print the result as a JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

impl VerifyArguments {
    /// In `verify --tested DIR`, the parser takes DIR for the flag's value.
    fn take_folder(&mut self) -> Result<PathBuf> {
        if let Some(folder) = self.folder.take() {
            return Ok(folder);
        }
        let flag = self.tested.iter_mut().rfind(|own| Path::new(&own.typed).is_dir()).context(
            "the evidence folder is missing; write `intutic verify DIR --tested [COMMAND]`",
        )?;
        Ok(std::mem::take(flag).typed.into())
    }
}

pub(crate) fn verify(mut arguments: VerifyArguments) -> Result<u8> {
    let (folder, arguments) = (&arguments.take_folder()?, &arguments);
    let VerifyArguments { keys, require, accept_monitor, json, summary, .. } = arguments;
    let keys = keys.read()?;
    ensure!(!keys.is_empty(), "say who may have signed, with --key PUBLIC.pem or --signers FILE");
    ensure!(folder.is_dir(), "{} is not a folder; give the run's --out folder", folder.display());
    let demands = Demands::read(arguments)?;

    let expectation = Expectation { grade: *require, accept_monitor: *accept_monitor };
    let Verdict { predicate, signer, failure } =
        intutic_evidence::verify_with_any(folder, &keys, &expectation);
    let failure =
        failure.map(|failure| failure.to_string()).or_else(|| demands.unmet(predicate.as_ref()?));

    let of_the_job = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty());
    if let Some(path) = summary.clone().or(of_the_job.map(PathBuf::from)) {
        let report = markdown::report(predicate.as_ref(), failure.as_deref());
        let file = File::options().create(true).append(true).open(&path);
        file.and_then(|mut file| file.write_all(report.as_bytes()))
            .with_context(|| format!("cannot add the summary to {}", path.display()))?;
    }
    if *json {
        terminal::print_json(&json!({
            "valid": failure.is_none(),
            "grade": predicate.as_ref().map(|predicate| predicate.grade),
            "signer": signer,
            "error": failure,
            "predicate": predicate,
        }))?;
    } else if let Some(failure) = &failure {
        terminal::say(format_args!("not verified: {failure}"));
    } else if let Some(predicate) = &predicate {
        terminal::print(&describe(predicate, signer.as_deref()))?;
    }
    Ok(failure.is_some().into())
}

fn describe(predicate: &Predicate, signer: Option<&str>) -> String {
    let Predicate { grade, run, ledgers, .. } = predicate;
    let mut lines = vec![
        format!("verified: session {}, grade {grade}", run.session),
        format!("  command  {} (exit {})", run.command.join(" "), predicate.exit_status),
        format!(
            "  log      {}, from {:.0}",
            counted(predicate.records, "record"),
            predicate.started
        ),
    ];
    lines.extend(signer.map(|name| format!("  signer   {name}")));
    for (witness, totals) in [("kernel", ledgers.kernel), ("proxy", ledgers.proxy)] {
        let (flows, sent) = (counted(totals.flows, "flow"), counted(totals.bytes_sent, "byte"));
        lines.push(format!("  {witness:<8} {flows}, {sent} from the agent"));
    }
    lines.extend(test_results::lines(predicate).iter().map(|test| format!("  test     {test}")));
    lines.extend(predicate.reasons.iter().map(|reason| format!("  because  {reason}")));
    plain_lines(&lines)
}

fn object_id(text: &str) -> Result<String, &'static str> {
    let id = text.trim().to_ascii_lowercase();
    let fits = (7..=64).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    fits.then_some(id).ok_or("write at least 7 digits of its id, as `git rev-parse` prints it")
}

fn whole_host(text: &str) -> Result<Rule, String> {
    let rule = text.parse::<Rule>().map_err(|error| error.to_string())?;
    (!rule.is_scoped()).then_some(rule).ok_or("name a host, with no method or path".to_owned())
}
