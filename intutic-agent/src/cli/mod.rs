//! The command line, as given.

mod audit;
mod run;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{Args, Parser, Subcommand, ValueEnum};
use intutic_evidence::Grade;
use intutic_policy::egress::Rule;
use intutic_policy::{Autonomy, Kind};

pub(crate) use self::audit::*;
pub(crate) use self::run::RunArguments;
use crate::fail_on::Class;
use crate::{RUN_FAILED, WRONG_CALL, terminal, units};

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
    Run(Box<RunArguments>),
    /// Write a first policy and SOP, with the package and git hosts that this project uses
    Init,
    /// Let this project's policy permit what it says, until the file changes
    Trust(TrustArguments),
    /// Open a host for a live run, on the record
    Allow(AllowArguments),
    /// Print the tightest egress rules that would have let past sessions through
    Suggest(SuggestArguments),
    /// Check that this machine can run a sandbox, and name each cure
    Doctor {
        /// Print the result as a JSON object
        #[arg(long)]
        json: bool,
    },
    /// Inside a sandbox, run a command as a child node of the agent's graph
    Exec(ExecArguments),
    /// List the live runs, and what has been spent today
    Status(StatusArguments),
    /// Refuse every later request of a run, or of all the runs in a graph
    Kill(KillArguments),
    /// List the actions that wait for a person, or show one whole
    Approvals(ApprovalsArguments),
    /// Let a held action pass, once
    Approve(AnswerArguments),
    /// Refuse a held action
    Deny(AnswerArguments),
    /// List the recorded sessions, newest first
    Sessions(SessionsArguments),
    /// Print a session's timeline, from model turn to tool call to process to connection
    Show(ShowArguments),
    /// Print what a session does, as it does it
    Tail(ShowArguments),
    /// Print this workspace's trail of decisions, approvals and policy changes
    Audit(AuditArguments),
    /// Find cited passages in the SOPs, the session logs and the tracked files
    Search(SearchArguments),
    /// Serve the audit and approvals page on localhost, behind a token
    Console(ConsoleArguments),
    /// Write a session as one self-contained HTML file
    Report(ReportArguments),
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
    Key(KeyArguments),
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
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
pub(crate) struct TrustArguments {
    /// Take that back
    #[arg(long)]
    pub(crate) revoke: bool,
    /// List every policy that is trusted
    #[arg(long, conflicts_with = "revoke")]
    pub(crate) list: bool,
    /// Print the list as a JSON object
    #[arg(long, requires = "list")]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct AllowArguments {
    /// As `run --allow` takes them
    #[arg(required = true, value_name = "RULE")]
    pub(crate) rules: Vec<Rule>,
    /// As `intutic status` lists it [default: this workspace's live run]
    #[arg(long, value_name = "ID", value_parser = name)]
    pub(crate) session: Option<String>,
}

#[derive(Args)]
pub(crate) struct SuggestArguments {
    /// Sessions' ids, or their --out folders [default: all of this workspace's]
    #[arg(value_name = "SESSION")]
    pub(crate) sessions: Vec<PathBuf>,
    /// Name whole hosts, with no methods or paths
    #[arg(long)]
    pub(crate) hosts: bool,
    /// Leave out what this policy file allows already
    #[arg(long, value_name = "FILE")]
    pub(crate) policy: Option<PathBuf>,
    /// Print the result as a JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct KeyArguments {
    /// That of this private key [default: $INTUTIC_SIGNING_KEY, or the state folder's]
    #[arg(long, value_name = "FILE")]
    pub(crate) signing_key: Option<PathBuf>,
    /// Print a new private key instead, for a CI secret, and store nothing
    #[arg(long, conflicts_with = "signing_key")]
    pub(crate) new: bool,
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
    /// The public key that must have signed, as `intutic key` prints it. Of several, any will do
    #[arg(long, value_name = "PUBLIC.pem", required = true)]
    pub(crate) key: Vec<PathBuf>,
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
    /// The run must have used exactly this policy file, or all of this .intutic folder
    #[arg(long, value_name = "FILE")]
    pub(crate) policy: Vec<PathBuf>,
    /// The run must have ended within this time, such as 2h
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    pub(crate) max_age: Option<Duration>,
    /// The run must have reached no other host, not even a model provider's
    #[arg(long, value_name = "HOST", value_delimiter = ',', value_parser = whole_host)]
    pub(crate) allow_only: Vec<Rule>,
    /// The run must have no such finding: withheld, refused, egress, dlp, config, any, a category or a detector
    #[arg(long, value_name = "CLASS", value_delimiter = ',')]
    pub(crate) fail_on: Vec<Class>,
    /// Add the result to this file, as Markdown [default: $GITHUB_STEP_SUMMARY]
    #[arg(long, value_name = "FILE")]
    pub(crate) summary: Option<PathBuf>,
    /// Print the result as a JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct CheckArguments {
    /// Take this policy file too, as `run --policy` would
    #[arg(long, value_name = "FILE")]
    pub(crate) policy: Option<PathBuf>,
    /// Take this mode of the command gate, as `run --autonomy` would
    #[arg(long, value_name = "MODE")]
    pub(crate) autonomy: Option<Autonomy>,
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
    /// Print them as a JSON object
    #[arg(long)]
    pub(crate) json: bool,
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

fn object_id(text: &str) -> Result<String, &'static str> {
    let id = text.trim().to_ascii_lowercase();
    let fits = (7..=64).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    fits.then_some(id).ok_or("write at least 7 digits of its id, as `git rev-parse` prints it")
}

fn whole_host(text: &str) -> Result<Rule, String> {
    let rule = text.parse::<Rule>().map_err(|error| error.to_string())?;
    (!rule.is_scoped()).then_some(rule).ok_or("name a host, with no method or path".to_owned())
}

/// The cause and any tip, without the usage.
fn in_one_line(error: &clap::Error, subcommand: Option<&str>) -> String {
    let text = error.render().to_string();
    let is_cause = |part: &&str| !part.starts_with("Usage:") && !part.starts_with("For more");
    let parts = text.trim_start_matches("error: ").split("\n\n").filter(is_cause);
    let parts = parts.map(|part| Vec::from_iter(part.split_whitespace()).join(" "));
    let is_known =
        |name: &&str| <Cli as clap::CommandFactory>::command().find_subcommand(name).is_some();
    let help =
        subcommand.filter(is_known).map_or("--help".to_owned(), |name| format!("{name} --help"));
    Vec::from_iter(parts.chain([format!("see `intutic {help}`")])).join("; ")
}

impl Cli {
    /// On help or a wrong call, prints it and gives the exit status. That of `run` and `exec` is
    /// 125, so that it is never taken for the command's own.
    pub(crate) fn read() -> Result<Command, u8> {
        Self::try_parse().map(|cli| cli.command).map_err(|error| {
            let subcommand = std::env::args_os().nth(1).and_then(|word| word.into_string().ok());
            match error.kind() {
                ErrorKind::DisplayHelp
                | ErrorKind::DisplayVersion
                | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => drop(error.print()),
                _ => terminal::say(in_one_line(&error, subcommand.as_deref())),
            }
            match subcommand.as_deref() {
                _ if !error.use_stderr() => 0,
                Some("run" | "exec") => RUN_FAILED,
                _ => WRONG_CALL,
            }
        })
    }
}
