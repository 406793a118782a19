//! What the agent finds in the sandbox: its files and its environment.

mod aws_files;
mod browsers;
mod environment;
mod roots;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use intutic_dlp::{Scanner, Vault};
use intutic_proxy::aws::Aws;
use intutic_proxy::tls::Authority;
use intutic_sandbox::signals::Signals;
use intutic_sandbox::{
    Access, Guards, HostSockets, Landlock, Plan, View, existing_path, real_path,
};

use super::agent_files::AgentFiles;
use super::confinement::{self, Confinement};
use super::file_watcher::FileWatcher;
use super::guarded_copies::GuardedCopies;
use super::home_layer::HomeLayer;
use super::read_only_files::ReadOnlyFiles;
use super::settings_secrets::without_secrets;
use super::{devices, hard_links};
use crate::config::Config;
use crate::git::Repository;
use crate::home::{AuditSecrets, ROOT_FILE, Root, Signer, State};
use crate::run::RunArguments;
use crate::run::git_setup::GitSetup;
use crate::support::terminal;
use crate::workspace::{Isolation, Scope};

pub(in crate::run) use self::environment::is_withheld;

const NOTHING: &[&str] = &[];

pub(in crate::run) struct Layout {
    pub(in crate::run) plan: Plan,
    pub(in crate::run) file_watcher: FileWatcher,
    pub(in crate::run) landlock: Landlock,
    /// Set if Landlock cannot block the host's sockets, so that new ones must be watched for.
    pub(in crate::run) host_sockets: Option<HostSockets>,
    /// The reason why there will be no diff, if the workspace is a repository that cannot be read.
    pub(in crate::run) no_diff: Option<String>,
    pub(in crate::run) isolation: Option<Isolation>,
    /// The sandbox's own `/tmp` and `/var/tmp`.
    pub(in crate::run) temporary: Vec<PathBuf>,
}

/// The parts of a run that the sandbox is given, or that are hidden from it.
pub(in crate::run) struct RunParts<'a> {
    pub(in crate::run) state: &'a State,
    pub(in crate::run) evidence: &'a Path,
    pub(in crate::run) signer: &'a Signer,
    pub(in crate::run) audit_secrets: &'a AuditSecrets,
    pub(in crate::run) authority: &'a Authority,
    pub(in crate::run) vault: &'a Vault,
    pub(in crate::run) aws: &'a Aws,
    pub(in crate::run) git: &'a GitSetup,
    pub(in crate::run) scanner: &'a Scanner,
    pub(in crate::run) root: &'a Root,
    pub(in crate::run) has_ssh_agent: bool,
    pub(in crate::run) signals: &'a Signals,
}

impl Layout {
    pub(in crate::run) fn new(
        arguments: &RunArguments,
        config: &Config,
        own: &RunParts<'_>,
    ) -> Result<Self> {
        let command = &arguments.command;
        let working_folder = env::current_dir()?;
        let root = confinement::writable_root(&config.workspace)?;
        if confinement::holds_a_home(&root) {
            terminal::say(
                "the workspace holds your home folder, so the agent can read all of it but the known \
                 secret stores; start in a project's folder to give it a private home",
            );
        }
        let mut home_layer = HomeLayer::open(own.state, &root)?;
        let Confinement { mut view, mirrors, forbidden, copies, .. } =
            Confinement::plan(config, command, &home_layer.storage, true)?;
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
        // An intutic in the sandbox must not seem to trust a policy, or to have the user's key.
        own.state.folders_to_hide().for_each(|folder| view.block(&folder));
        own.signer.file.iter().for_each(|file| view.hide(file));
        let git_variables = own.git.add_files(&mut view, own.vault);
        // The next run starts this binary as root, so the agent must not change it.
        view.protect(&env::current_exe()?);
        if !arguments.isolate && !confinement::holds_a_home(&root) {
            let folders = (&*root, &*working_folder);
            hard_links::separate(folders, &mut view, &home_layer.storage, own.signals)?;
        }
        let devices = devices::granted(config, &view)?;
        let is_repository = |own: &Repository| own.common.join("objects").is_dir();
        let repository = Repository::at(&config.workspace).filter(is_repository);
        let no_diff = repository.as_ref().and_then(|own| check_readable(own, &view).err());
        let no_diff = no_diff.map(|cause| cause.to_string());
        let repository = repository.filter(|_| no_diff.is_none());
        let (is_home, room) = (confinement::holds_a_home(&root), config.oversight.snapshots);
        let scope = Scope::new(&root, repository.as_ref(), &view, is_home, room);
        let copies = copies.into_iter().map(|file| {
            let content = without_secrets(&file, config, own.vault, own.scanner);
            (file, content)
        });
        let mut copies = Vec::from_iter(copies);
        let aws_variables = aws_files::add(&mut view, own.aws, home.as_deref(), &mut copies);
        // This comes before the home is populated, since it needs a mount point there.
        browsers::add_files(&mut view, own.authority, &roots::ca_file())?;
        home_layer.populate(&mut view, copies)?;
        home_layer.leftovers.note(&view, &root);
        if let Some(path) = absent_argument(command, config, &view) {
            let path = path.display();
            terminal::say(format!(
                "{path} is not in the agent's private home; --read {path} puts it there"
            ));
        }
        let agent_files =
            AgentFiles::note(&config.workspace, &config.guarded_paths(), view.clone(), &home_layer);
        add_resolver_files(&mut view)?;
        roots::add_files(&mut view, own.authority, !config.access.passthrough.is_empty());
        view.add_file(ROOT_FILE, serde_json::to_string(own.root)?, NOTHING);

        let is_open = |folder: &&PathBuf| !folder.exists() && view.access(folder) == Access::Write;
        let mut file_watcher = FileWatcher {
            guards: Guards::of(&view),
            missing_rule_folders: config.rule_folders().filter(is_open).cloned().collect(),
            agent_files,
            home_layer,
            workspace: config.workspace.clone(),
            state: own.state.clone(),
            set_aside: Vec::new(),
            // Git creates `commondir` only for a linked worktree, so here it is never the user's.
            creators: forbidden
                .iter()
                .filter(|own| !own.ends_with("commondir"))
                .map(|own| (own.clone(), None))
                .collect(),
            view: view.clone(),
            guarded_copies: None,
            read_only_files: None,
            scope,
            mirrors,
            forbidden,
        };

        let mut isolation = None;
        if arguments.isolate {
            if repository.is_none() {
                let cause =
                    no_diff.as_deref().unwrap_or("this is no git repository; run `git init`");
                bail!("--isolate yields a patch for git, and {cause}");
            }
            let (run, patch) =
                ((own.state, &*own.root.node, own.signals), arguments.patch.as_deref());
            isolation =
                Some(Isolation::new(&mut file_watcher.scope, run, patch, &hidden, &mut view)?);
            file_watcher.isolate();
        }
        if let Some(repository) = &repository {
            let (workspace, stale) =
                ((repository, &file_watcher.scope), own.state.stale_files(&config.workspace));
            file_watcher.guarded_copies =
                GuardedCopies::new(workspace, config, own.state, &stale, &mut view)?;
            // This comes second, so that it sees only the mounts that no copy has replaced.
            file_watcher.read_only_files =
                ReadOnlyFiles::new(workspace, &view, &file_watcher.forbidden, &stale);
        }

        let landlock = Landlock::detect();
        let must_mask = landlock != Landlock::FilesAndSockets;
        let host_sockets = must_mask.then(|| HostSockets::mask(&mut view)).transpose()?;
        let command =
            command.iter().map(|word| environment::without_keys(word, own.vault)).collect();
        let environment =
            [environment::of_agent(config, own, &view), aws_variables, git_variables].concat();
        let temporary = view.temporary_folders();
        let mut plan = Plan::new(command, environment, view, landlock)?;
        plan.ceilings = config.access.ceilings;
        plan.devices = devices;
        plan.reserved = file_watcher.creators.keys().map(Into::into).collect();
        (plan.has_ssh_agent, plan.host_ports) =
            (own.has_ssh_agent, config.access.host_ports.clone());
        Ok(Self { plan, file_watcher, landlock, host_sockets, no_diff, isolation, temporary })
    }
}

/// Finds a file that the command names and that exists on the host, but not in the private home.
fn absent_argument(command: &[OsString], config: &Config, view: &View) -> Option<PathBuf> {
    let words = command.iter().filter_map(|word| word.to_str());
    let values = words.map(|word| word.split_once('=').map_or(word, |(_, value)| value));
    let mut paths = values.filter_map(|word| existing_path(&std::path::absolute(word).ok()?));
    paths.find(|real| {
        let own = view.storage(real).filter(|_| view.is_stored(real));
        own.is_some_and(|own| !own.exists()) && !confinement::is_hidden_by(config, real)
    })
}

fn check_readable(repository: &Repository, view: &View) -> Result<()> {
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
    Ok(())
}

/// Replaces `/etc/hosts` and `/etc/resolv.conf`. The host's files would answer some names with real
/// addresses or add a search domain, and a flow could then not be tied to its name.
fn add_resolver_files(view: &mut View) -> Result<()> {
    let hostname = nix::unistd::gethostname()?;
    let names = format!("localhost {}", hostname.display());
    let hosts = format!("127.0.0.1 {names}\n::1 {names} ip6-localhost ip6-loopback\n");
    view.add_file("hosts", hosts, &["/etc/hosts"]);
    let resolver = "nameserver 127.0.0.1\nsearch .\n".to_owned();
    view.add_file("resolv.conf", resolver, &["/etc/resolv.conf"]);
    Ok(())
}
