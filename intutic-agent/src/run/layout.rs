//! What the agent finds in the sandbox: its files and its environment.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use intutic_policy::dlp::Vault;
use intutic_sandbox::{
    Access, Baseline, FILES_FOLDER, Guards, HostSockets, Landlock, Plan, SSH_AGENT_SOCKET, View,
    real_path,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::agent_files::AgentFiles;
use super::confinement::Confinement;
use super::isolation::Isolation;
use super::warden::Warden;
use crate::cli::RunArguments;
use crate::config::Config;
use crate::exec::{ROOT_FILE, Root};
use crate::files;
use crate::git::Repository;
use crate::state::{Signer, State};
use crate::tls::{Authority, java};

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
const JAVA_STORE: &str = "cacerts";
const NOTHING: &[&str] = &[];

/// What decides how git sees a file, and runs no program.
const DIFF_SETTINGS: [&str; 4] =
    ["core.filemode", "core.autocrlf", "core.symlinks", "core.excludesfile"];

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
    pub(super) warden: Warden,
    pub(super) landlock: Landlock,
    /// Present where Landlock cannot guard the host's sockets, so that they need watching.
    pub(super) host_sockets: Option<HostSockets>,
    /// Why the workspace, which is a repository, can have no diff.
    pub(super) no_diff: Option<String>,
}

/// What of the run's own the sandbox is given, or kept from.
pub(super) struct Belongings<'a> {
    pub(super) state: &'a State,
    pub(super) evidence: &'a Path,
    pub(super) signer: &'a Signer,
    pub(super) authority: &'a Authority,
    pub(super) vault: &'a Vault,
    pub(super) root: &'a Root,
    pub(super) has_ssh_agent: bool,
}

impl Layout {
    pub(super) fn new(
        arguments: &RunArguments,
        config: &Config,
        own: &Belongings<'_>,
    ) -> Result<Self> {
        let command = &arguments.command;
        let working_folder = env::current_dir()?;
        let needed =
            Vec::from_iter(needed_paths(command).iter().map(|path| working_folder.join(path)));
        let Confinement { mut view, mirrors, forbidden, .. } =
            Confinement::plan(config, command, &needed)?;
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
        own.signer.file.iter().for_each(|file| view.hide(file));
        // The next run starts this file as root.
        view.protect(&env::current_exe()?);
        add_resolver_files(&mut view)?;
        add_trust_files(&mut view, own.authority, !config.access.passthrough.is_empty());
        view.add_file(ROOT_FILE, serde_json::to_string(own.root)?, NOTHING);

        let is_open = |folder: &&PathBuf| !folder.exists() && view.access(folder) == Access::Write;
        let mut warden = Warden {
            guards: Guards::of(&view),
            vacant: config.rule_folders().filter(is_open).cloned().collect(),
            agent_files: AgentFiles::note(&config.workspace, &config.guarded_paths()),
            workspace: config.workspace.clone(),
            state: own.state.clone(),
            set_aside: Vec::new(),
            isolation: None,
            mirrors,
            forbidden,
        };
        let is_repository = |own: &Repository| own.common.join("objects").is_dir();
        let repository = Repository::at(&config.workspace).filter(is_repository);
        let (mut baseline, no_diff) =
            match repository.as_ref().map(|own| baseline(own, &view)).transpose() {
                Ok(baseline) => (baseline, None),
                Err(cause) => (None, Some(cause.to_string())),
            };

        if arguments.isolate {
            let (Some(repository), Some(baseline)) = (&repository, &mut baseline) else {
                let cause =
                    no_diff.as_deref().unwrap_or("this is no git repository; run `git init`");
                bail!("--isolate has git make the patch, and {cause}");
            };
            let (session, patch) = (&*own.root.node, arguments.patch.as_deref());
            warden.isolate(Isolation::new(
                repository,
                (own.state, session),
                patch,
                &hidden,
                &mut view,
            )?);
            baseline.wants_patch = true;
        }

        let landlock = Landlock::detect();
        let must_mask = landlock != Landlock::FilesAndSockets;
        let host_sockets = must_mask.then(|| HostSockets::mask(&mut view)).transpose()?;
        let command = command.iter().map(|word| without_keys(word, own.vault)).collect();
        let environment = environment(config, own, &view);
        let mut plan = Plan::new(command, environment, view, landlock)?;
        (plan.ceilings, plan.baseline) = (config.access.ceilings, baseline);
        (plan.has_ssh_agent, plan.host_ports) =
            (own.has_ssh_agent, config.access.host_ports.clone());
        Ok(Self { plan, warden, landlock, host_sockets, no_diff })
    }
}

fn baseline(repository: &Repository, view: &View) -> Result<Baseline> {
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
    let mut gits = files::on_path("git").filter(|git| git.is_absolute());
    let git = gits
        .find_map(|git| git.canonicalize().ok().filter(|real| view.access(real) == Access::Read));
    let git = git.context("there is no git on the PATH that the agent cannot change")?;
    let configured = repository.settings();
    let settings = DIFF_SETTINGS.iter().filter_map(|key| {
        let value = configured.iter().flat_map(|(_, file)| file.values(key)).last()?;
        Some(format!("{key}={value}"))
    });
    Ok(Baseline {
        git: git.into(),
        workspace: repository.root.clone().into(),
        index: repository.git.join("index").into(),
        common: repository.common.clone().into(),
        commit: repository.commit(),
        settings: settings.collect(),
        home: env::home_dir().map(OsString::from),
        wants_patch: false,
    })
}

/// What the command needs from the host, even if it lies in `/tmp` or `/run`.
fn needed_paths(command: &[OsString]) -> Vec<PathBuf> {
    let search_path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let program =
        command.first().map(Path::new).and_then(|program| match program.components().count() {
            1 => files::on_path(program).next(),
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

/// The agent keeps the host's roots for what the proxy does not answer, such as its own servers.
/// Java is given them only if a host is passed through.
fn add_trust_files(view: &mut View, authority: &Authority, has_passthrough: bool) {
    let named = env::var_os("SSL_CERT_FILE").map(PathBuf::from);
    let mut candidates = named.into_iter().chain(SYSTEM_BUNDLES.map(PathBuf::from));
    let bundle = candidates.find_map(|path| fs::read(path).ok()).unwrap_or_default();
    let roots = CertificateDer::pem_slice_iter(if has_passthrough { &bundle } else { &[] });
    let roots = Vec::from_iter(roots.flatten());
    let trusted =
        Vec::from_iter([authority.der()].into_iter().chain(roots.iter().map(|root| &**root)));
    let stores = java::installed_stores(files::on_path("java").next().as_deref());
    view.add_bytes(JAVA_STORE, java::trust_store(&trusted), &stores);
    view.add_file(BUNDLE, authority.pem() + &String::from_utf8_lossy(&bundle), &SYSTEM_BUNDLES);
    view.add_file(CA_ALONE, authority.pem(), NOTHING);
}

fn environment(config: &Config, own: &Belongings<'_>, view: &View) -> Vec<(OsString, OsString)> {
    let Belongings { vault, signer, has_ssh_agent, .. } = own;
    let password = config.sharing.as_ref().and_then(|own| own.password_variable.as_deref());
    let is_withheld = |name: &OsStr, value: &OsStr| {
        let named = [crate::lineage::VARIABLE, crate::otlp::HEADERS_VARIABLE, "SSH_AUTH_SOCK"]
            .into_iter()
            .chain(password);
        PROXY_VARIABLES.iter().any(|proxy| name.eq_ignore_ascii_case(proxy))
            || named.chain(vault.stand_ins().map(|(bound, _)| bound)).any(|own| own == name)
            || signer.is_in(name, value)
            // Without it, programs use /tmp.
            || name == "TMPDIR" && Path::new(value).is_absolute() && !view.is_writable(&real_path(value.as_ref()))
    };
    let trust =
        TRUST_VARIABLES.map(|(name, file)| (name.into(), format!("{FILES_FOLDER}/{file}").into()));
    let stand_ins = vault.stand_ins().map(|(name, stand_in)| (name.into(), stand_in.into()));
    let callers = env::vars_os().filter(|(name, value)| !is_withheld(name, value));
    // Of two values for one name, the later wins.
    callers
        .map(|(name, value)| (name, without_keys(&value, vault)))
        .chain(trust)
        .chain(stand_ins)
        .chain(has_ssh_agent.then(|| ("SSH_AUTH_SOCK".into(), SSH_AGENT_SOCKET.into())))
        .collect()
}

fn without_keys(text: &OsStr, vault: &Vault) -> OsString {
    OsStr::from_bytes(&vault.hide(text.as_bytes())).to_owned()
}
