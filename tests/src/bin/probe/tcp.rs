use std::io::{self, Write};
use std::net::{Shutdown, TcpStream};
use std::path::PathBuf;
use std::{fs, thread};

use anyhow::{Context, Result};

/// Send bytes over TCP, and print the reply until the peer closes
#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(value_name = "HOST:PORT")]
    address: String,
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "send_file")]
    send: Option<String>,
    #[arg(long, value_name = "FILE")]
    send_file: Option<PathBuf>,
    /// Close the sending side once all is sent
    #[arg(long)]
    half_close: bool,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let bytes = match &args.send_file {
        Some(path) => fs::read(path).with_context(|| format!("cannot read {}", path.display()))?,
        None => args.send.unwrap_or_default().into_bytes(),
    };
    let stream = TcpStream::connect(&args.address);
    let stream = stream.with_context(|| format!("cannot connect to {}", args.address))?;
    // Both at once, or a peer that echoes would stall a long message.
    thread::scope(|scope| {
        let sending = scope.spawn(|| {
            (&stream).write_all(&bytes)?;
            if args.half_close { stream.shutdown(Shutdown::Write) } else { Ok(()) }
        });
        io::copy(&mut &stream, &mut io::stdout()).context("cannot read the reply")?;
        sending.join().expect("sending does not panic").context("cannot send")
    })
}
