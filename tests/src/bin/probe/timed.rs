use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::{Bytes, BytesMut};
use http::StatusCode;
use http_body_util::BodyExt;

use crate::client::{self, Client, Route};

/// What follows a body's last message.
const CLOSING: &[u8] = b"]}";

/// Hold conversations with the Messages API. Print the nanoseconds that they all took, and then
/// those of each request, from its first byte to its reply's last
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Each line is a request: a whole body, or a comma and the messages to add to the one before
    plan: PathBuf,
    /// Share the conversations among this many connections
    #[arg(long, default_value_t = 1)]
    at_once: usize,
    /// Open a connection for each request, as part of its time
    #[arg(long)]
    reconnect: bool,
    #[command(flatten)]
    route: Route,
}

pub(crate) async fn run(mut args: Args) -> Result<()> {
    let file = Bytes::from(fs::read(&args.plan)?);
    let lines = Vec::from_iter(file.split(|byte| *byte == b'\n').map(|line| file.slice_ref(line)));
    let conversations = Vec::from_iter(lines.chunk_by(|_, next| next.starts_with(b",")));
    args.route.resolve(&client::messages_url()).await?;
    let (args, mut shares) = (Arc::new(args), Vec::new());
    for first in 0..args.at_once {
        let share = conversations.iter().skip(first).step_by(args.at_once).flat_map(|own| *own);
        let client = Client::connect(&client::messages_url(), &args.route).await?;
        shares.push(converse(args.clone(), client, share.cloned().collect()));
    }
    let (started, mut times) = (Instant::now(), Vec::new());
    for share in Vec::from_iter(shares.into_iter().map(tokio::spawn)) {
        times.extend(share.await??);
    }
    let all = [started.elapsed()].into_iter().chain(times);
    print!("{}", String::from_iter(all.map(|time| format!("{}\n", time.as_nanos()))));
    Ok(())
}

async fn converse(args: Arc<Args>, mut client: Client, lines: Vec<Bytes>) -> Result<Vec<Duration>> {
    let (mut body, mut times) = (Bytes::new(), Vec::new());
    let key = std::env::var("ANTHROPIC_API_KEY").context("ANTHROPIC_API_KEY")?;
    for line in lines {
        body = if line.starts_with(b",") {
            // In place, since a copy would pad every path's time.
            let mut grown = BytesMut::from(body);
            grown.truncate(grown.len() - CLOSING.len());
            grown.extend([line, Bytes::from_static(CLOSING)]);
            grown.freeze()
        } else {
            line
        };
        let mut request = client::messages_request(body.clone())?;
        request.headers_mut().insert("x-api-key", key.parse()?);
        let started = Instant::now();
        if args.reconnect {
            client = Client::connect(&client::messages_url(), &args.route).await?;
        }
        let (head, reply) = client.send(request).await?.into_parts();
        let reply = reply.collect().await?.to_bytes();
        times.push(started.elapsed());
        ensure!(head.status == StatusCode::OK, "{}: {}", head.status, reply.escape_ascii());
    }
    Ok(times)
}
