//! Gives a conversation's model the text of the SOPs, and tells it when that text changes and
//! what the sandbox has stopped.
//!
//! A provider ties thinking blocks and its prompt cache to everything before them. So a
//! conversation keeps the system prompt that it began with. A later change is added as a note,
//! which is repeated in the same place on every turn.

use std::collections::BTreeMap;

use intutic_wire::{Edit, Purpose, Request, Role};

use super::notes::Notes;
use super::{Lookup, Lookups, ScannedRequest};
use crate::conversation::{id_of, prompts};
use crate::finding::TAG;
use crate::id::Id;
use crate::policy::ActivePolicy;
use crate::session::{Briefing, Briefings, Chain, ChainBriefing, Memory, Prose};

/// A conversation that has had this many notices gets no more, since each is sent on every turn.
const NOTICES: usize = 256;

/// Decides which SOP text one request gets.
pub(super) struct Briefer<'a> {
    pub(super) known: &'a mut Briefings,
    pub(super) lookups: &'a Lookups,
}

impl Briefer<'_> {
    /// Returns the edits to the system prompt, and adds any later changes of the SOPs to `notes`.
    pub(super) fn brief(
        &mut self,
        scanned: &ScannedRequest<'_>,
        policy: &ActivePolicy,
        notes: &mut Notes,
    ) -> Result<(Vec<Edit>, ChainBriefing), Lookup> {
        let current = policy.prose.as_ref().map(|(digest, text)| {
            self.known.texts.insert(*digest, text.clone());
            *digest
        });
        let takes_changes = !scanned.is_side && !policy.source.sends_no_prose;
        let (request, change) = (scanned.request, takes_changes.then_some(current));
        if let Some(chain) = &scanned.before {
            let opening = current.filter(|_| !scanned.is_side && !request.has_bound_thinking);
            let unknown =
                ChainBriefing { resent: opening, latest: opening, ..ChainBriefing::default() };
            let told = chain.stored.told.unwrap_or(unknown);
            let told = self.go_on(told, (scanned, chain), change, notes);
            return Ok((self.instructions(request, told.resent), told));
        }

        let Some((name, mut briefing)) = self.find(scanned, current)? else {
            return Ok(Default::default());
        };
        let mut latest = briefing.opening;
        if !briefing.changes.is_empty() || change.is_some_and(|new| new != latest) {
            let changes = BTreeMap::from_iter(briefing.changes.iter().copied());
            let places = places(request);
            for (index, (place, message)) in places.iter().enumerate() {
                let is_last =
                    index + 1 == places.len() && Notes::last_place(request) == Some(*message);
                let new = change.filter(|_| is_last).or(changes.get(place).copied());
                if is_last && change.is_some() {
                    briefing.changes.retain(|(own, _)| own != place);
                    briefing
                        .changes
                        .extend(new.filter(|new| *new != latest).map(|new| (*place, new)));
                }
                if let Some(new) = new.filter(|new| *new != latest) {
                    notes.add(*message, self.note(latest, new));
                    latest = new;
                }
            }
        }
        if !briefing.notices.is_empty() || !self.known.notices.is_empty() {
            // Conversations that begin alike share a briefing until they have a reply, so a first
            // request must get what the one before it got.
            let is_shared =
                scanned.outline.last_reply.is_none() && self.known.by_name.get(name).is_some();
            self.add_notices(scanned, !scanned.is_side && !is_shared, &mut briefing, notes);
        }
        let resent = briefing.opening.filter(|_| !request.stores_instructions);
        let mut edits = self.instructions(request, briefing.opening);
        let mut reply = 0;
        for start in reply_starts(request) {
            let own =
                request.messages[start..].iter().take_while(|own| own.role == Role::Assistant);
            let unbound = own.filter(|_| briefing.unbound.contains(&reply));
            edits.extend(unbound.flat_map(|message| request.drop_thinking(message)));
            reply += 1;
        }
        if !scanned.is_side {
            // A harness may resume the conversation under another session id before it has a reply
            // that identifies it, so also keep the briefing under a name with no session.
            if reply == 0 {
                self.known.by_name.insert(name_of(scanned, Id::default()), briefing.clone());
            }
            self.known.by_name.insert(name, briefing);
        }
        Ok((edits, ChainBriefing { resent, latest, name, reply, has_diverged: false }))
    }

    /// Repeats each earlier notice in its place, and if it `takes_new` ones, puts them in the last
    /// message.
    fn add_notices(
        &mut self,
        ScannedRequest { request, conversation, .. }: &ScannedRequest<'_>,
        takes_new: bool,
        briefing: &mut Briefing,
        notes: &mut Notes,
    ) {
        let places = places(request);
        let last = places.last().filter(|(_, own)| Notes::last_place(request) == Some(*own));
        if let Some((place, _)) = last.filter(|_| takes_new && briefing.notices.len() < NOTICES) {
            let new = self.known.notices.take(conversation);
            briefing.notices.extend(new.map(|text| (*place, text)));
        }
        let messages = BTreeMap::from_iter(places);
        for (place, text) in &briefing.notices {
            messages.get(place).into_iter().for_each(|message| notes.add(*message, text.clone()));
        }
    }

    /// Updates the briefing for a request that continues `chain`, a history that the provider
    /// stores.
    fn go_on(
        &mut self,
        mut told: ChainBriefing,
        (scanned, chain): (&ScannedRequest<'_>, &Chain),
        change: Option<Prose>,
        notes: &mut Notes,
    ) -> ChainBriefing {
        let request = scanned.request;
        let place = Notes::last_place(request).filter(|_| chain.takes_notes());
        if let Some((message, new)) = place.zip(change).filter(|(_, new)| *new != told.latest) {
            notes.add(message, self.note(told.latest, new));
            (told.latest, told.has_diverged) = (new, true);
        }
        if let Some(message) = place.filter(|_| !scanned.is_side)
            && let Some(note) = self.known.notices.take_after(chain.name, &scanned.conversation)
        {
            notes.add(message, note);
            told.has_diverged = true;
        }
        told.has_diverged |= chain.was_edited();
        told.reply += 1;
        if let Some(mut briefing) = self
            .known
            .by_name
            .get(told.name)
            .filter(|_| told.has_diverged && request.has_bound_thinking)
        {
            briefing.unbound.insert(told.reply);
            self.known.by_name.insert(told.name, briefing);
        }
        told
    }

    /// Finds the briefing of a request that sends its whole history, and the name to keep it under.
    fn find(
        &mut self,
        scanned: &ScannedRequest<'_>,
        current: Prose,
    ) -> Result<Option<(Id, Briefing)>, Lookup> {
        let ScannedRequest { request, conversation, outline, is_side, .. } = scanned;
        // Many conversations start with the same prompt, so their first replies tell them apart.
        let name = |part: Id| name_of(scanned, part);
        let unanswered = name(conversation.session.unwrap_or_default());
        let replies = || reply_starts(request).take_while(|at| Some(*at) <= outline.last_reply);
        let Some(first) = replies().next() else {
            let begun = self.known.by_name.get(unanswered);
            let briefing = match is_side {
                true => begun.filter(|_| request.purpose == Purpose::CountTokens),
                false => {
                    let notices = begun.map(|own| own.notices).unwrap_or_default();
                    Some(Briefing { opening: current, notices, ..Briefing::default() })
                }
            };
            return Ok(briefing.map(|briefing| (unanswered, briefing)));
        };
        // A classifier or a router may quote a history, under a system prompt of its own.
        if *is_side
            && request.structured
            && request.purpose == Purpose::Converse
            && !request.has_bound_thinking
        {
            return Ok(None);
        }
        let (answered, replies) = (name(reply_id(request, first)), replies().count());
        let just_begun = self.known.by_name.get(unanswered).filter(|_| replies == 1);
        let known = match (just_begun, self.recall(answered)?) {
            (Some(new), Some(old)) if !begin_alike(request, &new, &old) => Some(new),
            (_, None) => match self.recall(unanswered)? {
                None if request.has_bound_thinking => self.recall(name(Id::default()))?,
                begun => begun,
            },
            (_, old) => old,
        };
        let goes_on = |own: &Briefing| replies > own.first_replies || request.has_bound_thinking;
        let first_seen = || {
            let opening = current.filter(|_| !request.has_bound_thinking);
            (!is_side).then(|| Briefing { opening, first_replies: replies, ..Briefing::default() })
        };
        let briefing = known.filter(|own| *is_side || goes_on(own)).or_else(first_seen);
        Ok(briefing.map(|briefing| (answered, briefing)))
    }

    fn recall(&mut self, name: Id) -> Result<Option<Briefing>, Lookup> {
        if let Some(known) = self.known.by_name.get(name) {
            return Ok(Some(known));
        }
        let Some(Memory { briefings: saved, .. }) = self.lookups.memory(name)? else {
            return Ok(None);
        };
        self.known.take_texts(saved);
        Ok(saved.by_name.get(&name).cloned())
    }

    fn instructions(&mut self, request: &Request<'_>, prose: Prose) -> Vec<Edit> {
        let text = prose.and_then(|digest| self.known.texts.get(digest));
        text.map(|text| request.add_instructions(&text)).unwrap_or_default()
    }

    fn note(&mut self, old: Prose, new: Prose) -> String {
        match (old, new.and_then(|digest| self.known.texts.get(digest))) {
            (None, Some(text)) => text.to_string(),
            (Some(_), Some(text)) => {
                format!(
                    "{TAG} The procedures have changed. These replace the earlier ones.\n\n{text}"
                )
            }
            (_, None) => format!("{TAG} The procedures given earlier no longer apply."),
        }
    }
}

/// Whether both briefings give the first request of `request`'s conversation the same texts.
fn begin_alike(request: &Request<'_>, new: &Briefing, old: &Briefing) -> bool {
    let first = places(request).first().map(|(place, _)| *place);
    let is_first = |(place, _): &&(Id, String)| Some(*place) == first;
    new.opening == old.opening && new.notices.iter().eq(old.notices.iter().filter(is_first))
}

/// The key of a briefing. It leaves out the first prompt if the history does not start with one, as
/// when it starts with the provider's summary.
fn name_of(ScannedRequest { request, conversation, .. }: &ScannedRequest<'_>, part: Id) -> Id {
    let first = request.messages.iter().find(|message| message.role != Role::System);
    let opening = first.filter(|own| own.role == Role::User).map(|_| conversation.history);
    Id::of(&[b"briefing", opening.unwrap_or_default().as_bytes(), part.as_bytes()])
}

/// Returns the index of each reply's first message. Some clients split a streamed reply into
/// several.
fn reply_starts<'r>(request: &'r Request<'_>) -> impl Iterator<Item = usize> + 'r {
    let is_reply = |at: usize| request.messages[at].role == Role::Assistant;
    (0..request.messages.len()).filter(move |&at| is_reply(at) && (at == 0 || !is_reply(at - 1)))
}

fn reply_id(request: &Request<'_>, message: usize) -> Id {
    let call = request.calls.get(request.calls.partition_point(|call| call.message < message));
    match call.filter(|call| call.message == message) {
        Some(call) => Id::quick([&*call.id, &call.name]),
        None => id_of(
            request.messages[message].texts.first().copied().or(request.messages[message].summary),
        ),
    }
}

/// Returns where a note can go: the last user message before each reply, and the last of all. Each
/// has an id that stays the same when a client trims results or moves its own reminders.
fn places(request: &Request<'_>) -> Vec<(Id, usize)> {
    let starts = Vec::from_iter(reply_starts(request));
    let froms = [0].into_iter().chain(starts.iter().copied());
    let tos = starts.iter().copied().chain([request.messages.len()]);
    let place = |(number, (from, to)): (usize, (usize, usize))| {
        let at = (from..to).rfind(|at| request.messages[*at].role == Role::User)?;
        let message = Some(&request.messages[at]).filter(|own| !own.is_only_for_results)?;
        let reply = if number == 0 { Id::default() } else { reply_id(request, from) };
        let own = id_of(prompts(message).next()).quick_child(&(number as u64).to_le_bytes());
        Some((own.quick_child(reply.as_bytes()), at))
    };
    froms.zip(tos).enumerate().filter_map(place).collect()
}
