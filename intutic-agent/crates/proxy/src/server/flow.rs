//! One connection: its name, its egress rule, its TLS, and then HTTP or a relay.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use intutic_common::{DNS_PORT, OWN_V4, OWN_V6};
use intutic_egress::{Grant, Host};
use intutic_evidence::event::{self, Distrust, Event, Handling, Process};
use intutic_wire::Refusal;
use rustls::server::Acceptor;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_rustls::LazyConfigAcceptor;

use super::asking::Provisional;
use super::socket::AgentSocket;
use super::{Proxy, http, refuse, relay};
use crate::dns;
use crate::pipeline::{Origin, Sender, loggable};
use crate::sniff::{Sniffed, Stream};
use crate::tls::{H2, HTTP_1_1};
use crate::upstream::Transport;
use crate::witness::Opened;

/// How long a denied client has to send a request that we can answer with the reason. A client that
/// waits for the server to speak first gets the end of the stream instead.
const DENIED_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Flow {
    pub(super) proxy: Arc<Proxy>,
    pub(super) id: u64,
    pub(super) sender: Arc<Sender>,
    pub(super) host: Host,
    pub(super) port: u16,
    pub(super) socket: AgentSocket,
    /// Unset for a flow that is inspected.
    handling: OnceLock<Handling>,
    may_be_silent: AtomicBool,
    pub(super) provisional: OnceLock<Provisional>,
}

/// A refused connection is still served TLS and HTTP, so that the client can be told why.
pub(super) type Admission = Result<Grant, Refusal>;

pub(super) async fn serve(
    proxy: Arc<Proxy>,
    stream: TcpStream,
    Opened { flow: id, process, image, destination }: Opened,
    source: SocketAddr,
    mut stop: watch::Receiver<bool>,
) {
    let mut socket = AgentSocket::new(stream);
    let flow = Arc::new(Flow {
        host: host_at(&proxy, destination),
        port: destination.port(),
        sender: Arc::new(Sender::new(process, image, (source, destination))),
        socket: socket.clone(),
        handling: OnceLock::new(),
        may_be_silent: AtomicBool::new(false),
        provisional: OnceLock::new(),
        proxy,
        id,
    });

    let conversation = async {
        let outcome = flow.converse().await;
        if outcome.as_ref().is_err_and(|error| error.is::<Cut>()) {
            socket.abort();
        } else {
            socket.close().await;
        }
        outcome
    };
    let outcome = tokio::select! {
        outcome = conversation => outcome,
        _ = stop.wait_for(|stop| *stop) => Ok(()),
    };
    // A reset closes the agent's socket at once, even one that still has bytes to send.
    if *stop.borrow() {
        socket.abort();
    }

    if flow.handling.get().is_none() {
        flow.deny_if_undecided();
    }
    let (read, written) = socket.counts();
    flow.proxy.journal.record(&Event::Flow(event::Flow {
        flow: id,
        source,
        destination,
        host: flow.host.to_string(),
        handling: flow.handling.get().copied().unwrap_or(Handling::Inspected),
        read,
        written,
        read_to_end: socket.has_read_to_end(),
        error: outcome
            .err()
            .map(|error| flow.proxy.scanner.scrub(&format!("{error:#}")).into_owned()),
    }));
    flow.proxy.note_flow_end();
}

/// The sandbox's own addresses are steered only for DNS and for host ports.
fn host_at(proxy: &Proxy, destination: SocketAddr) -> Host {
    let address = destination.ip();
    let is_own = address.is_loopback() || address == OWN_V4 || address == OWN_V6;
    match is_own && destination.port() != DNS_PORT {
        true => Host::localhost(),
        false => proxy.resolver.names.host_at(address),
    }
}

/// Marks an error after which the agent must see a reset, and not an orderly end.
#[derive(Debug, thiserror::Error)]
#[error("the connection was cut")]
pub(super) struct Cut;

impl Flow {
    async fn converse(self: &Arc<Self>) -> Result<()> {
        let proxy = &self.proxy;
        let Ok(_slot) = proxy.slots.try_acquire() else {
            let refusal = self.deny(too_many_connections(proxy.limits.connections));
            let _spare_slot = proxy.spare_slots.try_acquire().map_err(|_| Cut)?;
            return self.explain(refusal).await;
        };
        if self.port == DNS_PORT {
            let _ = self.handling.set(Handling::Dns);
            let served =
                dns::serve_stream(&proxy.resolver, self.socket.clone(), &self.sender.process);
            return self.unless_idle(async { Ok(served.await?) }).await;
        }
        let grant = self.admit().await.and_then(|grant| {
            // A relayed connection has no requests to refuse, so check for `intutic kill` here.
            let unread = grant.raw_rule().or(grant.passthrough_rule());
            unread.map_or(Ok(()), |_| proxy.pipeline.refuse_if_killed()).map(|()| grant)
        });
        match grant {
            Ok(grant) => tokio::select! {
                outcome = self.unless_idle(self.talk(Ok(grant))) => outcome,
                () = async { self.denied_at_last().await; sleep(DENIED_TIMEOUT).await } => Ok(()),
            },
            Err(refusal) => self.explain(self.deny(refusal)).await,
        }
    }

    async fn explain(self: &Arc<Self>, refusal: Refusal) -> Result<()> {
        timeout(DENIED_TIMEOUT, self.talk(Err(refusal))).await.unwrap_or(Ok(()))
    }

    pub(super) fn origin(&self) -> Origin<'_> {
        Origin { flow: self.id, sender: &self.sender, host: &self.host, port: self.port }
    }

    /// Refuses a connection that would have been relayed.
    pub(super) async fn refuse_relay(&self, client: Stream, refusal: Refusal) -> Result<()> {
        let refusal = self.deny(refusal);
        timeout(DENIED_TIMEOUT, refuse::explain(self, client, &refusal)).await.unwrap_or(Ok(()))
    }

    /// Ends `work` if the connection is idle. The limit is longer than a request's own idle limit,
    /// so that the request's more helpful error comes first.
    async fn unless_idle(&self, work: impl Future<Output = Result<()>>) -> Result<()> {
        let idle = async {
            self.socket.idle_for(self.proxy.limits.idle * 3 / 2).await;
            if self.may_be_silent.load(Ordering::Relaxed) {
                std::future::pending().await
            }
        };
        tokio::select! {
            outcome = work => outcome,
            () = idle => Err(anyhow!("it was idle for longer than limits.idle_seconds")),
        }
    }

    async fn talk(self: &Arc<Self>, mut admission: Admission) -> Result<()> {
        let (mut stream, mut transport) = (Stream::new(self.socket.clone()), Transport::Plain);
        loop {
            let (sniffed, upstream) = match &admission {
                // An h2 server also speaks first, which must not get a slow HTTP client relayed
                // unread.
                Ok(grant) if grant.raw_rule().is_some() && !transport.is_for_http() => {
                    relay::listen_to_both(self, grant, &mut stream, &transport).await?
                }
                _ => (stream.sniff().await?, None),
            };
            match (sniffed, &transport) {
                (Sniffed::Nothing, _) => return Ok(()),
                (Sniffed::Tls, Transport::Plain) => {
                    if let Ok(grant) = &admission
                        && let Some(rule) = grant.passthrough_rule()
                        && names_its_host(&mut stream, grant).await?
                    {
                        return relay::relay(self, (grant, rule), stream, upstream, &transport)
                            .await;
                    }
                    (stream, transport) = self.accept_tls(stream, &mut admission).await?;
                }
                (Sniffed::Http1 | Sniffed::Http2, _) => {
                    return http::serve(self.clone(), admission, stream, sniffed, &transport).await;
                }
                (Sniffed::Other | Sniffed::Tls, _) => {
                    let refusal = match admission {
                        Ok(grant) => match grant.raw_rule() {
                            Some(rule) => {
                                return relay::relay(
                                    self,
                                    (&grant, rule),
                                    stream,
                                    upstream,
                                    &transport,
                                )
                                .await;
                            }
                            None => self.deny(grant.not_http()),
                        },
                        Err(refusal) => refusal,
                    };
                    return refuse::explain(self, stream, &refusal).await;
                }
            }
        }
    }

    pub(super) async fn accept_tls(
        &self,
        stream: Stream,
        admission: &mut Admission,
    ) -> Result<(Stream, Transport)> {
        let handshake = LazyConfigAcceptor::new(Acceptor::default(), stream)
            .await
            .context("the client's TLS hello is malformed")?;
        let hello = handshake.client_hello();
        if let (Ok(grant), Some(name)) = (&admission, hello.server_name())
            && let Err(refusal) = grant.check_name("SNI", name)
        {
            *admission = Err(self.deny(refusal));
        }
        // The certificate is for the name that the client will check, even one that is refused.
        let named = hello.server_name().and_then(Host::parse);

        // HTTP is chosen whenever it is offered. Another protocol may be one to relay.
        let offered: Vec<_> = hello.alpn().into_iter().flatten().map(<[u8]>::to_vec).collect();
        let protocols = [H2, HTTP_1_1].map(<[u8]>::to_vec).into_iter().chain(offered).collect();
        let config =
            self.proxy.authority.server_config(named.as_ref().unwrap_or(&self.host), protocols)?;
        let stream = handshake.into_stream(Arc::new(config)).await;
        if admission.is_ok() && stream.as_ref().is_err_and(is_of_distrust) {
            self.note_distrust();
        }
        let stream = stream.context(
            "the client broke off the TLS handshake, as one does that does not trust the run's CA",
        )?;
        let protocols =
            stream.get_ref().1.alpn_protocol().map(<[u8]>::to_vec).into_iter().collect();
        Ok((Stream::new(stream), Transport::Tls { protocols }))
    }

    fn note_distrust(&self) {
        let Process { name, executable, .. } = &self.sender.process;
        let file = executable.as_ref().and_then(|path| path.rsplit('/').next());
        self.proxy.journal.record(&Event::CertificateRefused(Distrust {
            program: file.unwrap_or(name).to_owned(),
            host: self.host.to_string(),
            port: self.port,
        }));
    }

    /// Records that nothing of this flow will be forwarded.
    pub(super) fn deny(&self, refusal: Refusal) -> Refusal {
        let _ = self.handling.set(Handling::Denied);
        self.proxy.journal.record(&Event::Denied {
            flow: self.id,
            process: self.sender.process.clone(),
            host: self.host.to_string(),
            port: self.port,
            refusal: loggable(&refusal, &self.proxy.scanner),
        });
        self.proxy.pipeline.tell_model(&self.origin(), &refusal);
        refusal
    }

    /// Lifts the idle limit, because an SSH session or a WebSocket may be silent for a long time.
    pub(super) fn allow_silence(&self) {
        self.may_be_silent.store(true, Ordering::Relaxed);
    }

    /// Logs the relay. This must succeed before any byte is relayed unread.
    pub(super) fn announce_relay(&self, rule: &str) -> Result<()> {
        let _ = self.handling.set(Handling::Unread);
        self.allow_silence();
        Ok(self.proxy.journal.announce(&Event::Relay(event::Relay {
            flow: self.id,
            process: self.sender.process.clone(),
            host: self.host.to_string(),
            port: self.port,
            rule: rule.to_owned(),
        }))?)
    }
}

async fn names_its_host(stream: &mut Stream, grant: &Grant) -> Result<bool> {
    let name = stream.server_name().await.context("the client's TLS hello is malformed")?;
    Ok(name.is_none_or(|name| grant.check_name("SNI", &name).is_ok()))
}

/// Whether a failed handshake may mean that the client distrusts our CA. Clients show that with an
/// alert, with an unencrypted alert, or by disconnecting.
fn is_of_distrust(error: &std::io::Error) -> bool {
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
    !matches!(
        cause,
        Some(rustls::Error::PeerIncompatible(_) | rustls::Error::NoApplicationProtocol)
    )
}

fn too_many_connections(limit: usize) -> Refusal {
    let message = format!(
        "intutic refused this (limits.connections): the sandbox has {limit} connections open; \
         close some, or raise the limit in a --policy file"
    );
    Refusal::new(503, "too_many_connections", "limits.connections", message)
}
