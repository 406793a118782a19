//! `[git]`: the remotes for which the user's login is lent, and the branches that may be pushed.

use intutic_forge::{BranchRules, Remote};

use super::Section;
use crate::config::merge::Merge;
use crate::config::reader::{Field, Reader};

const KEYS: [&str; 3] = ["remotes", "push", "protect"];

#[derive(Clone, Default)]
pub(crate) struct GitSection {
    pub(crate) remotes: Vec<Remote>,
    pub(crate) branches: BranchRules,
}

impl Section for GitSection {
    const KEYS: &[&str] = &KEYS;

    fn read(reader: &mut Reader<'_>, table: Field<'_>) -> Self {
        let [remotes, push, protect] = reader.table(table, &KEYS);
        let push = Vec::from_iter(push.map(|list| reader.entries(list, pattern)));
        let branches = BranchRules { push, protect: reader.entries(protect, pattern) };
        Self { remotes: reader.entries(remotes, str::parse), branches }
    }

    fn merge(&mut self, file: &Self, merge: &mut Merge) {
        let Self { remotes, branches: BranchRules { push, protect } } = file;
        merge.grants(&mut self.remotes, remotes, |it| format!("lend your git login for {it}"));
        merge.restrictions(&mut self.branches.push, push);
        merge.restrictions(&mut self.branches.protect, protect);
    }
}

fn pattern(text: &str) -> Result<String, &'static str> {
    match text.contains(|own: char| own.is_whitespace() || "~^:?[\\".contains(own)) {
        true => Err("write a branch's name, in which only `*` is a wildcard, as in \"agent/*\""),
        false => Ok(text.to_owned()),
    }
}
