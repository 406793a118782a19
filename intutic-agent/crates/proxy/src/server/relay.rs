//! Traffic that is not HTTP, relayed unread under a rule that names its port.

use std::time::Duration;

use anyhow::{Context, Result};
use intutic_egress::Grant;
use intutic_policy::judge::Traffic;
use tokio::io::{AsyncWriteExt, copy_bidirectional_with_sizes};
use tokio::time::timeout;

use super::flow::{Cut, Flow};
use crate::sniff::{Sniffed, Stream};
use crate::upstream::{Connection, Transport, UpstreamError};

/// A client that is silent for this long may be waiting for the server's greeting. One that pauses
/// this long before finishing a request line is not speaking HTTP.
const SILENCE_TIMEOUT: Duration = Duration::from_millis(250);
const BUFFER_BYTES: usize = 32 << 10;

/// Detects the client's protocol. If the client is silent, the server may speak first, as in SMTP.
/// So this then connects to the server, listens to it too, and returns that connection unused. It
/// does not connect for a process whose actions have yet to be judged.
pub(super) async fn listen_to_both(
    flow: &Flow,
    grant: &Grant,
    client: &mut Stream,
    transport: &Transport,
) -> Result<(Sniffed, Option<Connection>)> {
    let mut upstream = None;
    loop {
        let has_closed = match timeout(SILENCE_TIMEOUT, client.sniff()).await {
            Ok(Ok(Sniffed::Nothing)) if !flow.sender.awaits_verdict() => true,
            Ok(sniffed) => return Ok((sniffed?, upstream)),
            Err(_) if client.has_spoken() || flow.sender.awaits_verdict() => {
                return Ok((Sniffed::Other, upstream));
            }
            Err(_) => false,
        };
        let server = match &mut upstream {
            Some(server) => server,
            None => upstream.insert(dial(flow, grant, transport).await?),
        };
        if has_closed {
            server.stream.shutdown().await?;
        }
        // The greeting may have arrived together with an upstream proxy's answer to `CONNECT`.
        if server.stream.has_spoken() {
            return Ok((Sniffed::Other, upstream));
        }
        tokio::select! {
            greeted = server.stream.peek_more() => {
                return Ok((if greeted.context(Cut)? { Sniffed::Other } else { Sniffed::Nothing }, upstream));
            }
            peeked = client.peek_more(), if !has_closed => drop(peeked?),
        }
    }
}

pub(super) async fn relay(
    flow: &Flow,
    (grant, rule): (&Grant, &str),
    mut client: Stream,
    upstream: Option<Connection>,
    transport: &Transport,
) -> Result<()> {
    if let Err(refusal) = flow.proxy.pipeline.clear_unread(&flow.origin()) {
        return flow.refuse_relay(client, refusal).await;
    }
    if let Err(refusal) = flow.proxy.pipeline.clear_process(&flow.origin(), Traffic::Unread).await {
        return flow.refuse_relay(client, refusal).await;
    }
    let mut server = match upstream {
        Some(server) => server,
        None => dial(flow, grant, transport).await?,
    };
    flow.announce_relay(rule)?;
    copy_bidirectional_with_sizes(&mut client, &mut server.stream, BUFFER_BYTES, BUFFER_BYTES)
        .await
        .context(Cut)?;
    Ok(())
}

async fn dial(flow: &Flow, grant: &Grant, transport: &Transport) -> Result<Connection> {
    let dialled = flow.proxy.dialer.dial(grant, transport).await;
    if let Err(UpstreamError::Refused(refusal)) = &dialled {
        flow.deny(refusal.clone());
    }
    dialled.context(Cut)
}
