// The rule's side of the ABI.

import { log_info, read_referenced_file } from "./env";
import { Json } from "./json";

export const ALLOW = 0;
const BLOCK = 1;
const REASK = 3;
const FILE_IS_MISSING = -3;

let fields = "";
let reason = "";

/** Names the fields that the rule reads, with spaces between. Without it, the rule gets them all. */
export function reads(names: string): void {
  fields = names;
}

export function block(why: string): i32 {
  reason = why;
  return BLOCK;
}

/** The agent may try something else. Its third time counts as a block. */
export function reask(why: string): i32 {
  reason = why;
  return REASK;
}

/** `intutic replay` prints it. */
export function log(line: string): void {
  log_info(utf8(line), String.UTF8.byteLength(line));
}

/** A manifest that the call names, or null if there is none. Any other failure refuses the call. */
export function readFile(path: string): string | null {
  const pathLength = String.UTF8.byteLength(path);
  const length = read_referenced_file(utf8(path), pathLength, 0, 0);
  if (length === FILE_IS_MISSING) return null;
  if (length < 0) throw new Error(`${path} cannot be read (code ${length})`);
  const content = allocate(length);
  read_referenced_file(utf8(path), pathLength, content, length);
  return String.UTF8.decodeUnsafe(content, length);
}

export class Context {
  private root: Json;

  constructor(pointer: usize, length: i32) {
    this.root = new Json(pointer, pointer + length);
  }

  /** One that `reads` left out would look empty, so asking for it refuses instead. */
  field(name: string): Json {
    if (fields.length > 0 && !fields.split(" ").includes(name)) {
      throw new Error(`add ${name} to reads()`);
    }
    return this.root.get(name);
  }

  get tool_sequence(): string[] {
    return this.field("tool_sequence").texts;
  }

  get new_tool_calls(): string[] {
    return this.field("new_tool_calls").texts;
  }

  /** Each has `id`, `name` and `arguments`. */
  get new_calls(): Json[] {
    return this.field("new_calls").items;
  }

  get risk_tier(): string {
    return this.field("risk_tier").text;
  }

  get sandbox_attested(): bool {
    return this.field("sandbox_attested").isTrue;
  }
}

export function allocate(length: i32): usize {
  return heap.alloc(length);
}

export function fields_ptr(): usize {
  return utf8(fields);
}

export function fields_len(): i32 {
  return String.UTF8.byteLength(fields);
}

export function reason_ptr(): usize {
  return utf8(reason);
}

export function reason_len(): i32 {
  return String.UTF8.byteLength(reason);
}

/** The stub runtime frees nothing, so the bytes stay until the instance ends. */
function utf8(text: string): usize {
  return changetype<usize>(String.UTF8.encode(text));
}
