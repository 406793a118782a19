//! The engine by itself: a late turn beside an early one, and large commands beside smaller ones.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::HeaderMap;
use intutic_actions::{Setting, read_with};
use intutic_dlp::Scanner;
use intutic_host::{Host, HostParts, ResponseGate};
use intutic_policy::judge::{Outcome, RequestBody, RequestHead};
use intutic_policy::{Caller, Engine, Policy, Sop};
use intutic_wire::{Limits, Protocol};
use serde_json::{Value, json};

use super::conversation::{self, Sources};
use super::{percentile, report_target};

const SESSIONS: usize = 10;
const TURNS: [usize; 3] = [10, 100, 1000];
/// The turns on either side of each that are measured with it, so that each has every kind of call.
const SPREAD: usize = 5;
/// Reading a large body empties the processor's caches, and reading a small one does not. Going
/// over this much memory first empties them for both, as the wait between real turns does.
pub(super) const SWEEP_BYTES: usize = 32 << 20;
pub(super) const RESULT_BYTES: usize = 2000;
const SOP: &str = "---\nmax_calls: action:deploy <= 1\nscope_paths: src\nplan_steps: Read, Bash\n\
    forbid_with: secrets(), action:http_post\n---";

/// Prints the table and returns whether the target is met.
pub(super) fn measure_turns(sources: &Sources) -> Result<bool> {
    let scanner = Arc::new(Scanner::new());
    let exchanges = Vec::from_iter(sources.exchanges(RESULT_BYTES).take(TURNS[2] + SPREAD));
    let mut samples = TURNS.map(|_| (0, Vec::new(), [Vec::new(), Vec::new()]));
    let mut memory = vec![1; SWEEP_BYTES];
    for is_swept in [true, false].repeat(SESSIONS / 2) {
        let sops = vec![Sop::parse("bench.md", "bench", SOP)?];
        let host = detached(&scanner, Policy { sops, ..Policy::default() });
        let mut history = String::new();
        for (turn, exchange) in exchanges.iter().enumerate() {
            let body = conversation::body(0, &history);
            let near = TURNS.iter().position(|at| (at - SPREAD..at + SPREAD).contains(&turn));
            let sweep = (is_swept && near.is_some()).then_some(&mut memory[..]);
            let (reading, judging) = take_turn(&host, &body, exchange, sweep)?;
            if let Some(near) = near {
                let (bytes, readings, judgings) = &mut samples[near];
                *bytes = if turn == TURNS[near] { body.len() } else { *bytes };
                readings.push(reading);
                judgings[usize::from(!is_swept)].push(judging);
            }
            history += exchange;
        }
    }
    println!("\nA turn with one new call and result, in us: the median of {SESSIONS} sessions\n");
    println!("|  Turn | Body, KB | Parsing and DLP | Engine, cold caches | Engine, back to back |");
    println!("|------:|---------:|----------------:|--------------------:|---------------------:|");
    let micros = |times: &[Duration]| percentile(times, 50) * 1e3;
    for (turn, (bytes, readings, [cold, warm])) in TURNS.iter().zip(&samples) {
        let [reading, cold, warm] = [readings, cold, warm].map(|times| micros(times));
        println!(
            "| {turn:>5} | {:>8} | {reading:>15.0} | {cold:>19.0} | {warm:>20.0} |",
            bytes / 1000
        );
    }
    let [cold, warm] = [0, 1].map(|n| micros(&samples[2].2[n]) / micros(&samples[0].2[n]));
    println!("\nTurn 1,000 over turn 10: {cold:.2} with cold caches, {warm:.2} back to back.");
    Ok(report_target("at most 2 times with cold caches", cold <= 2.0))
}

/// A host with no store and no clock.
pub(super) fn detached(scanner: &Arc<Scanner>, policy: Policy) -> Arc<Host> {
    let engine = Engine::new(scanner.clone(), policy, None, Limits::default());
    Arc::new(Host::new(engine, HostParts::default()))
}

/// Times the passes over the whole of `body`, and then all else: its verdict, and the gate on the
/// call that `next` opens with.
pub(super) fn take_turn(
    host: &Arc<Host>,
    body: &str,
    next: &str,
    sweep: Option<&mut [u8]>,
) -> Result<(Duration, Duration)> {
    let reply = format!("[{}]", &next[1..]).parse::<Value>()?[0].to_string();
    let (protocol, headers) = (Protocol::Anthropic, HeaderMap::new());
    let caller = Caller { harness: "bench", ..Caller::default() };
    let head = RequestHead { caller, protocol, path: "/v1/messages", headers: &headers };
    let (has_calls, body) = (body.contains(r#""tool_use""#), Bytes::from(body.to_owned()));
    let (mut started, mut reading, mut judging) = (Instant::now(), Duration::ZERO, Duration::ZERO);
    let judgement = RequestBody::new(host.engine(), head, &body).scan(|scanned| {
        reading = started.elapsed();
        if let Some(sweep) = sweep {
            sweep.iter_mut().step_by(64).for_each(|byte| *byte = byte.wrapping_add(1));
        }
        started = Instant::now();
        let judgement = host.judge_scanned(scanned);
        judging = started.elapsed();
        judgement
    });
    let judgement = judgement.context("not a request")?;
    started = Instant::now();
    let (mut gate, mut out) =
        (ResponseGate::new(host.clone(), judgement.context, None), Vec::new());
    gate.push(reply.as_bytes(), &mut out)?;
    gate.finish(&mut out)?;
    judging += started.elapsed();
    ensure!(
        matches!(judgement.outcome, Outcome::Forward { .. }),
        "refused: {:?}",
        judgement.outcome
    );
    ensure!(
        host.engine().scrub_activity(judgement.activity).tools.len() == usize::from(has_calls),
        "the new call was not read once"
    );
    ensure!(
        matches!(&gate.report().tool_calls[..], [call] if !call.is_withheld()),
        "a call was withheld"
    );
    Ok((reading, judging))
}

/// Prints the table and returns whether the target is met.
pub(super) fn measure_commands() -> bool {
    const SIZES: [usize; 3] = [100_000, 1_000_000, 10_000_000];
    let nest = format!("{}git push{}\n", "$(".repeat(60), ")".repeat(60));
    let shapes = [
        ("Short commands", "cd /workspace && pytest -x | tail -1 && git push\n"),
        ("One long command", "argument "),
        ("Nested 60 deep", &nest),
        ("Nested without end", "$("),
        ("Not parsable", "git push ) "),
    ];
    println!("\nReading one shell command, in ms: the median of 5\n");
    println!("| Command            | 100 KB |   1 MB | 10 MB | Limit met at 1 MB |");
    println!("|--------------------|-------:|-------:|------:|-------------------|");
    let (place, limits, declared) = Default::default();
    let setting =
        Setting { place: &place, limits, declared: &declared, aliases: &[], is_listed: false };
    let mut is_linear = true;
    for (name, piece) in shapes {
        let [(small, _), (large, limit), (huge, _)] = SIZES.map(|bytes| {
            let arguments = json!({ "command": piece.repeat(bytes / piece.len()) }).to_string();
            let mut limit = None;
            let times = [(); 5].map(|()| {
                let started = Instant::now();
                limit = read_with("Bash", &arguments, &setting).over_limit;
                started.elapsed()
            });
            (percentile(&times, 50), limit)
        });
        println!(
            "| {name:<18} | {small:>6.1} | {large:>6.1} | {huge:>5.1} | {:<17} |",
            limit.unwrap_or_default()
        );
        is_linear &= large <= 30.0 * small;
    }
    println!();
    report_target("ten times the text in at most 30 times the time", is_linear)
}
