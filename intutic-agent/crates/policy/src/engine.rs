//! The active policy and the memory of one run, which every judgement uses.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use http::HeaderMap;
use intutic_actions::{Action, Actions, Branches, Change, Place, TargetKind, is_secret_path};
use intutic_dlp::Scanner;
use intutic_wire::{Additions, Limits, Refusal, Request, ToolCall};

use crate::budget::Enforcement;
use crate::calls::{Activity, Call, Tally, UnscrubbedActivity};
use crate::detectors::{InputText, PendingFinding};
use crate::graph::{Caller, Capability, Claim, Kind, Membership, Node};
use crate::id::Id;
use crate::policy::{ActivePolicy, Policy};
use crate::rules::commands::Accounted;
use crate::session::{Memory, RecentBodies, RefusedItem, RunCommand, Session};

/// Names and reasons from the traffic can be of any length, so they are cut to this for the log.
const REPORTED_BYTES: usize = 512;

/// One run's policy and memory. Threads may share an engine, and its locks are never held during
/// I/O.
pub struct Engine {
    pub(crate) scanner: Arc<Scanner>,
    pub(crate) limits: Limits,
    pub(crate) place: Place,
    pub(crate) role: Option<String>,
    pub(crate) membership: Membership,
    /// Whether a model or its client has been given a placeholder for a secret.
    pub(crate) has_redacted: AtomicBool,
    pub(crate) records_prompts: bool,
    pub(crate) recent_bodies: RecentBodies,
    policy: RwLock<Arc<ActivePolicy>>,
    session: Mutex<Session>,
}

impl Engine {
    /// An engine that enforces the parts of `policy` that apply to `role`.
    pub fn new(scanner: Arc<Scanner>, policy: Policy, role: Option<&str>, limits: Limits) -> Self {
        let policy = ActivePolicy::new(policy.into(), 0, (role, &[]), &scanner);
        Self {
            policy: RwLock::new(policy.into()),
            role: role.map(str::to_owned),
            place: Place::default(),
            membership: Membership::default(),
            has_redacted: AtomicBool::new(false),
            records_prompts: true,
            recent_bodies: RecentBodies::default(),
            session: Mutex::default(),
            scanner,
            limits,
        }
    }

    /// Sets where the agent works, against which its paths are resolved.
    #[must_use]
    pub fn at(self, place: Place) -> Self {
        Self { place, ..self }
    }

    /// Sets the names of the run and of the graph that it joins.
    #[must_use]
    pub fn named(self, membership: Membership) -> Self {
        Self { membership, ..self }
    }

    /// Sets whether the log and the trail may hold what a person wrote.
    #[must_use]
    pub fn recording_prompts(self, records_prompts: bool) -> Self {
        Self { records_prompts, ..self }
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    pub fn membership(&self) -> &Membership {
        &self.membership
    }

    /// Applies `policy` to everything that is judged from now on. The run's memory is kept.
    pub fn load(&self, policy: Policy) {
        let mut current = self.policy.write().unwrap_or_else(PoisonError::into_inner);
        let generation = current.generation + 1;
        let roles = (self.role.as_deref(), &[][..]);
        *current = Arc::new(ActivePolicy::new(policy.into(), generation, roles, &self.scanner));
    }

    /// Which of the budget's caps the current policy enforces.
    pub fn enforcement(&self) -> Enforcement {
        self.policy().enforcement()
    }

    /// Notes the command that the run starts. An action that a person typed needs no default
    /// approval. `is_witnessed` says whether the kernel reports the run's processes. If not, the
    /// tests in `make test && ./ship.sh` count as run.
    pub fn note_command(&self, words: &[String], branches: Branches, is_witnessed: bool) {
        let arguments = &serde_json::json!({ "command": words }).to_string();
        let written = ToolCall { name: "shell", arguments, ..ToolCall::default() };
        let call = self.read_call(&written, None, Some(&branches), &self.policy());
        let session = &mut *self.session();
        session.command =
            RunCommand { acts: call.reading.acts.clone(), is_alone: call.reading.runs_script() };
        session.processes.are_witnessed = is_witnessed;
        if !is_witnessed && call.reading.tests_before_all().is_some() {
            let ran = Actions::default().with(Action::RunTests);
            session.ledger.note_run(&Call::of_acts(Vec::new()), ran);
        }
    }

    /// Notes that a model request was made. From then on, any program may be acting for the model.
    pub fn note_model(&self) {
        self.session().command.is_alone = false;
    }

    /// Loads what earlier runs refused, so that a resumed conversation can move on from those
    /// items.
    pub fn recall_refusals(&self, earlier: &[RefusedItem]) {
        self.session().recall(earlier);
    }

    /// Returns what this run has refused, for a later run's [`Self::recall_refusals`].
    pub fn new_refusals(&self) -> Vec<RefusedItem> {
        self.session().newly_refused.clone()
    }

    /// Returns the names of the run's conversations, and what a later run needs to resume them.
    pub fn memory(&self) -> (BTreeSet<String>, Memory) {
        self.session().memory(&self.membership.session)
    }

    /// The files that this run's calls said they would change, as seen by the command gate.
    pub fn accounted(&self) -> Accounted {
        self.session().ledger.written.accounted.clone()
    }

    /// Returns this run's counts for the other runs of its graph, with the call `intent` included.
    pub fn tally(&self, intent: Option<&Call>) -> Tally {
        self.session().ledger.own_with(intent)
    }

    /// Sets the counts of the graph's other runs, by session id.
    pub fn set_peers(&self, peers: BTreeMap<String, Tally>) {
        self.session().ledger.peers = peers;
    }

    pub(crate) fn policy(&self) -> Arc<ActivePolicy> {
        self.policy.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn policy_for(&self, claims: &[Claim]) -> Arc<ActivePolicy> {
        self.policy().under(self.role.as_deref(), claims, &self.scanner)
    }

    pub(crate) fn session(&self) -> MutexGuard<'_, Session> {
        // A count that a panic left half updated errs on the side of refusing.
        self.session.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Identifies the node that sent a request. `request` is `None` if it is not a model request.
    pub(crate) fn node(
        &self,
        caller: &Caller<'_>,
        headers: &HeaderMap,
        request: Option<&Request<'_>>,
    ) -> Result<Node, Refusal> {
        match Node::of(caller, headers, request, &self.membership, self.role.as_deref()) {
            Ok(node) => Ok(node.renamed(&self.membership.session, |name| self.reportable(name))),
            Err(cause) => {
                let cause = self.reportable(&cause);
                Err(Refusal::unchecked(400, "invalid_request_error", "node_kind", &cause))
            }
        }
    }

    /// The first ancestor of `node` whose kind may not spawn, with that kind.
    pub(crate) fn ancestor_without_spawn(&self, node: &Node) -> Option<(String, Kind)> {
        node.ancestors.iter().find_map(|(name, claims)| {
            Some((name.clone(), self.policy_for(claims).rules.bars(Capability::Spawn)?))
        })
    }

    /// The folder whose git branches [`Self::read_call`] needs. Only a push needs them, and they
    /// are read for each push because the agent may have switched branches.
    pub(crate) fn branches_folder<'a>(
        &'a self,
        call: &ToolCall<'_>,
        folder: Option<&'a str>,
    ) -> Option<&'a str> {
        call.arguments.contains("push").then(|| folder.unwrap_or(&self.place.folder))
    }

    pub(crate) fn read_call(
        &self,
        call: &ToolCall<'_>,
        folder: Option<&str>,
        branches: Option<&Branches>,
        policy: &ActivePolicy,
    ) -> Arc<Call> {
        let mut place = Cow::Borrowed(&self.place);
        if let Some(folder) = folder {
            folder.clone_into(&mut place.to_mut().folder);
        }
        if let Some(branches) = branches {
            place.to_mut().branches.clone_from(branches);
        }
        let Policy { gate, commands, declared, .. } = &*policy.source;
        Arc::new(Call::read(call, &place, gate, *commands, declared))
    }

    /// Ties new findings to the item with the id `within`, and removes any secret from their texts.
    pub(crate) fn attach(&self, within: Id, findings: Vec<PendingFinding>) -> Vec<PendingFinding> {
        let attach = |mut finding: PendingFinding| {
            finding.raw.reason = self.reportable(&finding.raw.reason);
            finding.raw.rule = self.reportable(&finding.raw.rule);
            finding.attached_to(within)
        };
        findings.into_iter().map(attach).collect()
    }

    /// Runs the detectors on a text that the model will read. `item` is the id of that text.
    pub(crate) fn check_text(
        &self,
        policy: &ActivePolicy,
        text: &InputText<'_>,
        item: Id,
    ) -> Vec<PendingFinding> {
        let mut findings = policy.detect(|detector, setup| (detector.on_text?)(text, setup));
        findings.iter_mut().for_each(|finding| finding.raw.topic = item);
        self.attach(item, findings)
    }

    /// Makes text from the traffic safe for a log or a message: short, on one line, with no secret.
    pub(crate) fn reportable(&self, text: &str) -> String {
        self.scanner.scrub_and_cut(text, REPORTED_BYTES).replace(char::is_control, " ")
    }

    /// Makes an activity safe to store or to give a custom rule.
    pub fn scrub_activity(&self, UnscrubbedActivity(mut activity): UnscrubbedActivity) -> Activity {
        let Activity { tools, manifest } = &mut activity;
        tools.iter_mut().for_each(|name| *name = self.reportable(name));
        for Change { tool, target, target_kind, .. } in manifest {
            *tool = self.reportable(tool);
            *target = match target_kind {
                TargetKind::Path => self.reportable(target),
                _ => self.reportable_command(target),
            };
        }
        activity
    }

    /// Like [`Self::reportable`] for a command or a URL. It also removes queries and header values.
    pub(crate) fn reportable_command(&self, command: &str) -> String {
        let command = self.scanner.scrub_command(command, is_secret_path);
        command[..command.floor_char_boundary(REPORTED_BYTES)].replace(char::is_control, " ")
    }
}

impl Additions for Engine {
    fn text_at(&self, item: &str) -> Option<String> {
        self.session().additions.get(Id::quick([item]))
    }

    fn redact(&self, text: &str) -> String {
        self.scanner.redact(text).into_owned()
    }
}
