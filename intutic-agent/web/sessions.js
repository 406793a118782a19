// The list of sessions, and the page of one.

import { address, go, pager, sessionLink } from "./address.js";
import { call, onChange, refresher } from "./api.js";
import { badge, card, choices, empty, fill, h, table } from "./dom.js";
import {
  commandLine,
  counted,
  dollars,
  lasted,
  moment,
  number,
  person,
  repository,
  zoned,
} from "./format.js";
import { gradeBadge, integrityBadge, sessionBody, sessionHead } from "./session.js";
import { newFilter, PAGE_ROWS } from "./timeline.js";

const PAGE_SESSIONS = "50";
const HEADS = [
  "Session",
  "Who and where",
  "Started",
  "Grade",
  "Evidence",
  "Turns#",
  "Cost#",
  "Problems#",
];
/** The filters that are typed in, with their labels. */
const FIELDS = {
  host: "Host",
  finding: "Finding",
  user: "User",
  repo: "Repository",
  since: "Since (7d)",
  until: "Until (date)",
};
const GRADES = ["inspected", "proxy-only", "degraded"];

/**
 * @param {boolean} isStore
 * @returns {Promise<View>}
 */
export async function sessionsView(isStore) {
  const [tools, form, count, list] = [h("div", "tools"), h("div"), h("span"), h("div")];
  /** @param {Listing | string} listing Or why there is none. */
  const draw = (listing) => {
    fill(count, [typeof listing !== "string" && counted(listing.total, "session")]);
    fill(list, typeof listing === "string" ? [h("p", "notice bad", listing)] : listNodes(listing));
  };
  // A mistyped filter must leave the form on the page, and no earlier list below it.
  const load = () =>
    call("/sessions", { limit: PAGE_SESSIONS, ...address().query }).catch(({ message }) => message);
  const refresh = refresher(load, draw);
  const follow = () => {
    const { query } = address();
    /** @type {(name: string, off: string, on: string) => Element} */
    const toggle = (name, off, on) =>
      choices(
        [
          [off, ""],
          [on, "1"],
        ],
        query[name] ?? "",
        (own) => go({ [name]: own }),
      );
    fill(tools, [
      count,
      !isStore && toggle("all", "This workspace", "All workspaces"),
      toggle("problems", "Any", "With problems"),
    ]);
    fill(form, [filterForm(query)]);
    return refresh();
  };
  await follow();
  return { nodes: [card("Sessions", tools, form, list)], refresh, follow };
}

/** @param {import("./address.js").Query} query */
function filterForm(query) {
  const fields = Object.entries(FIELDS).map(([name, label]) =>
    h("input", {
      name,
      type: "search",
      placeholder: label,
      "aria-label": label,
      value: query[name] ?? "",
    }),
  );
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    go(Object.fromEntries([...fields, grade].map(({ name, value }) => [name, value.trim()])));
  };
  /** @type {HTMLSelectElement} */
  const grade = h(
    "select",
    { name: "grade", "aria-label": "Grade", change: submit },
    h("option", { value: "" }, "Any grade"),
    ...GRADES.map((own) => h("option", { selected: own === query.grade }, own)),
  );
  const button = h("button", { type: "submit" }, "Filter");
  return h("form", { class: "filters", submit }, ...fields, grade, button);
}

/** @param {Listing} listing */
function listNodes({ sessions, notes, next }) {
  const none = empty("There is no such session. `intutic run -- COMMAND` records one.");
  return [
    ...notes.map((note) => h("p", "notice warning caveat", note)),
    sessions.length ? table(HEADS, sessions.map(cells)) : none,
    pager(next),
  ];
}

/** @param {Brief} session */
function cells(session) {
  const { id, task, workspace, integrity, error, signer, started, ended } = session;
  const { grade, turns, cost_usd, problems } = session;
  const command = commandLine(session.command);
  /** @type {(kind: string, text: string) => Element} */
  const clipped = (kind, text) => h("div", { class: `clip ${kind}`, title: text }, text);
  const remark = integrity === "live" ? null : (error ?? (signer && `by ${signer}`));
  return [
    h(
      "div",
      "named",
      sessionLink(id, clipped("", task ?? (command || id))),
      h("code", "clip muted", id, task && `, ${command}`),
    ),
    h(
      "div",
      "where",
      clipped("", person(session) || "–"),
      h(
        "div",
        { class: "clip cause", title: workspace },
        session.git_remote ? repository(session) : workspace,
      ),
    ),
    h(
      "div",
      {},
      started ? moment(started) : "–",
      started && ended && clipped("cause", `for ${lasted(started, ended)}`),
    ),
    grade ? gradeBadge(grade) : "–",
    h("div", {}, integrityBadge(integrity), remark && clipped("cause", remark)),
    turns === null ? "–" : number(turns),
    cost_usd === null ? "–" : dollars(cost_usd),
    problems ? badge("warning", number(problems)) : (problems ?? "–"),
  ];
}

/**
 * @param {string} id
 * @param {boolean} isStore
 * @returns {Promise<View>}
 */
export async function sessionView(id, isStore) {
  const [head, body, time] = [h("div", "stack"), h("div", "stack"), h("span", "muted")];
  const filter = newFilter(Number(address().query.line ?? 0));
  const path = `/sessions/${encodeURIComponent(id)}`;
  const fetchAll = async () => (await call(path, { limit: `${2 ** 31}` })).timeline;
  /** @type {Session} */
  let shown;
  /** @type {import("./finding.js").Rule} */
  const saveRuling = (finding, ruling) =>
    call(
      `/findings/${encodeURIComponent(finding.id)}/ruling`,
      { workspace: shown.run?.workspace },
      { ruling },
    );
  const rule = isStore ? undefined : saveRuling;
  const again = h("button", { type: "button", click: () => load().then(refresh) }, "Verify again");
  const checked = h("div", "line", time, again);
  const drawHead = onChange(() => fill(head, sessionHead(shown, checked)));
  const drawBody = onChange(() => fill(body, sessionBody(shown, { filter, fetchAll, rule })));
  /** @param {string} when */
  const draw = (when) => {
    fill(time, [`Checked ${zoned(when)}`]);
    drawHead([shown.verification, shown.records]);
    // Whoever is typing a filter keeps the field. The verdict above it never waits.
    if (!(document.activeElement instanceof HTMLInputElement))
      drawBody([shown.verification, shown.records]);
  };
  const load = refresher(
    () => call(path, { limit: `${PAGE_ROWS}` }),
    (/** @type {Session} */ session) => {
      shown = session;
      draw(session.verification.checked);
    },
  );
  // A session's row costs little while its files are unchanged, and its whole log may be long.
  const refresh = async () => {
    /** @type {Brief} */
    const { integrity, error, signer } = await call(`${path}/brief`);
    const was = shown.verification;
    const isSame = integrity === was.integrity && error === was.error && signer === was.signer;
    if (!isSame || integrity === "live") await load();
    draw(new Date().toISOString());
  };
  await load();
  return { nodes: [head, body], refresh };
}
