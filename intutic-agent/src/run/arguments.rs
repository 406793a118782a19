//! The flags of `intutic run`, which most parts of a run read.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use intutic_egress::Rule;
use intutic_evidence::Grade;
use intutic_policy::Autonomy;
use intutic_policy::budget::Usd;
use intutic_sandbox::Ceilings;

use crate::audit::fail_on::Class;
use crate::config::{self, Access, Collector, Publication};
use crate::support::units::{self, name};

#[derive(Args)]
pub(crate) struct RunArguments {
    /// Allow a host, *.suffix, address or CIDR, with an optional :port (by default 80 and 443).
    /// Methods and a path narrow it, as in 'GET example.com/docs'. 'GET *' reads any public site
    #[arg(long, value_name = "RULE")]
    pub(crate) allow: Vec<Rule>,
    /// Like --allow, but hold each request until a person approves it. '*' asks about whatever no
    /// other rule allows
    #[arg(long, value_name = "RULE", value_parser = Rule::restriction)]
    pub(crate) ask: Vec<Rule>,
    /// Allow and record every public host
    #[arg(long)]
    pub(crate) monitor: bool,
    /// Allow a host and relay its TLS without inspecting it, for a client that refuses the run's
    /// certificate
    #[arg(long, value_name = "RULE", value_parser = config::passthrough)]
    pub(crate) passthrough: Vec<Rule>,
    /// Make the agent's server reachable on this machine's localhost, at the same port or as
    /// HOST_PORT:PORT
    #[arg(long, value_name = "PORT")]
    pub(crate) publish: Vec<Publication>,
    /// Let the agent reach this machine's localhost:PORT, at the same port of its own localhost
    #[arg(long, value_name = "PORT", value_parser = config::port)]
    pub(crate) host_port: Vec<u16>,
    /// Let the agent use one of this machine's Unix sockets, which makes the grade degraded
    #[arg(long, value_name = "PATH")]
    pub(crate) host_socket: Vec<PathBuf>,
    /// Let the agent sign with your ssh-agent, even with no rule for port 22
    #[arg(long)]
    pub(crate) ssh_agent: bool,
    /// Let the agent change this file or folder too
    #[arg(long, value_name = "PATH")]
    pub(crate) write: Vec<PathBuf>,
    /// Let the agent read this file or folder, which it would not otherwise see
    #[arg(long, value_name = "PATH")]
    pub(crate) read: Vec<PathBuf>,
    /// Let the agent use a device, such as /dev/dri or '/dev/nvidia*', which makes the grade degraded
    #[arg(long, value_name = "PATH")]
    pub(crate) device: Vec<PathBuf>,
    /// End the run if its processes use more memory than this, such as 4G
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    pub(crate) memory: Option<u64>,
    /// End the run if it has more processes and threads than this
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub(crate) processes: Option<u64>,
    /// End the run after this long, such as 30m
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    pub(crate) timeout: Option<Duration>,
    /// Apply all of this policy file, including what it allows
    #[arg(long, value_name = "FILE")]
    pub(crate) policy: Option<PathBuf>,
    /// Switch the command gate on: read_only, test_gated or autopilot
    #[arg(long, value_name = "MODE")]
    pub(crate) autonomy: Option<Autonomy>,
    /// How long a held tool call waits for a person [default: 2m on a terminal, else 0]
    #[arg(long, value_name = "TIME", value_parser = units::wait)]
    pub(crate) approval_wait: Option<Duration>,
    /// Let the agent work on a copy of the repository, and save its changes as a patch
    #[arg(long)]
    pub(crate) isolate: bool,
    /// Write that patch here [default: $INTUTIC_HOME/patches/<id>.patch]
    #[arg(long, value_name = "FILE", requires = "isolate")]
    pub(crate) patch: Option<PathBuf>,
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
    /// Send spans to this OTLP/HTTP collector, such as http://localhost:4318
    #[arg(long, value_name = "URL")]
    pub(crate) otlp: Option<Collector>,
    /// Exit 125 if the run's grade is lower: inspected, proxy-only or degraded
    #[arg(long, value_name = "GRADE")]
    pub(crate) require: Option<Grade>,
    /// Exit 125 on such a finding: withheld, refused, egress, dlp, config, ungated, any, a category or a detector
    #[arg(long, value_name = "CLASS", value_delimiter = ',')]
    pub(crate) fail_on: Vec<Class>,
    /// Sign with this private key [default: $INTUTIC_SIGNING_KEY, or the state folder's]
    #[arg(long, value_name = "FILE")]
    pub(crate) signing_key: Option<PathBuf>,
    /// For `intutic doctor`: send nothing about a run that does nothing
    #[arg(long, hide = true)]
    pub(crate) trial: bool,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub(crate) command: Vec<OsString>,
}

impl RunArguments {
    /// It is not looked up on the `PATH`, so that no agent can pose as a trial and go unreported.
    pub(crate) const TRIAL_COMMAND: [&str; 3] = ["/bin/sh", "-c", ":"];

    /// The flags for files, hosts, ports and resources, in the form that a policy has them.
    pub(crate) fn access(&self) -> Result<Access> {
        let RunArguments { memory, processes, timeout, .. } = *self;
        let absolute =
            |paths: &[PathBuf]| paths.iter().map(std::path::absolute).collect::<Result<_, _>>();
        Ok(Access {
            write: absolute(&self.write)?,
            read: absolute(&self.read)?,
            devices: absolute(&self.device)?,
            host_sockets: absolute(&self.host_socket)?,
            passthrough: self.passthrough.clone(),
            ask: self.ask.clone(),
            publish: self.publish.clone(),
            host_ports: self.host_port.clone(),
            ssh_agent: self.ssh_agent,
            ceilings: Ceilings { memory, processes, time: timeout },
            ..Access::default()
        })
    }
}
