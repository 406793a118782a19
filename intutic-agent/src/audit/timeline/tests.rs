use intutic_evidence::Line;
use intutic_evidence::event::{Event, PROCESS_WITNESS, Start};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Timeline;

const HARNESS: u64 = 2;

/// Writes a log's records straight into a timeline.
struct Log {
    timeline: Timeline,
    lines: u64,
    is_witnessed: bool,
}

impl Log {
    fn new(is_witnessed: bool) -> Self {
        let protections = Vec::from_iter(is_witnessed.then(|| PROCESS_WITNESS.to_owned()));
        let start = Start { protections, workspace: "/app".to_owned(), ..Start::default() };
        let mut log = Self { timeline: Timeline::default(), lines: 0, is_witnessed };
        log.add(json!(Event::Start(start.into())));
        log
    }

    fn with_harness() -> Self {
        let mut log = Self::new(true);
        log.exec(1, None, None, "/bin/bash start.sh");
        log.exec(HARNESS, Some(1), None, "/bin/agent");
        log
    }

    fn add(&mut self, record: Value) {
        self.lines += 1;
        let record = Some((Timestamp::UNIX_EPOCH, serde_json::from_value(record).unwrap()));
        self.timeline.add(&Line { number: self.lines, fault: None, record });
    }

    fn exec(&mut self, exec: u64, parent: Option<u64>, call: Option<u64>, command: &str) {
        self.add(exec_record(exec, parent, call, command));
    }

    /// The process of `parent` goes on as another program.
    fn replace(&mut self, exec: u64, parent: u64, pid: u64, command: &str) {
        let mut record = exec_record(exec, Some(parent), None, command);
        record["pid"] = pid.into();
        self.add(record);
    }

    /// Gives the connection's number, and the process as a record has it.
    fn connect(&mut self, exec: u64, address: &str) -> (u64, Value) {
        let witnessed = self.is_witnessed.then_some(exec);
        let (flow, process) = (self.lines, json!({"pid": exec, "name": "curl", "exec": witnessed}));
        self.add(json!({
            "type": "connect", "flow": flow, "cookie": "", "process": process,
            "source": "127.0.0.1:1", "destination": address,
        }));
        (flow, process)
    }

    /// A model's turn, whose calls have these numbers and commands.
    fn turn(&mut self, calls: &[(u64, &str)]) {
        let (flow, process) = self.connect(HARNESS, "192.0.2.1:443");
        let host = "api.example.com";
        self.add(json!({
            "type": "request", "flow": flow, "request": flow, "process": process, "host": host,
            "method": "POST", "path": "/",
        }));
        for (call, summary) in calls {
            self.add(call_record(flow, *call, summary));
        }
        self.add(json!({
            "type": "llm", "flow": flow, "request": flow, "host": host, "port": 443,
            "verdict": "allowed", "findings": [], "opaque_bytes": 0, "protocol": "chat",
            "tool_calls": [],
        }));
    }

    fn exit(&mut self, exec: u64, status: u8) {
        self.add(json!({"type": "exit", "exec": exec, "ended": Timestamp::MAX, "status": status}));
    }

    #[track_caller]
    fn assert_outline(self, expected: &[&str]) {
        let outline = self.timeline.into_rows().into_iter().skip(1).map(|mut row| {
            row.detail.clear();
            "  ".repeat(row.depth) + &row.in_words().replace("turn no answer", "turn")
        });
        assert_eq!(Vec::from_iter(outline).join("\n"), expected.join("\n"));
    }
}

fn exec_record(exec: u64, parent: Option<u64>, call: Option<u64>, command: &str) -> Value {
    json!({
        "type": "exec", "exec": exec, "parent": parent, "pid": exec, "call": call,
        "started": Timestamp::UNIX_EPOCH, "executable": command.split(' ').next(),
        "command": command, "folder": "/app",
    })
}

fn call_record(request: u64, call: u64, summary: &str) -> Value {
    json!({
        "type": "call", "request": request, "call": call, "tool": "Bash", "summary": summary,
        "effect": "run", "fate": "allowed",
    })
}

#[test]
fn parallel_calls_and_a_background_job_keep_their_own_processes() {
    let mut log = Log::with_harness();
    log.turn(&[(1, "make a"), (2, "./poll &")]);
    log.exec(3, Some(HARNESS), Some(1), "/bin/bash -c -l source snapshot && eval 'make a'");
    log.exec(4, Some(3), Some(1), "/usr/bin/make a");
    log.exec(5, Some(4), Some(1), "/bin/sh -c curl a");
    log.exec(6, Some(5), Some(1), "curl a");
    log.connect(6, "192.0.2.10:443");
    log.exit(4, 2);
    log.turn(&[(3, "ls")]);
    log.exec(7, Some(HARNESS), Some(2), "./poll");
    log.connect(7, "192.0.2.20:443");
    log.turn(&[]);
    log.connect(7, "192.0.2.21:443");
    log.assert_outline(&[
        "turn chat",
        "  call allowed make a",
        "    process exit 2 make a",
        "      process curl a",
        "        connection 192.0.2.10:443",
        "  call allowed ./poll &",
        "    process ./poll",
        "      connection 192.0.2.20:443",
        "      connection 192.0.2.21:443",
        "turn chat",
        "  call allowed ls",
        "turn chat",
    ]);
}

#[test]
fn a_persistent_shell_s_command_goes_to_its_own_call_even_if_that_is_logged_later() {
    let mut log = Log::with_harness();
    log.exec(3, Some(HARNESS), Some(1), "/bin/bash");
    log.exec(4, Some(3), Some(2), "curl b");
    log.connect(4, "192.0.2.10:443");
    log.turn(&[(1, "cd b"), (2, "curl b")]);
    log.assert_outline(&[
        "turn chat",
        "  call allowed cd b",
        "  call allowed curl b",
        "    process curl b",
        "      connection 192.0.2.10:443",
    ]);
}

#[test]
fn a_process_with_no_call_is_listed_again_after_each_turn_without_the_harness() {
    let mut log = Log::with_harness();
    log.exec(3, Some(HARNESS), None, "npx server");
    log.exec(4, Some(3), None, "node server.js");
    log.connect(4, "192.0.2.10:443");
    log.connect(HARNESS, "192.0.2.11:443");
    log.turn(&[(1, "ls")]);
    log.connect(4, "192.0.2.12:443");
    log.assert_outline(&[
        "process npx server",
        "  process node server.js",
        "    connection 192.0.2.10:443",
        "process agent",
        "  connection 192.0.2.11:443",
        "turn chat",
        "  call allowed ls",
        "process npx server",
        "  process node server.js",
        "    connection 192.0.2.12:443",
    ]);
}

#[test]
fn a_chain_of_execs_is_one_row_unless_an_earlier_program_did_something_else() {
    let mut log = Log::new(true);
    log.exec(1, None, None, "/usr/bin/env sh ship.sh");
    log.replace(2, 1, 1, "/bin/sh ship.sh");
    log.exec(3, Some(2), None, "pytest");
    log.add(json!({
        "type": "test", "exec": 3, "command": ["pytest"], "folder": ".", "status": 1,
        "passed": false, "started": Timestamp::MIN, "ended": Timestamp::MAX,
    }));
    log.replace(4, 2, 1, "nice git push");
    let mut push = exec_record(5, Some(4), None, "git push");
    (push["pid"], push["actions"]) = (1.into(), json!(["action:deploy"]));
    log.add(push);
    log.assert_outline(&[
        "process sh ship.sh",
        "  process pytest",
        "    test failed pytest",
        "  process git push",
    ]);
}

#[test]
fn an_action_has_its_approval_and_findings_and_tail_names_its_call() {
    let mut log = Log::with_harness();
    log.turn(&[(1, "make clean")]);
    log.exec(3, Some(HARNESS), Some(1), "kubectl delete ns prod");
    let (flow, _) = log.connect(3, "192.0.2.10:443");
    for state in ["pending", "approved"] {
        log.add(json!({
            "type": "approval", "approval_id": "a1", "state": state, "summary": "", "rule": "",
            "reason": "",
        }));
    }
    log.add(json!({
        "type": "action", "exec": 3, "flow": flow, "host": "kube.example.com", "port": 443,
        "summary": "kubectl delete ns prod", "actions": [], "fate": "approved", "approval_id": "a1",
        "findings": [{"detector_id": "lane", "kind": "", "disposition": "hold", "reason": ""}],
    }));
    let origins = Vec::from_iter(log.timeline.settled().map(|own| (own.process, own.call)));
    assert_eq!(origins, [(Some("kubectl delete ns prod"), Some("make clean")); 2]);
    log.assert_outline(&[
        "turn chat",
        "  call allowed make clean",
        "    process kubectl delete ns prod",
        "      connection 192.0.2.10:443",
        "      action approved kubectl delete ns prod",
        "        approval asked a1",
        "        approval approved a1",
        "        finding hold lane",
    ]);
}

#[test]
fn only_a_log_with_no_witness_is_joined_by_time() {
    for (is_witnessed, indent) in [(false, "    "), (true, "")] {
        let mut log = Log::new(is_witnessed);
        log.turn(&[(1, "curl a")]);
        log.connect(9, "192.0.2.10:443");
        log.assert_outline(&[
            "turn chat",
            "  call allowed curl a",
            &format!("{indent}process curl"),
            &format!("{indent}  connection 192.0.2.10:443"),
        ]);
    }
}

#[test]
fn parents_that_form_a_circle_lose_no_row() {
    let mut log = Log::new(true);
    log.exec(1, Some(2), None, "a");
    log.exec(2, Some(1), None, "b");
    log.exec(1, Some(2), None, "c");
    log.connect(2, "192.0.2.10:443");
    log.assert_outline(&["process a", "  process b", "    connection 192.0.2.10:443"]);
}
