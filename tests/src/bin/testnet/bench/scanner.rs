//! The scanner's throughput on one core, and its time on whole requests beside a library's. Neither
//! has a target.

use std::hint::black_box;
use std::time::{Duration, Instant};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use anyhow::{Result, ensure};
use intutic_dlp::{Escaping, Scanner};
use intutic_tests::fake;

use super::conversation::Sources;
use super::percentile;

const TEXT_BYTES: usize = 50_000_000;
const RUNS: usize = 9;
const REQUEST_BYTES: usize = 100_000;
const REQUESTS: usize = 200;

pub(super) fn measure(sources: &Sources) -> Result<()> {
    measure_throughput(&sources.code())?;
    compare_on_requests(sources)
}

/// A scanner that is built on aho-corasick would have to find the prefixes with it, and then do the
/// rest of its work. So that search alone is the least that such a scanner could take.
fn compare_on_requests(sources: &Sources) -> Result<()> {
    let requests = sources.plan(REQUEST_BYTES..REQUEST_BYTES + 1, REQUESTS).lines;
    let mut builder = AhoCorasick::builder();
    builder.kind(Some(AhoCorasickKind::DFA)).match_kind(MatchKind::LeftmostFirst);
    let (scanner, library) = (Scanner::new(), builder.build(intutic_dlp::prefixes())?);
    let mut times = [Vec::new(), Vec::new()];
    for request in &requests {
        times[0].push(time(request, |bytes| scanner.scan(bytes, Escaping::Json).len()));
        times[1].push(time(request, |bytes| library.find_iter(bytes).count()));
    }
    let [ours, theirs] = times.map(|times| percentile(&times, 50) * 1e3);
    println!("In µs: the median of {REQUESTS} requests\n");
    println!(
        "| Request | All of DLP, with the sieve | aho-corasick, for the plain prefixes alone |"
    );
    println!("|---|---:|---:|");
    println!("| 100 KB, never seen before | {ours:.0} | {theirs:.0} |\n");
    Ok(())
}

/// Searches a fresh copy, which is in the processor's cache as a request that was just read is.
fn time(request: &str, search: impl Fn(&[u8]) -> usize) -> Duration {
    let (copy, started) = (request.to_owned(), Instant::now());
    black_box(search(black_box(copy.as_bytes())));
    started.elapsed()
}

/// Scans copies of `code` and prints the throughput.
fn measure_throughput(code: &str) -> Result<()> {
    // The scanner shows that it read everything by finding the key after each copy.
    let block = format!("{code}\n{}\n", fake::aws_access_key());
    let copies = TEXT_BYTES.div_ceil(block.len());
    let text = block.repeat(copies);

    let scanner = Scanner::new();
    let mut times = Vec::new();
    for _ in 0..RUNS {
        let started = Instant::now();
        let hits = scanner.scan(text.as_bytes(), Escaping::None).len();
        times.push(started.elapsed());
        ensure!(hits >= copies, "the scanner found {hits} of {copies} keys");
    }

    let (megabytes, milliseconds) = (text.len() as f64 / 1e6, percentile(&times, 50));
    println!(
        "\nScanning {megabytes:.0} MB of source on one core with every pattern takes \
         {milliseconds:.1} ms, or {:.2} GB/s: the median of {RUNS} runs\n",
        megabytes / milliseconds
    );
    Ok(())
}
