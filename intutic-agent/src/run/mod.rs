//! `intutic run`: the caller's side of a session, from reading the policy to signing the evidence.

mod control;
mod folder;
mod foreground;
mod layout;
mod provenance;
mod reloading;
mod stdio;
mod summary;
mod tending;
mod ticker;

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use intutic_evidence::event::{End, Event};
use intutic_evidence::{Predicate, SigningKey};
use intutic_policy::Engine;
use intutic_policy::budget::Caps;
use intutic_policy::dlp::Vault;
use intutic_policy::egress::Egress;
use intutic_sandbox::signals::Signals;
use jiff::Timestamp;
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{AccessFlags, access, geteuid};

use self::control::Control;
use self::folder::EvidenceFolder;
use self::foreground::Foreground;
use self::layout::Layout;
use self::reloading::Reloading;
use self::tending::Tending;
use crate::cli::RunArguments;
use crate::config::Config;
use crate::exec::Root;
use crate::journal::Journal;
use crate::pipeline::Pipeline;
use crate::proxy::{self, Parts};
use crate::state::{Commons, Presence, State, Traces, WorkspaceStore};
use crate::supervisor::{Link, Request};
use crate::tls::{self, Authority};
use crate::{RUN_FAILED, terminal};

pub(crate) fn run(arguments: &RunArguments) -> Result<u8> {
    let mut config = Config::load(arguments.policy.as_deref(), arguments.role.as_deref(), None)?;
    config.allow(&arguments.allow);
    let flags = Caps { run: arguments.budget, turns: arguments.max_turns, ..Caps::default() };
    config.budget.caps.tighten(flags);
    config.remarks().iter().for_each(terminal::say);

    let foreground = Foreground::note();
    let outcome = run_session(arguments, config);
    drop(foreground);
    let Outcome { predicate, folder, complaints, is_breached } = outcome?;

    complaints.iter().for_each(terminal::say);
    summary::print(&predicate, folder.path());
    if let Some(required) = arguments.require.filter(|required| predicate.grade < *required) {
        bail!("the grade is {}, and --require asks for {required}", predicate.grade);
    }
    Ok(if is_breached { RUN_FAILED } else { predicate.exit_status })
}

struct Outcome {
    predicate: Predicate,
    folder: EvidenceFolder,
    /// Held back until the terminal is ours again.
    complaints: Vec<String>,
    is_breached: bool,
}

/// When this returns, by any way, the supervisor has taken the sandbox down and exited.
fn run_session(arguments: &RunArguments, config: Config) -> Result<Outcome> {
    let (state, session) = (State::open()?, &new_session_id());
    let key = state.signing_key()?;
    let vault = open_vault(&config, &key)?;
    let scanner = Arc::new(config.dlp.scanner(vault.literals())?);
    state.pins()?;
    let graph = arguments.graph.as_deref();
    let root = Root { graph: graph.unwrap_or(session).to_owned(), node: session.clone() };
    let stdio_holes = stdio::holes()?;

    // Nothing is made until sudo has its password, so Ctrl-C at that prompt leaves nothing.
    let link = Link::open(session)?;
    let signals = Signals::catch()?;
    let out = arguments.out.clone().unwrap_or_else(|| state.session_folder(session));
    let folder = EvidenceFolder::create(&out)?;
    let authority = Authority::new(session)?;
    let hidden: Vec<_> = state.folders_to_hide().chain([folder.path().to_owned()]).collect();
    let Layout { plan, host_sockets } =
        Layout::new(&arguments.command, &config, &hidden, authority.pem(), &vault, &root)?;
    // Like the signal mask, this is per thread, so it comes before any thread does.
    intutic_sandbox::drop_capabilities()?;
    folder.check_writable()?;
    warn_if_root_is_locked_out(&config.workspace);
    link.channel.send_with(&Request::Build(Box::new(plan)), &stdio::descriptors())?;

    // The supervisor builds the sandbox meanwhile.
    let start =
        provenance::describe(arguments, &config, session, host_sockets.is_none(), &scanner)?;
    let commons = Commons::open(&state, config.sharing.as_ref())?;
    graph.map_or(Ok(()), |graph| Presence::check_graph(&commons, graph))?;
    let (journal, log_failure) = Journal::new(folder.log()?)?;
    let journal = Arc::new(journal);
    let (role, place) = (arguments.role.as_deref(), config.place());
    let traces = Arc::new(Traces::new(&state));
    let membership = commons.membership(session, graph);
    let presence =
        Presence::new(commons, journal.clone(), session, graph, &scanner.scrub(&place.root));
    let presence = Arc::new(presence);
    let store = Arc::new(WorkspaceStore::new(&state, &config.workspace, presence.clone()));
    let engine = Engine::enforcing(scanner.clone(), config.policy(), role, config.limits.model);
    let engine = Arc::new(
        engine.at(place).keeping(store.clone()).joining(membership, config.budget.clone()),
    );
    engine.recall_refusals(&state.refusals()?);
    engine.note_command(&Vec::from_iter(
        arguments.command.iter().map(|word| word.to_string_lossy().into_owned()),
    ));
    let reloader = config.reloader(role);
    let Config { rules, limits, gateways, .. } = config;
    let pipeline = Pipeline::new(
        engine.clone(),
        scanner.clone(),
        vault,
        &gateways,
        limits,
        traces.clone(),
        presence.clone(),
    );
    let launches = pipeline.launches.clone();
    let parts = Parts {
        egress: Egress::new(rules, arguments.monitor),
        pipeline,
        upstream_tls: tls::upstream_config()?,
        journal: journal.clone(),
        authority,
        scanner,
        limits,
    };
    allow_many_descriptors()?;

    let mut control = Control::new(&link, &journal, host_sockets);
    let proxy = proxy::start(parts, control.await_sandbox()?).context("cannot start the proxy")?;
    journal.record(&Event::Start(Box::new(start)));
    stdio_holes.into_iter().for_each(|hole| journal.record_hole(hole));

    let reloading = Reloading::start(reloader, engine.clone(), journal.clone())?;
    let tending = Tending::start(engine.clone(), presence, launches)?;

    let unsealed = || format!("the run in {} is unsealed", folder.path().display());
    let exit_status = control.run_agent(&signals, &log_failure);
    let reload_remarks = reloading.stop();
    match exit_status {
        Ok(_) => proxy.drain(),
        Err(_) => drop(proxy),
    }
    let state_remarks = tending.stop();
    let exit_status = exit_status.with_context(unsealed)?;
    let counters = control.finish().with_context(unsealed)?;
    journal.record(&Event::End(End { exit_status, counters }));
    let sealed = journal.seal(&key).with_context(unsealed)?;
    folder.write_attestation(&sealed.attestation).with_context(unsealed)?;
    let Control { mut complaints, is_breached, .. } = control;
    let (conversations, memory) = engine.memory(session);
    let kept =
        [state.remember_refusals(&engine.new_refusals()), store.close(&conversations, &memory)];
    complaints.extend(kept.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")));
    complaints.extend(reload_remarks.into_iter().chain(state_remarks).chain(traces.complaint()));
    Ok(Outcome { predicate: sealed.predicate, folder, complaints, is_breached })
}

fn open_vault(config: &Config, key: &SigningKey) -> Result<Vault> {
    let vault = Vault::new(config.bindings.clone(), &key.derive_secret("stand-ins"))?;
    let named = std::env::var_os("CLAUDE_CONFIG_DIR").map(PathBuf::from);
    // Read once, before the agent could put a stranger's login there.
    if vault.guards_logins()
        && let Some(folder) = named.or_else(|| Some(std::env::home_dir()?.join(".claude")))
        && let Ok(login) = std::fs::read(folder.join(".credentials.json"))
    {
        vault.accept_login(&login);
    }
    Ok(vault)
}

/// Without capabilities, uid 0 is bound by file permissions like any other user.
fn warn_if_root_is_locked_out(workspace: &Path) {
    if geteuid().is_root() && access(workspace, AccessFlags::W_OK) == Err(Errno::EACCES) {
        terminal::say(format_args!(
            "the agent is root without capabilities, and cannot write to {}; run intutic as that \
             folder's owner, with no sudo in front, or chown it",
            workspace.display()
        ));
    }
}

/// Sorts by time, and cannot be guessed ahead by another user.
fn new_session_id() -> String {
    let random = RandomState::new().hash_one(std::process::id()) as u32;
    format!("{}-{random:08x}", Timestamp::now().strftime("%Y%m%dT%H%M%SZ"))
}

/// Each of the agent's connections takes two. The agent keeps the caller's own limit.
fn allow_many_descriptors() -> Result<()> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?)
}
