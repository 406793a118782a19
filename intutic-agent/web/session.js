// One session, for the console and for the report.

import { agentGraph, hostBars, spendChart } from "./charts.js";
import { badge, card, chips, facts, h } from "./dom.js";
import { findingItem } from "./finding.js";
import { commandLine, compact, counted, dollars, lasted, number, zoned } from "./format.js";
import { timelineCard } from "./timeline.js";

/** @type {Record<Grade, Tone>} */
const GRADE_TONES = { inspected: "good", "proxy-only": "warning", degraded: "bad" };

/**
 * @param {Status} status
 * @param {Grade | null} grade
 */
export function gradeBadge(status, grade) {
  if (grade) return badge(GRADE_TONES[grade], grade);
  return status === "live"
    ? badge("live", "live")
    : badge("bad", status === "sealed" ? "no grade" : status);
}

/**
 * @param {Session} session
 * @param {object} means
 * @param {import("./timeline.js").Filter} means.filter
 * @param {() => Promise<Row[]>} means.fetchAll
 * @param {import("./finding.js").Rule} [means.rule]
 * @param {Child} means.action What stands beside the verification.
 * @returns {Child[]}
 */
export function sessionNodes(session, { filter, fetchAll, rule, action }) {
  const { id, run, started, status, verification, usage, agents, hosts, findings } = session;
  const unlisted = session.finding_count - findings.length;
  return [
    h(
      "div",
      "page-head",
      h(
        "h1",
        "line",
        h("span", "clip", run ? commandLine(run.command) : id),
        gradeBadge(status, verification.grade),
      ),
      h(
        "p",
        "line muted",
        h("code", {}, id),
        started && h("span", {}, zoned(started)),
        run && h("code", {}, run.workspace),
      ),
    ),
    evidence(session, action),
    figures(session),
    h(
      "div",
      agents.some((own) => own.parent !== null) ? "columns with-graph" : "columns",
      card("Agents", counted(agents.length, "agent"), agentGraph(agents)),
      card("Spend", dollars(usage.cost_usd), spendChart(session)),
      card("Hosts", "by bytes", hostBars(hosts)),
    ),
    timelineCard(session, filter, fetchAll),
    findings.length > 0 &&
      card(
        "Findings",
        unlisted > 0 ? `the timeline has ${number(unlisted)} more` : null,
        h("ul", "findings", ...findings.map((finding) => findingItem(finding, rule))),
      ),
    run && card("What it ran under", null, settings(run)),
  ];
}

/**
 * @param {Session} session
 * @param {Child} action
 */
function evidence({ status, verification, breaks, records, run }, action) {
  const { grade, ledgers, reasons, error, checked } = verification;
  let [tone, title, lines] = [
    "bad",
    "Not verified",
    breaks.length ? breaks.map(({ cause }) => cause) : [error ?? ""],
  ];
  if (grade && ledgers) {
    const agreed = `, and the kernel and the proxy agree on ${counted(ledgers.kernel.flows, "flow")}`;
    const holds = `The signature and all ${counted(records, "record")} hold${grade === "degraded" ? "" : agreed}.`;
    const monitor = run?.monitor
      ? ["This was a --monitor run, which let any public host through."]
      : [];
    [tone, title, lines] = [
      GRADE_TONES[grade],
      `Verified, with the grade ${grade}`,
      [holds, ...reasons, ...monitor],
    ];
  } else if (status === "live" && breaks.length === 0) {
    [tone, title, lines] = [
      "live",
      "Running",
      [`Its ${counted(records, "record")} so far are chained. It is signed when it ends.`],
    ];
  }
  return h(
    "section",
    `notice evidence ${tone}`,
    h("div", {}, h("strong", {}, title), ...lines.map((line) => h("p", {}, line))),
    h("div", "line", h("span", "muted", `Checked ${zoned(checked)}`), action),
  );
}

/** @param {Session} session */
function figures({ usage, finding_count, started, latest, exit_status }) {
  const tokens = `${compact(usage.input_tokens)} in, ${compact(usage.output_tokens)} out`;
  const shown = [
    ["Model turns", number(usage.turns)],
    ["Tool calls", number(usage.calls)],
    ["Withheld", number(usage.withheld)],
    ["Findings", number(finding_count)],
    ["Tokens", tokens],
    ["Duration", started && latest ? lasted(started, latest) : "–"],
    ["Exit status", exit_status ?? "–"],
  ];
  return h(
    "div",
    "figures",
    ...shown.map(([name, value]) => h("div", {}, h("span", "muted", name), h("b", {}, value))),
  );
}

/** @param {Run} run */
function settings(run) {
  const inputs = run.inputs.map(({ name, sha256 }) =>
    h("div", "line", name, h("code", "muted", sha256)),
  );
  return facts([
    ["Command", h("code", {}, run.command.join(" "))],
    ["Command gate", run.autonomy ?? "off"],
    ["Role", run.role],
    ["Workspace", run.isolated && "a copy, with --isolate"],
    ["Commit", run.git_commit && h("code", {}, run.git_commit)],
    ["Egress rules", chips(run.egress_rules)],
    ["Guards off", chips(run.guards_off)],
    ["Protections", chips(run.protections)],
    ["Inputs", inputs],
    ["Versions", `intutic ${run.intutic_version}, Linux ${run.kernel}`],
  ]);
}
