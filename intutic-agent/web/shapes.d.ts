// What the console's routes give, as far as the page reads it.

type Tone = "plain" | "good" | "warning" | "bad";
type Grade = "inspected" | "proxy-only" | "degraded";
type Status = "live" | "sealed" | "unsealed";
type Integrity =
  "verified" | "live" | "damaged" | "missing" | "unsealed" | "unknown_signer" | "unreadable";
type Mode = "read_only" | "test_gated" | "autopilot";
type Child = Node | string | number | false | null | undefined;

interface View {
  nodes: Child[];
  /** Called every few seconds while the view is shown. */
  refresh?: () => Promise<void>;
  /** Called when only the address's query has changed. Without it, the view is made anew. */
  follow?: () => Promise<void>;
}

/** One card of a view. */
type Part = { node: HTMLElement; refresh: () => Promise<void> };

interface Totals {
  flows: number;
  bytes_sent: number;
  bytes_received: number;
}

interface Verification {
  valid: boolean;
  integrity: Integrity;
  signer: string | null;
  error: string | null;
  grade: Grade | null;
  reasons: string[];
  ledgers: { kernel: Totals; proxy: Totals } | null;
  checked: string;
}

interface Origin {
  user?: string;
  machine?: string;
  git_remote?: string;
  git_branch?: string;
  ci_job?: string;
}

interface Listing {
  total: number;
  sessions: Brief[];
  notes: string[];
  next: string | null;
}

interface Brief extends Origin {
  id: string;
  integrity: Integrity;
  error: string | null;
  signer: string | null;
  task: string | null;
  workspace: string;
  command: string[];
  started: string | null;
  ended: string | null;
  grade: Grade | null;
  turns: number | null;
  cost_usd: number | null;
  problems: number | null;
}

interface Row {
  line: number;
  time: string;
  depth: number;
  kind: string;
  tone: Tone;
  outcome: string;
  title: string;
  detail: string;
}

interface Usage {
  turns: number;
  calls: number;
  withheld: number;
  findings: number;
  input_tokens: number;
  output_tokens: number;
  cost_usd: number;
}

interface Agent extends Usage {
  id: string;
  parent: string | null;
  role: string | null;
  harness: string;
}

interface Point {
  time: string;
  cost_usd: number;
  tokens: number;
}

interface Destination extends Totals {
  host: string;
  port: number;
  forwarded: number;
  refusals: Record<string, number>;
}

interface Finding {
  id: string;
  session: string;
  time: string;
  detector_id: string;
  kind: string;
  disposition: string;
  rule: string;
  reason: string;
  shadowed?: boolean;
  redacted?: boolean;
  snippet: string | null;
  ruling: boolean | null;
  ruled_by: string | null;
}

interface Rate {
  detector_id: string;
  findings: number;
  ruled_true: number;
  ruled_false: number;
  false_rate: number | null;
}

interface FileChange {
  path: string;
  change: "added" | "changed" | "deleted";
  files?: number;
  old_mode?: string;
  new_mode?: string;
  diff?: string;
  omitted?: string;
}

interface RunChanges {
  changed_files: number;
  files?: FileChange[];
}

interface Run extends Origin {
  prompts_off?: boolean;
  command: string[];
  workspace: string;
  kernel: string;
  intutic_version: string;
  git_commit: string | null;
  role: string | null;
  monitor: boolean;
  autonomy?: Mode;
  isolated?: boolean;
  unwitnessed?: string;
  egress_rules: string[];
  guards_off: string[];
  protections: string[];
  inputs: { kind: string; name: string; sha256: string }[];
}

interface Session {
  id: string;
  status: Status;
  verification: Verification;
  task: string | null;
  run: Run | null;
  changes: RunChanges | null;
  started: string | null;
  latest: string | null;
  exit_status: number | null;
  records: number;
  breaks: { line: number; cause: string }[];
  usage: Usage;
  processes: { witnessed: boolean; recorded: number; only_counted: number; lost_events: number };
  agents: Agent[];
  spend: Point[];
  hosts: Destination[];
  finding_count: number;
  findings: Finding[];
  rows: number;
  timeline: Row[];
}

interface Approval {
  approval_id: string;
  state: "pending" | "approved" | "denied";
  lasting: "once" | "session" | "always";
  actor: string | null;
  note: string | null;
  run_is_over: boolean;
  /** Who alone may approve it, if the managed policy says so. */
  approvers: string[] | null;
  workspace: string;
  session: string;
  summary: string;
  detail: string;
  rule: string;
  reason: string;
  canary: string[];
  asked: string;
  expires: string;
}

interface Entry {
  time: string;
  event: string;
  actor: string;
  summary: string;
  rule: string | null;
  reason: string | null;
  session: string | null;
  approved?: boolean;
  note?: string;
  canary?: string[];
}

interface Policy {
  autonomy: Mode | null;
  chosen: Mode | null;
  of_files: Mode | null;
  ceiling: Mode | null;
  exec_denied_by: string | null;
  allow: string[];
  deny: string[];
  protected: string[];
  ask: string[];
  caps: { max_files: number; max_file_bytes: number; max_bytes: number };
  max_timeout_seconds: number;
  notes: string[];
}

interface Passage {
  citation: string;
  source: string;
  path: string;
  start: number;
  end: number;
  text: string;
  session: string | null;
}

interface Results {
  grounded: boolean;
  passages: Passage[];
  unverified: Passage[];
  stems: string[];
  notes: string[];
}

interface Places {
  current: string;
  workspaces: string[];
  /** The evidence store that the console reads, if it was started with `--from`. */
  store: string | null;
}
