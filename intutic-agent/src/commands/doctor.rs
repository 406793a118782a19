//! `intutic doctor`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use intutic_proxy::{Chain, tls};
use intutic_sandbox::Landlock;
use nix::unistd::geteuid;
use serde::Serialize;
use serde_json::json;

use crate::capture;
use crate::config::{Access, Config};
use crate::delivery::{Destination, Outbox};
use crate::home::{Signer, State};
use crate::support::files;
use crate::support::terminal::{self, counted};

const REPORT_VERSION: u32 = 1;

#[derive(Args)]
pub(crate) struct DoctorArguments {
    /// Instead, list the files and the variables that a run in this folder could read
    #[arg(long)]
    pub(crate) exposure: bool,
    /// Assume that the run has this --read flag
    #[arg(long, value_name = "PATH", requires = "exposure")]
    pub(crate) read: Vec<PathBuf>,
    /// Assume that the run has this --write flag
    #[arg(long, value_name = "PATH", requires = "exposure")]
    pub(crate) write: Vec<PathBuf>,
    /// Assume that the run has this --policy flag
    #[arg(long, value_name = "FILE", requires = "exposure")]
    pub(crate) policy: Option<PathBuf>,
    /// Print the result as a JSON object
    #[arg(long)]
    pub(crate) json: bool,
    /// The command of that run, which is not started
    #[arg(last = true, value_name = "COMMAND", requires = "exposure")]
    pub(crate) command: Vec<OsString>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    status: Status,
    /// What was found and, for a problem, how to fix it.
    detail: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// A run works, but lacks a protection or a feature.
    Warn,
    Fail,
}

impl Check {
    fn of(name: &'static str, if_faulty: Status, outcome: Result<String>) -> Self {
        match outcome {
            Ok(detail) => Self { name, status: Status::Ok, detail },
            Err(error) => Self { name, status: if_faulty, detail: format!("{error:#}") },
        }
    }
}

pub(crate) fn doctor(arguments: &DoctorArguments) -> Result<u8> {
    if arguments.exposure { exposure(arguments) } else { check_machine(arguments.json) }
}

fn exposure(arguments: &DoctorArguments) -> Result<u8> {
    let DoctorArguments { policy, read, write, command, json, .. } = arguments;
    let absolute =
        |paths: &[PathBuf]| paths.iter().map(std::path::absolute).collect::<Result<_, _>>();
    let mut config = Config::load(policy.as_deref(), None, None)?;
    config.allow(
        &[],
        Access { read: absolute(read)?, write: absolute(write)?, ..Default::default() },
    )?;
    config.remarks().iter().for_each(terminal::say);
    crate::run::exposure(&config, command, *json)
}

fn check_machine(json: bool) -> Result<u8> {
    let needed = |name, outcome| Check::of(name, Status::Fail, outcome);
    let machine = intutic_sandbox::prerequisites().into_iter();
    let mut checks =
        Vec::from_iter(machine.map(|(name, outcome)| needed(name, outcome.map_err(Into::into))));
    checks.push(needed("root", root()));
    let is_worth_trying = checks.iter().all(|check| check.status == Status::Ok);
    checks.extend([
        Check::of("landlock", Status::Warn, landlock()),
        Check::of("processes", Status::Warn, capture::can_witness_processes()),
        Check::of("git", Status::Warn, git()),
        needed("state", state()),
        needed(
            "certificates",
            tls::upstream_config().map(|_| "the trusted roots can be read".to_owned()),
        ),
        needed("proxy", proxy()),
        needed("policy", policy()),
    ]);
    checks.extend(deliveries());
    checks.extend(is_worth_trying.then(|| needed("sandbox", trial())));
    let is_ready = checks.iter().all(|check| check.status != Status::Fail);
    if json {
        terminal::print_json(
            &json!({"version": REPORT_VERSION, "ready": is_ready, "checks": checks}),
        )?;
    } else {
        terminal::print_lines(&Vec::from_iter(checks.iter().map(
            |Check { name, status, detail }| {
                format!("{:<5} {name:<15} {detail}", ["ok", "warn", "FAIL"][*status as usize])
            },
        )))?;
    }
    Ok((!is_ready).into())
}

fn root() -> Result<String> {
    if geteuid().is_root() {
        intutic_sandbox::check_host()?;
        return Ok("you are root, so the agent will be too; an ordinary user is safer".to_owned());
    }
    let sudo = files::on_path("sudo").next();
    Ok(format!(
        "through {}",
        sudo.context("there is no sudo; install it, or run intutic as root")?.display()
    ))
}

fn landlock() -> Result<String> {
    match Landlock::detect() {
        Landlock::FilesAndSockets => Ok("it guards files and the host's sockets".to_owned()),
        Landlock::Files => {
            Ok("it guards files; the host's sockets are masked, until Linux 7.1".to_owned())
        }
        Landlock::Absent => Err(anyhow!(
            "it is off, so only mounts guard files; add landlock to the kernel's lsm= list"
        )),
    }
}

fn git() -> Result<String> {
    let git = files::on_path("git").next();
    Ok(git
        .context("there is none, so the evidence will have no diff; install git")?
        .display()
        .to_string())
}

fn state() -> Result<String> {
    let state = State::open()?;
    Signer::find(None, &state)?;
    state.folder.pins()?;
    state.shared(None)?;
    Ok(State::private_folders()
        .first()
        .map(|folder| folder.display().to_string())
        .unwrap_or_default())
}

fn proxy() -> Result<String> {
    let Chain { proxies, .. } = Chain::from_environment()?;
    Ok(if proxies.is_empty() {
        "none is set".to_owned()
    } else {
        format!("through {}", proxies.join(", "))
    })
}

fn policy() -> Result<String> {
    let config = Config::load(None, None, None)?;
    let files = counted(config.inputs.len() as u64, "file");
    Ok([files].into_iter().chain(config.notes).collect::<Vec<_>>().join("; "))
}

/// One check for each destination of the policy, and for each other that has something waiting.
fn deliveries() -> Vec<Check> {
    let config = Config::load(None, None, None);
    let mut unchecked = config.map(|own| Destination::all(&own.oversight)).unwrap_or_default();
    let mut outcomes = Vec::new();
    for outbox in State::existing().iter().flat_map(Outbox::all) {
        match outbox.map(|own| (own.backlog(), own.destination)) {
            Ok((None, _)) => {}
            Ok((Some(backlog), destination)) => {
                unchecked.retain(|own| *own != destination);
                let problem = anyhow!("{backlog}; `intutic upload` tries again");
                outcomes.push((destination.key(), Err(problem)));
            }
            Err(error) => outcomes.push(("upload", Err(error))),
        }
    }
    outcomes.extend(unchecked.iter().map(|to| {
        let checked = to.check().with_context(|| format!("nothing can be sent to {to}"));
        (to.key(), checked.map(|()| format!("nothing waits for {to}")))
    }));
    outcomes.into_iter().map(|(name, outcome)| Check::of(name, Status::Warn, outcome)).collect()
}

/// Makes a real run, since nothing else shows whether sudo grants root and whether the kernel
/// accepts the eBPF programs.
fn trial() -> Result<String> {
    let scratch = tempfile::tempdir()?;
    let [home, workspace] = ["home", "workspace"].map(|name| scratch.path().join(name));
    [&home, &workspace].into_iter().try_for_each(std::fs::create_dir)?;
    let mut run = Command::new(std::env::current_exe()?);
    run.args(["run", "--trial", "--require", "inspected", "--"]);
    run.args(crate::run::RunArguments::TRIAL_COMMAND).current_dir(&workspace);
    run.env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("HOME", Path::new(&home));
    let output = run.stdin(Stdio::null()).output().context("cannot start a trial run")?;
    let said = String::from_utf8_lossy(&output.stderr);
    let cause = said.lines().last().unwrap_or_default().trim_start_matches("intutic: ");
    ensure!(output.status.success(), "{cause}");
    Ok("a trial run was graded inspected".to_owned())
}
