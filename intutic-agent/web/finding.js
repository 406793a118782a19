// One finding, with its snippet and its ruling.

import { badge, fill, h, saver } from "./dom.js";
import { moment, shownOutcome } from "./format.js";
import { steadyButton } from "./steady.js";

/** @typedef {(finding: Finding, ruling: boolean | null) => Promise<Finding>} Rule */

/** @type {[string, boolean | null][]} */
const RULINGS = [
  ["True", true],
  ["False", false],
  ["Open", null],
];

/**
 * @param {Finding} finding
 * @param {Rule | undefined} rule With none, the ruling is only shown.
 * @param {Child} [origin]
 */
export function findingItem(finding, rule, origin) {
  const { detector_id, kind, disposition, shadowed, redacted, snippet, ruling, ruled_by } = finding;
  const handling = shadowed ? "shadow" : redacted ? "redacted" : shownOutcome(disposition);
  const tone = shadowed ? "plain" : disposition === "kill" ? "bad" : "warning";
  return h(
    "li",
    "finding",
    h(
      "div",
      {},
      h(
        "div",
        "line",
        h("strong", {}, detector_id),
        badge(tone, handling),
        h("span", "muted", kind),
      ),
      h("p", {}, finding.reason),
      snippet && h("pre", {}, snippet),
      h(
        "div",
        "line muted",
        h("code", {}, finding.rule),
        h("span", {}, moment(finding.time)),
        origin,
      ),
    ),
    rule
      ? rulingButtons(finding, rule)
      : h(
          "div",
          "ruling",
          ruling !== null && badge("plain", `ruled ${ruling}`),
          ruled_by && h("span", "muted", `by ${ruled_by}`),
        ),
  );
}

/**
 * The button that is pressed is always that of the ruling which the server has saved.
 * @param {Finding} finding
 * @param {Rule} rule
 */
function rulingButtons(finding, rule) {
  const [by, { notice, save }] = [h("span", "muted"), saver()];
  const buttons = RULINGS.map(([label, ruling]) =>
    steadyButton({}, () => save(() => rule(finding, ruling).then(show)), label),
  );
  /** @param {Finding} saved */
  const show = ({ ruling, ruled_by }) => {
    for (const [at, own] of buttons.entries())
      own.setAttribute("aria-pressed", `${RULINGS[at][1] === ruling}`);
    fill(by, [ruled_by && `by ${ruled_by}`]);
  };
  show(finding);
  return h("div", "ruling", h("div", { class: "choices", role: "group" }, ...buttons), by, notice);
}
