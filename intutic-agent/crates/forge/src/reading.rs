//! What a request to a forge would do, and what follows from that.

use crate::branches::{BranchRules, PROTECT_RULE, PUSH_RULE};
use crate::id_paths::IdPaths;

pub const LOGIN_RULE: &str = "git.remotes";

/// The default is ordinary work in one of the project's remotes.
#[derive(Debug, Default)]
pub struct Reading {
    /// Why the request is not for one of the remotes, if it is not.
    pub(crate) outside: Option<String>,
    /// Whether it only reads, so that it can go on with no login.
    pub(crate) may_be_anonymous: bool,
    /// What it does beyond ordinary work, as a noun phrase.
    pub(crate) unusual: Option<String>,
    pub(crate) changes: Vec<RefChange>,
    /// Where the reply has the ids of things in the remotes.
    pub id_paths: IdPaths,
}

#[derive(Debug)]
pub(crate) enum RefChange {
    /// Commits are added to a branch whose name the proxy does not read, as by a merge.
    Extends,
    /// This ref is deleted, or set to any commit.
    Replaces(String),
    /// Any ref may be.
    ReplacesAny,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Ruling {
    Pass,
    /// The request goes on without the login.
    Anonymous,
    Hold {
        rule: &'static str,
        reason: String,
    },
    Refuse {
        rule: &'static str,
        cause: String,
    },
}

impl Reading {
    pub(crate) fn outside(cause: impl Into<String>) -> Self {
        Self { outside: Some(cause.into()), ..Self::default() }
    }

    pub(crate) fn unreadable(cause: &str) -> Self {
        Self { changes: vec![RefChange::ReplacesAny], ..Self::outside(cause) }
    }

    /// `wants_login` says whether the request has the stand-in for the user's login. The branch
    /// rules apply under any other token too.
    pub fn ruling(&self, wants_login: bool, branches: &BranchRules) -> Ruling {
        if let Some(cause) = self.outside.as_ref().filter(|_| wants_login) {
            let cause = format!("your login is lent only for the policy's remotes, and {cause}");
            return match self.may_be_anonymous {
                true => Ruling::Anonymous,
                false => Ruling::Refuse { rule: LOGIN_RULE, cause },
            };
        }
        let rulings = self.changes.iter().map(|change| change.ruling(branches));
        let unusual = self.unusual.as_ref().filter(|_| wants_login).map(|what| Ruling::Hold {
            rule: LOGIN_RULE,
            reason: format!("it would use your login for {what}, which is not ordinary work"),
        });
        let mut rulings = rulings.chain(unusual);
        rulings.find(|own| *own != Ruling::Pass).unwrap_or(Ruling::Pass)
    }
}

impl RefChange {
    fn ruling(&self, branches: &BranchRules) -> Ruling {
        let hold = |rule, reason: &str| Ruling::Hold { rule, reason: reason.to_owned() };
        match self {
            Self::Replaces(name) => match branches.check_push(name) {
                Err(cause) => Ruling::Refuse { rule: PUSH_RULE, cause },
                Ok(()) if branches.protects(name) => {
                    hold(PROTECT_RULE, &format!("it could delete or rewrite {name}"))
                }
                Ok(()) => Ruling::Pass,
            },
            Self::ReplacesAny => hold(PROTECT_RULE, "it could delete or rewrite any branch"),
            Self::Extends if branches.limits_pushes() => {
                hold(PUSH_RULE, "it could change a branch that may not be pushed")
            }
            Self::Extends => Ruling::Pass,
        }
    }
}
