// A session's rows, with a filter.

import { badge, card, choices, empty, fill, h } from "./dom.js";
import { clock, counted, number, shownOutcome } from "./format.js";

export const PAGE_ROWS = 300;
/** How many rows are drawn above the line that a link leads to. */
const ROWS_ABOVE = 100;

/** @type {Record<string, (row: Row) => boolean>} */
const SIEVES = {
  All: () => true,
  Problems: ({ tone }) => tone === "warning" || tone === "bad",
  Prompts: ({ kind }) => kind === "prompt",
  Calls: ({ kind }) => kind === "call" || kind === "approval",
  Processes: ({ kind }) => ["process", "test", "action"].includes(kind),
  Network: ({ kind }) => ["connection", "request", "lookup"].includes(kind),
};

/**
 * @typedef {object} Filter
 * @property {string} sieve
 * @property {string} text
 * @property {number} shown How many rows are drawn.
 * @property {number} line The line of the log to start near, or 0 for the first.
 * @property {boolean} [wasReached] Whether the page has been scrolled to that line.
 */

/** @returns {Filter} */
export function newFilter(line = 0) {
  return { sieve: "All", text: "", shown: PAGE_ROWS, line };
}

/**
 * @param {Session} session
 * @param {Filter} filter It is changed in place, and so outlasts the card.
 * @param {() => Promise<Row[]>} fetchAll For a session that came with only its first rows.
 */
export function timelineCard(session, filter, fetchAll) {
  const list = h("ol", "timeline");
  const [head, foot] = [h("div", "foot"), h("div", "foot")];
  /** @type {Promise<Row[]> | undefined} */
  let all;
  /** @param {Partial<Filter>} change */
  const draw = async (change) => {
    Object.assign(filter, change);
    const needsAll =
      filter.sieve !== "All" || filter.text || filter.line || filter.shown > PAGE_ROWS;
    if (session.timeline.length < session.rows && needsAll) all ??= fetchAll();
    const rows = sift(all ? await all : session.timeline, filter);
    const total = all ? rows.length : rows.length + session.rows - session.timeline.length;
    const from = Math.max(0, rows.findIndex(({ line }) => line === filter.line) - ROWS_ABOVE);
    const to = from + filter.shown;
    fill(
      list,
      rows.slice(from, to).map((row) => rowItem(row, row.line === filter.line)),
    );
    /** @type {(label: string, change: Partial<Filter>) => Element} */
    const button = (label, change) =>
      h("button", { type: "button", click: () => draw(change) }, label);
    fill(head, [
      from > 0 && button(`Show the ${counted(from, "row")} above`, { line: 0, shown: to }),
    ]);
    fill(foot, [
      total === 0 && empty("No row matches."),
      total > to && button(`Show more of ${number(total)} rows`, { shown: filter.shown * 3 }),
    ]);
    // The card may not be on the page before the next frame.
    if (filter.line && !filter.wasReached)
      requestAnimationFrame(() =>
        list.querySelector(".cited")?.scrollIntoView({ block: "center" }),
      );
    filter.wasReached = true;
  };
  const input = () => draw({ text: field.value, shown: PAGE_ROWS, line: 0 });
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
    (sieve) => draw({ sieve, shown: PAGE_ROWS, line: 0 }),
  );
  draw({});
  return card("Timeline", h("div", "tools", field, sieves), witnessNote(session), head, list, foot);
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

/**
 * @param {Row} row
 * @param {boolean} isCited
 */
function rowItem({ line, time, depth, kind, tone, outcome, title, detail }, isCited) {
  return h(
    "li",
    { class: `row-${kind} ${tone}${isCited ? " cited" : ""}`, "--depth": depth },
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
