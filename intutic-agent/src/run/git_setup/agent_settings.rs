//! The settings that make the agent's git and `gh` use the stand-ins and the signing key.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::Path;

use intutic_dlp::Vault;
use intutic_forge::Remote;
use intutic_sandbox::{Access, FILES_FOLDER, View, WORK_FOLDER, real_path};

use super::GitSetup;
use super::logins::Login;
use crate::git::Settings;

const NOTHING: &[&str] = &[];
/// Git passes `-c` on to its children in this variable, so it outranks every file. Its newer
/// relatives have `KEY` in their names, for which some harnesses remove a variable.
const PARAMETERS: &str = "GIT_CONFIG_PARAMETERS";

impl GitSetup {
    /// Adds the files to `view`, and returns the variables that point to them.
    pub(in crate::run) fn add_files(
        &self,
        view: &mut View,
        vault: &Vault,
    ) -> Vec<(OsString, OsString)> {
        let (mut settings, mut tokens) = (Settings::default(), BTreeMap::new());
        for (number, Login { remote, user, password, token }) in self.logins.iter().enumerate() {
            let Some(stand_in) = vault.stand_in_for(password) else { continue };
            let name = format!("git-login-{number}");
            view.add_file(&name, format!("username={user}\npassword={stand_in}\n"), NOTHING);
            self.use_login(remote, &name, &mut settings);
            if let Some(stand_in) = token.as_deref().and_then(|token| vault.stand_in_for(token)) {
                tokens.entry(remote.authority()).or_insert(stand_in);
            }
        }
        if let Some(signing) = &self.signing {
            let is_visible = |file: &&Path| view.access(&real_path(file)) != Access::None;
            if let Some(file) = signing.private_file.as_deref().filter(is_visible) {
                view.hide(file);
            }
            if signing.needs_settings {
                view.add_file("signing-key.pub", signing.public.clone(), NOTHING);
                settings.set("user.signingkey", &[format!("{FILES_FOLDER}/signing-key.pub")]);
                settings.set("gpg.ssh.program", &["ssh-keygen".to_owned()]);
            }
        }
        [add_for_git(view, &settings, vault), add_for_gh(view, &tokens)]
            .into_iter()
            .flatten()
            .collect()
    }

    /// `file` has the answer of a credential helper.
    fn use_login(&self, remote: &Remote, file: &str, settings: &mut Settings) {
        // An empty helper clears the user's own. Git appends the operation, which `#` discards.
        let helpers = [String::new(), format!("!cat {FILES_FOLDER}/{file} #")];
        for suffix in ["", ".git"] {
            let address = format!("{remote}{suffix}");
            settings.set(&format!("credential.{address}.helper"), &helpers);
            // Without this, Git LFS asks for the whole host's login.
            settings.set(&format!("credential.{address}.usehttppath"), &["true".to_owned()]);

            // The proxy can read a push only over HTTPS, so that takes the place of SSH.
            let is_spelled_so = |url: &&String| {
                Remote::of_git_url(url).as_ref() == Some(remote)
                    && url.ends_with(".git") != suffix.is_empty()
                    && !(url.starts_with("https://") && url.contains('@'))
            };
            let urls = Vec::from_iter(self.urls.iter().filter(is_spelled_so).cloned());
            for key in ["insteadof", "pushinsteadof"] {
                settings.set(&format!("url.{address}.{key}"), &urls);
            }
        }
    }
}

fn add_for_git(
    view: &mut View,
    settings: &Settings,
    vault: &Vault,
) -> Option<(OsString, OsString)> {
    settings.all().next()?;
    view.add_bytes("gitconfig", settings.text(), NOTHING);
    let earlier = env::var(PARAMETERS).unwrap_or_default();
    let earlier = String::from_utf8_lossy(&vault.hide(earlier.as_bytes())).into_owned();
    let parameters = format!("{earlier} 'include.path={FILES_FOLDER}/gitconfig'");
    Some((PARAMETERS.into(), parameters.trim_start().into()))
}

/// `tokens` has the stand-in for each host.
fn add_for_gh(view: &mut View, tokens: &BTreeMap<String, &str>) -> Option<(OsString, OsString)> {
    tokens.first_key_value()?;
    let folder = Path::new(WORK_FOLDER).join("gh");
    let hosts = tokens.iter().map(|(host, stand_in)| {
        format!("\"{host}\":\n    oauth_token: {stand_in}\n    git_protocol: https\n")
    });
    view.make_private(&folder);
    view.add_copy(&folder.join("hosts.yml"), String::from_iter(hosts).into_bytes(), 0o600);
    // Without a version, gh would try to convert the logins from an older format.
    view.add_copy(&folder.join("config.yml"), b"version: \"1\"\n".to_vec(), 0o600);
    Some(("GH_CONFIG_DIR".into(), folder.into()))
}
