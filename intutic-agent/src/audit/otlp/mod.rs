//! Sends a run's spans to OpenTelemetry collectors. A separate thread does the sending, so that a
//! slow collector never delays the run. If the queue is full, spans are dropped and counted.

mod collector;
mod proto;
mod spans;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use intutic_evidence::Grade;
use intutic_evidence::event::Event;
use intutic_host::Follower;
use jiff::Timestamp;
use rustls::ClientConfig;
use tokio::runtime::{Builder, Runtime};

use self::spans::Spans;
use crate::config::Collector;
use crate::support::terminal::counted;

/// Headers for the collectors, in the format of `OTEL_EXPORTER_OTLP_HEADERS`. That standard
/// variable is left for the agent's own use.
pub(crate) const HEADERS_VARIABLE: &str = "INTUTIC_OTLP_HEADERS";
const QUEUED_RECORDS: usize = 8192;
const BATCH_SPANS: usize = 512;
const BATCH_TIME: Duration = Duration::from_secs(1);
const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a run waits at its end for the last spans to be sent.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Exporter {
    queue: SyncSender<(Timestamp, Event)>,
    /// The log's last record, whose span waits for the grade.
    end: OnceLock<(Timestamp, Event)>,
    /// This channel disconnects when the thread has sent the last span.
    done: Mutex<Receiver<()>>,
    tally: Arc<Tally>,
}

#[derive(Default)]
struct Tally {
    /// `due` counts the spans to be sent, and `sent` those that every collector has accepted.
    due: AtomicU64,
    sent: AtomicU64,
    first_failure: OnceLock<String>,
    grade: OnceLock<Grade>,
}

struct Sender {
    collectors: Vec<Collector>,
    headers: HeaderMap,
    tls: Arc<ClientConfig>,
    runtime: Runtime,
    tally: Arc<Tally>,
}

impl Exporter {
    /// Gives `None` if there is no collector.
    pub(crate) fn start(mut collectors: Vec<Collector>, session: &str) -> Result<Option<Self>> {
        collectors.dedup();
        if collectors.is_empty() {
            return Ok(None);
        }
        let tally = Arc::<Tally>::default();
        let sender = Sender {
            headers: headers(&std::env::var(HEADERS_VARIABLE).unwrap_or_default())?,
            tls: intutic_proxy::tls::upstream_config()?,
            runtime: Builder::new_current_thread().enable_all().build()?,
            tally: tally.clone(),
            collectors,
        };
        let spans = Spans::new(session, std::env::var("TRACEPARENT").ok().as_deref());
        let ((queue, records), (working, done)) =
            (mpsc::sync_channel(QUEUED_RECORDS), mpsc::channel());
        std::thread::Builder::new().name("otlp".to_owned()).spawn(move || {
            sender.run(spans, &records);
            drop(working);
        })?;
        Ok(Some(Self { queue, end: OnceLock::new(), done: done.into(), tally }))
    }

    /// Call this once the log is sealed. Gives a warning if some spans may not have arrived.
    pub(crate) fn finish(&self, grade: Grade) -> Option<String> {
        self.tally.grade.get_or_init(|| grade);
        self.end.get().into_iter().for_each(|end| _ = self.queue.try_send(end.clone()));
        let _ = self.done.lock().unwrap_or_else(PoisonError::into_inner).recv_timeout(EXIT_TIMEOUT);
        let Tally { due, sent, first_failure, .. } = &*self.tally;
        let lost = due.load(Ordering::Relaxed).saturating_sub(sent.load(Ordering::Relaxed));
        let cause = first_failure.get().map_or("the collector was too slow", String::as_str);
        (lost > 0).then(|| format!("{} may not have been exported: {cause}", counted(lost, "span")))
    }
}

impl Follower for Exporter {
    fn follow(&self, time: Timestamp, event: &Event) {
        let makes_span = match event {
            Event::Call(_) | Event::Exec(_) | Event::Test(_) | Event::Action(_) | Event::End(_) => {
                true
            }
            Event::Start(_) | Event::Request { .. } | Event::Exit(_) => false,
            _ if event.exchange().is_some() => true,
            _ => return,
        };
        self.tally.due.fetch_add(makes_span.into(), Ordering::Relaxed);
        match event {
            Event::End(_) => _ = self.end.set((time, event.clone())),
            _ => _ = self.queue.try_send((time, event.clone())),
        }
    }
}

impl Sender {
    fn run(&self, mut spans: Spans, records: &Receiver<(Timestamp, Event)>) {
        let mut is_over = false;
        while !is_over {
            let (mut batch, deadline) = (Vec::new(), Instant::now() + BATCH_TIME);
            while batch.len() < BATCH_SPANS && !is_over {
                match records.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                    Ok((time, event)) => {
                        is_over = matches!(event, Event::End(_));
                        batch.extend(spans.add(time, event, self.tally.grade.get().copied()));
                        if is_over {
                            batch.extend(spans.of_running_processes(time));
                        }
                    }
                    Err(RecvTimeoutError::Timeout) => break,
                    Err(RecvTimeoutError::Disconnected) => is_over = true,
                }
            }
            if !batch.is_empty() && self.send(proto::request(&batch).into()) {
                self.tally.sent.fetch_add(batch.len() as u64, Ordering::Relaxed);
            }
        }
    }

    /// Returns whether every collector accepted the batch.
    fn send(&self, body: Bytes) -> bool {
        let failures = self.collectors.iter().filter_map(|collector| {
            let export = collector::export(collector, &self.tls, &self.headers, body.clone());
            let outcome =
                self.runtime.block_on(async { tokio::time::timeout(EXPORT_TIMEOUT, export).await });
            let error =
                outcome.unwrap_or_else(|_| Err(anyhow!("it did not answer in time"))).err()?;
            Some(self.tally.first_failure.get_or_init(|| format!("{collector}: {error:#}")))
        });
        failures.count() == 0
    }
}

fn headers(list: &str) -> Result<HeaderMap> {
    let header = |pair: &str| {
        let (name, value) = pair.split_once('=')?;
        let value = Vec::from_iter(percent_encoding::percent_decode_str(value.trim()));
        Some((HeaderName::try_from(name.trim()).ok()?, HeaderValue::from_bytes(&value).ok()?))
    };
    let headers: Option<_> =
        list.split(',').filter(|pair| !pair.trim().is_empty()).map(header).collect();
    headers.with_context(|| format!("{HEADERS_VARIABLE} is malformed; write NAME=VALUE,NAME=VALUE"))
}
