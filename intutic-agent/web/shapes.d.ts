// What the console's routes give, as far as the page reads it.

type Tone = "plain" | "good" | "warning" | "bad";
type Grade = "inspected" | "proxy-only" | "degraded";
type Status = "live" | "sealed" | "unsealed";
type Mode = "read_only" | "test_gated" | "autopilot";
type Child = Node | string | number | false | null | undefined;

/** `refresh` is called every few seconds while the view is shown. */
type View = { nodes: Child[]; refresh?: () => Promise<void> };

interface Totals {
  flows: number;
  bytes_sent: number;
  bytes_received: number;
}

interface Verification {
  valid: boolean;
  error: string | null;
  grade: Grade | null;
  reasons: string[];
  ledgers: { kernel: Totals; proxy: Totals } | null;
  checked: string;
}

interface Brief {
  id: string;
  status: Status;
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

interface Run {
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
  run: Run | null;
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
  start: number;
  text: string;
  session: string | null;
}
