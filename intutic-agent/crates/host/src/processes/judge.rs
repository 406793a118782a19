//! Judges a process's actions when it connects, pushes or uploads.

use std::time::Instant;

use intutic_actions::WireAct;
use intutic_policy::Caller;
use intutic_policy::judge::{
    ActionJudge, Decision, Fate, ProcessJudge, ProcessJudgement, RequestDetails, Surroundings,
    Traffic, WireJudgement,
};
use intutic_wire::Refusal;

use super::Image;
use super::test_runs::suite_around;
use crate::host::Host;

/// What is known of the connection that a process has opened.
#[derive(Clone, Copy)]
pub struct Connection<'a> {
    /// The environment of the process.
    pub variables: &'a [(String, String)],
    pub traffic: Traffic,
    /// Whether it leads to a host port, and not to another machine.
    pub is_to_host_port: bool,
}

impl Host {
    /// Judges the actions of `sender` and of its ancestors that have not been let through, from the
    /// outermost inwards. `log` gets each verdict, and
    /// nothing may be sent if it fails.
    pub async fn judge_process(
        &self,
        (sender, caller): (&Image, &Caller<'_>),
        connection: Connection<'_>,
        log: impl Fn(&Image, &ProcessJudgement) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        // The connection may be old, and tests may have ended since it was opened.
        self.environment.catch_up();
        let acting = Vec::from_iter(sender.acting_for().filter(|own| own.program.awaits_verdict()));
        for image in acting.into_iter().rev() {
            let mut verdict = image.verdict.lock().await;
            if !image.program.awaits_verdict() {
                continue;
            }
            let decide = || self.decide_on_process(image, caller, connection);
            let mut judgement = self.wait_while_held(decide, sender, &mut verdict.deadline).await;
            // A client may connect again after a refusal, as psql does without TLS. That is still
            // one attempt, whose findings are in the log already.
            let refusal = judgement.outcome.as_ref().err().map(|own| own.message.clone());
            if refusal.is_some() && refusal == verdict.refusal {
                judgement.findings.clear();
            }
            verdict.refusal = refusal;
            log(image, &judgement)?;
            judgement.outcome?;
        }
        Ok(())
    }

    /// Judges a push or an upload. A person is asked only if there are `details` to show them.
    pub fn judge_action(
        &self,
        (caller, image): (&Caller<'_>, Option<&Image>),
        act: WireAct,
        details: Option<&RequestDetails>,
    ) -> WireJudgement {
        self.environment.catch_up();
        self.work(details.map_or(0, |details| details.detail.len()), || {
            let budget = self.budget();
            let programs = image.into_iter().chain(image.into_iter().flat_map(Image::acting_for));
            let lineage = Vec::from_iter(programs.map(|own| &own.program));
            let judge = ActionJudge::new(self.engine(), (caller, &lineage), act, budget);
            judge.pass_if_counted().unwrap_or_else(|| {
                let decide = || self.answer(|answers| judge.decide(details, answers));
                let judgement = self.graph.in_turn(self.engine(), judge.call(), decide);
                self.graph.post(&judge.broadcasts(&judgement.findings), self.environment.now());
                judgement
            })
        })
    }

    /// Runs `decide` again whenever a person may have answered. If `sender` ends meanwhile, the
    /// approval is left for its next try.
    async fn wait_while_held(
        &self,
        decide: impl Fn() -> ProcessJudgement,
        sender: &Image,
        deadline: &mut Option<Instant>,
    ) -> ProcessJudgement {
        let mut announced = None;
        loop {
            let judgement = decide();
            let Some(Decision { fate: Fate::Held, approval: Some(approval), .. }) =
                &judgement.decision
            else {
                return judgement;
            };
            let deadline =
                *deadline.get_or_insert_with(|| Instant::now() + self.environment.approval_wait());
            if Instant::now() >= deadline {
                return judgement;
            }
            if announced.replace(approval.clone()).as_ref() != Some(approval) {
                self.environment.notify(approval);
            }
            tokio::select! {
                biased;
                _ = sender.ended.wait() => return judgement,
                () = self.environment.wakeup(approval, deadline) => self.environment.catch_up(),
            }
            if sender.has_ended() || self.environment.is_killed_here() {
                return judgement;
            }
        }
    }

    fn decide_on_process(
        &self,
        image: &Image,
        caller: &Caller<'_>,
        Connection { variables, traffic, is_to_host_port }: Connection<'_>,
    ) -> ProcessJudgement {
        let (engine, program) = (self.engine(), &image.program);
        self.work(program.command.iter().map(String::len).sum(), || {
            let ancestors = Vec::from_iter(
                image.parent.iter().flat_map(|own| own.acting_for()).map(|own| &own.program),
            );
            let may_push = program.command.iter().any(|word| word == "push");
            let branches = self.branches(may_push.then_some(&*program.folder)).unwrap_or_default();
            let suite = suite_around(image, is_to_host_port);
            let surroundings = Surroundings { variables, branches, traffic, suite };
            let judge = ProcessJudge::new(
                engine,
                caller,
                (program, &ancestors),
                surroundings,
                self.budget(),
            );
            let decide = || self.answer(|answers| judge.decide(answers));
            let judgement = self.graph.in_turn(engine, judge.call(), decide);
            self.graph.post(&judge.broadcasts(&judgement.findings), self.environment.now());
            judgement
        })
    }
}
