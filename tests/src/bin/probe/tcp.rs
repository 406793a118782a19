use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::client;

/// Send bytes over TCP, and print the reply until the peer closes
#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(value_name = "HOST:PORT")]
    address: String,
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "send_file")]
    send: Option<String>,
    #[arg(long, value_name = "FILE")]
    send_file: Option<PathBuf>,
    /// Send this too, but only once a line has come back
    #[arg(long, value_name = "TEXT")]
    then: Option<String>,
    /// Close the sending side once all is sent
    #[arg(long)]
    half_close: bool,
    /// Do it all inside TLS, with no ALPN
    #[arg(long)]
    tls: bool,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let bytes = match &args.send_file {
        Some(path) => fs::read(path).with_context(|| format!("cannot read {}", path.display()))?,
        None => args.send.clone().unwrap_or_default().into_bytes(),
    };
    let stream = TcpStream::connect(&args.address).await;
    let stream = stream.with_context(|| format!("cannot connect to {}", args.address))?;
    if !args.tls {
        return converse(stream, &bytes, &args).await;
    }
    let (host, _) = args.address.rsplit_once(':').context("the address has no port")?;
    converse(client::start_tls(stream, host, Vec::new()).await?, &bytes, &args).await
}

async fn converse(stream: impl AsyncRead + AsyncWrite, first: &[u8], args: &Args) -> Result<()> {
    let (from, mut to) = tokio::io::split(stream);
    let (mut from, mut rest) = (BufReader::new(from), first);
    if let Some(then) = &args.then {
        to.write_all(first).await?;
        let mut line = Vec::new();
        from.read_until(b'\n', &mut line).await.context("cannot read the reply")?;
        io::stdout().write_all(&line)?;
        rest = then.as_bytes();
    }
    let send = async {
        to.write_all(rest).await?;
        if args.half_close { to.shutdown().await } else { to.flush().await }
    };
    let print = async {
        let mut buffer = [0; 8192];
        while let length @ 1.. = from.read(&mut buffer).await? {
            io::stdout().write_all(&buffer[..length])?;
        }
        io::Result::Ok(())
    };
    // Both at once, or a peer that echoes would stall a long message.
    let (sent, printed) = tokio::join!(send, print);
    printed.context("cannot read the reply")?;
    sent.context("cannot send")
}
