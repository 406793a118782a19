//! The secrets in one piece of model traffic: which may be redacted, and which the log has heard of.

use std::collections::HashSet;

use intutic_wire::{Edit, Sealed};

use crate::dlp::{Action, Hit, Pattern};
use crate::session::{Id, News, Session};
use crate::verdict::Charge;
use crate::{Finding, Handling};

pub(crate) struct Secrets {
    pub(crate) redactions: Vec<Edit>,
    distinct: Vec<Secret>,
}

struct Secret {
    id: Id,
    pattern: &'static Pattern,
    /// Where it first occurs.
    at: usize,
    sealed: bool,
}

impl Secrets {
    /// Sorts the `hits` in `text` by whether they lie in one of its `sealed` fields.
    pub(crate) fn sort(text: &[u8], hits: Vec<Hit>, sealed: &[Sealed]) -> Self {
        let mut secrets = Self { redactions: Vec::new(), distinct: Vec::new() };
        let mut seen = HashSet::new();
        for hit in hits {
            let at = hit.range.start;
            let field = sealed.get(sealed.partition_point(|field| field.range.end <= at));
            let sealed = field.is_some_and(|field| field.range.contains(&at));
            if !sealed {
                secrets.redactions.push(Edit::replace(hit.range.clone(), hit.replacement()));
            }
            let id = Id::of(&[&text[hit.range]]);
            if seen.insert((id, sealed)) {
                secrets.distinct.push(Secret { id, pattern: hit.pattern, at, sealed });
            }
        }
        secrets
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.distinct.is_empty()
    }

    /// The secrets that refuse a request. A sealed one does not: it could never be redacted, so
    /// its conversation could never move on.
    pub(crate) fn charges(&self) -> impl Iterator<Item = Charge> {
        self.distinct
            .iter()
            .filter(|secret| secret.pattern.action == Action::Block && !secret.sealed)
            .map(|secret| Charge::secret(secret.id, secret.pattern, secret.at))
    }

    /// For each secret that is quietly redacted, what the model should know of it.
    pub(crate) fn advice(&self) -> impl Iterator<Item = (Id, String)> {
        let quiet = |secret: &&Secret| secret.pattern.action != Action::Block && !secret.sealed;
        self.distinct.iter().filter(quiet).map(|secret| {
            let advice = format!(
                "A match of {} was replaced by a placeholder before the model saw it. The real \
                 value is unchanged where it came from: do not write the placeholder back.",
                secret.pattern.name
            );
            (secret.id, advice)
        })
    }

    /// Reports a secret once for each thing that becomes of it, and whenever it is in `blocked`,
    /// the grounds of a refusal. `handling` is what becomes of those that are not sealed.
    pub(crate) fn findings(
        &self,
        session: &mut Session,
        handling: Handling,
        blocked: &HashSet<Id>,
    ) -> Vec<Finding> {
        let finding = |secret: &Secret| {
            let passes_unchanged = secret.sealed && handling == Handling::Redacted;
            let handling = if passes_unchanged { Handling::Reported } else { handling };
            let news = session.note_secret(secret.id, handling);
            (news != News::Nothing || (!secret.sealed && blocked.contains(&secret.id)))
                .then(|| Finding::secret(secret.pattern, handling, news == News::NewSecret))
        };
        self.distinct.iter().filter_map(finding).collect()
    }
}
