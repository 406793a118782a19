//! `intutic verify`.

use std::fs::File;
use std::io::Read;

use anyhow::{Context, Result, ensure};
use intutic_evidence::{Expectation, Predicate, PublicKey, Verdict};
use serde_json::json;

use crate::cli::VerifyArguments;
use crate::terminal::{self, counted, plain};

const MAX_KEY_BYTES: u64 = 64 << 10;

pub(crate) fn verify(arguments: &VerifyArguments) -> Result<u8> {
    let VerifyArguments { folder, key, require, accept_monitor, json } = arguments;
    let read_key = || -> Result<_> {
        let mut text = Vec::new();
        File::open(key)?.take(MAX_KEY_BYTES).read_to_end(&mut text)?;
        Ok(PublicKey::from_pem(&text)?)
    };
    let key = read_key().with_context(|| {
        format!("cannot use {} as the public key (`intutic key` prints one)", key.display())
    })?;
    ensure!(folder.is_dir(), "{} is not a folder; give the run's --out folder", folder.display());

    let expectation = Expectation { grade: *require, accept_monitor: *accept_monitor };
    let Verdict { predicate, failure } = intutic_evidence::verify(folder, &key, &expectation);
    if *json {
        let report = json!({
            "valid": failure.is_none(),
            "grade": predicate.as_ref().map(|predicate| predicate.grade),
            "error": failure.as_ref().map(ToString::to_string),
            "predicate": predicate,
        });
        terminal::print(&format!("{report}\n"))?;
    } else if let Some(failure) = &failure {
        terminal::say(format_args!("not verified: {failure}"));
    } else if let Some(predicate) = &predicate {
        terminal::print(&describe(predicate))?;
    }
    Ok(failure.is_some().into())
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
    lines.iter().map(|line| plain(line) + "\n").collect()
}
