//! A message's JSON, and its text for a chat. Everything in it comes from the log's records, so it
//! has been through the scrubber.

use anyhow::Result;
use intutic_evidence::event::{Origin, Start};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Lock;
use crate::delivery::Outbox;
use crate::support::terminal::{counted, plain};

const VERSION: u32 = 1;
/// The most characters of one value that the text quotes.
const QUOTED_CHARACTERS: usize = 300;

/// The run that a message is about.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::delivery) struct About {
    pub(in crate::delivery) session: String,
    workspace: String,
    #[serde(flatten)]
    origin: Origin,
    #[serde(skip)]
    needs_second_person: bool,
}

/// What happened. The tag is not `type`, which some chat servers read as their own.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(in crate::delivery) enum Report {
    Hold { action: String, rule: String, reason: String, approval_id: String },
    Refusal { action: String, rule: String, reason: String, host: Option<String> },
    Leak { rule: String, host: String, outcome: LeakOutcome },
    Degraded { reasons: Vec<String> },
    Unsealed,
    Omitted { count: u64 },
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::delivery) enum LeakOutcome {
    Refused,
    Redacted,
    Recorded,
}

#[derive(Serialize)]
struct Message<'a> {
    version: u32,
    time: Timestamp,
    text: String,
    #[serde(flatten)]
    report: &'a Report,
    #[serde(flatten)]
    about: &'a About,
}

impl About {
    pub(in crate::delivery) fn of(start: &Start) -> Self {
        let Start { session, workspace, origin, .. } = start.clone();
        Self {
            session,
            workspace,
            origin,
            needs_second_person: start.is_locked(Lock::SelfApproval.key()),
        }
    }

    /// `number` is unique among the session's messages, and orders them.
    pub(in crate::delivery) fn queue(
        &self,
        outbox: &Outbox,
        number: &str,
        report: &Report,
    ) -> Result<()> {
        let text = format!("{}\n{}", report.text(self.needs_second_person), self.text());
        let message =
            Message { version: VERSION, time: Timestamp::now(), text, report, about: self };
        let name = format!("{}.{number}.json", self.session);
        Ok(outbox.add(&name, &*serde_json::to_vec(&message)?)?)
    }

    fn text(&self) -> String {
        let Origin { user, machine, git_remote, .. } = &self.origin;
        let place = git_remote.as_ref().unwrap_or(&self.workspace);
        let parts = [("by", user.as_ref()), ("on", machine.as_ref()), ("in", Some(place))];
        let known = parts.into_iter().filter_map(|(word, own)| Some((word, own?)));
        let known = String::from_iter(known.map(|(word, own)| format!(" {word} {}", quote(own))));
        format!("Session {}{known}", quote(&self.session))
    }
}

impl Report {
    fn text(&self, needs_second_person: bool) -> String {
        match self {
            Self::Hold { action, reason, approval_id, .. } => {
                let answer = match needs_second_person {
                    true => {
                        let request = quote(&format!("intutic approvals {approval_id} --request"));
                        format!("send an approver the output of {request}, while the run is open")
                    }
                    false => quote(&format!("intutic approve {approval_id}")),
                };
                let (action, reason) = (quote(action), quote(reason));
                format!(
                    "intutic holds {action} for approval.\nWhy: {reason}\nTo allow it: {answer}"
                )
            }
            Self::Refusal { action, reason, .. } => {
                format!("intutic refused {}.\nWhy: {}", quote(action), quote(reason))
            }
            Self::Leak { rule, host, outcome } => {
                let outcome = match outcome {
                    LeakOutcome::Refused => "and refused the request",
                    LeakOutcome::Redacted => "and redacted it",
                    LeakOutcome::Recorded => "and only recorded it",
                };
                let (rule, host) = (quote(rule.trim_start_matches("dlp.")), quote(host));
                format!("intutic found a match of {rule} in traffic with {host}, {outcome}.")
            }
            Self::Degraded { reasons } => {
                format!("A run of intutic is degraded: {}", quote(&reasons.join("; ")))
            }
            Self::Unsealed => "A run of intutic ended without sealing its evidence.".to_owned(),
            Self::Omitted { count } => format!(
                "intutic left out {} of a run that had too many. Its log has them all.",
                counted(*count, "event")
            ),
        }
    }
}

/// Quotes words that an agent or a repository may have chosen, as one line of code. Chat servers
/// differ in what they still act on there, so mentions and links are disarmed as well.
fn quote(words: &str) -> String {
    let line = plain(&Vec::from_iter(words.split_whitespace()).join(" "));
    let (mut quoted, mut previous) = (String::from('`'), ' ');
    let mut characters = line.chars().peekable();
    for _ in 0..QUOTED_CHARACTERS {
        let Some(character) = characters.next() else { break };
        let next = characters.peek().copied().unwrap_or(' ');
        match character {
            '`' => quoted.push('\''),
            '<' => quoted.push('‹'),
            '>' => quoted.push('›'),
            '@' => quoted.push_str("[at]"),
            '&' if next.is_alphanumeric() || next == '#' => quoted.push_str("[&]"),
            ':' if next == '/' || previous.is_alphabetic() && next.is_alphanumeric() => {
                quoted.push_str("[:]");
            }
            '.' | '。' if previous.is_alphanumeric() && next.is_alphanumeric() => {
                quoted.push_str("[.]");
            }
            other => quoted.push(other),
        }
        previous = character;
    }
    quoted.extend(characters.next().map(|_| '…'));
    // Neither a backslash nor the opening mark may touch the closing one.
    quoted.extend(quoted.ends_with(['\\', '`']).then_some(' '));
    quoted + "`"
}

#[cfg(test)]
mod tests {
    use super::quote;

    #[test]
    fn an_agents_words_stay_text_in_a_chat() {
        for (words, quoted) in [
            ("make test && ./ship -v", "`make test && ./ship -v`"),
            ("<!channel> @here <@U1>", "`‹!channel› [at]here ‹[at]U1›`"),
            ("` *bold*\n# Title\u{202e}", r"`' *bold* # Title\u{202e}`"),
            ("[a](https://example.com/b)", "`[a](https[:]//example[.]com/b)`"),
            ("mailto:a &lt;", "`mailto[:]a [&]lt;`"),
            ("a\\", r"`a\ `"),
            ("", "` `"),
        ] {
            assert_eq!(quote(words), quoted);
        }
        assert_eq!(quote(&"é".repeat(5000)), format!("`{}…`", "é".repeat(300)));
    }
}
