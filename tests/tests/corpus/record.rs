//! What the log keeps of the commands in developers' own sessions.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;

use flate2::read::GzDecoder;
use intutic_actions::record;
use intutic_dlp::{Scanner, Settings};
use serde_json::Value;

fn commands() -> Vec<String> {
    let folder = std::env::var_os("INTUTIC_CORPORA").expect("INTUTIC_CORPORA names a folder");
    let mut commands = Vec::new();
    for file in fs::read_dir(Path::new(&folder).join("transcripts")).unwrap() {
        let text = BufReader::new(GzDecoder::new(File::open(file.unwrap().path()).unwrap()));
        for line in serde_json::Deserializer::from_reader(text).into_iter::<Value>() {
            let line = line.unwrap();
            let blocks = line["message"]["content"].as_array().into_iter().flatten();
            let of_codex = line["payload"]["arguments"].as_str().and_then(|own| own.parse().ok());
            for input in blocks.map(|block| &block["input"]).chain(&of_codex) {
                let command = input["command"].as_str().or(input["cmd"].as_str());
                commands.extend(command.map(str::to_owned));
            }
        }
    }
    commands
}

#[test]
fn nearly_every_real_command_is_kept_exactly() {
    let (scanner, commands) = (Scanner::with(Settings::default()).unwrap(), commands());
    let altered = commands.iter().filter(|own| record::command(&scanner, own) != **own).count();
    println!("{altered} of {} commands are altered", commands.len());
    assert!(commands.len() > 12_000 && altered * 50 < commands.len(), "{altered} are altered");
}
