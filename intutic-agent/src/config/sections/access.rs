//! `[egress]`, `[files]`, `[env]`, `[network]` and `[resources]`: what the agent can reach and use.

use std::path::PathBuf;

use intutic_egress::Rule;
use intutic_sandbox::Ceilings;

use super::Section;
use crate::config::access::{Access, Publication, passthrough, path, path_pattern, port};
use crate::config::merge::Merge;
use crate::config::reader::{Field, Reader};
use crate::support::units;

const EGRESS: [&str; 4] = ["allow", "ask", "deny", "passthrough"];
const FILES: [&str; 5] = ["write", "read", "devices", "read_only", "hide"];
const ENV: [&str; 1] = ["deny"];
const NETWORK: [&str; 4] = ["publish", "host_ports", "host_sockets", "ssh_agent"];
const RESOURCES: [&str; 3] = ["memory", "processes", "timeout"];

#[derive(Clone, Default)]
pub(crate) struct EgressSection {
    /// Includes the rules of `ask`, since a trusted file that asks about a host also allows it.
    allow: Vec<Rule>,
    ask: Vec<Rule>,
    deny: Vec<Rule>,
    passthrough: Vec<Rule>,
}

impl Section for EgressSection {
    const KEYS: &[&str] = &EGRESS;

    fn read(reader: &mut Reader<'_>, table: Field<'_>) -> Self {
        let [allow, ask, deny, unread] = reader.table(table, &EGRESS);
        let rule = |text: &str| whole_rule(text)?.parse::<Rule>().map_err(|e| e.to_string());
        let restriction =
            |text: &str| Rule::restriction(whole_rule(text)?).map_err(|e| e.to_string());
        let ask = reader.entries(ask, restriction);
        Self {
            allow: [reader.entries(allow, rule), ask.clone()].concat(),
            ask,
            deny: reader.entries(deny, restriction),
            passthrough: reader.entries(unread, |text| passthrough(whole_rule(text)?)),
        }
    }

    fn merge(&mut self, file: &Self, merge: &mut Merge) {
        let Self { allow, ask, deny, passthrough } = file;
        merge.grants(&mut self.allow, allow, |rule| format!("allow {rule}"));
        merge.restrictions(&mut self.ask, ask);
        merge.restrictions(&mut self.deny, deny);
        merge.grants(&mut self.passthrough, passthrough, |rule| format!("passthrough {rule}"));
    }
}

impl EgressSection {
    pub(crate) fn asks(&self) -> bool {
        !self.ask.is_empty()
    }
}

/// Lists are split at commas, so `GET, POST example.com` would allow a host named `get`.
fn whole_rule(text: &str) -> Result<&str, String> {
    match text.bytes().all(|byte| byte.is_ascii_uppercase()) {
        true => Err("put spaces between a rule's methods, and no comma".to_owned()),
        false => Ok(text),
    }
}

#[derive(Clone, Default)]
pub(crate) struct FilesSection {
    write: Vec<PathBuf>,
    read: Vec<PathBuf>,
    devices: Vec<PathBuf>,
    read_only: Vec<PathBuf>,
    hide: Vec<PathBuf>,
}

impl Section for FilesSection {
    const KEYS: &[&str] = &FILES;

    fn read(reader: &mut Reader<'_>, table: Field<'_>) -> Self {
        let [write, read, devices, read_only, hide] = reader.table(table, &FILES);
        Self {
            write: reader.each(write, path),
            read: reader.each(read, path),
            devices: reader.each(devices, path_pattern),
            read_only: reader.each(read_only, path),
            hide: reader.each(hide, path_pattern),
        }
    }

    fn merge(&mut self, file: &Self, merge: &mut Merge) {
        let Self { write, read, devices, read_only, hide } = file;
        merge.grants(&mut self.read, read, |path| format!("read {}", path.display()));
        merge.grants(&mut self.write, write, |path| format!("write {}", path.display()));
        merge.grants(&mut self.devices, devices, |path| format!("devices {}", path.display()));
        merge.restrictions(&mut self.read_only, read_only);
        merge.restrictions(&mut self.hide, hide);
    }
}

#[derive(Default)]
pub(crate) struct EnvSection {
    deny: Vec<String>,
}

impl Section for EnvSection {
    const KEYS: &[&str] = &ENV;

    fn read(reader: &mut Reader<'_>, table: Field<'_>) -> Self {
        let [deny] = reader.table(table, &ENV);
        Self { deny: reader.entries(deny, variable_pattern) }
    }

    fn merge(&mut self, file: &Self, merge: &mut Merge) {
        let Self { deny } = file;
        merge.restrictions(&mut self.deny, deny);
    }
}

fn variable_pattern(text: &str) -> Result<String, &'static str> {
    match text.contains(|c: char| c.is_whitespace() || "$=[{".contains(c)) {
        true => Err("write a variable's name with no $ and no value; * and ? are wildcards"),
        false => Ok(text.to_owned()),
    }
}

#[derive(Clone, Default)]
pub(crate) struct NetworkSection {
    publish: Vec<Publication>,
    host_ports: Vec<u16>,
    host_sockets: Vec<PathBuf>,
    ssh_agent: bool,
}

impl Section for NetworkSection {
    const KEYS: &[&str] = &NETWORK;

    fn read(reader: &mut Reader<'_>, table: Field<'_>) -> Self {
        let [publish, host_ports, host_sockets, ssh_agent] = reader.table(table, &NETWORK);
        Self {
            publish: reader.each(publish, str::parse),
            host_ports: reader.each(host_ports, port),
            host_sockets: reader.each(host_sockets, path),
            ssh_agent: reader.switch(ssh_agent).unwrap_or_default(),
        }
    }

    fn merge(&mut self, file: &Self, merge: &mut Merge) {
        let Self { publish, host_ports, host_sockets, ssh_agent } = file;
        merge.grants(&mut self.host_ports, host_ports, |port| format!("host_ports {port}"));
        merge.grants(&mut self.host_sockets, host_sockets, |path| {
            format!("host_sockets {}", path.display())
        });
        merge.grants(&mut self.publish, publish, |ports| format!("publish {ports}"));
        merge.granted_switch(&mut self.ssh_agent, *ssh_agent, "ssh_agent true");
    }
}

#[derive(Default)]
pub(crate) struct ResourcesSection(Ceilings);

impl Section for ResourcesSection {
    const KEYS: &[&str] = &RESOURCES;

    fn read(reader: &mut Reader<'_>, table: Field<'_>) -> Self {
        let [memory, processes, timeout] = reader.table(table, &RESOURCES);
        Self(Ceilings {
            memory: reader.one(memory, units::size),
            processes: reader.count(processes).map(|count| count as u64),
            time: reader.one(timeout, units::duration),
        })
    }

    fn merge(&mut self, file: &Self, merge: &mut Merge) {
        let Self(Ceilings { memory, processes, time }) = *file;
        merge.cap(&mut self.0.memory, memory, "memory");
        merge.cap(&mut self.0.processes, processes, "processes");
        merge.cap(&mut self.0.time, time, "timeout");
    }
}

/// Turns the merged sections into the egress rules and the rest of the agent's access.
pub(crate) fn rules_and_access(
    EgressSection { allow, ask, deny, passthrough }: EgressSection,
    FilesSection { write, read, devices, read_only, hide }: FilesSection,
    EnvSection { deny: denied_variables }: EnvSection,
    NetworkSection { publish, host_ports, host_sockets, ssh_agent }: NetworkSection,
    ResourcesSection(ceilings): ResourcesSection,
) -> (Vec<Rule>, Access) {
    let mut access = Access::default();
    // Joining drops a port that two files both publish.
    access.join(Access {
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
    });
    (allow, access)
}

/// The rules and the access that one file gives, as far as a lock concerns them, with its denials.
pub(crate) fn permissions(
    egress: &EgressSection,
    files: &FilesSection,
    network: &NetworkSection,
) -> (Vec<Rule>, Access) {
    let (env, resources) = Default::default();
    rules_and_access(egress.clone(), files.clone(), env, network.clone(), resources)
}
