//! `intutic suggest`.

mod registry;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use intutic_egress::{Egress, Host, Outgoing, Rule, spelled};
use intutic_evidence::LOG_FILE;
use intutic_evidence::event::{Event, Exchange, Fate, Process, Refusal};
use serde_json::json;

use crate::audit::sessions;
use crate::config::Config;
use crate::home::State;
use crate::support::terminal::{self, counted};
use crate::workspace::reverts;

const REPORT_VERSION: u32 = 1;
/// A host's paths are shortened to prefixes until each method has at most this many.
const MAX_PATHS_PER_METHOD: usize = 4;
/// Refusals for which nothing is suggested. Either no rule can allow such a request, or none should
/// be added without thought.
const LEFT_OUT: [&str; 5] = [
    "egress.denied",
    "egress.name_mismatch",
    "egress.link_local",
    "egress.not_a_host",
    "egress.connect",
];

/// A registry is proposed as a whole for these methods.
const READING: [&str; 2] = ["GET", "HEAD"];

type Place = (String, u16);

#[derive(Args)]
pub(crate) struct SuggestArguments {
    /// Sessions' ids, or their --out folders [default: all of this workspace's]
    #[arg(value_name = "SESSION")]
    pub(crate) sessions: Vec<PathBuf>,
    /// Name whole hosts, with no methods or paths
    #[arg(long)]
    pub(crate) hosts: bool,
    /// Leave out what this policy file allows already
    #[arg(long, value_name = "FILE")]
    pub(crate) policy: Option<PathBuf>,
    /// Print the result as a JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Default)]
struct Seen {
    sessions: u64,
    /// For each destination, the paths that were requested with each method.
    requests: BTreeMap<Place, BTreeMap<String, BTreeSet<String>>>,
    /// The destinations of connections that did not carry HTTP, whether allowed or refused.
    raw: BTreeSet<Place>,
    distrusted: BTreeSet<Place>,
    refused: BTreeSet<Place>,
    /// The destinations that packages were fetched from.
    registries: BTreeSet<Place>,
    /// The hosts of the agents' background requests, which are left out.
    background: BTreeSet<String>,
}

pub(crate) fn suggest(
    SuggestArguments { sessions: named, hosts, policy, json }: &SuggestArguments,
) -> Result<u8> {
    let config = Config::load(policy.as_deref(), None, None)?;
    let (state, mut seen) = (State::open()?, Seen::default());
    let folders: Vec<PathBuf> = match &named[..] {
        [] => sessions::of_workspace(&state, &config.workspace).map(|own| own.folder).collect(),
        named => named
            .iter()
            .map(|name| sessions::find(&state, Some(name.as_path())))
            .collect::<Result<_>>()?,
    };
    for folder in &folders {
        seen.read(folder)
            .with_context(|| format!("cannot read {}", folder.join(LOG_FILE).display()))?;
    }
    let here = config.workspace.display();
    ensure!(
        seen.sessions > 0,
        "no session of {here} is recorded; run `intutic run --monitor -- COMMAND` first, or name an --out folder"
    );

    reverts::notice_now(&state)?;
    let reverted = often_reverted(&state, &config);
    let in_force = Egress::new(config.rules, false)
        .passing_through(config.access.passthrough)
        .denying(config.access.deny);
    let (allow, passthrough) = (seen.rules(&in_force, *hosts), seen.passthrough(&in_force));
    if *json {
        let allow = Vec::from_iter(
            allow.iter().map(|(rule, refused)| json!({"rule": rule, "refused": refused})),
        );
        let read_only = Vec::from_iter(
            reverted.iter().map(|(path, sessions)| json!({"path": path, "reverted_in": sessions})),
        );
        let report = json!({"version": REPORT_VERSION, "sessions": seen.sessions, "allow": allow, "passthrough": passthrough, "read_only": read_only});
        return terminal::print_json(&report);
    }
    let from = counted(seen.sessions, "session");
    let background = seen
        .background
        .iter()
        .filter(|host| Host::parse(host).is_some_and(|host| !in_force.allows_some_port(&host)));
    let background = Vec::from_iter(background.map(String::as_str)).join(", ");
    let mut lines = vec![match allow.is_empty() && passthrough.is_empty() {
        true => format!("# The rules in force let all of {from} through."),
        false => format!(
            "# What {from} needed beyond the rules in force. The agent chose these: read each."
        ),
    }];
    if !background.is_empty() {
        lines.push(format!("# The agent's background traffic is left out: {background}"));
    }
    let quoted = |rule: &String| toml::Value::from(&**rule);
    if !allow.is_empty() || !passthrough.is_empty() {
        lines.extend(["[egress]".to_owned(), "allow = [".to_owned()]);
        let note = |refused: &bool| if *refused { " # was refused" } else { "" };
        lines.extend(
            allow.iter().map(|(rule, refused)| format!("    {},{}", quoted(rule), note(refused))),
        );
        lines.push("]".to_owned());
    }
    if !passthrough.is_empty() {
        let rules = Vec::from_iter(passthrough.iter().map(|rule| quoted(rule).to_string()));
        lines.push(format!(
            "passthrough = [{}] # a client refused our certificate",
            rules.join(", ")
        ));
    }
    if !reverted.is_empty() {
        let head = [
            "# You took back an agent's change to each of these more than once.",
            "[files]",
            "read_only = [",
        ];
        lines.extend(head.map(str::to_owned));
        lines.extend(reverted.iter().map(|(path, sessions)| {
            let is_there = config.workspace.join(path).exists();
            let caveat = if is_there {
                ""
            } else {
                "; it is missing, and only a file that exists can be guarded"
            };
            format!(
                "    {}, # in {}{caveat}",
                quoted(path),
                counted(sessions.len() as u64, "session")
            )
        }));
        lines.push("]".to_owned());
    }
    terminal::print_lines(&lines)?;
    Ok(0)
}

/// The paths that the user has reverted in more than one session, each with those sessions. A path
/// is left out if it is read-only already, or cannot be written in a policy.
fn often_reverted(state: &State, config: &Config) -> BTreeMap<String, BTreeSet<String>> {
    let mut reverted = reverts::reverted(state, &config.workspace);
    reverted.retain(|path, sessions| {
        let is_guard =
            |own: &PathBuf| config.workspace.join(path).starts_with(config.workspace.join(own));
        sessions.len() > 1
            && crate::config::path(path).is_ok_and(|read| read.as_os_str() == &**path)
            && !path.contains(terminal::is_hidden)
            && !config.access.read_only.iter().any(is_guard)
    });
    reverted
}

impl Seen {
    fn read(&mut self, folder: &Path) -> Result<()> {
        let mut asked = HashMap::new();
        // A denied connection may have sent no HTTP request, so track whether each one did.
        let (mut denied, mut left_out) = (HashMap::new(), BTreeSet::new());
        // The connections on which an action was stopped. No egress rule would let it through.
        let mut stopped = BTreeSet::new();
        // The programs that no tool call started, and whether a known agent is at work.
        let (mut unasked, mut has_agent) = (BTreeSet::new(), false);
        for line in BufReader::new(File::open(folder.join(LOG_FILE))?).split(b'\n') {
            // If the run died, its last line may be incomplete.
            let Ok(event) = serde_json::from_slice::<Event>(&line?) else { continue };
            let is_agents_own = |process: &Process, host: &str, port| {
                let is_unasked = process.exec.is_some_and(|exec| unasked.contains(&exec));
                // The log keeps no command's arguments apart.
                let unasked_command = Some(&[][..]);
                let is_background = |host| {
                    Outgoing { unasked_command, ..Outgoing::to(&host, port) }.is_background()
                };
                has_agent && is_unasked && Host::parse(host).is_some_and(is_background)
            };
            match event {
                Event::Denied { process, host, port, .. }
                    if is_agents_own(&process, &host, port) => {}
                Event::Relay(own) if is_agents_own(&own.process, &own.host, own.port) => {}
                Event::Exec(exec) => unasked.extend(exec.call.is_none().then_some(exec.exec)),
                Event::Start(_) => self.sessions += 1,
                Event::Request { flow, request, process, host, method, path, .. } => {
                    denied.entry(flow).and_modify(|(_, is_silent)| *is_silent = false);
                    let is_background = |host| Outgoing::request(&host, &path).is_background();
                    if Host::parse(&host).is_some_and(is_background) {
                        self.background.insert(host);
                        has_agent = true;
                        continue;
                    }
                    let is_for_package = registry::is_for_package(&process, &method, &path);
                    asked.insert(request, (method, path, is_for_package));
                }
                Event::Action(action) if matches!(action.fate, Fate::Held | Fate::Denied) => {
                    stopped.insert(action.flow);
                }
                Event::Denied { flow, refusal, .. }
                    if !is_egress(&refusal) || LEFT_OUT.contains(&&*refusal.rule) =>
                {
                    left_out.insert(flow);
                }
                Event::Denied { flow, host, port, .. } => {
                    denied.insert(flow, ((host, port), true));
                }
                Event::Relay(relay) if relay.rule.starts_with("passthrough ") => {
                    self.distrusted.insert((relay.host, relay.port));
                }
                Event::Relay(relay) => _ = self.raw.insert((relay.host, relay.port)),
                Event::CertificateRefused(own) => _ = self.distrusted.insert((own.host, own.port)),
                other => {
                    let is_stopped = |own: &Exchange| {
                        stopped.contains(&own.flow)
                            && own.refusal.as_ref().is_some_and(|own| !is_egress(own))
                    };
                    let exchange = other
                        .exchange()
                        .filter(|own| !left_out.contains(&own.flow) && !is_stopped(own));
                    if let Some(exchange) = exchange {
                        self.note(asked.remove(&exchange.request), exchange.clone());
                    }
                }
            }
        }
        for (place, is_silent) in denied.into_values() {
            // On ports 80 and 443, a connection with no request is still taken to be HTTP.
            self.raw.extend((is_silent && ![80, 443].contains(&place.1)).then(|| place.clone()));
            self.refused.insert(place);
        }
        Ok(())
    }

    fn note(
        &mut self,
        asked: Option<(String, String, bool)>,
        Exchange { host, port, status, refusal, .. }: Exchange,
    ) {
        let rule = refusal.map(|refusal| refusal.rule).unwrap_or_default();
        let Some((method, path, is_for_package)) = asked.filter(|_| !LEFT_OUT.contains(&&*rule))
        else {
            return;
        };
        self.registries.extend(is_for_package.then(|| (host.clone(), port)));
        self.refused.extend(rule.starts_with("egress.").then(|| (host.clone(), port)));
        let methods = self.requests.entry((host, port)).or_default();
        // A WebSocket is allowed only by a rule that has POST as well as GET.
        for method in [method].into_iter().chain((status == Some(101)).then(|| "POST".to_owned())) {
            methods.entry(method).or_default().insert(path.clone());
        }
    }

    /// The rules to suggest, each with whether its host was refused.
    fn rules(&self, in_force: &Egress, whole_hosts: bool) -> BTreeMap<String, bool> {
        let mut rules = BTreeMap::new();
        for (place, host) in self.raw.iter().filter_map(parsed) {
            let grant = in_force.grant(&host, place.1);
            if !is_denied(&grant) && !grant.is_ok_and(|grant| grant.raw_rule().is_some()) {
                rules.insert(host.with_port(place.1), self.refused.contains(place));
            }
        }
        for (place, host) in self.requests.keys().filter_map(parsed) {
            let grant = in_force.grant(&host, place.1);
            let mut by_path = BTreeMap::<_, BTreeSet<&str>>::new();
            for (method, paths) in self.requests[place].iter().filter(|_| !self.raw.contains(place))
            {
                let is_new = |path: &&String| {
                    let grant = grant.as_ref().map_err(Clone::clone);
                    let checked = grant.and_then(|own| own.check_request(&[method], path));
                    checked.is_err() && !is_denied(&checked)
                };
                let reads_registry =
                    self.registries.contains(place) && READING.contains(&&**method);
                for prefix in prefixes(paths.iter().filter(is_new)) {
                    match reads_registry {
                        true => by_path.entry(String::new()).or_default().extend(READING),
                        false => _ = by_path.entry(prefix).or_default().insert(&**method),
                    }
                }
            }
            let host = spelled(&host, place.1);
            for (path, methods) in by_path {
                let tight = format!("{} {host}{path}", Vec::from_iter(methods).join(" "));
                let rule = if whole_hosts || tight.parse::<Rule>().is_err() {
                    host.clone()
                } else {
                    tight
                };
                rules.insert(rule, self.refused.contains(place));
            }
        }
        rules
    }

    fn passthrough(&self, in_force: &Egress) -> BTreeSet<String> {
        let places = self.distrusted.iter().filter_map(parsed);
        let is_new = |((_, port), host): &(&Place, Host)| {
            !in_force.grant(host, *port).is_ok_and(|grant| grant.passthrough_rule().is_some())
        };
        places.filter(is_new).map(|((_, port), host)| spelled(&host, *port)).collect()
    }
}

/// Whether a `deny` rule refused it, which no other rule would change.
fn is_denied<T>(checked: &Result<T, intutic_wire::Refusal>) -> bool {
    checked.as_ref().is_err_and(|refusal| refusal.rule == "egress.denied")
}

fn is_egress(refusal: &Refusal) -> bool {
    refusal.rule.starts_with("egress.")
}

/// Parses a destination's host. Gives `None` for loopback, which `--host-port` opens and no rule
/// does, and for telemetry.
fn parsed(place: &Place) -> Option<(&Place, Host)> {
    Host::parse(&place.0)
        .filter(|host| !host.is_loopback() && !Outgoing::to(host, place.1).is_background())
        .map(|host| (place, host))
}

/// Shortens `paths` to the longest prefixes that cover them all and are few enough.
fn prefixes<'a>(paths: impl Iterator<Item = &'a String>) -> Vec<String> {
    // A path is cut at the first segment that was redacted, or that has a special meaning in a
    // rule.
    let is_plain = |part: &&str| {
        !part.starts_with("..")
            && part.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._~@%+=:".contains(&b))
    };
    let split = |path: &'a String| {
        Vec::from_iter(path.split('/').filter(|part| !part.is_empty()).take_while(is_plain))
    };
    let mut paths = BTreeSet::from_iter(paths.map(split));
    loop {
        let covered =
            |path: &Vec<&str>| (0..path.len()).any(|length| paths.contains(&path[..length]));
        let shortest = Vec::from_iter(paths.iter().filter(|path| !covered(path)).cloned());
        if shortest.len() <= MAX_PATHS_PER_METHOD {
            let joined =
                |path: &Vec<&str>| String::from_iter(path.iter().map(|part| format!("/{part}")));
            return shortest.iter().map(joined).collect();
        }
        let depth = shortest.iter().map(Vec::len).max().unwrap_or(1) - 1;
        paths = shortest.into_iter().map(|path| path[..depth.min(path.len())].to_vec()).collect();
    }
}
