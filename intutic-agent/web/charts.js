// A session's agents, its spend and its hosts, drawn.

import { badge, empty, h, svg } from "./dom.js";
import { clock, compact, counted, dollars, size } from "./format.js";

const BOX = { width: 214, height: 62, across: 44, down: 12 };
const DRAWN_AGENTS = 200;
const DRAWN_HOSTS = 100;

/**
 * A tree from left to right, with each parent level with the middle of its children.
 * @param {Agent[]} all
 */
export function agentGraph(all) {
  if (all.length === 0) return empty("No model was asked.");
  const agents = all.slice(0, DRAWN_AGENTS);
  /** @type {Map<Agent, {x: number, y: number}>} */
  const places = new Map();
  /** @type {Element[]} */
  const edges = [];
  let leaves = 0;
  /** @type {(agent: Agent, depth: number) => {x: number, y: number}} */
  const place = (agent, depth) => {
    const at = { x: 1 + depth * (BOX.width + BOX.across), y: 0 };
    places.set(agent, at);
    // An agent names its own parent, so there may be a ring.
    const children = agents.filter((own) => own.parent === agent.id && !places.has(own));
    const below = children.map((child) => place(child, depth + 1));
    const last = below.at(-1);
    at.y = last ? (below[0].y + last.y) / 2 : 1 + leaves++ * (BOX.height + BOX.down);
    for (const to of below) {
      const [x, middle, half] = [at.x + BOX.width, to.x - BOX.across / 2, BOX.height / 2];
      const d = `M${x} ${at.y + half}C${middle} ${at.y + half} ${middle} ${to.y + half} ${to.x} ${to.y + half}`;
      edges.push(svg("path", { class: "edge", d }));
    }
    return at;
  };
  for (const agent of [...agents.filter((own) => own.parent === null), ...agents]) {
    if (!places.has(agent)) place(agent, 0);
  }
  const width = Math.max(...[...places.values()].map(({ x }) => x)) + BOX.width + 1;
  const height = leaves * (BOX.height + BOX.down) - BOX.down + 2;
  const boxes = [...places].map(([agent, at]) => agentBox(agent, at));
  const size = { width, height, viewBox: `0 0 ${width} ${height}` };
  const more = all.length > agents.length && empty(`And ${all.length - agents.length} more.`);
  return h(
    "div",
    "graph",
    svg("svg", { ...size, role: "img", "aria-label": "The agents" }, ...edges, ...boxes),
    more,
  );
}

/**
 * @param {Agent} agent
 * @param {{x: number, y: number}} at
 */
function agentBox(agent, { x, y }) {
  const name = agent.role ?? (agent.parent === null ? agent.harness : agent.id);
  const tone = agent.withheld ? "bad" : agent.findings ? "warning" : "good";
  const trouble = [
    agent.withheld && `${agent.withheld} withheld`,
    agent.findings && counted(agent.findings, "finding"),
  ];
  /** @type {(kind: string, down: number, text: string) => Element} */
  const line = (kind, down, text) =>
    svg("text", { class: kind, x: 14, y: down }, text.length > 32 ? `${text.slice(0, 31)}…` : text);
  return svg(
    "g",
    { class: `agent ${tone}`, transform: `translate(${x} ${y})` },
    svg("title", {}, agent.id || name),
    svg("rect", { width: BOX.width, height: BOX.height, rx: 8 }),
    svg("circle", { cx: BOX.width - 13, cy: 15, r: 4 }),
    line("name", 20, (name || "the run").replace(/^(.{22}).{2,}/u, "$1…")),
    line(
      "",
      37,
      `${counted(agent.turns, "turn")} · ${counted(agent.calls, "call")} · ${dollars(agent.cost_usd)}`,
    ),
    line("", 52, trouble.filter(Boolean).join(" · ") || "nothing found"),
  );
}

/**
 * In tokens where no model has a price.
 * @param {Session} session
 */
export function spendChart({ spend, started, latest }) {
  const last = spend.at(-1);
  if (!last || !started || !latest) return empty("Nothing was spent.");
  const isPriced = last.cost_usd > 0;
  const [left, right, top, bottom] = [58, 452, 10, 150];
  const [from, to] = [Date.parse(started), Date.parse(latest)];
  const total = (isPriced ? last.cost_usd : last.tokens) || 1;
  const unit = 10 ** Math.floor(Math.log10(total));
  const most = unit * ([1, 2, 4, 6, 8].find((step) => step * unit >= total) ?? 10);
  /** @param {Point} point */
  const step = ({ time, cost_usd, tokens }) => {
    const x = left + ((right - left) * (Date.parse(time) - from)) / Math.max(1, to - from);
    return `H${x}V${bottom - ((bottom - top) * (isPriced ? cost_usd : tokens)) / most}`;
  };
  const d = `M${left} ${bottom}${spend.map(step).join("")}H${right}`;
  const grid = [0, 0.5, 1].flatMap((share) => {
    const y = bottom - (bottom - top) * share;
    const label = isPriced ? dollars(most * share) : compact(most * share);
    return [
      svg("path", { class: "grid", d: `M${left} ${y}H${right}` }),
      svg("text", { x: left - 8, y: y + 4, "text-anchor": "end" }, label),
    ];
  });
  return svg(
    "svg",
    { class: "spend", viewBox: "0 0 460 172", role: "img", "aria-label": "Spend over time" },
    ...grid,
    svg("path", { class: "area", d: `${d}V${bottom}Z` }),
    svg("path", { class: "line", d }),
    svg("text", { x: left, y: 168 }, clock(from)),
    svg("text", { x: right, y: 168, "text-anchor": "end" }, clock(to)),
    !isPriced &&
      svg(
        "text",
        { x: (left + right) / 2, y: 168, "text-anchor": "middle" },
        "tokens, with no price",
      ),
  );
}

/** @param {Destination[]} hosts */
export function hostBars(hosts) {
  if (hosts.length === 0) return empty("Nothing tried to leave the sandbox.");
  const most = Math.max(1, hosts[0].bytes_sent + hosts[0].bytes_received);
  /** @type {(kind: string, bytes: number) => Element} */
  const part = (kind, bytes) => h("span", { class: kind, "--share": `${(100 * bytes) / most}%` });
  const bars = hosts
    .slice(0, DRAWN_HOSTS)
    .map(({ host, port, bytes_sent, bytes_received, forwarded, refusals }) => {
      const isRefused = forwarded === 0 && Object.keys(refusals).length > 0;
      const amounts = `${size(bytes_sent)} out · ${size(bytes_received)} in`;
      return h(
        "li",
        {},
        h("code", { class: "clip", title: host }, port === 443 ? host : `${host}:${port}`),
        isRefused ? badge("bad", "refused") : h("span", "muted", amounts),
        h(
          "div",
          "bar",
          !isRefused && part("sent", bytes_sent),
          !isRefused && part("received", bytes_received),
        ),
      );
    });
  const more =
    hosts.length > bars.length && h("li", "muted", `And ${hosts.length - bars.length} more.`);
  return h("ul", "hosts", ...bars, more);
}
