// The files that a run changed, each with its diff.

import { badge, card, empty, h } from "./dom.js";
import { counted } from "./format.js";

/** @type {Record<FileChange["change"], Tone>} */
const CHANGE_TONES = { added: "good", changed: "warning", deleted: "bad" };
/** @type {Record<string, Tone>} By the first character of a diff's line. */
const LINE_TONES = { "+": "good", "-": "bad", "@": "plain" };

/** @param {RunChanges} changes */
export function changesCard({ changed_files, files = [] }) {
  const unlisted = changed_files - files.reduce((sum, own) => sum + (own.files ?? 1), 0);
  return card(
    "Changed files",
    `${counted(changed_files, "file")}, apart from what was uncommitted before the run`,
    changed_files === 0 && empty("The run changed no file."),
    h("div", "changes", ...files.map(changeItem)),
    unlisted > 0 && h("p", "muted", `and ${counted(unlisted, "more file")}`),
  );
}

/** @param {FileChange} change */
function changeItem({ path, change, files, old_mode, new_mode, diff, omitted }) {
  const lines = diff?.replace(/\r?\n$/, "").split(/\r?\n/) ?? [];
  const count = (/** @type {string} */ mark) => lines.filter((own) => own[0] === mark).length;
  const mode = [old_mode, new_mode].filter(Boolean).join(" → ");
  const summary = h(
    "summary",
    {},
    badge(CHANGE_TONES[change], change),
    h("code", "title", path),
    diff && h("span", "muted", `+${count("+")} −${count("-")}`),
    files !== undefined && h("span", "muted", counted(files, "file")),
    mode && h("span", "muted", `mode ${mode}`),
    omitted && h("span", "muted", omitted),
  );
  const item = h("details", "change", summary);
  // A run can have megabytes of diffs, so each is drawn only when it is opened.
  const draw = () => {
    const drawn = h("pre", "diff");
    for (const line of lines) drawn.append(h("div", LINE_TONES[line[0]] ?? "", line));
    item.append(diff ? drawn : h("p", "muted", "The log has no diff of it."));
  };
  item.addEventListener("toggle", draw, { once: true });
  return item;
}
