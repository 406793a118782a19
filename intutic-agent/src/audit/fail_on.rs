//! The classes of finding that `--fail-on` takes.

use std::str::FromStr;

use intutic_evidence::Predicate;
use intutic_evidence::event::Changes;
use intutic_evidence::predicate::Traffic;
use intutic_policy::explain_detectors;
use intutic_policy::sop::nearest;

const BROAD: [&str; 7] = ["withheld", "refused", "egress", "dlp", "config", "ungated", "any"];

/// One of [`BROAD`], a category or a detector.
#[derive(Clone)]
pub(crate) struct Class(&'static str);

impl FromStr for Class {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let detectors = explain_detectors();
        let named = detectors.iter().flat_map(|detector| [detector.id, detector.kind]);
        let (text, names) = (text.trim(), Vec::from_iter(BROAD.into_iter().chain(named)));
        // A few detectors differ from a category only in their letter case.
        let exact = names.iter().find(|name| **name == text);
        match exact.or_else(|| names.iter().find(|name| name.eq_ignore_ascii_case(text))) {
            Some(name) => Ok(Self(name)),
            None => Err(match nearest(text, names) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!(
                    "write {}, or a detector or category from `intutic explain`",
                    BROAD.join(", ")
                ),
            }),
        }
    }
}

impl Class {
    /// Describes the first of `classes` that occurred in the run. Gives `None` if none did.
    pub(crate) fn failure(classes: &[Self], predicate: &Predicate) -> Option<String> {
        classes.iter().find_map(|Self(class)| {
            let found = instances(class, &predicate.traffic, predicate.changes.as_ref());
            let more = if found.len() > 1 {
                format!(" and {} more", found.len() - 1)
            } else {
                String::new()
            };
            Some(format!("--fail-on {class}: {}{more}", found.first()?))
        })
    }

    /// The names of all the classes that occurred in a run.
    pub(super) fn found_in(traffic: &Traffic, changes: Option<&Changes>) -> Vec<String> {
        let broad = BROAD.into_iter().filter(|own| !instances(own, traffic, changes).is_empty());
        let named = traffic.findings.keys().chain(traffic.finding_kinds.keys());
        broad.map(str::to_owned).chain(named.cloned()).collect()
    }
}

fn instances(class: &str, traffic: &Traffic, changes: Option<&Changes>) -> Vec<String> {
    let refusals = |is_egress: bool| {
        let all = traffic
            .destinations
            .iter()
            .flat_map(|to| to.notable_refusals().map(move |(rule, _)| (to, rule)));
        let own = all.filter(|(_, rule)| rule.starts_with("egress.") == is_egress);
        own.map(|(to, rule)| format!("a request to {} was refused by {rule}", to.host)).collect()
    };
    match class {
        "withheld" => traffic
            .withheld_calls
            .keys()
            .map(|tool| format!("a call to {tool} was withheld"))
            .collect(),
        "refused" => refusals(false),
        "egress" => refusals(true),
        "dlp" => Vec::from_iter(
            (traffic.dlp_findings > 0).then(|| "DLP found a secret or personal data".to_owned()),
        ),
        "config" => {
            let changed = changes
                .iter()
                .flat_map(|own| own.changed_agent_files())
                .map(|name| format!("{name} changed"));
            let kept_out =
                changes.iter().flat_map(|own| &own.kept_out).map(|what| format!("kept out {what}"));
            changed.chain(kept_out).collect()
        }
        "ungated" => {
            let apis =
                traffic.ungated_apis.keys().map(|api| format!("a request to {api} was not gated"));
            // Version 1 of the evidence counts ungated exchanges, but does not name their APIs.
            let is_unnamed = traffic.ungated_apis.is_empty() && traffic.ungated_model_exchanges > 0;
            let files = changes.iter().flat_map(|own| &own.ungated).flat_map(|own| &own.files);
            apis.chain(is_unnamed.then(|| "a model exchange was not gated".to_owned()))
                .chain(files.map(|file| format!("{file} changed with no tool call to show for it")))
                .collect()
        }
        "any" => {
            let detectors = traffic.findings.keys().map(String::as_str);
            let narrower = BROAD.into_iter().filter(|own| *own != class).chain(detectors);
            narrower.flat_map(|class| instances(class, traffic, changes)).collect()
        }
        _ => {
            let count = traffic.findings.get(class).or(traffic.finding_kinds.get(class));
            Vec::from_iter(count.map(|_| format!("{class} fired")))
        }
    }
}
