//! What one run remembers. It keeps digests only, and a bounded number of them.

use std::collections::HashMap;
use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::Handling;
use crate::chain::Chain;

/// A table keeps at least this many of its most recently used entries, and at most twice that.
const REMEMBERED: usize = 50_000;
const REMEMBERED_CHAINS: usize = 2_000;

/// Names a secret, a call or a conversation without holding it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Id([u8; 16]);

impl Id {
    pub(crate) fn of(parts: &[&[u8]]) -> Self {
        let mut hash = Sha256::new();
        for part in parts {
            hash.update((part.len() as u64).to_le_bytes());
            hash.update(part);
        }
        let digest = hash.finalize();
        Self(std::array::from_fn(|i| digest[i]))
    }

    /// Names something within what `self` names.
    pub(crate) fn child(self, name: &[u8]) -> Self {
        Self::of(&[&self.0, name])
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

#[derive(Debug, Default)]
pub(crate) struct Session {
    /// For each refused item, the prompt that its conversation had reached.
    pub(crate) refused: Recent<Id>,
    /// The entries of `refused` that this run added, up to what a table keeps.
    pub(crate) newly_refused: Vec<RefusedItem>,
    /// Re-asks so far, by node and detector.
    pub(crate) strikes: Recent<u8>,
    /// The advice that has been delivered.
    pub(crate) advised: Recent<()>,
    /// By the id of a response or a conversation that the provider holds.
    pub(crate) chains: Recent<Arc<Chain>, REMEMBERED_CHAINS>,
    /// For each secret, the handlings already reported, as bits.
    secrets: Recent<u8>,
}

/// How much of a secret's story the log already has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum News {
    NewSecret,
    NewHandling,
    Nothing,
}

/// Two digests: of an item that was refused, and of the prompt that its conversation had reached.
pub type RefusedItem = [[u8; 16]; 2];

impl Session {
    pub(crate) fn note_refusal(&mut self, item: Id, prompt: Id) {
        self.refused.insert(item, prompt);
        if self.newly_refused.len() < REMEMBERED {
            self.newly_refused.push([item.0, prompt.0]);
        }
    }

    pub(crate) fn recall(&mut self, earlier: &[RefusedItem]) {
        for &[item, prompt] in earlier {
            self.refused.insert(Id(item), Id(prompt));
        }
    }

    pub(crate) fn note_secret(&mut self, secret: Id, handling: Handling) -> News {
        let before = self.secrets.get(secret).unwrap_or(0);
        let after = before | 1 << handling as u8;
        self.secrets.insert(secret, after);
        match before {
            0 => News::NewSecret,
            _ if before != after => News::NewHandling,
            _ => News::Nothing,
        }
    }
}

/// A map that forgets what has gone unused the longest. A forgotten item is judged as new.
#[derive(Debug)]
pub(crate) struct Recent<V, const KEPT: usize = REMEMBERED> {
    young: HashMap<Id, V>,
    old: HashMap<Id, V>,
}

impl<V, const KEPT: usize> Default for Recent<V, KEPT> {
    fn default() -> Self {
        Self { young: HashMap::new(), old: HashMap::new() }
    }
}

impl<V: Clone, const KEPT: usize> Recent<V, KEPT> {
    pub(crate) fn get(&mut self, id: Id) -> Option<V> {
        if let Some(value) = self.young.get(&id) {
            return Some(value.clone());
        }
        let value = self.old.remove(&id)?;
        self.insert(id, value.clone());
        Some(value)
    }

    pub(crate) fn insert(&mut self, id: Id, value: V) {
        self.young.insert(id, value);
        if self.young.len() >= KEPT {
            self.old = std::mem::take(&mut self.young);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_stays_bounded_and_keeps_what_is_in_use() {
        let id = |n: usize| Id((n as u128).to_le_bytes());
        let mut table = Recent::<usize>::default();
        for n in 0..3 * REMEMBERED {
            table.insert(id(n), n);
            assert_eq!(table.get(id(0)), Some(0));
            assert!(table.young.len() + table.old.len() <= 2 * REMEMBERED);
        }
        assert_eq!(table.get(id(1)), None);
    }
}
