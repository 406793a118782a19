//! What the agent can reach and use, as given by the policy files or by flags.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use intutic_common::{DNS_PORT, MAX_HOST_PORTS};
use intutic_egress::Rule;
use intutic_sandbox::Ceilings;

use crate::support::wildcard;

type Listing = BTreeMap<&'static str, Vec<String>>;

/// A relative path starts at the workspace's root.
#[derive(Clone, Default)]
pub(crate) struct Access {
    pub(crate) write: Vec<PathBuf>,
    pub(crate) read: Vec<PathBuf>,
    /// Paths with [`wildcard`]s.
    pub(crate) devices: Vec<PathBuf>,
    pub(crate) passthrough: Vec<Rule>,
    pub(crate) publish: Vec<Publication>,
    pub(crate) host_ports: Vec<u16>,
    pub(crate) host_sockets: Vec<PathBuf>,
    pub(crate) ssh_agent: bool,
    // The fields above permit something, and those below restrict.
    pub(crate) ask: Vec<Rule>,
    pub(crate) deny: Vec<Rule>,
    pub(crate) read_only: Vec<PathBuf>,
    /// Paths with [`wildcard`]s.
    pub(crate) hide: Vec<PathBuf>,
    /// Names with [`wildcard`]s.
    pub(crate) denied_variables: Vec<String>,
    pub(crate) ceilings: Ceilings,
}

/// A port of the agent's that is opened on the host. It is written `PORT` or `HOST_PORT:PORT`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Publication {
    pub(crate) host: u16,
    pub(crate) agent: u16,
}

impl Access {
    /// Adds all of `other`'s permissions and restrictions.
    pub(crate) fn join(&mut self, other: Self) {
        let Self {
            write,
            read,
            devices,
            passthrough,
            publish,
            host_ports,
            host_sockets,
            ssh_agent,
            ask,
            deny,
            read_only,
            hide,
            denied_variables,
            ceilings,
        } = other;
        self.write.extend(write);
        self.read.extend(read);
        self.devices.extend(devices);
        self.passthrough.extend(passthrough);
        // A port can be listened on only once.
        for ports in publish {
            if !self.publish.contains(&ports) {
                self.publish.push(ports);
            }
        }
        self.host_ports.extend(host_ports);
        self.host_sockets.extend(host_sockets);
        self.ssh_agent |= ssh_agent;
        self.ask.extend(ask);
        self.deny.extend(deny);
        self.read_only.extend(read_only);
        self.hide.extend(hide);
        self.denied_variables.extend(denied_variables);
        self.ceilings.tighten(ceilings);
    }

    pub(crate) fn denies_variable(&self, name: &OsStr) -> bool {
        self.denied_variables.iter().any(|pattern| wildcard::matches_name(pattern, name))
    }

    /// Why the ports cannot all be granted, if they cannot.
    pub(crate) fn port_conflict(&self) -> Option<String> {
        if self.host_ports.len() > MAX_HOST_PORTS as usize {
            return Some(format!("a run can have {MAX_HOST_PORTS} host ports; grant fewer"));
        }
        let mut published = self.publish.iter().flat_map(|ports| [ports.host, ports.agent]);
        let port = published.find(|port| self.host_ports.contains(port))?;
        Some(format!("port {port} is both published and a host port; give one of them another"))
    }

    /// Every setting that is in use, under its key in the evidence.
    pub(crate) fn listed(&self) -> Listing {
        let (mut permissions, mut restrictions) = self.permissions_and_restrictions();
        permissions.append(&mut restrictions);
        permissions
    }

    /// Each setting that permits something, as its key followed by its value.
    pub(crate) fn widened(&self) -> Vec<String> {
        let (permissions, _) = self.permissions_and_restrictions();
        (permissions.into_iter())
            .flat_map(|(key, values)| values.into_iter().map(move |value| format!("{key} {value}")))
            .collect()
    }

    fn permissions_and_restrictions(&self) -> (Listing, Listing) {
        fn texts<T: ToString>(items: impl IntoIterator<Item = T>) -> Vec<String> {
            items.into_iter().map(|item| item.to_string()).collect()
        }
        let paths = |paths: &[PathBuf]| texts(paths.iter().map(|path| path.display()));
        let Self {
            write,
            read,
            devices,
            passthrough,
            publish,
            host_ports,
            host_sockets,
            ssh_agent,
            ask,
            deny,
            read_only,
            hide,
            denied_variables,
            ceilings: Ceilings { memory, processes, time },
        } = self;
        let mut permissions = Listing::from([
            ("write", paths(write)),
            ("read", paths(read)),
            ("devices", paths(devices)),
            ("passthrough", texts(passthrough)),
            ("publish", texts(publish)),
            ("host_ports", texts(host_ports)),
            ("host_sockets", paths(host_sockets)),
            ("ssh_agent", texts(ssh_agent.then_some(true))),
        ]);
        let mut restrictions = Listing::from([
            ("ask", texts(ask)),
            ("deny", texts(deny)),
            ("read_only", paths(read_only)),
            ("hide", paths(hide)),
            ("env_deny", denied_variables.clone()),
            ("memory", texts(memory)),
            ("processes", texts(processes)),
            ("timeout", texts(time.map(|time| format!("{}s", time.as_secs())))),
        ]);
        permissions.retain(|_, values| !values.is_empty());
        restrictions.retain(|_, values| !values.is_empty());
        (permissions, restrictions)
    }
}

pub(crate) fn path(text: &str) -> Result<PathBuf, &'static str> {
    match text.contains('*') {
        true => Err("write one whole path; only `hide` and `devices` take a wildcard"),
        false => path_pattern(text),
    }
}

/// A path that may have wildcards. A leading `~` is replaced by the home folder.
pub(super) fn path_pattern(text: &str) -> Result<PathBuf, &'static str> {
    let path = Path::new(text.trim());
    match path.strip_prefix("~") {
        _ if text.trim().is_empty() => Err("write a path"),
        _ if text.contains(['$', '\\']) => {
            Err("write a path with forward slashes, and with no variable but ~")
        }
        _ if text.contains('*') && text.contains(['[', '{']) => {
            Err("the wildcards are *, ? and **; write each choice as a pattern of its own")
        }
        Ok(rest) => Ok(std::env::home_dir().ok_or("there is no home folder; set HOME")?.join(rest)),
        Err(_) => Ok(path.to_owned()),
    }
}

pub(crate) fn port(text: &str) -> Result<u16, &'static str> {
    match text.trim().parse() {
        Ok(DNS_PORT) => Err("port 53 is DNS, which intutic answers itself"),
        Ok(port @ 1..) => Ok(port),
        _ => Err("write a port from 1 to 65535"),
    }
}

/// A rule for traffic that is relayed without being decrypted.
pub(crate) fn passthrough(text: &str) -> Result<Rule, String> {
    match text.parse::<Rule>() {
        Ok(rule) if rule.is_scoped() => {
            Err("what is not read cannot be limited to a method or a path; name only the host"
                .into())
        }
        rule => rule.map_err(|error| error.to_string()),
    }
}

impl FromStr for Publication {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, agent) = text.split_once(':').unwrap_or((text, text));
        Ok(Self { host: port(host)?, agent: port(agent)? })
    }
}

impl fmt::Display for Publication {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { host, agent } if host == agent => write!(f, "{agent}"),
            Self { host, agent } => write!(f, "{host}:{agent}"),
        }
    }
}
