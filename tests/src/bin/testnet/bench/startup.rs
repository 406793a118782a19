//! The wall time of a run that does nothing.

use std::time::Instant;

use intutic_tests::{Process, TestNet};

use super::{percentile, report_target};

const RUNS: usize = 40;
const TARGET_MS: f64 = 150.0;
const BWRAP_ARGS: &str =
    "--unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc true";

/// Prints the table and returns whether the target is met.
pub(super) fn measure(net: &TestNet, bwrap: &str) -> bool {
    // A user makes the key pair only once.
    net.public_key();
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..RUNS {
        let mut intutic = net.intutic();
        // A user's run loads the machine's roots, not one test certificate.
        intutic.env_remove("SSL_CERT_FILE");
        let started = Instant::now();
        let run = net.start_sandbox(&mut intutic, &[], &["true"]).wait();
        ours.push(started.elapsed());
        run.assert_exit(0);
        run.verify(&["--require", "inspected"]).assert_exit(0);

        let started = Instant::now();
        let run = Process::run(net.command(bwrap).args(BWRAP_ARGS.split(' ')));
        theirs.push(started.elapsed());
        run.assert_exit(0);
    }

    println!("\nStart-up in ms, {RUNS} runs of each, taken in turn\n");
    println!("| Command                            | Median | Fastest | Slowest |");
    println!("|------------------------------------|-------:|--------:|--------:|");
    for (name, times) in
        [("bwrap --unshare-all true", &theirs), ("intutic run -- true, attested", &ours)]
    {
        let [median, fastest, slowest] = [50, 0, 100].map(|percent| percentile(times, percent));
        println!("| {name:<34} | {median:>6.1} | {fastest:>7.1} | {slowest:>7.1} |");
    }
    println!();
    report_target(&format!("a median within {TARGET_MS} ms"), percentile(&ours, 50) <= TARGET_MS)
}
