//! Accepts what eBPF steers here, and serves each connection that the kernel has on record.

mod asking;
mod flow;
mod http;
mod publish;
mod refuse;
mod relay;
mod socket;
mod ssh_agent;

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use intutic_dlp::Scanner;
use intutic_egress::Egress;
use intutic_host::Journal;
use rustls::ClientConfig;
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Semaphore, watch};

pub use self::publish::Published;
pub use self::ssh_agent::{SigningKey, SshAgent};
use crate::dns::{self, Resolver};
use crate::limits::Limits;
use crate::pipeline::Pipeline;
use crate::tls::Authority;
use crate::upstream::{Chain, Dialer, Pool};
use crate::witness::{Witness, with_retries};

const MAX_WORKERS: usize = 4;
/// How many connections over the limit can be sent an explanation at once. The rest are reset.
const TOLD_OF_LIMIT: usize = 64;
/// After a peak of this many flows at once, their freed memory is returned to the kernel.
const BURST: usize = 256;
/// The pause after a failed `accept`, which usually means that no file descriptor is free.
const ACCEPT_RETRY: Duration = Duration::from_millis(20);

/// How long the agent's last bytes have to be delivered after it exits.
const DELIVERY_GRACE: Duration = Duration::from_secs(1);
/// How long the kernel then has to close the sockets that were reset.
const CLOSING_GRACE: Duration = Duration::from_secs(5);

pub struct Parts {
    pub egress: Arc<Egress>,
    pub chain: Chain,
    pub published: Vec<Published>,
    pub ssh_agent: Option<SshAgent>,
    pub pipeline: Pipeline,
    pub authority: Authority,
    pub upstream_tls: Arc<ClientConfig>,
    pub journal: Arc<Journal>,
    pub scanner: Arc<Scanner>,
    pub limits: Limits,
}

/// The sockets that the supervisor made in the sandbox's namespace, and the kernel's records.
pub struct Inlets {
    pub listener: std::net::TcpListener,
    pub dns: std::net::UdpSocket,
    pub witness: Arc<dyn Witness>,
    pub sockets: Arc<dyn InnerSockets>,
    pub ssh_agent: Option<std::os::unix::net::UnixListener>,
}

/// Makes unconnected TCP sockets in the sandbox's network, which reach the agent's own servers.
pub trait InnerSockets: Send + Sync {
    /// This may block.
    fn open(&self, is_v6: bool) -> std::io::Result<OwnedFd>;
}

struct Proxy {
    egress: Arc<Egress>,
    pipeline: Pipeline,
    authority: Authority,
    resolver: Arc<Resolver>,
    witness: Arc<dyn Witness>,
    pool: Pool,
    dialer: Arc<Dialer>,
    journal: Arc<Journal>,
    scanner: Arc<Scanner>,
    limits: Limits,
    slots: Semaphore,
    spare_slots: Semaphore,
    /// The most flows at once since the heap was last trimmed.
    peak: AtomicUsize,
    /// Setting this to true tells every flow to end. Each flow holds a receiver, so it also counts
    /// them.
    stop: watch::Sender<bool>,
}

pub struct Running {
    proxy: Arc<Proxy>,
    runtime: Runtime,
}

pub fn start(parts: Parts, inlets: Inlets) -> Result<Running> {
    let Parts { egress, pipeline, authority, upstream_tls, journal, scanner, limits, .. } = parts;
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
    let runtime = Builder::new_multi_thread().worker_threads(workers).enable_all().build()?;
    let _context = runtime.enter();
    inlets.listener.set_nonblocking(true)?;
    inlets.dns.set_nonblocking(true)?;
    let listener = TcpListener::from_std(inlets.listener)?;
    let dns_socket = UdpSocket::from_std(inlets.dns)?;

    let dialer = Arc::new(Dialer::new(egress.clone(), upstream_tls, parts.chain));
    let proxy = Arc::new(Proxy {
        resolver: Arc::new(Resolver::new(egress.clone(), scanner.clone(), journal.clone())),
        witness: inlets.witness,
        pool: Pool::new(dialer.clone()),
        slots: Semaphore::new(limits.connections),
        spare_slots: Semaphore::new(TOLD_OF_LIMIT),
        peak: AtomicUsize::new(0),
        stop: watch::Sender::new(false),
        egress,
        pipeline,
        authority,
        dialer,
        journal,
        scanner,
        limits,
    });

    runtime.spawn(accept(proxy.clone(), listener));
    let shared = proxy.clone();
    runtime.spawn(async move {
        dns::serve_datagrams(&shared.resolver, dns_socket, &*shared.witness).await
    });
    let shared = proxy.clone();
    runtime.spawn(async move { shared.pool.expire_idle().await });
    for published in parts.published {
        runtime.spawn(published.serve(proxy.clone(), inlets.sockets.clone()));
    }
    if let Some((relay, listener)) = parts.ssh_agent.zip(inlets.ssh_agent) {
        runtime.spawn(relay.serve(proxy.clone(), listener));
    }
    Ok(Running { proxy, runtime })
}

impl Proxy {
    fn note_flow_end(&self) {
        let flows = self.stop.receiver_count();
        let peak = self.peak.fetch_max(flows, Ordering::Relaxed);
        if peak >= BURST && flows <= peak / 8 {
            self.peak.store(flows, Ordering::Relaxed);
            self.pipeline.trim_heap();
        }
    }
}

impl Running {
    /// What the user should be told once the agent has released the terminal.
    pub fn remarks(&self) -> Vec<String> {
        self.proxy.resolver.remarks()
    }

    /// Ends every flow once the sandbox is empty, and returns when the kernel's and the proxy's
    /// records are complete. A flow that is still open at the deadline shows as a difference
    /// between them.
    pub fn drain(self) {
        self.settle_within(DELIVERY_GRACE);
        self.proxy.stop.send_replace(true);
        self.settle_within(CLOSING_GRACE);
        // Dropping the tasks ends the exchanges that they were in.
        self.runtime.shutdown_timeout(DELIVERY_GRACE);
        self.proxy.pipeline.drain();
    }

    /// Ends every flow at once. The exchanges that were open are still settled and logged.
    pub fn abort(self) {
        drop(self.runtime);
        self.proxy.pipeline.drain();
    }

    fn settle_within(&self, time: Duration) {
        let deadline = Instant::now() + time;
        while !(self.proxy.witness.is_settled() && self.proxy.stop.receiver_count() == 0)
            && Instant::now() < deadline
        {
            std::thread::sleep(Duration::from_micros(500));
        }
    }
}

async fn accept(proxy: Arc<Proxy>, listener: TcpListener) {
    loop {
        match listener.accept().await {
            Ok((stream, source)) => admit(&proxy, stream, canonical(source)).await,
            Err(_) => tokio::time::sleep(ACCEPT_RETRY).await,
        }
    }
}

/// Admits one connection at a time, because those with the same four-tuple are matched to the
/// kernel's records by their order.
async fn admit(proxy: &Arc<Proxy>, stream: TcpStream, source: SocketAddr) {
    let stop = proxy.stop.subscribe();
    // Steering leaves the packet as it was, so our end has the address that the agent dialled.
    let Ok(destination) = stream.local_addr().map(canonical) else { return };
    let is_alive = || stream.peer_addr().is_ok();
    match with_retries(|| proxy.witness.claim((source, destination), &is_alive)).await {
        Some(opened) => {
            tokio::spawn(flow::serve(proxy.clone(), stream, opened, source, stop));
        }
        None => proxy.journal.record_hole(format!(
            "a connection to {destination} had no record from the kernel, and was refused"
        )),
    }
}

fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}
