//! How long an answer lasts, and which answers an approval can have.

use intutic_policy::judge::ApprovalSubject;
use serde::{Deserialize, Serialize};

use super::Approval;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lasting {
    #[default]
    Once,
    /// Until the runs that asked have ended.
    Session,
    /// It is saved in the project's policy, under `always` or `never`.
    Always,
}

impl Approval {
    /// Whether an approval, or else a denial, can last that long. The error says why not.
    pub fn can_last(&self, lasting: Lasting, is_approval: bool) -> Result<(), &'static str> {
        match lasting {
            Lasting::Once => Ok(()),
            _ if self.subject == ApprovalSubject::Turn => {
                Err("a turn of a conversation does not come again")
            }
            _ if is_approval && self.is_managed => {
                Err("the managed policy has a person approve it each time")
            }
            Lasting::Session if self.waiting.is_empty() => Err("the run that asked has ended"),
            Lasting::Always if self.line.is_none() => Err(
                "no line of a policy can name exactly this action, as with one that is long, has \
                 a variable or a secret in it, or is held for its circumstances",
            ),
            _ => Ok(()),
        }
    }

    /// The line that saving an approval, or else a denial, would add to the policy, if it can.
    pub fn line_to_save(&self, is_approval: bool) -> Option<&str> {
        self.line.as_deref().filter(|_| self.can_last(Lasting::Always, is_approval).is_ok())
    }
}
