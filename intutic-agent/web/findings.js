// A workspace's findings, and how often each detector was wrong.

import { address, href, pager, sessionLink } from "./address.js";
import { call, refresher } from "./api.js";
import { card, empty, fill, h, lister, table } from "./dom.js";
import { findingItem } from "./finding.js";
import { counted, number } from "./format.js";

const HEADS = ["Detector", "Findings#", "Ruled true#", "Ruled false#", "False, of those ruled on"];

/**
 * @param {string} detector Empty for all.
 * @returns {Promise<View>}
 */
export async function findingsView(detector) {
  const [rates, count, list, foot] = [h("div"), h("span"), h("ul", "findings"), h("div")];
  const all = detector && h("a", { href: href("/findings") }, "Show all");
  const detectorsCard = card("Detectors", all, rates);
  /** @type {import("./finding.js").Rule} */
  const rule = async ({ id }, ruling) => {
    const saved = await call(`/findings/${encodeURIComponent(id)}/ruling`, {}, { ruling });
    refresh();
    return saved;
  };
  const drawList = lister(list, (/** @type {Finding} */ own) =>
    findingItem(own, rule, sessionLink(own.session)),
  );
  /** @param {{detectors: Rate[], findings: Finding[], total: number, next: string | null}} page */
  const draw = ({ detectors, findings, total, next }) => {
    fill(rates, [table(HEADS, detectors.map(cells))]);
    detectorsCard.hidden = detectors.length === 0;
    fill(count, [findings.length < total && `${findings.length} of `, counted(total, "finding")]);
    drawList(findings);
    fill(foot, [total === 0 && empty("Nothing has been found in this workspace."), pager(next)]);
  };
  const load = () => call("/findings", { detector, page: address().query.page });
  const refresh = refresher(load, draw);
  await refresh();
  const title = detector ? `Findings of ${detector}` : "Findings";
  return { nodes: [detectorsCard, card(title, count, list, foot)], refresh, follow: refresh };
}

/** @param {Rate} rate */
function cells({ detector_id, findings, ruled_true, ruled_false, false_rate }) {
  const share = `${Math.round(100 * (false_rate ?? 0))}%`;
  return [
    h("a", { href: href(`/findings/${encodeURIComponent(detector_id)}`) }, detector_id),
    ...[findings, ruled_true, ruled_false].map(number),
    false_rate === null
      ? h("span", "muted", "no ruling yet")
      : h(
          "div",
          "rate",
          h("b", {}, share),
          h("div", "bar", h("span", { class: "wrong", "--share": share })),
        ),
  ];
}
