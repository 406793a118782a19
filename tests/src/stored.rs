//! Fills an evidence store with signed sessions, far faster than runs could.

use std::fs;
use std::path::Path;

use intutic_evidence::event::Event;
use intutic_evidence::{Log, Reader, SigningKey, StartNotice};

use crate::Run;

pub struct Signer {
    pub name: String,
    key: SigningKey,
}

/// A real run's log, from which other sessions are made.
pub struct Template {
    id: String,
    log: String,
}

impl Signer {
    pub fn new(name: &str) -> Self {
        let pem = SigningKey::generate_pem().expect("a random source");
        Self { name: name.to_owned(), key: SigningKey::from_pem(pem.as_bytes()).expect("a key") }
    }

    pub fn pem(&self) -> String {
        self.key.public_key().to_pem()
    }

    /// Its line in a signers file.
    pub fn entry(&self) -> String {
        self.key.public_key().to_signers_entry(&self.name).expect("a plain name")
    }
}

impl Template {
    pub fn of(run: &Run<'_>) -> Self {
        let id = run.predicate()["session"].as_str().expect("a session id").to_owned();
        Self { id, log: fs::read_to_string(run.out.join("events.jsonl")).expect("the log") }
    }

    /// Writes the three objects of a session into the folder `store`, and returns its id. The log
    /// is the template's, with each of `changes` made to its text.
    pub fn store(
        &self,
        store: &Path,
        number: usize,
        signer: &Signer,
        changes: &[(&str, &str)],
    ) -> String {
        let id = format!("{}-{number:08x}", self.id.split_once('-').expect("a time").0);
        let text = self.log.replace(&self.id, &id);
        let text = changes.iter().fold(text, |text, (old, new)| text.replace(old, new));
        let (mut reader, mut bytes) = (Reader::new(text.as_bytes()), Vec::new());
        let (mut log, mut notice) = (Log::new(&mut bytes), Vec::new());
        while let Some(line) = reader.next_line().expect("a log in memory") {
            let (time, event) = line.record.expect("a record");
            log.append(time, &event).expect("a log in memory");
            if let Event::Start(run) = event {
                notice = StartNotice::new(time, *run).sign(&signer.key).expect("a start notice");
            }
        }
        let attestation = log.seal(&signer.key).expect("a whole log").attestation;
        let objects =
            [("start.json", notice), ("events.jsonl", bytes), ("attestation.json", attestation)];
        for (name, content) in objects {
            fs::write(store.join(format!("{id}.v1.{name}")), content).expect("a writable store");
        }
        id
    }
}
