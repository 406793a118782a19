//! A search by host over an evidence store's sessions, before and after they are indexed.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use intutic_tests::listed::{Listed, wait_until_indexable};
use intutic_tests::stored::{Signer, Template};
use intutic_tests::{S3Server, TestNet, Turn};

use super::{percentile, report_target};

const SESSIONS: usize = 10_000;
const SIGNERS: usize = 40;
/// Each session reaches one of this many hosts, besides its model's.
const HOSTS: usize = 100;
const TURNS: usize = 5;
const QUERIES: usize = 9;
const TARGET_MILLIS: f64 = 1000.0;

/// Prints the table and returns whether the target is met.
pub(super) fn measure(net: &TestNet) -> Result<bool> {
    let _host = net.host("docs.example.com").start();
    let fetch = |page| Turn::bash(&format!("probe http https://docs.example.com/{page}"));
    let _provider =
        net.provider(Vec::from_iter((1..TURNS).map(fetch).chain([Turn::text("Done.")])));
    let run = net.sandbox(&["--allow", "docs.example.com"], &["probe", "agent"]);
    run.assert_attested("inspected");

    let (template, folder) = (Template::of(&run), net.scratch().join("share"));
    let signers = Vec::from_iter((0..SIGNERS).map(|n| Signer::new(&format!("dev-{n}"))));
    net.write("signers", String::from_iter(signers.iter().map(Signer::entry)));
    fs::create_dir(&folder)?;
    for n in 0..SESSIONS {
        let host = format!("docs-{}.example.com", n % HOSTS);
        template.store(&folder, n, &signers[n % SIGNERS], &[("docs.example.com", &host)]);
    }
    wait_until_indexable(&folder);
    let bytes =
        fs::read_dir(&folder)?.map(|own| Ok(own?.metadata()?.len())).sum::<Result<u64>>()?;

    let megabytes = bytes / 1_000_000;
    println!(
        "\n`sessions --host` over {SESSIONS} signed sessions of {megabytes} MB in all, in ms\n"
    );
    println!("| Store     | First query | Once indexed | First / indexed |");
    println!("|-----------|------------:|-------------:|----------------:|");
    let in_folder = row(net, "A folder", &folder.display().to_string())?;
    let s3 = net.seaweedfs();
    s3.put_all(&folder);
    let in_bucket = row(net, "SeaweedFS", &s3.location())?;
    println!();
    let target = format!("an indexed query takes under {TARGET_MILLIS} ms");
    Ok(report_target(&target, in_folder.max(in_bucket) < TARGET_MILLIS))
}

/// Prints a store's row, and returns the median time of its indexed queries.
fn row(net: &TestNet, name: &str, store: &str) -> Result<f64> {
    let query = |host: usize| -> Result<Duration> {
        let mut sessions = net.intutic();
        sessions.args(["sessions", "--json", "--signers", "signers", "--from", store, "--host"]);
        sessions.arg(format!("docs-{host}.example.com")).envs(S3Server::reader());
        let started = Instant::now();
        let output = sessions.output()?;
        let time = started.elapsed();
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let listed = Listed(serde_json::from_slice(&output.stdout)?);
        let is_right = listed.0["total"] == SESSIONS / HOSTS
            && listed.unsearched().is_empty()
            && listed.rows().iter().all(|row| row["integrity"] == "verified");
        ensure!(is_right, "the query found the wrong sessions: {}", listed.0["notes"]);
        Ok(time)
    };
    let first = query(0)?.as_secs_f64() * 1e3;
    let indexed = percentile(&(1..=QUERIES).map(query).collect::<Result<Vec<_>>>()?, 50);
    println!("| {name:<9} | {first:>11.0} | {indexed:>12.0} | {:>15.0} |", first / indexed);
    Ok(indexed)
}
