// Cited passages from the SOPs, the tracked files and the session logs.

import { call, sessionLink } from "./api.js";
import { badge, card, choices, empty, fill, h } from "./dom.js";
import { counted } from "./format.js";

/** @type {Record<string, string>} */
const SOURCE_NAMES = { sops: "SOP", files: "file", logs: "log" };

/** @returns {Promise<View>} */
export async function searchView() {
  const field = h("input", {
    type: "search",
    placeholder: "When may an agent deploy?",
    "aria-label": "Search",
    required: true,
    autofocus: true,
  });
  const results = h(
    "div",
    {},
    empty("It quotes the SOPs, the tracked files and the session logs, and makes nothing up."),
  );
  let source = "";
  const search = async () => {
    const [query, sources] = [field.value, source ? [source] : []];
    /** @type {{grounded: boolean, passages: Passage[], notes: string[]}} */
    const { grounded, passages, notes } = await call(
      "/knowledge/query",
      {},
      { query, sources, limit: 20 },
    );
    const count = grounded
      ? counted(passages.length, "passage")
      : "Nothing matches, so there is no passage.";
    fill(results, [
      h(
        "p",
        "line verdict",
        badge(grounded ? "good" : "warning", `grounded: ${grounded}`),
        h("span", "muted", [count, ...notes].join(" · ")),
      ),
      ...passages.map((passage) => passageItem(passage, query)),
    ]);
  };
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    search();
  };
  const sources = choices(
    [
      ["All", ""],
      ["SOPs", "sops"],
      ["Files", "files"],
      ["Logs", "logs"],
    ],
    source,
    (chosen) => {
      source = chosen;
      if (field.value) search();
    },
  );
  const form = h(
    "form",
    { class: "query", submit },
    field,
    sources,
    h("button", { type: "submit", class: "primary" }, "Search"),
  );
  return { nodes: [card("Search", "secrets are scrubbed", form, results)] };
}

/**
 * @param {Passage} passage
 * @param {string} query
 */
function passageItem({ citation, source, start, text, session }, query) {
  const words = query.match(/[\p{L}\p{N}]{4,}/gu) ?? [];
  const pattern = new RegExp(`(${words.join("|") || "$^"})`, "iu");
  const lines = text.split("\n").map((line, at) => {
    const parts = line.split(pattern).map((part, odd) => (odd % 2 ? h("mark", {}, part) : part));
    return h("div", "numbered-line", h("span", "muted", start + at), h("span", {}, ...parts));
  });
  const head = h(
    "div",
    "line",
    badge("plain", SOURCE_NAMES[source]),
    h("code", "title", citation),
    session && sessionLink(session, "Open the session"),
  );
  return h("article", "passage", head, h("pre", "numbered", ...lines));
}
