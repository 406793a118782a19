// Cited passages from the SOPs, the tracked files and the session logs.

import { address, go, href, sessionLink } from "./address.js";
import { call } from "./api.js";
import { badge, card, choices, empty, fill, h } from "./dom.js";
import { clock, counted } from "./format.js";

/** @type {Record<string, string>} */
const SOURCE_NAMES = { sops: "SOP", files: "file", logs: "log" };

/** @type {[string, string][]} */
const SOURCES = [
  ["All", ""],
  ["SOPs", "sops"],
  ["Files", "files"],
  ["Logs", "logs"],
];

/**
 * @param {string} path A file to show instead of the search.
 * @param {boolean} hasOnlyLogs
 * @returns {Promise<View>}
 */
export async function searchView(path, hasOnlyLogs) {
  if (path) return fileView(path);
  const field = h("input", {
    type: "search",
    placeholder: hasOnlyLogs ? "kubectl apply" : "When may an agent deploy?",
    "aria-label": "Search",
    required: true,
    autofocus: true,
  });
  const label = "Logs until (date)";
  const until = h("input", { class: "until", placeholder: label, "aria-label": label });
  const typed = () => ({ q: field.value, until: until.value.trim() });
  const [sources, results] = [h("div"), h("div")];
  const searched = hasOnlyLogs ? "" : "the SOPs, the tracked files and ";
  const follow = async () => {
    const [{ q: query = "", in: source = "" }, asked] = [address().query, location.hash];
    [field.value, until.value] = [query, address().query.until ?? ""];
    fill(sources, [!hasOnlyLogs && choices(SOURCES, source, (own) => go({ ...typed(), in: own }))]);
    fill(results, [
      empty(query ? "Searching…" : `It quotes ${searched}the session logs, and makes nothing up.`),
    ]);
    if (!query) return;
    const body = { query, sources: source ? [source] : [], until: until.value || null, limit: 20 };
    const nodes = await call("/knowledge/query", {}, body).then(resultNodes, ({ message }) => [
      h("p", "notice bad verdict", message),
    ]);
    if (asked === location.hash) fill(results, nodes);
  };
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    const before = location.hash;
    go(typed());
    if (location.hash === before) follow();
  };
  const form = h(
    "form",
    { class: "query", submit },
    field,
    until,
    sources,
    h("button", { type: "submit", class: "primary" }, "Search"),
  );
  await follow();
  return { nodes: [card("Search", "secrets are scrubbed", form, results)], follow };
}

/** @param {Results} results */
function resultNodes({ grounded, passages, unverified, stems, notes }) {
  const count = grounded ? counted(passages.length, "passage") : "No passage matches.";
  // A stem has only letters and digits, so none needs escaping.
  const pattern = new RegExp(`((?:${stems.join("|")})[a-z]*)`, "iu");
  return [
    h(
      "p",
      "line verdict",
      badge(grounded ? "good" : "warning", `grounded: ${grounded}`),
      h("span", "muted", count),
      h("span", "muted", `Logs were verified at ${clock(Date.now())}`),
    ),
    ...notes.map((note) => h("p", "muted caveat", note)),
    ...passages.map((passage) => passageItem(passage, pattern, true)),
    ...unverified.map((passage) => passageItem(passage, pattern, false)),
  ];
}

/**
 * @param {Passage} passage
 * @param {RegExp} pattern
 * @param {boolean} isVerified
 */
function passageItem({ citation, source, path, start, end, text, session }, pattern, isVerified) {
  const lines = text.split("\n").map((line, at) => {
    const parts = line.split(pattern).map((part, odd) => (odd % 2 ? h("mark", {}, part) : part));
    return numberedLine(start + at, false, parts);
  });
  const [title, place] = [h("code", "title", citation), { line: `${start}` }];
  const head = h(
    "div",
    "line",
    badge("plain", SOURCE_NAMES[source]),
    session
      ? sessionLink(session, title, place)
      : fileLink(path, title, { ...place, end: `${end}` }),
    !isVerified && badge("warning", "not verified: its session is not sealed"),
  );
  const kind = isVerified ? "passage" : "passage unverified";
  return h("article", kind, head, h("pre", "numbered", ...lines));
}

/**
 * The part of a file around the lines that the address names.
 * @param {string} path
 * @returns {Promise<View>}
 */
async function fileView(path) {
  const { line = "1", end = "0" } = address().query;
  /** @type {{start: number, lines: string[], total: number}} */
  const { start, lines, total } = await call("/knowledge/file", { path, line });
  const isCited = (/** @type {number} */ own) => Number(line) <= own && own <= Number(end);
  const shown = lines.map((text, at) => numberedLine(start + at, isCited(start + at), [text]));
  const last = start + lines.length - 1;
  const ways = h(
    "div",
    "line",
    start > 1 && fileLink(path, "Earlier", { line: `${start}` }),
    `lines ${start} to ${last} of ${total}; secrets are scrubbed`,
    last < total && fileLink(path, "Later", { line: `${last}` }),
  );
  requestAnimationFrame(() => shown[Number(line) - start]?.scrollIntoView({ block: "center" }));
  return { nodes: [card(path, ways, h("pre", "numbered", ...shown))] };
}

/**
 * @param {string} path
 * @param {Child} label
 * @param {import("./address.js").Query} query
 */
function fileLink(path, label, query) {
  return h("a", { href: href(`/search/${encodeURIComponent(path)}`, query) }, label);
}

/**
 * @param {number} number
 * @param {boolean} isCited
 * @param {Child[]} parts
 */
function numberedLine(number, isCited, parts) {
  const kind = isCited ? "numbered-line cited" : "numbered-line";
  return h("div", kind, h("span", "muted", number), h("span", {}, ...parts));
}
