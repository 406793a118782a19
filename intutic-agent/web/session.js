// One session, for the console and for the report.

import { changesCard } from "./changes.js";
import { agentGraph, hostBars, spendChart } from "./charts.js";
import { badge, card, chips, facts, h } from "./dom.js";
import { findingItem } from "./finding.js";
import {
  commandLine,
  compact,
  counted,
  dollars,
  lasted,
  number,
  person,
  quoted,
  repository,
  zoned,
} from "./format.js";
import { timelineCard } from "./timeline.js";

/** @type {Record<Grade, Tone>} */
const GRADE_TONES = { inspected: "good", "proxy-only": "warning", degraded: "bad" };

/** @type {Record<Integrity, [Tone | "live", string]>} */
const STANDINGS = {
  verified: ["good", "✓ verified"],
  live: ["live", "live"],
  damaged: ["bad", "✕ damaged"],
  missing: ["bad", "✕ missing"],
  unsealed: ["bad", "✕ unsealed"],
  unknown_signer: ["warning", "✕ unknown signer"],
  unreadable: ["warning", "✕ unreadable"],
};

/** @param {Integrity} integrity */
export function integrityBadge(integrity) {
  return badge(...STANDINGS[integrity]);
}

/** @param {Grade} grade */
export function gradeBadge(grade) {
  return badge(GRADE_TONES[grade], grade);
}

/**
 * What a session is, and whether its evidence holds.
 * @param {Session} session
 * @param {Child} checked When that was found.
 * @returns {Child[]}
 */
export function sessionHead(session, checked) {
  const { id, task, run, started, verification } = session;
  const { grade, integrity } = verification;
  const title = task ?? (run ? commandLine(run.command) : id);
  const origin = run ? [person(run), repository(run), run.ci_job && `job ${run.ci_job}`] : [];
  return [
    h(
      "div",
      "page-head",
      h(
        "h1",
        "line",
        h("span", { class: "clip", title }, title),
        grade ? gradeBadge(grade) : integrityBadge(integrity),
      ),
      h(
        "p",
        "line muted",
        h("code", {}, id),
        started && h("span", {}, zoned(started)),
        run && h("code", {}, run.workspace),
      ),
      h("p", "line origin", ...origin.map((own) => (own ? h("span", {}, own) : null))),
    ),
    evidence(session, checked),
  ];
}

/**
 * What a session did.
 * @param {Session} session
 * @param {object} means
 * @param {import("./timeline.js").Filter} means.filter
 * @param {() => Promise<Row[]>} means.fetchAll
 * @param {import("./finding.js").Rule} [means.rule]
 * @returns {Child[]}
 */
export function sessionBody(session, { filter, fetchAll, rule }) {
  const { run, records, usage, agents, hosts, changes, findings } = session;
  const unlisted = session.finding_count - findings.length;
  const underCard = run && card("What it ran under", null, settings(run));
  // With no log, figures of zero would say that nothing happened.
  if (records === 0) return [underCard];
  return [
    figures(session),
    h(
      "div",
      agents.some((own) => own.parent !== null) ? "columns with-graph" : "columns",
      card("Agents", counted(agents.length, "agent"), agentGraph(agents)),
      card("Spend", dollars(usage.cost_usd), spendChart(session)),
      card("Hosts", "by bytes", hostBars(hosts)),
    ),
    changes && changesCard(changes),
    timelineCard(session, filter, fetchAll),
    findings.length > 0 &&
      card(
        "Findings",
        unlisted > 0 ? `the timeline has ${number(unlisted)} more` : null,
        h("ul", "findings", ...findings.map((finding) => findingItem(finding, rule))),
      ),
    underCard,
  ];
}

/**
 * @param {Session} session
 * @param {Child} checked
 */
function evidence({ verification, breaks, records, run }, checked) {
  const { integrity, grade, ledgers, reasons, error, signer } = verification;
  let [tone, title, lines] = [
    "bad",
    "Not verified",
    breaks.length ? breaks.map(({ cause }) => cause) : [error ?? ""],
  ];
  if (grade && ledgers) {
    const agreed = `, and the kernel and the proxy agree on ${counted(ledgers.kernel.flows, "flow")}`;
    const signature = signer ? `The signature of ${signer}` : "The signature";
    const holds = `${signature} and all ${counted(records, "record")} hold${grade === "degraded" ? "" : agreed}.`;
    const monitor = run?.monitor
      ? ["This was a --monitor run, which let any public host through."]
      : [];
    [tone, title, lines] = [
      GRADE_TONES[grade],
      `Verified, with the grade ${grade}`,
      [holds, ...reasons, ...monitor],
    ];
  } else if (integrity === "live") {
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
    h("div", "line", checked),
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
    ["Command", h("code", {}, run.command.map(quoted).join(" "))],
    ["Command gate", run.autonomy ?? "off"],
    ["Role", run.role],
    ["Prompts", run.prompts_off && "not recorded, as the policy says"],
    ["Workspace", run.isolated && "a copy, with --isolate"],
    ["Commit", run.git_commit && h("code", {}, run.git_commit)],
    ["Egress rules", chips(run.egress_rules)],
    ["Guards off", chips(run.guards_off)],
    ["Protections", chips(run.protections)],
    ["Inputs", inputs],
    ["Versions", `intutic ${run.intutic_version}, Linux ${run.kernel}`],
  ]);
}
