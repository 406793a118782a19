//! The command line. Each subcommand has a file of its own, with its arguments.

mod allow;
mod approvals;
mod approve;
mod audit;
mod check;
mod console;
mod countersign;
mod deny;
mod diff;
mod doctor;
mod exec;
mod explain;
mod fit;
mod init;
mod key;
mod kill;
mod manual;
mod note;
mod pins;
mod replay;
mod report;
mod run;
mod search;
mod sessions;
mod show;
mod status;
mod suggest;
mod tail;
mod trust;
mod undo;
mod upload;
mod verify;

use std::ffi::OsString;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{Parser, Subcommand};

use crate::capture::supervisor;
use crate::delivery;
use crate::run::RunArguments;
use crate::support::{RUN_FAILED, terminal};

/// The exit status for a wrong call, or for a command that could not do its work.
const WRONG_CALL: u8 = 2;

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
    /// Show what a run changed in the workspace, apart from what was uncommitted before it
    Diff(diff::DiffArguments),
    /// Put back the files, the index and the refs that a run changed
    Undo(undo::UndoArguments),
    /// Write a first policy and SOP, with the package and git hosts that this project uses
    Init,
    /// Let this project's policy widen what a run may do, until the file changes
    Trust(trust::TrustArguments),
    /// Allow a host for a live run, or with --save for this project
    Allow(allow::AllowArguments),
    /// Print the tightest egress rules that would have let past sessions through, and rules for reverted files
    Suggest(suggest::SuggestArguments),
    /// Check that this machine can run a sandbox, and say how to fix each problem
    Doctor(doctor::DoctorArguments),
    /// Inside a sandbox, run a command as a child node of the agent's graph
    Exec(exec::ExecArguments),
    /// List the live runs, and what has been spent today
    Status(status::StatusArguments),
    /// Refuse every later request of a run, or of all the runs in a graph
    Kill(kill::KillArguments),
    /// List the actions that wait for approval, or show one in full
    Approvals(approvals::ApprovalsArguments),
    /// Let a held action pass, once or always
    Approve(approve::ApproveArguments),
    /// Refuse a held action, or withdraw an approval that has not been used
    Deny(approve::AnswerArguments),
    /// Sign a held action of someone else's run, where the managed policy asks for a second person
    Countersign(countersign::CountersignArguments),
    /// List the recorded sessions, newest first
    Sessions(sessions::SessionsArguments),
    /// Print a session's timeline, from model turn to tool call to process to connection
    Show(show::ShowArguments),
    /// Print what a session does, as it does it
    #[command(mut_arg("from", |from| from.hide(true)))]
    Tail(show::TimelineArguments),
    /// Print this workspace's trail of decisions, approvals and policy changes
    Audit(audit::AuditArguments),
    /// Find cited passages in the SOPs, the session logs and the tracked files
    Search(search::SearchArguments),
    /// Serve the audit and approvals page on localhost, behind a token
    Console(console::ConsoleArguments),
    /// Write a session as one self-contained HTML file
    Report(report::ReportArguments),
    /// Check a run's evidence: its signature, its log and its grade
    Verify(verify::VerifyArguments),
    /// Print a session's evidence as the text of a git note, which `verify --produced` reads
    Note(note::NoteArguments),
    /// Send the evidence and the webhook messages that wait, and exit 1 if any are left
    Upload(upload::UploadArguments),
    /// Report mistakes in the policy, the SOPs and the WASM rules, and any parts that have no
    /// effect
    Check(check::CheckArguments),
    /// Try the policy, the SOPs and the WASM rules on a recorded run, and print what would have fired
    Replay(replay::ReplayArguments),
    /// Say what a detector, a refusal code or a rule means, and how to tune it
    Explain {
        /// The detector, code or rule [default: list them all]
        id: Option<String>,
    },
    /// List the pinned tool definitions, show how they changed, or clear them
    Pins(pins::PinsArguments),
    /// Learn from this workspace's past sessions which tool usually follows which
    Fit {
        /// Go back to the built-in scores
        #[arg(long)]
        clear: bool,
    },
    /// Print the public key as PEM, making the pair on first use
    Key(key::KeyArguments),
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
    /// The part of `run` that needs root
    #[command(hide = true)]
    Supervise { socket: String },
    /// The part of `run` that sends to an evidence store or a webhook
    #[command(hide = true)]
    Send(delivery::SenderArguments),
    /// The part of `exec` that stays as its command's parent, with the node named in its arguments
    #[command(hide = true, name = intutic_proxy::lineage::MARK)]
    ExecNode {
        launch: String,
        #[arg(required = true, last = true)]
        command: Vec<OsString>,
    },
}

/// Shortens clap's error to one line, with the cause and any tip but without the usage.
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
    /// Parses the command line. For help or a wrong call, it prints the message and gives the exit
    /// status as the error. A wrong call of `run` or `exec` gives 125, so that it is not mistaken
    /// for the command's own status.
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

impl Command {
    /// Runs the subcommand and returns its exit status.
    pub(crate) fn execute(self) -> Result<u8> {
        match self {
            Self::Run(arguments) => run::run(&arguments),
            Self::Diff(arguments) => diff::diff(&arguments),
            Self::Undo(arguments) => undo::undo(&arguments),
            Self::Init => init::init(),
            Self::Trust(arguments) => trust::trust(&arguments),
            Self::Allow(arguments) => allow::allow(&arguments),
            Self::Suggest(arguments) => suggest::suggest(&arguments),
            Self::Doctor(arguments) => doctor::doctor(&arguments),
            Self::Exec(arguments) => exec::exec(&arguments),
            Self::Status(arguments) => status::status(&arguments),
            Self::Kill(arguments) => kill::kill(&arguments),
            Self::Approvals(arguments) => approvals::list(&arguments),
            Self::Approve(arguments) => approve::approve(&arguments),
            Self::Deny(arguments) => deny::deny(&arguments),
            Self::Countersign(arguments) => countersign::countersign(&arguments),
            Self::Sessions(arguments) => sessions::list(&arguments),
            Self::Show(arguments) => show::show(&arguments),
            Self::Tail(arguments) => tail::tail(&arguments),
            Self::Audit(arguments) => audit::print(&arguments),
            Self::Search(arguments) => search::search(&arguments),
            Self::Console(arguments) => console::console(&arguments),
            Self::Report(arguments) => report::report(&arguments),
            Self::Verify(arguments) => verify::verify(arguments),
            Self::Note(arguments) => note::note(&arguments),
            Self::Upload(arguments) => upload::upload(&arguments),
            Self::Check(arguments) => check::check(&arguments),
            Self::Replay(arguments) => replay::replay(&arguments),
            Self::Explain { id } => explain::explain(id.as_deref()),
            Self::Pins(arguments) => pins::pins(&arguments),
            Self::Fit { clear } => fit::fit(clear),
            Self::Key(arguments) => key::key(&arguments),
            Self::Completions { shell } => manual::completions(shell),
            Self::Man => manual::man(),
            Self::Supervise { socket } => supervisor::supervise(&socket),
            Self::Send(arguments) => delivery::send(arguments),
            Self::ExecNode { command, .. } => exec::wait_above(&command),
        }
    }

    /// The exit status for when the subcommand fails with an error.
    pub(crate) fn failure_status(&self) -> u8 {
        match self {
            Self::Run(_) | Self::Exec(_) | Self::ExecNode { .. } | Self::Supervise { .. } => {
                RUN_FAILED
            }
            Self::Key(_) => 1,
            _ => WRONG_CALL,
        }
    }
}
