//! A build with more processes than any log should hold.

use intutic_tests::TestNet;

use crate::ALLOW;

#[test]
fn a_hundred_thousand_processes_are_counted_and_none_is_lost_or_logged() {
    TestNet::run(|net| {
        let host = net.host("a.example.com").start();
        // In ten parts, so that each stays within the fixture's time limit for one command.
        let mut shell = net.shell(&ALLOW);
        for _ in 0..10 {
            shell.run("seq 10000 | xargs -P 16 -n 1 /bin/true");
        }
        shell.run("probe http https://a.example.com/");
        let run = shell.finish();
        run.assert_attested("inspected");
        let counters = run.predicate()["ledgers"]["counters"].take();
        assert!(counters["execs"].as_u64() > Some(100_000), "{counters}");
        assert_eq!((counters["lost_process_events"].as_u64(), host.requests().len()), (Some(0), 1));
        assert!(run.events().len() < 30, "{:#?}", run.events());
    });
}
