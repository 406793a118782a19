// A workspace's audit trail.

import { address, go, pager, sessionLink } from "./address.js";
import { call, onChange, refresher } from "./api.js";
import { badge, card, choices, empty, fill, h, table } from "./dom.js";
import { moment } from "./format.js";

const HEADS = ["Time", "Event", "Actor", "What", "Rule and reason"];

/** @type {[string, string][]} */
const EVENTS = [
  ["All", ""],
  ["Executed", "executed"],
  ["Denied", "denied"],
  ["Escalated", "escalated"],
  ["Approvals", "approval"],
  ["Policy", "policy"],
];

/** @returns {Part} */
export function trailCard() {
  const [tools, trail] = [h("div", "tools"), h("div", "trail")];
  const drawTools = onChange((/** @type {import("./address.js").Query} */ { event, page }) =>
    fill(tools, [
      !page && badge("live", "live"),
      choices(EVENTS, event ?? "", (chosen) => go({ event: chosen })),
    ]),
  );
  /** @param {{entries: Entry[], next: string | null}} page */
  const draw = ({ entries, next }) => {
    drawTools(address().query);
    const none = empty("The trail has no such entry.");
    fill(trail, [entries.length ? table(HEADS, entries.map(entryCells)) : none, pager(next)]);
  };
  const refresh = refresher(() => call("/audit", address().query), draw);
  return { node: card("Audit trail", tools, trail), refresh };
}

/** @param {Entry} entry */
function entryCells({
  time,
  event,
  actor,
  summary,
  rule,
  reason,
  session,
  approved,
  note,
  canary,
}) {
  /** @type {Tone} */
  let tone = "plain";
  if (approved === false || /denied|killed|damaged|failed/.test(event)) tone = "bad";
  else if (approved || /executed|used/.test(event)) tone = "good";
  else if (/escalated|requested/.test(event)) tone = "warning";
  const answer = approved === undefined ? "" : approved ? ": approved" : ": denied";
  return [
    session ? sessionLink(session, moment(time)) : moment(time),
    badge(event === "policy_update" ? "live" : tone, event + answer),
    actor,
    h("div", {}, h("code", {}, summary), canary && badge("bad", `⚠ ${canary.join(", ")}`)),
    h(
      "div",
      "muted",
      rule && h("code", {}, rule),
      note ? h("p", "note", `Note: ${note}`) : `${rule && reason ? ": " : ""}${reason ?? ""}`,
    ),
  ];
}
