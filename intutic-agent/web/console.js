// The console's frame: its tabs, its workspace, and the view that the address names.

import { call, takeToken } from "./api.js";
import { fill, h } from "./dom.js";
import { findingsView } from "./findings.js";
import { governanceView } from "./governance.js";
import { searchView } from "./search.js";
import { sessionsView, sessionView } from "./sessions.js";

const REFRESH_MS = 1500;

/** @type {Record<string, (id?: string) => Promise<View>>} */
const TABS = {
  sessions: (id) => (id ? sessionView(id) : sessionsView()),
  findings: findingsView,
  governance: governanceView,
  search: searchView,
};

const [main, nav, picker] = [
  document.getElementsByTagName("main")[0],
  document.getElementsByTagName("nav")[0],
  document.getElementsByTagName("select")[0],
];
const trouble = /** @type {HTMLElement} */ (document.getElementById("trouble"));
const waiting = h("span", { class: "count", hidden: true });
/** @type {View | undefined} */
let view;
let visits = 0;

async function show() {
  takeToken();
  const [, named, id] = location.hash.split("/");
  const [tab, visit] = [Object.hasOwn(TABS, named) ? named : "sessions", ++visits];
  const links = Object.keys(TABS).map((name) =>
    h(
      "a",
      { href: `#/${name}`, "aria-current": name === tab && "page" },
      name,
      name === "governance" && waiting,
    ),
  );
  fill(nav, links);
  [view, trouble.hidden] = [undefined, true];
  fill(main, []);
  if (picker.hidden) await offerWorkspaces();
  const next = await TABS[tab](id && decodeURIComponent(id));
  if (visit === visits) {
    view = next;
    fill(main, next.nodes);
    await countPending();
  }
}

async function offerWorkspaces() {
  /** @type {{current: string, workspaces: string[]}} */
  const { current, workspaces } = await call("/workspaces");
  const chosen = workspaces.find((own) => own === sessionStorage.getItem("workspace")) ?? current;
  sessionStorage.setItem("workspace", chosen);
  fill(
    picker,
    workspaces.map((own) => h("option", { selected: own === chosen }, own)),
  );
  picker.hidden = false;
  picker.addEventListener("change", () => {
    sessionStorage.setItem("workspace", workspaces[picker.selectedIndex]);
    history.replaceState(null, "", location.hash.split("/", 2).join("/"));
    show();
  });
}

async function countPending() {
  const { length } = (await call("/approvals")).approvals;
  fill(waiting, [length]).hidden = length === 0;
  document.title = `${length ? `(${length}) ` : ""}intutic console`;
}

function keepFresh() {
  Promise.all([view?.refresh?.(), countPending()]).finally(() => setTimeout(keepFresh, REFRESH_MS));
}

addEventListener("unhandledrejection", ({ reason }) => {
  fill(trouble, [`${reason?.message ?? reason}`]).hidden = false;
});
addEventListener(
  "click",
  () => {
    trouble.hidden = true;
  },
  { capture: true },
);
addEventListener("hashchange", show);
show().finally(() => setTimeout(keepFresh, REFRESH_MS));
