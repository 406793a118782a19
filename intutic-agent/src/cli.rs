//! The command line, as given.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use intutic_evidence::Grade;
use intutic_policy::egress::Rule;

use crate::{RUN_FAILED, WRONG_CALL};

/// Runs an AI agent in a sandbox whose only way out is an inspecting proxy, and signs the evidence.
#[derive(Parser)]
#[command(name = "intutic", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run a command in the sandbox, and leave signed evidence of its traffic
    Run(RunArguments),
    /// Check a run's evidence: its signature, its log and its grade
    Verify(VerifyArguments),
    /// Report the faults of the policy and the SOPs, and the rules in them that do nothing
    Check(CheckArguments),
    /// Try the policy and the SOPs on a recorded run, and print what would have fired
    Replay(ReplayArguments),
    /// Say what a detector, a refusal code or a rule means, and how to tune it
    Explain {
        /// With none, list them all
        id: Option<String>,
    },
    /// List the pinned tool definitions, show how they changed, or clear them
    Pins(PinsArguments),
    /// Print the public key as PEM, making the pair on first use
    Key,
    /// The part of `run` that needs root
    #[command(hide = true)]
    Supervise { socket: String },
}

#[derive(Args)]
pub(crate) struct RunArguments {
    /// Allow a host, *.suffix, address or CIDR, with an optional :port (by default 80 and 443)
    #[arg(long, value_name = "RULE")]
    pub(crate) allow: Vec<Rule>,
    /// Allow and record every public host
    #[arg(long)]
    pub(crate) monitor: bool,
    /// Apply this policy file whole, including what it allows
    #[arg(long, value_name = "FILE")]
    pub(crate) policy: Option<PathBuf>,
    /// Apply this role's SOPs as well as those for everyone
    #[arg(long)]
    pub(crate) role: Option<String>,
    /// Write the evidence here [default: $INTUTIC_HOME/sessions/<id>]
    #[arg(long, value_name = "DIR")]
    pub(crate) out: Option<PathBuf>,
    /// Exit 125 if the run's grade is lower: inspected, proxy-only or degraded
    #[arg(long, value_name = "GRADE")]
    pub(crate) require: Option<Grade>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub(crate) command: Vec<OsString>,
}

#[derive(Args)]
pub(crate) struct VerifyArguments {
    /// The folder with events.jsonl and attestation.json
    #[arg(value_name = "DIR")]
    pub(crate) folder: PathBuf,
    /// The public key that must have signed, as `intutic key` prints it
    #[arg(long, value_name = "PUBLIC.pem")]
    pub(crate) key: PathBuf,
    /// The lowest grade to accept: inspected, proxy-only or degraded
    #[arg(long, value_name = "GRADE", default_value_t = Grade::ProxyOnly)]
    pub(crate) require: Grade,
    /// Accept a run that was made with --monitor
    #[arg(long)]
    pub(crate) accept_monitor: bool,
    /// Print the result as a JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct CheckArguments {
    /// Take this policy file too, as `run --policy` would
    #[arg(long, value_name = "FILE")]
    pub(crate) policy: Option<PathBuf>,
    /// Take this role's SOPs as well as those for everyone
    #[arg(long)]
    pub(crate) role: Option<String>,
    /// Print the result as a JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct ReplayArguments {
    /// A Claude Code or Codex transcript, or runs in the corpus's format; gzipped if it ends in .gz
    pub(crate) file: PathBuf,
    #[command(flatten)]
    pub(crate) rules: CheckArguments,
}

#[derive(Args)]
pub(crate) struct PinsArguments {
    #[arg(value_enum, default_value_t = PinsVerb::List)]
    pub(crate) verb: PinsVerb,
    /// Only the tool of this name
    pub(crate) tool: Option<String>,
    /// Only this harness's tools
    #[arg(long)]
    pub(crate) harness: Option<String>,
    /// Those of every workspace, and not only of this one
    #[arg(long)]
    pub(crate) all: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum PinsVerb {
    /// Each pin, and whether its tool has changed
    List,
    /// How the changed tools differ from their pins
    Show,
    /// Forget the pins, so that the next definitions are accepted
    Clear,
}

impl Cli {
    /// On help or a wrong call, prints it and gives the exit status. That of `run` is 125, so
    /// that it is never taken for the command's own.
    pub(crate) fn read() -> Result<Command, u8> {
        Self::try_parse().map(|cli| cli.command).map_err(|error| {
            let _ = error.print();
            match std::env::args_os().nth(1) {
                _ if !error.use_stderr() => 0,
                Some(subcommand) if subcommand == "run" => RUN_FAILED,
                _ => WRONG_CALL,
            }
        })
    }
}
