//! The socket of a live run, through which `intutic allow` adds a rule.
//!
//! It is an abstract socket, which no sandbox can see, and each end accepts only its own user.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, Result, anyhow, bail, ensure};
use intutic_egress::{Egress, Rule};
use intutic_evidence::event::Event;
use intutic_host::Journal;
use intutic_sandbox::{Caller, Channel};
use nix::unistd::geteuid;

/// How long to wait for the other end. A suspended run never answers.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) type Answer = Result<(), String>;

pub(crate) fn is_live(session: &str) -> bool {
    connect(session).is_ok()
}

pub(crate) fn connect(session: &str) -> Result<UnixStream> {
    checked(UnixStream::connect_addr(&address(session)?)?)
}

fn checked(stream: UnixStream) -> Result<UnixStream> {
    ensure!(Caller::of_peer(&stream)?.uid == geteuid(), "it is another user's");
    stream.set_read_timeout(Some(ANSWER_TIMEOUT))?;
    Ok(stream)
}

fn address(session: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("intutic-{session}-allow"))
}

/// Starts a thread that serves the socket until the process ends. `quotable` makes a rule safe to
/// write to the log. Once the log is sealed, no more rules are accepted.
pub(crate) fn serve(
    session: &str,
    egress: Arc<Egress>,
    journal: Arc<Journal>,
    quotable: fn(&str) -> String,
) -> io::Result<()> {
    let listener = UnixListener::bind_addr(&address(session)?)?;
    let add = move |text: &String| -> Result<()> {
        let rule = text.parse::<Rule>()?;
        if let Some(cause) = egress.managed().overrides(&rule) {
            bail!(cause);
        }
        if !egress.managed().admits(&rule).map_err(Error::msg)? {
            return Ok(());
        }
        journal.announce(&Event::Allowed {
            rule: quotable(text),
            uid: geteuid().as_raw(),
            once: false,
        })?;
        egress.allow(rule);
        Ok(())
    };
    let answer = move |stream: io::Result<UnixStream>| -> Result<()> {
        let channel = Channel::<Answer, Vec<String>>::new(checked(stream?)?);
        let rules = channel.receive()?.ok_or_else(|| anyhow!("it only looked"))?;
        Ok(channel.send(&rules.iter().try_for_each(&add).map_err(|error| error.to_string()))?)
    };
    let serve = move || listener.incoming().for_each(|stream| drop(answer(stream)));
    std::thread::Builder::new().name("allow".to_owned()).spawn(serve).map(drop)
}
