//! The caller's side of one session, from planning the sandbox to signing the evidence.

mod approvals;
mod arguments;
mod changes;
mod control;
mod folder;
mod foreground;
mod git_setup;
mod heartbeat;
mod line_ends;
mod origin;
mod plan;
mod prompt;
mod provenance;
mod publishing;
mod reloading;
mod retention;
mod secrets;
mod services;
mod stdio;
mod ticker;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use intutic_dlp::Scanner;
use intutic_evidence::Predicate;
use intutic_evidence::event::{End, Event, PROCESS_WITNESS, Start};
use intutic_proxy::tls::{self, Authority};
use intutic_proxy::{Chain, GitParts, Parts};
use intutic_sandbox::signals::Signals;
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{AccessFlags, access, geteuid};

pub(crate) use self::arguments::RunArguments;
use self::control::Control;
use self::folder::EvidenceFolder;
pub(crate) use self::foreground::Foreground;
use self::git_setup::LfsHook;
use self::heartbeat::Heartbeat;
pub(crate) use self::plan::exposure;
use self::plan::{Diagnosis, Layout, RunParts};
use self::prompt::Prompt;
use self::reloading::{Reloading, Watch};
use self::secrets::Secrets;
use self::services::Services;
use crate::capture::supervisor::{Link, Request};
use crate::config::{Config, Lock, quotable};
use crate::delivery::Destination;
use crate::home::{Root, State, new_session_id, run_socket};
use crate::support::progress::Progress;
use crate::support::{heap, terminal};
use crate::workspace::{Detail, LatestSnapshot, Recording};

pub(crate) struct Outcome {
    pub(crate) predicate: Predicate,
    pub(crate) folder: EvidenceFolder,
    /// The summary's rows that are not part of the evidence, such as how to undo the run.
    pub(crate) rows: Vec<(&'static str, Vec<String>)>,
    pub(crate) recording: Recording,
    pub(crate) signals: Signals,
    /// Warnings, which are printed only after the agent has released the terminal.
    pub(crate) complaints: Vec<String>,
    pub(crate) is_breached: bool,
}

/// Runs one session. However this returns, the supervisor has taken the sandbox down and exited.
pub(crate) fn run_session(arguments: &RunArguments, mut config: Config) -> Result<Outcome> {
    let (published, moved_ports) = publishing::listen(&mut config.access, &arguments.publish)?;
    let (state, session) = (State::open()?, &new_session_id());
    let latest = LatestSnapshot::load(&state, &config.workspace);
    let secrets = Secrets::find(arguments, &config, &state, &latest)?;
    state.folder.pins()?;
    let graph = arguments.graph.as_deref();
    let root = Root { graph: graph.unwrap_or(session).to_owned(), node: session.clone() };
    let mut holes = stdio::holes()?;
    for hole in &holes {
        config.managed.check(Lock::HostSockets, &format!("{hole}, which"))?;
    }
    holes.extend(granted("host socket", &config.access.host_sockets, &secrets.scanner));
    let (chain, ssh_agent) = (Chain::from_environment()?, secrets.ssh_agent(&config)?);
    moved_ports.iter().for_each(terminal::say);

    // No file is created until sudo has its password, so Ctrl-C at that prompt leaves nothing
    // behind.
    let link = Link::open(session)?;
    let signals = Signals::catch()?;
    let out = arguments.out.clone().unwrap_or_else(|| state.session_folder(session));
    let folder = EvidenceFolder::create(&out)?;
    if arguments.out.is_some()
        && let Err(error) = folder.exclude_from_git(&config.workspace)
    {
        terminal::say(format_args!(
            "keep the evidence out of your commits; git's info/exclude cannot be written: {error}"
        ));
    }
    let authority = Authority::new(session)?;
    let Secrets { signer, vault, git, aws, audit, scanner } = secrets;
    let run_parts = RunParts {
        state: &state,
        evidence: folder.path(),
        signer: &signer,
        audit_secrets: &audit,
        authority: &authority,
        vault: &vault,
        aws: &aws,
        git: &git,
        scanner: &scanner,
        root: &root,
        has_ssh_agent: ssh_agent.is_some(),
        signals: &signals,
    };
    let Layout { plan, mut file_watcher, landlock, host_sockets, no_diff, isolation, temporary } =
        Layout::new(arguments, &config, &run_parts)?;
    let devices = BTreeSet::from_iter(plan.devices.iter().map(|(node, _)| node));
    holes.extend(granted("device", devices, &scanner));
    // Capabilities belong to a thread, as the signal mask does, so they are dropped while no other
    // thread has any.
    intutic_sandbox::drop_capabilities()?;
    folder.check_writable()?;
    warn_if_root_is_locked_out(&config.workspace);
    link.channel.send_with(&Request::Build(Box::new(plan)), &stdio::descriptors())?;

    // The supervisor builds the sandbox while the rest is prepared here.
    let start = provenance::describe(arguments, &config, session, (landlock, &state), &scanner)?;
    let mut start = Start { upstream_proxies: chain.proxies.clone(), ..start };
    let (services, unasked) =
        Services::new(arguments, &config, (&state, session, &signer), &folder, scanner.clone())?;
    let Services { journal, host, live_run, egress, log_failure, .. } = &services;
    let own_files = state.folders_to_hide().chain([folder.path().to_owned()]);
    let own_files = own_files.chain(signer.file.clone());
    let diagnosis = Diagnosis::new(file_watcher.view.clone(), &config, own_files, scanner.clone());
    host.obstacles().diagnose_with(move |symptom| diagnosis.cause(symptom));
    let role = arguments.role.as_deref();
    let is_gated = config.gate().autonomy().is_some();
    let watch = Watch::new(&config, role, &state, (host.engine().clone(), journal.clone()))?;
    let lfs_hook = LfsHook::of(&file_watcher.scope).map(Arc::new);
    let before_push = lfs_hook.clone().map(|hook| Box::new(move || hook.install_if_needed()) as _);
    let git_parts = GitParts { forge: git.forge(&config), before_push };
    let pipeline = services.pipeline((vault, aws, git_parts), &config)?;
    let launches = pipeline.launches.clone();
    let parts = Parts {
        egress: egress.clone(),
        chain,
        published,
        ssh_agent,
        pipeline,
        upstream_tls: tls::upstream_config()?,
        journal: journal.clone(),
        authority,
        scanner: scanner.clone(),
        limits: config.limits.of_proxy(),
    };
    allow_many_descriptors()?;

    let mut recording =
        Recording::begin((&state, session), &file_watcher.scope, latest, isolation, &signals)?;
    let mut control = Control::new(&link, journal, host_sockets);
    let (sockets, work_folder, temporary) = control.await_sandbox(temporary)?;
    // The sandbox's processes exist by now, so they do not inherit this setting.
    heap::allow_huge_pages(false);
    start.unwitnessed = control.unwitnessed.take();
    start.protections.extend(start.unwitnessed.is_none().then(|| PROCESS_WITNESS.to_owned()));
    let words = arguments.command.iter().map(|word| word.to_string_lossy().into_owned());
    host.note_command(&Vec::from_iter(words), start.witnesses_processes());
    let proxy =
        intutic_proxy::start(parts, services.inlets(sockets)?).context("cannot start the proxy")?;
    journal.record(&Event::Start(Box::new(start.clone())));
    let destinations = Destination::all(&config.oversight);
    services.delivery.begin((&state, destinations), (&start, &signer.key), folder.path())?;
    holes.into_iter().for_each(|hole| journal.record_hole(hole));
    let listed = arguments
        .out
        .as_ref()
        .map_or(Ok(()), |_| state.note_out_folder(session, folder.path(), live_run.workspace()));
    run_socket::serve(session, egress.clone(), journal.clone(), quotable)?;

    let reloading = Reloading::start(watch)?;
    let heartbeat =
        Progress::show("waiting for the shared state, which may be locked", None, |_| {
            Heartbeat::start(host.clone(), live_run.clone(), launches)
        })?;

    recording.start(services.test_listings.clone());
    let prompt = unasked.zip(control.prompt_handles.take()).map(Prompt::start).transpose()?;
    let exit_status =
        control.run_agent(&signals, log_failure, (&mut file_watcher, &work_folder), prompt);
    let reload_remarks = reloading.stop();
    let lookup_remarks = proxy.remarks();
    match exit_status {
        Ok(_) => proxy.drain(),
        Err(_) => proxy.abort(),
    }
    services.flush();
    let state_remarks = heartbeat.stop();
    // The supervisor takes the sandbox down while the workspace is examined.
    let ended = exit_status.and_then(|status| Ok((status, control.finish()?)));
    let lfs_remark = lfs_hook.and_then(|hook| hook.close());
    let changes = file_watcher.close(&work_folder, &recording.scratch_folder(), &scanner);
    let detail = Detail { scanner: &scanner, diffs_off: config.oversight.diffs_off };
    let mut ending = recording.end(&temporary, !changes.kept_out.is_empty(), detail, &signals);
    let rows = std::mem::take(&mut ending.rows);
    let accounted = is_gated.then(|| host.engine().accounted());
    let changes = changes::complete(changes, ending, no_diff, accounted.as_ref(), &scanner);
    journal.record(&Event::Changes(Box::new(changes)));
    let unsealed = || {
        // An unsealed run prints no summary, so say here where the agent's work is.
        rows.iter().flat_map(|(_, lines)| lines).for_each(terminal::say);
        format!("the run in {} is unsealed", folder.path().display())
    };
    let (exit_status, counters) = ended.with_context(unsealed)?;
    journal.record(&Event::End(End { exit_status, counters }));
    let sealed = journal.seal(&signer.key).with_context(unsealed)?;
    folder.write_attestation(&sealed.attestation).with_context(unsealed)?;
    let delivery = services.delivery.clone();
    delivery.end(&folder.log()?, &sealed);
    let Control { mut complaints, is_breached, .. } = control;
    complaints.extend(listed.err().map(|error| format!("{error:#}")));
    complaints.extend(reload_remarks.into_iter().chain(state_remarks));
    complaints.extend(moved_ports.into_iter().chain(lookup_remarks).chain(lfs_remark));
    let rows = [vec![("blocked", host.obstacles().lines())], rows].concat();
    complaints.extend(services.close(&config, &state, sealed.predicate.grade));
    Ok(Outcome {
        predicate: sealed.predicate,
        folder,
        rows: [rows, delivery.rows()].concat(),
        complaints,
        is_breached,
        recording,
        signals,
    })
}

/// Describes each of `paths` as a hole in the sandbox.
fn granted(
    kind: &str,
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
    scanner: &Scanner,
) -> Vec<String> {
    let line = |path: &Path| format!("the {kind} {} was granted", path.display());
    paths.into_iter().map(|path| scanner.scrub(&line(path.as_ref())).into_owned()).collect()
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

/// Raises our limit on open files, since each of the agent's connections takes two descriptors. The
/// agent keeps the caller's original limit.
fn allow_many_descriptors() -> Result<()> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?)
}
