//! Makes Chromium and Firefox trust the run's certificate authority, in any profile. All of it is
//! done with mounts, so the host's profiles and trust stores stay as they are.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use intutic_proxy::tls::{Authority, nss};
use intutic_sandbox::{Access, View, real_path};
use nix::unistd::geteuid;
use serde_json::{Value, json};

use super::NOTHING;
use crate::support::files;
use crate::support::locations::Locations;

/// Playwright's own Firefox reads its policies only from the file that this variable names.
pub(super) const PLAYWRIGHT_VARIABLE: &str = "PLAYWRIGHT_FIREFOX_POLICIES_JSON";
pub(super) const PLAYWRIGHT_POLICIES: &str = "firefox-policies.json";

/// Every Chromium uses this database if it exists. Newer ones otherwise use the next.
const NSS_IN_HOME: &str = ".pki/nssdb";
const NSS_FOLDERS: [&str; 2] = ["~/.pki/nssdb", "$XDG_DATA_HOME/pki/nssdb"];

const FIREFOX_PROGRAMS: [&str; 2] = ["firefox", "firefox-esr"];
const FIREFOX_FOLDERS: [&str; 3] = ["/usr/lib/firefox*", "/usr/lib64/firefox*", "/opt/firefox*"];
/// If such a file exists, Firefox reads it in place of its installation's.
const SYSTEM_POLICIES: [&str; 2] =
    ["/etc/firefox/policies/policies.json", "/etc/firefox-esr/policies/policies.json"];
const MAX_POLICIES_BYTES: u64 = 1 << 20;

/// `ca_file` is the path of the authority's certificate in the sandbox.
pub(super) fn add_files(view: &mut View, authority: &Authority, ca_file: &str) -> Result<()> {
    let locations = Locations::of_caller();
    let database = nss::database(authority.der()).context("cannot make Chromium's trust store")?;
    for folder in nss_folders(view, &locations) {
        view.make_private(&folder);
        view.add_copy(&folder.join(nss::FILE), database.clone(), 0o600);
    }

    let named = env::var_os(PLAYWRIGHT_VARIABLE).and_then(|path| fs::canonicalize(path).ok());
    let for_playwright = policies(view, &named.unwrap_or_default(), ca_file);
    view.add_file(PLAYWRIGHT_POLICIES, for_playwright, NOTHING);
    let of_system = SYSTEM_POLICIES.iter().filter_map(|path| fs::canonicalize(path).ok());
    let installed = firefox_folders(view, &locations).into_iter();
    let installed = installed.map(|folder| real_path(&folder.join("distribution/policies.json")));
    for (number, file) in BTreeSet::from_iter(of_system.chain(installed)).iter().enumerate() {
        // Where the agent can write, a new file would be made on the host.
        if view.access(file) != Access::Read {
            continue;
        }
        let content = policies(view, file, ca_file);
        match file.exists() {
            true => view.add_file(&format!("firefox-policies-{number}.json"), content, &[file]),
            false => add_to_read_only_folder(view, file, content),
        }
    }
    Ok(())
}

/// Root with no capability can make a user namespace but not map itself into it, and each of
/// Firefox's pages then crashes. With this variable, Firefox confines them with seccomp alone.
pub(super) fn variable_for_root() -> Option<(OsString, OsString)> {
    geteuid().is_root().then(|| ("MOZ_ASSUME_USER_NS".into(), "0".into()))
}

/// The folders to cover with the run's database. None is created in a home that is not private.
fn nss_folders(view: &View, locations: &Locations) -> Vec<PathBuf> {
    let in_home = locations.find("~").into_iter().map(|home| real_path(&home).join(NSS_IN_HOME));
    let private = Vec::from_iter(in_home.filter(|folder| view.is_stored(folder)));
    if !private.is_empty() {
        return private;
    }
    let existing = locations.find_all(&NSS_FOLDERS).into_iter().flat_map(fs::canonicalize);
    existing.filter(|folder| folder.is_dir() && view.access(folder) != Access::None).collect()
}

/// The installations that no agent could have made or changed.
fn firefox_folders(view: &View, locations: &Locations) -> Vec<PathBuf> {
    let programs = FIREFOX_PROGRAMS.into_iter().flat_map(files::on_path);
    let of_programs = programs.filter_map(|path| Some(real_path(&path).parent()?.to_owned()));
    let folders = of_programs.chain(locations.find_all(&FIREFOX_FOLDERS));
    let is_installation = |folder: &PathBuf| {
        folder.join("libxul.so").is_file() && view.access(&real_path(folder)) == Access::Read
    };
    folders.filter(is_installation).collect()
}

/// The policies in `file`, if the agent may read it, with one more that installs the certificate.
fn policies(view: &View, file: &Path, ca_file: &str) -> String {
    let is_visible = view.access(file) != Access::None;
    let bytes = files::read(file, MAX_POLICIES_BYTES).ok().filter(|_| is_visible);
    let text = String::from_utf8_lossy(bytes.as_deref().unwrap_or_default());
    let mut document: Value = text.trim_start_matches('\u{feff}').parse().unwrap_or_default();
    let install =
        ["policies", "Certificates", "Install"].into_iter().fold(&mut document, |parent, key| {
            if !parent.is_object() {
                *parent = json!({});
            }
            &mut parent[key]
        });
    match install.as_array_mut() {
        Some(others) => others.insert(0, ca_file.into()),
        None => *install = json!([ca_file]),
    }
    document.to_string()
}

/// Covers the nearest folder above `file` with a private one that has the same entries, and `file`.
fn add_to_read_only_folder(view: &mut View, file: &Path, content: String) {
    let Some(parent) = file.parent() else { return };
    let Some(folder) = parent.ancestors().take(2).find(|folder| folder.is_dir()) else { return };
    let mut entries = files::entries(folder);
    entries.retain(|entry| view.access(entry) == Access::Read);
    view.make_private(folder);
    for entry in entries {
        match fs::read_link(&entry) {
            Ok(target) => view.add_link(&entry, &target),
            Err(_) => view.carry(&entry),
        }
    }
    view.add_empty_folder(parent);
    view.add_copy(file, content.into_bytes(), 0o644);
}
