//! Which of the host's files the agent can read, and which it can change.

mod places;
mod repositories;

use std::env;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use intutic_sandbox::{View, real_path};
use nix::unistd::{User, geteuid};

use self::places::Own;
use crate::config::Config;
use crate::files;
use crate::git::{Mirror, Repository};

/// A policy has no say over these, nor over what is below them.
const KERNEL_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];
/// With more, `~/.cache` is read-only as the rest of the home folder is.
const MAX_CACHE_ENTRIES: usize = 256;

pub(super) struct Confinement {
    pub(super) view: View,
    pub(super) mirrors: Vec<Mirror>,
    /// Files that are missing, and that would act outside the sandbox if the agent made them.
    pub(super) forbidden: Vec<PathBuf>,
    /// What the user has named as writable, which no default then guards.
    granted: Vec<PathBuf>,
}

impl Confinement {
    /// `needed` is what the command needs to start.
    pub(super) fn plan(config: &Config, command: &[OsString], needed: &[PathBuf]) -> Result<Self> {
        let Config { workspace, access, .. } = config;
        let resolve = |key, paths: &[PathBuf], widens| -> Result<Vec<_>> {
            paths.iter().map(|path| resolve(key, path, workspace, widens)).collect()
        };
        let (write, read) =
            (resolve("write", &access.write, true)?, resolve("read", &access.read, true)?);
        let home = env::home_dir().filter(|home| home.is_absolute()).map(|home| real_path(&home));
        let root = writable_root(workspace, home.as_deref())?;
        let mut hidden = resolve("hide", &access.hide, false)?;
        let is_wide = |path: &mut PathBuf| root.starts_with(&path) || home.as_ref() == Some(path);
        let wide = Vec::from_iter(hidden.extract_if(.., is_wide));

        let granted = write.iter().map(|path| real_path(path)).collect();
        let mut own =
            Self { view: View::new()?, mirrors: Vec::new(), forbidden: Vec::new(), granted };
        // Shown first, or one that lies in /tmp would be taken to need no hiding.
        home.iter().for_each(|home| own.view.carry(home));
        wide.iter().for_each(|path| own.view.hide(path));
        own.view.carry(workspace);
        own.view.allow_writing(&root);
        if let Some(repository) = Repository::at(&root).filter(Repository::is_claimed_from_outside)
        {
            own.view.allow_writing(&repository.common);
        }
        needed.iter().for_each(|path| own.view.carry(path));
        own.grant(&read, &write);
        if let Some(home) = &home {
            own.open_home(home, command);
        }
        let listed = User::from_uid(geteuid()).ok().flatten().map(|user| real_path(&user.dir));
        let named = Vec::from_iter(read.iter().chain(&write).map(|path| real_path(path)));
        for home in home.iter().chain(listed.iter().filter(|listed| Some(*listed) != home.as_ref()))
        {
            own.guard_home(home, &root, &named);
        }
        own.grant(&read, &write);
        resolve("read_only", &access.read_only, false)?
            .iter()
            .for_each(|path| own.view.protect(path));
        own.guard_repositories(&root, &write)?;
        config.guarded_paths().iter().for_each(|path| own.view.protect(path));
        hidden.iter().for_each(|path| own.view.hide(path));
        for socket in resolve("host_sockets", &access.host_sockets, true)? {
            own.view.allow_socket(&socket);
        }
        Ok(own)
    }

    fn grant(&mut self, read: &[PathBuf], write: &[PathBuf]) {
        read.iter().for_each(|path| self.view.carry(path));
        write.iter().for_each(|path| self.view.allow_writing(path));
    }

    fn protect(&mut self, path: &Path) {
        if !self.granted.contains(&real_path(path)) {
            self.view.protect(path);
        }
    }

    /// Protects a file, or if it is missing keeps the agent's from staying.
    fn reserve(&mut self, path: &Path) {
        let is_open = self.view.access(&real_path(path)) == intutic_sandbox::Access::Write;
        match path.symlink_metadata() {
            Err(_) if is_open => self.forbidden.push(path.to_owned()),
            _ => self.protect(path),
        }
    }

    /// The agent's state and the package caches are writable. Any other cache that a program
    /// starts is the sandbox's own.
    fn open_home(&mut self, home: &Path, command: &[OsString]) {
        let cache =
            env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let cache = real_path(&cache.unwrap_or_else(|| home.join(".cache")));
        let words = Vec::from_iter(command.iter().map(|word| word.to_string_lossy()));
        let is_used = |program: &str| {
            let names =
                |word: &str| word.split(|c: char| !c.is_alphanumeric()).any(|part| part == program);
            words.iter().any(|word| names(word)) || files::on_path(program).next().is_some()
        };
        let mut writable = Vec::new();
        for own @ Own { program, parts, .. } in places::AGENTS.iter().chain(&places::CACHES) {
            let folder = folder_of(own, home, &cache);
            let whole = parts.is_empty().then_some("./");
            for part in parts.iter().copied().chain(whole) {
                let path = real_path(
                    &folder.join(part.trim_end_matches('/')).components().collect::<PathBuf>(),
                );
                if !path.exists() && is_used(program) {
                    create(&path, (!part.ends_with('/')).then_some(""));
                }
                writable.push(path);
            }
        }
        let file = home.join(places::CLAUDE_FILE);
        if env::var_os("CLAUDE_CONFIG_DIR").is_none() && !file.exists() && is_used("claude") {
            create(&file, Some("{}\n"));
        }
        let _ = DirBuilder::new().mode(0o700).create(&cache);
        let entries = files::entries(&cache);
        let is_read_only = self.view.access(&cache) == intutic_sandbox::Access::Read;
        if is_read_only
            && cache.is_dir()
            && !home.starts_with(&cache)
            && entries.len() <= MAX_CACHE_ENTRIES
        {
            self.view.make_private(&cache);
            entries.iter().for_each(|entry| self.view.carry(entry));
        }
        // A variable that names the home folder itself, or one above it, opens nothing.
        let writable = writable.into_iter().chain([file]).filter(|path| !home.starts_with(path));
        writable.for_each(|path| self.view.allow_writing(&path));
    }

    /// `named` are the paths that the user has asked for.
    fn guard_home(&mut self, home: &Path, root: &Path, named: &[PathBuf]) {
        let is_secret = |path: &PathBuf| !root.starts_with(path) && !named.contains(path);
        let secrets = places::SECRETS.iter().map(|name| real_path(&home.join(name)));
        secrets.filter(is_secret).for_each(|path| self.view.hide(&path));
        self.view.pin_links(&home.join(".ssh"));
        match real_path(&home.join(".ssh")) {
            ssh if !is_secret(&ssh) || self.view.access(&ssh) == intutic_sandbox::Access::None => {}
            ssh if ssh.is_dir() => self.empty_ssh(&ssh),
            ssh => self.view.hide(&ssh),
        }
        places::START_UP.iter().for_each(|name| self.reserve(&home.join(name)));
        let others = places::RUN_LATER.iter().chain(&places::INSTALLED);
        others
            .map(|name| home.join(name))
            .filter(|path| !root.starts_with(path))
            .for_each(|path| self.protect(&path));
    }

    /// It stays writable, with its folders, because ssh gives up if it cannot make a control socket.
    fn empty_ssh(&mut self, ssh: &Path) {
        self.view.make_private(ssh);
        for entry in files::entries(ssh) {
            let is_public = entry.extension().is_some_and(|extension| extension == "pub");
            if is_public || places::OF_SSH.iter().any(|name| entry.ends_with(name)) {
                self.view.carry(&entry);
            } else if entry.is_dir() {
                self.view.add_empty_folder(&entry);
            }
        }
    }
}

/// A repository of dotfiles makes the whole home folder a workspace, wherever in it one works.
fn writable_root(workspace: &Path, home: Option<&Path>) -> Result<PathBuf> {
    let is_around_home = home.is_some_and(|home| home.starts_with(workspace));
    Ok(if is_around_home { env::current_dir()? } else { workspace.to_owned() })
}

fn folder_of(own: &Own, home: &Path, cache: &Path) -> PathBuf {
    let names = [own.variable.to_owned(), own.variable.to_ascii_uppercase()];
    let moved = names.iter().filter(|name| !name.is_empty()).find_map(env::var_os);
    match (moved.map(PathBuf::from), own.folder.strip_prefix(".cache/")) {
        (Some(moved), _) if moved.is_absolute() => moved,
        (_, Some(name)) => cache.join(name),
        _ => home.join(own.folder),
    }
}

/// A file with this content, or else a folder. What cannot be made here could not be there either.
fn create(path: &Path, content: Option<&str>) {
    let folder = if content.is_some() { path.parent().unwrap_or(path) } else { path };
    let _ = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    if let Some(content) = content {
        let file = File::options().write(true).create_new(true).mode(0o600).open(path);
        let _ = file.and_then(|mut file| file.write_all(content.as_bytes()));
    }
}

/// A path that a flag or the policy gives under `key`, made absolute. One that `widens` must exist.
fn resolve(key: &str, path: &Path, workspace: &Path, widens: bool) -> Result<PathBuf> {
    let path = workspace.join(path);
    let (real, shown) = (real_path(&path), path.display());
    let is_kernels =
        KERNEL_FOLDERS.iter().any(|own| real.starts_with(own)) && !real.starts_with("/dev/shm/");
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
