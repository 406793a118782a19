//! The paths on the host that the agent can write. Nothing there may be run outside the sandbox.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use intutic_sandbox::real_path;

/// The most symbolic links that the kernel follows.
const MOST_LINKS: usize = 40;

pub struct Writable(Vec<PathBuf>);

impl Writable {
    pub fn new<'a>(places: impl Iterator<Item = &'a PathBuf>) -> Self {
        Self(places.flat_map(|own| [own.clone(), real_path(own)]).collect())
    }

    /// Whether the agent can change what is at `path`, or a link on the way there.
    pub fn holds(&self, path: &Path) -> bool {
        let is_inside = |path: &Path| self.0.iter().any(|place| path.starts_with(place));
        let follow = |link: &PathBuf| Some(real_path(link.parent()?).join(link.read_link().ok()?));
        let hops =
            |own: &Path| std::iter::successors(Some(own.to_owned()), follow).take(MOST_LINKS);
        let is_open = |own: &Path| is_inside(&real_path(own));
        path.is_absolute()
            && (is_inside(path)
                || path
                    .ancestors()
                    .flat_map(hops)
                    .any(|hop| is_open(&hop) || hop.parent().is_some_and(is_open)))
    }

    /// Our environment, with a project's own tools taken off `PATH`, `PYTHONPATH` and their like.
    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        let without_writable = |(name, value): (OsString, OsString)| {
            let kept = Vec::from_iter(env::split_paths(&value).filter(|own| !self.holds(own)));
            Some((name, env::join_paths(&kept).ok().filter(|_| !kept.is_empty())?))
        };
        env::vars_os().filter_map(without_writable).collect()
    }

    /// A file that the shell command names, or else the home folder, if the agent can change it.
    pub fn hazard_in(
        &self,
        command: &str,
        environment: &[(OsString, OsString)],
    ) -> Option<PathBuf> {
        let search = environment.iter().find(|(name, _)| name == "PATH").map(|(_, path)| &**path);
        let search = Vec::from_iter(env::split_paths(search.unwrap_or(OsStr::new(""))));
        let words = command.split(|own: char| own.is_whitespace() || "\"'=;|&()".contains(own));
        // A path with spaces is in quotes.
        let words = words.chain(command.split(['"', '\''])).filter_map(expand);
        let named = words.flat_map(|word| {
            let program = search.iter().map(|own| own.join(&word)).find(|own| own.is_file());
            program.into_iter().chain([word])
        });
        named.chain(env::home_dir()).find(|path| self.holds(path))
    }

    /// Whether the agent can change `folder` or anything in it.
    pub(crate) fn touches(&self, folder: &Path) -> bool {
        let real = real_path(folder);
        self.holds(folder) || self.0.iter().any(|place| place.starts_with(&real))
    }
}

/// Expands the home folder in `path`, as AWS's SDKs do without a shell.
pub(crate) fn expand(path: &str) -> Option<PathBuf> {
    match ["~/", "$HOME/", "${HOME}/"].iter().find_map(|home| path.strip_prefix(home)) {
        Some(rest) => Some(env::home_dir()?.join(rest)),
        None => Some(path.into()),
    }
}
