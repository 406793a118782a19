use std::io::{Read, Write};
use std::net::{IpAddr, TcpStream, UdpSocket};
use std::time::Duration;

use anyhow::{Context, Result};
use hickory_proto::op::{Message, MessageType, OpCode, Query};
use hickory_proto::rr::{Name, RecordType};

/// Ask one server for a name's records, and print the response code and the answers
#[derive(clap::Args)]
pub(crate) struct Args {
    server: IpAddr,
    name: String,
    #[arg(long, default_value = "A")]
    kind: RecordType,
    #[arg(long)]
    tcp: bool,
    /// Send only the first bytes of the query
    #[arg(long, value_name = "BYTES")]
    cut: Option<usize>,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let mut query = Message::new(7, MessageType::Query, OpCode::Query);
    query.add_query(Query::query(Name::from_ascii(&args.name)?, args.kind));
    let mut query = query.to_vec()?;
    query.truncate(args.cut.unwrap_or(usize::MAX));

    let mut reply = vec![0; u16::MAX.into()];
    if args.tcp {
        let mut stream = TcpStream::connect((args.server, 53))?;
        stream.write_all(&[&(query.len() as u16).to_be_bytes(), &query[..]].concat())?;
        let mut length = [0; 2];
        stream.read_exact(&mut length).context("no reply")?;
        reply.truncate(u16::from_be_bytes(length).into());
        stream.read_exact(&mut reply)?;
    } else {
        let socket = UdpSocket::bind(if args.server.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
        socket.connect((args.server, 53))?;
        socket.set_read_timeout(Some(Duration::from_secs(30)))?;
        socket.send(&query)?;
        let length = socket.recv(&mut reply).context("no reply")?;
        reply.truncate(length);
    }
    let reply = Message::from_vec(&reply)?;
    println!("{:?}", reply.metadata.response_code);
    if reply.metadata.truncation {
        println!("truncated");
    }
    for answer in &reply.answers {
        println!("{}", answer.data);
    }
    Ok(())
}
