//! Assembles the services of a run: the host that does the policy engine's I/O, the proxy's
//! pipeline, and the writers of the log, the traces and the audit trail.

use std::io::{self, PipeReader};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use intutic_actions::Branches;
use intutic_dlp::{Credentials, Scanner, Vault};
use intutic_egress::Egress;
use intutic_evidence::Grade;
use intutic_host::questions::Questions;
use intutic_host::{
    Background, Follower, Host, HostParts, Journal, LiveRun, ProcessTree, RunEnvironment, Traces,
};
use intutic_policy::{Engine, Membership};
use intutic_proxy::aws::Aws;
use intutic_proxy::{GitParts, Inlets, Pipeline, PipelineParts, Tracer};

use super::control::Sockets;
use super::folder::EvidenceFolder;
use super::prompt::{self, Prompt};
use super::{approvals, retention};
use crate::audit::TrailWriter;
use crate::audit::otlp::Exporter;
use crate::capture::KernelWitness;
use crate::config::{Config, Sharing};
use crate::delivery::Delivery;
use crate::git::{ObjectStore, Repository};
use crate::home::{Signer, State};
use crate::run::RunArguments;
use crate::support::heap;
use crate::workspace::TestListings;

pub(super) struct Services {
    pub(super) journal: Arc<Journal>,
    /// This pipe becomes readable if the log cannot be written.
    pub(super) log_failure: PipeReader,
    pub(super) host: Arc<Host>,
    pub(super) live_run: Arc<LiveRun>,
    pub(super) egress: Arc<Egress>,
    pub(super) test_listings: Arc<TestListings>,
    pub(super) delivery: Arc<Delivery>,
    questions: Questions,
    scanner: Arc<Scanner>,
    environment: Arc<RunEnvironment>,
    background: Background,
    traces: Arc<Traces>,
    trail: Arc<TrailWriter>,
    exporter: Option<Arc<Exporter>>,
}

impl Services {
    /// Also returns what the prompt needs, if there may be a person to ask.
    pub(super) fn new(
        arguments: &RunArguments,
        config: &Config,
        (state, session, signer): (&State, &str, &Signer),
        folder: &EvidenceFolder,
        scanner: Arc<Scanner>,
    ) -> Result<(Self, Option<prompt::Parts>)> {
        let Config { workspace, access, oversight, .. } = config;
        let (graph, role) = (arguments.graph.as_deref(), arguments.role.as_deref());
        let shared = state.shared(config.sharing.as_ref().map(Sharing::settings).transpose()?)?;
        graph.map_or(Ok(()), |graph| LiveRun::check_graph(&shared, graph))?;

        let background = Background::start()?;
        let trail = Arc::new(TrailWriter::new(state.trail(workspace), session, background.clone()));
        let collectors = Vec::from_iter(oversight.otlp.iter().chain(&arguments.otlp).cloned());
        let exporter = Exporter::start(collectors, session)?.map(Arc::new);
        let exporting = exporter.iter().map(|exporter| exporter.clone() as Arc<dyn Follower>);
        let test_listings = Arc::new(TestListings::default());
        let delivery = Arc::new(Delivery::default());
        let followers = [test_listings.clone() as _, trail.clone() as _, delivery.clone() as _];
        let followers = exporting.chain(followers).collect();
        let (journal, log_failure) = Journal::new(folder.log()?, followers)?;
        let journal = Arc::new(journal);

        let (place, records, spool) = (config.place(), shared.shared_records(), shared.spool());
        let shown = scanner.scrub(&place.root);
        let live_run =
            LiveRun::new(state.folder.clone(), shared, journal.clone(), session, graph, &shown);
        let live_run = Arc::new(live_run);
        let wait = approvals::wait(config, arguments.approval_wait);
        let queue = (!wait.is_zero() && Prompt::is_possible()).then(Questions::open);
        let questions = queue.as_ref().map(|queue| queue.0.clone()).unwrap_or_default();
        let approvals =
            approvals::of_run(live_run.clone(), config, signer, (questions.clone(), wait));
        let (root, is_isolated) = (workspace.clone(), arguments.isolate);
        let branches = Box::new(move |folder: &Path| branches(folder, &root, is_isolated));
        let environment =
            Arc::new(RunEnvironment::new(live_run.clone(), workspace, approvals, branches));

        let membership = Membership { session: session.to_owned(), graph: arguments.graph.clone() };
        let engine = Engine::new(scanner.clone(), config.policy(), role, config.limits.model);
        let engine = engine.recording_prompts(!oversight.prompts_off);
        let budget = config.budget.clone();
        let parts =
            HostParts { environment: environment.clone(), budget, records: Some(records), spool };
        let host = Host::new(engine.at(place).named(membership), parts);
        host.engine().recall_refusals(&state.folder.refusals()?);

        let hosts_file = std::fs::read("/etc/hosts").unwrap_or_default();
        let egress = Egress::new(config.rules.clone(), arguments.monitor)
            .under(config.managed.egress.clone())
            .with_hosts_file(&String::from_utf8_lossy(&hosts_file))
            .passing_through(access.passthrough.clone())
            .reaching_host_ports(access.host_ports.clone())
            .denying(access.deny.clone())
            .asking(access.ask.clone());
        let egress = Arc::new(egress);
        let prompt = queue.map(|queue| prompt::Parts {
            workspace: workspace.clone(),
            egress: egress.clone(),
            journal: journal.clone(),
            queue,
            wait,
        });
        let services = Self {
            host: Arc::new(host),
            traces: Arc::new(Traces::new(&state.folder)),
            egress,
            questions,
            journal,
            log_failure,
            live_run,
            scanner,
            environment,
            background,
            trail,
            exporter,
            test_listings,
            delivery,
        };
        Ok((services, prompt))
    }

    pub(super) fn pipeline(
        &self,
        (vault, aws, git): (Vault, Aws, GitParts),
        config: &Config,
    ) -> io::Result<Pipeline> {
        let gateways = config.gateways.iter().map(|(provider, host)| (*provider, host.to_string()));
        let credentials = Credentials::new(gateways).under(self.egress.clone());
        Pipeline::new(PipelineParts {
            host: self.host.clone(),
            journal: self.journal.clone(),
            tracer: Some(Tracer {
                traces: self.traces.clone(),
                run: self.live_run.clone(),
                background: self.background.clone(),
            }),
            scanner: self.scanner.clone(),
            credentials: credentials.using(self.scanner.clone()),
            limits: config.limits.of_proxy(),
            repository_of: |pid| Some(Box::new(ObjectStore::of_process(pid)?)),
            questions: self.questions.clone(),
            trim_heap: heap::trim,
            vault,
            aws,
            git,
        })
    }

    pub(super) fn inlets(&self, opened: Sockets) -> Result<Inlets> {
        let Sockets { listener, dns, events, sockets, ssh_agent } = opened;
        let (journal, scanner) = (self.journal.clone(), self.scanner.clone());
        let tree = ProcessTree::new(&self.host, journal.clone(), scanner.clone());
        let witness = KernelWitness::start(events, tree, journal, scanner)?;
        let reader = witness.clone();
        self.environment.catch_up_with(move || reader.catch_up());
        Ok(Inlets { listener, dns, witness, sockets: Arc::new(sockets), ssh_agent })
    }

    /// Saves what later runs need. Gives a warning for each failure.
    pub(super) fn close(self, config: &Config, state: &State, grade: Grade) -> Vec<String> {
        let (conversations, memory) = self.host.engine().memory();
        let kept = [
            state.folder.remember_refusals(&self.host.engine().new_refusals()),
            self.environment.close(&conversations, &memory),
            retention::apply(state, config, &self.live_run.session),
        ];
        let failures = kept.into_iter().filter_map(Result::err).map(|error| format!("{error:#}"));
        let unexported = self.exporter.and_then(|exporter| exporter.finish(grade));
        failures
            .chain(self.traces.complaint())
            .chain(self.trail.complaint())
            .chain(self.delivery.complaint())
            .chain(unexported)
            .collect()
    }

    /// Logs the answers that no call has used, and waits until all queued traces and trail entries
    /// are written.
    pub(super) fn flush(&self) {
        self.environment.close_approvals();
        self.background.flush();
    }
}

/// The current and the default branch of the repository around `folder`. An isolated agent works on
/// a copy, so the real checkout does not tell its current branch.
fn branches(folder: &Path, workspace: &Path, is_isolated: bool) -> Branches {
    let folders = folder.ancestors().take_while(|folder| folder.starts_with(workspace));
    folders.filter_map(Repository::at).next().map_or_else(Branches::default, |repository| {
        Branches {
            current: repository.branch().filter(|_| !is_isolated),
            default: repository.default_branch(),
        }
    })
}
