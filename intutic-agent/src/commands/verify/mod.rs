//! `intutic verify`.

mod demands;
mod managed;
mod markdown;
mod outcome;
mod produced;
mod stored;
mod tested;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use intutic_egress::Rule;
use intutic_evidence::{Expectation, Grade, LOG_FILE, PublicKey, Verdict};

use self::demands::Demands;
use self::outcome::{CheckedSession, Outcome};
use self::tested::{ANY_COMMAND, Tested};
use crate::audit::fail_on::Class;
use crate::evidence_store::Location;
use crate::home::TrustedKeys;
use crate::support::{terminal, units};

#[derive(Args)]
#[command(override_usage = "intutic verify [OPTIONS] <--key PUBLIC.pem | --signers FILE> <DIR>
       intutic verify [OPTIONS] <--key PUBLIC.pem | --signers FILE> --produced <REV> [DIR]...")]
pub(crate) struct VerifyArguments {
    /// The folder with events.jsonl and attestation.json. With --produced, any number of them
    /// [default: the evidence in the commits' git notes]
    #[arg(value_name = "DIR", required_unless_present_any = ["tested", "produced"])]
    pub(crate) folders: Vec<PathBuf>,
    /// Take each DIR as the id of a session in this evidence store, or as the end of one
    #[arg(long, value_name = "STORE", requires = "folders")]
    pub(crate) from: Option<Location>,
    #[command(flatten)]
    pub(crate) keys: TrustedKeys,
    /// The lowest grade to accept: inspected, proxy-only or degraded
    #[arg(long, value_name = "GRADE", default_value_t = Grade::ProxyOnly)]
    pub(crate) require: Grade,
    /// Accept a run that was made with --monitor
    #[arg(long)]
    pub(crate) accept_monitor: bool,
    /// The run must have started clean from an ancestor of this commit, and left exactly its tree.
    /// With BASE..REV, some session must have done so for each commit of that range
    #[arg(long, value_name = "REV")]
    pub(crate) produced: Option<String>,
    /// The run must have worked on a copy of the workspace, which edits on the host do not reach
    #[arg(long)]
    pub(crate) isolated: bool,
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
    /// The run must have had exactly these managed files throughout: a copy of /etc/intutic, or of
    /// its policy.toml
    #[arg(long, value_name = "FOLDER")]
    pub(crate) managed: Option<PathBuf>,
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

/// Checks one session's evidence against the keys and the flags.
struct Checker<'a> {
    keys: Vec<PublicKey>,
    expectation: Expectation,
    demands: Demands<'a>,
}

impl VerifyArguments {
    /// In `verify --tested DIR`, the parser takes DIR for the flag's value.
    fn take_folders(&mut self) -> Result<Vec<PathBuf>> {
        let is_optional = self.produced.is_some();
        let is_folder =
            |path: &Path| if is_optional { path.join(LOG_FILE).exists() } else { path.is_dir() };
        let mut folders = std::mem::take(&mut self.folders);
        if folders.is_empty() {
            let flag = self.tested.iter_mut().rfind(|own| is_folder(own.typed.as_ref()));
            folders.extend(flag.map(|flag| std::mem::take(flag).typed.into()));
        }
        ensure!(
            is_optional || !folders.is_empty(),
            "the evidence folder is missing; write `intutic verify DIR --tested [COMMAND]`"
        );
        ensure!(is_optional || folders.len() == 1, "give one folder, or several with --produced");
        Ok(folders)
    }
}

impl Checker<'_> {
    fn verdict(&self, folder: &Path) -> Verdict {
        intutic_evidence::verify_with_any(folder, &self.keys, &self.expectation)
    }

    fn check(&self, folder: &Path) -> Outcome {
        let Verdict { predicate, signer, failure } = self.verdict(folder);
        let failure = failure.map(|failure| failure.to_string());
        let failure = failure.or_else(|| self.demands.unmet(predicate.as_ref()?, true));
        let session =
            predicate.map(|predicate| CheckedSession { predicate, signer, commits: Vec::new() });
        Outcome { sessions: Vec::from_iter(session), failure, ..Outcome::default() }
    }
}

pub(crate) fn verify(mut arguments: VerifyArguments) -> Result<u8> {
    let (folders, arguments) = (&arguments.take_folders()?, &arguments);
    let VerifyArguments { keys, require, accept_monitor, produced, json, summary, .. } = arguments;
    let keys = keys.read()?;
    ensure!(!keys.is_empty(), "say who may have signed, with --key PUBLIC.pem or --signers FILE");
    for folder in folders.iter().filter(|_| arguments.from.is_none()) {
        ensure!(
            folder.is_dir(),
            "{} is not a folder; give the run's --out folder, or its store with --from",
            folder.display()
        );
    }
    let expectation = Expectation { grade: *require, accept_monitor: *accept_monitor };
    let checker = Checker { keys, expectation, demands: Demands::read(arguments)? };
    let check = |folders: &[PathBuf]| match produced {
        Some(revisions) => produced::check(revisions, folders, &checker),
        None => Ok(checker.check(&folders[0])),
    };
    let outcome = match &arguments.from {
        Some(store) => stored::check(store, folders, &checker.keys, check)?,
        None => check(folders)?,
    };

    let of_the_job = std::env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty());
    if let Some(path) = summary.clone().or(of_the_job.map(PathBuf::from)) {
        let file = File::options().create(true).append(true).open(&path);
        file.and_then(|mut file| file.write_all(markdown::report(&outcome).as_bytes()))
            .with_context(|| format!("cannot add the summary to {}", path.display()))?;
    }
    match &outcome.failure {
        _ if *json => _ = terminal::print_json(&outcome.json())?,
        Some(failure) => terminal::say(format_args!("not verified: {failure}")),
        None => terminal::print_lines(&outcome.lines())?,
    }
    Ok(outcome.failure.is_some().into())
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
