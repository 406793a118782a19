//! Denied hosts, and the locks on what the agent can reach.

use std::os::unix::net::UnixListener;

use intutic_tests::{PROVIDER_HOST, TestNet, messages::history};
use serde_json::json;

use super::{FILE, assert_fails, assert_final, assert_locked, get, manage};
use crate::trust::POLICY;

const DENIED: &str = "403 egress_denied egress.denied";

#[test]
fn a_denied_host_beats_every_flag_file_and_command() {
    TestNet::run(|net| {
        let names = ["no.example.com", "ranged.example.com", PROVIDER_HOST];
        let hosts = names.map(|name| net.host(name).start());
        let _other = net.host("yes.example.com").start();
        let (v4, v6) = (hosts[1].ipv4(), hosts[1].ipv6());
        manage(
            net,
            &format!("egress.deny = ['no.example.com', '{PROVIDER_HOST}', '{v4}/32', '{v6}']"),
        );
        let own = "egress.allow = 'no.example.com'\ngit.remotes = 'https://no.example.com/a.git'\n\
            credentials = { variable = 'TOKEN', hosts = 'no.example.com' }";
        net.write(POLICY, own);
        net.told(&["trust"]);
        for flag in ["--monitor", "--allow", "--ask", "--passthrough"] {
            let rules = names.map(|name| [flag, name]).concat();
            let flags = if flag == "--monitor" { &[flag] } else { &rules[..] };
            let flags = [flags, &["--allow", "yes.example.com"]].concat();
            let mut shell =
                net.shell_through(net.intutic().env("TOKEN", "a-made-up-value"), &flags);
            get(&mut shell, "yes.example.com").assert("200");
            assert_final(&get(&mut shell, names[0]), DENIED);
            assert_final(&get(&mut shell, names[2]), DENIED);
            // An address is known only when it is dialled, which comes after a hold or a handshake.
            let ranged = get(&mut shell, names[1]);
            if ["--monitor", "--allow"].contains(&flag) {
                assert_final(&ranged, DENIED);
            }
            for save in [&[][..], &["--save"]] {
                let told = net.tell(&[&["allow", "no.example.com:8443"], save].concat());
                assert_fails(&told, 2, &format!("{FILE} has `no.example.com` under `deny`"));
            }
            let run = shell.finish();
            assert!(run.stderr.contains("so no.example.com stays refused"), "{run}");
        }
        assert!(hosts.iter().all(|host| host.trace().connections.is_empty()));
        assert_locked(net, &["--host-socket", "any.sock"], "host_sockets");
    });
}

#[test]
fn an_upstream_proxy_is_no_way_to_a_denied_host() {
    TestNet::run(|net| {
        let [proxy, ranged] =
            ["proxy", "ranged"].map(|it| net.host(&format!("{it}.example.com")).start());
        let _other = net.host("yes.example.com").start();
        let through_proxy = |deny: &str, host: &str| {
            manage(net, &format!("egress.deny = '{deny}'"));
            let mut intutic = net.intutic();
            intutic.env("HTTPS_PROXY", "http://proxy.example.com:80");
            let mut shell = net.shell_through(&mut intutic, &["--monitor"]);
            assert_final(&get(&mut shell, host), DENIED);
            shell.finish();
        };
        // The name has an IPv6 address too, which is not denied.
        through_proxy(&ranged.ipv4().to_string(), "ranged.example.com");
        through_proxy(&ranged.ipv4().to_string(), "unresolved.example.com");
        through_proxy("proxy.example.com", "yes.example.com");
        assert!(proxy.trace().connections.is_empty());
    });
}

#[test]
fn a_lock_on_allow_covers_every_way_to_allow_a_host() {
    TestNet::run(|net| {
        let provider = net.provider([]);
        let [_ours, new] = ["ours", "new"].map(|it| net.host(&format!("{it}.example.com")).start());
        manage(net, "egress.allow = 'ours.example.com'\nlocks.allow = true");
        assert_locked(net, &["--allow", "new.example.com"], "allow");
        assert_locked(net, &["--passthrough", "new.example.com"], "allow");
        assert_locked(net, &["--monitor"], "monitor");
        assert_locked(net, &["--host-port", "3128"], "host_ports");

        net.write(
            POLICY,
            "egress = { allow = 'new.example.com', passthrough = 'new.example.com' }",
        );
        net.told(&["trust"]);
        std::fs::write(net.state().join("policy.toml"), "egress.allow = 'GET *'").unwrap();
        let mut shell =
            net.shell(&["--allow", "GET ours.example.com/a", "--ask", "*.example.com:443"]);
        for save in [&[][..], &["--save"]] {
            let told = net.tell(&[&["allow", "new.example.com"], save].concat());
            assert_fails(&told, 2, &format!("{FILE} locks `allow`"));
        }
        assert_final(&get(&mut shell, "new.example.com"), "403 egress_denied egress.default_deny");
        get(&mut shell, "ours.example.com").assert("428 policy_held egress.ask");
        shell.ask(&[], &history("Go.", &[])).assert("200");
        assert!(!provider.generations()[0].contains("intutic allow"));
        let run = shell.finish();
        let note = "so left out allow GET *, allow new.example.com, passthrough new.example.com";
        assert!(run.stderr.contains(note), "{run}");
        assert_eq!(run.predicate()["egress_rules"], json!(["ours.example.com"]));
        assert_eq!(
            run.predicate()["locks"],
            json!(["allow", "monitor", "host_sockets", "host_ports"])
        );
        assert!(new.trace().connections.is_empty());
    });
}

#[test]
fn each_lock_refuses_its_flag_and_its_key_and_no_other() {
    TestNet::run(|net| {
        for (lock, flags, setting, left_out) in [
            ("monitor", ["--allow", "GET *"], "egress.allow = 'GET *'", "allow GET *"),
            (
                "passthrough",
                ["--passthrough", "a.example.com"],
                "egress.passthrough = 'a.example.com'",
                "passthrough a.example.com",
            ),
            (
                "host_sockets",
                ["--host-socket", "a.sock"],
                "network.host_sockets = 'a.sock'",
                "host_sockets a.sock",
            ),
            ("host_ports", ["--host-port", "81"], "network.host_ports = 81", "host_ports 81"),
            ("publish", ["--publish", "81"], "network.publish = 81", "publish 81"),
            (
                "devices",
                ["--device", "/dev/fuse"],
                "files.devices = '/dev/fuse'",
                "devices /dev/fuse",
            ),
        ] {
            manage(net, &format!("locks.{lock} = true"));
            assert_locked(net, &flags, lock);
            net.write("own.toml", setting);
            let run = net.sandbox(&["--policy", "own.toml", "--allow", "b.example.com"], &["true"]);
            run.assert_attested("inspected");
            assert!(
                run.stderr.contains(&format!("locks `{lock}`, so left out {left_out}")),
                "{run}"
            );
            assert_eq!(run.predicate()["egress_rules"], json!(["b.example.com"]));
            assert!(run.predicate()["access"].is_null(), "{}", run.predicate());
        }
        net.write("own.toml", "locks.devices = false");
        assert_fails(
            &net.sandbox(&["--policy", "own.toml"], &["true"]),
            125,
            "only in the managed policy",
        );
    });
}

#[test]
fn a_grant_of_files_opens_no_managed_path_and_no_socket() {
    TestNet::run(|net| {
        let [hidden, fixed] = ["hidden", "fixed"].map(|name| net.write(name, name));
        let socket = net.scratch().join("host.sock");
        let listener = UnixListener::bind(&socket).unwrap();
        listener.set_nonblocking(true).unwrap();
        manage(net, "files = { hide = 'hidden', read_only = 'fixed' }\nlocks.host_sockets = true");
        let [hidden, fixed, socket] = [&hidden, &fixed, &socket].map(|own| own.to_str().unwrap());
        let flags = ["--read", hidden, "--write", hidden, "--write", fixed];
        let (_, said) = net.sandbox_lines(&flags, "inspected", &["cat hidden", "echo new >fixed"]);
        assert!(!said[0].stdout.contains("hidden") && !said[1].status.success(), "{}", said[0]);
        for flag in ["--read", "--write"] {
            let run = net.sandbox(&[flag, socket], &["inside", "unix", socket]);
            assert!(run.stdout == "unreachable\n" && listener.accept().is_err(), "{run}");
        }
    });
}
