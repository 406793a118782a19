//! The network's only name server.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::rdata::{SRV, TXT};
use hickory_proto::rr::{Name, RData, Record};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::runtime::Runtime;

use crate::recorder::Shared;

/// Answers on UDP and TCP for the names it has been given, and records every query.
pub struct Resolver {
    address: SocketAddr,
    zone: Shared<Zone>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    /// In lower case, without the final dot. Empty for a message that could not be read.
    pub name: String,
    /// `A`, `AAAA`, `TXT` and so on.
    pub kind: String,
    pub over_tcp: bool,
}

#[derive(Clone, Default)]
struct Zone {
    names: HashMap<String, Vec<RData>>,
    queries: Vec<Query>,
}

impl Resolver {
    pub(crate) fn start(runtime: &Runtime, address: IpAddr) -> Self {
        let _inside = runtime.enter();
        let address = SocketAddr::new(address, 53);
        let zone = Shared::default();
        runtime.spawn(serve_udp(zone.bind(address), zone.clone()));
        runtime.spawn(serve_tcp(zone.listen(address), zone.clone()));
        Self { address, zone }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Sets or changes the answer for `name`. A test host registers its own.
    pub fn register(&self, name: &str, addresses: &[IpAddr]) {
        let records = addresses.iter().copied().map(RData::from).collect();
        self.zone.lock().names.insert(name.to_ascii_lowercase(), records);
    }

    pub fn add_service(&self, name: &str, target: &str, port: u16) {
        let target = Name::from_ascii(format!("{target}.")).expect("a host name");
        self.add(name, RData::SRV(SRV::new(0, 0, port, target)));
    }

    pub fn add_text(&self, name: &str, text: &str) {
        self.add(
            name,
            RData::TXT(TXT::try_new([text.as_bytes()].into_iter()).expect("a short text")),
        );
    }

    fn add(&self, name: &str, record: RData) {
        self.zone.lock().names.entry(name.to_ascii_lowercase()).or_default().push(record);
    }

    pub fn queries(&self) -> Vec<Query> {
        self.zone.settled().queries
    }

    /// Whether any query so far had `text` in its name.
    pub fn was_asked_about(&self, text: &str) -> bool {
        self.queries().iter().any(|query| query.name.contains(&text.to_ascii_lowercase()))
    }
}

async fn serve_udp(socket: UdpSocket, zone: Shared<Zone>) {
    loop {
        let (reply, peer) =
            zone.receive(&socket, |zone, query, peer| (zone.answer(query, false), peer)).await;
        if let Some(reply) = reply {
            socket.send_to(&reply, peer).await.expect("a reply over loopback");
        }
    }
}

async fn serve_tcp(listener: TcpListener, zone: Shared<Zone>) {
    loop {
        let (stream, ()) = zone.accept(&listener, |_, _| ()).await;
        tokio::spawn(serve_stream(stream, zone.clone()));
    }
}

async fn serve_stream(mut stream: TcpStream, zone: Shared<Zone>) -> io::Result<()> {
    loop {
        let mut query = vec![0; stream.read_u16().await?.into()];
        stream.read_exact(&mut query).await?;
        let Some(reply) = zone.lock().answer(&query, true) else { return Ok(()) };
        stream.write_u16(reply.len() as u16).await?;
        stream.write_all(&reply).await?;
    }
}

impl Zone {
    fn answer(&mut self, message: &[u8], over_tcp: bool) -> Option<Vec<u8>> {
        let Ok(request) = Message::from_vec(message) else {
            self.queries.push(Query { name: String::new(), kind: String::new(), over_tcp });
            return None;
        };
        let mut reply = Message::response(request.metadata.id, request.metadata.op_code);
        reply.metadata.recursion_desired = request.metadata.recursion_desired;
        reply.metadata.recursion_available = true;
        for query in request.queries {
            let name = query.name.to_ascii().trim_end_matches('.').to_ascii_lowercase();
            match self.names.get(&name) {
                Some(records) => reply.answers.extend(
                    records
                        .iter()
                        .map(|data| Record::from_rdata(query.name.clone(), 0, data.clone()))
                        .filter(|record| record.record_type() == query.query_type),
                ),
                None => reply.metadata.response_code = ResponseCode::NXDomain,
            }
            self.queries.push(Query { name, kind: query.query_type.to_string(), over_tcp });
            reply.add_query(query);
        }
        let whole = reply.to_vec().ok()?;
        if over_tcp || whole.len() <= 512 { Some(whole) } else { reply.truncate().to_vec().ok() }
    }
}
