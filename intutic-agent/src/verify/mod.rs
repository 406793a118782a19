//! `intutic verify`.

mod demands;
mod markdown;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use intutic_evidence::{Expectation, Predicate, PublicKey, Verdict};
use serde_json::json;

use self::demands::Demands;
use crate::cli::VerifyArguments;
use crate::state::read_key_file;
use crate::terminal::{self, counted, plain_lines};

pub(crate) fn verify(arguments: &VerifyArguments) -> Result<u8> {
    let VerifyArguments { folder, key, require, accept_monitor, json, summary, .. } = arguments;
    let keys = read_keys(key)?;
    ensure!(folder.is_dir(), "{} is not a folder; give the run's --out folder", folder.display());
    let demands = Demands::read(arguments)?;

    let expectation = Expectation { grade: *require, accept_monitor: *accept_monitor };
    let Verdict { predicate, failure } =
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
            "error": failure,
            "predicate": predicate,
        }))?;
    } else if let Some(failure) = &failure {
        terminal::say(format_args!("not verified: {failure}"));
    } else if let Some(predicate) = &predicate {
        terminal::print(&describe(predicate))?;
    }
    Ok(failure.is_some().into())
}

pub(crate) fn read_keys(paths: &[PathBuf]) -> Result<Vec<PublicKey>> {
    let mut keys = Vec::new();
    for path in paths {
        let read = || -> Result<_> { Ok(PublicKey::all_from_pem(&read_key_file(path)?)?) };
        keys.extend(read().with_context(|| {
            format!("cannot use {} as the public key (`intutic key` prints one)", path.display())
        })?);
    }
    Ok(keys)
}

fn describe(predicate: &Predicate) -> String {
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
    for (witness, totals) in [("kernel", ledgers.kernel), ("proxy", ledgers.proxy)] {
        let (flows, sent) = (counted(totals.flows, "flow"), counted(totals.bytes_sent, "byte"));
        lines.push(format!("  {witness:<8} {flows}, {sent} from the agent"));
    }
    lines.extend(predicate.reasons.iter().map(|reason| format!("  because  {reason}")));
    plain_lines(&lines)
}
