//! Finds the SSH key with which git signs commits, and an ssh-agent that has it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Child;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use intutic_proxy::SigningKey;

use super::programs::{Programs, output, read_until};
use crate::git::Repository;
use crate::support::locations::Locations;
use crate::support::{files, terminal};

const MAX_KEY_BYTES: u64 = 64 << 10;
/// Loads the key `$0`, and ends its ssh-agent once intutic closes its input, however intutic ends.
const HOLD_KEY: &str =
    r#"ssh-add -q "$0" && echo && read -r _; kill "$SSH_AGENT_PID"; rm -rf "${SSH_AUTH_SOCK%/*}""#;

pub(super) struct Signing {
    pub(super) key: SigningKey,
    /// The public key, as a line of a `.pub` file.
    pub(super) public: String,
    /// The file of the private key, if the settings name it.
    pub(super) private_file: Option<PathBuf>,
    /// Whether the user's settings would not find the public key in the sandbox, or name a program
    /// other than `ssh-keygen`.
    pub(super) needs_settings: bool,
    _agent: Option<OwnAgent>,
}

/// An ssh-agent that has only the signing key.
struct OwnAgent(Child);

impl Signing {
    /// Says why if git is set up to sign with SSH and cannot.
    pub(super) fn find(repository: &Repository, programs: &Programs<'_>) -> Option<Self> {
        let settings = repository.settings_in_force();
        settings.get("gpg.format").filter(|format| *format == "ssh")?;
        let program = settings.get("gpg.ssh.program");
        let has_other_program = program.is_some_and(|own| !own.ends_with("ssh-keygen"));
        let found = Self::open(settings.get("user.signingkey")?, repository, programs);
        let say =
            |error: &_| terminal::say(format_args!("the agent cannot sign commits: {error:#}"));
        let found = found.inspect_err(say).ok()?;
        Some(Self { needs_settings: found.needs_settings || has_other_program, ..found })
    }

    /// `setting` is a public key, or the path of a public or a private one.
    fn open(setting: &str, repository: &Repository, programs: &Programs<'_>) -> Result<Self> {
        let literal = setting.strip_prefix("key::").unwrap_or(setting);
        if decode(literal).is_some() {
            return Self::in_users_agent(literal.to_owned());
        }
        let locations = Locations::of_caller();
        let named = locations.expand(setting).unwrap_or_else(|| repository.root.join(setting));
        let is_public = named.extension().is_some_and(|own| own == "pub");
        let private = if is_public { named.with_extension("") } else { named };
        let public_file = private.with_added_extension("pub");
        let is_carried = locations.find("~/.ssh").iter().any(|ssh| private.parent() == Some(ssh));

        let derive = |mut keygen: std::process::Command| {
            output(keygen.args(["-y", "-P", "", "-f"]).arg(&private), "")
        };
        // This gives nothing if the key needs a passphrase, or only an ssh-agent has it.
        let derived = programs.command("ssh-keygen", "").and_then(derive).unwrap_or_default();
        let signing = match derived {
            Some(public) => Self::in_own_agent(public, &private, programs)?,
            None => {
                let public = files::read(&public_file, MAX_KEY_BYTES);
                let public =
                    public.with_context(|| format!("cannot read {}", public_file.display()))?;
                Self::in_users_agent(String::from_utf8_lossy(&public).into_owned())?
            }
        };
        let needs_settings = !(is_carried && public_file.is_file());
        let is_key = |file: &PathBuf| {
            let head = files::read_head(file, MAX_KEY_BYTES).unwrap_or_default();
            String::from_utf8_lossy(&head).contains("PRIVATE KEY")
        };
        Ok(Self { private_file: Some(private).filter(is_key), needs_settings, ..signing })
    }

    fn in_users_agent(public: String) -> Result<Self> {
        let socket = env::var_os("SSH_AUTH_SOCK").filter(|socket| !socket.is_empty());
        let socket =
            socket.context("no ssh-agent has the key; start one, and `ssh-add` the key")?;
        Self::new(public, socket.into(), None)
    }

    fn in_own_agent(public: String, private: &Path, programs: &Programs<'_>) -> Result<Self> {
        // The sandbox has a `/tmp` of its own, while `TMPDIR` may lie in the workspace.
        let folder = tempfile::Builder::new().prefix("intutic-signing-").tempdir_in("/tmp")?;
        let socket = folder.path().join("agent");
        let mut command = programs.command("ssh-agent", "ssh-add rm")?;
        command.arg("-a").arg(&socket).args(["/bin/sh", "-c", HOLD_KEY]).arg(private);
        let mut agent = OwnAgent(command.spawn().context("cannot start ssh-agent")?);
        let printed = read_until(&mut agent.0, |printed| !printed.is_empty())?;
        ensure!(!printed.is_empty(), "ssh-add does not take {}", private.display());
        let _ = folder.keep();
        Self::new(public, socket, Some(agent))
    }

    fn new(public: String, socket: PathBuf, agent: Option<OwnAgent>) -> Result<Self> {
        let blob = decode(&public).context("user.signingKey names no SSH key")?;
        let key = SigningKey { blob, socket };
        Ok(Self { key, public, private_file: None, needs_settings: false, _agent: agent })
    }
}

impl Drop for OwnAgent {
    fn drop(&mut self) {
        // This closes the child's input first.
        let _ = self.0.wait();
    }
}

/// The key in a line such as `ssh-ed25519 AAAA… comment`, as an ssh-agent's messages have it.
fn decode(line: &str) -> Option<Vec<u8>> {
    let mut words = line.split_whitespace();
    let (kind, blob) = (words.next()?, BASE64_STANDARD.decode(words.next()?).ok()?);
    blob.get(4..)?.starts_with(kind.as_bytes()).then_some(blob)
}
