//! From nothing to a first policy: `doctor`, `init`, `trust`, `suggest` and the manual.

use std::fs;

use intutic_tests::{Process, TestNet};
use serde_json::{Value, json};

fn report(net: &TestNet, words: &[&str]) -> Value {
    let done = net.tell(&[words, &["--json"]].concat());
    done.stdout.parse().unwrap_or_else(|_| panic!("{done}"))
}

#[test]
fn init_finds_the_hosts_and_its_policy_applies_while_it_is_trusted() {
    TestNet::run(|net| {
        let _registry = net.host("npm.example.com").start();
        net.write_etc(
            "pip.conf",
            "[global]\nindex-url = https://pip.example.com:8443/simple",
            0o644,
        );
        let remotes = "[remote \"origin\"]\nurl = git@git.example.com:team/app.git\n\
            [remote \"fork\"]\nurl = https://me:p%40ss@hub.example.com/me/app.git\n[remote \"disk\"]\nurl = ../app";
        net.write(".git/config", remotes);
        let lock = "{\r\n\"resolved\": \"https://npm.example.com/a/-/a-1.tgz\",\r\n\"url\": \"https://funding.example.com\"}";
        net.write("web/package-lock.json", lock);
        net.write("web/node_modules/package-lock.json", lock.replace("npm.", "foreign."));
        net.write("Cargo.lock", "source = \"sparse+https://crates.example.com/\"\nsource = \"git+https://hub.example.com/lib/x?rev=1#2\"");
        net.write("requirements.txt", "# https://docs.example.com\n--extra-index-url https://u:p@pip.example.com:8443/simple\n");
        net.write("../home/.npmrc", "\u{feff}@team:registry=https://scoped.example.com/\n");
        net.tell(&["init"]).assert_exit(0);

        let path = net.workspace().join(".intutic/policy.toml");
        let policy = fs::read_to_string(&path).unwrap();
        let rules = Vec::from_iter(
            policy.lines().filter_map(|line| line.strip_prefix("    \"")?.split('"').next()),
        );
        let expected = [
            "GET HEAD crates.example.com",
            "GET HEAD npm.example.com",
            "GET HEAD pip.example.com:8443",
            "GET HEAD scoped.example.com",
            "GET POST PUT hub.example.com/me/app.git",
            "GET POST hub.example.com/lib/x",
            "git.example.com:22",
            "https://hub.example.com/me/app",
        ];
        assert_eq!(rules, expected);
        let checked = report(net, &["check"]);
        assert_eq!(
            [&checked["errors"], &checked["warnings"], &checked["guards_off"]],
            [&json!(0), &json!(0), &json!([])]
        );
        net.tell(&["init"]).assert_exit(2);

        let fetch = || net.sandbox(&[], &["probe", "http", "https://npm.example.com/a"]);
        let passes = || fetch().stdout.contains("hello from");
        assert!(!passes());
        assert!(net.tell(&["trust"]).stdout.contains("  allow GET HEAD npm.example.com\n"));
        assert!(passes());
        assert!(report(net, &["trust", "--list"])["policies"][path.to_str().unwrap()].is_string());
        fs::write(&path, policy.replace("npm.", "other.")).unwrap();
        let changed = fetch();
        assert!(
            changed.stdout.contains("egress_denied")
                && changed.stderr.contains("has changed since it was trusted"),
            "{changed}"
        );
        fs::write(&path, policy).unwrap();
        net.tell(&["trust", "--revoke"]).assert_exit(0);
        assert!(!passes());
    });
}

#[test]
fn init_allows_mcp_servers_by_host_and_names_those_that_it_cannot() {
    TestNet::run(|net| {
        let servers = json!({"mcpServers": {
            "keyed": {"url": "https://me:pw@a.example.com/s/hidden/mcp?key=hidden"},
            "moved": {"url": "${BASE:-https://unused.example.com}/mcp"},
            "bridged": {"command": "bridge", "args": ["https://c.example.com:8443/sse"]},
            "local": {"url": "http://localhost:3845/mcp"},
            "greedy": {"url": "https://${OWN}.example.com/mcp"},
        }});
        net.write(".mcp.json", format!("\u{feff}{servers}\r\n"));
        let variables = [("BASE", "https://b.example.com"), ("OWN", "hidden")];
        let said = Process::run(net.intutic().arg("init").envs(variables)).stdout;
        let policy = fs::read_to_string(net.workspace().join(".intutic/policy.toml")).unwrap();
        let hosts = policy
            .lines()
            .filter_map(|line| line.strip_prefix("    \"GET POST DELETE ")?.split('"').next());
        assert_eq!(Vec::from_iter(hosts), ["a.example.com", "b.example.com", "c.example.com:8443"]);
        assert!(!policy.contains("hidden"), "{policy}");
        assert!(said.contains("put 3845 in `host_ports`") && said.contains("greedy"), "{said}");

        fs::remove_dir_all(net.workspace().join(".intutic")).unwrap();
        net.write(".mcp.json", "{\n,");
        let said = net.told(&["init"]);
        assert!(said.contains(".mcp.json was left out") && said.contains("line 2"), "{said}");
    });
}

#[test]
fn every_setting_that_init_leaves_in_a_comment_is_valid() {
    TestNet::run(|net| {
        net.tell(&["init"]).assert_exit(0);
        for (name, mark) in [("policy.toml", " = "), ("sops/working-rules.md", ": ")] {
            let path = net.workspace().join(".intutic").join(name);
            let text = fs::read_to_string(&path).unwrap();
            let is_setting = |rest: &&str| {
                rest.starts_with('[')
                    || rest.split_once(mark).is_some_and(|(key, _)| !key.contains(' '))
            };
            let lines =
                text.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
            let opened = Vec::from_iter(lines).join("\n");
            assert!(opened.len() < text.len() - 2);
            fs::write(path, opened).unwrap();
        }
        net.tell(&["check"]).assert_exit(0);
    });
}

#[test]
fn an_agent_cannot_trust_a_policy() {
    TestNet::run(|net| {
        net.write(".intutic/policy.toml", "[egress]\nallow = ['example.com']");
        net.sandbox(&[], &["intutic", "trust"]).assert_exit(2);
        assert_eq!(report(net, &["trust", "--list"])["policies"], json!({}));
    });
}

#[test]
fn what_suggest_prints_lets_the_monitored_run_through_and_little_else() {
    TestNet::run(|net| {
        let _hosts = [
            net.host("api.example.com").start(),
            net.host("files.example.com").start(),
            net.host("known.example.com").start(),
        ];
        net.host("db.example.com").serve_tcp(5432, |_| async {});
        let _provider = net.provider([intutic_tests::Turn::text("Hi.")]);
        let agent = "probe agent Go.; probe http https://known.example.com/
            probe http https://api.example.com/v1/items?secret=1; probe http https://api.example.com/v1/items -d x
            for n in 1 2 3 4 5; do probe http https://files.example.com/pool/$n/a.tgz; done
            probe tcp db.example.com:5432 --send '*1' --half-close";
        net.write("known.toml", "[egress]\nallow = ['known.example.com']");
        net.tell(&["suggest"]).assert_exit(2);
        net.tell(&["run", "--monitor", "sh", "-c", agent]);
        Process::run(net.intutic().current_dir(net.home()).args([
            "run",
            "--monitor",
            "probe",
            "http",
            "https://api.example.com/other",
        ]));

        let rules = |flags: &[&str]| {
            report(net, &[&["suggest", "--policy", "known.toml"], flags].concat())["allow"].take()
        };
        let expected = json!([
            {"rule": "GET POST api.example.com/v1/items", "refused": false},
            {"rule": "GET files.example.com/pool", "refused": false},
            {"rule": "db.example.com:5432", "refused": true},
        ]);
        assert_eq!(rules(&[]), expected);
        assert_eq!(rules(&["--hosts"])[0]["rule"], "api.example.com");

        net.write("learnt.toml", net.tell(&["suggest"]).stdout);
        let again =
            net.sandbox(&["--policy", "learnt.toml", "--fail-on", "egress"], &["sh", "-c", agent]);
        assert!(
            again.status.code() != Some(125) && again.stdout.matches("hello from").count() == 8,
            "{again}"
        );
        let rest = net.tell(&["suggest", "--policy", "learnt.toml", again.out.to_str().unwrap()]);
        assert_eq!(rest.stdout, "# The rules in force let all of 1 session through.\n");

        // That run had --out, and is the workspace's and has an id all the same.
        assert_eq!(report(net, &["suggest"])["sessions"], 2);
        let latest = report(net, &["show"]);
        assert_eq!(report(net, &["suggest", latest["id"].as_str().unwrap()])["sessions"], 1);
    });
}

#[test]
fn doctor_tries_a_run_and_names_each_cure() {
    TestNet::run(|net| {
        let healthy = report(net, &["doctor"]);
        assert!(
            healthy["ready"] == true && healthy.to_string().contains("graded inspected"),
            "{healthy}"
        );
        for (lack, status, cure) in [
            ("--old-kernel", 1, "upgrade the kernel"),
            ("--in-user-namespace", 1, "not rootless"),
            ("--without-capability=CAP_NET_ADMIN", 1, "--privileged"),
            ("--without-landlock", 0, "lsm= list"),
        ] {
            let checked = net.direct(&["inside", "launch", lack, "--", "intutic", "doctor"]);
            checked.assert_exit(status);
            assert!(checked.stdout.contains(cure), "{checked}");
        }
    });
}

#[test]
fn a_wrong_call_gets_one_line_with_the_cause_and_the_cure() {
    TestNet::run(|net| {
        let taken = std::net::TcpListener::bind("127.0.0.1:7001").unwrap();
        net.write("key.pem", "not a key");
        std::os::unix::fs::symlink("/etc", net.workspace().join("out")).unwrap();
        for (flags, said) in [
            ("--alow example.com", "a similar argument exists: '--allow'"),
            ("--memory 4", "such as 512M or 4G"),
            ("--host-port 53", "port 53 is DNS"),
            ("--fail-on witheld", "did you mean `withheld`?"),
            ("--passthrough example.com/a", "name only the host"),
            ("--publish 7001", "use another port of the host"),
            ("--publish 7002 --host-port 7002", "give one of them another"),
            ("--write missing", "make it first"),
            ("--write /proc/sys", "is the sandbox's own"),
            ("--write out", "by a link, which an agent could have made; name /etc"),
            ("--signing-key key.pem", "`intutic key --new` prints one"),
            ("--ssh-agent", "start one"),
        ] {
            let run = Process::run(
                net.intutic().arg("run").args(flags.split(' ')).args(["--", "touch", "ran"]),
            );
            run.assert_exit(125);
            assert!(run.stderr.lines().count() == 1 && run.stderr.contains(said), "{flags}: {run}");
        }
        assert!(!net.workspace().join("ran").exists());
        drop(taken);
    });
}

#[test]
fn completions_and_the_man_page_cover_the_commands_and_colour_can_be_turned_off() {
    TestNet::run(|net| {
        let complete =
            "source <(intutic completions bash); COMP_WORDS=(intutic run --host-); COMP_CWORD=2
            _intutic intutic --host- run; echo ${COMPREPLY[@]}";
        assert_eq!(net.direct(&["bash", "-c", complete]).stdout, "--host-port --host-socket\n");
        let page = net.tell(&["man"]).stdout;
        assert!(
            page.contains(".SH \"INTUTIC VERIFY\"")
                && page.contains(r"max\-age")
                && !page.contains("SUPERVISE")
        );
        let is_coloured = |variables: &[&str]| {
            let help = Process::run(
                net.intutic().arg("--help").envs(variables.iter().map(|name| (name, "1"))),
            );
            help.stdout.contains('\u{1b}')
        };
        assert!(is_coloured(&["CLICOLOR_FORCE"]) && !is_coloured(&["CLICOLOR_FORCE", "NO_COLOR"]));
        assert_eq!(report(net, &["pins"]), json!({"version": 1, "pins": []}));
    });
}
