// The command gate's mode and lists.

import { call, refresher } from "./api.js";
import { card, chips, facts, fill, h, saver } from "./dom.js";
import { steadyButton } from "./steady.js";

/** @type {[Mode, string][]} Strictest first. */
const MODES = [
  ["read_only", "Only listed commands run. A write needs a person."],
  ["test_gated", "Listed commands run. All else needs a person."],
  ["autopilot", "All runs, but the deny-list and canary hits."],
];

/**
 * @param {() => void} changed
 * @returns {Part}
 */
export function autonomyCard(changed) {
  const [gate, { notice, save }] = [h("div"), saver()];
  /** @param {Mode | null} autonomy */
  const set = (autonomy) => save(() => call("/policy", {}, { autonomy })).then(changed);
  const refresh = refresher(
    () => call("/policy"),
    (policy) => fill(gate, gateNodes(policy, set, notice)),
  );
  return { node: card("Autonomy", "for this workspace", gate), refresh };
}

/**
 * @param {Policy} policy
 * @param {(mode: Mode | null) => void} set
 * @param {Child} notice
 * @returns {Child[]}
 */
function gateNodes(policy, set, notice) {
  const { autonomy, chosen, of_files, ceiling, exec_denied_by, caps } = policy;
  const laxest = MODES.findIndex(([mode]) => mode === (ceiling ?? "autopilot"));
  const modes = MODES.map(([mode, meaning], at) => {
    const state = {
      "aria-pressed": `${mode === autonomy}`,
      disabled: at > laxest,
      "data-mode": mode,
    };
    const text = at > laxest ? "A policy file rules this out." : meaning;
    return steadyButton(state, () => set(mode), h("b", {}, mode), h("span", "muted", text));
  });
  const reset = steadyButton({}, () => set(null), `Reset to ${of_files ?? "off"}`);
  const source = chosen
    ? "Set here, for live and later runs."
    : autonomy
      ? "As the policy files have it."
      : "The command gate is off.";
  const limits = `${caps.max_files} files, ${caps.max_file_bytes / 1024} KiB each, ${caps.max_bytes / 2 ** 20} MiB in all`;
  return [
    exec_denied_by &&
      h("p", "notice bad", `No command runs: ${exec_denied_by} has switched that off.`),
    h("div", "modes", ...modes),
    notice,
    h("div", "source", h("span", "muted", source), chosen && reset),
    facts([
      ["Denied", autonomy && chips(policy.deny)],
      ["Protected", autonomy && chips(policy.protected)],
      ["Also listed", autonomy && chips(policy.allow)],
      ["Hosts that ask", chips(policy.ask)],
      ["Caps", autonomy && `${limits}; ${policy.max_timeout_seconds} s a command`],
      ["Notes", policy.notes.map((own) => h("p", {}, own))],
    ]),
  ];
}
