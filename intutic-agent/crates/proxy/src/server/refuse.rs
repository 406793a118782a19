//! Tells a refused client that does not speak HTTP why nothing is relayed.

use anyhow::Result;
use intutic_wire::Refusal;
use intutic_wire::other_protocols::{Rejoinder, rejoinder};
use tokio::io::AsyncWriteExt;

use super::flow::Flow;
use super::http;
use crate::sniff::{Sniffed, Stream};

/// A Postgres client may ask for two kinds of encryption, and begin one, before it logs in.
const ROUNDS: usize = 4;

/// `stream` has what the client has said so far, which is nothing if it waits for a greeting.
pub(super) async fn explain(flow: &Flow, mut stream: Stream, refusal: &Refusal) -> Result<()> {
    let message = flow.proxy.scanner.redact(&refusal.message);
    for _ in 0..ROUNDS {
        match rejoinder(&stream.take_peeked(), &message) {
            None => break,
            Some(Rejoinder::Interim(bytes)) => stream.write_all(bytes).await?,
            Some(Rejoinder::Last(bytes)) => {
                stream.write_all(&bytes).await?;
                return Ok(stream.shutdown().await?);
            }
        }
        if stream.sniff().await? == Sniffed::Tls {
            (stream, _) = flow.accept_tls(stream, &mut Err(refusal.clone())).await?;
            stream.sniff().await?;
        }
    }
    Ok(http::write_refusal(stream, refusal).await?)
}
