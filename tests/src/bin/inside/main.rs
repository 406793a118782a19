//! Does what a shell cannot, for the tests of the sandbox itself.

mod flows;
mod interactive;
mod launch;
mod system;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Inside {
    /// Open connections, and end each in one way
    Flows(flows::Args),
    /// Send a datagram from each of many sockets
    Datagrams { to: std::net::SocketAddr, count: u32 },
    /// Report typed lines and signals until told to exit
    Interactive,
    /// Run a command as another user, or on a lesser machine
    Launch(launch::Args),
    /// Print how the kernel answers each of a list of system calls
    Calls,
    /// Print whether each Unix socket takes a connection; @ starts an abstract name
    Unix { sockets: Vec<String> },
    /// Talk to servers of our own, over TCP, UDP and Unix sockets, here and in a nested namespace
    OwnServers,
    /// Listen at each address, and tell each client which one it has reached
    Serve { addresses: Vec<std::net::SocketAddr> },
}

fn main() -> Result<ExitCode> {
    match Inside::parse() {
        Inside::Flows(args) => flows::run(&args)?,
        Inside::Datagrams { to, count } => flows::datagrams(to, count)?,
        Inside::Interactive => return interactive::run(),
        Inside::Launch(args) => launch::run(args)?,
        Inside::Calls => system::calls(),
        Inside::Unix { sockets } => system::connect_unix(&sockets),
        Inside::OwnServers => system::own_servers()?,
        Inside::Serve { addresses } => system::serve(&addresses)?,
    }
    Ok(ExitCode::SUCCESS)
}
