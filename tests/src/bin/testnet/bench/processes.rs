//! What witnessing costs a build that starts many short processes.

use intutic_tests::TestNet;

use super::{median, report_target};

const PROCESSES: u64 = 2_000;
const ROUNDS: usize = 21;
const TARGET: f64 = 1.05;

/// Prints the table and returns whether the target is met.
///
/// The baseline is the same binary with the kernel's types hidden, so that it attaches no
/// tracepoint. The benchmark has a mount namespace of its own.
pub(super) fn measure(net: &TestNet) -> bool {
    let (mut without, mut with) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        net.on_host("mount -t tmpfs none /sys/kernel/btf");
        without.push(milliseconds(net, false));
        net.on_host("umount /sys/kernel/btf");
        with.push(milliseconds(net, true));
    }
    let ratio = median(with.iter().zip(&without).map(|(with, without)| with / without));
    println!(
        "\n{PROCESSES} runs of /bin/true in ms: the medians of {ROUNDS} rounds, taken in turn\n"
    );
    println!("| Not witnessed | Witnessed | Ratio |");
    println!("|--------------:|----------:|------:|");
    println!("| {:>13.0} | {:>9.0} | {ratio:>5.3} |\n", median(without), median(with));
    report_target(&format!("at most {TARGET} times as long"), ratio <= TARGET)
}

/// The time is taken inside the sandbox, so that it leaves out the start-up.
fn milliseconds(net: &TestNet, is_witnessed: bool) -> f64 {
    let script = format!(
        "from=$(date +%s%N); for n in $(seq {PROCESSES}); do /bin/true; done; echo $(($(date +%s%N) - from))"
    );
    let run = net.sandbox(&["--require", "inspected"], &["sh", "-c", &script]);
    run.assert_exit(0);
    let execs = run.predicate()["ledgers"]["counters"]["execs"].as_u64();
    assert_eq!(execs > Some(PROCESSES), is_witnessed, "{run}");
    run.stdout.trim().parse::<f64>().expect("a number of nanoseconds") / 1e6
}
