//! The SOPs that apply to one role, taken together.

use std::collections::HashMap;

use super::Sop;
use crate::TAG;
use crate::dlp::Scanner;

/// The most text that is added to a system prompt.
const PROSE_BYTES: usize = 8192;
/// The part of that which is kept for naming the SOPs that did not fit.
const LEFT_OUT_BYTES: usize = 512;

pub(crate) struct Rules {
    role: Option<String>,
    /// By title, so that the prose does not depend on the order in which files were found.
    sops: Vec<Sop>,
    /// By the tool's name in lower case.
    denials: HashMap<String, Denial>,
}

pub(crate) struct Denial {
    /// As the SOP spells it.
    pub(crate) tool: String,
    /// The title of the first SOP that denies it.
    pub(crate) sop: String,
}

impl Rules {
    pub(crate) fn new(mut sops: Vec<Sop>, role: Option<&str>) -> Self {
        let role = role.map(|role| role.trim().to_lowercase());
        sops.retain(|sop| sop.roles.is_empty() || role.iter().any(|r| sop.roles.contains(r)));
        sops.sort_by(|a, b| (&a.title, &a.prose).cmp(&(&b.title, &b.prose)));
        let mut denials = HashMap::new();
        for sop in &sops {
            for tool in &sop.deny_tools {
                let denial = Denial { tool: tool.clone(), sop: sop.title.clone() };
                denials.entry(tool.to_lowercase()).or_insert(denial);
            }
        }
        Self { role, sops, denials }
    }

    pub(crate) fn denial(&self, tool: &str) -> Option<&Denial> {
        self.denials.get(&tool.trim().to_lowercase())
    }

    /// The text for the system prompt, if there is any. It goes to the provider like the rest of
    /// the request, so it is scrubbed like the rest.
    pub(crate) fn prose(&self, scanner: &Scanner) -> Option<String> {
        let sections: Vec<_> = (self.sops.iter().filter(|sop| !sop.prose.is_empty()))
            .map(|sop| (scanner.scrub(&sop.title), scanner.scrub(&sop.prose)))
            .map(|(title, prose)| (format!("\n\n## {title}\n{prose}"), title))
            .collect();
        if sections.is_empty() {
            return None;
        }
        let mut text = match &self.role {
            Some(role) => {
                format!("{TAG} Procedures to follow in the role \"{}\".", scanner.scrub(role))
            }
            None => format!("{TAG} Procedures to follow."),
        };
        let whole = text.len() + sections.iter().map(|(section, _)| section.len()).sum::<usize>();
        let room = if whole <= PROSE_BYTES { PROSE_BYTES } else { PROSE_BYTES - LEFT_OUT_BYTES };
        let mut left_out = Vec::new();
        for (section, title) in sections {
            if text.len() + section.len() <= room {
                text.push_str(&section);
            } else {
                left_out.push(title);
            }
        }
        if !left_out.is_empty() {
            text.push_str("\n\nToo long to show, and still in force: ");
            text.push_str(&left_out.join(", "));
            text.truncate(text.floor_char_boundary(PROSE_BYTES));
        }
        Some(text)
    }
}
