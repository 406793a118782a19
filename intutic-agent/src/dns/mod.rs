//! The sandbox's resolver. It gives each name a made-up address and asks nobody, so a look-up
//! sends nothing out, and the address that a flow dials tells its name.

mod names;
mod transport;

use std::collections::HashSet;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex, PoisonError};

use hickory_proto::op::{Message, MessageType, Metadata, OpCode, Query, ResponseCode};
use hickory_proto::rr::{RData, Record, RecordType};
use intutic_evidence::event::{Event, Process};
use intutic_policy::dlp::Scanner;
use intutic_policy::egress::{Egress, Host};
pub(crate) use names::Names;
pub(crate) use transport::{serve_datagrams, serve_stream};

use crate::journal::Journal;

/// An address is a name's for the whole run.
const TIME_TO_LIVE: u32 = 3600;
const HEADER_BYTES: usize = 12;
const RESPONSE_BIT: u8 = 0x80;
const MAX_REMEMBERED_LOOKUPS: usize = 4096;

pub(crate) struct Resolver {
    pub(crate) names: Names,
    egress: Arc<Egress>,
    scanner: Arc<Scanner>,
    journal: Arc<Journal>,
    /// A process asks for a name many times, and is logged once.
    logged: Mutex<HashSet<(Option<u32>, String)>>,
}

impl Resolver {
    pub(crate) fn new(egress: Arc<Egress>, scanner: Arc<Scanner>, journal: Arc<Journal>) -> Self {
        Self { names: Names::default(), egress, scanner, journal, logged: Mutex::default() }
    }

    /// `None` for what is not even a query's header.
    fn answer(&self, query: &[u8], process: Option<&Process>) -> Option<Vec<u8>> {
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
                self.resolve(question, process)
            }
            (OpCode::Query, _) => Err(ResponseCode::FormErr),
            _ => Err(ResponseCode::NotImp),
        };
        match records {
            Ok(record) => response.answers.extend(record),
            Err(code) => response.metadata.response_code = code,
        }
        response.to_vec().ok()
    }

    /// A denied name resolves too, so that the client connects and is told why it is denied.
    fn resolve(
        &self,
        question: &Query,
        process: Option<&Process>,
    ) -> Result<Option<Record>, ResponseCode> {
        let asked = question.name.to_ascii();
        let asked = asked.strip_suffix('.').unwrap_or(&asked);
        // A secret makes the name invalid here, so that no later record or look-up carries it.
        let shown = self.scanner.scrub(asked);
        let name = match Host::parse(&shown) {
            Some(Host::Name(name)) if !name.ends_with(".arpa") => name,
            _ => {
                self.log(&shown, false, process);
                return Err(ResponseCode::NXDomain);
            }
        };

        let host = Host::Name(name.clone());
        let (v4, v6) = if host.is_loopback() {
            (Ipv4Addr::LOCALHOST, Ipv6Addr::LOCALHOST)
        } else {
            self.log(&name, self.egress.allows_some_port(&host), process);
            self.names.addresses_of(&name).ok_or(ResponseCode::ServFail)?
        };
        let data = match question.query_type {
            RecordType::A => RData::A(v4.into()),
            RecordType::AAAA => RData::AAAA(v6.into()),
            _ => return Ok(None),
        };
        Ok(Some(Record::from_rdata(question.name.clone(), TIME_TO_LIVE, data)))
    }

    fn log(&self, name: &str, allowed: bool, process: Option<&Process>) {
        let mut logged = self.logged.lock().unwrap_or_else(PoisonError::into_inner);
        if logged.len() == MAX_REMEMBERED_LOOKUPS {
            logged.clear();
        }
        if logged.insert((process.map(|process| process.pid), name.to_owned())) {
            let (process, name) = (process.cloned(), name.to_owned());
            self.journal.record(&Event::Lookup { process, name, allowed });
        }
    }
}
