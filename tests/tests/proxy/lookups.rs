//! What a lookup gives: the hosts file's loopback names, SRV and TXT records, and made-up addresses.

use std::fs;

use intutic_tests::{TestNet, wait_until};

use crate::support::ok;

fn add_to_hosts_file(net: &TestNet, lines: &str) {
    net.write_etc("hosts", &(fs::read_to_string("/etc/hosts").unwrap() + lines), 0o644);
}

/// What the network's name server was asked, as `KIND name`.
fn asked(net: &TestNet) -> Vec<String> {
    net.resolver().queries().iter().map(|own| format!("{} {}", own.kind, own.name)).collect()
}

#[test]
fn a_loopback_name_in_the_hosts_file_is_the_agents_own_server() {
    TestNet::run(|net| {
        let hosts_own = net.host("myapp.test").on_loopback().plain_port(7001).start();
        add_to_hosts_file(net, "127.0.0.1 myapp.test db\r\n127.0.1.1 two.test\n::1 six.test # a");
        let mut shell = net.shell(&[]);
        shell.start("inside serve 127.0.0.1:7001 127.0.1.1:7001 '[::1]:7001' &");
        for (name, address) in [
            ("myapp.test", "127.0.0.1"),
            ("db", "127.0.0.1"),
            ("two.test", "127.0.1.1"),
            ("six.test", "[::1]"),
        ] {
            wait_until(name, || {
                shell.run(&format!("probe tcp {name}:7001")) == format!("{address}:7001")
            });
        }
        assert_eq!(shell.finish().predicate()["ledgers"]["kernel"]["flows"], 0);
        assert!(hosts_own.trace().is_empty());
    });
}

#[test]
fn a_rule_or_a_host_port_leads_a_loopback_name_to_the_hosts_server() {
    TestNet::run(|net| {
        let host = net.host("myapp.test").on_loopback().plain_port(7001).start();
        add_to_hosts_file(net, "127.0.0.1 myapp.test\n");
        for flags in [["--allow", "myapp.test:7001"], ["--host-port", "7001"]] {
            let (_, probes) =
                net.sandbox_lines(&flags, "inspected", &["probe http http://myapp.test:7001/"]);
            assert_eq!(ok(&probes[0]), "hello from myapp.test\n");
        }
        assert_eq!(host.requests().len(), 2);
    });
}

#[test]
fn srv_and_txt_are_served_for_exact_names_and_nothing_else_is_asked() {
    TestNet::run(|net| {
        let resolver = net.resolver();
        for name in ["db.example.com", "db.wild.example.com"] {
            resolver.add_service(&format!("_mongodb._tcp.{name}"), "one.example.com", 27017);
            resolver.add_text(name, "replicaSet=own");
        }
        resolver.add_service("_own._udp.example.com", "two.example.com", 99);
        let cases = [
            ("SRV _mongodb._tcp.db.example.com", "NoError\n0 0 27017 one.example.com.\n"),
            ("SRV _MonGoDB._tcp.DB.example.com --tcp", "NoError\n0 0 27017 one.example.com.\n"),
            ("TXT db.example.com", "NoError\nreplicaSet=own\n"),
            ("SRV _own._udp.example.com", "NoError\n0 0 99 two.example.com.\n"),
            ("SRV _ldap._tcp.db.example.com", "NXDomain\n"),
            ("SRV _data._tcp.db.example.com", "NoError\n"),
            ("SRV _mongodb._tcp.data.db.example.com", "NoError\n"),
            ("TXT _mongodb._tcp.db.example.com", "NoError\n"),
            ("TXT data.db.example.com --tcp", "NoError\n"),
            ("MX db.example.com", "NoError\n"),
            ("SRV _mongodb._tcp.db.wild.example.com", "NoError\n"),
            ("TXT db.wild.example.com", "NoError\n"),
        ];
        let lines = cases.map(|(query, _)| format!("probe dns 127.0.0.1 --kind {query}"));
        let flags = ["db.example.com:27017", "_own._udp.example.com", "*.wild.example.com"]
            .map(|rule| ["--allow", rule]);
        let flags = [flags.as_flattened(), &["--monitor"]].concat();
        let (run, probes) = net.sandbox_lines(&flags, "inspected", &lines);

        for (probe, (query, answer)) in probes.iter().zip(cases) {
            assert_eq!(probe.stdout, answer, "{query}: {probe}");
        }
        assert_eq!(
            asked(net),
            [
                "SRV _mongodb._tcp.db.example.com",
                "TXT db.example.com",
                "SRV _own._udp.example.com",
                "SRV _ldap._tcp.db.example.com"
            ]
        );
        assert!(run.stderr.contains("run with --allow db.wild.example.com"), "{run}");
        assert!(!run.stderr.contains("--allow db.example.com"), "{run}");
        assert_eq!(run.events_of("lookup")[0]["name"], "_mongodb._tcp.db.example.com");
    });
}

#[test]
fn a_long_answer_comes_over_tcp_and_a_silent_server_is_passed_over() {
    TestNet::run(|net| {
        let silent = net.host("ns.example.com").plain_port(53).start();
        let servers = [silent.ipv4(), net.resolver().address().ip()];
        let settings = servers.map(|server| format!("nameserver {server}\n")).concat();
        net.write_etc("resolv.conf", &settings, 0o644);
        (0..10).for_each(|n| net.resolver().add_text("db.example.com", &n.to_string().repeat(99)));
        let ask = "probe dns 127.0.0.1 --kind TXT db.example.com";
        let lines = [ask.to_owned(), format!("{ask} --tcp")];
        let (_, probes) = net.sandbox_lines(&["--allow", "db.example.com"], "inspected", &lines);

        assert_eq!(probes[0].stdout, "NoError\ntruncated\n");
        assert_eq!(probes[1].stdout.lines().filter(|line| line.len() == 99).count(), 10);
        assert_eq!(silent.trace().datagrams.len(), 1);
    });
}

#[test]
fn a_name_never_gets_an_address_that_a_rule_names() {
    TestNet::run(|net| {
        let _host = net.host("a.example.com").start();
        let lines = ["probe dns 127.0.0.1 a.example.com", "probe http https://a.example.com/"];
        let address = |flags: &[&str]| {
            let flags = [flags, &["--allow", "a.example.com"]].concat();
            let (_, probes) = net.sandbox_lines(&flags, "inspected", &lines);
            assert_eq!(ok(&probes[1]), "hello from a.example.com\n");
            probes[0].stdout.lines().nth(1).unwrap().to_owned()
        };
        let usual = address(&[]);
        assert_eq!(address(&[]), usual);
        assert_ne!(address(&["--allow", &usual]), usual);
    });
}
