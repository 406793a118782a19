// Blocks a deploy under a high-risk SOP until the tests have run.

import { ALLOW, block, Context, reads } from "./intutic";

export { allocate, fields_len, fields_ptr, reason_len, reason_ptr } from "./intutic";

// The rule is given only these, which keeps it quick however long the conversation grows.
reads("tool_sequence risk_tier");

export function evaluate(pointer: usize, length: i32): i32 {
  const context = new Context(pointer, length);
  const sequence = context.field("tool_sequence");
  const isUntested = sequence.includes("action:deploy") && !sequence.includes("action:run_tests");
  if (isUntested && context.risk_tier === "High") {
    return block("high-risk work must be tested before it is deployed");
  }
  return ALLOW;
}
