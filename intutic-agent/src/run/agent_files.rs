//! The files that instruct an agent or make it run something. It can change them, on the record.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use intutic_evidence::event::Digests;
use serde_json::Value;

use crate::{digest, files};

const MAX_FILE_BYTES: u64 = 16 << 20;

const OF_A_PROJECT: [&str; 18] = [
    "AGENTS.md",
    "AGENTS.override.md",
    "CLAUDE.md",
    "CLAUDE.local.md",
    "GEMINI.md",
    ".mcp.json",
    ".agents/skills",
    ".cursorrules",
    ".cursor/rules",
    ".cursor/mcp.json",
    ".github/copilot-instructions.md",
    ".aider.conf.yml",
    "opencode.json",
    ".vscode/tasks.json",
    ".envrc",
    ".pre-commit-config.yaml",
    "lefthook.yml",
    ".intutic",
];

/// Each agent's folder, in a project or the home folder; the variable that moves the latter; and
/// what of it matters.
const OF_AN_AGENT: [(&str, &str, &[&str]); 3] = [
    (
        ".claude",
        "CLAUDE_CONFIG_DIR",
        &[
            "CLAUDE.md",
            "settings.json",
            "settings.local.json",
            "agents",
            "commands",
            "hooks",
            "rules",
            "skills",
            "plugins/installed_plugins.json",
        ],
    ),
    (".codex", "CODEX_HOME", &["AGENTS.md", "config.toml", "hooks.json", "prompts", "rules"]),
    (".gemini", "", &["GEMINI.md", "settings.json", "commands"]),
];

pub(super) struct AgentFiles {
    workspace: PathBuf,
    home: PathBuf,
    watched: Vec<PathBuf>,
    before: BTreeMap<String, String>,
}

impl AgentFiles {
    /// `rules` are the `.intutic` folders that the agent cannot change.
    pub(super) fn note(workspace: &Path, rules: &[PathBuf]) -> Self {
        let (here, home) =
            (env::current_dir().unwrap_or_default(), env::home_dir().unwrap_or_default());
        let levels =
            Vec::from_iter(here.ancestors().take_while(|level| level.starts_with(workspace)));
        let mut watched = Vec::from_iter(
            levels.iter().flat_map(|level| OF_A_PROJECT.map(|name| level.join(name))),
        );
        watched.retain(|path| !rules.contains(path) && *path != home.join(".intutic"));
        for (name, variable, parts) in OF_AN_AGENT {
            let moved = Some(variable).filter(|name| !name.is_empty()).and_then(env::var_os);
            let own = moved.map_or(home.join(name), PathBuf::from);
            let folders = levels.iter().map(|level| level.join(name)).chain([own]);
            watched
                .extend(folders.flat_map(|folder| parts.iter().map(move |part| folder.join(part))));
        }
        let mut own =
            Self { workspace: workspace.to_owned(), home, watched, before: BTreeMap::new() };
        own.before = own.digests(Path::to_owned);
        own
    }

    /// `scrub` takes any secret out of a name, and `moved` says where the agent's version of a path is.
    pub(super) fn compare(
        &self,
        scrub: impl Fn(&str) -> String,
        moved: impl Fn(&Path) -> PathBuf,
    ) -> BTreeMap<String, Digests> {
        let after = self.digests(moved);
        let names = self.before.keys().chain(after.keys());
        let both = |name| Digests {
            before: self.before.get(name).cloned(),
            after: after.get(name).cloned(),
        };
        names.map(|name| (scrub(name), both(name))).collect()
    }

    fn digests(&self, moved: impl Fn(&Path) -> PathBuf) -> BTreeMap<String, String> {
        let mut digests = BTreeMap::new();
        for (watched, actual) in self.watched.iter().map(|path| (path, moved(path))) {
            for file in files::below(&actual) {
                let rest = file.strip_prefix(&actual).into_iter().flatten();
                let name = self.name(&PathBuf::from_iter(watched.iter().chain(rest)));
                let read = files::read(&file, MAX_FILE_BYTES);
                digests.insert(name, read.map_or("unreadable".to_owned(), digest::of));
            }
        }
        let folder = env::var_os("CLAUDE_CONFIG_DIR").map_or(self.home.clone(), PathBuf::from);
        let path = folder.join(".claude.json");
        digests.extend(mcp_servers(&path).map(|own| (self.name(&path) + "#mcpServers", own)));
        digests
    }

    fn name(&self, path: &Path) -> String {
        files::short_name(path, &self.workspace, &self.home)
    }
}

/// The rest of that file is counters, which change in every run.
fn mcp_servers(path: &Path) -> Option<String> {
    let all: Value = serde_json::from_slice(&files::read(path, MAX_FILE_BYTES).ok()?).ok()?;
    let projects = all["projects"].as_object().into_iter().flatten();
    let holders = projects.map(|(name, project)| (&**name, project)).chain([("", &all)]);
    let servers =
        holders.filter_map(|(name, holder)| Some((name, holder["mcpServers"].as_object()?)));
    let servers = BTreeMap::from_iter(servers.filter(|(_, servers)| !servers.is_empty()));
    (!servers.is_empty()).then(|| serde_json::to_vec(&servers).ok().map(digest::of))?
}
