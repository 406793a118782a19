use std::fs::File;
use std::io;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::thread;

use anyhow::Result;
use nix::sys::signal::{SigSet, Signal, raise};

pub(crate) fn run() -> Result<ExitCode> {
    let signals =
        SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGWINCH, Signal::SIGCONT]);
    signals.thread_block()?;
    thread::spawn(move || report(signals));

    let has_terminal = nix::unistd::ttyname(io::stdin()).is_ok_and(|name| {
        let opens = |path: &Path| File::options().write(true).open(path).is_ok();
        [&name, Path::new("/dev/tty"), Path::new("/dev/stderr")].into_iter().all(opens)
    });
    println!("started {}", if has_terminal { "on a terminal" } else { "without one" });
    for line in io::stdin().lines() {
        match line?.as_str() {
            "exit" => break,
            // As a full-screen program does when it reads Ctrl-Z as a key.
            "stop" => raise(Signal::SIGSTOP)?,
            "suspend" => nix::sys::signal::kill(nix::unistd::Pid::from_raw(0), Signal::SIGTSTP)?,
            line => println!("read {line}"),
        }
    }
    Ok(7.into())
}

fn report(signals: SigSet) -> Result<()> {
    let mut interrupts = 0;
    loop {
        match signals.wait()? {
            Signal::SIGINT => {
                interrupts += 1;
                println!("SIGINT number {interrupts}");
            }
            Signal::SIGWINCH => {
                let size =
                    Command::new("stty").arg("size").stdin(File::open("/dev/tty")?).output()?;
                print!("SIGWINCH {}", String::from_utf8_lossy(&size.stdout));
            }
            signal => println!("{signal}"),
        }
    }
}
