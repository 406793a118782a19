// The list of sessions, and the page of one.

import { call, onChange, sessionLink } from "./api.js";
import { badge, card, empty, fill, h, table } from "./dom.js";
import { commandLine, counted, dollars, lasted, moment, number } from "./format.js";
import { gradeBadge, sessionNodes } from "./session.js";
import { newFilter, PAGE_ROWS } from "./timeline.js";

const HEADS = [
  "Session",
  "Started",
  "Grade",
  "Verification",
  "Duration#",
  "Turns#",
  "Cost#",
  "Problems#",
];

/** @returns {Promise<View>} */
export async function sessionsView() {
  const list = h("div");
  let limit = 50;
  /** @param {Brief[]} sessions */
  const drawAll = (sessions) => {
    const marks = sessions.map(({ status }) =>
      h("span", "muted", status === "live" ? "once it ends" : "checking…"),
    );
    const rows = sessions.map((session, at) => cells(session, marks[at]));
    const click = () => {
      limit *= 3;
      refresh();
    };
    const more =
      sessions.length === limit &&
      h("div", "foot", h("button", { type: "button", click }, "Show older"));
    const none = empty("This workspace has no session yet. `intutic run -- COMMAND` records one.");
    fill(list, [
      card(
        "Sessions",
        counted(rows.length, "session"),
        rows.length ? table(HEADS, rows) : none,
        more,
      ),
    ]);
    verifyEach(sessions, marks);
  };
  const draw = onChange(drawAll);
  const refresh = async () => draw((await call("/sessions", { limit: `${limit}` })).sessions);
  await refresh();
  return { nodes: [list], refresh };
}

/**
 * @param {Brief} session
 * @param {Element} mark
 */
function cells({ id, status, command, started, ended, grade, turns, cost_usd, problems }, mark) {
  return [
    h(
      "div",
      "named",
      sessionLink(id, h("span", "clip", commandLine(command) || id)),
      h("code", "muted", id),
    ),
    started ? moment(started) : "–",
    gradeBadge(status, grade),
    mark,
    started && ended ? lasted(started, ended) : "–",
    turns === null ? "–" : number(turns),
    cost_usd === null ? "–" : dollars(cost_usd),
    problems ? badge("warning", number(problems)) : (problems ?? "–"),
  ];
}

/**
 * One at a time, since each reads a whole log. The grade beside it is only a claim until then.
 * @param {Brief[]} sessions
 * @param {Element[]} marks
 */
async function verifyEach(sessions, marks) {
  for (const [at, { id, status }] of sessions.entries()) {
    if (status === "live") continue;
    /** @type {Verification} */
    const { valid, error } = await call(`/sessions/${encodeURIComponent(id)}/verification`);
    if (!marks[at].isConnected && at > 0) return;
    marks[at].replaceWith(
      h(
        "span",
        { title: error ?? "" },
        valid ? badge("good", "✓ verified") : badge("bad", "✕ not verified"),
      ),
    );
  }
}

/**
 * @param {string} id
 * @returns {Promise<View>}
 */
export async function sessionView(id) {
  const [page, filter] = [h("div", "stack"), newFilter()];
  const path = `/sessions/${encodeURIComponent(id)}`;
  const fetchAll = async () => (await call(path, { limit: `${2 ** 31}` })).timeline;
  /** @type {Session | undefined} */
  let shown;
  /** @param {boolean} isAsked Otherwise it is drawn only if it has grown. */
  const load = async (isAsked) => {
    /** @type {Session} */
    const session = await call(path, { limit: `${PAGE_ROWS}` });
    if (!isAsked && session.records === shown?.records && session.status === shown.status) return;
    shown = session;
    const action = h("button", { type: "button", click: () => load(true) }, "Verify again");
    fill(page, sessionNodes(session, { filter, fetchAll, rule, action }));
  };
  /** @type {import("./finding.js").Rule} */
  const rule = async (finding, ruling) => {
    const workspace = shown?.run?.workspace ?? "";
    await call(`/findings/${encodeURIComponent(finding.id)}/ruling`, { workspace }, { ruling });
  };
  await load(true);
  const refresh = async () => {
    if (shown?.status === "live" && !(document.activeElement instanceof HTMLInputElement))
      await load(false);
  };
  return { nodes: [page], refresh };
}
