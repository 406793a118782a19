// A workspace's findings, and how often each detector was wrong.

import { call, onChange, sessionLink } from "./api.js";
import { card, empty, fill, h, table } from "./dom.js";
import { findingItem } from "./finding.js";
import { counted, number } from "./format.js";

const HEADS = ["Detector", "Findings#", "Ruled true#", "Ruled false#", "False, of those ruled on"];

/**
 * @param {string | undefined} detector
 * @returns {Promise<View>}
 */
export async function findingsView(detector) {
  const page = h("div", "stack");
  /** @type {import("./finding.js").Rule} */
  const rule = async ({ id }, ruling) => {
    await call(`/findings/${encodeURIComponent(id)}/ruling`, {}, { ruling });
    await refresh();
  };
  /** @param {{detectors: Rate[], findings: Finding[], total: number}} all */
  const drawAll = ({ detectors, findings, total }) => {
    const items = findings.map((finding) =>
      findingItem(finding, rule, sessionLink(finding.session)),
    );
    const count = `${items.length < total ? `the latest ${items.length} of ` : ""}${counted(total, "finding")}`;
    fill(page, [
      detectors.length > 0 &&
        card(
          "Detectors",
          detector && h("a", { href: "#/findings" }, "Show all"),
          table(HEADS, detectors.map(cells)),
        ),
      card(
        detector ? `Findings of ${detector}` : "Findings",
        count,
        items.length
          ? h("ul", "findings", ...items)
          : empty("Nothing has been found in this workspace."),
      ),
    ]);
  };
  const draw = onChange(drawAll);
  const refresh = async () => draw(await call("/findings", detector ? { detector } : {}));
  await refresh();
  return { nodes: [page], refresh };
}

/** @param {Rate} rate */
function cells({ detector_id, findings, ruled_true, ruled_false, false_rate }) {
  const share = `${Math.round(100 * (false_rate ?? 0))}%`;
  return [
    h("a", { href: `#/findings/${encodeURIComponent(detector_id)}` }, detector_id),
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
