//! Reads the part of a request's history that is new, and judges each item of it once.

mod outline;
mod settle;

use std::borrow::Cow;
use std::sync::Arc;

use intutic_actions::{CallResult, Place};
use intutic_wire::{Edit, PastCall, ToolCall, ToolResult};
pub(super) use outline::Outline;
use outline::{Entry, Item};
use settle::Returned;

use super::briefing::Briefer;
use super::notes::Notes;
use super::{Lookup, Lookups, ScannedRequest, Symptom, Symptoms, symptoms};
use crate::calls::{
    Activity, Call, Step, UnscrubbedActivity, WINDOW, call_id, call_key, result_of,
};
use crate::conversation::Conversation;
use crate::detectors::{InputText, PendingFinding, Source, techniques};
use crate::engine::Engine;
use crate::id::Id;
use crate::phrases::injections;
use crate::policy::ActivePolicy;
use crate::session::{Chain, ChainBriefing, Mark, ReplyCall, Thread, UNIQUE_ID_BYTES};

/// A snapshot of the [`Thread`] is kept after each of this many last entries of a request, because
/// the client may still change those entries.
const KEPT_AT_END: usize = 4;
/// A snapshot is also kept at this interval, for clients that trim old results.
const KEPT_EVERY: usize = 16;

/// One pass over a request's history. After a [`Lookup`], it continues at the entry that needed it.
pub struct HistoryReader<'a> {
    engine: &'a Engine,
    policy: &'a ActivePolicy,
    scanned: &'a ScannedRequest<'a>,
    conversation: &'a Conversation,
    outline: &'a Outline<'a>,
    before: Option<&'a Chain>,
    now: u64,
    /// The index of the next entry to read.
    next: usize,
    thread: Thread,
    activity: Activity,
    /// The symptoms in the latest results, until the host is asked for their causes.
    symptoms: Vec<Symptom>,
}

/// The result of reading a request's history, with the SOP text and notes to add to it.
pub struct History {
    pub(super) thread: Thread,
    pub(super) activity: Activity,
    pub(super) pending: Vec<PendingFinding>,
    /// The edits to the system prompt.
    pub(super) instructions: Vec<Edit>,
    pub(super) notes: Notes,
    pub(super) told: ChainBriefing,
}

impl<'a> HistoryReader<'a> {
    pub(super) fn new(
        engine: &'a Engine,
        policy: &'a ActivePolicy,
        scanned: &'a ScannedRequest<'a>,
        now: u64,
    ) -> Self {
        let ScannedRequest { conversation, outline, before, .. } = scanned;
        let (before, (next, thread, activity)) = (before.as_deref(), Default::default());
        let mut reader = Self {
            engine,
            policy,
            scanned,
            conversation,
            outline,
            before,
            now,
            next,
            thread,
            activity,
            symptoms: Vec::new(),
        };
        (reader.next, reader.thread) = reader.start();
        reader
    }

    /// Counts the calls that are new in the history, and runs the detectors on all that is new.
    pub fn read(&mut self, lookups: &Lookups) -> Result<History, Lookup> {
        let ScannedRequest { request, secrets, is_side, .. } = self.scanned;
        while let Some(entry) = self.outline.entries.get(self.next) {
            match is_side {
                true => self.skim(entry, lookups)?,
                false => self.judge_entry(entry, lookups)?,
            }
            self.next += 1;
        }
        if !self.symptoms.is_empty() {
            let (runner, found) = (self.conversation.runner, std::mem::take(&mut self.symptoms));
            return Err(Lookup::Causes(Symptoms { runner: Some(runner), found }));
        }
        let (mut notes, mut session) = (Notes::default(), self.engine.session());
        let mut briefer = Briefer { known: &mut session.briefings, lookups };
        let (instructions, told) = briefer.brief(self.scanned, self.policy, &mut notes)?;
        secrets.materials().into_iter().for_each(|material| session.ledger.taint(material));
        if !is_side {
            session.open_calls.stop_running(self.conversation.runner);
            session.processes.have_failed.insert(self.conversation.runner, false);
        }
        drop(session);
        let pending = Vec::from_iter(self.thread.pending.iter().map(|(entry, finding)| {
            let message = self.outline.entries.get(*entry).map(|entry| entry.message);
            finding.clone().placed(message.map_or(0, |at| request.messages[at].range().start))
        }));
        if !self.policy.custom_rules().is_empty() {
            self.activity = self.engine.scrub_activity(UnscrubbedActivity(self.activity.clone()));
        }
        let (thread, activity) =
            (std::mem::take(&mut self.thread), std::mem::take(&mut self.activity));
        Ok(History { thread, activity, pending, instructions, notes, told })
    }

    /// Returns the index of the first entry to read, and the thread up to that entry.
    fn start(&self) -> (usize, Thread) {
        let entries = &self.outline.entries;
        let of_provider = || self.before.map(Chain::thread).unwrap_or_default();
        if self.scanned.is_side {
            let past = entries.iter().rposition(|entry| self.outline.is_past(entry));
            return (past.map_or(0, |index| index + 1), of_provider());
        }
        let session = &mut *self.engine.session();
        let known = entries.iter().enumerate().rev().find_map(|(index, entry)| {
            Some((index + 1, Arc::unwrap_or_clone(session.threads.get(self.thread_name(entry))?)))
        });
        let (next, mut thread) = known.unwrap_or_else(|| (0, of_provider()));
        thread.pending.retain(|(_, PendingFinding { item, .. })| {
            session.refused.get(*item).is_some() || !session.is_marked(*item, Mark::Weighed)
        });
        (next, thread)
    }

    /// The key of the thread's snapshot up to and including `entry`.
    fn thread_name(&self, entry: &Entry<'_>) -> Id {
        let start = self.before.map_or(self.conversation.history, |chain| chain.name);
        let start = start.quick_child(&self.policy.generation.to_le_bytes());
        start.quick_child(entry.fingerprint.as_bytes())
    }

    fn judge_entry(&mut self, entry: &Entry<'_>, lookups: &Lookups) -> Result<(), Lookup> {
        let (index, pending) = (self.next, self.findings_on(entry, lookups)?);
        self.thread.pending.extend(pending.into_iter().map(|finding| (index, finding)));
        // Each snapshot copies all the findings so far, so a history with many gets fewer
        // snapshots.
        let is_due = index.is_multiple_of(KEPT_EVERY) && self.thread.pending.len() <= WINDOW;
        if is_due || index + KEPT_AT_END >= self.outline.entries.len() {
            let (name, thread) = (self.thread_name(entry), Arc::new(self.thread.clone()));
            self.engine.session().threads.insert(name, thread);
        }
        Ok(())
    }

    /// Reads only the tool results of a side request, and runs no detector. The results just before
    /// a compaction appear in no other request, and the ledger needs them.
    fn skim(&mut self, entry: &Entry<'_>, lookups: &Lookups) -> Result<(), Lookup> {
        let (id, call, result) = match entry.item {
            Item::Call(past @ PastCall { result: Some(result), .. }) => {
                (&*past.id, self.call(past, lookups)?.0, result)
            }
            Item::Result(id, result) if let Some(held) = self.held_call(id) => {
                (id, held.call, result)
            }
            _ => return Ok(()),
        };
        let result = result_of(&call.name, result);
        self.settle_if_awaited(&self.returned(entry, id, &call, Some(&result)));
        Ok(())
    }

    fn held_call(&self, id: &str) -> Option<ReplyCall> {
        self.engine.session().held_call(self.before, id)
    }

    fn findings_on(
        &mut self,
        entry: &Entry<'_>,
        lookups: &Lookups,
    ) -> Result<Vec<PendingFinding>, Lookup> {
        Ok(match entry.item {
            Item::Answer => {
                self.thread.steps.end_turn();
                Vec::new()
            }
            Item::Prompt(text) => {
                let item = self.conversation.history.quick_child(&entry.occurrence.to_le_bytes());
                self.check_text(Source::Prompt, &text.text_or_raw(), item)
            }
            Item::Call(_) if self.recognise(entry) => Vec::new(),
            Item::Call(past) => {
                let (call, arguments) = self.call(past, lookups)?;
                self.step(entry, &past.id, &call, &arguments, past.result.as_ref(), lookups)?
            }
            Item::Result(id, result) => match &self.held_call(id) {
                Some(ReplyCall { withheld: Some(_), call, .. }) => {
                    self.thread.steps.push(Step::withheld(call));
                    Vec::new()
                }
                Some(ReplyCall { call, .. }) => {
                    self.step(entry, id, call, "", Some(result), lookups)?
                }
                None => {
                    let item = self.conversation.history.child(id.as_bytes());
                    self.check_text(Source::Result("a tool"), &result_of("", result).text, item)
                }
            },
        })
    }

    fn call<'p>(
        &self,
        past: &PastCall<'p>,
        lookups: &Lookups,
    ) -> Result<(Arc<Call>, Cow<'p, str>), Lookup> {
        let arguments = past.arguments.map(|a| a.text_or_raw()).unwrap_or_default();
        let (name, aliases) = (&past.name, &past.aliases());
        let call = ToolCall { name, aliases, arguments: &arguments, ..ToolCall::default() };
        let folder = self.thread.folder.as_deref();
        let repository = self.engine.branches_folder(&call, folder);
        let branches = repository.map(|folder| lookups.branches(folder)).transpose()?;
        Ok((self.engine.read_call(&call, folder, branches, self.policy), arguments))
    }

    fn step(
        &mut self,
        entry: &Entry<'_>,
        id: &str,
        call: &Arc<Call>,
        arguments: &str,
        result: Option<&ToolResult<'_>>,
        lookups: &Lookups,
    ) -> Result<Vec<PendingFinding>, Lookup> {
        let result = result.map(|result| result_of(&call.name, result));
        let returned = self.returned(entry, id, call, result.as_ref());
        let mut pending = self.settle(&returned, arguments, lookups)?;
        let item = returned.own_key;
        if let Some(result) = &result {
            pending.extend(self.check_text(Source::Result(&call.name), &result.text, item));
            if returned.is_latest {
                self.note_symptoms(call, result);
            }
            let moved = call.reading.folder_after.as_deref();
            if let Some(folder) = moved.filter(|_| !result.is_error && !result.never_ran()) {
                // A shell that leaves the workspace is put back.
                let is_inside = std::path::Path::new(folder).starts_with(&self.engine.place.root);
                self.thread.folder = is_inside.then(|| folder.into());
            }
        }
        let step = Step::of(call, result.as_ref());
        self.thread.steps.push(step.clone());
        let loops = self.loops(entry, item).into_iter();
        pending.splice(
            0..0,
            loops.map(|finding| finding.showing(Some(call.summary(&self.engine.scanner)))),
        );
        let leaves_no_trace = pending.is_empty()
            && call.reading.folder_after.is_none()
            && call.shape.actions.is_empty()
            && !step.waits;
        if leaves_no_trace && result.is_some() && returned.key == item {
            self.engine.session().plain_steps.insert(self.name_alone(entry), step);
        }
        Ok(pending)
    }

    fn note_symptoms(&mut self, call: &Call, result: &CallResult) {
        // A pipe hides a failure from the result, but not from the kernel.
        let in_process = self.engine.session().processes.have_failed.get(self.conversation.runner);
        let has_failed = result.has_failed() || (call.reading.runs() && in_process == Some(true));
        let mut place = Cow::<Place>::Borrowed(&self.engine.place);
        if let Some(folder) = &self.thread.folder {
            place.to_mut().folder = folder.to_string();
        }
        self.symptoms.extend(symptoms::of_result((&call.reading, result), has_failed, &place));
    }

    /// Reuses the step of a call that was read before and had no findings or actions. This saves
    /// work when a client trims its history, which changes every entry's fingerprint.
    fn recognise(&mut self, entry: &Entry<'_>) -> bool {
        let known = self.engine.session().plain_steps.get(self.name_alone(entry));
        known
            .filter(|_| self.outline.is_past(entry))
            .map(|step| self.thread.steps.push(step))
            .is_some()
    }

    fn name_alone(&self, entry: &Entry<'_>) -> Id {
        let numbers = [self.policy.generation, entry.occurrence].map(u64::to_le_bytes);
        entry.own.quick_child(numbers.as_flattened())
    }

    fn loops(&self, entry: &Entry<'_>, item: Id) -> Vec<PendingFinding> {
        // A loop in earlier turns matters only if it caused a refusal that the model must be told
        // of.
        let is_past = self.outline.is_past(entry);
        if is_past && self.engine.session().refused.is_empty() {
            return Vec::new();
        }
        let found =
            self.policy.detect(|detector, setup| (detector.on_step?)(&self.thread.steps, setup));
        let mut loops = self.engine.attach(item, found);
        loops.retain(|finding| {
            !is_past || self.engine.session().refused.get(finding.item).is_some()
        });
        loops
    }

    fn check_text(&self, source: Source<'_>, text: &str, within: Id) -> Vec<PendingFinding> {
        let techniques = techniques(text);
        if techniques.is_empty() {
            return Vec::new();
        }
        let item = within.quick_child(text.as_bytes());
        let may_quote = self.engine.records_prompts || !matches!(source, Source::Prompt);
        let input = InputText { source, techniques: &techniques };
        let pending = self.engine.check_text(self.policy, &input, item);
        let scrubbed = self.engine.scanner.scrub(text);
        let snippet = injections(&scrubbed).first().map(|first| first.within(&scrubbed).to_owned());
        let snippet = snippet.filter(|_| may_quote);
        pending.into_iter().map(|finding| finding.showing(snippet.clone())).collect()
    }

    fn returned<'r>(
        &self,
        entry: &Entry<'_>,
        id: &str,
        call: &'r Arc<Call>,
        result: Option<&'r CallResult>,
    ) -> Returned<'r> {
        let mut key = call_key(call_id(id), call, entry.occurrence);
        let is_unique = id.len() >= UNIQUE_ID_BYTES;
        if let Some(chain) = self.before.filter(|_| !is_unique) {
            key = key.child(chain.name.as_bytes());
        }
        let own_key = if is_unique { key } else { key.child(self.conversation.history.as_bytes()) };
        let is_latest = !self.outline.is_past(entry);
        Returned { id: call_id(id), key, own_key, call, result, is_latest }
    }
}
