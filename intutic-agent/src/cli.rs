//! The command line, as given.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use intutic_evidence::Grade;
use intutic_policy::Kind;
use intutic_policy::budget::Usd;
use intutic_policy::egress::Rule;

use crate::{RUN_FAILED, WRONG_CALL};

const NAME_BYTES: usize = 128;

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
    /// Inside a sandbox, run a command as a child node of the agent's graph
    Exec(ExecArguments),
    /// List the live runs, and what has been spent today
    Status(StatusArguments),
    /// Refuse every later request of a run, or of all the runs in a graph
    Kill(KillArguments),
    /// Check a run's evidence: its signature, its log and its grade
    Verify(VerifyArguments),
    /// Report the faults of the policy, the SOPs and the WASM rules, and what in them does nothing
    Check(CheckArguments),
    /// Try the policy, the SOPs and the WASM rules on a recorded run, and print what would have fired
    Replay(ReplayArguments),
    /// Say what a detector, a refusal code or a rule means, and how to tune it
    Explain {
        /// With none, list them all
        id: Option<String>,
    },
    /// List the pinned tool definitions, show how they changed, or clear them
    Pins(PinsArguments),
    /// Learn from this workspace's past sessions which tool usually follows which
    Fit {
        /// Go back to the built-in scores
        #[arg(long)]
        clear: bool,
    },
    /// Print the public key as PEM, making the pair on first use
    Key,
    /// The part of `run` that needs root
    #[command(hide = true)]
    Supervise { socket: String },
    /// The part of `exec` that stays above its command, and says in its arguments which node that is
    #[command(hide = true, name = crate::lineage::MARK)]
    ExecNode {
        launch: String,
        #[arg(required = true, last = true)]
        command: Vec<OsString>,
    },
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
    /// Join the other runs that name this graph: they share findings, ordering rules and a budget
    #[arg(long, value_name = "ID", value_parser = name)]
    pub(crate) graph: Option<String>,
    /// Refuse model requests once the run, or its graph, has spent this many US dollars
    #[arg(long, value_name = "USD", allow_negative_numbers = true)]
    pub(crate) budget: Option<Usd>,
    /// Refuse model requests once the run, or its graph, has had this many turns
    #[arg(long, value_name = "N")]
    pub(crate) max_turns: Option<u64>,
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
pub(crate) struct ExecArguments {
    /// Apply this role's SOPs to the node as well. They can only add rules
    #[arg(long, value_parser = role)]
    pub(crate) role: Option<String>,
    /// What the node is for: splitter, worker, code or gate
    #[arg(long)]
    pub(crate) kind: Option<Kind>,
    /// The node's id [default: its role, and a random ending]
    #[arg(long, value_name = "ID", value_parser = name)]
    pub(crate) name: Option<String>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub(crate) command: Vec<OsString>,
}

#[derive(Args)]
pub(crate) struct StatusArguments {
    /// Look in the Valkey that this policy file names, and show its daily cap
    #[arg(long, value_name = "FILE")]
    pub(crate) policy: Option<PathBuf>,
    /// Print the result as a JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct KillArguments {
    /// A session or a graph, as `intutic status` lists it
    pub(crate) id: String,
    /// Also reach the runs on other machines, through the Valkey that this policy file names
    #[arg(long, value_name = "FILE")]
    pub(crate) policy: Option<PathBuf>,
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
    /// This workspace's pins in the Valkey that this policy file names
    #[arg(long, value_name = "FILE", conflicts_with = "all")]
    pub(crate) policy: Option<PathBuf>,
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

/// Of a graph, a node or a namespace. It becomes part of a key in the store, between colons.
pub(crate) fn name(text: &str) -> Result<String, &'static str> {
    let is_plain =
        text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./@".contains(&byte));
    let fits = is_plain && (1..=NAME_BYTES).contains(&text.len());
    fits.then(|| text.to_owned()).ok_or("write 1 to 128 letters, digits and any of - _ . / @")
}

fn role(text: &str) -> Result<String, &'static str> {
    let fits = (1..=NAME_BYTES).contains(&text.trim().len());
    fits.then(|| text.trim().to_owned()).ok_or("write a role of 1 to 128 bytes")
}

impl Cli {
    /// On help or a wrong call, prints it and gives the exit status. That of `run` and `exec` is
    /// 125, so that it is never taken for the command's own.
    pub(crate) fn read() -> Result<Command, u8> {
        Self::try_parse().map(|cli| cli.command).map_err(|error| {
            let _ = error.print();
            match std::env::args_os().nth(1) {
                _ if !error.use_stderr() => 0,
                Some(subcommand) if subcommand == "run" || subcommand == "exec" => RUN_FAILED,
                _ => WRONG_CALL,
            }
        })
    }
}
