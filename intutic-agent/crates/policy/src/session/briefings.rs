//! Records which SOP text and notices each conversation has been given.
//! That record is its briefing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::FEW;
use super::notices::Notices;
use crate::id::Id;
use crate::recent::Recent;

/// The digest of the SOPs' text, if they have any.
pub(crate) type Prose = Option<Id>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Briefing {
    /// The SOP text in the conversation's system prompt.
    pub(crate) opening: Prose,
    /// How many replies its first request contained, as examples or from before intutic saw it.
    pub(crate) first_replies: usize,
    /// Each later SOP text with the id of its message, oldest first. A sub-agent that inherits a
    /// history adds its own changes to its parent's.
    pub(crate) changes: Vec<(Id, Prose)>,
    /// The numbers of the replies that followed an edit made only to the provider's copy of the
    /// history. Their thinking is tied to that copy, so it is dropped if the client sends its own.
    pub(crate) unbound: BTreeSet<usize>,
    /// Each notice that the model has been given, with the id of its message.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) notices: Vec<(Id, String)>,
}

/// The briefing of a conversation that the provider stores, where each note is sent only once.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ChainBriefing {
    /// The SOP text to add to the system prompt of each request that has one.
    pub(crate) resent: Prose,
    pub(crate) latest: Prose,
    /// The key of the conversation's [`Briefing`].
    pub(crate) name: Id,
    /// The number of the next reply.
    pub(crate) reply: usize,
    /// Whether the provider's copy of the history differs from the client's.
    pub(crate) has_diverged: bool,
}

#[derive(Default)]
pub(crate) struct Briefings {
    pub(crate) by_name: Recent<Briefing, FEW>,
    pub(crate) texts: Recent<Arc<str>, FEW>,
    pub(crate) notices: Notices,
}

/// The briefings as saved for a later run. The serialised form is part of the stored format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SavedBriefings {
    pub(crate) by_name: BTreeMap<Id, Briefing>,
    pub(crate) texts: BTreeMap<Id, String>,
}

impl SavedBriefings {
    pub(crate) fn names(&self) -> impl Iterator<Item = Id> {
        self.by_name.keys().copied()
    }
}

impl Briefings {
    /// Loads the saved briefing and texts that `told`, from an earlier run, refers to.
    pub(crate) fn resume(&mut self, saved: &SavedBriefings, told: ChainBriefing) {
        self.take_texts(saved);
        if let Some(briefing) =
            saved.by_name.get(&told.name).filter(|_| self.by_name.get(told.name).is_none())
        {
            self.by_name.insert(told.name, briefing.clone());
        }
    }

    pub(crate) fn take_texts(&mut self, saved: &SavedBriefings) {
        saved.texts.iter().for_each(|(digest, text)| self.texts.insert(*digest, (**text).into()));
    }

    /// Returns the briefings to save, with every text that they or `others` refer to.
    pub(crate) fn saved(&self, others: impl Iterator<Item = ChainBriefing>) -> SavedBriefings {
        let by_name =
            BTreeMap::from_iter(self.by_name.iter().map(|(name, own)| (name, own.clone())));
        let own = by_name
            .values()
            .flat_map(|own| own.changes.iter().map(|(_, prose)| *prose).chain([own.opening]));
        let used = Vec::from_iter(own.chain(others.map(|told| told.resent)).flatten());
        let texts = self.texts.iter().filter(|(digest, _)| used.contains(digest));
        SavedBriefings {
            texts: texts.map(|(digest, text)| (digest, text.to_string())).collect(),
            by_name,
        }
    }
}
