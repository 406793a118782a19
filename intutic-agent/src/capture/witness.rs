//! Copies the kernel's events into the log, and tells the proxy which process opened each
//! connection.

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use aya::maps::{Map, MapData, RingBuf};
use intutic_common::kind;
use intutic_dlp::Scanner;
use intutic_evidence::event::{Close, Connect, Event, Process, TcpState};
use intutic_host::{Image, Journal, ProcessTree};
use intutic_proxy::lineage::shares_kernel_pids;
use intutic_proxy::{Opened, Witness};
use intutic_sandbox::wait_readable;

use super::process_events::ProcessEvents;

/// How long a TCP reset may take to arrive. The kernel records a close before it delivers the
/// reset, and under load it may delay the delivery.
const RESET_DELIVERY: Duration = Duration::from_millis(250);

/// The pause after each reading of the events, so that a build does not wake us for every process.
/// Whoever needs the latest events reads them itself.
const GATHERING: Duration = Duration::from_millis(2);

const MAX_DNS_SENDERS: usize = 1 << 16;

pub(crate) struct KernelWitness {
    ledger: Mutex<Ledger>,
    wakeups: OwnedFd,
    journal: Arc<Journal>,
    scanner: Arc<Scanner>,
    shares_pids: bool,
}

type Tuple = (SocketAddr, SocketAddr);

struct Ledger {
    ring: RingBuf<MapData>,
    processes: ProcessEvents,
    flows: u64,
    /// The flow number and addresses of each open connection, by socket cookie.
    open: HashMap<u64, (u64, Tuple)>,
    /// The connections that the proxy has not accepted yet, oldest first.
    unclaimed: HashMap<Tuple, VecDeque<Unclaimed>>,
    dns_senders: HashMap<SocketAddr, Process>,
}

struct Unclaimed {
    opened: Opened,
    /// When the connection closed, if none of its data was acknowledged. The proxy may never get to
    /// accept such a connection.
    abandoned: Option<Instant>,
}

impl KernelWitness {
    /// Starts the thread that logs the events as they arrive.
    pub(crate) fn start(
        events: OwnedFd,
        tree: ProcessTree,
        journal: Arc<Journal>,
        scanner: Arc<Scanner>,
    ) -> Result<Arc<Self>> {
        let wakeups = events.try_clone()?;
        let ring = RingBuf::try_from(Map::RingBuf(MapData::from_fd(events)?))?;
        let (open, unclaimed, dns_senders) = Default::default();
        let processes = ProcessEvents::new(tree);
        let ledger = Mutex::new(Ledger { ring, processes, flows: 0, open, unclaimed, dns_senders });
        let witness =
            Arc::new(Self { ledger, wakeups, journal, scanner, shares_pids: shares_kernel_pids() });
        let following = witness.clone();
        std::thread::Builder::new().name("witness".to_owned()).spawn(move || following.follow())?;
        Ok(witness)
    }

    fn follow(&self) {
        while wait_readable([self.wakeups.as_fd()], None).is_ok() {
            self.catch_up();
            std::thread::sleep(GATHERING);
        }
        self.journal.record_hole("the kernel's events could not be waited for");
    }

    /// Reads the events that have arrived.
    pub(crate) fn catch_up(&self) {
        drop(self.caught_up());
    }

    fn caught_up(&self) -> MutexGuard<'_, Ledger> {
        let mut ledger = self.ledger.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            let Ledger { ring, processes, .. } = &mut *ledger;
            let Some(event) = ring.next().map(|record| read(&record, processes)) else { break };
            match event {
                Ok(None) => {}
                Ok(Some(event)) => self.note(&mut ledger, &event),
                Err(Malformed) => {
                    self.journal.record_hole("an event from the kernel could not be read")
                }
            }
        }
        ledger
    }

    fn note(&self, ledger: &mut Ledger, event: &intutic_common::Event) {
        let (source, destination) =
            (event.source.to_socket_addr(), event.destination.to_socket_addr());
        ledger.processes.note_lost(event.lost_process_events);
        let image =
            (event.kind != kind::CLOSE).then(|| ledger.processes.keep(event.process.pid)).flatten();
        let process = || self.identify(&event.process, image.as_deref());
        let record = match event.kind {
            kind::CONNECT => Event::Connect(ledger.connect(
                event.cookie,
                (source, destination),
                process(),
                image,
            )),
            kind::CLOSE => match ledger.close(event) {
                Some(close) => Event::Close(close),
                None => return,
            },
            kind::DNS_DATAGRAM => {
                if ledger.dns_senders.len() == MAX_DNS_SENDERS {
                    ledger.dns_senders.clear();
                }
                ledger.dns_senders.insert(source, process());
                return;
            }
            kind::REFUSED_DATAGRAM => Event::RefusedDatagram { process: process(), destination },
            kind::REFUSED_SOCKET => {
                let (socket_type, protocol) = (event.state, event.protocol);
                Event::RefusedSocket { process: process(), socket_type, protocol }
            }
            other => Event::Hole { reason: format!("the kernel sent an event of kind {other}") },
        };
        self.journal.record(&record);
    }

    fn identify(&self, process: &intutic_common::Process, image: Option<&Image>) -> Process {
        let name = process.name.split(|byte| *byte == 0).next().unwrap_or_default();
        let from_proc = || {
            let link = self.shares_pids.then(|| format!("/proc/{}/exe", process.pid))?;
            Some(std::fs::read_link(link).ok()?.to_string_lossy().into_owned())
        };
        let executable = image.map(|image| image.executable.clone()).or_else(from_proc);
        Process {
            pid: process.pid,
            exec: image.map(|image| image.number),
            name: self.scanner.scrub(&String::from_utf8_lossy(name)).into_owned(),
            executable: executable.map(|path| self.scanner.scrub(&path).into_owned()),
        }
    }
}

struct Malformed;

/// Returns a record that is about a socket, and gives any other to `processes`.
fn read(
    record: &[u8],
    processes: &mut ProcessEvents,
) -> Result<Option<intutic_common::Event>, Malformed> {
    match u32::from_ne_bytes(*record.first_chunk().ok_or(Malformed)?) {
        ..kind::FORK => bytemuck::try_pod_read_unaligned(record).map(Some).map_err(|_| Malformed),
        _ => processes.note(record).map(|()| None).ok_or(Malformed),
    }
}

impl Witness for KernelWitness {
    /// Matches an accepted connection to the kernel's record, by its four-tuple and in order.
    fn claim(&self, tuple: Tuple, is_alive: &dyn Fn() -> bool) -> Option<Opened> {
        let ledger = &mut *self.caught_up();
        let queue = ledger.unclaimed.get_mut(&tuple)?;
        // Skip the records of connections that were reset long ago, since a socket that is still
        // alive cannot be one of them. `is_alive` is checked last, because the agent may reset the
        // socket and reuse its port at any moment.
        while queue.len() > 1
            && queue[0].abandoned.is_some_and(|at| at.elapsed() > RESET_DELIVERY)
            && is_alive()
        {
            queue.pop_front();
        }
        let claimed = queue.pop_front();
        if queue.is_empty() {
            ledger.unclaimed.remove(&tuple);
        }
        Some(claimed?.opened)
    }

    fn dns_sender(&self, source: SocketAddr) -> Option<Process> {
        self.caught_up().dns_senders.get(&source).cloned()
    }

    fn is_settled(&self) -> bool {
        let ledger = self.caught_up();
        ledger.open.is_empty()
            && ledger.unclaimed.values().flatten().all(|flow| flow.abandoned.is_some())
    }
}

impl Ledger {
    fn connect(
        &mut self,
        cookie: u64,
        tuple: Tuple,
        process: Process,
        image: Option<Arc<Image>>,
    ) -> Connect {
        self.flows += 1;
        let flow = self.flows;
        self.open.insert(cookie, (flow, tuple));
        let opened = Opened { flow, process: process.clone(), image, destination: tuple.1 };
        self.unclaimed.entry(tuple).or_default().push_back(Unclaimed { opened, abandoned: None });
        Connect { flow, cookie: cookie.to_string(), process, source: tuple.0, destination: tuple.1 }
    }

    fn close(&mut self, event: &intutic_common::Event) -> Option<Close> {
        let (flow, tuple) = self.open.remove(&event.cookie)?;
        let &intutic_common::Event { sent, acked, received, .. } = event;
        let close = Close { flow, state: tcp_state(event.state), sent, acked, received };
        if let Some(queue) = self.unclaimed.get_mut(&tuple) {
            if close.state == TcpState::SynSent {
                queue.retain(|waiting| waiting.opened.flow != flow);
            } else if let Some(waiting) =
                queue.iter_mut().find(|waiting| waiting.opened.flow == flow)
            {
                waiting.abandoned = close.shows_no_peer().then(Instant::now);
            }
            if queue.is_empty() {
                self.unclaimed.remove(&tuple);
            }
        }
        Some(close)
    }
}

/// The numbers are those of the kernel's `tcp_states.h`.
fn tcp_state(number: u32) -> TcpState {
    match number {
        1 => TcpState::Established,
        2 => TcpState::SynSent,
        4 => TcpState::FinWait1,
        5 => TcpState::FinWait2,
        8 => TcpState::CloseWait,
        9 => TcpState::LastAck,
        11 => TcpState::Closing,
        _ => TcpState::Other,
    }
}
