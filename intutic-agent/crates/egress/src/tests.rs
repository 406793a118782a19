use super::*;

fn egress(rules: &[&str]) -> Egress {
    Egress::new(rules.iter().map(|rule| rule.parse().unwrap()).collect(), false)
}

fn grant(egress: &Egress, host: &str, port: u16) -> Result<Grant, Refusal> {
    egress.grant(&Host::parse(host).unwrap(), port)
}

/// The rule that refuses to dial `address` for `host`, if one does.
fn dial(egress: &Egress, host: &str, address: &str) -> Option<String> {
    let grant = grant(egress, host, 443).unwrap();
    egress.check_address(&grant, address.parse().unwrap()).err().map(|refusal| refusal.rule)
}

#[test]
fn each_form_of_rule_allows_what_it_names_and_no_more() {
    for (rule, allowed, denied) in [
        ("example.com", ("Example.COM.", 80), ("a.example.com", 443)),
        ("EXAMPLE.com.", ("example.com", 443), ("example.com", 8443)),
        ("example.com:22", ("example.com", 22), ("example.com", 443)),
        ("*.example.com", ("a.b.example.com", 443), ("example.com", 443)),
        ("*.example.com:8443", ("a.example.com", 8443), ("badexample.com", 8443)),
        ("192.0.2.1", ("::ffff:192.0.2.1", 80), ("192.0.2.2", 80)),
        ("10.0.0.0/8:5432", ("10.1.2.3", 5432), ("11.0.0.1", 5432)),
        ("::ffff:10.0.0.0/104", ("10.1.2.3", 80), ("11.0.0.1", 80)),
        ("2001:db8::1", ("[2001:db8::1]", 443), ("2001:db8::2", 443)),
        ("[2001:db8::1]:22", ("2001:db8::1", 22), ("2001:db8::1", 443)),
        ("2001:db8::/32:22", ("2001:db8::9", 22), ("2001:db9::9", 22)),
        ("[2001:db8::/32]:22", ("2001:db8::9", 22), ("2001:db8::9", 80)),
    ] {
        let egress = egress(&[rule]);
        assert!(grant(&egress, allowed.0, allowed.1).is_ok(), "{rule} {allowed:?}");
        assert!(grant(&egress, denied.0, denied.1).is_err(), "{rule} {denied:?}");
    }
}

#[test]
fn a_bad_rule_says_what_is_wrong() {
    for (rule, error) in [
        ("https://example.com", RuleError::Url),
        ("example.com/api?key=1", RuleError::Path),
        ("example.com:443/api/../admin", RuleError::Path),
        ("FETCH example.com", RuleError::Method),
        ("a.example.com b.example.com", RuleError::Method),
        ("*", RuleError::AnyHost),
        ("GET POST *", RuleError::AnyHost),
        ("*:22", RuleError::AnyHost),
        ("a.*.example.com", RuleError::Wildcard),
        (".example.com", RuleError::Wildcard),
        ("example.com:0", RuleError::Port),
        ("example.com:https", RuleError::Port),
        ("example.com:53", RuleError::DnsPort),
        ("bücher.example.com", RuleError::NotAscii),
        ("", RuleError::Malformed),
        ("999.0.0.1", RuleError::Malformed),
        ("10.0.0.0/33", RuleError::Malformed),
        ("a.example.com,b.example.com", RuleError::Malformed),
    ] {
        assert_eq!(rule.parse::<Rule>().unwrap_err(), error, "{rule}");
    }
}

#[test]
fn the_flag_in_a_denial_permits_the_host() {
    for (host, port) in
        [("example.com", 443), ("example.com", 22), ("2001:db8::1", 22), ("10.0.0.1", 80)]
    {
        let refusal = grant(&egress(&[]), host, port).unwrap_err();
        assert_eq!((refusal.status, refusal.code), (403, "egress_denied"));
        let (_, flag) = refusal.message.split_once("--allow ").unwrap();
        assert!(grant(&egress(&[flag]), host, port).is_ok(), "{flag}");
    }
}

#[test]
fn only_a_rule_with_a_port_relays_raw_traffic() {
    let egress = egress(&["example.com", "example.com:443"]);
    assert_eq!(grant(&egress, "example.com", 443).unwrap().raw_rule(), Some("example.com:443"));
    assert_eq!(grant(&egress, "example.com", 80).unwrap().raw_rule(), None);
    assert_eq!(grant(&egress, "api.anthropic.com", 443).unwrap().raw_rule(), None);
}

#[test]
fn wildcards_and_monitoring_reach_public_addresses_only() {
    let private = [
        "127.0.0.1",
        "10.0.0.1",
        "172.16.0.1",
        "192.168.0.1",
        "100.64.0.1",
        "198.19.0.1",
        "::1",
        "fd00::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
        "2002:a00:1::",
    ];
    for loose in [egress(&["*.example.com"]), Egress::new(Vec::new(), true)] {
        for address in private {
            let rule = dial(&loose, "a.example.com", address);
            assert_eq!(rule.as_deref(), Some("egress.private_address"), "{address}");
            assert_eq!(dial(&egress(&["a.example.com"]), "a.example.com", address), None);
        }
        for address in ["203.0.113.1", "2001:db8::1", "64:ff9b::cb00:7101"] {
            assert_eq!(dial(&loose, "a.example.com", address), None, "{address}");
        }
    }
    assert!(grant(&Egress::new(Vec::new(), true), "10.0.0.1", 443).is_err());
    assert_eq!(dial(&egress(&["*.example.com", "10.0.0.0/8"]), "a.example.com", "10.0.0.1"), None);
}

#[test]
fn link_local_needs_a_rule_of_its_own() {
    let broad = egress(&["example.com", "0.0.0.0/0", "::/0"]);
    for address in ["169.254.169.254", "fe80::1", "fd00:ec2::254", "::ffff:169.254.1.1"] {
        assert_eq!(dial(&broad, "example.com", address).as_deref(), Some("egress.link_local"));
        assert!(grant(&broad, address, 443).is_err());
        assert_eq!(dial(&egress(&["example.com", address]), "example.com", address), None);
    }
    for address in ["0.0.0.0", "::", "224.0.0.1"] {
        assert_eq!(dial(&broad, "example.com", address).as_deref(), Some("egress.not_a_host"));
    }
}

#[test]
fn providers_are_allowed_less_their_uploads() {
    let built_in = grant(&egress(&[]), "api.anthropic.com", 443).unwrap();
    let named = grant(&egress(&["api.anthropic.com"]), "api.anthropic.com", 443).unwrap();
    for path in
        ["/v1/files", "//v1/./%66iles/", "/v1/x/../FILES;a", "/upload/v1beta/x", "/v1/uploads"]
    {
        assert_eq!(
            built_in.check_request(&["POST"], path).unwrap_err().rule,
            "egress.provider_upload",
            "{path}"
        );
        assert!(named.check_request(&["POST"], path).is_ok());
    }
    assert!(built_in.check_request(&["POST"], "/v1/messages").is_ok());
    assert!(built_in.check_request(&["POST"], "/api/oauth/profiles").is_ok());
    assert!(grant(&egress(&[]), "api.anthropic.com", 80).is_err());
}

#[test]
fn a_claimed_name_must_be_the_granted_one() {
    let grant = grant(&egress(&["*.example.com"]), "a.example.com", 443).unwrap();
    assert!(grant.check_name("SNI", "A.example.com.").is_ok());
    for other in ["b.example.com", "", "a.example.com.b.example.com", "192.0.2.1"] {
        assert_eq!(grant.check_name("Host", other).unwrap_err().rule, "egress.name_mismatch");
    }
}

#[test]
fn a_scope_admits_its_methods_and_what_lies_below_its_path_in_any_spelling() {
    let egress = egress(&["get|HEAD example.com/team/app*.git", "example.com/@scope/*"]);
    let grant = grant(&egress, "example.com", 443).unwrap();
    for (methods, path, is_allowed) in [
        (&["GET"][..], "/team/app.git", true),
        (&["HEAD"], "//team/./app-two.git/info/refs", true),
        (&["PUT"], "/@scope%2fname", true),
        (&["POST"], "/team/app.git", false),
        (&["GET", "DELETE"], "/team/app.git", false),
        (&["GET"], "/team", false),
        (&["GET"], "/team/app.gitx", false),
        (&["GET"], "/teams/app.git", false),
        (&["GET"], "/team/app.git/../../other", false),
        (&["GET"], "/team/app.git/%2e%2E/x", false),
        (&["GET"], "/team/app.git/%252e%252e/x", false),
        (&["GET"], "/team/app.git/..;/x", false),
        (&["GET"], "/team/app.git/x\\..\\..", false),
    ] {
        assert_eq!(grant.check_request(methods, path).is_ok(), is_allowed, "{methods:?} {path}");
    }
    let refusal = grant.check_request(&["POST"], "/a/b").unwrap_err();
    assert!(refusal.message.ends_with("--allow 'POST example.com/a/b'"), "{}", refusal.message);
}

#[test]
fn a_scoped_rule_relays_nothing_and_opens_no_more_of_a_provider_than_it_names() {
    let egress = egress(&["GET example.com:22", "10.0.0.0/8/api", "POST api.openai.com/v1/files"]);
    assert_eq!(grant(&egress, "example.com", 22).unwrap().raw_rule(), None);
    assert!(!egress.relays_port(22));
    assert!(grant(&egress, "10.1.1.1", 80).unwrap().check_request(&["GET"], "/").is_err());
    let provider = grant(&egress, "api.openai.com", 443).unwrap();
    let allowed = ["/v1/files", "/v1/responses", "/v1/uploads"]
        .map(|path| provider.check_request(&["POST"], path).is_ok());
    assert_eq!(allowed, [true, true, false]);
}

fn restrictions(rules: &[&str]) -> Vec<Rule> {
    rules.iter().map(|rule| Rule::restriction(rule).unwrap()).collect()
}

/// What becomes of a request: "sent", "asked", or the rule that refuses it.
fn fate(egress: &Egress, method: &str, host: &str, port: u16) -> String {
    let checked = grant(egress, host, port)
        .and_then(|grant| grant.check_request(&[method], "/a").map(|()| grant));
    match checked {
        Ok(grant) if grant.asks(&[method], "/a").is_some() => "asked".to_owned(),
        Ok(_) => "sent".to_owned(),
        Err(refusal) => refusal.rule,
    }
}

#[test]
fn a_denial_wins_over_whatever_allows_and_suggests_no_flag() {
    let allowed = restrictions(&["GET *", "a.example.com", "b.example.com", "b.example.com:22"]);
    let denied = ["a.example.com", "DELETE b.example.com/a", "203.0.113.0/24", "claude.ai"];
    let egress = Egress::new(allowed, true)
        .passing_through(restrictions(&["b.example.com"]))
        .denying(restrictions(&denied));
    egress.allow("a.example.com".parse().unwrap());
    for (method, host, port, expected) in [
        ("GET", "a.example.com", 443, "egress.denied"),
        ("GET", "a.example.com", 8443, "egress.denied"),
        ("GET", "claude.ai", 443, "egress.denied"),
        ("GET", "203.0.113.1", 80, "egress.denied"),
        ("DELETE", "b.example.com", 443, "egress.denied"),
        ("POST", "b.example.com", 443, "sent"),
    ] {
        assert_eq!(fate(&egress, method, host, port), expected, "{method} {host}:{port}");
    }
    assert_eq!(dial(&egress, "b.example.com", "203.0.113.1").as_deref(), Some("egress.denied"));
    assert_eq!(grant(&egress, "b.example.com", 443).unwrap().passthrough_rule(), None);
    assert!(grant(&egress, "b.example.com", 22).unwrap().raw_rule().is_some());
    assert!(!egress.allows_some_port(&Host::parse("a.example.com").unwrap()));
    let message = grant(&egress, "a.example.com", 443).unwrap_err().message;
    assert!(message.contains("the policy refuses") && !message.contains("--allow"), "{message}");
}

#[test]
fn a_live_denial_lasts_until_the_same_rule_is_allowed() {
    let egress = egress(&["*.example.com"]);
    egress.deny("a.example.com".parse().unwrap());
    egress.allow("GET a.example.com".parse().unwrap());
    let message = grant(&egress, "a.example.com", 443).unwrap_err().message;
    assert!(message.contains("the person") && !message.contains("--allow"), "{message}");
    egress.allow("A.example.com.".parse().unwrap());
    assert_eq!(fate(&egress, "POST", "a.example.com", 443), "sent");
}

#[test]
fn reading_any_host_reaches_only_public_web_ports_and_names_no_host() {
    let egress = egress(&["GET *"]);
    for (method, host, port, expected) in [
        ("GET", "example.com", 443, "sent"),
        ("HEAD", "203.0.113.1", 80, "sent"),
        ("POST", "example.com", 443, "egress.scope"),
        ("POST", "api.anthropic.com", 443, "sent"),
        ("GET", "example.com", 22, "egress.default_deny"),
        ("GET", "10.0.0.1", 80, "egress.default_deny"),
        ("GET", "169.254.169.254", 80, "egress.default_deny"),
        ("GET", "localhost", 80, "egress.default_deny"),
    ] {
        assert_eq!(fate(&egress, method, host, port), expected, "{method} {host}:{port}");
    }
    assert_eq!(dial(&egress, "example.com", "10.0.0.1").as_deref(), Some("egress.private_address"));
    let host = Host::parse("example.com").unwrap();
    assert!(!egress.names(&host) && !"GET *".parse::<Rule>().unwrap().allows(&host, 443));
    assert!(egress.grant(&host, 443).unwrap().is_only_for_reading());
}

#[test]
fn a_bare_star_asks_about_the_rest_and_one_with_a_method_about_all_but_the_model() {
    let asks = restrictions(&["*", "DELETE *"]);
    let rules = [restrictions(&["a.example.com", "GET b.example.com"]), asks.clone()].concat();
    let egress = Egress::new(rules, false).asking(asks);
    for (method, host, expected) in [
        ("POST", "a.example.com", "sent"),
        ("DELETE", "a.example.com", "asked"),
        ("GET", "b.example.com", "sent"),
        ("POST", "b.example.com", "asked"),
        ("GET", "c.example.com", "asked"),
        ("POST", "api.openai.com", "sent"),
        ("DELETE", "api.openai.com", "sent"),
        ("POST", "http-intake.logs.us5.datadoghq.com", "egress.default_deny"),
        ("GET", "10.0.0.1", "egress.default_deny"),
    ] {
        assert_eq!(fate(&egress, method, host, 443), expected, "{method} {host}");
    }
}
