//! The sandbox's resolver. It gives each name a made-up address without asking any server. So a
//! lookup sends nothing out, and the address that the agent connects to identifies the name.
//! Only SRV and TXT records are real, and only for names that the rules give exactly.

mod names;
mod records;
mod transport;

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use intutic_dlp::Scanner;
use intutic_egress::{Egress, Host};
use intutic_evidence::event::{Event, Process};
use intutic_host::Journal;
use intutic_wire::dns::{self, Question, Resolution};
pub(crate) use names::Names;
use records::Records;
pub(crate) use transport::{serve_datagrams, serve_stream};

const MAX_REMEMBERED_LOOKUPS: usize = 4096;
const MAX_UNANSWERED: usize = 8;

/// The services whose SRV records a rule for the host also opens. The list is fixed, since a label
/// that the agent chose could carry data out. HTTP is left out: apt would follow its records to a
/// host that no rule names.
const SERVICES: [&str; 9] = [
    "_couchbase._tcp.",
    "_couchbases._tcp.",
    "_etcd-client._tcp.",
    "_etcd-client-ssl._tcp.",
    "_ldap._tcp.",
    "_mongodb._tcp.",
    "_mysql._tcp.",
    "_mysqlx._tcp.",
    "_xmpp-client._tcp.",
];

pub(crate) struct Resolver {
    pub(crate) names: Names,
    records: Records,
    egress: Arc<Egress>,
    scanner: Arc<Scanner>,
    journal: Arc<Journal>,
    /// The lookups already logged, by pid and name, since a process looks a name up many times.
    logged: Mutex<HashSet<(Option<u32>, String)>>,
    /// The hosts whose SRV records were withheld for want of a rule.
    unanswered: Mutex<BTreeSet<String>>,
}

impl Resolver {
    pub(crate) fn new(egress: Arc<Egress>, scanner: Arc<Scanner>, journal: Arc<Journal>) -> Self {
        let (records, logged, unanswered) = Default::default();
        let names = Names::new(egress.clone());
        Self { names, records, egress, scanner, journal, logged, unanswered }
    }

    /// Tells the user of each SRV lookup that got no records. No connection follows such a lookup,
    /// so no refusal explains it.
    pub(crate) fn remarks(&self) -> Vec<String> {
        let hosts = self.unanswered.lock().unwrap_or_else(PoisonError::into_inner);
        let remark = |host: &String| {
            let way_out = self.egress.managed().way_out(host);
            format!(
                "the SRV records of {host} were withheld, since no rule gives that name exactly; \
                 {way_out}"
            )
        };
        hosts.iter().map(remark).collect()
    }

    /// The query's question, if it is one to put to a real name server.
    fn real_question(&self, query: &[u8]) -> Option<Question> {
        let question = Question::of(query)?;
        let is_open =
            |name: &str| Host::parse(name).is_some_and(|host| self.egress.may_look_up(&host));
        let host = host_of_service(&question.name).filter(|_| question.is_for_service());
        (is_open(&question.name) || host.is_some_and(is_open)).then_some(question)
    }

    async fn answer_from_server(
        &self,
        query: &[u8],
        question: &Question,
        process: Option<&Process>,
    ) -> Option<Vec<u8>> {
        self.log(&question.name, true, process);
        let resolution = self.records.get(question).await;
        dns::answer(query, |_| resolution)
    }

    fn answer(&self, query: &[u8], process: Option<&Process>) -> Option<Vec<u8>> {
        dns::answer(query, |name| self.resolve(name, process))
    }

    /// A denied name resolves too, so that the client connects and is told why it is denied.
    fn resolve(&self, asked: &str, process: Option<&Process>) -> Resolution {
        // Redacting a secret makes the name invalid, so no later record or real lookup contains it.
        let shown = self.scanner.redact(asked);
        let name = match Host::parse(&shown) {
            Some(Host::Name(name)) if !name.ends_with(".arpa") => name,
            _ => {
                self.log(&shown, false, process);
                return Resolution::NoSuchName;
            }
        };
        let host = Host::Name(name.clone());
        if let Some((v4, v6)) = self.egress.own_addresses(&host) {
            return Resolution::Addresses(v4, v6);
        }
        if let Some(host) = host_of_service(&name) {
            self.note_unanswered(host);
        }
        self.log(&name, self.egress.allows_some_port(&host), process);
        let addresses = self.names.addresses_of(&name);
        addresses.map_or(Resolution::Failed, |(v4, v6)| Resolution::Addresses(Some(v4), Some(v6)))
    }

    fn note_unanswered(&self, host: &str) {
        let mut unanswered = self.unanswered.lock().unwrap_or_else(PoisonError::into_inner);
        let lacks_rule = Host::parse(host).is_some_and(|host| !self.egress.names(&host));
        if lacks_rule && unanswered.len() < MAX_UNANSWERED {
            unanswered.insert(host.to_owned());
        }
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

fn host_of_service(name: &str) -> Option<&str> {
    SERVICES.iter().find_map(|service| name.strip_prefix(service))
}
