//! Fetches SRV and TXT records from the host's name servers.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use intutic_common::DNS_PORT;
use intutic_wire::dns::{Inquiry, Question, RECORD_SECONDS, Reply, Resolution};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

use super::transport::{MAX_DATAGRAM_BYTES, framed, read_framed};

const RESOLVER_SETTINGS: &str = "/etc/resolv.conf";
/// As in the C library, only the first servers count, and each is tried twice.
const MAX_SERVERS: usize = 3;
const ATTEMPTS: usize = 2;
const SERVER_TIMEOUT: Duration = Duration::from_secs(2);
const FAILURE_LIFETIME: Duration = Duration::from_secs(1);

/// An answer and when it expires. It is locked while it is fetched, so that one query serves all
/// who wait for it.
type Entry = tokio::sync::Mutex<Option<(Resolution, Instant)>>;

/// The questions come from the rules, so there are few of them.
#[derive(Default)]
pub(super) struct Records(Mutex<HashMap<Question, Arc<Entry>>>);

impl Records {
    pub(super) async fn get(&self, question: &Question) -> Resolution {
        let entry = {
            let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            entries.entry(question.clone()).or_default().clone()
        };
        let mut entry = entry.lock().await;
        if let Some((resolution, expiry)) = &*entry
            && Instant::now() < *expiry
        {
            return resolution.clone();
        }
        let (resolution, lifetime) = match fetch(question).await {
            Some(resolution) => (resolution, Duration::from_secs(RECORD_SECONDS.into())),
            None => (Resolution::Failed, FAILURE_LIFETIME),
        };
        *entry = Some((resolution.clone(), Instant::now() + lifetime));
        resolution
    }
}

async fn fetch(question: &Question) -> Option<Resolution> {
    // The file is read each time, since joining another network changes it.
    let settings = std::fs::read(RESOLVER_SETTINGS).unwrap_or_default();
    for server in name_servers(&String::from_utf8_lossy(&settings)).repeat(ATTEMPTS) {
        let (inquiry, server) = (question.inquiry()?, SocketAddr::new(server, DNS_PORT));
        match timeout(SERVER_TIMEOUT, ask(server, &inquiry)).await {
            Ok(Ok(Resolution::Failed) | Err(_)) | Err(_) => {}
            Ok(Ok(resolution)) => return Some(resolution),
        }
    }
    None
}

fn name_servers(settings: &str) -> Vec<IpAddr> {
    let named = settings.lines().filter_map(|line| {
        line.strip_prefix("nameserver")?.split_whitespace().next()?.parse().ok()
    });
    let servers = Vec::from_iter(named.take(MAX_SERVERS));
    if servers.is_empty() { vec![Ipv4Addr::LOCALHOST.into()] } else { servers }
}

async fn ask(server: SocketAddr, inquiry: &Inquiry) -> io::Result<Resolution> {
    let any: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;
    socket.send(&inquiry.bytes).await?;
    let mut reply = vec![0; MAX_DATAGRAM_BYTES];
    loop {
        let length = socket.recv(&mut reply).await?;
        match inquiry.read_reply(&reply[..length]) {
            Some(Reply::Complete(resolution)) => return Ok(resolution),
            Some(Reply::Truncated) => break,
            None => {}
        }
    }
    let mut stream = TcpStream::connect(server).await?;
    stream.write_all(&framed(&inquiry.bytes)).await?;
    match read_framed(&mut stream).await?.and_then(|reply| inquiry.read_reply(&reply)) {
        Some(Reply::Complete(resolution)) => Ok(resolution),
        _ => Ok(Resolution::Failed),
    }
}
