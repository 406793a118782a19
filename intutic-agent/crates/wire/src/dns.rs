//! DNS messages: answers to the sandbox's queries, and our own queries for SRV and TXT records.

use std::net::{Ipv4Addr, Ipv6Addr};

use hickory_proto::op::{Message, MessageType, Metadata, OpCode, Query, ResponseCode};
use hickory_proto::rr::{Name, RData, Record, RecordType};

/// The lifetime of an address is long, since a name keeps its address for the whole run.
const ADDRESS_SECONDS: u32 = 3600;
/// The lifetime of records that came from a real name server.
pub const RECORD_SECONDS: u32 = 60;
const HEADER_BYTES: usize = 12;
const RESPONSE_BIT: u8 = 0x80;
/// The longest datagram that every client takes.
const MAX_DATAGRAM_BYTES: usize = 512;

#[derive(Clone)]
pub enum Resolution {
    Addresses(Option<Ipv4Addr>, Option<Ipv6Addr>),
    Records(Vec<RData>),
    NoSuchName,
    Failed,
}

/// A question that only a real name server can answer.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Question {
    /// In lower case, with no final dot.
    pub name: String,
    kind: RecordType,
}

/// Our own query for a [`Question`]. It has nothing else of the query that the question came from.
pub struct Inquiry {
    query: Message,
    pub bytes: Vec<u8>,
}

pub enum Reply {
    Complete(Resolution),
    /// The query must be sent again over TCP.
    Truncated,
}

impl Question {
    /// Returns the question of a query for SRV or TXT records.
    pub fn of(query: &[u8]) -> Option<Self> {
        let query = Message::from_vec(query).ok()?;
        let [question] = &query.queries[..] else { return None };
        let (name, kind) = (name_of(question).to_ascii_lowercase(), question.query_type);
        matches!(kind, RecordType::SRV | RecordType::TXT).then_some(Self { name, kind })
    }

    pub fn is_for_service(&self) -> bool {
        self.kind == RecordType::SRV
    }

    pub fn inquiry(&self) -> Option<Inquiry> {
        let mut query = Message::query();
        query.metadata.recursion_desired = true;
        query.add_query(Query::query(Name::from_ascii(format!("{}.", self.name)).ok()?, self.kind));
        Some(Inquiry { bytes: query.to_vec().ok()?, query })
    }
}

impl Inquiry {
    /// Returns `None` for bytes that are not a reply to this query.
    pub fn read_reply(&self, reply: &[u8]) -> Option<Reply> {
        let Message { metadata, queries, answers, .. } = Message::from_vec(reply).ok()?;
        let is_ours = metadata.id == self.query.metadata.id && queries == self.query.queries;
        if !is_ours || metadata.message_type != MessageType::Response {
            return None;
        }
        let kind = queries.first()?.query_type;
        let records = answers.into_iter().filter(|record| record.record_type() == kind);
        Some(Reply::Complete(match metadata.response_code {
            _ if metadata.truncation => return Some(Reply::Truncated),
            ResponseCode::NoError => Resolution::Records(records.map(|own| own.data).collect()),
            ResponseCode::NXDomain => Resolution::NoSuchName,
            _ => Resolution::Failed,
        }))
    }
}

/// Builds the response to `query`. `resolve` gets the name with no final dot. Returns `None` if the
/// bytes do not even have a query's header.
pub fn answer(query: &[u8], resolve: impl FnOnce(&str) -> Resolution) -> Option<Vec<u8>> {
    let header: &[u8; HEADER_BYTES] = query.first_chunk()?;
    if header[2] & RESPONSE_BIT != 0 {
        return None;
    }
    let Ok(query) = Message::from_vec(query) else {
        let id = u16::from_be_bytes([header[0], header[1]]);
        return Message::error_msg(id, OpCode::Query, ResponseCode::FormErr).to_vec().ok();
    };

    let mut response = Message::new(0, MessageType::Response, OpCode::Query);
    response.metadata = Metadata::response_from_request(&query.metadata);
    response.metadata.recursion_available = true;
    let records = match (query.metadata.op_code, &query.queries[..]) {
        (OpCode::Query, [question]) => {
            response.add_query(question.clone());
            records(question, resolve(&name_of(question)))
        }
        (OpCode::Query, _) => Err(ResponseCode::FormErr),
        _ => Err(ResponseCode::NotImp),
    };
    match records {
        Ok(records) => response.answers = records,
        Err(code) => response.metadata.response_code = code,
    }
    response.to_vec().ok()
}

/// Replaces a response that is too long for UDP with one that tells the client to use TCP.
pub fn fit_datagram(response: Vec<u8>) -> Option<Vec<u8>> {
    match response.len() <= MAX_DATAGRAM_BYTES {
        true => Some(response),
        false => Message::from_vec(&response).ok()?.truncate().to_vec().ok(),
    }
}

fn name_of(question: &Query) -> String {
    let name = question.name.to_ascii();
    name.strip_suffix('.').unwrap_or(&name).to_owned()
}

fn records(question: &Query, resolution: Resolution) -> Result<Vec<Record>, ResponseCode> {
    let (data, seconds) = match resolution {
        Resolution::NoSuchName => return Err(ResponseCode::NXDomain),
        Resolution::Failed => return Err(ResponseCode::ServFail),
        Resolution::Addresses(v4, v6) => {
            let (v4, v6) = (v4.map(RData::from), v6.map(RData::from));
            (v4.into_iter().chain(v6).collect(), ADDRESS_SECONDS)
        }
        Resolution::Records(data) => (data, RECORD_SECONDS),
    };
    let asked = data.into_iter().filter(|data| data.record_type() == question.query_type);
    Ok(asked.map(|data| Record::from_rdata(question.name.clone(), seconds, data)).collect())
}
