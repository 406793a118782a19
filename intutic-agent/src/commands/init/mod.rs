//! `intutic init`.

mod forge;
mod hosts;
mod mcp;
mod registries;

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::config::{replace_saved, this_workspace};
use crate::home::State;
use crate::support::terminal::{self, counted};

const POLICY: &str = include_str!("policy.toml");
const SOP: &str = include_str!("sop.md");

pub(crate) fn init() -> Result<u8> {
    let workspace = this_workspace()?;
    let folder = workspace.join(".intutic");
    ensure!(
        !State::private_folders().contains(&folder),
        "{} is intutic's own state folder; run this in a project",
        folder.display()
    );
    let mut found = hosts::find(&workspace);
    let servers = mcp::find(&workspace);
    let (defaults, notes) = registries::find(&workspace, &servers.launchers);
    for (rule, source) in servers.rules.into_iter().chain(defaults) {
        found.entry(rule).or_insert(source);
    }
    let forge = forge::Needs::find(&workspace);
    forge.add_rules(&mut found);
    let rules = found
        .iter()
        .map(|(rule, source)| format!("    \"{rule}\", # {}\n", terminal::plain(source)));
    let policy = POLICY.replace("{rules}", &String::from_iter(rules));
    let policy = policy.replace("{git}\n", &forge.section());
    ensure!(
        create(&folder.join("policy.toml"), &policy)? || replace_saved(&workspace, &policy)?,
        "{} has a policy.toml already; edit that, or ask `intutic suggest` for more rules",
        folder.display()
    );
    let mut lines =
        vec![format!("wrote .intutic/policy.toml, with {}", counted(found.len() as u64, "rule"))];
    lines.extend(found.iter().map(|(rule, source)| format!("  {rule}  ({source})")));
    lines.extend(servers.notes.into_iter().chain(notes));
    if !folder.join("sops").exists() && create(&folder.join("sops/working-rules.md"), SOP)? {
        lines.push("wrote .intutic/sops/working-rules.md".to_owned());
    }
    lines.push("read them, then run `intutic trust` and `intutic run -- claude`".to_owned());
    terminal::print_lines(&lines)?;
    Ok(0)
}

/// Creates a file. Returns false if it exists already.
fn create(path: &Path, text: &str) -> Result<bool> {
    let file =
        path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create_new(path));
    match file.and_then(|mut file| file.write_all(text.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && path.exists() => Ok(false),
        written => {
            written.map(|()| true).with_context(|| format!("cannot write {}", path.display()))
        }
    }
}
