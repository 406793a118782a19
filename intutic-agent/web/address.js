// The address holds what a view shows, such as its workspace, filters and page. So Back, a reload
// and a link in a new tab all show the same again.

import { h } from "./dom.js";

/** @typedef {Record<string, string>} Query */

export function address() {
  const { pathname, searchParams } = new URL(`console:${location.hash.slice(1)}`);
  const [, tab = "", id = ""] = pathname.split("/");
  return {
    path: pathname,
    tab,
    id: decodeURIComponent(id),
    query: Object.fromEntries(searchParams),
  };
}

/**
 * A link to a view, in the workspace that is shown now.
 * @param {string} path
 * @param {Query} [query] Empty values are left out.
 */
export function href(path, query = {}) {
  const pairs = Object.entries({ workspace: address().query.workspace, ...query });
  const text = `${new URLSearchParams(pairs.filter(([, value]) => value))}`;
  return `#${path}${text && "?"}${text}`;
}

/** @param {Query} change Any change but that of the page leads to the first page. */
export function go(change) {
  const { path, query } = address();
  location.hash = href(path, { ...query, page: "", ...change });
}

/**
 * @param {string} id
 * @param {Child} [label]
 * @param {Query} [query]
 */
export function sessionLink(id, label = id, query = {}) {
  return h("a", { href: href(`/sessions/${encodeURIComponent(id)}`, query) }, label);
}

/**
 * The buttons below a list that comes a page at a time.
 * @param {string | null} next Where the page after this one starts, if there is one.
 */
export function pager(next) {
  /** @type {(label: string, page: string) => Element} */
  const button = (label, page) => {
    const click = () => {
      foot.closest(".card")?.scrollIntoView();
      go({ page });
    };
    return h("button", { type: "button", click }, label);
  };
  const foot = h(
    "div",
    "foot",
    address().query.page && button("Back to the newest", ""),
    next && button("Show older", next),
  );
  return foot;
}
