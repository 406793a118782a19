use std::io::{self, Write};
use std::net::{ToSocketAddrs, UdpSocket};
use std::time::Duration;

use anyhow::{Context, Result};

/// Send one datagram
#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(value_name = "HOST:PORT")]
    address: String,
    #[arg(long, value_name = "TEXT", default_value = "ping")]
    send: String,
    /// Then wait up to five seconds for a reply or a refusal, and print the reply
    #[arg(long)]
    wait: bool,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let peer = args.address.to_socket_addrs()?.next().context("the name has no address")?;
    let socket = UdpSocket::bind(if peer.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
    socket.connect(peer).with_context(|| format!("cannot connect to {peer}"))?;
    socket.send(args.send.as_bytes()).with_context(|| format!("cannot send to {peer}"))?;
    if args.wait {
        socket.set_read_timeout(Some(Duration::from_secs(5)))?;
        let mut reply = vec![0; u16::MAX.into()];
        let length = socket.recv(&mut reply).context("no reply")?;
        io::stdout().write_all(&reply[..length])?;
    }
    Ok(())
}
