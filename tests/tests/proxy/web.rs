//! The rules for any host, `GET *` and `--ask '*'`, and the rules that deny.

use intutic_tests::messages::history;
use intutic_tests::{Asked, Host, Shell, TestNet, Turn};

fn curl(shell: &mut Shell<'_>, words: &str) -> Asked {
    Asked(shell.run(&format!("curl -si {words}")))
}

fn targets(host: &Host) -> Vec<String> {
    host.requests().into_iter().map(|request| request.target).collect()
}

#[test]
fn get_star_reads_any_public_site_and_sends_no_body_by_any_means() {
    TestNet::run(|net| {
        let host = net.host("a.example.com").start();
        let private = net.host("inner.example.com").private().start();
        let mut shell = net.shell(&["--allow", "GET *", "--allow", "GET a.example.com/search"]);
        for words in [
            "https://a.example.com/h2",
            "--http1.1 https://a.example.com/h1 -H 'content-length: 0'",
            "-I http://a.example.com/head",
            "https://a.example.com/search -X GET -d named",
        ] {
            curl(&mut shell, words).assert("200");
        }
        for words in [
            "-d x",
            "-X PUT",
            "-X GET -d x",
            "-X GET -d x --http1.1",
            "-X GET -d x --http1.1 -H 'transfer-encoding: chunked'",
            "-X GET -T - </dev/null",
            "-H 'X-HTTP-Method-Override: PUT'",
            "-H 'X_HTTP_Method_Override: PUT'",
            "-G -d %5Fmethod=put",
            "-G -d .method=put",
            "-G -d 'a=b;_method=put'",
            "--http1.1 -H 'upgrade: websocket' -H 'connection: upgrade'",
        ] {
            let asked = curl(&mut shell, &format!("https://a.example.com/no {words}"));
            assert_eq!(asked.answer(), "403 egress_denied egress.scope", "{words}: {asked}");
        }
        curl(&mut shell, "https://a.example.com/no -X GET -d x").assert_says("it has a body");
        curl(&mut shell, "https://inner.example.com/")
            .assert("403 egress_denied egress.private_address");
        shell.finish();
        assert_eq!(targets(&host), ["/h2", "/h1", "/head", "/search"]);
        assert!(private.trace().is_empty());
    });
}

#[test]
fn ask_star_holds_what_no_rule_allows_but_neither_the_model_nor_telemetry() {
    TestNet::run(|net| {
        let _provider = net.provider([Turn::text("Hello.")]);
        let [known, new, telemetry] = ["a.example.com", "b.example.com", "statsig.anthropic.com"]
            .map(|name| net.host(name).start());
        let flags = ["--ask", "*", "--allow", "a.example.com"];
        let mut shell = net.shell(&flags);
        shell.ask(&[], &history("Hello?", &[])).assert("200");
        curl(&mut shell, "https://a.example.com/known -d x").assert("200");
        curl(&mut shell, "https://statsig.anthropic.com/ -d x")
            .assert("403 egress_denied egress.default_deny");

        curl(&mut shell, "https://b.example.com/@openai%2fcodex/latest")
            .assert("403 egress_denied egress.default_deny");

        let (post, held) = ("https://b.example.com/approved -d x", "428 policy_held egress.ask");
        curl(&mut shell, post).assert(held);
        assert!(new.trace().is_empty());
        net.told(&["approve", &net.pending_approval()]);
        curl(&mut shell, post).assert("200");
        curl(&mut shell, "https://b.example.com/other").assert(held);

        net.told(&["allow", "b.example.com"]);
        curl(&mut shell, "https://b.example.com/allowed").assert("200");
        shell.finish();
        assert_eq!(targets(&known), ["/known"]);
        assert_eq!(targets(&new), ["/approved", "/allowed"]);
        assert!(telemetry.trace().is_empty());
    });
}

#[test]
fn an_untrusted_policy_denies_a_host_whatever_allows_it() {
    TestNet::run(|net| {
        let [denied, other] = ["a.example.com", "b.example.com"].map(|name| net.host(name).start());
        net.write(".intutic/policy.toml", "egress.deny = ['a.example.com', 'PUT *']");
        let mut shell = net.shell(&["--monitor", "--allow", "GET *", "--allow", "a.example.com"]);
        for words in ["https://a.example.com/", "https://b.example.com/no -X PUT"] {
            let asked = curl(&mut shell, words);
            asked.assert("403 egress_denied egress.denied").assert_says("the policy refuses");
            assert!(!asked.0.contains("--allow"), "{asked}");
        }
        curl(&mut shell, "https://b.example.com/yes -d x").assert("200");
        assert!(denied.trace().is_empty());
        assert_eq!(targets(&other), ["/yes"]);
    });
}
