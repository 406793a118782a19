//! The flags of the commands with which people approve and audit.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use intutic_evidence::Grade;

use crate::audit::timeline::Kind;
use crate::search::Source;
use crate::units;

#[derive(Args)]
pub(crate) struct ApprovalsArguments {
    /// Only this one, with all of its action
    pub(crate) id: Option<String>,
    /// Also those that are answered, and not yet used or expired
    #[arg(long)]
    pub(crate) all: bool,
    /// Print them as a JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct AnswerArguments {
    /// As `intutic approvals` lists it
    pub(crate) id: String,
    /// Say why, for the trail. The agent is told the note of a denial
    #[arg(long, value_name = "TEXT", alias = "reason")]
    pub(crate) note: Option<String>,
    /// Print the result as a JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args, Default)]
pub(crate) struct SessionsArguments {
    /// Only this workspace's
    #[arg(long)]
    pub(crate) here: bool,
    /// Only those that started within this time, such as 7d
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    pub(crate) since: Option<Duration>,
    /// Only those of this grade: inspected, proxy-only or degraded
    #[arg(long, value_name = "GRADE")]
    pub(crate) grade: Option<Grade>,
    /// Only those with a finding, a refusal or a withheld call
    #[arg(long)]
    pub(crate) problems: bool,
    /// List at most this many
    #[arg(long, value_name = "N", default_value_t = 50)]
    pub(crate) limit: usize,
    /// Print them as a JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct Named {
    /// An id, its start or its end, or an --out folder [default: this workspace's latest]
    #[arg(value_name = "SESSION")]
    pub(crate) session: Option<PathBuf>,
    /// Check the signature with this public key [default: the state folder's]
    #[arg(long, value_name = "PUBLIC.pem")]
    pub(crate) key: Vec<PathBuf>,
}

#[derive(Args)]
pub(crate) struct ShowArguments {
    #[command(flatten)]
    pub(crate) named: Named,
    #[command(flatten)]
    pub(crate) filter: RowFilter,
    /// Print JSON: one object for `show`, and one a line for `tail`
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct RowFilter {
    /// Only rows of these kinds
    #[arg(long, value_enum, value_delimiter = ',', alias = "type")]
    pub(crate) kind: Vec<Kind>,
    /// Only rows about this host, or one below it
    #[arg(long)]
    pub(crate) host: Option<String>,
    /// Only this agent's turns, calls and findings
    #[arg(long, value_name = "ID")]
    pub(crate) node: Option<String>,
    /// Only rows with this text, in any letter case
    #[arg(long, value_name = "TEXT")]
    pub(crate) grep: Option<String>,
    /// Only what was found, held, refused or broken
    #[arg(long)]
    pub(crate) problems: bool,
}

#[derive(Args)]
pub(crate) struct AuditArguments {
    #[command(flatten)]
    pub(crate) filter: TrailFilter,
    /// Go on printing as the trail grows
    #[arg(long, short)]
    pub(crate) follow: bool,
    /// Print one JSON object a line
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct TrailFilter {
    /// Only events with this in their name, such as denied or approval_resolved
    #[arg(long, value_name = "TEXT")]
    pub(crate) event: Option<String>,
    /// Only this session's
    #[arg(long, value_name = "ID")]
    pub(crate) session: Option<String>,
    /// Only those within this time, such as 24h
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    pub(crate) since: Option<Duration>,
    /// Only the latest this many
    #[arg(long, value_name = "N", default_value_t = 100)]
    pub(crate) limit: usize,
}

#[derive(Args)]
pub(crate) struct SearchArguments {
    #[arg(required = true, value_name = "WORD")]
    pub(crate) words: Vec<String>,
    /// Only in these
    #[arg(long = "in", value_enum, value_delimiter = ',', value_name = "SOURCE")]
    pub(crate) sources: Vec<Source>,
    /// Give at most this many passages
    #[arg(long, value_name = "N", default_value_t = crate::search::USUAL_LIMIT)]
    pub(crate) limit: usize,
    /// Print the result as a JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct ConsoleArguments {
    /// Listen at this port of 127.0.0.1 [default: any that is free]
    #[arg(long, value_parser = crate::config::port)]
    pub(crate) port: Option<u16>,
    /// Also check signatures with this public key
    #[arg(long, value_name = "PUBLIC.pem")]
    pub(crate) key: Vec<PathBuf>,
    /// Print the address and the token as a JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct ReportArguments {
    #[command(flatten)]
    pub(crate) named: Named,
    /// Write it here, or with - to standard output [default: intutic-<id>.html]
    #[arg(long, short, value_name = "FILE", alias = "output")]
    pub(crate) out: Option<PathBuf>,
}
