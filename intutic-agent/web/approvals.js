// What waits for a person, and approvals that can still be withdrawn.

import { sessionLink } from "./address.js";
import { call, refresher } from "./api.js";
import { badge, card, empty, fill, h, saver } from "./dom.js";
import { clock, counted } from "./format.js";
import { steadyButton } from "./steady.js";

/** @typedef {{node: HTMLElement, show: (now: Approval | undefined) => void}} ApprovalCard */

/**
 * @param {() => void} changed
 * @returns {Part}
 */
export function approvalsCard(changed) {
  const [list, count] = [h("div", "approvals"), h("span")];
  const nothing = empty("Nothing waits for a person.");
  /** @type {Map<string, ApprovalCard>} Each stays in place, with any note that is being typed. */
  const cards = new Map();
  /** @param {{approvals: Approval[], isPointedAt: boolean}} now */
  const draw = ({ approvals, isPointedAt }) => {
    for (const approval of approvals.filter((own) => isOpen(own) && !cards.has(own.approval_id))) {
      const own = approvalCard(approval, changed);
      cards.set(approval.approval_id, own);
      list.append(own.node);
    }
    for (const [id, own] of cards) {
      const approval = approvals.find(({ approval_id }) => approval_id === id);
      own.show(approval);
      // A closed card stays while the pointer is over the list, so that no other slides under it.
      if (isPointedAt || (approval && isOpen(approval))) continue;
      own.node.remove();
      cards.delete(id);
    }
    const pending = approvals.filter(({ state }) => state === "pending").length;
    nothing.hidden = pending > 0;
    fill(count, [`${pending} pending in all workspaces`]);
  };
  const load = async () => {
    const { approvals } = await call("/approvals", { all: "1" });
    return { approvals, isPointedAt: list.matches(":hover") };
  };
  return { node: card("Approvals", count, list, nothing), refresh: refresher(load, draw) };
}

/** @param {Approval} approval */
function isOpen({ state, lasting }) {
  return state === "pending" || (state === "approved" && lasting !== "always");
}

/**
 * @param {Approval} approval
 * @param {() => void} changed
 * @returns {ApprovalCard}
 */
function approvalCard(approval, changed) {
  const { approval_id, summary, detail, rule, reason, canary, session, workspace, asked } =
    approval;
  const note = h("input", { placeholder: "Note (optional)", "aria-label": "Note", maxlength: 500 });
  const [until, answers, { notice, save }] = [h("span"), h("div", "answers"), saver()];
  const over = h(
    "p",
    "over",
    "Its run is over. Once approved, the same action passes in a later run in that workspace.",
  );
  /** @type {(label: string, approved: boolean) => Element} */
  const button = (label, approved) => {
    const body = () => ({ approved, note: note.isConnected ? note.value : "" });
    const send = async () => show(await call(`/approvals/${approval_id}/resolve`, {}, body()));
    const press = () => save(send).then(changed);
    return steadyButton({ class: approved ? "approve" : "deny" }, press, label);
  };
  const others = approval.approvers?.join(" or ");
  const approve = others
    ? h("span", {}, `Only ${others} may approve it; \`intutic approvals ${approval_id}\` says how.`)
    : button("Approve", true);
  const node = h(
    "article",
    { "data-id": approval_id },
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
        `${counted(detail.split("\n").length, "line")}, asked at ${clock(asked)}`,
        until,
      ),
      h("code", {}, workspace),
      sessionLink(session, "Its session"),
    ),
    over,
    answers,
    notice,
  );
  let shown = "";
  /** @param {Approval | undefined} now It is missing once it has been used or has expired. */
  const show = (now) => {
    if (now) {
      over.hidden = !now.run_is_over;
      fill(until, [`, open until ${clock(now.expires)}`]);
    }
    const state = now?.state ?? "closed";
    if (shown === `${state} ${now?.lasting}`) return;
    shown = `${state} ${now?.lasting}`;
    const tone = { pending: "warning", approved: "good", denied: "bad", closed: "plain" }[state];
    node.className = `approval ${state} ${tone}`;
    if (state === "pending") fill(answers, [note, button("Deny", false), approve]);
    else
      fill(answers, [now && isOpen(now) && button("Withdraw", false), h("span", {}, outcome(now))]);
  };
  return { node, show };
}

/** @param {Approval | undefined} approval */
function outcome(approval) {
  if (!approval) return "Closed: it has been used, or has expired.";
  const { state, lasting, actor } = approval;
  if (state === "denied") return `Denied by ${actor}.`;
  const scope = { once: "and not yet used", session: "for its session", always: "and saved" };
  return `Approved by ${actor}, ${scope[lasting]}.`;
}
