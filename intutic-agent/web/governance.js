// What waits for a person, the autonomy mode, and the trail.

import { call, onChange, sessionLink } from "./api.js";
import { badge, card, chips, choices, empty, facts, fill, h, table } from "./dom.js";
import { clock, counted, moment } from "./format.js";

/** @type {[Mode, string][]} Strictest first. */
const MODES = [
  ["read_only", "Only listed commands run. A write needs a person."],
  ["test_gated", "Listed commands run. All else needs a person."],
  ["autopilot", "All runs, but the deny-list and canary hits."],
];

/** @type {[string, string][]} */
const EVENTS = [
  ["All", ""],
  ["Executed", "executed"],
  ["Denied", "denied"],
  ["Escalated", "escalated"],
  ["Approvals", "approval"],
  ["Policy", "policy"],
];

/** @returns {Promise<View>} */
export async function governanceView() {
  const [pending, count, trail, gate] = [
    h("div", "approvals"),
    h("span"),
    h("div", "trail"),
    h("div"),
  ];
  const nothing = empty("Nothing waits for a person.");
  /** @type {Map<string, Element>} Each stays in place, with any note that is being typed. */
  const cards = new Map();
  let event = "";

  /** @param {Approval[]} approvals */
  const drawApprovals = (approvals) => {
    for (const [id, own] of cards) {
      if (approvals.some(({ approval_id }) => approval_id === id)) continue;
      own.remove();
      // This list may be older than the last one drawn, and then the next must bring the card back.
      cards.delete(id);
    }
    for (const approval of approvals.filter(({ approval_id }) => !cards.has(approval_id))) {
      cards.set(approval.approval_id, pending.appendChild(approvalCard(approval, refresh)));
    }
    nothing.hidden = approvals.length > 0;
    fill(count, [`${approvals.length} in all workspaces`]);
  };
  /** @param {Entry[]} entries */
  const drawEntries = (entries) => {
    const heads = ["Time", "Event", "Actor", "What", "Rule and reason"];
    fill(trail, [
      entries.length
        ? table(heads, entries.map(entryCells))
        : empty("The trail has no such entry."),
    ]);
  };
  const drawTrail = onChange(drawEntries);
  const refresh = async () => {
    const [{ approvals }, { entries }] = await Promise.all([
      call("/approvals"),
      call("/audit", { event }),
    ]);
    drawApprovals(approvals);
    drawTrail(entries);
  };
  /** @param {Policy} policy */
  const drawPolicy = (policy) => {
    fill(
      gate,
      gateNodes(policy, async (autonomy) => {
        drawPolicy(await call("/policy", {}, { autonomy }));
        await refresh();
      }),
    );
  };
  drawPolicy(await call("/policy"));
  await refresh();
  const events = choices(EVENTS, event, (chosen) => {
    event = chosen;
    refresh();
  });
  const top = h(
    "div",
    "halves",
    card("Pending approvals", count, pending, nothing),
    card("Autonomy", "for this workspace", gate),
  );
  return {
    nodes: [top, card("Audit trail", h("div", "tools", badge("live", "live"), events), trail)],
    refresh,
  };
}

/**
 * @param {Approval} approval
 * @param {() => Promise<void>} refresh
 */
function approvalCard(
  { approval_id, summary, detail, rule, reason, canary, session, asked, expires },
  refresh,
) {
  const note = h("input", { placeholder: "Note (optional)", "aria-label": "Note", maxlength: 500 });
  /** @type {(label: string, approved: boolean) => Element} */
  const button = (label, approved) => {
    const click = () =>
      call(`/approvals/${approval_id}/resolve`, {}, { approved, note: note.value }).finally(
        refresh,
      );
    return h("button", { type: "button", class: label.toLowerCase(), click }, label);
  };
  return h(
    "article",
    { class: "approval", "data-id": approval_id },
    h(
      "div",
      "line",
      h("code", "title", summary),
      canary.length > 0 && badge("bad", `⚠ canary: ${canary.join(", ")}`),
    ),
    h("p", {}, h("code", {}, rule), `: ${reason}`),
    h("pre", {}, detail),
    h(
      "div",
      "line muted",
      h(
        "span",
        {},
        `${counted(detail.split("\n").length, "line")}, asked at ${clock(asked)}, open until ${clock(expires)}`,
      ),
      sessionLink(session, "Its session"),
    ),
    h("div", "answers", note, button("Deny", false), button("Approve", true)),
  );
}

/**
 * @param {Policy} policy
 * @param {(mode: Mode | null) => void} set
 * @returns {Child[]}
 */
function gateNodes(policy, set) {
  const { autonomy, chosen, of_files, ceiling, exec_denied_by, caps } = policy;
  const laxest = MODES.findIndex(([mode]) => mode === (ceiling ?? "autopilot"));
  const modes = MODES.map(([mode, meaning], at) => {
    const state = {
      "aria-pressed": `${mode === autonomy}`,
      disabled: at > laxest,
      "data-mode": mode,
    };
    const text = at > laxest ? "A policy file rules this out." : meaning;
    return h(
      "button",
      { type: "button", ...state, click: () => set(mode) },
      h("b", {}, mode),
      h("span", "muted", text),
    );
  });
  const reset = h(
    "button",
    { type: "button", click: () => set(null) },
    `Reset to ${of_files ?? "off"}`,
  );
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

/** @param {Entry} entry */
function entryCells({ time, event, actor, summary, rule, reason, session, approved, canary }) {
  /** @type {Tone} */
  let tone = "plain";
  if (approved === false || /denied|killed|damaged/.test(event)) tone = "bad";
  else if (approved || /executed|used/.test(event)) tone = "good";
  else if (/escalated|requested/.test(event)) tone = "warning";
  const answer = approved === undefined ? "" : approved ? ": approved" : ": denied";
  return [
    session ? sessionLink(session, moment(time)) : moment(time),
    badge(event === "policy_update" ? "live" : tone, event + answer),
    actor,
    h("div", {}, h("code", {}, summary), canary && badge("bad", `⚠ ${canary.join(", ")}`)),
    h("div", "muted", rule && h("code", {}, rule), rule && reason && ": ", reason),
  ];
}
