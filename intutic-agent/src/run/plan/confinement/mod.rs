//! Decides which of the host's files the agent can read, and which it can change.
//!
//! The sandbox has a private home folder, which starts empty. To "carry in" a path is to make the
//! host's file or folder visible there. To "guard" one is to keep the agent from changing it.

mod agent_settings;
mod agents;
mod diagnosis;
mod evidence_store;
mod home;
mod places;
mod pnpm;
mod repositories;
mod secrets;
mod settings;
mod sourced;
mod toolchains;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, bail, ensure};
use intutic_sandbox::{Access, View, real_path};

use self::agents::Agent;
pub(in crate::run) use self::diagnosis::Diagnosis;
pub(super) use self::settings::registry_settings;
use super::home_layer::{Kind, SettingsFile, Storage};
use crate::config::Config;
use crate::git::{Mirror, Repository};
use crate::support::locations::{self, Locations};
use crate::support::wildcard;

/// The most paths that one `hide` pattern may match, since each takes a mount.
const MAX_MATCHES: usize = 4096;

pub(super) struct Confinement {
    pub(super) view: View,
    pub(super) mirrors: Vec<Mirror>,
    /// Missing files that the agent may not create, because they would take effect outside the
    /// sandbox.
    pub(super) forbidden: Vec<PathBuf>,
    /// The host's files of which the agent gets a copy.
    pub(super) copies: Vec<SettingsFile>,
    /// The agents whose state is carried in.
    pub(super) agents: Vec<&'static str>,
}

/// Builds a [`Confinement`]. The paths in its fields contain no symbolic link.
struct Planner<'a> {
    view: View,
    mirrors: Vec<Mirror>,
    forbidden: Vec<PathBuf>,
    copies: Vec<SettingsFile>,
    agents: Vec<&'static Agent>,
    /// The folder that the agent works in and can change.
    root: PathBuf,
    /// If `root` is a linked worktree, the main checkout of its repository.
    main_checkout: Option<PathBuf>,
    storage: &'a Storage,
    /// Whether folders that a program will need may be made on the host.
    may_create: bool,
    locations: Locations,
    homes: Vec<PathBuf>,
    /// See [`places::MIXED`].
    mixed: Vec<PathBuf>,
    /// The paths that the user has made writable. No default guard applies to them.
    granted: Vec<PathBuf>,
    /// The paths that the user has made readable.
    read: Vec<PathBuf>,
    /// Agents' settings that later run outside the sandbox, and that a link may have put in a
    /// writable folder.
    run_later: Vec<PathBuf>,
    /// The programs that have been carried in.
    programs: BTreeSet<PathBuf>,
    /// The folders that were carried in for their programs, and are not a known kind of
    /// installation.
    projects: Vec<PathBuf>,
}

impl Confinement {
    /// Works out the sandbox's files. If `may_create` is false nothing is created on the host, and
    /// the plan lacks the folders that do not exist yet.
    pub(super) fn plan(
        config: &Config,
        command: &[OsString],
        storage: &Storage,
        may_create: bool,
    ) -> Result<Self> {
        let Config { workspace, access, .. } = config;
        let resolve = |key, paths: &[PathBuf], widens| -> Result<Vec<_>> {
            paths.iter().map(|path| resolve(key, path, workspace, widens)).collect()
        };
        let (write, read) =
            (resolve("write", &access.write, true)?, resolve("read", &access.read, true)?);
        let real_paths = |paths: &[PathBuf]| Vec::from_iter(paths.iter().map(|own| real_path(own)));
        let locations = Locations::of_caller();
        let homes = home::home_folders(&locations);
        let mut own = Planner {
            view: View::new()?,
            mirrors: Vec::new(),
            forbidden: Vec::new(),
            copies: Vec::new(),
            agents: agents::chosen(command),
            root: writable_root(workspace)?,
            main_checkout: None,
            mixed: home::mixed_folders(&locations, &homes),
            granted: real_paths(&write),
            read: real_paths(&read),
            run_later: Vec::new(),
            programs: BTreeSet::new(),
            projects: Vec::new(),
            storage,
            may_create,
            locations,
            homes,
        };
        let mut hidden = resolve("hide", &access.hide, false)?;
        // A hidden path that contains the workspace or a home folder is applied first, so that
        // those are mounted on top of it.
        for wide in
            Vec::from_iter(hidden.extract_if(.., |path| own.contains_workspace_or_home(path)))
        {
            own.view.hide(&wide);
        }
        own.make_homes_private();
        own.open_workspace(workspace);
        write.iter().for_each(|path| own.view.allow_writing(path));
        own.make_agents_private();
        own.hide_other_agents();
        own.carry_caches();
        own.carry_pnpm_stores();
        own.carry_toolchains(command);
        own.carry_agents();
        own.follow_agent_settings();
        own.carry_settings();
        own.name_pnpm_store();
        let other_agents_state = own.other_agents_state();
        read.iter().for_each(|path| own.show(path, &other_agents_state));
        own.guard_homes();
        // The grants are applied again, since one may lie in a secret store that was just hidden.
        read.iter().for_each(|path| own.show_if_guarded(path));
        write.iter().for_each(|path| own.view.allow_writing(path));
        own.cover_link_targets();
        let mut read_only = resolve("read_only", &access.read_only, false)?;
        // Outer folders come first, so that a path inside one needs no mount of its own.
        read_only.sort_by_cached_key(|path| real_path(path));
        read_only.iter().for_each(|path| own.make_read_only(path));
        own.guard_repositories(&own.root.clone(), &write)?;
        config.guarded_paths().iter().for_each(|path| own.view.protect(path));
        own.hide(&hidden, workspace)?;
        own.hide_evidence_store(config)?;
        for socket in resolve("host_sockets", &access.host_sockets, true)? {
            own.view.allow_socket(&socket);
        }
        let Planner { view, mirrors, forbidden, copies, agents, .. } = own;
        let agents = agents.into_iter().map(Agent::name).collect();
        Ok(Self { view, mirrors, forbidden, copies, agents })
    }
}

/// Whether the policy hides the file at `path`, under that name or the one that it resolves to.
pub(super) fn is_hidden_by(config: &Config, path: &Path) -> bool {
    let patterns = config.access.hide.iter().map(|own| config.workspace.join(own));
    let is_wide = |real: &Path| holds_a_home(real) || config.workspace.starts_with(real);
    patterns.filter(|own| !is_wide(&real_path(own))).any(|pattern| is_matched(&pattern, path))
}

impl Planner<'_> {
    fn open_workspace(&mut self, workspace: &Path) {
        if self.homes.iter().all(|home| !home.starts_with(workspace)) {
            self.view.carry(workspace);
        }
        let repository = Repository::at(&self.root).filter(Repository::is_claimed_from_outside);
        let common = repository.as_ref().map(|own| &own.common).filter(|own| own.ends_with(".git"));
        self.main_checkout =
            common.and_then(|own| own.parent()).map(real_path).filter(|own| *own != self.root);
        for folder in [self.root.clone()].into_iter().chain(repository.map(|own| own.common)) {
            self.view.allow_writing(&folder);
            self.view.keep_in_place(&folder);
        }
        // `PWD` may contain links, which must exist in the sandbox too.
        if let Some(folder) = env::var_os("PWD").map(PathBuf::from).filter(|own| own.is_absolute())
        {
            self.view.resolve(&folder);
        }
    }

    fn contains_workspace_or_home(&self, path: &Path) -> bool {
        self.homes.iter().chain([&self.root]).any(|own| own.starts_with(real_path(path)))
    }

    /// Whether the agent can write the host's file at `real`, as part of the workspace or by a grant.
    fn is_granted(&self, real: &Path) -> bool {
        self.granted.iter().chain([&self.root]).any(|own| real.starts_with(own))
    }

    /// Like [`Self::is_granted`], but ignores a workspace or a grant that contains a whole home
    /// folder.
    fn is_granted_apart_from_home(&self, real: &Path) -> bool {
        let holds_home = |own: &Path| self.homes.iter().any(|home| home.starts_with(own));
        self.granted.iter().chain([&self.root]).any(|own| real.starts_with(own) && !holds_home(own))
    }

    fn show_if_guarded(&mut self, path: &Path) {
        let real = real_path(path);
        if !self.is_too_wide(&real) && !self.is_copied(&real) {
            self.view.carry(path);
        }
    }

    fn protect(&mut self, path: &Path) {
        if !self.granted.contains(&real_path(path)) {
            self.view.protect(path);
        }
    }

    /// Makes a file read-only. If it is missing, the agent is forbidden to create it.
    fn reserve(&mut self, path: &Path) {
        let is_open = self.view.access(&real_path(path)) == Access::Write;
        match path.symlink_metadata() {
            Err(_) if is_open => self.forbidden.push(path.to_owned()),
            _ => self.protect(path),
        }
    }

    /// The agent can still change its copy of a login below `path`, but the change stays in the
    /// sandbox.
    fn make_read_only(&mut self, path: &Path) {
        self.view.protect(path);
        let real = real_path(path);
        for copy in self.copies.iter_mut().filter(|own| own.path.starts_with(&real)) {
            if copy.kind.has_login() {
                copy.kind = Kind::AgentSettings { login_keys: &[] };
            }
        }
    }

    /// Hides every match of `patterns`. Only folders that the agent would see are searched.
    fn hide(&mut self, patterns: &[PathBuf], workspace: &Path) -> Result<()> {
        let shown =
            self.view.boundaries().into_iter().filter(|(_, access, _)| *access != Access::None);
        let shown = Vec::from_iter(shown.map(|(path, ..)| path));
        for pattern in patterns {
            let base = if pattern.starts_with(workspace) { workspace } else { Path::new("/") };
            let rest = pattern.strip_prefix(base).unwrap_or(pattern);
            let may_enter = |folder: &Path| {
                let real = real_path(folder);
                let is_kernels = locations::is_kernel_folder(&real);
                let leads_in = || shown.iter().any(|own| own.starts_with(&real));
                !is_kernels && (self.view.access(&real) != Access::None || leads_in())
            };
            let found = match wildcard::is_pattern(rest) {
                true => wildcard::expand(base, rest, may_enter),
                false => vec![pattern.clone()],
            };
            ensure!(
                found.len() <= MAX_MATCHES,
                "hide: {} matches over {MAX_MATCHES} paths; hide the folders that hold them",
                pattern.display()
            );
            for path in found {
                if !self.contains_workspace_or_home(&path)
                    && !locations::is_kernel_folder(&real_path(&path))
                {
                    self.view.hide(&path);
                }
            }
        }
        self.copies.retain(|own| {
            !patterns.iter().any(|pattern| is_matched(pattern, &own.path))
                && !self.view.is_hidden(&own.path)
        });
        Ok(())
    }
}

fn is_matched(pattern: &Path, path: &Path) -> bool {
    let (patterns, paths) =
        ([pattern.to_owned(), real_path(pattern)], [path.to_owned(), real_path(path)]);
    patterns.iter().any(|pattern| paths.iter().any(|path| wildcard::covers(pattern, path)))
}

/// The folder that the agent may write. If the repository contains a home folder, as a dotfiles
/// repository does, it is only the working folder.
pub(super) fn writable_root(workspace: &Path) -> Result<PathBuf> {
    Ok(if holds_a_home(workspace) { env::current_dir()? } else { workspace.to_owned() })
}

pub(super) fn holds_a_home(folder: &Path) -> bool {
    home::home_folders(&Locations::of_caller()).iter().any(|home| home.starts_with(folder))
}

/// Makes absolute a path that a flag or the policy gives under `key`. A path that `widens` access
/// must exist.
fn resolve(key: &str, path: &Path, workspace: &Path, widens: bool) -> Result<PathBuf> {
    let path = workspace.join(path);
    let (real, shown) = (real_path(&path), path.display());
    let is_kernels = locations::is_kernel_folder(&real);
    let is_whole = real == Path::new("/run") || real == Path::new("/") && key == "hide";
    ensure!(
        !is_kernels && !is_whole,
        "{key}: {shown} is the sandbox's own; name a folder of the host's"
    );
    if widens {
        if let Err(error) = fs::metadata(&path) {
            bail!("{key}: cannot use {shown}: {error}; make it first, or leave it out");
        }
        let is_link_out = |step: &Path| {
            step.is_symlink()
                && step.parent().is_some_and(|folder| real_path(folder).starts_with(workspace))
        };
        ensure!(
            real.starts_with(workspace) || !path.ancestors().any(is_link_out),
            "{key}: {shown} leaves the workspace by a link, which an agent could have made; name {}",
            real.display()
        );
    }
    Ok(path)
}
