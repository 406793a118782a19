//! Runs the product in the test network, as its contract describes it.

use std::ffi::OsStr;
use std::ops::Deref;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::{Finished, Process, TestNet, tools};

/// An `intutic run` in progress.
pub struct Running<'net> {
    net: &'net TestNet,
    pub process: Process,
    /// Its `--out` folder.
    pub out: PathBuf,
}

/// An `intutic run` that has ended. It derefs to its status and output.
pub struct Run<'net> {
    net: &'net TestNet,
    finished: Finished,
    /// Its `--out` folder.
    pub out: PathBuf,
}

impl TestNet {
    /// `program`, outside any sandbox, in the workspace, with no input and no variables but
    /// `PATH` (which has `probe`), `HOME`, `INTUTIC_HOME` and `SSL_CERT_FILE`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        // A checkout may lie under /tmp, and being on the PATH carries its scripts into a sandbox.
        let scripts = env!("CARGO_MANIFEST_DIR");
        let path = format!("{}:{}:{scripts}", tools::build_folder().display(), tools::SYSTEM_PATH);
        let mut command = Command::new(program);
        command
            .current_dir(self.workspace())
            .stdin(Stdio::null())
            .env_clear()
            .env("PATH", path)
            .env("HOME", self.home())
            .env("INTUTIC_HOME", self.state())
            .env("SSL_CERT_FILE", self.ca_file());
        command
    }

    /// [`Self::command`] for the product.
    pub fn intutic(&self) -> Command {
        self.command(tools::intutic())
    }

    /// [`Self::intutic`], with the folders of `programs` first on the `PATH`.
    pub fn intutic_with(&self, programs: &[String]) -> Command {
        let mut intutic = self.intutic();
        let path = intutic.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, path)| path);
        let folders = programs.iter().filter_map(|program| Some(program.rsplit_once('/')?.0));
        let path =
            format!("{}:{}", Vec::from_iter(folders).join(":"), path.expect("a PATH").display());
        intutic.env("PATH", path);
        intutic
    }

    /// Runs `command` to its end with no sandbox.
    pub fn direct(&self, command: &[&str]) -> Finished {
        Process::run(self.command(command[0]).args(&command[1..]))
    }

    /// The same for a shell script that must succeed, and gives what it printed.
    #[track_caller]
    pub fn on_host(&self, script: &str) -> String {
        let done = self.direct(&["sh", "-ec", script]);
        done.assert_exit(0);
        done.stdout
    }

    /// Runs `intutic run FLAGS --out DIR -- COMMAND` to its end.
    pub fn sandbox(&self, flags: &[&str], command: &[&str]) -> Run<'_> {
        self.start_sandbox(&mut self.intutic(), flags, command).wait()
    }

    /// Starts the same through `intutic`, which is [`Self::intutic`] with any changes.
    pub fn start_sandbox(
        &self,
        intutic: &mut Command,
        flags: &[&str],
        command: &[&str],
    ) -> Running<'_> {
        static RUNS: AtomicUsize = AtomicUsize::new(0);
        let out = self.home().join(format!("evidence-{}", RUNS.fetch_add(1, Ordering::Relaxed)));
        intutic.arg("run").args(flags).arg("--out").arg(&out).arg("--").args(command);
        Running { net: self, process: Process::spawn(intutic), out }
    }

    /// Runs each line of shell in turn, in one sandbox, and gives what came of each. The run must
    /// end without a panic and verify with exactly `grade`.
    #[track_caller]
    pub fn sandbox_lines(
        &self,
        flags: &[&str],
        grade: &str,
        lines: &[impl AsRef<str>],
    ) -> (Run<'_>, Vec<Finished>) {
        self.sandbox_lines_through(&mut self.intutic(), flags, grade, lines)
    }

    /// The same through `intutic`, which is [`Self::intutic`] with any changes.
    #[track_caller]
    pub fn sandbox_lines_through(
        &self,
        intutic: &mut Command,
        flags: &[&str],
        grade: &str,
        lines: &[impl AsRef<str>],
    ) -> (Run<'_>, Vec<Finished>) {
        let script = lines.iter().enumerate().map(|(n, line)| {
            let line = line.as_ref();
            format!("({line}\n) >lines/{n}.out 2>lines/{n}.err; echo $? >lines/{n}.status\n")
        });
        self.write("lines/script", script.collect::<String>());
        let run = self.start_sandbox(intutic, flags, &["sh", "lines/script"]).wait();
        run.assert_exit(0);
        run.assert_attested(grade);
        let finished = |n| {
            let [stdout, stderr, status] = ["out", "err", "status"].map(|kind| {
                let bytes = fs::read(self.workspace().join(format!("lines/{n}.{kind}")));
                String::from_utf8_lossy(&bytes.expect("a line's output")).into_owned()
            });
            let code: i32 = status.trim().parse().expect("an exit status");
            Finished { status: ExitStatus::from_raw(code << 8), stdout, stderr }
        };
        (run, (0..lines.len()).map(finished).collect())
    }

    /// A file that holds what `intutic key` prints.
    pub fn public_key(&self) -> PathBuf {
        let key = Process::run(self.intutic().arg("key"));
        key.assert_exit(0);
        let path = self.scratch().join("public.pem");
        fs::write(&path, key.stdout).expect("a writable scratch folder");
        path
    }
}

impl<'net> Running<'net> {
    pub fn wait(self) -> Run<'net> {
        Run { net: self.net, finished: self.process.wait(), out: self.out }
    }
}

impl Run<'_> {
    /// The records of `events.jsonl`.
    pub fn events(&self) -> Vec<Value> {
        self.read("events.jsonl").lines().map(|line| parse(line.as_bytes())).collect()
    }

    /// The records whose `type` is `kind`.
    pub fn events_of(&self, kind: &str) -> Vec<Value> {
        self.events().into_iter().filter(|event| event["type"] == kind).collect()
    }

    /// The calls of every model exchange, as the log has them.
    pub fn tool_calls(&self) -> Vec<Value> {
        let calls = |llm: &Value| llm["tool_calls"].as_array().expect("a list of calls").clone();
        self.events_of("llm").iter().flat_map(calls).collect()
    }

    /// The predicate in `attestation.json`, unverified.
    pub fn predicate(&self) -> Value {
        let bundle = parse(self.read("attestation.json").as_bytes());
        let payload = bundle["dsseEnvelope"]["payload"].as_str().expect("a DSSE payload");
        parse(&BASE64_STANDARD.decode(payload).expect("base64"))["predicate"].take()
    }

    /// Runs `intutic verify DIR --key PUBLIC.pem FLAGS`.
    pub fn verify(&self, flags: &[&str]) -> Finished {
        let key = self.net.public_key();
        Process::run(
            self.net.intutic().arg("verify").arg(&self.out).arg("--key").arg(key).args(flags),
        )
    }

    /// Panics unless the product never panicked, and its evidence verifies with exactly `grade`.
    #[track_caller]
    pub fn assert_attested(&self, grade: &str) {
        assert!(!self.stderr.contains("panicked"), "{self}");
        let verified = self.verify(&["--json", "--accept-monitor", "--require", grade]);
        let report = parse(verified.stdout.as_bytes());
        assert!(report["valid"] == true && report["grade"] == grade, "{verified}\n{self}");
        verified.assert_exit(0);
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.out.join(name)).unwrap_or_else(|error| {
            panic!("cannot read {name}: {error}\nthe run ended with {self}")
        })
    }
}

impl Deref for Run<'_> {
    type Target = Finished;

    fn deref(&self) -> &Finished {
        &self.finished
    }
}

impl fmt::Display for Run<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.finished.fmt(f)
    }
}

fn parse(json: &[u8]) -> Value {
    serde_json::from_slice(json)
        .unwrap_or_else(|error| panic!("not JSON ({error}): {}", String::from_utf8_lossy(json)))
}
