use std::net::ToSocketAddrs;

use anyhow::{Context, Result};

/// Look a name up, and print its addresses, one to a line
#[derive(clap::Args)]
pub(crate) struct Args {
    name: String,
}

pub(crate) fn run(Args { name }: Args) -> Result<()> {
    let addresses = (name.as_str(), 0).to_socket_addrs();
    for address in addresses.with_context(|| format!("cannot resolve {name}"))? {
        println!("{}", address.ip());
    }
    Ok(())
}
