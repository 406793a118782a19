// A session's rows, with a filter.

import { badge, card, choices, empty, fill, h } from "./dom.js";
import { clock, counted, number, shownOutcome } from "./format.js";

export const PAGE_ROWS = 300;

/** @type {Record<string, (row: Row) => boolean>} */
const SIEVES = {
  All: () => true,
  Problems: ({ tone }) => tone === "warning" || tone === "bad",
  Calls: ({ kind }) => kind === "call" || kind === "approval",
  Processes: ({ kind }) => ["process", "test", "action"].includes(kind),
  Network: ({ kind }) => ["connection", "request", "lookup"].includes(kind),
};

/** @typedef {{sieve: string, text: string, shown: number}} Filter */

/** @returns {Filter} */
export function newFilter() {
  return { sieve: "All", text: "", shown: PAGE_ROWS };
}

/**
 * @param {Session} session
 * @param {Filter} filter It is changed in place, and so outlasts the card.
 * @param {() => Promise<Row[]>} fetchAll For a session that came with only its first rows.
 */
export function timelineCard(session, filter, fetchAll) {
  const list = h("ol", "timeline");
  const foot = h("div", "foot");
  /** @type {Promise<Row[]> | undefined} */
  let all;
  /** @param {Partial<Filter>} change */
  const draw = async (change) => {
    Object.assign(filter, change);
    const isFiltered = filter.sieve !== "All" || filter.text !== "";
    if (session.timeline.length < session.rows && (isFiltered || filter.shown > PAGE_ROWS))
      all ??= fetchAll();
    const rows = sift(all ? await all : session.timeline, filter);
    const total = all ? rows.length : rows.length + session.rows - session.timeline.length;
    fill(list, rows.slice(0, filter.shown).map(rowItem));
    const click = () => draw({ shown: filter.shown * 3 });
    fill(foot, [
      total === 0 && empty("No row matches."),
      total > filter.shown &&
        h("button", { type: "button", click }, `Show more of ${number(total)} rows`),
    ]);
  };
  const input = () => draw({ text: field.value, shown: PAGE_ROWS });
  const field = h("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter",
    input,
  });
  field.value = filter.text;
  const sieves = choices(
    Object.keys(SIEVES).map((name) => [name, name]),
    filter.sieve,
    (sieve) => draw({ sieve, shown: PAGE_ROWS }),
  );
  draw({});
  return card("Timeline", h("div", "tools", field, sieves), witnessNote(session), list, foot);
}

/**
 * Says how far the timeline's processes can be relied on.
 * @param {Session} session
 */
function witnessNote({ run, processes: { witnessed, recorded, only_counted, lost_events } }) {
  if (!run) return null;
  const cause = run.unwitnessed ? `: ${run.unwitnessed}` : "";
  const counts = [
    `${number(recorded)} recorded`,
    only_counted > 0 && `${number(only_counted)} more only counted`,
    lost_events > 0 && `${counted(lost_events, "event")} lost`,
  ];
  const note = witnessed
    ? `Processes: ${counts.filter(Boolean).join(", ")}.`
    : `Processes were not witnessed, so they are matched to calls by time${cause}.`;
  return h("p", "muted witness-note", note);
}

/**
 * Keeps the rows that match, those above them, and every break.
 * @param {Row[]} rows
 * @param {Filter} filter
 */
function sift(rows, { sieve, text }) {
  const wanted = text.toLowerCase();
  /** @param {Row} row */
  const says = (row) =>
    !wanted ||
    `${shownOutcome(row.outcome)} ${row.title} ${row.detail}`.toLowerCase().includes(wanted);
  let depth = 0;
  const kept = rows.toReversed().filter((row) => {
    const isKept = row.depth < depth || row.kind === "break" || (SIEVES[sieve](row) && says(row));
    if (isKept) depth = row.depth;
    return isKept;
  });
  return kept.reverse();
}

/** @param {Row} row */
function rowItem({ line, time, depth, kind, tone, outcome, title, detail }) {
  return h(
    "li",
    { class: `row-${kind} ${tone}`, "--depth": depth },
    h("time", { title: `events.jsonl, line ${line}` }, clock(time)),
    h("span", "indent"),
    h("span", "kind", kind),
    h(
      "div",
      "what",
      h("span", "title", title),
      outcome && badge(tone, shownOutcome(outcome)),
      h("span", "detail", detail),
    ),
  );
}
