//! The summary that is printed on standard error at the end of a run.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;

use intutic_egress::{Host, spelled};
use intutic_evidence::event::{Approval, ApprovalState, Changes, Distrust, Ungated};
use intutic_evidence::predicate::{Destination, StoppedAction, Traffic};
use intutic_evidence::{Grade, Predicate};
use intutic_policy::budget::Usd;

use super::test_results;
use crate::config::Lock;
use crate::support::terminal::{counted, plain, size};

/// The most lines under one label. The log has the rest.
const LISTED: usize = 8;

/// `local` has the rows that are not part of the evidence, such as how to undo the run.
pub(crate) fn print(predicate: &Predicate, folder: &Path, local: Vec<(&'static str, Vec<String>)>) {
    let mut text = format!("intutic: session {}\n", predicate.run.session);
    let places = local.into_iter().chain([("evidence", vec![folder.display().to_string()])]);
    for (label, lines) in rows(predicate).chain(places) {
        for (index, line) in lines.iter().enumerate() {
            text += &format!("  {:<9} {}\n", if index == 0 { label } else { "" }, plain(line));
        }
    }
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// Gives each label of the summary with its lines, which may be none.
pub(crate) fn rows(predicate: &Predicate) -> impl Iterator<Item = (&'static str, Vec<String>)> {
    let Predicate { grade, ledgers, traffic, .. } = predicate;
    let destinations = || traffic.destinations.iter();
    let is_reached = |destination: &&Destination| destination.forwarded > 0;
    let hosts = destinations().filter(is_reached).map(|destination| {
        let totals = destination.totals;
        format!(
            "{} ({} out, {} in)",
            name(&destination.host, destination.port),
            size(totals.bytes_sent),
            size(totals.bytes_received)
        )
    });
    let mut refused = refusals(traffic);
    let counters = ledgers.counters;
    let dropped =
        [(counters.refused_datagrams, "UDP datagram"), (counters.refused_sockets, "socket")];
    refused.extend(dropped.iter().filter(|(n, _)| *n > 0).map(|(n, noun)| counted(*n, noun)));

    let mut standing = vec![grade.to_string()];
    if *grade != Grade::Degraded {
        let flows = counted(ledgers.kernel.flows, "flow");
        standing[0] += &format!(" (the kernel and the proxy agree on {flows})");
    }
    standing.extend(predicate.reasons.iter().cloned());

    let changes = predicate.changes.clone().unwrap_or_default();
    let published = traffic.published_connections.iter();
    let signatures = Some(traffic.ssh_signatures).filter(|count| *count > 0);
    let opaque = Some(traffic.opaque_bytes).filter(|bytes| *bytes > 0);
    let opaque = opaque.map(|bytes| format!("{} sent could not be read as text", size(bytes)));
    let ungated_apis = tallied(&traffic.ungated_apis).into_iter();
    let ungated_apis =
        ungated_apis.map(|api| format!("{api}: no rule saw its tool calls or its cost"));
    // Evidence from before processes were witnessed names no cause, and gets no row.
    let has_cause = predicate.run.unwitnessed.is_some() || counters.lost_process_events > 0;
    let unwitnessed = test_results::gap(predicate).filter(|_| has_cause);
    let rows = [
        ("hosts", hosts.collect()),
        ("allowed", traffic.allowed_later.clone()),
        (
            "published",
            published
                .map(|(port, n)| format!("port {port} ({})", counted(*n, "connection")))
                .collect(),
        ),
        ("ssh-agent", Vec::from_iter(signatures.map(|count| counted(count, "signature")))),
        ("refused", refused),
        ("tls", traffic.refused_certificates.iter().map(|own| distrust(own, predicate)).collect()),
        ("redacted", tallied(&traffic.redactions)),
        ("matched", traffic.fingerprints.iter().map(fingerprints).collect()),
        ("opaque", Vec::from_iter(opaque)),
        ("withheld", tallied(&traffic.withheld_calls)),
        ("approved", approvals(predicate, ApprovalState::Approved)),
        ("denied", approvals(predicate, ApprovalState::Denied)),
        ("held", approvals(predicate, ApprovalState::Pending)),
        ("findings", tallied(&traffic.findings)),
        ("shadowed", tallied(&traffic.shadowed_findings)),
        ("cost", cost(predicate)),
        ("killed", Vec::from_iter(traffic.killed.then(|| "with `intutic kill`".to_owned()))),
        (
            "stopped",
            traffic.limit_passed.iter().map(|limit| format!("past its --{limit}")).collect(),
        ),
        ("tests", test_results::lines(predicate)),
        ("processes", Vec::from_iter(unwitnessed)),
        ("changed", changed(&changes)),
        ("ungated", ungated_apis.chain(changes.ungated.iter().map(ungated)).collect()),
        ("config", changes.changed_agent_files().map(|name| format!("{name} changed")).collect()),
        ("kept out", changes.kept_out.clone()),
        ("unguarded", predicate.run.guards_off.clone()),
        ("grade", standing),
    ];
    rows.into_iter().map(|(label, lines)| {
        let more = (lines.len() > LISTED).then(|| format!("and {} more", lines.len() - LISTED));
        (label, lines.into_iter().take(LISTED).chain(more).collect())
    })
}

/// A line for each host and rule. Below it are the commands that the rule stopped there, with the
/// reasons. Those hosts come first, so that a long list keeps them.
fn refusals(Traffic { destinations, stopped_actions, .. }: &Traffic) -> Vec<String> {
    let mut groups = BTreeMap::<_, (u64, Vec<String>)>::new();
    for to in destinations {
        for (rule, count) in to.notable_refusals() {
            groups.insert((&to.host, to.port, rule), (*count, Vec::new()));
        }
    }
    for StoppedAction { command, host, port, rule, reason } in stopped_actions {
        let (_, commands) = groups.entry((host, *port, rule)).or_insert((1, Vec::new()));
        commands.push(match reason.contains(command) {
            true => format!("  {reason}"),
            false => format!("  `{command}`: {reason}"),
        });
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, (_, commands))| commands.is_empty());
    let lines = groups.into_iter().flat_map(|((host, port, rule), (count, commands))| {
        [format!("{}: {rule}{}", name(host, port), times(count))].into_iter().chain(commands)
    });
    lines.collect()
}

fn fingerprints((pattern, listed): (&String, &BTreeSet<String>)) -> String {
    format!("{pattern}: {}", Vec::from_iter(listed.iter().map(String::as_str)).join(" "))
}

fn approvals(predicate: &Predicate, state: ApprovalState) -> Vec<String> {
    let line = |Approval { approval_id, actor, summary, .. }: &Approval| match actor {
        Some(actor) if state == ApprovalState::Pending => {
            format!(
                "{summary} (approved by {actor}, but not used; it passes when it is tried again)"
            )
        }
        Some(actor) => format!("{summary} (by {actor})"),
        None if predicate.run.is_locked(Lock::SelfApproval.key()) => {
            format!("{summary} (it needs a second person's signature while its run is live)")
        }
        None => format!("{summary} (to let it pass once: intutic approve {approval_id})"),
    };
    predicate.traffic.approvals.iter().filter(|own| own.state == state).map(line).collect()
}

fn distrust(Distrust { program, host, port }: &Distrust, predicate: &Predicate) -> String {
    let rule = Host::parse(host).map_or(host.clone(), |host| spelled(&host, *port));
    let is_locked =
        [Lock::Passthrough, Lock::Allow].iter().any(|it| predicate.run.is_locked(it.key()));
    let way_out = match is_locked {
        true => format!("only the managed policy can have {rule} relayed unread"),
        false => format!("to relay it unread, run with --passthrough {rule}"),
    };
    format!("{program} refused the run's certificate; {way_out}")
}

fn changed(Changes { diff, by_run, error, .. }: &Changes) -> Vec<String> {
    let (count, since) = match (by_run, diff) {
        (Some(own), _) => (own.changed_files, ""),
        (None, Some(diff)) => (diff.changed_files, " since the commit at the start"),
        (None, None) => (0, ""),
    };
    let files = (count > 0).then(|| counted(count, "file") + since).into_iter();
    let inexact = diff
        .iter()
        .flat_map(|diff| &diff.inexact)
        .map(|own| format!("the tree may differ from git's at {own}"));
    files.chain(inexact).chain(error.iter().map(|cause| format!("not known: {cause}"))).collect()
}

fn ungated(Ungated { changed_files, files, error }: &Ungated) -> String {
    const NAMED: usize = 3;
    if let Some(cause) = error {
        return format!("not known: {cause}");
    }
    let more = if files.len() > NAMED { ", …" } else { "" };
    let (count, names) =
        (counted(*changed_files, "file"), files[..files.len().min(NAMED)].join(", "));
    format!(
        "{count} changed with no tool call to show for it, so the gate did not judge: {names}{more}"
    )
}

fn cost(Predicate { traffic, .. }: &Predicate) -> Vec<String> {
    let total = Usd::from_dollars(traffic.cost_usd).filter(|total| *total > Usd::ZERO);
    let total = total.map(|total| match traffic.estimated_costs {
        0 => total.to_string(),
        some => format!("{total} (estimated for {})", counted(some, "request")),
    });
    let unpriced = traffic.unpriced_models.iter().map(|model| {
        format!("{model:?} has no price, and under a cap costs the most; set [prices] in a --policy file")
    });
    total.into_iter().chain(unpriced).collect()
}

fn name(host: &str, port: u16) -> String {
    match (host, port) {
        (host, 443) => host.to_owned(),
        (host, port) if host.contains(':') => format!("[{host}]:{port}"),
        (host, port) => format!("{host}:{port}"),
    }
}

fn tallied(counts: &BTreeMap<String, u64>) -> Vec<String> {
    counts.iter().map(|(name, count)| format!("{name}{}", times(*count))).collect()
}

fn times(count: u64) -> String {
    if count == 1 { String::new() } else { format!(" ({count} times)") }
}

#[cfg(test)]
mod tests {
    use super::{Destination, StoppedAction, Traffic, refusals};

    #[test]
    fn a_stopped_command_is_listed_below_its_host_and_rule() {
        let refused = |host: &str, rule: &str| Destination {
            host: host.to_owned(),
            port: 443,
            refusals: [(rule.to_owned(), 2)].into(),
            ..Destination::default()
        };
        let stopped = |command: &str, port| StoppedAction {
            command: command.to_owned(),
            host: "k8s.example.com".to_owned(),
            port,
            rule: "tests_first".to_owned(),
            reason: "`kubectl apply` needs tests".to_owned(),
        };
        let traffic = Traffic {
            destinations: vec![
                refused("a.example.com", "egress.default_deny"),
                refused("k8s.example.com", "tests_first"),
            ],
            stopped_actions: vec![stopped("kubectl apply", 443), stopped("./ship.sh", 6443)],
            ..Traffic::default()
        };
        let lines = [
            "k8s.example.com: tests_first (2 times)",
            "  `kubectl apply` needs tests",
            "k8s.example.com:6443: tests_first",
            "  `./ship.sh`: `kubectl apply` needs tests",
            "a.example.com: egress.default_deny (2 times)",
        ];
        assert_eq!(refusals(&traffic), lines);
    }
}
