//! Keeps pnpm on the store that it uses on the host.
//!
//! Unless a setting names its store, pnpm picks one that it can hard-link from, and no link crosses
//! the sandbox's mounts. It would pick another store there, and it refuses a `node_modules` that came
//! from a different one. So the agent's copies of pnpm's settings name the host's store, of which the
//! agent has a copy-on-write view.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use intutic_sandbox::real_path;

use super::Planner;
use crate::run::plan::home_layer::{Kind, SettingsFile};
use crate::support::files;

const MAX_FILE_BYTES: u64 = 16 << 20;
/// The user's settings, which every other source overrides, and how each names the store. pnpm reads
/// the first from version 11 on, and the second before that.
const SETTINGS: [(&str, &str); 2] = [
    ("$XDG_CONFIG_HOME/pnpm/config.yaml", "storeDir: "),
    ("$XDG_CONFIG_HOME/pnpm/rc", "store-dir="),
];
const STORE_VARIABLES: [&str; 3] =
    ["$PNPM_CONFIG_STORE_DIR", "$pnpm_config_store_dir", "$NPM_CONFIG_STORE_DIR"];
const DEFAULT_STORES: [&str; 2] = ["$PNPM_HOME/store", "$XDG_DATA_HOME/pnpm/store"];
/// The store at the top of a file system other than the home folder's.
const STORE_OF_VOLUME: &str = ".pnpm-store";

impl Planner<'_> {
    /// Carries in the stores that lie elsewhere than by default. A file that an agent can write must
    /// not choose what is carried in, so the project's own settings do not count.
    pub(super) fn carry_pnpm_stores(&mut self) {
        let settings = self.locations.find_all(&[SETTINGS[0].0, SETTINGS[1].0, "~/.npmrc"]);
        let named = settings.iter().filter(|file| !self.is_granted(&real_path(file)));
        let named = named.filter_map(|file| self.locations.expand(&store_in(&read(file))?));
        let above = self.root.ancestors().skip(1).map(|folder| folder.join(STORE_OF_VOLUME));
        let mut stores = Vec::from_iter(named.chain(above.filter(|own| own.is_dir())));
        stores.extend(self.locations.find_all(&STORE_VARIABLES));
        stores.iter().for_each(|store| self.carry_cache(store));
    }

    /// Call this once the settings have been copied.
    pub(super) fn name_pnpm_store(&mut self) {
        let is_used =
            self.root.join("pnpm-lock.yaml").exists() || files::on_path("pnpm").next().is_some();
        let Some(store) = is_used.then(|| self.pnpm_store()).flatten() else { return };
        // A JSON string is also a string in both formats.
        let Ok(store) = serde_json::to_string(&store) else { return };
        for (place, key) in SETTINGS {
            let Some(file) = self.locations.find(place).pop() else { continue };
            let Some((folder, name)) = file.parent().zip(file.file_name()) else { continue };
            let path = real_path(folder).join(name);
            if !self.is_copied(&path) && self.view.is_stored(&path) {
                let (path, kind) = (path.clone(), Kind::Registry);
                self.copies.push(SettingsFile { path, content: None, kind });
            }
            if let Some(copy) = self.copies.iter_mut().find(|own| own.path == path) {
                add_line(copy.content.get_or_insert_default(), &format!("{key}{store}"));
            }
        }
    }

    /// The store that pnpm picks for this workspace on the host, unless that is inside the workspace.
    fn pnpm_store(&self) -> Option<PathBuf> {
        let default = self.locations.find_all(&DEFAULT_STORES).into_iter().next()?;
        let above = self.root.ancestors().skip(1).map(|folder| folder.join(STORE_OF_VOLUME));
        let of_volume = above.filter(|own| own.is_dir()).last();
        // A bind mount looks like the same file system, so the last install knows best.
        let recorded = store_in(&read(&self.root.join("node_modules/.modules.yaml")));
        let recorded = recorded.map(PathBuf::from);
        match (recorded, of_volume) {
            (Some(recorded), _) if recorded.starts_with(&self.root) => None,
            (Some(recorded), Some(store)) if recorded.starts_with(&store) => Some(store),
            _ if device_of(&default) == device_of(&self.root) => Some(default),
            (_, of_volume) => of_volume,
        }
    }
}

fn read(file: &Path) -> String {
    String::from_utf8_lossy(&files::read(file, MAX_FILE_BYTES).unwrap_or_default()).into_owned()
}

fn device_of(path: &Path) -> Option<u64> {
    path.ancestors().find_map(|folder| Some(folder.metadata().ok()?.dev()))
}

/// The store that a file in INI, YAML or indented JSON names.
fn store_in(text: &str) -> Option<String> {
    let is_padding = |letter: char| letter.is_whitespace() || "\u{feff}\"',".contains(letter);
    text.lines().rev().find_map(|line| {
        let (key, value) = line.split(" #").next()?.split_once([':', '='])?;
        let is_store = ["storeDir", "store-dir"].contains(&key.trim_matches(is_padding));
        is_store.then(|| value.trim_matches(is_padding).to_owned())
    })
}

/// Adds the line that names the store, unless the settings have one or cannot take a line.
fn add_line(settings: &mut Vec<u8>, line: &str) {
    // pnpm leaves this when its last setting is deleted.
    if settings.trim_ascii() == b"{}" {
        settings.clear();
    }
    let text = String::from_utf8_lossy(settings);
    if store_in(&text).is_none() && !text.trim_start().starts_with('{') {
        settings.extend(format!("\n{line}\n").bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_store_is_named_only_where_the_user_has_named_none() {
        for (before, after) in [
            ("{}\n", "\nstoreDir: /s\n"),
            ("a: 1", "a: 1\nstoreDir: /s\n"),
            ("# storeDir: /old\r\n", "# storeDir: /old\r\n\nstoreDir: /s\n"),
            ("\u{feff}storeDir: '/own' # mine\r\n", "\u{feff}storeDir: '/own' # mine\r\n"),
        ] {
            let mut settings = before.as_bytes().to_vec();
            add_line(&mut settings, "storeDir: /s");
            assert_eq!(String::from_utf8(settings).unwrap(), after);
        }
        for text in
            ["store-dir = /a b\r\n", "{\n  \"storeDir\": \"/a b\",\n}", "storeDir: /a b # c"]
        {
            assert_eq!(store_in(text).as_deref(), Some("/a b"), "{text}");
        }
    }
}
