//! Puts every key of the policy file through every layer.

use std::collections::BTreeSet;
use std::ffi::OsStr;

use super::*;
use crate::config::policy_file::TABLES;
use crate::config::sections::budget::PRICE_KEYS;
use crate::config::sections::credentials::CREDENTIAL_KEYS;
use crate::config::sections::declarations::TOOL_KEYS;
use crate::config::sections::dlp::PATTERN_KEYS;

/// How a file reaches the run.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Via {
    Flag,
    Trusted,
    Untrusted,
    Managed,
    User,
}
use Via::{Flag, Managed, Trusted, Untrusted, User};

/// What must be in force when two values of one key meet. `a` is the stricter value, if either is.
/// Each entry names the values in force, and has a `!` if a note must say that one was left out.
/// The columns are:
///
/// 1. `a` in an untrusted file, and 2. `b` there.
/// 3. `a` in a trusted file that is not the primary one, and 4. `b` there.
/// 5. `a` in the primary file against `b` in an untrusted one, and 6. the other way round.
/// 7. `a` in the primary file against `b` in another trusted one.
/// 8. `a` in the managed policy against `b` in the primary file, and 9. the other way round.
type Outcomes = [&'static str; 9];

const RESTRICTION: Outcomes = ["a", "b", "a", "b", "ab", "ab", "ab", "ab", "ab"];
const GRANT: Outcomes = ["!", "!", "a", "b", "a!", "b!", "ab", "ab", "ab"];
const COMMAND_GRANT: Outcomes = ["!", "!", "a", "b", "a!", "b!", "ab", "a!", "b!"];
const PRIMARY_GRANT: Outcomes = ["!", "!", "!", "!", "a!", "b!", "a!", "ab", "ab"];
const GRANTED_SWITCH: Outcomes = ["a", "a!", "a", "b", "a!", "b", "b", "b", "b"];
const LIMIT: Outcomes = ["a", "!", "a", "!", "a!", "a", "a!", "a!", "a"];
const CAP: Outcomes = ["a", "b", "a", "b", "a", "a", "a", "a!", "a"];
const STRICTEST: Outcomes = ["a", "b", "a", "b", "a", "a", "a", "a", "a"];
const STRICTEST_UNLESS_MANAGED: Outcomes = ["a", "b", "a", "b", "a", "a", "a", "a", "b!"];
const PREFERENCE: Outcomes = ["a", "b", "a", "b", "a", "b", "a", "b", "a"];
const PROTECTED: Outcomes = ["!", "!", "!", "!", "a!", "b!", "a!", "a!", "b!"];
/// Like [`PROTECTED`], where `b` is the default and so shows when a value is left out.
const PROTECTED_SWITCH: Outcomes = ["b!", "b!", "b!", "b!", "a!", "b!", "a!", "a!", "b!"];
/// An untrusted entry applies, but without the part that needs trust.
const SHELL_TOOL: Outcomes = ["a!", "b!", "a", "b", "ab!", "ab!", "ab", "ab", "ab"];

struct Case {
    /// In dotted form, as in `limits.connections`.
    key: &'static str,
    outcomes: Outcomes,
    /// A file that gives the key its first value, and one that gives it the second.
    files: [String; 2],
    /// What [`in_force`] contains when each value applies.
    signs: [String; 2],
}

/// The `{}` in `value` stands for each of `written`, and the one in `sign` for each of `shown`.
fn converted(
    key: &'static str,
    outcomes: Outcomes,
    (value, written): (&str, [&str; 2]),
    (sign, shown): (&str, [&str; 2]),
) -> Case {
    let required = match key {
        "state.namespace" | "state.password_variable" => "state.valkey = 'valkey://example.com'",
        _ => "",
    };
    let files = written.map(|it| format!("{key} = {}\n{required}", value.replace("{}", it)));
    Case { key, outcomes, files, signs: shown.map(|it| sign.replace("{}", it)) }
}

/// For values that are shown as they are written.
fn case(key: &'static str, outcomes: Outcomes, values: [&str; 2], sign: &str) -> Case {
    converted(key, outcomes, ("'{}'", values), (sign, values))
}

fn cases() -> Vec<Case> {
    let (hosts, paths) = (["a.example.com", "b.example.com"], ["/a", "/b"]);
    let (names, ports, numbers) = (["aa", "bb"], ["81", "82"], ["37", "999999937"]);
    let built_in = ["sudo", "kubectl"];
    let (sizes, bytes) = (("'{}'", ["2M", "3M"]), ["2097152", "3145728"]);
    let (times, seconds) = (("'{}'", ["1m30s", "1h30m"]), ["90s", "5400s"]);
    let (on_off, off_on) = (("{}", ["true", "false"]), ["false", "true"]);
    let fingerprints = ["a", "b"].map(|digit| digit.repeat(20));
    vec![
        case("egress.allow", GRANT, hosts, "rules {}"),
        case("egress.ask", GRANT, hosts, "rules {}"),
        case("egress.deny", RESTRICTION, hosts, "deny {}"),
        case("egress.passthrough", GRANT, hosts, "passthrough {}"),
        case("files.write", GRANT, paths, "write {}"),
        case("files.read", GRANT, paths, "read {}"),
        case("files.devices", GRANT, paths, "devices {}"),
        case("files.read_only", RESTRICTION, paths, "read_only {}"),
        case("files.hide", RESTRICTION, paths, "hide {}"),
        case("env.deny", RESTRICTION, names, "env_deny {}"),
        case("network.publish", GRANT, ports, "publish {}"),
        case("network.host_ports", GRANT, ports, "host_ports {}"),
        case("network.host_sockets", GRANT, paths, "host_sockets {}"),
        case("network.ssh_agent", GRANTED_SWITCH, off_on, "ssh_agent {}"),
        converted("resources.memory", CAP, sizes, ("memory {}", bytes)),
        case("resources.processes", CAP, numbers, "processes {}"),
        converted("resources.timeout", CAP, times, ("timeout {}", seconds)),
        case("limits.request_bytes", LIMIT, numbers, "request_bytes: {}"),
        case("limits.json_depth", LIMIT, numbers, "json_depth: {}"),
        case("limits.event_bytes", LIMIT, numbers, "event_bytes: {}"),
        case("limits.held_bytes", LIMIT, numbers, "held_bytes: {}"),
        case("limits.in_flight_bytes", LIMIT, numbers, "in_flight_bytes: {}"),
        case("limits.connections", LIMIT, numbers, "connections: {}"),
        case("limits.policy_file_bytes", LIMIT, numbers, "policy_file_bytes: {}"),
        case("limits.idle_seconds", LIMIT, numbers, "idle_seconds: {}"),
        case("limits.command_bytes", LIMIT, numbers, "command_bytes: {}"),
        case("limits.command_depth", LIMIT, ["37", "127"], "command_depth: {}"),
        case("limits.rule_fuel", LIMIT, numbers, "fuel: {}"),
        case("limits.rule_memory_bytes", LIMIT, numbers, "memory_bytes: {}"),
        case("limits.rule_milliseconds", LIMIT, numbers, "milliseconds: {}"),
        converted(
            "detectors.compare",
            STRICTEST,
            ("'{}'", ["name", "call"]),
            ("compares_names: {}", ["true", "false"]),
        ),
        case("detectors.ping_pong_cycle.mode", LIMIT, ["on", "off"], r#"cycle.mode = "{}""#),
        case("detectors.ping_pong_cycle.cycles", LIMIT, ["2", "4"], "cycle.cycles = {}"),
        converted(
            "dlp.actions",
            LIMIT,
            ("{ jwt = '{}' }", ["block", "off"]),
            (r#"("jwt", {})"#, ["Block", "Off"]),
        ),
        case("dlp.allow", GRANT, [&fingerprints[0], &fingerprints[1]], "dlp.allow {}"),
        converted(
            "dlp.issuers",
            PRIMARY_GRANT,
            ("{ github_token = '{}' }", hosts),
            (r#"("github_token", ["{}"])"#, hosts),
        ),
        converted(
            "dlp.patterns",
            RESTRICTION,
            ("[{ name = '{}', regex = 'T-[0-9]', category = 'c', action = 'block' }]", names),
            (r#"name: "{}", category: "c", regex: "T-[0-9]", action: Block"#, names),
        ),
        converted(
            "credentials",
            GRANT,
            ("[{ variable = '{}', hosts = 'example.com', header = 'x-key' }]", names),
            (r#"bind {} ["example.com"] Some("x-key")"#, names),
        ),
        converted("git.remotes", GRANT, ("'https://example.com/{}'", names), ("lend {}", names)),
        case("git.push", RESTRICTION, names, r#"push ["{}"]"#),
        case("git.protect", RESTRICTION, names, "protect {}"),
        case("budget.daily_usd", CAP, ["1", "2"], "daily: Some(Usd({}000000000))"),
        case("budget.run_usd", CAP, ["1", "2"], "run: Some(Usd({}000000000))"),
        case("budget.node_usd", CAP, ["1", "2"], "node: Some(Usd({}000000000))"),
        case("budget.request_usd", CAP, ["1", "2"], "request: Some(Usd({}000000000))"),
        case("budget.max_turns", CAP, numbers, "turns: Some({})"),
        converted(
            "prices.model",
            PROTECTED,
            ("{ input = {}, output = 3, cache_read = 4, cache_write = 5 }", ["1", "2"]),
            (
                "input: Usd({}000000000), output: Usd(3000000000), \
                 cache_read: Usd(4000000000), cache_write: Usd(5000000000)",
                ["1", "2"],
            ),
        ),
        converted("state.valkey", PROTECTED, ("'valkey://{}'", hosts), ("valkey {}", hosts)),
        case("state.password_variable", PROTECTED, names, r#"password Some("{}")"#),
        case("state.namespace", PROTECTED, names, "namespace {}"),
        converted(
            "commands.autonomy",
            STRICTEST,
            ("'{}'", ["read_only", "autopilot"]),
            ("autonomy Some({})", ["ReadOnly", "Autopilot"]),
        ),
        case("commands.allow_exec", STRICTEST, off_on, "allow_exec {}"),
        case("commands.allow", COMMAND_GRANT, names, "allow {}"),
        case("commands.deny", RESTRICTION, names, "denied {}"),
        case("commands.protected", RESTRICTION, names, "protected {}"),
        case("commands.drop", COMMAND_GRANT, built_in, "commands.drop {}"),
        case("commands.hold", COMMAND_GRANT, built_in, "commands.hold {}"),
        case("commands.max_files", LIMIT, numbers, "max_files: {}"),
        case("commands.max_file_bytes", LIMIT, numbers, "max_file_bytes: {}"),
        case("commands.max_bytes", LIMIT, numbers, "max_bytes: {}"),
        converted("commands.max_timeout", LIMIT, times, ("max_timeout: {}", seconds)),
        converted(
            "gate.on_withhold",
            PREFERENCE,
            ("'{}'", ["end", "continue"]),
            ("on_withhold: {}", ["End", "Continue"]),
        ),
        converted(
            "gate.closed_lanes",
            RESTRICTION,
            ("'{}'", ["irreversible", "reversible_wide"]),
            ("closed {}", ["Irreversible", "ReversibleWide"]),
        ),
        case("gate.open_actions", GRANT, ["publish", "destroy"], "open action:{}"),
        case("gate.accept_ungated", GRANT, hosts, "gate.accept_ungated {}"),
        converted("gate.send_prose", GRANTED_SWITCH, on_off, ("sends_no_prose: {}", off_on)),
        case("actions.run_tests", GRANT, names, "action:run_tests {}"),
        case("actions.run_tests", GRANT, names, "allow {}"),
        case("actions.deploy", RESTRICTION, names, "action:deploy {}"),
        converted("tools", GRANT, ("{ {} = 'read' }", names), (r#""{}", kind: Read"#, names)),
        converted(
            "tools",
            SHELL_TOOL,
            ("{ {} = { kind = 'shell', argument = 'line' } }", names),
            (r#""{}", kind: Shell, argument: Some("line")"#, names),
        ),
        converted("approvals.wait", PREFERENCE, times, ("wait Some({})", seconds)),
        converted("approvals.expire", LIMIT, times, ("expire {}", seconds)),
        case("approvals.always", GRANT, names, "always {}"),
        case("approvals.never", RESTRICTION, names, "never {}"),
        converted("audit.retention", PROTECTED, times, ("retention Some({})", seconds)),
        converted("audit.diffs", PROTECTED_SWITCH, ("{}", off_on), ("diffs {}", off_on)),
        converted(
            "audit.prompts",
            STRICTEST_UNLESS_MANAGED,
            ("{}", off_on),
            ("prompts {}", off_on),
        ),
        converted("audit.otlp", PROTECTED, ("'http://{}'", hosts), ("otlp http://{}", hosts)),
        case("audit.upload", PROTECTED, paths, "upload {}"),
        converted("audit.webhook", PROTECTED, ("'https://{}'", hosts), ("hook https://{}", hosts)),
        converted("snapshots.retention", PROTECTED, times, ("snapshots {}", seconds)),
        converted("snapshots.max_size", PROTECTED, sizes, ("max_size {}", bytes)),
        converted("snapshots.max_file_size", PROTECTED, sizes, ("max_file_size {}", bytes)),
    ]
}

/// Project policies are given nearest first.
fn resolve(files: &[(Via, &str)]) -> Config {
    let (mut sources, mut trust) = (Vec::new(), Trust::default());
    for (index, (via, text)) in files.iter().enumerate() {
        let kind = match via {
            Flag => Kind::GivenPolicy,
            Trusted | Untrusted => Kind::ProjectPolicy,
            Managed => Kind::ManagedPolicy,
            User => Kind::UserPolicy,
        };
        let (name, text) = (format!("{index}.toml"), (*text).to_owned());
        let source = Source { kind, path: name.clone().into(), name, text, is_read_only: true };
        if *via == Trusted {
            trust.policies.insert(Trust::key(&source.path), source.input().sha256);
        }
        sources.push(source);
    }
    let config = Config::resolve(&sources, &[], None, &RuleLoader::default(), &trust);
    assert_eq!(config.diagnostics, [], "{files:?}");
    config
}

/// The settings as the rest of the program gets them, one to a line.
fn in_force(config: &Config) -> String {
    let Config { access, oversight, limits, budget, .. } = config;
    let (policy, gate, room) = (config.policy(), config.gate(), oversight.snapshots);
    let mut lines = vec![
        format!("{policy:?} {limits:?} {budget:?} {:?}", config.dlp.settings()),
        format!("ssh_agent {}", access.ssh_agent),
        format!("autonomy {:?} allow_exec {}", gate.autonomy(), gate.exec_denied_by.is_none()),
        format!("wait {:?} expire {:?}", oversight.wait, oversight.expiry()),
        format!("retention {:?} snapshots {:?}", oversight.retention, room.retention),
        format!("max_size {} max_file_size {}", room.max_size, room.max_file_size),
    ];
    for (key, values) in access.listed() {
        lines.extend(values.iter().map(|value| format!("{key} {value}")));
    }
    lines.extend(config.git.remotes.iter().map(|remote| format!("lend {}", remote.path())));
    lines.extend(config.git.branches.push.iter().map(|list| format!("push {list:?}")));
    lines.extend(config.git.branches.protect.iter().map(|name| format!("protect {name}")));
    lines.extend(config.rules.iter().map(|rule| format!("rules {rule}")));
    lines.extend(config.guards_off(None).into_iter().chain(policy.tuning.lines()));
    lines.extend(policy.standing.always.iter().map(|answer| format!("always {}", answer.line)));
    lines.extend(policy.standing.never.iter().map(|answer| format!("never {}", answer.line)));
    lines.extend(gate.allow.iter().map(|pattern| format!("allow {pattern}")));
    lines.extend(gate.deny.iter().map(|pattern| format!("denied {pattern}")));
    lines.extend(gate.protected.iter().map(|pattern| format!("protected {pattern}")));
    lines.extend(policy.closed_lanes.iter().map(|lane| format!("closed {lane:?}")));
    lines.extend(policy.open_actions.iter().map(|action| format!("open {}", action.token())));
    let declared = policy.declared.commands.iter();
    lines.extend(declared.map(|it| format!("{} {}", it.action.token(), it.pattern)));
    lines.push(format!("diffs {}", !oversight.diffs_off));
    lines.push(format!("prompts {}", !oversight.prompts_off));
    lines.extend(oversight.otlp.iter().map(|collector| format!("otlp {collector}")));
    lines.extend(oversight.upload.iter().map(|store| format!("upload {store}")));
    lines.extend(oversight.webhook.iter().map(|webhook| format!("hook {webhook}")));
    lines.extend(config.sharing.iter().map(|it| {
        format!(
            "valkey {} password {:?} namespace {}",
            it.address, it.password_variable, it.namespace
        )
    }));
    lines.extend(config.credentials.iter().map(|credential| {
        let binding = credential.binding(String::new());
        format!("bind {} {:?} {:?}", binding.variable, binding.hosts, binding.header)
    }));
    lines.join("\n")
}

impl Case {
    /// `expected` is written like an entry of [`Outcomes`].
    #[track_caller]
    fn assert(&self, files: &[(Via, &str)], expected: &str) {
        let config = resolve(files);
        let in_force = in_force(&config);
        let [a, b] = self.signs.each_ref().map(|sign| in_force.contains(sign));
        let marks = [(a, 'a'), (b, 'b'), (!config.notes.is_empty(), '!')];
        let outcome = String::from_iter(marks.iter().filter(|it| it.0).map(|it| it.1));
        assert_eq!(outcome, expected, "{files:?}\n{:?}\n{in_force}", config.notes);
    }
}

#[test]
fn every_key_has_a_case() {
    let cases = cases();
    let has_case =
        |key: &str| cases.iter().any(|it| format!("{}.", it.key).starts_with(&format!("{key}.")));
    let mut missing = BTreeSet::new();
    for table in TABLES {
        // Only the managed policy has locks, so they are not merged.
        let Some(name) = table.name.filter(|name| *name != "locks") else { continue };
        let keys = table.keys.iter().map(|key| format!("{name}.{key}"));
        missing.extend(keys.chain([name.to_owned()]).filter(|key| !has_case(key)));
    }
    for (list, keys) in [
        ("credentials", &CREDENTIAL_KEYS[..]),
        ("dlp.patterns", &PATTERN_KEYS),
        ("prices", &PRICE_KEYS),
        ("tools", &TOOL_KEYS),
    ] {
        let entries = || cases.iter().filter(|it| it.key.starts_with(list));
        let is_given = |key| entries().any(|it| it.files[0].contains(&format!(" {key} = ")));
        missing
            .extend(keys.iter().filter(|key| !is_given(**key)).map(|key| format!("{list}.{key}")));
    }
    assert!(missing.is_empty(), "add a line to `cases` for each of {missing:?}");
}

#[test]
fn every_key_applies_from_a_flag_a_trusted_file_the_users_policy_and_the_managed_one() {
    for case in cases() {
        for (file, value) in case.files.iter().zip(["a", "b"]) {
            for via in [Flag, Trusted, User, Managed] {
                case.assert(&[(via, file)], value);
            }
        }
    }
}

#[test]
fn no_managed_key_is_lost_to_a_policy_that_does_not_set_it() {
    for case in cases() {
        for (file, value) in case.files.iter().zip(["a", "b"]) {
            for via in [Flag, Trusted, Untrusted] {
                case.assert(&[(Managed, file), (via, "version = 1")], value);
            }
        }
    }
}

#[test]
fn every_key_is_merged_by_its_rule() {
    for case in cases() {
        let [a, b] = case.files.each_ref().map(String::as_str);
        let columns: [&[_]; 9] = [
            &[(Untrusted, a)],
            &[(Untrusted, b)],
            &[(Flag, ""), (Trusted, a)],
            &[(Trusted, ""), (Trusted, b)],
            &[(Flag, a), (Untrusted, b)],
            &[(Untrusted, a), (Trusted, b)],
            &[(Trusted, a), (Trusted, b)],
            &[(Managed, a), (Flag, b)],
            &[(Managed, b), (Trusted, a)],
        ];
        for (files, expected) in columns.into_iter().zip(case.outcomes) {
            case.assert(files, expected);
        }
        case.assert(&[(Managed, a), (User, b)], case.outcomes[7]);
        case.assert(&[(User, a), (Untrusted, b)], case.outcomes[4]);
        // An untrusted file meets the managed policy as it would the primary one.
        case.assert(&[(Managed, a), (Untrusted, b)], case.outcomes[4]);
        let column = if case.outcomes == STRICTEST_UNLESS_MANAGED { 8 } else { 5 };
        case.assert(&[(Managed, b), (Flag, ""), (Untrusted, a)], case.outcomes[column]);
    }
}

/// The settings in force from a file that was trusted as `trusted`, and is now `edited`.
fn after_edit(trusted: &str, edited: &str) -> String {
    let (name, text) = ("0.toml".to_owned(), format!("{edited}\n# Edited."));
    let (kind, path) = (Kind::ProjectPolicy, name.clone().into());
    let (source, mut trust) =
        (Source { kind, path, name, text, is_read_only: true }, Trust::default());
    trust.grant(&source.path, trusted);
    let config = Config::resolve(&[source], &[], None, &RuleLoader::default(), &trust);
    assert_eq!(config.diagnostics, [], "{trusted} {edited}");
    in_force(&config)
}

#[test]
fn an_untrusted_edit_of_any_key_only_tightens() {
    for Case { key, outcomes, files, signs } in cases() {
        for (file, sign) in files.iter().zip(&signs) {
            let [trusted, untrusted] =
                [Trusted, Untrusted].map(|via| in_force(&resolve(&[(via, file)])));
            assert_eq!(after_edit(file, file), trusted, "{file}");
            assert_eq!(after_edit("", file).contains(sign), untrusted.contains(sign), "{file}");
            // Removing a setting takes away only what needed trust.
            let is_kept_whole =
                [PROTECTED, PROTECTED_SWITCH].contains(&outcomes) || key == "credentials";
            let stays = is_kept_whole || untrusted.contains(sign);
            assert_eq!(after_edit(file, "").contains(sign), stays, "{file}");
        }
    }
}

#[test]
fn an_untrusted_edit_of_a_value_leaves_the_stricter_one() {
    let pattern =
        "dlp.patterns = [{ name = 'id', regex = '{}-[0-9]', category = 'c', action = 'block' }]";
    for (form, [old, new], present, absent) in [
        ("limits.connections = {}", ["5000", "6000"], "connections: 5000", "6000"),
        ("limits.connections = {}", ["6000", "5000"], "connections: 5000", "6000"),
        ("network.ssh_agent = {}", ["true", "false"], "ssh_agent false", "ssh_agent true"),
        ("egress.allow = {}", ["'a.test'", "['a.test', 'b.test']"], "rules a.test", "b.test"),
        ("egress.allow = {}", ["'a.test'", "'b.test'"], "", ".test"),
        ("egress.ask = {}", ["'a.test'", "[]"], "ask a.test", "rules a.test"),
        ("[commands]\n{}", ["autonomy = 'autopilot'", ""], "Some(TestGated)", "autonomy Some(Auto"),
        ("commands.autonomy = '{}'", ["read_only", "autopilot"], "autonomy Some(ReadOnly)", "\0"),
        ("dlp.actions.private_key = '{}'", ["off", "redact"], "", "dlp.actions.private_key"),
        (pattern, ["A", "B"], r#""id_edited", category: "c", regex: "B-"#, "\0"),
    ] {
        let in_force = after_edit(&form.replace("{}", old), &form.replace("{}", new));
        assert!(
            in_force.contains(present) && !in_force.contains(absent),
            "{form} {new}: {in_force}"
        );
    }
}

#[test]
fn the_branches_that_may_be_pushed_are_edited_as_one_list() {
    for (old, new, lists) in [
        ("['a']", "['a', 'b']", &[r#"push ["a"]"#, r#"push ["a", "b"]"#]),
        ("['a', 'b']", "['a']", &[r#"push ["a", "b"]"#, r#"push ["a"]"#]),
        ("['a']", "[]", &[r#"push ["a"]"#, "push []"]),
        ("[]\negress.allow = 'a.test'", "['a']", &["push []", r#"push ["a"]"#]),
    ] {
        let in_force = after_edit(&format!("git.push = {old}"), &format!("git.push = {new}"));
        assert!(lists.iter().all(|list| in_force.contains(list)), "{old} {new}: {in_force}");
    }
    assert_eq!(edit::differences("git.push = []", "git = {}"), ["- git.push []"]);
}

#[test]
fn a_managed_hold_keeps_out_the_standing_approvals_that_could_answer_it() {
    let user = "approvals.always = ['npm publish', 'POST https://example.com/']";
    for (managed, left) in [
        ("", 2),
        ("egress.ask = 'example.com'", 1),
        ("commands = {}", 0),
        ("gate.closed_lanes = 'irreversible'", 0),
    ] {
        assert_eq!(resolve(&[(Managed, managed), (User, user)]).standing.always.len(), left);
    }
}

#[test]
fn an_untrusted_file_can_ask_about_a_host_that_it_cannot_allow() {
    for via in [Flag, Trusted, Untrusted, Managed] {
        let config = resolve(&[(via, "egress.ask = 'example.com'")]);
        assert_eq!((config.access.ask.len(), config.rules.is_empty()), (1, via == Untrusted));
    }
}

#[test]
fn a_managed_command_gate_keeps_only_its_own_exemptions_and_limits() {
    let managed = "commands = {}\ntools.docs = 'read'\nactions.run_tests = 'make ci'";
    let user = "commands = { autonomy = 'autopilot', allow = 'npm', max_files = 900 }\n\
        tools = { ops = 'shell', bash = 'read' }\nactions.run_tests = 'sh'";
    let config = resolve(&[(Managed, managed), (Flag, user)]);
    let (gate, tools) = (config.gate(), config.policy().declared.tools);
    assert_eq!(gate.autonomy(), Some(intutic_policy::Autonomy::TestGated));
    assert_eq!((gate.allow, gate.caps.max_files), (vec!["make ci".parse().unwrap()], 500));
    let tools = Vec::from_iter(tools.iter().map(|tool| (&*tool.name, tool.is_trusted)));
    assert_eq!(tools, [("docs", true), ("ops", false)]);
    let left_out =
        ["the command npm, raise max_files", "sh as a test run", "the tool ops, the tool bash"];
    let notes = left_out.map(|it| format!("0.toml overrides other policies, so left out {it}"));
    assert_eq!(config.notes, notes);
}

#[test]
fn a_managed_state_section_replaces_another_whole_and_hides_its_password() {
    let user =
        "[state]\nvalkey = 'valkey://b.example.com'\nnamespace = 'b'\npassword_variable = 'B'";
    let config = resolve(&[(Managed, "state.valkey = 'valkey://a.example.com'"), (Flag, user)]);
    assert!(in_force(&config).contains("a.example.com:6379 password None namespace default"));
    assert!(config.access.denies_variable(OsStr::new("B")));
}

#[test]
fn a_managed_audit_section_replaces_another_whole() {
    let (retention, otlp) = ("audit.retention = '30d'", "audit.otlp = 'http://example.com'");
    for (managed, user) in [(retention, otlp), (otlp, retention)] {
        let Config { oversight, notes, .. } = resolve(&[(Managed, managed), (Flag, user)]);
        assert_eq!(oversight.retention.is_some(), managed == retention);
        assert_eq!((oversight.otlp.is_some(), notes.len()), (managed == otlp, 1));
    }
}

#[test]
fn a_managed_credential_cannot_be_sent_to_another_host() {
    let [managed, user] = ["a", "b"]
        .map(|host| format!("credentials = {{ variable = 'KEY', hosts = '{host}.example.com' }}"));
    let config = resolve(&[(Managed, &managed), (Flag, ""), (Trusted, &user)]);
    let hosts = config.credentials.iter().flat_map(|it| it.binding(String::new()).hosts);
    assert_eq!(Vec::from_iter(hosts), ["a.example.com"]);
}

#[test]
fn a_managed_policy_that_relaxes_a_setting_still_sets_its_floor() {
    let file = |action: &str, mode: &str| {
        format!("dlp.actions.private_key = '{action}'\ndetectors.ping_pong_cycle = '{mode}'")
    };
    let config = resolve(&[(Managed, &file("redact", "advise")), (Flag, &file("off", "off"))]);
    assert_eq!(config.dlp.weakened(), ["dlp.actions.private_key"]);
    assert_eq!(config.dlp.settings().actions[0].1, intutic_dlp::Mode::Redact);
    assert_eq!(config.tuning.lines(), [r#"detectors.ping_pong_cycle.mode = "advise""#]);
}

#[test]
fn repeating_a_default_needs_no_trust() {
    let defaults = "snapshots = { retention = '14d', max_size = '10G', max_file_size = '100M' }\n\
        limits.in_flight_bytes = 201_326_592\napprovals.expire = '1h'";
    let config = resolve(&[(Untrusted, defaults)]);
    assert!(config.notes.is_empty(), "{:?}", config.notes);
    assert_eq!(in_force(&config), in_force(&resolve(&[])));
}
