//! Recorded provider traffic, from the folder that `INTUTIC_CORPORA` names.

#[path = "../../../intutic-agent/crates/policy/tests/engine/client.rs"]
mod client;
mod engine;
mod proxy;
mod record;

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use flate2::read::GzDecoder;
use serde::de::DeserializeOwned;

fn exchanges<T: DeserializeOwned>() -> Vec<T> {
    let folder = std::env::var_os("INTUTIC_CORPORA").expect("INTUTIC_CORPORA names a folder");
    let file = File::open(Path::new(&folder).join("wire.jsonl.gz")).expect("wire.jsonl.gz");
    let lines = serde_json::Deserializer::from_reader(BufReader::new(GzDecoder::new(file)));
    let exchanges = Vec::from_iter(lines.into_iter().map(Result::unwrap));
    assert!(exchanges.len() >= 144, "there are only {} exchanges", exchanges.len());
    exchanges
}
