//! Child processes that cannot hang a test or outlive it.

use std::fmt;
use std::io::Read;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

/// Far past any honest wait, even on a busy machine: it catches hangs and measures nothing.
static DEADLINE: LazyLock<Duration> = LazyLock::new(|| {
    // An emulated processor is over ten times as slow.
    Duration::from_secs(if std::env::var_os("INTUTIC_EMULATED").is_some() { 1200 } else { 120 })
});

/// A child whose output is being gathered. Dropping it kills it.
pub struct Process {
    child: Child,
    description: String,
    stdout: Arc<Mutex<Vec<u8>>>,
    stderr: Arc<Mutex<Vec<u8>>>,
    /// Disconnects once the child has exited and both its pipes have closed.
    ended: Mutex<Receiver<()>>,
}

/// Displays as the whole story, for an assertion's message.
#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    /// Runs `command` to its end.
    pub fn run(command: &mut Command) -> Finished {
        Self::spawn(command).wait()
    }

    pub fn spawn(command: &mut Command) -> Self {
        let words: Vec<_> = [command.get_program()].into_iter().chain(command.get_args()).collect();
        let description = words.join(" ".as_ref()).display().to_string();
        let spawned = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child =
            spawned.unwrap_or_else(|error| panic!("cannot start `{description}`: {error}"));

        let (busy, ended) = mpsc::channel();
        let stdout = gather(child.stdout.take().expect("a pipe"), busy.clone());
        let stderr = gather(child.stderr.take().expect("a pipe"), busy.clone());
        let pid = Pid::from_raw(child.id().cast_signed());
        thread::spawn(move || {
            let _busy = busy;
            // Without reaping, so that the id stays ours to signal.
            waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT)
        });
        Self { child, description, stdout, stderr, ended: ended.into() }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.id().cast_signed()), signal).expect("our own child");
    }

    /// The child's input, if its command asked for a pipe.
    pub fn stdin(&mut self) -> ChildStdin {
        self.child.stdin.take().expect("a piped standard input")
    }

    /// What the child has printed so far.
    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    /// Blocks until the child has printed `text` on its standard output.
    pub fn wait_for_stdout(&self, text: &str) {
        self.wait_for(&self.stdout, text);
    }

    /// The same for its standard error.
    pub fn wait_for_stderr(&self, text: &str) {
        self.wait_for(&self.stderr, text);
    }

    fn wait_for(&self, output: &Mutex<Vec<u8>>, text: &str) {
        let started = Instant::now();
        loop {
            let has_ended = self.ends_within(Duration::from_millis(2));
            if text_of(output).contains(text) {
                return;
            }
            if has_ended || started.elapsed() > *DEADLINE {
                self.give_up(&format!("never printed {text:?}"));
            }
        }
    }

    pub fn wait(mut self) -> Finished {
        drop(self.child.stdin.take());
        if !self.ends_within(*DEADLINE) {
            self.give_up(&format!(
                "or something it started was still running after {:?}",
                *DEADLINE
            ));
        }
        let status = self.child.wait().expect("our own child");
        Finished { status, stdout: text_of(&self.stdout), stderr: text_of(&self.stderr) }
    }

    fn ends_within(&self, time: Duration) -> bool {
        self.ended.lock().expect("no panic while waiting").recv_timeout(time)
            == Err(RecvTimeoutError::Disconnected)
    }

    fn give_up(&self, reason: &str) -> ! {
        let (stdout, stderr) = (text_of(&self.stdout), text_of(&self.stderr));
        panic!("`{}` {reason}\n--- stdout\n{stdout}\n--- stderr\n{stderr}", self.description);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Neither does anything to a child that has been reaped.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Finished {
    /// Panics, with all the output, unless the exit status is `code`.
    #[track_caller]
    pub fn assert_exit(&self, code: i32) {
        assert!(self.status.code() == Some(code), "expected exit status {code}, got {self}");
    }
}

impl fmt::Display for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n--- stdout\n{}\n--- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}

/// Blocks until `condition` holds, and panics, naming `what`, if it never does.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < *DEADLINE, "waited {:?} in vain for {what}", *DEADLINE);
        thread::sleep(Duration::from_millis(1));
    }
}

fn gather(mut pipe: impl Read + Send + 'static, busy: Sender<()>) -> Arc<Mutex<Vec<u8>>> {
    let gathered = Arc::<Mutex<Vec<u8>>>::default();
    let sink = gathered.clone();
    thread::spawn(move || {
        let _busy = busy;
        let mut buffer = [0; 16 * 1024];
        while let Ok(length @ 1..) = pipe.read(&mut buffer) {
            lock(&sink).extend_from_slice(&buffer[..length]);
        }
    });
    gathered
}

fn text_of(bytes: &Mutex<Vec<u8>>) -> String {
    String::from_utf8_lossy(&lock(bytes)).into_owned()
}

/// A panic elsewhere has failed the test already; a second one would only hide it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
