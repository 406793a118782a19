//! Rules that users have compiled. The engine tells each what is happening, as JSON, and the host
//! of the rule runs it.

mod backdrop;
mod context;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub(crate) use backdrop::{Backdrop, Past, Stage};
pub use context::FIELDS;

use intutic_wire::Request;

use crate::call::Call;
use crate::conversation::Conversation;
use crate::detectors::{Objection, Weight, wasm_rule};
use crate::policy::InForce;
use crate::session::Id;
use crate::tuning::Mode;
use crate::verdict::Charge;
use crate::{Disposition, Engine};

/// The most refusals of one conversation that the model goes on being told of.
const NOTED_REFUSALS: usize = 16;

pub trait CustomRule: fmt::Debug + Send + Sync {
    /// As refusals name it.
    fn id(&self) -> &str;

    /// The [`FIELDS`] that it reads, if it has said.
    fn fields(&self) -> Option<&[String]>;

    fn evaluate(&self, case: &Case<'_>) -> Answer;
}

/// What a rule is asked about.
pub struct Case<'a> {
    /// A JSON object.
    pub context: &'a [u8],
    /// Those of the calls in question, which name the files that it may read.
    pub arguments: &'a [&'a str],
    /// Where their relative paths start.
    pub folder: &'a str,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Allow,
    /// Each with the rule's reason, if it gave one.
    Block(Option<String>),
    Reask(Option<String>),
    /// It trapped, met a limit or gave no verdict, for this cause.
    Failed(String),
}

/// The rules' refusals of one conversation's requests.
#[derive(Clone, Default)]
pub(crate) struct Refused {
    /// Each placed at the index of the message that it was refused with.
    charges: Vec<Charge>,
    /// By rule, the last call of a request that it refused. The model has been told, so that rule
    /// holds neither this call nor those before against later ones.
    pub(crate) through: BTreeMap<String, Id>,
}

impl InForce {
    pub(crate) fn custom_rules(&self) -> &[Arc<dyn CustomRule>] {
        let is_off = self.source.tuning.mode(wasm_rule::DETECTOR.id) == Mode::Off;
        if is_off { &[] } else { &self.source.rules }
    }
}

impl Engine {
    /// What the rules hold against a call that has yet to run.
    pub(crate) fn ask_of_call(
        &self,
        policy: &InForce,
        backdrop: &Backdrop,
        beside: &[Arc<Past>],
        (id, arguments): (&str, &str),
        call: &Call,
    ) -> Vec<Charge> {
        let objections = policy.custom_rules().iter().filter_map(|rule| {
            let excused = backdrop.excused.get(rule.id()).copied();
            let stage = Stage::Call { id, arguments, call, beside, excused };
            objection(&**rule, self.ask(&**rule, policy, backdrop, stage))
        });
        let trips = policy.trips_of(&wasm_rule::DETECTOR, objections.collect());
        self.charges(call.content.child(id.as_bytes()), trips)
    }

    /// What they hold against a request. `past` changes when something enters its history that no
    /// rule was asked about.
    ///
    /// A rule does not say what it objects to, so it is asked again without the latest turn, and
    /// without any history. What remains then is the request itself, and no new prompt mends that.
    pub(crate) fn ask_of_request(
        &self,
        policy: &InForce,
        backdrop: &mut Backdrop,
        conversation: &Conversation,
        request: &Request<'_>,
        past: Id,
    ) -> Vec<Charge> {
        let objections = policy.custom_rules().iter().filter_map(|rule| {
            let ask = |stage| self.ask(&**rule, policy, backdrop, stage);
            let mut objection = objection(&**rule, ask(Stage::Request))?;
            objection.is_lasting = objection.is_lasting || ask(Stage::Bare) != Answer::Allow;
            let is_of_turn = !objection.is_lasting && ask(Stage::Past) == Answer::Allow;
            let about = if is_of_turn { conversation.progress } else { past };
            Some(Objection { topic: about.quick_child(backdrop.node.id.as_bytes()), ..objection })
        });
        let trips = policy.trips_of(&wasm_rule::DETECTOR, objections.collect());
        let mut charges = self.charges(conversation.history, trips);

        let name = conversation.history.quick_child(conversation.node.as_bytes());
        let name = name.quick_child(&policy.generation.to_le_bytes());
        let refusals = &mut self.session().rule_refusals;
        let mut refused = refusals.get(name).unwrap_or_default();
        let is_passing = |charge: &mut Charge| charge.stops() && !charge.objection.is_lasting;
        for charge in charges.extract_if(.., is_passing) {
            if refused.charges.iter().all(|known| known.item != charge.item) {
                refused.charges.drain(..refused.charges.len().saturating_sub(NOTED_REFUSALS));
                let rule = charge.objection.rule.clone();
                refused.through.extend(backdrop.last_call().map(|last| (rule, last)));
                refused.charges.push(charge.placed(request.messages.len().saturating_sub(1)));
                refusals.insert(name, refused.clone());
            }
        }
        backdrop.excused = refused.through;
        charges.extend(refused.charges.into_iter().map(|charge| {
            let message = request.messages.get(charge.at);
            charge.placed(message.map_or(0, |message| message.range().start))
        }));
        charges
    }

    fn ask(
        &self,
        rule: &dyn CustomRule,
        policy: &InForce,
        backdrop: &Backdrop,
        stage: Stage<'_>,
    ) -> Answer {
        let context = self.context(rule.fields(), policy, backdrop, stage);
        let folder = backdrop.folder.as_deref().unwrap_or(&self.place.folder);
        rule.evaluate(&Case { context: &context, arguments: &backdrop.arguments(stage), folder })
    }
}

fn objection(rule: &dyn CustomRule, answer: Answer) -> Option<Objection> {
    const ADVICE: &str = "Do the work in another way, or ask the user.";
    let of = |disposition, reason: Option<String>| {
        let reason = reason.unwrap_or_else(|| "the rule objects, and gives no reason".to_owned());
        Objection::new(disposition, rule.id(), reason.trim_end_matches('.'), ADVICE)
    };
    let objection = match answer {
        Answer::Allow => return None,
        Answer::Block(reason) => of(Disposition::Kill, reason),
        Answer::Reask(reason) => of(Disposition::Reask, reason),
        Answer::Failed(cause) => Objection {
            advice: "The user must mend the rule, or remove it.",
            answer: Some((403, "GOVERNANCE_UNAVAILABLE")),
            is_lasting: true,
            ..of(Disposition::Kill, Some(format!("the rule gave no verdict: {cause}")))
        },
    };
    Some(Objection { weight: Weight::Apart, ..objection })
}
