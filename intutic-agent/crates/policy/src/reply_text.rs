//! The text of a reply: secrets are redacted, and injection phrasings are reported.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, PoisonError};

use intutic_wire::TextFilter;

use crate::detectors::injection_echo::Echo;
use crate::dlp::TextStream;
use crate::{Engine, Finding};

/// Filters one text. A reply may hold several copies of it, so a pattern is reported once.
pub(crate) struct ReplyText {
    stream: TextStream,
    echo: Option<Echo>,
    engine: Arc<Engine>,
    heard: Arc<Mutex<Heard>>,
}

/// What all the texts of a reply have held.
#[derive(Default)]
pub(crate) struct Heard {
    pub(crate) findings: Vec<Finding>,
    pub(crate) bytes: u64,
}

impl ReplyText {
    pub(crate) fn new(engine: Arc<Engine>, heard: Arc<Mutex<Heard>>) -> Self {
        let echo = Echo::under(&engine.policy().source.tuning);
        Self { stream: TextStream::new(engine.scanner.clone()), echo, engine, heard }
    }

    fn report(&mut self, redacted: &str, is_last: bool) {
        let report = self.stream.report();
        let secrets = report.findings.iter().map(|found| {
            self.engine.has_redacted.store(true, Ordering::Relaxed);
            let mut finding = Finding::from(found);
            finding.reason.push_str(" from the model's reply");
            finding
        });
        let echoes = self.echo.iter_mut().flat_map(|echo| echo.push(redacted, is_last));
        let Heard { findings, bytes } =
            &mut *self.heard.lock().unwrap_or_else(PoisonError::into_inner);
        *bytes += redacted.len() as u64;
        for finding in secrets.chain(echoes) {
            if !findings.iter().any(|known| known.reason == finding.reason) {
                findings.push(finding);
            }
        }
    }
}

impl TextFilter for ReplyText {
    fn push(&mut self, text: &str, out: &mut String) -> Result<(), String> {
        let start = out.len();
        self.stream.push(text, out).map_err(|error| error.to_string())?;
        self.report(&out[start..], false);
        Ok(())
    }

    fn finish(&mut self, out: &mut String) {
        let start = out.len();
        self.stream.finish(out);
        self.report(&out[start..], true);
    }

    fn is_holding(&self) -> bool {
        self.stream.is_holding()
    }
}
