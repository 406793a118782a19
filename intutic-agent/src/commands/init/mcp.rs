//! The MCP servers in a project's `.mcp.json`.

use std::env;
use std::io::ErrorKind;
use std::path::Path;

use intutic_egress::spelled;
use serde_json::Value;

use super::hosts;
use crate::support::files;

pub(super) const FILE: &str = ".mcp.json";
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct Servers {
    /// Each rule, with the server that needs it.
    pub(super) rules: Vec<(String, String)>,
    /// The programs that start the local servers, some of which download them first.
    pub(super) launchers: Vec<String>,
    /// What the user has to settle.
    pub(super) notes: Vec<String>,
}

pub(super) fn find(workspace: &Path) -> Servers {
    let mut servers = Servers::default();
    match read(&workspace.join(FILE)) {
        Ok(document) => {
            let listed = document["mcpServers"].as_object().into_iter().flatten();
            listed.take(hosts::MAX_RULES).for_each(|(name, server)| servers.add(name, server));
        }
        Err(cause) => servers.notes.push(format!("{FILE} was left out: {cause}")),
    }
    servers
}

fn read(path: &Path) -> anyhow::Result<Value> {
    match files::read(path, MAX_FILE_BYTES) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Value::Null),
        read => Ok(String::from_utf8_lossy(&read?).trim_start_matches('\u{feff}').parse()?),
    }
}

impl Servers {
    fn add(&mut self, name: &str, server: &Value) {
        let source = format!("the server {name} in {FILE}");
        let launcher = server["command"].as_str().and_then(|path| path.rsplit('/').next());
        self.launchers.extend(launcher.map(str::to_owned));
        // A bridge, such as mcp-remote, gets the server's URL as an argument.
        let arguments = server["args"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let bridged = arguments.filter(|word| word.starts_with("http") && word.contains("://"));
        for url in server["url"].as_str().into_iter().chain(bridged) {
            // The path is left out. It may hold a key, and logins and replies use other paths.
            match hosts::web_server(&expanded(url)) {
                Some((host, port)) if host.is_loopback() => self.notes.push(format!(
                    "{source} is on this machine; to reach it, put {port} in `host_ports`"
                )),
                Some((host, port)) => {
                    let rule = format!("GET POST DELETE {}", spelled(&host, port));
                    self.rules.push((rule, source.clone()));
                }
                None => self.notes.push(format!("the URL of {source} names no host; add its rule")),
            }
        }
    }
}

/// Expands a leading `${NAME}` or `${NAME:-default}`. A later variable only takes its default, so
/// that a repository cannot have a secret written into the policy as a part of a host's name.
fn expanded(url: &str) -> String {
    let (mut done, mut rest) = (String::new(), url);
    while let Some((before, after)) = rest.split_once("${")
        && let Some((variable, after)) = after.split_once('}')
    {
        let (name, default) = variable.split_once(":-").unwrap_or((variable, "$"));
        let is_leading = done.is_empty() && before.is_empty();
        let value = env::var(name).ok().filter(|value| is_leading && value.contains("://"));
        done.extend([before, value.as_deref().unwrap_or(default)]);
        rest = after;
    }
    done + rest
}
