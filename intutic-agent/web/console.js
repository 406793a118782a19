// The console's frame: its tabs, its workspace, and the view that the address names.

import { address, href } from "./address.js";
import { call } from "./api.js";
import { fill, h } from "./dom.js";
import { findingsView } from "./findings.js";
import { clock } from "./format.js";
import { governanceView } from "./governance.js";
import { searchView } from "./search.js";
import { sessionsView, sessionView } from "./sessions.js";
import { shareToken, takeToken } from "./token.js";

const REFRESH_MS = 1500;
/** Each refresh lists the whole evidence store. */
const STORE_REFRESH_MS = 30_000;
/** A view is greyed out if its refresh takes longer than this. */
const STALE_MS = 10_000;

/** @type {Record<string, (id: string, isStore: boolean) => Promise<View>>} */
const TABS = {
  sessions: (id, isStore) => (id ? sessionView(id, isStore) : sessionsView(isStore)),
  findings: findingsView,
  governance: governanceView,
  search: searchView,
};
/** An evidence store has only sessions. The trail and the approvals stay on each machine. */
const STORE_TABS = ["sessions", "search"];

const [main, nav, picker] = [
  document.getElementsByTagName("main")[0],
  document.getElementsByTagName("nav")[0],
  document.getElementsByTagName("select")[0],
];
const trouble = /** @type {HTMLElement} */ (document.getElementById("trouble"));
const storeName = /** @type {HTMLElement} */ (document.getElementById("store"));
const waiting = h("span", { class: "count", hidden: true });
/** @type {Places | undefined} */
let places;
/** @type {(View & {name: string}) | undefined} */
let view;
let visits = 0;
let freshAt = Date.now();

/** Shows the view that the address names. */
async function show() {
  takeToken();
  const [{ path, tab: named, id, query }, visit] = [address(), ++visits];
  const name = `${path} ${query.workspace}`;
  if (view?.name === name && view.follow) return view.follow();
  [view, trouble.hidden, main.className] = [undefined, true, ""];
  fill(main, []);
  places ??= /** @type {Places} */ (await call("/workspaces", { workspace: "" }));
  const tabs = places.store ? STORE_TABS : Object.keys(TABS);
  const tab = tabs.includes(named) ? named : "sessions";
  drawHeader(tabs, tab, places);
  const next = await TABS[tab](tab === named ? id : "", Boolean(places.store));
  if (visit !== visits) return;
  [view, freshAt] = [{ ...next, name }, Date.now()];
  fill(main, next.nodes);
  scrollTo(0, history.state?.top ?? 0);
  await countPending();
}

/**
 * @param {string[]} tabs
 * @param {string} shown
 * @param {Places} places
 */
function drawHeader(tabs, shown, { current, workspaces, store }) {
  const links = tabs.map((name) =>
    h(
      "a",
      { href: href(`/${name}`), "aria-current": name === shown && "page" },
      name,
      name === "governance" && waiting,
    ),
  );
  fill(nav, links);
  fill(storeName, [store && `${store}, read-only`]);
  const chosen = address().query.workspace ?? current;
  const offered = [...new Set([...workspaces, chosen])];
  const options = offered.map((own) => h("option", { selected: own === chosen }, own));
  fill(picker, options).hidden = Boolean(store);
  picker.onchange = () => {
    location.hash = href(`/${shown}`, { workspace: offered[picker.selectedIndex] });
  };
}

async function countPending() {
  if (!places || places.store) return;
  const { length } = (await call("/approvals")).approvals;
  fill(waiting, [length]).hidden = length === 0;
  document.title = `${length ? `(${length}) ` : ""}intutic console`;
}

/** Refreshes the view. One that cannot be refreshed is greyed out, so no old verdict looks current. */
async function keepFresh() {
  const [shown, started] = [view, Date.now()];
  /** @param {string} cause */
  const markStale = (cause) => {
    if (!view || view !== shown) return;
    main.className = "stale";
    say(`This is how things stood at ${clock(freshAt)}, and it may be out of date: ${cause}`);
  };
  const timer = setTimeout(markStale, STALE_MS, "the console is slow to answer");
  try {
    await Promise.all([view?.refresh?.(), countPending()]);
    if (main.className) [main.className, trouble.hidden] = ["", true];
    freshAt = Date.now();
  } catch (error) {
    markStale(/** @type {Error} */ (error).message);
  }
  clearTimeout(timer);
  // A long log takes a while to verify, and should not keep a processor busy.
  const pause = Math.min(4 * (Date.now() - started), STORE_REFRESH_MS);
  setTimeout(keepFresh, Math.max(places?.store ? STORE_REFRESH_MS : REFRESH_MS, pause));
}

/** @param {string} text */
function say(text) {
  fill(trouble, [text]).hidden = false;
}

addEventListener("unhandledrejection", ({ reason }) => say(`${reason?.message ?? reason}`));
addEventListener(
  "click",
  () => {
    trouble.hidden ||= view !== undefined && !main.className;
    // A view is drawn too late for the browser to put its scroll position back after Back.
    history.replaceState({ top: scrollY }, "");
  },
  { capture: true },
);
addEventListener("hashchange", show);
shareToken(() => {
  [places, view] = [undefined, undefined];
  show();
});
setTimeout(keepFresh, REFRESH_MS);
