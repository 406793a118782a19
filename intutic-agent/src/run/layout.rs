//! What the agent finds in the sandbox: its files and its environment.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use intutic_policy::dlp::Vault;
use intutic_sandbox::{FILES_FOLDER, HostSockets, Plan, View};

use crate::config::Config;
use crate::exec::{ROOT_FILE, Root};

/// Where the distributions keep the trusted roots.
const SYSTEM_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const BUNDLE: &str = "ca-bundle.pem";
const CA_ALONE: &str = "ca.pem";

/// Each names the file that some client takes its roots from, or adds to its own.
const TRUST_VARIABLES: [(&str, &str); 14] = [
    ("SSL_CERT_FILE", BUNDLE),
    ("AWS_CA_BUNDLE", BUNDLE),
    ("CARGO_HTTP_CAINFO", BUNDLE),
    ("CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", BUNDLE),
    ("CURL_CA_BUNDLE", BUNDLE),
    ("GIT_SSL_CAINFO", BUNDLE),
    ("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", BUNDLE),
    ("HTTPLIB2_CA_CERTS", BUNDLE),
    ("NIX_SSL_CERT_FILE", BUNDLE),
    ("PIP_CERT", BUNDLE),
    ("REQUESTS_CA_BUNDLE", BUNDLE),
    ("CODEX_CA_CERTIFICATE", CA_ALONE),
    ("DENO_CERT", CA_ALONE),
    ("NODE_EXTRA_CA_CERTS", CA_ALONE),
];

/// In any letter case. A client that obeyed one would ask for a host that is not there.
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

/// A first argument with one of these is the program that an interpreter is to run.
const SCRIPT_EXTENSIONS: [&str; 6] = ["cjs", "js", "mjs", "py", "sh", "ts"];

pub(super) struct Layout {
    pub(super) plan: Plan,
    /// Present where Landlock cannot guard the host's sockets, so that they need watching.
    pub(super) host_sockets: Option<HostSockets>,
}

impl Layout {
    pub(super) fn new(
        command: &[OsString],
        config: &Config,
        hidden: &[PathBuf],
        ca: String,
        vault: &Vault,
        root: &Root,
    ) -> Result<Self> {
        let mut view = View::new(&config.workspace);
        let working_folder = env::current_dir()?;
        let home = env::home_dir().and_then(|home| home.canonicalize().ok());
        for path in needed_paths(command) {
            view.carry(&working_folder.join(path));
        }
        for folder in ["TMPDIR", "XDG_RUNTIME_DIR"].into_iter().filter_map(env::var_os) {
            view.add_empty_folder(Path::new(&folder));
        }
        for folder in hidden {
            for needed in [Some(&working_folder), home.as_ref()].into_iter().flatten() {
                ensure!(
                    !needed.starts_with(folder),
                    "{} is hidden from the agent, which needs {}; keep the evidence and \
                     INTUTIC_HOME in folders of their own",
                    folder.display(),
                    needed.display()
                );
            }
            view.hide_folder(folder)?;
        }
        // The next run starts this file as root.
        view.protect_file(&env::current_exe()?)?;
        for path in config.guarded_paths() {
            view.protect_beside(&path, &config.workspace)?;
        }
        add_resolver_files(&mut view)?;
        view.add_file(BUNDLE, format!("{ca}{}", host_bundle()), &SYSTEM_BUNDLES);
        view.add_file(CA_ALONE, ca, &[]);
        view.add_file(ROOT_FILE, serde_json::to_string(root)?, &[]);

        let use_landlock = intutic_sandbox::landlock_guards_sockets();
        let host_sockets = (!use_landlock).then(|| HostSockets::mask(&mut view)).transpose()?;
        let command = command.iter().map(|word| without_keys(word, vault)).collect();
        let password = config.sharing.as_ref().and_then(|own| own.password_variable.as_deref());
        let mut environment = environment(vault);
        environment.retain(|(name, _)| {
            name != crate::lineage::VARIABLE && password.is_none_or(|password| name != password)
        });
        let plan = Plan::new(command, environment, view, use_landlock)?;
        Ok(Self { plan, host_sockets })
    }
}

/// What the command needs from the host, even if it lies in `/tmp` or `/run`.
fn needed_paths(command: &[OsString]) -> Vec<PathBuf> {
    let search_path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let program =
        command.first().map(Path::new).and_then(|program| match program.components().count() {
            1 => search_path.iter().map(|folder| folder.join(program)).find(|path| path.is_file()),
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

/// The agent keeps the host's roots for what never crosses the proxy, such as its own servers.
fn host_bundle() -> String {
    let named = env::var_os("SSL_CERT_FILE").map(PathBuf::from);
    let mut candidates = named.into_iter().chain(SYSTEM_BUNDLES.map(PathBuf::from));
    let bundle = candidates.find_map(|path| fs::read(path).ok()).unwrap_or_default();
    String::from_utf8_lossy(&bundle).into_owned()
}

fn environment(vault: &Vault) -> Vec<(OsString, OsString)> {
    let is_proxy =
        |name: &OsStr| PROXY_VARIABLES.iter().any(|proxy| name.eq_ignore_ascii_case(proxy));
    let trust =
        TRUST_VARIABLES.map(|(name, file)| (name.into(), format!("{FILES_FOLDER}/{file}").into()));
    let stand_ins = vault.stand_ins().map(|(name, stand_in)| (name.into(), stand_in.into()));
    let is_bound = |name: &OsStr| vault.stand_ins().any(|(bound, _)| bound == name);
    let callers = env::vars_os().filter(|(name, _)| !is_proxy(name) && !is_bound(name));
    // Of two values for one name, the later wins.
    callers
        .map(|(name, value)| (name, without_keys(&value, vault)))
        .chain(trust)
        .chain(stand_ins)
        .collect()
}

fn without_keys(text: &OsStr, vault: &Vault) -> OsString {
    OsStr::from_bytes(&vault.hide(text.as_bytes())).to_owned()
}
