//! Takes each request through the engine's steps, and does the I/O between them.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;
use intutic_actions::Branches;
use intutic_policy::budget::{Budget, BudgetStatus, Cost, Quote, Reservation, Service};
use intutic_policy::judge::{
    Answers, Gathered, Judgement, Lookup, Lookups, McpBatch, McpJudgement, Outcome, Question,
    RequestBody, RequestDetails, RequestHead, RequestHold, RequestJudge, RuleCase, ScannedRequest,
    WirePass, judge_ungated, request_hold, terminated,
};
use intutic_policy::{Caller, Case, Engine};
use intutic_store::{Key, Records};
use intutic_wire::Refusal;
use intutic_wire::bedrock::Counted;

use crate::blocking::{blocking, blocking_if};
use crate::environment::{Detached, Environment};
use crate::gauge::Gauge;
use crate::graph::Graph;
use crate::obstacles::Obstacles;
use crate::spending::{Spending, Unfunded};

/// Work on more new bytes than this is moved off the async workers. The slowest input, a deeply
/// nested shell command, takes about 20 ms at this size.
const LIGHT_BYTES: usize = 16 << 10;

/// One run's engine, together with its stores and environment. Threads may share a host.
pub struct Host {
    engine: Arc<Engine>,
    pub(crate) environment: Arc<dyn Environment>,
    pub(crate) graph: Graph,
    spending: Spending,
    obstacles: Arc<Obstacles>,
    /// How many heavy jobs are running: see [`Self::work`].
    heavy: Gauge,
}

/// What a host is built from. The default has no spending caps, and shares and stores nothing.
pub struct HostParts {
    pub environment: Arc<dyn Environment>,
    pub budget: Budget,
    /// The store in which spend and graphs are shared with other runs.
    pub records: Option<Arc<dyn Records>>,
    /// The local store and key that keep spend while `records` is unavailable.
    pub spool: Option<(Arc<dyn Records>, Key)>,
}

impl Default for HostParts {
    fn default() -> Self {
        Self {
            environment: Arc::new(Detached),
            budget: Budget::default(),
            records: None,
            spool: None,
        }
    }
}

impl Host {
    pub fn new(
        engine: Engine,
        HostParts { environment, budget, records, spool }: HostParts,
    ) -> Self {
        let engine = Arc::new(engine);
        let membership = engine.membership();
        Self {
            graph: Graph::new(membership.clone(), records.clone()),
            spending: Spending::new(budget, membership.clone(), records, spool),
            obstacles: Arc::new(Obstacles::new(engine.clone())),
            engine,
            heavy: Gauge::default(),
            environment,
        }
    }

    pub fn engine(&self) -> &Arc<Engine> {
        &self.engine
    }

    pub fn obstacles(&self) -> &Arc<Obstacles> {
        &self.obstacles
    }

    /// Judges a model request, given its decompressed `body`. Returns `None` if the request is for
    /// some other API at the same path, and so is ordinary traffic.
    #[must_use]
    pub fn judge_request(&self, head: RequestHead<'_>, body: &Bytes) -> Option<Judgement> {
        // Bedrock's token-count request wraps the request to be counted, so judge the inner one.
        let counted = Counted::open(head.protocol, head.path, body, self.engine.limits());
        let (protocol, body) = counted
            .as_ref()
            .map_or((head.protocol, body), |inner| (inner.protocol, &inner.request));
        let body = RequestBody::new(&self.engine, RequestHead { protocol, ..head }, body);
        let mut judgement =
            self.work(body.new_bytes(), || body.scan(|scanned| self.judge_scanned(scanned)))?;
        if let (Some(counted), Outcome::Forward { edited_body: Some(edited) }) =
            (counted, &mut judgement.outcome)
        {
            *edited = counted.close(edited);
        }
        Some(judgement)
    }

    /// The part of [`Self::judge_request`] that follows parsing and DLP.
    pub fn judge_scanned(&self, scanned: ScannedRequest<'_>) -> Judgement {
        // A prompt is logged even if its request is refused.
        let prompts = scanned.new_prompts(&self.engine);
        Judgement { prompts, ..self.decide(scanned) }
    }

    fn decide(&self, mut scanned: ScannedRequest<'_>) -> Judgement {
        let (engine, mut lookups) = (&*self.engine, Lookups::default());
        // A call's result must be read after the end of its tests.
        self.environment.catch_up();
        engine.note_model();
        self.obstacles.note_model();
        if self.environment.is_killed() {
            return scanned.refused(engine, terminated());
        }
        let resumed = self.look_up(&mut lookups, |lookups| scanned.resume(engine, lookups));
        let judge = match resumed.and_then(|()| RequestJudge::new(engine, &scanned)) {
            Ok(judge) => judge,
            Err(refusal) => return scanned.refused(engine, refusal),
        };

        // Gather: reserve the cost, read the history, join the graph and compare the tool pins.
        let (now, today) = (self.environment.now(), self.environment.today());
        let funded = self.spending.reserve(&judge.forecast_input(), &judge.enforcement(), today);
        let (budget, reservation) = match funded {
            Ok(funded) => funded,
            Err(Unfunded { refusal, waits_for }) => {
                return Judgement { waits_for, ..scanned.refused(engine, refusal) };
            }
        };
        self.funded_by(reservation, || {
            let mut reader = judge.history_reader(now);
            let history = match self.look_up(&mut lookups, |lookups| reader.read(lookups)) {
                Ok(history) => history,
                Err(refusal) => return scanned.refused(engine, refusal),
            };
            self.graph.share_tally(engine);
            let graph = self.graph.enter(&judge.visit(), now);
            let tools = judge.offered_tools();
            let drift = match tools.pins.is_empty() {
                true => Vec::new(),
                false => self.environment.pin(scanned.harness(), &tools.pins),
            };

            // Decide: run the detectors and the custom rules, and ask a person if the request is held.
            let mut inspected = judge.inspect(Gathered { budget, history, graph, tools, drift });
            self.answer(|answers| inspected.ask_rules(answers).map_err(Question::Rule));
            let decided = inspected.decide();
            let approval = decided.approval_request().map(|request| self.environment.ask(&request));

            // Commit: edit the body, and tell the graph's other nodes of the findings.
            let (judgement, broadcasts) = decided.commit(approval, self.spending.is_capped());
            self.graph.post(&broadcasts, now);
            judgement
        })
    }

    /// Whether the request that has `quote` in [`Judgement::waits_for`] must still wait.
    pub fn is_crowded(&self, quote: &Quote) -> bool {
        self.spending.is_crowded(quote, &self.engine.enforcement(), self.environment.today())
    }

    /// Replaces a reservation by the real cost, and tries to store that before it returns. If the
    /// store fails, the cost is kept locally until [`Self::renew`] can store it.
    pub fn settle(&self, reservation: Reservation, service: &Service<'_>) -> Cost {
        self.spending.settle(reservation, service)
    }

    /// Judges the whole, decoded body of a POST. Returns `None`, cheaply, if the body is not MCP.
    pub fn judge_mcp<'a>(
        &self,
        caller: impl Fn() -> Caller<'a>,
        body: &[u8],
    ) -> Option<McpJudgement> {
        self.work(body.len(), || {
            let mut batch = McpBatch::read(&self.engine, body)?;
            self.environment.catch_up();
            loop {
                let branches = self.branches(batch.branches_folder());
                let budget = self.budget();
                let Some(next) = batch.next_call(&caller(), budget, branches.as_ref()) else {
                    break;
                };
                let decide = || self.answer(|answers| batch.decide(&next, answers));
                let broadcasts = self.graph.in_turn(&self.engine, next.call(), decide);
                self.graph.post(&broadcasts, self.environment.now());
            }
            let (has_counted, judgement) = (batch.has_counted(), batch.commit());
            if has_counted {
                self.graph.share_tally(&self.engine);
            }
            Some(judgement)
        })
    }

    /// Removes an action from the counts, because its server rejected it.
    pub fn take_back(&self, pass: WirePass) {
        pass.take_back(&self.engine);
        self.graph.share_tally(&self.engine);
    }

    /// Judges a request that is held for a person.
    pub fn judge_held(&self, hold: &RequestHold, details: &RequestDetails) -> Result<(), Refusal> {
        self.answer(|answers| request_hold(&self.engine, hold, details, answers))
    }

    /// Judges a request to a model API whose format no gate understands.
    pub fn judge_ungated(
        &self,
        caller: &Caller<'_>,
        api_and_host: (&str, &str),
        headers: &HeaderMap,
    ) -> Result<(), Refusal> {
        judge_ungated(&self.engine, caller, api_and_host, headers, self.spending.is_capped())
    }

    pub fn refuse_if_killed(&self) -> Result<(), Refusal> {
        if self.environment.is_killed_here() { Err(terminated()) } else { Ok(()) }
    }

    /// Notes the command that the run starts: see [`Engine::note_command`].
    pub fn note_command(&self, words: &[String], is_witnessed: bool) {
        let may_push = words.iter().any(|word| word.contains("push"));
        self.engine.note_command(
            words,
            if may_push { self.workspace_branches() } else { Branches::default() },
            is_witnessed,
        );
    }

    /// The git branches of the folder in which the run began.
    pub fn workspace_branches(&self) -> Branches {
        self.environment.branches(&self.engine.place().folder)
    }

    /// Renews the run's reservations and its place in the graph, and retries failed writes. Call it
    /// when the run starts, and then every few seconds.
    pub fn renew(&self) -> Result<(), String> {
        self.graph.renew();
        self.graph.share_tally(&self.engine);
        self.spending.renew(self.environment.today())
    }

    /// Notes that these nodes of `intutic exec` have exited.
    pub fn retire(&self, nodes: &[String]) {
        self.graph.retire(|name| nodes.iter().any(|node| node == name));
    }

    /// Takes the run out of its graph and closes its accounts. Settle every reservation first.
    pub fn leave(&self) -> Result<(), String> {
        self.graph.retire(|_| true);
        self.graph.share_tally(&self.engine);
        self.spending.close(self.environment.today())
    }

    /// Runs `work`, whose cost grows with `bytes`, off the async workers if it may be heavy. Light
    /// work is moved too while heavy work runs, since it may have to wait for the engine's lock.
    pub fn work<T>(&self, bytes: usize, work: impl FnOnce() -> T) -> T {
        if bytes <= LIGHT_BYTES {
            return blocking_if(self.heavy.count() > 0, "judging beside a large input", work);
        }
        let _heavy = self.heavy.enter();
        blocking("judging a large input", work)
    }

    pub(crate) fn budget(&self) -> BudgetStatus {
        self.spending.status(self.environment.today())
    }

    pub(crate) fn branches(&self, folder: Option<&str>) -> Option<Branches> {
        folder.map(|folder| self.environment.branches(folder))
    }

    /// Runs `step` again and again, answering each [`Question`] that it returns, until it succeeds.
    pub(crate) fn answer<T>(&self, mut step: impl FnMut(&Answers) -> Result<T, Question>) -> T {
        let mut answers = Answers::new(self.environment.now(), self.environment.is_attested());
        loop {
            match step(&answers) {
                Ok(result) => return result,
                Err(Question::Rule(case)) => {
                    let RuleCase { rule, context, arguments, folder, .. } = &case;
                    let arguments = &Vec::from_iter(arguments.iter().map(String::as_str));
                    let evaluate = || rule.evaluate(&Case { context, arguments, folder });
                    answers.note_rule(&case, blocking("running a WASM rule", evaluate));
                }
                Err(Question::Approval(request)) => {
                    let status = self.environment.ask(&request);
                    answers.note_approval(*request, status);
                }
            }
        }
    }

    /// Runs `step` again and again, doing each [`Lookup`] that it returns, until it succeeds. A
    /// conversation whose saved memory cannot be read is refused, since it may have used up a
    /// ceiling.
    fn look_up<T>(
        &self,
        lookups: &mut Lookups,
        mut step: impl FnMut(&Lookups) -> Result<T, Lookup>,
    ) -> Result<T, Refusal> {
        loop {
            match step(lookups) {
                Ok(result) => return Ok(result),
                Err(Lookup::Memory(name)) => {
                    let memory = self.environment.recall(&name).map_err(|cause| {
                        Refusal::unchecked(403, "GOVERNANCE_UNAVAILABLE", "state.memory", &cause)
                    })?;
                    lookups.memories.insert(name, memory);
                }
                Err(Lookup::Causes(symptoms)) => self.obstacles.examine(&symptoms),
                Err(Lookup::Branches(folder)) => {
                    let branches = self.environment.branches(&folder);
                    lookups.branches.insert(folder, branches);
                }
            }
        }
    }

    /// Runs `judge`, and attaches the reservation to a request that will be sent. If the request is
    /// refused, or `judge` panics, the reservation is released.
    fn funded_by(
        &self,
        reservation: Option<Reservation>,
        judge: impl FnOnce() -> Judgement,
    ) -> Judgement {
        match catch_unwind(AssertUnwindSafe(judge)) {
            Ok(judgement @ Judgement { outcome: Outcome::Forward { .. }, .. }) => {
                Judgement { reservation, ..judgement }
            }
            unsent => {
                if let Some(reservation) = reservation {
                    self.settle(reservation, &Service::None);
                }
                unsent.unwrap_or_else(|panic| resume_unwind(panic))
            }
        }
    }
}
