//! What the agent finds in the sandbox: its files and its environment.

mod environment;
mod roots;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use intutic_policy::dlp::Vault;
use intutic_sandbox::{Access, Baseline, Guards, HostSockets, Landlock, Plan, View, real_path};

use super::agent_files::AgentFiles;
use super::confinement::Confinement;
use super::isolation::Isolation;
use super::warden::Warden;
use crate::cli::RunArguments;
use crate::config::Config;
use crate::exec::{ROOT_FILE, Root};
use crate::files;
use crate::git::Repository;
use crate::state::{Signer, State};
use crate::tls::Authority;

const NOTHING: &[&str] = &[];

/// What decides how git sees a file, and runs no program.
const DIFF_SETTINGS: [&str; 4] =
    ["core.filemode", "core.autocrlf", "core.symlinks", "core.excludesfile"];

/// A first argument with one of these is the program that an interpreter is to run.
const SCRIPT_EXTENSIONS: [&str; 6] = ["cjs", "js", "mjs", "py", "sh", "ts"];

pub(super) struct Layout {
    pub(super) plan: Plan,
    pub(super) warden: Warden,
    pub(super) landlock: Landlock,
    /// Present where Landlock cannot guard the host's sockets, so that they need watching.
    pub(super) host_sockets: Option<HostSockets>,
    /// Why the workspace, which is a repository, can have no diff.
    pub(super) no_diff: Option<String>,
}

/// What of the run's own the sandbox is given, or kept from.
pub(super) struct Belongings<'a> {
    pub(super) state: &'a State,
    pub(super) evidence: &'a Path,
    pub(super) signer: &'a Signer,
    pub(super) authority: &'a Authority,
    pub(super) vault: &'a Vault,
    pub(super) root: &'a Root,
    pub(super) has_ssh_agent: bool,
}

impl Layout {
    pub(super) fn new(
        arguments: &RunArguments,
        config: &Config,
        own: &Belongings<'_>,
    ) -> Result<Self> {
        let command = &arguments.command;
        let working_folder = env::current_dir()?;
        let needed =
            Vec::from_iter(needed_paths(command).iter().map(|path| working_folder.join(path)));
        let Confinement { mut view, mirrors, forbidden, .. } =
            Confinement::plan(config, command, &needed)?;
        for folder in ["TMPDIR", "XDG_RUNTIME_DIR"].into_iter().filter_map(env::var_os) {
            view.add_empty_folder(&real_path(&working_folder.join(folder)));
        }
        let home = env::home_dir().and_then(|home| home.canonicalize().ok());
        let hidden = Vec::from_iter(own.state.folders_to_hide().chain([own.evidence.to_owned()]));
        for folder in &hidden {
            for needed in [Some(&working_folder), home.as_ref()].into_iter().flatten() {
                ensure!(
                    !needed.starts_with(folder),
                    "{} is hidden from the agent, which needs {}; keep the evidence and \
                     INTUTIC_HOME in folders of their own",
                    folder.display(),
                    needed.display()
                );
            }
            view.hide(folder);
        }
        own.signer.file.iter().for_each(|file| view.hide(file));
        // The next run starts this file as root.
        view.protect(&env::current_exe()?);
        add_resolver_files(&mut view)?;
        roots::add_files(&mut view, own.authority, !config.access.passthrough.is_empty());
        view.add_file(ROOT_FILE, serde_json::to_string(own.root)?, NOTHING);

        let is_open = |folder: &&PathBuf| !folder.exists() && view.access(folder) == Access::Write;
        let mut warden = Warden {
            guards: Guards::of(&view),
            vacant: config.rule_folders().filter(is_open).cloned().collect(),
            agent_files: AgentFiles::note(&config.workspace, &config.guarded_paths()),
            workspace: config.workspace.clone(),
            state: own.state.clone(),
            set_aside: Vec::new(),
            isolation: None,
            mirrors,
            forbidden,
        };
        let is_repository = |own: &Repository| own.common.join("objects").is_dir();
        let repository = Repository::at(&config.workspace).filter(is_repository);
        let (mut baseline, no_diff) =
            match repository.as_ref().map(|own| baseline(own, &view)).transpose() {
                Ok(baseline) => (baseline, None),
                Err(cause) => (None, Some(cause.to_string())),
            };

        if arguments.isolate {
            let (Some(repository), Some(baseline)) = (&repository, &mut baseline) else {
                let cause =
                    no_diff.as_deref().unwrap_or("this is no git repository; run `git init`");
                bail!("--isolate has git make the patch, and {cause}");
            };
            let (session, patch) = (&*own.root.node, arguments.patch.as_deref());
            warden.isolate(Isolation::new(
                repository,
                (own.state, session),
                patch,
                &hidden,
                &mut view,
            )?);
            baseline.wants_patch = true;
        }

        let landlock = Landlock::detect();
        let must_mask = landlock != Landlock::FilesAndSockets;
        let host_sockets = must_mask.then(|| HostSockets::mask(&mut view)).transpose()?;
        let command =
            command.iter().map(|word| environment::without_keys(word, own.vault)).collect();
        let environment = environment::of_agent(config, own, &view);
        let mut plan = Plan::new(command, environment, view, landlock)?;
        (plan.ceilings, plan.baseline) = (config.access.ceilings, baseline);
        (plan.has_ssh_agent, plan.host_ports) =
            (own.has_ssh_agent, config.access.host_ports.clone());
        Ok(Self { plan, warden, landlock, host_sockets, no_diff })
    }
}

fn baseline(repository: &Repository, view: &View) -> Result<Baseline> {
    let Repository { root, common, .. } = repository;
    let home = env::home_dir().map(|home| real_path(&home));
    ensure!(
        home.is_none_or(|home| !home.starts_with(root)),
        "the repository holds the whole home folder, which is not searched"
    );
    ensure!(
        view.access(common) != Access::None,
        "the repository is in {}, which the sandbox lacks; name it with --write",
        common.display()
    );
    ensure!(!common.join("reftable").is_dir(), "the repository keeps its refs in a reftable");
    let mut gits = files::on_path("git").filter(|git| git.is_absolute());
    let git = gits
        .find_map(|git| git.canonicalize().ok().filter(|real| view.access(real) == Access::Read));
    let git = git.context("there is no git on the PATH that the agent cannot change")?;
    let configured = repository.settings();
    let settings = DIFF_SETTINGS.iter().filter_map(|key| {
        let value = configured.iter().flat_map(|(_, file)| file.values(key)).last()?;
        Some(format!("{key}={value}"))
    });
    Ok(Baseline {
        git: git.into(),
        workspace: repository.root.clone().into(),
        index: repository.git.join("index").into(),
        common: repository.common.clone().into(),
        commit: repository.commit(),
        settings: settings.collect(),
        home: env::home_dir().map(OsString::from),
        wants_patch: false,
    })
}

/// What the command needs from the host, even if it lies in `/tmp` or `/run`.
fn needed_paths(command: &[OsString]) -> Vec<PathBuf> {
    let search_path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let program =
        command.first().map(Path::new).and_then(|program| match program.components().count() {
            1 => files::on_path(program).next(),
            _ => Some(program.to_owned()),
        });
    let script = command.get(1).map(PathBuf::from).filter(|path| {
        installation(path).is_some()
            || path
                .extension()
                .is_some_and(|extension| SCRIPT_EXTENSIONS.iter().any(|known| extension == *known))
    });
    let files: Vec<_> = program.into_iter().chain(script).filter(|path| path.is_file()).collect();
    let installations: Vec<_> =
        files.iter().chain(&search_path).filter_map(|path| installation(path)).collect();
    let logical_working_folder = env::var_os("PWD").map(PathBuf::from);
    [search_path, files, installations]
        .concat()
        .into_iter()
        .chain(env::home_dir())
        .chain(logical_working_folder)
        .collect()
}

/// The npm tree or Python environment that a program or its folder is part of, and needs whole.
fn installation(path: &Path) -> Option<PathBuf> {
    let is_installation =
        |folder: &&Path| folder.ends_with("node_modules") || folder.join("pyvenv.cfg").is_file();
    path.ancestors().filter(is_installation).last().map(Path::to_owned)
}

/// The host's own files would answer some names with real addresses, or add a search domain, and
/// then a flow could not be tied to its name.
fn add_resolver_files(view: &mut View) -> Result<()> {
    let hostname = nix::unistd::gethostname()?;
    let names = format!("localhost {}", hostname.display());
    let hosts = format!("127.0.0.1 {names}\n::1 {names} ip6-localhost ip6-loopback\n");
    view.add_file("hosts", hosts, &["/etc/hosts"]);
    let resolver = "nameserver 127.0.0.1\nsearch .\n".to_owned();
    view.add_file("resolv.conf", resolver, &["/etc/resolv.conf"]);
    Ok(())
}
