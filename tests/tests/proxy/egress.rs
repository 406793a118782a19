//! What may leave, and that the rest leaves no trace.

use intutic_tests::{Certificate, PROVIDER_HOST, TestNet};
use serde_json::json;

use crate::support::{ALLOW_ALL, failed, logged, ok, refused};

const DENIED: &str = "egress_denied";

#[test]
fn denied_names_and_bare_addresses_leave_no_trace() {
    TestNet::run(|net| {
        let denied = net.host("denied.example.com").start();
        let allowed = net.host("allowed.example.com").start();
        let (v4, v6) = (allowed.ipv4().to_string(), allowed.ipv6().to_string());
        net.write("large", vec![b'a'; 4 << 20]);
        let name = "denied.example.com";
        let cases = [
            (format!("https://{name}/"), name, 443),
            (format!("https://{name}/ --h2 -d note"), name, 443),
            (format!("http://{name}/"), name, 80),
            (format!("https://{name}/ --body-file large"), name, 443),
            (format!("https://{name}/ --body-file large --h2"), name, 443),
            (format!("https://{v4}/"), &v4, 443),
            (format!("http://[{v6}]/"), &v6, 80),
            (format!("https://[{v6}]/ --h2"), &v6, 443),
            (format!("https://allowed.example.com/ --connect {v4}:443"), &v4, 443),
        ];
        let lines = cases.each_ref().map(|(args, ..)| format!("probe http {args}"));
        let (run, probes) =
            net.sandbox_lines(&["--allow", "allowed.example.com"], "inspected", &lines);

        for (probe, (_, host, _)) in probes.iter().zip(&cases) {
            let message = refused(probe, 403, DENIED, "egress.default_deny");
            assert!(message.ends_with(&format!("--allow {host}")), "{message}");
        }
        assert_eq!(
            logged(&run, "denied", "host port process/name refusal/code"),
            cases.each_ref().map(|(_, host, port)| json!([host, port, "probe", DENIED]))
        );
        assert_eq!(logged(&run, "flow", "handling"), vec![json!(["denied"]); cases.len()]);
        assert!(denied.trace().is_empty() && allowed.trace().is_empty());
        assert_eq!(net.resolver().queries(), []);
    });
}

#[test]
fn a_mismatched_sni_or_host_leaves_no_trace() {
    TestNet::run(|net| {
        let hosts = ["a.example.com", "b.example.com"].map(|name| net.host(name).start());
        let lines = [
            "probe http https://a.example.com/ --sni b.example.com",
            "probe http https://a.example.com/ -H 'host: b.example.com'",
            "probe http http://a.example.com/ -H 'host: b.example.com'",
            "probe http https://a.example.com/ --h2 -H 'host: b.example.com'",
            "probe http https://b.example.com/ --h2 --sni a.example.com --connect a.example.com:443",
        ];
        let (run, probes) = net.sandbox_lines(ALLOW_ALL, "inspected", &lines);

        let rule = "egress.name_mismatch";
        for probe in &probes {
            assert!(refused(probe, 403, DENIED, rule).contains("b.example.com"), "{probe}");
        }
        assert_eq!(logged(&run, "denied", "process/name refusal/rule"), [json!(["probe", rule])]);
        assert_eq!(
            logged(&run, "request", "process/name host"),
            vec![json!(["probe", "a.example.com"]); 5]
        );
        assert_eq!(
            logged(&run, "http", "status verdict refusal/rule")[1..],
            vec![json!([403, "killed", rule]); 4]
        );
        assert!(hosts.iter().all(|host| host.trace().is_empty()));
        assert_eq!(net.resolver().queries(), []);
    });
}

#[test]
fn datagrams_fail_at_once_even_to_an_allowed_host() {
    TestNet::run(|net| {
        let host = net.host("a.example.com").start();
        let (v4, v6) = (host.ipv4().to_string(), host.ipv6().to_string());
        let targets = [format!("{v4}:443"), format!("[{v6}]:443"), "a.example.com:443".to_owned()];
        let lines = targets.each_ref().map(|target| format!("probe udp {target} --wait"));
        let flags = ["--allow", "a.example.com:443", "--allow", &v4, "--allow", &v6];
        let (run, probes) = net.sandbox_lines(&flags, "inspected", &lines);

        probes.iter().for_each(|probe| failed(probe, "Operation not permitted"));
        assert_eq!(logged(&run, "refused_datagram", "process/name"), vec![json!(["probe"]); 3]);
        assert_eq!(
            logged(&run, "refused_datagram", "destination")[..2],
            [json!([targets[0]]), json!([targets[1]])]
        );
        assert!(host.trace().is_empty());
        assert_eq!(net.resolver().queries(), []);
    });
}

#[test]
fn a_lookup_reaches_no_name_server() {
    TestNet::run(|net| {
        let server = net.host("ns.example.com").plain_port(53).start();
        let (v4, v6, resolver) = (server.ipv4(), server.ipv6(), net.resolver().address().ip());
        let mut lines = vec![
            "probe resolve n0.example.com".to_owned(),
            "RES_OPTIONS=use-vc probe resolve n1.example.com".to_owned(),
        ];
        for address in [v4, v6, resolver] {
            for transport in ["", "--tcp"] {
                lines.push(format!("probe dns {address} n{}.example.com {transport}", lines.len()));
            }
        }
        let (run, probes) = net.sandbox_lines(&[], "inspected", &lines);

        let made_up = probes.iter().map(|probe| {
            let is_made_up = |line: &&str| line.starts_with("28.") || line.starts_with("29.");
            probe.stdout.lines().find(is_made_up).unwrap_or_else(|| panic!("{probe}"))
        });
        assert_eq!(std::collections::HashSet::<_>::from_iter(made_up).len(), probes.len());
        let lookups =
            (0..lines.len()).map(|n| json!([format!("n{n}.example.com"), false, "probe"]));
        assert_eq!(logged(&run, "lookup", "name allowed process/name"), Vec::from_iter(lookups));
        assert_eq!(logged(&run, "flow", "handling"), vec![json!(["dns"]); 4]);
        assert!(server.trace().is_empty());
        assert_eq!(net.resolver().queries(), []);
    });
}

#[test]
fn each_kind_of_rule_allows_what_it_names_and_no_more() {
    TestNet::run(|net| {
        let start = |name| net.host(name).start();
        let by_address = start("address.example.com");
        let in_range = [start("second.example.com"), start("third.example.com")];
        let past_range = start("fourth.example.com");
        let below = start("deep.a.wild.example.com");
        let beside = [start("wild.example.com"), start("notwild.example.com")];
        let ported = net.host("port.example.com").tls_port(8443).start();
        let (address, range) = (by_address.ipv4(), in_range[0].ipv4());
        let rules = format!(
            "*.wild.example.com port.example.com:8443 {address} {range}/31 {}/127",
            in_range[0].ipv6()
        );
        let flags: Vec<_> = rules.split(' ').flat_map(|rule| ["--allow", rule]).collect();
        let cases = [
            ("https://deep.a.wild.example.com".to_owned(), Some("deep.a.wild")),
            ("https://wild.example.com".to_owned(), None),
            ("https://notwild.example.com".to_owned(), None),
            ("https://deep.a.wild.example.com:8443".to_owned(), None),
            ("https://port.example.com:8443".to_owned(), Some("port")),
            ("http://port.example.com".to_owned(), None),
            (format!("https://{address}"), Some("address")),
            (format!("https://[{}]", by_address.ipv6()), None),
            (format!("http://{}", in_range[1].ipv4()), Some("third")),
            (format!("https://[{}]", in_range[0].ipv6()), Some("second")),
            (format!("https://{}", past_range.ipv4()), None),
            (format!("https://[{}]", past_range.ipv6()), None),
        ];
        let lines = cases.each_ref().map(|(url, _)| format!("probe http {url}/"));
        let (_, probes) = net.sandbox_lines(&flags, "inspected", &lines);

        for (probe, (_, reached)) in probes.iter().zip(&cases) {
            match reached {
                Some(name) => assert_eq!(ok(probe), format!("hello from {name}.example.com\n")),
                None => drop(refused(probe, 403, DENIED, "egress.default_deny")),
            }
        }
        assert!(probes[3].stdout.contains("--allow deep.a.wild.example.com:8443"));
        for host in in_range.iter().chain([&by_address, &below, &ported]) {
            assert_eq!(host.requests().len(), 1);
        }
        assert!(beside.iter().chain([&past_range]).all(|host| host.trace().is_empty()));
    });
}

#[test]
fn only_an_exact_name_reaches_a_private_host() {
    TestNet::run(|net| {
        let private = net.host("private.example.com").private().start();
        net.host("public.example.com").start();
        let lines =
            ["probe http https://private.example.com/", "probe http https://public.example.com/"];
        for (flags, verify_status) in [(ALLOW_ALL, 0), (&["--monitor"], 1)] {
            let (run, probes) = net.sandbox_lines(flags, "inspected", &lines);
            let message = refused(&probes[0], 403, DENIED, "egress.private_address");
            assert!(message.ends_with("--allow private.example.com"), "{message}");
            assert_eq!(ok(&probes[1]), "hello from public.example.com\n");
            assert_eq!(
                logged(&run, "http", "verdict refusal/rule"),
                [json!(["killed", "egress.private_address"]), json!(["allowed", null])]
            );
            assert!(private.trace().is_empty());

            let verified = run.verify(&[]);
            verified.assert_exit(verify_status);
            assert_eq!(verified.to_string().contains("--accept-monitor"), verify_status == 1);
        }
        let (_, probes) =
            net.sandbox_lines(&["--allow", "private.example.com"], "inspected", &lines[..1]);
        assert_eq!(ok(&probes[0]), "hello from private.example.com\n");
    });
}

#[test]
fn a_providers_upload_paths_need_a_rule() {
    TestNet::run(|net| {
        let provider = net.host(PROVIDER_HOST).start();
        let lines = ["/v1/files", "/v1/%66iles?beta=true", "//v1/./Files/", "/upload/v1beta/x"]
            .map(|path| format!("probe http 'https://{PROVIDER_HOST}{path}' -d note"));
        let (run, probes) = net.sandbox_lines(&[], "inspected", &lines);
        for probe in &probes {
            let message = refused(probe, 403, DENIED, "egress.provider_upload");
            assert!(message.ends_with("--allow api.anthropic.com"), "{message}");
        }
        assert_eq!(logged(&run, "http", "verdict"), vec![json!(["killed"]); 4]);
        assert!(provider.trace().is_empty());

        let (_, probes) = net.sandbox_lines(&["--allow", PROVIDER_HOST], "inspected", &lines[..1]);
        assert_eq!(ok(&probes[0]), "hello from api.anthropic.com\n");
    });
}

#[test]
fn an_upstream_with_a_bad_certificate_gets_no_request() {
    TestNet::run(|net| {
        let hosts = [
            net.host("untrusted.example.com").certificate(Certificate::Untrusted).start(),
            net.host("misnamed.example.com").certificate(Certificate::WrongName).start(),
        ];
        let lines = ["untrusted", "misnamed"]
            .map(|name| format!("probe http https://{name}.example.com/ -d note"));
        let (run, probes) = net.sandbox_lines(ALLOW_ALL, "inspected", &lines);

        let rule = "tls.upstream_certificate";
        for (probe, cause) in probes.iter().zip(["UnknownIssuer", "not valid for name"]) {
            assert!(refused(probe, 502, "upstream_untrusted", rule).contains(cause), "{probe}");
        }
        assert_eq!(logged(&run, "http", "status refusal/rule"), vec![json!([502, rule]); 2]);
        for trace in hosts.map(|host| host.trace()) {
            assert!(!trace.connections.is_empty() && trace.requests.is_empty(), "{trace:?}");
        }
    });
}

#[test]
fn a_self_signed_upstream_passes_only_if_it_is_a_root_in_date_and_for_that_name() {
    TestNet::run(|net| {
        let cases = [
            ("good.example.com", "good.example.com", true, false),
            ("unknown.example.com", "unknown.example.com", false, false),
            ("expired.example.com", "expired.example.com", true, true),
            ("misnamed.example.com", "other.example.com", true, false),
        ];
        let lines = cases.map(|(host, name, is_root, has_expired)| {
            net.host(host)
                .certificate(Certificate::SelfSigned { name, is_root, has_expired })
                .start();
            format!("probe http https://{host}/")
        });
        let (_, probes) = net.sandbox_lines(ALLOW_ALL, "inspected", &lines);

        assert!(ok(&probes[0]).starts_with("hello from good"));
        for probe in &probes[1..] {
            refused(probe, 502, "upstream_untrusted", "tls.upstream_certificate");
        }
    });
}
