//! An interactive shell on a terminal of its own, typed at as a person would.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, Command};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

use nix::fcntl::{OFlag, open};
use nix::pty::{grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::stat::Mode;
use nix::sys::termios::{OutputFlags, tcgetattr};

use crate::{sys, wait_until};

/// It catches hangs and measures nothing.
const SILENCE: Duration = Duration::from_secs(60);

pub struct Terminal {
    keyboard: File,
    output: Receiver<Vec<u8>>,
    screen: String,
    /// How much of `screen` earlier expectations have used up.
    seen: usize,
    shell: Child,
}

impl Terminal {
    /// `inside` is the command for that program, with any flags that the shell should run under.
    pub fn open(mut inside: Command) -> Self {
        let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let master = posix_openpt(flags).expect("a terminal");
        let name =
            grantpt(&master).and_then(|()| unlockpt(&master)).and_then(|()| ptsname_r(&master));
        let name = name.expect("the terminal's name");
        let side = || open(name.as_str(), flags, Mode::empty()).expect("the terminal's other side");
        inside.args(["--on-terminal", "--", "sh", "-i"]).env("PS1", "ready> ");
        let shell = inside.stdin(side()).stdout(side()).stderr(side()).spawn().expect("a shell");

        let keyboard = File::from(master.as_fd().try_clone_to_owned().expect("a descriptor"));
        let (sender, output) = channel();
        thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = (&master).read(&mut buffer) {
                let _ = sender.send(buffer[..length].to_vec());
            }
        });
        let mut terminal = Self { keyboard, output, screen: String::new(), seen: 0, shell };
        terminal.resize(24, 200);
        terminal.expect("ready> ");
        terminal
    }

    pub fn type_keys(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).expect("an open terminal");
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        sys::resize(self.keyboard.as_fd(), rows, columns).expect("an open terminal");
    }

    /// Waits for `text` to appear after what was last expected, and returns what came before it.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        loop {
            if let Some((before, _)) = self.screen[self.seen..].split_once(text) {
                self.seen += before.len() + text.len();
                return before.to_owned();
            }
            let Ok(bytes) = self.output.recv_timeout(SILENCE) else {
                panic!("{text:?} never appeared; the terminal shows:\n{}", self.screen);
            };
            self.screen += &String::from_utf8_lossy(&bytes);
        }
    }

    /// Waits until the terminal turns a newline into a carriage return and a newline.
    #[track_caller]
    pub fn await_line_ends(&self) {
        wait_until("the terminal processes output", || {
            let mode = tcgetattr(&self.keyboard).expect("an open terminal");
            mode.output_flags.contains(OutputFlags::OPOST)
        });
    }

    /// Goes through what a person does at a terminal with `intutic run`, which must start with no
    /// further question.
    pub fn check_job_control(&mut self) {
        self.type_keys("intutic run -- inside interactive; echo status=$?\n");
        self.expect("started on a terminal");
        self.type_keys("hello\n");
        self.expect("read hello");
        self.resize(30, 100);
        self.expect("SIGWINCH 30 100");
        self.type_keys("\x03");
        self.expect("SIGINT number 1");
        self.type_keys("exit\n");
        assert!(!self.expect("status=7").contains("SIGINT number 2"), "one Ctrl-C came twice");

        self.type_keys("intutic run -- inside interactive\n");
        self.expect("started on a terminal");
        for stop in ["\x1a", "stop\n"] {
            self.type_keys(stop);
            self.expect("Stopped");
            self.expect("ready> ");
            self.type_keys("fg\n");
            self.expect("SIGCONT");
            self.type_keys("again\n");
            self.expect("read again");
        }
        self.type_keys("exit\n");
        self.expect("inspected");
        self.expect("ready> ");

        // A shell inside takes the terminal, and a script around the run must get it back.
        self.type_keys(
            "sh -c 'PS1=inner\\>; export PS1; intutic run -- sh -i; read a; echo got-$a'\n",
        );
        self.expect("inner>");
        self.type_keys("exit\n");
        self.expect("inspected");
        self.type_keys("back\n");
        self.expect("got-back");
        self.expect("ready> ");
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // The leader's death hangs up on the rest.
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}
