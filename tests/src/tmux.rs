//! A real terminal emulator, whose screen a test reads as a person would.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::{Process, TestNet, tools, wait_until};

/// It catches hangs and measures nothing.
const PATIENCE: Duration = Duration::from_secs(90);
const SOCKET: &str = "/run/tmux";

pub struct Tmux<'net> {
    net: &'net TestNet,
    _server: Process,
}

impl<'net> Tmux<'net> {
    /// Starts a shell in a window of 100 by 40, with `variables` in its environment.
    pub fn start(net: &'net TestNet, variables: &[(&str, String)]) -> Self {
        let mut server = net.command(tools::system("tmux", "tmux"));
        server.args(["-D", "-u", "-S", SOCKET, "-f", "/dev/null"]).env("LANG", "C.UTF-8");
        server.envs(variables.iter().cloned());
        let path = server.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, own)| own);
        let shell =
            format!("env PS1='ready> ' PATH={} bash --norc", path.expect("a PATH").display());
        let tmux = Self { net, _server: Process::spawn(&mut server) };
        wait_until("tmux", || Path::new(SOCKET).exists());
        tmux.ask(&["new-session", "-d", "-x", "100", "-y", "40", &shell]);
        tmux.expect("ready>");
        tmux
    }

    /// Runs one of tmux's own commands.
    pub fn ask(&self, words: &[&str]) -> String {
        let done = self.net.direct(&[&["tmux", "-u", "-S", SOCKET], words].concat());
        done.assert_exit(0);
        done.stdout
    }

    pub fn screen(&self) -> String {
        self.ask(&["capture-pane", "-p"])
    }

    pub fn press(&self, key: &str) {
        self.ask(&["send-keys", key]);
    }

    /// An interface takes an Enter that follows other keys at once for part of a paste.
    pub fn enter(&self, text: &str) {
        self.ask(&["send-keys", "-l", text]);
        sleep(Duration::from_millis(500));
        self.press("Enter");
    }

    #[track_caller]
    pub fn expect(&self, text: &str) -> String {
        self.until(text, |screen| screen.contains(text))
    }

    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        let started = Instant::now();
        loop {
            let screen = self.screen();
            if holds(&screen) {
                return screen;
            }
            assert!(started.elapsed() < PATIENCE, "no {what:?} on the screen:\n{screen}");
            sleep(Duration::from_millis(100));
        }
    }

    /// Waits until intutic's question about `subject` takes keys, and none has been pressed.
    #[track_caller]
    pub fn question(&self, subject: &str) -> String {
        let line = format!("| {subject}");
        self.until(&line, |screen| {
            screen.contains(&line) && screen.contains("Press a number") && !screen.contains("\n > ")
        })
    }

    /// Takes the choice whose label starts with `label`, and returns the question as it was shown.
    #[track_caller]
    pub fn answer(&self, subject: &str, label: &str) -> String {
        let shown = self.question(subject);
        let before = shown.split_once(&format!("  {label}")).map(|(before, _)| before);
        let number = before.and_then(|before| before.chars().last()).filter(char::is_ascii_digit);
        let number = number.unwrap_or_else(|| panic!("no choice {label:?} in:\n{shown}"));
        self.press(&number.to_string());
        let selected = format!("> {number}  {label}");
        self.expect(&selected);
        self.press("Enter");
        self.until("the question's end", |screen| !screen.contains(&selected));
        shown
    }

    /// Presses Ctrl-C until the run's summary appears.
    #[track_caller]
    pub fn quit_agent(&self) {
        self.until("the summary", |screen| {
            let has_ended = screen.contains("intutic: session");
            if !has_ended {
                self.press("C-c");
            }
            has_ended
        });
    }
}
