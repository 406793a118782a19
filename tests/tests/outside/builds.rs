//! Package managers work from a used home with version managers in it, and strict TLS clients accept
//! our CA.

use std::fs;
use std::path::Path;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Response;
use intutic_tests::{Finished, Process, TestNet, body, fake, tools};

const ALLOW: &[&str] = &["--allow", "GET HEAD packages.example.com"];
const REGISTRY: &str = "https://packages.example.com";
/// The name, size and time of every file in the home folder that is not intutic's.
const LISTING: &str = "cd; find . -path ./.intutic -prune -o -path './evidence-*' -prune -o \
    ! -type d -printf '%p %s %T@\\n' | sort | cksum";

fn token() -> String {
    ["Zq7", "madeUp", "4kT9", "xW2b", "Lm8R"].concat()
}

/// A user whose `PATH` starts with some folders of the home, and a registry that wants a token.
struct User<'net> {
    net: &'net TestNet,
    variables: Vec<(&'static str, String)>,
}

impl<'net> User<'net> {
    /// The registry serves the files in `../served`, and a folder's `index.html`.
    fn new(net: &'net TestNet, folders: &[&str]) -> Self {
        let root = net.scratch().join("served");
        net.host("packages.example.com").serve(move |request| {
            let path = root.join(request.uri().path().trim_start_matches('/').replace("%2f", "+"));
            let basic = BASE64_STANDARD.encode(format!("me:{}", token()));
            let login = request.headers().get("authorization").and_then(|own| own.to_str().ok());
            let is_known =
                login.is_some_and(|own| own.ends_with(&token()) || own.ends_with(&basic));
            async move {
                let (path, kind) = if path.is_dir() {
                    (path.join("index.html"), "text/html")
                } else {
                    (path, "application/json")
                };
                let (status, content) = match fs::read(path) {
                    _ if !is_known => (401, Vec::new()),
                    Ok(content) => (200, content),
                    Err(_) => (404, Vec::new()),
                };
                let headers = [
                    ("content-type", kind),
                    ("cache-control", "max-age=3600"),
                    ("etag", "\"1\""),
                    ("www-authenticate", "Basic realm=\"packages\""),
                ];
                let response = headers
                    .iter()
                    .fold(Response::builder(), |own, (name, value)| own.header(*name, *value));
                response.status(status).body(body::full(content)).unwrap()
            }
        });
        let folders = folders.iter().map(|own| format!("{}:", net.home().join(own).display()));
        let path = String::from_iter(folders) + net.on_host("echo $PATH").trim();
        let trust = ["CARGO_HTTP_CAINFO", "NODE_EXTRA_CA_CERTS", "PIP_CERT"];
        let trust = trust.map(|name| (name, net.ca_file().display().to_string()));
        Self { net, variables: [&[("PATH", path)], &trust[..]].concat() }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.net.command(program);
        command.envs(self.variables.clone());
        command
    }

    #[track_caller]
    fn on_host(&self, script: &str) -> String {
        let done = Process::run(self.command("sh").args(["-ec", script]));
        done.assert_exit(0);
        done.stdout
    }

    /// The line must leave the user's home as it was, and find no token there.
    #[track_caller]
    fn in_sandbox(&self, flags: &[&str], line: &str) -> Finished {
        let before = self.on_host(LISTING);
        let search = format!("cd; grep -lsF {} .??* .*/*.* .config/*/*", &token()[..12]);
        let mut intutic = self.command(&tools::intutic());
        let (run, mut results) =
            self.net.sandbox_lines_through(&mut intutic, flags, "inspected", &[&search, line]);
        assert!(
            results[0].stdout.is_empty() && !run.stderr.contains("overlay"),
            "{} {run}",
            results[0]
        );
        assert_eq!(self.on_host(LISTING), before);
        results.remove(1)
    }

    /// Builds with the registry, then from the workspace's layer alone, and then from only what a
    /// build on the host has left.
    #[track_caller]
    fn builds(&self, online: &str, offline: &str) {
        let answers = |flags, line| {
            let built = self.in_sandbox(flags, line);
            assert!(built.stdout.ends_with("42\n"), "{line}: {built}");
        };
        answers(ALLOW, online);
        answers(&[], offline);
        self.on_host(&format!("rm -r ~/.intutic/homes; {online}"));
        answers(&[], offline);
    }

    /// Puts a copy of an installed program or folder in the home, by hard links if it can.
    fn install(&self, from: &str, to: &str) {
        self.on_host(&format!("mkdir -p $(dirname ~/{to}); cp -RLl {from} ~/{to} || {{ rm -rf ~/{to}; cp -RL {from} ~/{to}; }}"));
    }

    /// As pyenv and asdf write them: only the script knows where the program is.
    fn shim(&self, name: &str, program: &str) {
        let script =
            format!("#!/bin/sh\nroot=$(dirname \"$0\")/..\nexec \"$root/{program}\" \"$@\"");
        self.net.write(&format!("../home/{name}"), script);
        self.on_host(&format!("chmod +x ~/{name}"));
    }
}

fn folder_of(program: &str) -> String {
    Path::new(program).parent().unwrap().display().to_string()
}

fn with_path(net: &TestNet, program: &str) -> Command {
    let mut intutic = net.intutic();
    intutic.env("PATH", format!("{}:{}", folder_of(program), net.on_host("echo $PATH").trim()));
    intutic
}

/// Serves a wheel whose module and whose command print 42.
pub(crate) fn serve_wheel(net: &TestNet) -> &'static str {
    let wheel = "answer-1.0-py3-none-any.whl";
    net.write(
        "../wheel/answer.py",
        "def main():\n    print(42)\nif __name__ == '__main__':\n    main()",
    );
    for (name, text) in [
        ("METADATA", "Metadata-Version: 2.1\nName: answer\nVersion: 1.0\n"),
        ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
        ("entry_points.txt", "[console_scripts]\nanswer = answer:main\n"),
        ("RECORD", ""),
    ] {
        net.write(&format!("../wheel/answer-1.0.dist-info/{name}"), text);
    }
    net.write(
        "../served/simple/answer/index.html",
        format!("<!DOCTYPE html><a href='/{wheel}'>{wheel}</a>"),
    );
    net.on_host(&format!("cd ../wheel; {} -m zipfile -c ../served/{wheel} *", tools::python()));
    wheel
}

fn index_with_login() -> String {
    format!("https://me:{}@packages.example.com/simple", token())
}

#[test]
fn cargo_builds_through_rustup() {
    TestNet::run(|net| {
        let user = User::new(net, &[".cargo/bin"]);
        for part in ["bin", "lib"] {
            user.install(
                &format!("{}/../{part}", folder_of(env!("CARGO"))),
                &format!(".rustup/toolchains/own/{part}"),
            );
        }
        user.install(&tools::system("rustup", "rustup"), ".cargo/bin/rustup");
        user.on_host("cd ~/.cargo/bin; ln -s rustup cargo; ln -s rustup rustc; rustup default own");
        let manifest =
            |name| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
        net.write("../answer-1.0.0/Cargo.toml", manifest("answer"));
        net.write("../answer-1.0.0/src/lib.rs", "pub const IT: u8 = 42;");
        net.write(
            "../served/config.json",
            format!(r#"{{"dl": "{REGISTRY}/{{crate}}.crate", "auth-required": true}}"#),
        );
        let digest = net.on_host(
            "cd ..; tar czf served/answer.crate answer-1.0.0; sha256sum served/answer.crate",
        );
        let entry = format!(
            r#"{{"name":"answer","vers":"1.0.0","deps":[],"cksum":"{}","features":{{}}}}"#,
            &digest[..64]
        );
        net.write("../served/an/sw/answer", entry);
        let settings = format!(
            "[registries.own]\nindex = 'sparse+{REGISTRY}/'\ncredential-provider = 'cargo:token'"
        );
        net.write("../home/.cargo/config.toml", settings);
        net.write(
            "../home/.cargo/credentials.toml",
            format!("[registries.own]\ntoken = '{}'", token()),
        );
        net.write(
            "Cargo.toml",
            manifest("app") + "[dependencies]\nanswer = { version = '1', registry = 'own' }",
        );
        net.write("src/main.rs", r#"fn main() { println!("{}", answer::IT) }"#);
        user.builds("cargo run", "cargo clean && cargo run --offline");
    });
}

#[test]
fn npm_installs_a_scoped_package_under_nvm() {
    TestNet::run(|net| {
        let user = User::new(net, &[".nvm/versions/node/own/bin", &folder_of(&tools::node())]);
        user.install(&tools::node(), ".nvm/versions/node/own/bin/node");
        net.write("../package/package.json", r#"{"name": "@team/answer", "version": "1.0.0"}"#);
        net.write("../package/index.js", "module.exports = 42");
        let version = r#"{"name": "@team/answer", "version": "1.0.0", "dist": {"tarball": "https://packages.example.com/a.tgz"}}"#;
        net.write("../served/@team+answer", format!(r#"{{"name": "@team/answer", "dist-tags": {{"latest": "1.0.0"}}, "versions": {{"1.0.0": {version}}}}}"#));
        net.on_host("cd ..; tar czf served/a.tgz package");
        let login = format!("//packages.example.com/:_authToken={}", token());
        net.write(
            "../home/.npmrc",
            format!("registry={REGISTRY}/\n{login}\nupdate-notifier=false\naudit=false"),
        );
        net.write("package.json", "{}");
        let show = r#"node -p 'require("@team/answer")'"#;
        let online = format!("rm -rf node_modules; npm install @team/answer && {show}");
        user.builds(&online, &format!("npm ci --offline && {show}"));

        let global =
            "npm install -g --offline @team/answer && ls ~/.nvm/versions/node/own/lib/node_modules";
        let installed = user.in_sandbox(&[], global);
        assert!(installed.stdout.ends_with("@team\n"), "{installed}");
    });
}

/// A user of pnpm, whose registry has the packages `a`, `b` and `c`.
fn pnpm_user<'net>(net: &'net TestNet, pnpm: &str) -> User<'net> {
    for name in ["a", "b", "c"] {
        let about = format!(r#""name": "{name}", "version": "1.0.0""#);
        net.write("../package/package.json", format!("{{{about}}}"));
        net.write("../package/index.js", format!("module.exports = '{name}'\n"));
        net.on_host(&format!("cd ..; mkdir -p served; tar czf served/{name}.tgz package"));
        let digest = net.on_host(&format!("sha1sum ../served/{name}.tgz"));
        let dist = format!(r#""tarball": "{REGISTRY}/{name}.tgz", "shasum": "{}""#, &digest[..40]);
        let versions = format!(r#""versions": {{"1.0.0": {{{about}, "dist": {{{dist}}}}}}}"#);
        let rest = r#""dist-tags": {"latest": "1.0.0"}, "time": {"1.0.0": "2020-01-01T00:00:00Z"}"#;
        net.write(&format!("../served/{name}"), format!("{{{about}, {versions}, {rest}}}"));
    }
    let login = format!("//packages.example.com/:_authToken={}", token());
    net.write("../home/.npmrc", format!("registry={REGISTRY}/\n{login}\n"));
    net.write("package.json", "{}");
    let mut user = User::new(net, &[&folder_of(pnpm), &folder_of(&tools::node())]);
    let unasked = ["pnpm_config_update_notifier", "npm_config_update_notifier"];
    user.variables.extend(unasked.map(|name| (name, "false".to_owned())));
    // The machine's own settings for npm may name other roots.
    user.variables.push(("npm_config_cafile", net.ca_file().display().to_string()));
    user
}

#[test]
fn pnpm_shares_a_project_with_the_host_and_leaves_its_store_alone() {
    let own_store = "pnpm config set --global store-dir ~/packages";
    for (pnpm, set_up, variable) in [
        (tools::pnpm(), "", None),
        (tools::pnpm(), "", Some("PNPM_HOME")),
        (tools::pnpm(), own_store, None),
        (tools::pnpm_10(), "", None),
    ] {
        TestNet::run(|net| {
            let mut user = pnpm_user(net, &pnpm);
            let folder = net.home().join("pnpm").display().to_string();
            user.variables.extend(variable.map(|name| (name, folder)));
            user.on_host(&format!(
                "{set_up}\npnpm add a; mkdir ../other; cd ../other; echo {{}} >package.json; pnpm add a c"
            ));
            assert_eq!(user.on_host("stat -c %h node_modules/a/index.js"), "3\n");

            // `in_sandbox` checks that the home, and so the store, is as it was.
            let poison = "echo '// poison' | tee -a node_modules/*/index.js >/dev/null";
            user.in_sandbox(ALLOW, &format!("pnpm add b && {poison}")).assert_exit(0);
            let from_the_hosts_store = "pnpm add --offline c && pnpm remove c";
            user.in_sandbox(&[], from_the_hosts_store).assert_exit(0);

            let show = r#"node -p '["a", "b", "c"].map(require).join("")'"#;
            assert!(user.on_host(&format!("pnpm add c; {show}")).ends_with("abc\n"));
            // The host has just linked `c`, which the next run must notice.
            user.in_sandbox(&[], poison).assert_exit(0);
            assert_eq!(user.on_host("! grep -rl poison $(pnpm store path)/files ../other"), "");
        });
    }
}

#[test]
fn npm_trusts_the_run_although_its_settings_name_other_roots() {
    TestNet::run(|net| {
        let mut user = pnpm_user(net, &tools::pnpm());
        user.variables.retain(|(name, _)| *name != "npm_config_cafile");
        let roots = net.ca_file().display().to_string();
        user.on_host(&format!("cp {roots} company.pem; echo cafile=$PWD/company.pem >.npmrc"));
        let install = "npm install --no-audit --fetch-retries 0 a";
        user.in_sandbox(ALLOW, install).assert_exit(0);
        let without_ours = "env -u npm_config_cafile npm view --fetch-retries 0 b 2>&1";
        let refused = user.in_sandbox(ALLOW, without_ours);
        assert!(refused.stdout.contains("certificate"), "{refused}");
    });
}

#[test]
fn pnpm_on_the_host_takes_over_what_the_agent_installed_first() {
    TestNet::run(|net| {
        let user = pnpm_user(net, &tools::pnpm());
        // Where `pnpm login` keeps its token.
        user.on_host("mkdir -p ~/.config/pnpm; grep Token ~/.npmrc >~/.config/pnpm/auth.ini; sed -i /Token/d ~/.npmrc");
        user.in_sandbox(ALLOW, "pnpm add a").assert_exit(0);
        let shown = user.on_host(r#"pnpm add b; node -p 'require("a") + require("b")'"#);
        assert!(shown.ends_with("ab\n"), "{shown}");
    });
}

#[test]
fn an_edit_in_an_environment_that_uv_linked_stays_out_of_its_cache() {
    TestNet::run(|net| {
        serve_wheel(net);
        let user = User::new(net, &[&folder_of(&tools::uv())]);
        let module = "services/api/.venv/lib/*/site-packages/answer.py";
        user.on_host(&format!(
            "mkdir -p services/api; cd services/api; uv venv --python {}
            uv pip install --link-mode hardlink --index-url {} answer",
            tools::python(),
            index_with_login()
        ));
        let about = || user.on_host(&format!("stat -c '%h %a %y' {module}"));
        let before = about();
        user.in_sandbox(&[], "true");
        assert_eq!((&before[..1], about()), ("2", format!("1{}", &before[1..])));
        user.in_sandbox(&[], &format!("(echo; echo 'print(43)') | tee -a {module}")).assert_exit(0);
        assert_eq!(user.on_host("services/api/.venv/bin/python -m answer"), "42\n43\n");
    });
}

#[test]
fn pip_installs_under_pyenv() {
    TestNet::run(|net| {
        let (python, wheel) = (tools::python(), serve_wheel(net));
        let user = User::new(net, &[".pyenv/shims", &folder_of(&python)]);
        user.on_host(&format!("{python} -m venv ~/.pyenv/versions/own"));
        user.shim(".pyenv/shims/python", "versions/own/bin/python");
        let settings = format!(
            "[global]\ndisable-pip-version-check = true\nretries = 0\nindex-url = {}",
            index_with_login()
        );
        net.write("../home/.config/pip/pip.conf", settings);
        let install = |what: &str| {
            format!("python -m pip install --force-reinstall {what} && python -m answer")
        };
        user.builds(&install("answer"), &install(&format!("{REGISTRY}/{wheel}")));
    });
}

#[test]
fn uv_builds_and_uvx_runs_a_tool() {
    TestNet::run(|net| {
        serve_wheel(net);
        let user = User::new(net, &[".local/bin", &folder_of(&tools::python())]);
        for program in ["uv", "uvx"] {
            user.install(
                &format!("{}/{program}", folder_of(&tools::tools_python())),
                &format!(".local/bin/{program}"),
            );
        }
        net.write(
            "../home/.config/uv/uv.toml",
            format!("[[index]]\nurl = '{}'\ndefault = true", index_with_login()),
        );
        net.write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3'\ndependencies = ['answer']");
        let both =
            |flag| format!("rm -rf .venv; test $(uvx {flag} answer) = 42 && uv run {flag} answer");
        user.builds(&both(""), &both("--offline"));

        let tool = user.in_sandbox(&[], "uv tool install --offline answer && answer");
        assert_eq!(tool.stdout, "42\n", "{tool}");
        user.on_host("rm -r ~/.intutic/homes; uv tool install answer");
        assert_eq!(user.in_sandbox(&[], "answer").stdout, "42\n");
    });
}

#[test]
fn go_builds_under_asdf() {
    TestNet::run(|net| {
        let mut user = User::new(net, &[".asdf/shims"]);
        user.install(&format!("{}/..", folder_of(&tools::go())), ".asdf/installs/golang/own");
        user.shim(".asdf/shims/go", "installs/golang/own/bin/go");
        user.variables.push(("GOPATH", net.home().join("code/go").display().to_string()));
        let (module, served) =
            ("example.com/answer@v1.0.0", "../served/example.com/answer/@v/v1.0.0");
        for name in [format!("../module/{module}/go.mod"), format!("{served}.mod")] {
            net.write(&name, "module example.com/answer\n");
        }
        net.write(&format!("../module/{module}/a.go"), "package answer\nconst It = 42\n");
        let zip = "import sys, zipfile; z = zipfile.ZipFile(sys.argv[1], 'w'); [z.write(f) for f in sys.argv[2:]]; z.close()";
        net.on_host(&format!(
            "cd ../module; {} -c \"{zip}\" {served}.zip {module}/*",
            tools::python()
        ));
        let settings = format!(
            "GOPROXY=https://me:{}@packages.example.com\nGOSUMDB=off\nGOFLAGS=-mod=mod\nCGO_ENABLED=0\n",
            token()
        );
        net.write("../home/.config/go/env", settings);
        net.write("../home/.config/go/telemetry/mode", "off");
        net.write("go.mod", "module app\ngo 1.21\nrequire example.com/answer v1.0.0\n");
        net.write(
            "main.go",
            "package main\nimport \"example.com/answer\"\nfunc main() { println(answer.It) }\n",
        );
        user.builds("go run . 2>&1", "go run . 2>&1");
    });
}

#[test]
fn maven_compiles_under_sdkman() {
    TestNet::run(|net| {
        let user = User::new(net, &[".sdkman/candidates/maven/current/bin"]);
        let maven = fs::canonicalize(tools::system("mvn", "maven")).unwrap();
        user.install(
            &format!("{}/..", folder_of(maven.to_str().unwrap())),
            ".sdkman/candidates/maven/own",
        );
        // Java takes the home folder from the user database. Debian has the plugin in a repository.
        net.write_etc("passwd", &format!("root:x:0:0::{}:/bin/sh\n", net.home().display()), 0o644);
        let plugin = "org/apache/maven/plugins/maven-compiler-plugin";
        let version = user.on_host(&format!("ln -s own ~/.sdkman/candidates/maven/current; ln -s /usr/share/maven-repo ../served; ls ../served/{plugin} | head -1"));
        let server = format!(
            "<server><id>own</id><username>me</username><password>{}</password></server>",
            token()
        );
        let mirror =
            format!("<mirror><id>own</id><url>{REGISTRY}</url><mirrorOf>*</mirrorOf></mirror>");
        net.write(
            "../home/.m2/settings.xml",
            format!("<settings><servers>{server}</servers><mirrors>{mirror}</mirrors></settings>"),
        );
        let level = "<maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target>";
        net.write("pom.xml", format!("<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>app</artifactId><version>1</version><properties>{level}</properties></project>"));
        net.write(
            "src/main/java/App.java",
            "class App { public static void main(String[] a) { System.out.println(42); } }",
        );
        let import = format!(
            "keytool -importcert -noprompt -storepass changeit -keystore ../roots -file {}",
            net.ca_file().display()
        );
        user.on_host(&import);
        let build = |flag| {
            let trust = "$(test -e ../roots && echo -Djavax.net.ssl.trustStore=../roots -Djavax.net.ssl.trustStorePassword=changeit)";
            let goal = format!(
                "org.apache.maven.plugins:maven-compiler-plugin:{}:compile",
                version.trim()
            );
            format!(
                "rm -rf target; MAVEN_OPTS=\"-XX:TieredStopAtLevel=1 {trust}\" mvn -B -q -c {flag} {goal} && java -cp target/classes App"
            )
        };
        user.builds(&build(""), &build("--offline"));
    });
}

#[test]
fn git_commits_with_a_pre_commit_that_was_used_on_the_host() {
    TestNet::run(|net| {
        let python = tools::tools_python();
        let user = User::new(net, &[&folder_of(&python)]);
        net.write("../home/.gitconfig", "[user]\nname = Me\nemail = me@example.com");
        let hook = "- {id: check, name: check, entry: check.sh, language: script, always_run: true, verbose: true}";
        net.write("../home/src/hooks/.pre-commit-hooks.yaml", hook);
        net.write("../home/src/hooks/check.sh", "#!/bin/sh\necho checked; ! grep -s forbidden a");
        let revision = user.on_host("cd ~/src/hooks; chmod +x check.sh; git init -q; git add .; git commit -qm a; git rev-parse HEAD");
        let hooks = net.home().join("src/hooks");
        let settings = format!(
            "repos: [{{repo: '{}', rev: '{}', hooks: [{{id: check}}]}}]",
            hooks.display(),
            revision.trim()
        );
        net.write(".pre-commit-config.yaml", settings);
        user.on_host("git init -q; pre-commit install; touch a b; git add .; git commit -qm first");

        // With a change that is not staged, pre-commit saves a patch in its cache.
        let commit = |text| {
            user.in_sandbox(
                &[],
                &format!("echo {text} | tee a b; git add a; git commit -m {text} 2>&1"),
            )
        };
        let (refused, accepted) = (commit("forbidden"), commit("second"));
        assert!(!refused.status.success() && refused.stdout.contains("checked"), "{refused}");
        assert!(accepted.status.success() && accepted.stdout.contains("checked"), "{accepted}");
        assert_eq!(user.on_host("git log --format=%s; cat b"), "second\nfirst\nsecond\n");
    });
}

#[test]
fn gh_finds_no_login_wherever_a_variable_has_put_it() {
    TestNet::run(|net| {
        let hosts =
            format!("git.example.com:\n  user: me\n  oauth_token: {}\n", fake::github_token());
        let in_home = net.home().join("cfg").display().to_string();
        for (variable, folder, below) in [
            ("XDG_CONFIG_HOME", &*in_home, "gh"),
            ("XDG_CONFIG_HOME", "/etc/cfg", "gh"),
            ("GH_CONFIG_DIR", "/etc/gh", "."),
        ] {
            net.write(&format!("{folder}/{below}/hosts.yml"), &hosts);
            net.write(&format!("{folder}/{below}/config.yml"), "version: 1\n");
            let ask = [&tools::gh(), "auth", "token", "--hostname", "git.example.com"];
            let outside = Process::run(net.command(ask[0]).args(&ask[1..]).env(variable, folder));
            assert_eq!(outside.stdout.trim(), fake::github_token(), "{outside}");
            let run = net.start_sandbox(net.intutic().env(variable, folder), &[], &ask).wait();
            assert!(run.stdout.is_empty() && run.stderr.contains("no oauth token"), "{run}");
        }
    });
}

#[test]
fn java_go_and_strict_python_accept_our_certificates() {
    TestNet::run(|net| {
        let (host, java) = (
            net.host("packages.example.com").start(),
            tools::system("java", "default-jdk-headless"),
        );
        let fetch = r#"new java.net.URL("https://packages.example.com/java").openStream().transferTo(System.out);"#;
        net.write("Fetch.java", format!("class Fetch {{ public static void main(String[] a) throws Exception {{ {fetch} }} }}"));
        let strict = "import ssl, urllib.request as r; assert ssl.create_default_context().verify_flags & ssl.VERIFY_X509_STRICT; \
            r.urlopen('https://packages.example.com/python')";
        // cosign is written in Go.
        let agent = format!(
            "java Fetch.java; {} -c \"{strict}\"; {} download signature packages.example.com/go",
            tools::strict_python(),
            tools::cosign()
        );
        let mut intutic = with_path(net, &java);
        let programs = [tools::strict_python(), tools::cosign()]
            .map(|own| Path::new(&own).ancestors().nth(2).unwrap().to_owned());
        intutic
            .args(["run", ALLOW[0], ALLOW[1]])
            .args(programs.iter().flat_map(|own| ["--read".as_ref(), own.as_path()]));
        let run = Process::run(intutic.args(["--", "sh", "-c", &agent]));
        let targets = Vec::from_iter(host.requests().into_iter().map(|request| request.target));
        assert!(
            targets.starts_with(&["/java", "/python", "/v2/"].map(String::from)),
            "{targets:?} {run}"
        );
        assert!(run.stdout.starts_with("hello from") && !run.stderr.contains("Picked up"), "{run}");
    });
}
