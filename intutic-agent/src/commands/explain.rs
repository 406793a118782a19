//! `intutic explain`.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use intutic_actions::Action;
use intutic_policy::sop::nearest;
use intutic_policy::{Explanation, explain_detectors};

use crate::support::terminal;

const WIDTH: usize = 80;

/// Each code that a refusal or a withheld call can have, with its meaning and what to do about it.
const CODES: [(&str, &str, &str); 28] = [
    (
        "policy_denied",
        "403: a request was refused by a rule, or on its third strike",
        "The header x-intutic-refusal-rule and the message name the rule: ask about that. A new \
         prompt goes on with the conversation, and the model is told what was refused.",
    ),
    (
        "policy_reask",
        "409: a request was refused, and the agent may try something else",
        "A different call or a new prompt goes on. An agent's third re-ask by one detector is a \
         403 policy_denied, or with `on_reask_exhausted: pause` in an SOP a 428 policy_held.",
    ),
    (
        "policy_held",
        "428: a request needs a person, and the answer has its approval_id",
        "An egress rule says ask, or an SOP holds the action for review, or two detectors agreed \
         on a re-ask, or the strikes ran out under `on_reask_exhausted: pause`. After `intutic \
         approve ID` its retry passes, once. It is a 403 if nobody can be asked, or if the \
         request only brings a held call in its history.",
    ),
    (
        "TOOL_DENIED",
        "a call was withheld by a rule on tools, order, counts or code",
        "The notice names the rule: ask about that. With `on_withhold = \"continue\"` under [gate] \
         the agent gets the reason as a failed result, and carries on.",
    ),
    (
        "PREREQUISITE_UNMET",
        "a call was withheld until an earlier step has run",
        "See missing_predecessor.",
    ),
    ("OUT_OF_SCOPE", "a call was withheld for a change outside `scope_paths`", "See scope_path."),
    ("OFF_PLAN", "a call was withheld for being outside an enforced plan", "See plan_adherence."),
    ("SQL_GUARD", "a call was withheld for destructive SQL", "See sql_guard."),
    (
        "REVIEW_REQUIRED",
        "a call was withheld until a person approves it",
        "The notice has the approval's id. After `intutic approve ID` the very same call passes, \
         once. See review_gate and command_gate.",
    ),
    ("COMMAND_DENIED", "a call was denied by the command gate", "See command_gate."),
    (
        "OUTPUT_DLP",
        "a call was withheld, since it would write a placeholder over a real value",
        "The model saw the file redacted. Have it edit only the lines around the value.",
    ),
    (
        "RESPONSE_UNPARSEABLE",
        "502: a model's response was cut short, unreadable or over a limit",
        "Its calls could not be judged, so they were dropped. The limits are `event_bytes` and \
         `held_bytes` under [limits] in a --policy file.",
    ),
    (
        "GOVERNANCE_UNAVAILABLE",
        "403: a WASM rule gave no verdict, or what a resumed conversation did earlier cannot be read",
        "The message names the rule and its fault, or the damaged file. Deleting that file forgets \
         the conversation's counts.",
    ),
    (
        "NODE_KIND_DENIED",
        "403: a node may not call a model, or its parent may not spawn",
        "See node_kind.",
    ),
    (
        "LOOP_RUN_TERMINATED",
        "403: the run, or its graph, was ended with `intutic kill`",
        "Every later request is refused, and every later call is withheld. Start a new run.",
    ),
    (
        "COST_GATE_EXCEEDED",
        "402: one request is predicted to cost more than `request_usd`",
        "See cost_prediction.",
    ),
    (
        "BUDGET_UNVERIFIABLE",
        "503 or 403: a cap is set, and what a request would leave of it cannot be told",
        "The store that holds a shared cap is away (503), and the run reconnects by itself. Or the \
         request is to an API whose usage is not read, such as a batch (403).",
    ),
    (
        "UNGATED_EXCHANGE",
        "403: the run has rules on tools, and the request is to a model API that no gate reads",
        "Use the provider's ordinary API. To let it pass unjudged, name the API or its host in \
         `accept_ungated` under [gate], in a trusted policy. The grade is then at most proxy-only.",
    ),
    (
        "dlp",
        "a secret or personal data was found in the traffic",
        "Most kinds are redacted, and private keys refuse the request. Set a pattern to \"block\", \
         \"redact\" or \"off\" under [dlp.actions] in a --policy file, or list the fingerprint of a \
         value that is no secret in `allow` under [dlp].",
    ),
    (
        "dlp_policy_violation",
        "400: a request holds a secret that is never sent, or cannot be redacted",
        "Take it out, or send a new prompt to go on with it redacted. See dlp.",
    ),
    (
        "egress_denied",
        "403: no rule allows the host, or this method and path there",
        "The message has the --allow flag that would. `intutic allow` does the same for a live \
         run, and `allow` under [egress] in a trusted policy for good. --monitor allows and \
         records every public host. The rule egress.denied means that a person or `deny` \
         under [egress] refused it, which no flag undoes. If the message names the managed \
         policy, only that file can change the answer.",
    ),
    (
        "credential_denied",
        "403: a host with a bound key was sent another key, or a stand-in went elsewhere",
        "Use the variable that the sandbox was given. [[credentials]] in a --policy file binds more.",
    ),
    (
        "request_too_large",
        "413: a model or MCP request is over `limits.request_bytes`",
        "Raise it under [limits] in a --policy file.",
    ),
    (
        "too_many_connections",
        "503: the sandbox has more connections open than `limits.connections`",
        "Raise it under [limits] in a --policy file.",
    ),
    (
        "upgrade_refused",
        "426: a WebSocket to a model, whose calls could not be judged",
        "Codex falls back to HTTP by itself. Other clients need their HTTP mode.",
    ),
    (
        "upstream_untrusted",
        "502: a server's certificate is not trusted by this machine",
        "Name a file with its root in SSL_CERT_FILE.",
    ),
    (
        "upstream_proxy",
        "502: the proxy that HTTPS_PROXY names refused a tunnel",
        "Put USER:PASSWORD@ in that variable, ask the proxy's owner, or name the host in NO_PROXY.",
    ),
    (
        "invalid_request_error",
        "400: a request is malformed, so it cannot be checked",
        "The message names the cause. JSON may nest `json_depth` deep, under [limits].",
    ),
];

/// The rules whose names start with neither an SOP key nor a detector: each name's prefix, and the
/// detector or code that explains it.
const OTHER_RULES: [(&str, &str); 14] = [
    ("commands", "command_gate"),
    ("egress.ask", "policy_held"),
    ("limits.command", "unparsed_command"),
    ("limits.rule_", "wasm_rule"),
    ("local:", "wasm_rule"),
    ("budget.daily_usd", "budget_exhaustion"),
    ("budget.node_usd", "budget_exhaustion"),
    ("budget.run_usd", "workflow_budget_breach"),
    ("budget.max_turns", "workflow_budget_breach"),
    ("budget.request_usd", "cost_prediction"),
    ("budget.ungated", "BUDGET_UNVERIFIABLE"),
    ("gate.ungated", "UNGATED_EXCHANGE"),
    ("state.away", "BUDGET_UNVERIFIABLE"),
    ("run.killed", "LOOP_RUN_TERMINATED"),
];

pub(crate) fn explain(id: Option<&str>) -> Result<u8> {
    let (detectors, codes) = (explain_detectors(), CODES.into_iter());
    let Some(id) = id.map(str::trim) else {
        let line = |id: &str, summary: &str| format!("  {id:<24} {summary}\n");
        let detectors = String::from_iter(detectors.iter().map(|d| line(d.id, d.summary)));
        let codes = String::from_iter(codes.map(|(code, summary, _)| line(code, summary)));
        terminal::print(&format!("Detectors:\n{detectors}\nCodes:\n{codes}"))?;
        return Ok(0);
    };
    if let Some(action) = Action::from_token(id) {
        let lane = action.lane().as_str();
        let advice = match lane {
            "irreversible" => {
                "By default a call that takes it waits for a person. `open_actions` under \
                [gate] in a trusted policy lets it run unasked."
            }
            _ => {
                "To see which calls of a run take it, put it under `review_before` in an SOP and use \
                `intutic replay`."
            }
        };
        let text = format!(
            "An action in the lane {lane}, read from a call's commands and paths. {advice}"
        );
        terminal::print(&format!("{}\n{}", action.token(), wrap(&text)))?;
        return Ok(0);
    }
    let other = OTHER_RULES.iter().find(|(start, _)| id.starts_with(start));
    let stem = other.map_or(id.split('.').next().unwrap_or(id), |(_, stem)| stem);
    let names =
        detectors.iter().flat_map(|d| [d.id, d.kind].into_iter().chain(d.keys.iter().copied()));
    let names = BTreeSet::from_iter(names.chain(codes.clone().map(|(code, ..)| code)));
    // An exact match wins, since some names differ only in letter case.
    let is = |name: &str| {
        if names.contains(stem) { name == stem } else { name.eq_ignore_ascii_case(stem) }
    };
    let named =
        detectors.iter().filter(|d| is(d.id) || is(d.kind) || d.keys.iter().any(|key| is(key)));
    let coded = codes.clone().filter(|(code, ..)| is(code));
    let coded = coded
        .map(|(code, summary, details)| format!("{code}\n{}\n{}", wrap(summary), wrap(details)));
    let texts = Vec::from_iter(named.map(detector).chain(coded));
    if texts.is_empty() {
        match nearest(stem, names) {
            Some(meant) => bail!("there is no {id:?}; did you mean `{meant}`?"),
            None => bail!("there is no {id:?}; `intutic explain` lists the detectors and codes"),
        }
    }
    terminal::print(&texts.join("\n"))?;
    Ok(0)
}

fn detector(explanation: &Explanation) -> String {
    let Explanation { id, kind, summary, details, keys, settings, is_tunable } = explanation;
    let mut text =
        format!("{id} ({kind})\n{}\n{}", wrap(&format!("Fires on {summary}.")), wrap(details));
    if !keys.is_empty() {
        text += &format!("\n{}", wrap(&format!("SOP keys: {}", keys.join(", "))));
    }
    if !is_tunable {
        return text;
    }
    text += "\n  To tune it, with --policy for anything milder than this:\n\n";
    text +=
        &format!("    [detectors.{id}]\n    mode = \"on\"  # or \"advise\", \"shadow\", \"off\"\n");
    text + &String::from_iter(settings.iter().map(|setting| format!("    {setting}\n")))
}

fn wrap(paragraph: &str) -> String {
    let mut lines = vec![" ".to_owned()];
    for word in paragraph.split(' ') {
        match lines.last_mut().filter(|line| line.len() + 1 + word.len() <= WIDTH) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(format!("  {word}")),
        }
    }
    lines.join("\n") + "\n"
}
