//! The flags of the commands with which people write and try a policy.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use intutic_policy::Autonomy;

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
