//! Matches each flow that the kernel saw with one that the proxy handled.

use std::collections::BTreeMap;

use crate::event::{Close, Connect, Counters, Flow, TcpState};
use crate::predicate::Ledgers;

/// What a SYN or a FIN adds to a count of sequence numbers.
const SYN: u64 = 1;
const FIN: u64 = 1;

/// Further differences are only counted, so that a broken run still has a readable statement.
const LISTED_DIFFERENCES: usize = 20;

#[derive(Default)]
pub(crate) struct Reconciler {
    /// The flows that do not have all three of their records yet.
    unsettled: BTreeMap<u64, Records>,
    connects: u64,
    ledgers: Ledgers,
    differences: Vec<String>,
    unlisted: u64,
}

#[derive(Default)]
struct Records {
    connect: Option<Connect>,
    close: Option<Close>,
    flow: Option<Flow>,
}

impl Reconciler {
    pub(crate) fn connect(&mut self, connect: &Connect) {
        self.connects += 1;
        self.add(connect.flow, |records| records.connect.replace(connect.clone()).is_some());
    }

    pub(crate) fn close(&mut self, close: &Close) {
        self.add(close.flow, |records| records.close.replace(close.clone()).is_some());
    }

    pub(crate) fn flow(&mut self, flow: &Flow) {
        self.add(flow.flow, |records| records.flow.replace(flow.clone()).is_some());
    }

    pub(crate) fn note_difference(&mut self, reason: String) {
        if self.differences.len() < LISTED_DIFFERENCES {
            self.differences.push(reason);
        } else {
            self.unlisted += 1;
        }
    }

    pub(crate) fn has_no_difference(&self) -> bool {
        self.differences.is_empty()
    }

    /// Returns the totals, and every reason why the ledgers do not agree.
    pub(crate) fn finish(mut self, counters: Counters) -> (Ledgers, Vec<String>) {
        let Counters { lost_events, lost_process_events, steered_flows, .. } = counters;
        let lost_events = lost_events.saturating_add(lost_process_events);
        if lost_events > 0 {
            self.differences.insert(0, format!("the kernel lost {lost_events} events"));
        }
        if steered_flows != self.connects {
            let logged = self.connects;
            self.note_difference(format!(
                "the kernel counted {steered_flows} flows and the log has {logged}"
            ));
        }
        for (id, records) in std::mem::take(&mut self.unsettled) {
            self.settle(id, records);
        }
        if self.unlisted > 0 {
            self.differences.push(format!("and {} more", self.unlisted));
        }
        (Ledgers { counters, ..self.ledgers }, self.differences)
    }

    /// `store` saves the record, and returns whether the flow already had one of that kind.
    fn add(&mut self, id: u64, store: impl FnOnce(&mut Records) -> bool) {
        let mut records = self.unsettled.remove(&id).unwrap_or_default();
        if store(&mut records) {
            self.note_difference(format!("flow {id} is recorded twice"));
        }
        if records.connect.is_some() && records.close.is_some() && records.flow.is_some() {
            self.settle(id, records);
        } else {
            self.unsettled.insert(id, records);
        }
    }

    fn settle(&mut self, id: u64, Records { connect, close, flow }: Records) {
        if let Some(flow) = &flow {
            self.ledgers.proxy.add_flow(flow.read, flow.written);
        }
        let Some(connect) = connect else {
            return self.note_difference(format!("flow {id} has no record from the kernel"));
        };
        let difference = match (close, flow) {
            (Some(close), None) if close.shows_no_peer() => {
                self.ledgers.never_accepted_flows += 1;
                return;
            }
            (Some(close), flow) => {
                let (sent, received) = payload(&close, flow.as_ref());
                self.ledgers.kernel.add_flow(sent, received);
                match flow.map(|flow| compare(&connect, &close, &flow)) {
                    Some(Ok(Ending::Clean)) => return self.ledgers.clean_flows += 1,
                    Some(Ok(Ending::Aborted)) => return self.ledgers.aborted_flows += 1,
                    Some(Err(difference)) => difference,
                    None => {
                        format!("the kernel saw {sent} bytes sent, and the proxy has no record")
                    }
                }
            }
            (None, _) => "the kernel never saw it close".to_owned(),
        };
        self.note_difference(format!("flow {id} to {}: {difference}", connect.destination));
    }
}

impl Close {
    /// Whether the proxy never accepted the connection. If it had, its socket would have
    /// acknowledged whatever followed the SYN.
    pub fn shows_no_peer(&self) -> bool {
        self.acked <= SYN && self.received == 0
    }
}

enum Ending {
    Clean,
    Aborted,
}

/// Compares the two ledgers' records of one flow. A direction that delivered its FIN must match to
/// the byte. In any other, the last bytes may have been lost.
fn compare(connect: &Connect, close: &Close, flow: &Flow) -> Result<Ending, String> {
    if (connect.source, connect.destination) != (flow.source, flow.destination) {
        return Err(format!("the proxy saw {} to {}", flow.source, flow.destination));
    }
    let (sent, received) = payload(close, Some(flow));
    let sent_agrees = if flow.read_to_end {
        close.sent.checked_sub(SYN + FIN) == Some(flow.read)
    } else {
        close.sent.saturating_sub(SYN) >= flow.read
    };
    if !sent_agrees {
        return Err(format!("the kernel sent {sent} bytes and the proxy read {}", flow.read));
    }
    let written_with_fin = flow.written.saturating_add(FIN);
    if close.received > written_with_fin
        || (has_received_fin(close.state) && close.received != written_with_fin)
    {
        let written = flow.written;
        return Err(format!("the kernel received {received} bytes and the proxy wrote {written}"));
    }
    Ok(if flow.read_to_end { Ending::Clean } else { Ending::Aborted })
}

fn has_received_fin(state: TcpState) -> bool {
    matches!(state, TcpState::CloseWait | TcpState::LastAck | TcpState::Closing)
}

/// Returns the kernel's counts of bytes sent and received, without SYN and FIN. If the TCP state
/// does not show whether there was a FIN, the proxy's record decides that one byte.
fn payload(close: &Close, flow: Option<&Flow>) -> (u64, u64) {
    let sent_fin =
        matches!(close.state, TcpState::FinWait2) || flow.is_some_and(|flow| flow.read_to_end);
    let received_fin =
        has_received_fin(close.state) || flow.is_some_and(|flow| close.received > flow.written);
    (
        close.sent.saturating_sub(SYN + u64::from(sent_fin)),
        close.received.saturating_sub(u64::from(received_fin)),
    )
}
