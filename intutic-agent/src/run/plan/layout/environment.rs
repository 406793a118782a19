//! The agent's environment. It is the caller's, without proxy variables and with stand-ins in place
//! of bound keys.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use intutic_dlp::Vault;
use intutic_sandbox::{SSH_AGENT_SOCKET, View, real_path};

use super::{RunParts, browsers, roots};
use crate::config::Config;
use crate::home::audit_secrets;

/// These are removed in any letter case. A client that obeyed one would try a proxy that the
/// sandbox cannot reach.
const PROXY_VARIABLES: [&str; 9] = [
    "http_proxy",
    "https_proxy",
    "all_proxy",
    "ftp_proxy",
    "grpc_proxy",
    "no_proxy",
    "npm_config_proxy",
    "npm_config_https_proxy",
    "cargo_http_proxy",
];

pub(super) fn of_agent(
    config: &Config,
    own: &RunParts<'_>,
    view: &View,
) -> Vec<(OsString, OsString)> {
    let RunParts { vault, signer, audit_secrets, has_ssh_agent, .. } = own;
    let is_left_out = |name: &OsStr, value: &OsStr| {
        is_withheld(name, config, vault)
            || signer.is_in(name, value)
            || audit_secrets.is_in(value)
            // A `TMPDIR` that would be read-only is removed, so that programs use /tmp.
            || name == "TMPDIR" && Path::new(value).is_absolute() && !view.is_writable(&real_path(value.as_ref()))
    };
    let stand_ins =
        vault.stand_ins().filter(|(name, _)| !config.access.denies_variable(name.as_ref()));
    let stand_ins = stand_ins.map(|(name, stand_in)| (name.into(), stand_in.into()));
    let callers = env::vars_os().filter(|(name, value)| !is_left_out(name, value));
    // If a name appears twice, the later value wins.
    callers
        .map(|(name, value)| (name, without_keys(&value, vault)))
        .chain(roots::variables())
        .chain(browsers::variable_for_root())
        .chain(stand_ins)
        .chain(has_ssh_agent.then(|| ("SSH_AUTH_SOCK".into(), SSH_AGENT_SOCKET.into())))
        .collect()
}

/// Whether the caller's variable of this name is kept out of the sandbox, whatever its value.
pub(crate) fn is_withheld(name: &OsStr, config: &Config, vault: &Vault) -> bool {
    let password = config.sharing.as_ref().and_then(|own| own.password_variable.as_deref());
    let named =
        [intutic_proxy::lineage::VARIABLE, crate::audit::otlp::HEADERS_VARIABLE, "SSH_AUTH_SOCK"];
    let bound = vault.stand_ins().map(|(bound, _)| bound);
    PROXY_VARIABLES.iter().any(|proxy| name.eq_ignore_ascii_case(proxy))
        || named
            .into_iter()
            .chain(audit_secrets::VARIABLES)
            .chain(password)
            .chain(bound)
            .any(|own| own == name)
        || config.access.denies_variable(name)
}

pub(super) fn without_keys(text: &OsStr, vault: &Vault) -> OsString {
    OsStr::from_bytes(&vault.hide(text.as_bytes())).to_owned()
}
