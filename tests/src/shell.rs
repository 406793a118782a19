//! A sandbox that stays up while a test gives it one command after another.

use std::io::Write;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, fs};

use serde_json::Value;

use crate::{PROVIDER_HOST, Run, Running, TestNet};

pub struct Shell<'net> {
    net: &'net TestNet,
    pub running: Running<'net>,
    input: ChildStdin,
}

/// What `probe http` printed.
pub struct Asked(pub String);

impl TestNet {
    /// Starts `intutic run FLAGS -- sh`, and returns once the shell is running.
    pub fn shell(&self, flags: &[&str]) -> Shell<'_> {
        self.shell_through(&mut self.intutic(), flags)
    }

    /// The same through `intutic`, which is [`Self::intutic`] with any changes.
    pub fn shell_through(&self, intutic: &mut Command, flags: &[&str]) -> Shell<'_> {
        let mut running = self.start_sandbox(intutic.stdin(Stdio::piped()), flags, &["sh"]);
        let mut shell = Shell { net: self, input: running.process.stdin(), running };
        shell.run("true");
        shell
    }

    /// A command that posts `request` to Anthropic's API with these headers.
    pub fn asking(&self, headers: &[&str], request: &Value) -> String {
        self.posting(&format!("https://{PROVIDER_HOST}/v1/messages"), headers, request)
    }

    pub fn posting(&self, url: &str, headers: &[&str], request: &Value) -> String {
        let file = self.write(&format!("shell/{}.json", number()), request.to_string());
        let headers = String::from_iter(headers.iter().map(|header| format!(" -H '{header}'")));
        let kind = "content-type: application/json";
        format!("probe http '{url}' -H '{kind}'{headers} --body-file {}", file.display())
    }
}

impl<'net> Shell<'net> {
    /// Gives all that `line` printed.
    pub fn run(&mut self, line: &str) -> String {
        let started = self.start(line);
        self.wait(started)
    }

    /// Gives what [`Self::wait`] takes.
    pub fn start(&mut self, line: &str) -> usize {
        let number = number();
        let out = self.net.write(&format!("shell/{number}.out"), "");
        let line = format!("({line}\n) </dev/null >{} 2>&1; echo done {number}.", out.display());
        // A shell that has gone shows, with its output, when we wait for it.
        let _ = writeln!(self.input, "{line}");
        number
    }

    pub fn wait(&self, started: usize) -> String {
        self.running.process.wait_for_stdout(&format!("done {started}."));
        let out = self.net.workspace().join(format!("shell/{started}.out"));
        fs::read_to_string(out).expect("a line's output")
    }

    pub fn ask(&mut self, headers: &[&str], request: &Value) -> Asked {
        Asked(self.run(&self.net.asking(headers, request)))
    }

    /// The records of this `type` so far.
    pub fn events_of(&self, kind: &str) -> Vec<Value> {
        let log = fs::read_to_string(self.running.out.join("events.jsonl")).expect("the log");
        let events = log.lines().filter_map(|line| line.parse::<Value>().ok());
        events.filter(|event| event["type"] == kind).collect()
    }

    pub fn session(&self) -> String {
        self.events_of("start")[0]["session"].as_str().expect("a session id").to_owned()
    }

    /// Ends the run, whose evidence must say that everything was inspected.
    #[track_caller]
    pub fn finish(self) -> Run<'net> {
        self.finish_as("inspected")
    }

    #[track_caller]
    pub fn finish_as(self, grade: &str) -> Run<'net> {
        drop(self.input);
        let run = self.running.wait();
        run.assert_attested(grade);
        run
    }
}

impl Asked {
    /// The status, and for a refusal its code and rule.
    pub fn answer(&self) -> String {
        let status = self.0.split(' ').nth(1).unwrap_or_default();
        let header = |name: &str| self.0.lines().find_map(|line| line.strip_prefix(name));
        let refusal = ["x-intutic-refusal: ", "x-intutic-refusal-rule: "].map(header);
        Vec::from_iter([status].into_iter().chain(refusal.into_iter().flatten())).join(" ")
    }

    #[track_caller]
    pub fn assert(&self, answer: &str) -> &Self {
        assert_eq!(self.answer(), answer, "{self}");
        self
    }

    #[track_caller]
    pub fn assert_says(&self, text: &str) -> &Self {
        assert!(self.0.contains(text), "no {text:?} in {self}");
        self
    }

    /// It passed, with no advice.
    #[track_caller]
    pub fn assert_quiet(&self) {
        assert!(self.answer() == "200" && !self.0.contains("Intutic"), "{self}");
    }
}

impl fmt::Display for Asked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn number() -> usize {
    static GIVEN: AtomicUsize = AtomicUsize::new(0);
    GIVEN.fetch_add(1, Ordering::Relaxed)
}
