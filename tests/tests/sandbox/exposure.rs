//! The flags and settings that change what a run can read, and `doctor --exposure`, which lists it.

use intutic_tests::{Process, TestNet, fake};
use serde_json::{Value, json};

use crate::files::in_home;
use crate::home::{SEARCH, printed, succeeding, with_agents};

#[test]
fn read_and_write_widen_for_one_run() {
    TestNet::run(|net| {
        let home = |name: &str| net.home().join(name).display().to_string();
        for name in ["src/library/a", "Documents/a", ".aws/credentials", ".config/tool/a"] {
            in_home(net, name, "planted\n");
        }
        in_home(net, ".npmrc", "_authToken=planted");
        in_home(net, ".cache/pip/old", "");
        let agent = format!(
            "cd; {SEARCH} . | cut -c3- | sort | xargs; for f in src/library .cache/pip .config Documents; do touch $f/new; done"
        );
        let seen = |flags: &[&str]| net.sandbox(flags, &["sh", "-c", &agent]).stdout.clone();
        let named = [
            "--write",
            &home("src/library"),
            "--write",
            &home(".cache/pip"),
            "--read",
            &home(".npmrc"),
        ];
        assert_eq!(seen(&named), ".npmrc src/library/a\n");
        assert_eq!(seen(&["--read", &home("")]), ".config/tool/a Documents/a src/library/a\n");
        in_home(net, ".cargo/credentials.toml", "[registry]\ntoken = 'planted'");
        assert_eq!(seen(&["--write", &home(".cargo")]), "\n");
        let made = "cd; find . -path ./.intutic -prune -o -name new -print | sort | xargs";
        assert_eq!(net.on_host(made), "./.cache/pip/new ./src/library/new\n");
        assert_eq!(
            printed(net, "ls -A ~ ~/.config | xargs -n1 | grep -v : | xargs"),
            ".cache .cargo .config .intutic .npmrc .pki new\n"
        );
    });
}

#[test]
fn hide_takes_wildcards() {
    TestNet::run(|net| {
        for name in
            [".env", ".env.local", "a/b/c.key", "c.key", "a/.env", "env", "dump-1/a", "dump-10/a"]
        {
            net.write(name, "planted");
        }
        for name in [".bashrc", ".profile", ".cache/pip/own.key", ".cache/pip/other"] {
            in_home(net, name, "# planted");
        }
        let policy = "[files]\nhide = ['.env*', '**/*.key', 'dump-?', '~/**/*.key', '~/.*rc']";
        net.write(".intutic/policy.toml", policy);
        let search = format!("{SEARCH} . | sort | xargs; cd; {SEARCH} . | sort | xargs");
        assert_eq!(
            printed(net, &search),
            "./a/.env ./dump-10/a ./env\n./.cache/pip/other ./.profile\n"
        );

        net.write(".intutic/policy.toml", "[files]\nwrite = ['a/*']");
        let refused = net.sandbox(&[], &["true"]);
        refused.assert_exit(125);
        assert!(refused.stderr.contains("only `hide` and `devices` take a wildcard"), "{refused}");
    });
}

#[test]
fn a_denied_variable_stays_out_even_as_a_stand_in_or_through_the_shells_settings() {
    TestNet::run(|net| {
        net.write(".intutic/policy.toml", "[env]\ndeny = ['CORP_*', 'OPENAI_API_KEY']");
        in_home(net, ".bashrc", "export CORP_LATE=planted");
        let mut intutic = net.intutic();
        intutic.envs([("CORP_ID", "planted"), ("MY_CORP_ID", "kept")]);
        intutic.env("OPENAI_API_KEY", fake::openai_api_key());
        let agent = ". ~/.bashrc; env | grep -e planted -e CORP_ID -e OPENAI";
        let run = succeeding(net, &mut intutic, &["sh", "-c", agent]);
        assert_eq!(run.stdout, "MY_CORP_ID=kept\n");
        assert_eq!(run.predicate()["access"], json!({"env_deny": ["CORP_*", "OPENAI_API_KEY"]}));

        net.write(".intutic/policy.toml", "[env]\ndeny = ['$CORP_ID']");
        assert!(net.sandbox(&[], &["true"]).stderr.contains("policy.toml:2"));
    });
}

#[test]
fn doctor_lists_what_a_run_could_read_and_makes_nothing() {
    TestNet::run(|net| {
        for name in [
            ".claude/.credentials.json",
            ".codex/auth.json",
            ".npmrc",
            ".cache/pip/a",
            "Documents/a",
            "src/library/a",
            "../workspace/.env",
        ] {
            in_home(net, name, "planted");
        }
        net.write(".intutic/policy.toml", "[files]\nhide = ['.env*']\n[env]\ndeny = ['OLD_*']");
        let library = net.home().join("src/library").display().to_string();
        let doctor = |more: &[&str]| {
            let mut doctor = with_agents(net);
            doctor
                .envs([("GH_TOKEN", "planted"), ("OLD_TOKEN", "planted")])
                .env("OPENAI_API_KEY", fake::openai_api_key());
            let told =
                Process::run(doctor.args(["doctor", "--exposure", "--read", &library]).args(more));
            told.assert_exit(0);
            told.stdout
        };
        let report: Value = doctor(&["--json", "--", "claude"]).parse().unwrap();
        let scratch = format!("{}/", net.scratch().display());
        let paths = report["paths"].as_array().unwrap().iter().filter_map(|own| {
            Some(format!(
                "{} {}",
                own["path"].as_str()?.strip_prefix(&scratch)?,
                own["access"].as_str()?
            ))
        });
        let expected = [
            "home private",
            "home/.cache/pip copy-on-write",
            "home/.claude private",
            "home/.claude/.credentials.json login",
            "home/.npmrc copy",
            "home/bin copy-on-write",
            "home/src/library read",
            "workspace write",
            "workspace/.env hidden",
            "workspace/.intutic read",
        ];
        assert_eq!(Vec::from_iter(paths), expected);
        assert_eq!(
            [&report["agents"], &report["secret_variables"]],
            [&json!(["claude"]), &json!(["GH_TOKEN"])]
        );

        let text = doctor(&[]);
        assert!(
            text.contains("state of claude, codex, gemini.")
                && text.contains("\n  ~/.codex/auth.json\n"),
            "{text}"
        );
        assert!(!text.contains("planted") && !text.contains("Documents"), "{text}");
        assert_eq!(
            net.on_host("cd; ls -A . .claude | xargs"),
            ".: .cache .claude .codex .npmrc Documents bin src .claude: .credentials.json\n"
        );
    });
}

#[test]
fn listing_the_exposure_creates_nothing_in_the_workspace() {
    TestNet::run(|net| {
        net.on_host("git init -q; rm -r .git/hooks");
        let before = net.on_host("find . | sort");
        Process::run(net.intutic().args(["doctor", "--exposure"])).assert_exit(0);
        assert_eq!(net.on_host("find . | sort"), before);
    });
}
