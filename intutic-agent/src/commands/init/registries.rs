//! The registries that a project uses without naming them. Each tool is asked for its own.

use std::env;
use std::ffi::OsStr;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use intutic_sandbox::real_path;
use regex::Regex;
use serde_json::Value;

use super::{hosts, mcp};
use crate::support::locations::Locations;
use crate::support::{files, wildcard};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const MAX_BYTES: u64 = 1 << 20;

/// It prints pip's indexes, and the host of the files if the index is pip's default. It runs with
/// `-S`, since a `.pth` file of an editable install would run the project's code.
const PIP_SCRIPT: &str = "
import site, sys
sys.path += [site.getusersitepackages(), *site.getsitepackages()]
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
options, _ = create_command('install').parse_args([])
print(options.index_url, *options.extra_index_urls)
if options.index_url == PyPI.simple_url:
    print(PyPI.file_storage_domain)";

/// These keep a tool from downloading itself, or writing a log, in order to answer.
const QUIET: [(&str, &str); 4] = [
    ("COREPACK_ENABLE_NETWORK", "0"),
    ("GOTOOLCHAIN", "local"),
    ("npm_config_update_notifier", "false"),
    ("npm_config_logs_max", "0"),
];

struct Tool {
    name: &'static str,
    /// The files that show that a project uses the tool's registry.
    manifests: &'static [&'static str],
    /// The programs that download an MCP server from that registry.
    launchers: &'static [&'static str],
    /// A file beside the manifest, and the line by which it replaces the default registry.
    replaced_by: Option<(&'static str, &'static str)>,
    /// Gives the registries as URLs or hosts, for the workspace at this path.
    ask: fn(&Path) -> Option<String>,
}

const TOOLS: [Tool; 6] = [
    Tool {
        name: "npm",
        manifests: &["package.json"],
        launchers: &["npx", "bunx", "pnpm", "pnpx"],
        replaced_by: Some((".npmrc", r"^registry\s*=")),
        ask: |workspace| answer(workspace, "npm", &["config", "get", "registry"]),
    },
    Tool {
        name: "yarn",
        manifests: &["yarn.lock"],
        launchers: &[],
        replaced_by: Some((".yarnrc.yml", r"^npmRegistryServer:")),
        ask: |workspace| answer(workspace, "yarn", &["config", "get", "registry"]),
    },
    Tool {
        name: "pip",
        manifests: &[
            "requirements*.txt",
            "requirements/*.txt",
            "pyproject.toml",
            "setup.py",
            "Pipfile",
        ],
        launchers: &["uvx", "pipx"],
        replaced_by: Some(("requirements*.txt", r"^(?:-i|--index-url)\b")),
        ask: |workspace| answer(workspace, "python3", &["-I", "-S", "-c", PIP_SCRIPT]),
    },
    Tool {
        name: "go",
        manifests: &["go.mod"],
        launchers: &["go"],
        replaced_by: None,
        ask: |workspace| answer(workspace, "go", &["env", "GOPROXY", "GOSUMDB"]),
    },
    Tool {
        name: "cargo",
        manifests: &["Cargo.toml"],
        launchers: &[],
        replaced_by: None,
        ask: |_| Some(cargo_registries()),
    },
    Tool {
        name: "maven",
        manifests: &["pom.xml"],
        launchers: &[],
        replaced_by: None,
        ask: maven_registries,
    },
];

/// Gives each rule with the reason for it, and a note for each tool that did not tell its registry.
/// `launchers` are the programs that start the project's MCP servers.
pub(super) fn find(workspace: &Path, launchers: &[String]) -> (Vec<(String, String)>, Vec<String>) {
    let (folders, mut rules, mut notes) = (hosts::project_folders(workspace), vec![], vec![]);
    for tool in &TOOLS {
        let manifest = folders.iter().find_map(|folder| tool.manifest_in(folder));
        let manifest = manifest.map(|path| files::short_name(&path, workspace, workspace));
        let is_launched = launchers.iter().any(|own| tool.launchers.contains(&&**own));
        let Some(user) = manifest.or(is_launched.then(|| mcp::FILE.to_owned())) else { continue };
        let (name, told) = (tool.name, (tool.ask)(workspace).unwrap_or_default());
        let own = Vec::from_iter(told.split([' ', '\n', ',', '|']).filter_map(rule));
        if own.is_empty() {
            notes.push(format!(
                "{name} did not tell its registry, which {user} may need; `intutic suggest` finds it after a run"
            ));
        }
        rules.extend(own.into_iter().map(|rule| (rule, format!("{name}'s registry, for {user}"))));
    }
    (rules, notes)
}

impl Tool {
    /// A manifest in `folder` that relies on the tool's own registry.
    fn manifest_in(&self, folder: &Path) -> Option<PathBuf> {
        let matching = |pattern: &&str| wildcard::expand(folder, pattern.as_ref(), |_| true);
        let manifest = self.manifests.iter().flat_map(matching).find(|path| path.is_file())?;
        let is_replaced = self.replaced_by.is_some_and(|(pattern, line)| {
            let lines = matching(&pattern).into_iter().flat_map(|path| hosts::lines(&path));
            Regex::new(line).is_ok_and(|line| { lines }.any(|own| line.is_match(&own)))
        });
        (!is_replaced).then_some(manifest)
    }
}

/// The rule for a URL or a host. Go writes a key after the host of its checksum database.
fn rule(word: &str) -> Option<String> {
    match word.contains("://") {
        true => hosts::rule(word.trim(), false),
        false => {
            let host = word.split('+').next().filter(|host| host.contains('.'))?;
            hosts::rule(&format!("https://{}", host.trim()), false)
        }
    }
}

/// What a program of the user's prints. Nothing of the workspace's runs: the program starts outside
/// it, and neither the `PATH` nor any other variable leads into it.
fn answer(workspace: &Path, program: &str, arguments: &[&str]) -> Option<String> {
    let root = real_path(workspace);
    let is_outside = |path: &Path| {
        path.is_absolute() && !path.starts_with(workspace) && !real_path(path).starts_with(&root)
    };
    let path =
        Vec::from_iter(env::split_paths(&env::var_os("PATH")?).filter(|own| is_outside(own)));
    let mut programs = path.iter().map(|folder| folder.join(program));
    let program = programs.find(|own| own.is_file() && is_outside(own))?;
    let names_workspace = |value: &OsStr| {
        [workspace, &root]
            .iter()
            .any(|own| value.to_string_lossy().contains(&*own.to_string_lossy()))
    };
    let mut output = tempfile::tempfile().ok()?;
    let mut child = Command::new(program)
        .args(arguments)
        .current_dir("/")
        .env_clear()
        .envs(env::vars_os().filter(|(_, value)| !names_workspace(value)))
        .envs(QUIET)
        .env("PATH", env::join_paths(path).ok()?)
        .stdin(Stdio::null())
        .stdout(output.try_clone().ok()?)
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let deadline = Instant::now() + ANSWER_TIMEOUT;
    while matches!(child.try_wait(), Ok(None)) && Instant::now() < deadline {
        std::thread::sleep(POLL_INTERVAL);
    }
    let _ = child.kill();
    child.wait().ok().filter(|status| status.success())?;
    let mut told = String::new();
    output.rewind().and_then(|()| output.take(MAX_BYTES).read_to_string(&mut told)).ok()?;
    Some(told)
}

/// Cargo has no command that tells its registry. It keeps the settings of each index that it has
/// used in a folder named `HOST-HASH`, and those say where the crates are.
fn cargo_registries() -> String {
    let settings = Locations::of_caller().find_all(&["$CARGO_HOME/registry/index/*/config.json"]);
    let hosts = |file: &PathBuf| {
        let folder = file.parent().filter(|folder| !folder.join(".git").exists())?;
        let (index, _) = folder.file_name()?.to_str()?.rsplit_once('-')?;
        let settings: Value = serde_json::from_slice(&files::read(file, MAX_BYTES).ok()?).ok()?;
        Some(format!("{index} {}\n", settings["dl"].as_str()?))
    };
    settings.iter().filter_map(hosts).collect()
}

/// Maven's default is in the POM that every project inherits, which lies in one of its libraries. A
/// mirror of everything in the user's settings replaces it.
fn maven_registries(workspace: &Path) -> Option<String> {
    let settings = Locations::of_caller().find("~/.m2/settings.xml");
    let mut xml = settings.iter().flat_map(|path| hosts::lines(path)).collect::<String>();
    if !Regex::new(r"<mirrorOf>(?:\*|external:\*|central)[,<]").ok()?.is_match(&xml) {
        let maven = real_path(&files::on_path("mvn").next()?);
        let pattern = Path::new("lib/maven-model-builder*.jar");
        let library = wildcard::expand(maven.parent()?.parent()?, pattern, |_| true).pop()?;
        xml = answer(workspace, "unzip", &["-p", library.to_str()?, "*/pom-4.0.0.xml"])?;
    }
    let urls = xml.split("<url>").skip(1).filter_map(|rest| rest.split('<').next());
    Some(Vec::from_iter(urls).join(" "))
}
