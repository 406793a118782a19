//! The latency of a model turn on one kept-alive connection, timed inside the client.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use intutic_tests::TestNet;

use super::conversation::Sources;
use super::upstream::{SOP_PROSE, Upstream};
use super::{nginx, percentile, report_target};

const ROUNDS: usize = 6;
/// Requests at the start of each connection that are not counted.
const WARM_UP: usize = 20;
/// A body's size, and how many are counted for each path in each round.
const CASES: [(usize, usize); 3] = [(2_000, 1000), (TARGET_SIZE, 500), (1_000_000, 80)];
const TARGET_SIZE: usize = 100_000;
const TARGET_RATIO: f64 = 3.0;
const BODIES_FILE: &str = "bodies.jsonl";

#[derive(Clone, Copy, PartialEq)]
enum Path {
    Direct,
    Nginx,
    Intutic,
}

const PATHS: [Path; 3] = [Path::Direct, Path::Nginx, Path::Intutic];

/// One path's samples, by round.
type Rounds = Vec<Vec<Duration>>;

/// Prints the table and returns whether the target is met.
pub(super) fn measure(net: &TestNet, nginx: &str, sources: &Sources) -> Result<bool> {
    let upstream = Upstream::start(net);
    let _nginx = nginx::start(net, nginx, upstream.host.ipv4())?;
    net.write(".intutic/sops/deploys.md", format!("---\ndeny_tools: kubectl\n---\n{SOP_PROSE}\n"));

    println!(
        "\nLatency of a Messages turn in ms: the median of {ROUNDS} rounds' medians, and p99 of all\n"
    );
    println!(
        "| Mean body bytes | Path    | Requests | Median |    p99 | Median / nginx | p99 / nginx |"
    );
    println!(
        "|----------------:|---------|---------:|-------:|-------:|---------------:|------------:|"
    );
    let mut met = false;
    for (size, count) in CASES {
        let bodies: Arc<[String]> = sources.bodies(size, WARM_UP + count).into();
        net.write(BODIES_FILE, bodies.join("\n"));
        let mut samples: [Rounds; 3] = Default::default();
        for round in 0..ROUNDS {
            // Each path takes each place in the order equally often.
            for &path in PATHS.iter().cycle().skip(round).take(PATHS.len()) {
                let times = path.time(net, &upstream, &bodies);
                samples[path as usize]
                    .push(times.with_context(|| format!("{size} bytes, {}", path.name()))?);
            }
        }
        let ratio =
            print_rows(bodies.iter().map(String::len).sum::<usize>() / bodies.len(), &samples);
        met |= size == TARGET_SIZE && ratio <= TARGET_RATIO;
    }
    println!();
    let target =
        format!("a median within {TARGET_RATIO} times nginx's at {} KB", TARGET_SIZE / 1000);
    Ok(report_target(&target, met))
}

impl Path {
    fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Nginx => "nginx",
            Self::Intutic => "intutic",
        }
    }

    fn time(
        self,
        net: &TestNet,
        upstream: &Upstream,
        bodies: &Arc<[String]>,
    ) -> Result<Vec<Duration>> {
        upstream.expect(bodies);
        let client = ["probe", "timed", BODIES_FILE];
        let through = |address: &str| net.direct(&[&client[..], &["--connect", address]].concat());
        let finished = match self {
            Self::Direct => &through(&format!("{}:443", upstream.host.ipv4())),
            Self::Nginx => &through(nginx::ADDRESS),
            Self::Intutic => &*net.sandbox(&["--require", "inspected"], &client),
        };
        ensure!(
            finished.status.success(),
            "the client ended with {}: {}",
            finished.status,
            finished.stderr
        );
        upstream.check(self == Self::Intutic)?;
        finished
            .stdout
            .lines()
            .skip(WARM_UP)
            .map(|line| Ok(Duration::from_nanos(line.parse()?)))
            .collect()
    }
}

/// Returns the product's median as a multiple of nginx's.
fn print_rows(size: usize, samples: &[Rounds; 3]) -> f64 {
    let figures = |path: Path| {
        let rounds = &samples[path as usize];
        let mut medians: Vec<f64> = rounds.iter().map(|round| percentile(round, 50)).collect();
        medians.sort_by(f64::total_cmp);
        (medians[(ROUNDS - 1) / 2].midpoint(medians[ROUNDS / 2]), percentile(&rounds.concat(), 99))
    };
    let (nginx_median, nginx_p99) = figures(Path::Nginx);
    for path in PATHS {
        let (median, p99) = figures(path);
        println!(
            "| {size:>15} | {:<7} | {:>8} | {median:>6.2} | {p99:>6.2} | {:>14.2} | {:>11.2} |",
            path.name(),
            samples[path as usize].iter().map(Vec::len).sum::<usize>(),
            median / nginx_median,
            p99 / nginx_p99,
        );
    }
    figures(Path::Intutic).0 / nginx_median
}
