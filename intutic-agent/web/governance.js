// What waits for a person, the autonomy mode, and the trail.

import { approvalsCard } from "./approvals.js";
import { autonomyCard } from "./autonomy.js";
import { h } from "./dom.js";
import { trailCard } from "./trail.js";

/** @returns {Promise<View>} */
export async function governanceView() {
  const refresh = async () => {
    await Promise.all([approvals, autonomy, trail].map((own) => own.refresh()));
  };
  /** @type {Part[]} */
  const [approvals, autonomy, trail] = [approvalsCard(refresh), autonomyCard(refresh), trailCard()];
  await refresh();
  const nodes = [h("div", "halves", approvals.node, autonomy.node), trail.node];
  return { nodes, refresh, follow: trail.refresh };
}
