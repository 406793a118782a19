//! Ten times the body, the turns, the rules and the log, and a long session in the console.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use intutic_tests::{Run, TestNet};

use super::conversation::{Plan, Sources};
use super::rig::{PLAN_FILE, Rig, times};
use super::{median, percentile, report_target};

const ROUNDS: usize = 5;
const TARGET_RATIO: f64 = 11.0;
const OPENING_TARGET_MS: f64 = 1000.0;
/// With a connection each, these leave about 10,000 and 100,000 records.
const TURNS: [usize; 2] = [2010, 20_100];

/// Prints the table and returns whether the targets are met.
pub(super) fn measure(net: &TestNet, sources: &Sources) -> Result<bool> {
    let rig = Rig::new(net, sources);
    let play = |plan: &Plan, flags: &[&str]| -> Result<(Run<'_>, Vec<Duration>)> {
        rig.load(plan);
        let run = rig.sandboxed(&[&["timed", PLAN_FILE], flags].concat());
        let times = times(&run)?;
        rig.upstream.check(plan, true).map(|()| (run, times))
    };
    let typical = |plan: &Plan| Ok(percentile(&play(plan, &[])?.1[1..], 50));
    println!("\nIn ms: the median of {ROUNDS}, taken in turn\n");
    println!("| Measure | Small | Ten times that | Ratio |");
    println!("|---|---:|---:|---:|");
    let mut rows = Vec::new();

    let plans = [1_000_000, 10_000_000].map(|size| sources.plan(size..size + 1, 3));
    rows.push(row("A body never seen before: 1 MB", &plans, typical)?);
    let plans = [1_000_000, 10_000_000].map(|size| sources.plan(size..size + 60_000, 1));
    rows.push(row("A turn: 1 MB", &plans, typical)?);

    let short = |turns| sources.plan(1500..1501, turns);
    let all = |plan: &Plan| Ok(percentile(&play(plan, &[])?.1[..1], 50));
    rows.push(row("Requests in one run: 1,000", &[1000, 10_000].map(short), all)?);

    let plan = sources.plan(75_000..125_000, 5);
    rows.push(row("A run of 60 turns: 200 rules", &[200, 2000], |count| {
        let rules =
            (0..count / 2).map(|n| format!("max_calls: a{n} <= 9\nforbid_after: b{n} -> Bash\n"));
        net.write(".intutic/sops/many.md", format!("---\n{}---", String::from_iter(rules)));
        timed(|| play(&plan, &[]).map(drop))
    })?);
    std::fs::remove_file(net.workspace().join(".intutic/sops/many.md"))?;

    let [small, large] = TURNS.map(|turns| play(&short(turns), &["--reconnect"]));
    let runs = [small?.0, large?.0];
    let records = runs[1].predicate()["records"].as_u64().context("no count of records")?;
    ensure!(records >= 100_000, "the long session has only {records} records");
    let verify = |run: &Run<'_>| {
        timed(|| {
            run.verify(&["--require", "inspected"]).assert_exit(0);
            Ok(())
        })
    };
    rows.push(row("`verify`: 10,000 records", &runs, verify)?);

    let (console, mut browser) = (net.console(), net.browser());
    browser.open(&console.url);
    browser.find("td .named", "probe");
    let ids = runs.map(|run| run.predicate()["session"].take());
    let opening = row("A session opens in Chromium: 10,000 records", &ids, |id| {
        browser.click("nav a", "search");
        browser.find("form button", "Search");
        timed(|| {
            browser.open(&format!(
                "{}/#/sessions/{}",
                console.origin,
                id.as_str().unwrap_or_default()
            ));
            browser.find(".evidence.good", "Verified");
            browser.find(".row-turn", "claude-sonnet");
            Ok(())
        })
    })?;
    println!();
    let is_linear =
        rows.iter().chain([&opening]).all(|[small, large]| large / small <= TARGET_RATIO);
    let is_linear =
        report_target(&format!("ten times as much in {TARGET_RATIO} times the time"), is_linear);
    let target = format!("{records} records open within {OPENING_TARGET_MS} ms");
    Ok(report_target(&target, opening[1] < OPENING_TARGET_MS) && is_linear)
}

fn timed(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let started = Instant::now();
    work().map(|()| started.elapsed().as_secs_f64() * 1e3)
}

fn row<T>(name: &str, cases: &[T; 2], mut time: impl FnMut(&T) -> Result<f64>) -> Result<[f64; 2]> {
    let mut samples = [Vec::new(), Vec::new()];
    for at in [0, 1].repeat(ROUNDS) {
        samples[at].push(time(&cases[at]).context(name.to_owned())?);
    }
    let [small, large] = samples.map(median);
    println!("| {name} | {small:.1} | {large:.1} | {:.1} |", large / small);
    Ok([small, large])
}
