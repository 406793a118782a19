//! Package managers fetch, build and fill their caches, and strict TLS clients accept our CA.

use std::fs;
use std::path::Path;
use std::process::Command;

use http::Response;
use intutic_tests::{Host, Process, TestNet, body, tools};

const ALLOW: &[&str] = &["--allow", "GET HEAD packages.example.com"];

/// Serves the files in `../served`, and a folder's `index.html`.
fn registry(net: &TestNet) -> Host {
    let root = net.scratch().join("served");
    net.host("packages.example.com").serve(move |request| {
        let path = root.join(request.uri().path().trim_start_matches('/').replace("%2f", "+"));
        async move {
            let (path, kind) = if path.is_dir() {
                (path.join("index.html"), "text/html")
            } else {
                (path, "application/json")
            };
            let content = fs::read(path);
            let response = Response::builder().status(if content.is_ok() { 200 } else { 404 });
            let response =
                response.header("content-type", kind).header("cache-control", "max-age=3600");
            response.header("etag", "\"1\"").body(body::full(content.unwrap_or_default())).unwrap()
        }
    })
}

fn with_path(net: &TestNet, program: &str) -> Command {
    let (mut intutic, folder) = (net.intutic(), Path::new(program).parent().unwrap().display());
    intutic.env("PATH", format!("{folder}:{}", net.on_host("echo $PATH").trim()));
    intutic
}

/// Builds with the registry, and then again from the cache alone.
fn builds_twice(net: &TestNet, program: &str, online: &str, offline: &str) {
    let _registry = registry(net);
    for (flags, line) in [(ALLOW, online), (&[], offline)] {
        let (_, results) =
            net.sandbox_lines_through(&mut with_path(net, program), flags, "inspected", &[line]);
        assert!(results[0].stdout.ends_with("42\n"), "{}", results[0]);
    }
}

#[test]
fn cargo_builds_with_a_registry() {
    TestNet::run(|net| {
        let manifest =
            |name| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
        net.write("../answer-1.0.0/Cargo.toml", manifest("answer"));
        net.write("../answer-1.0.0/src/lib.rs", "pub const IT: u8 = 42;");
        net.write(
            "../served/config.json",
            r#"{"dl": "https://packages.example.com/{crate}.crate"}"#,
        );
        let digest = net.on_host(
            "cd ..; tar czf served/answer.crate answer-1.0.0; sha256sum served/answer.crate",
        );
        let entry = format!(
            r#"{{"name":"answer","vers":"1.0.0","deps":[],"cksum":"{}","features":{{}}}}"#,
            &digest[..64]
        );
        net.write("../served/an/sw/answer", entry);
        net.write(
            "../home/.cargo/config.toml",
            "[registries.own]\nindex = 'sparse+https://packages.example.com/'",
        );
        net.write(
            "Cargo.toml",
            manifest("app") + "[dependencies]\nanswer = { version = '1', registry = 'own' }",
        );
        net.write("src/main.rs", r#"fn main() { println!("{}", answer::IT) }"#);
        builds_twice(net, env!("CARGO"), "cargo run", "cargo clean && cargo run --offline");
    });
}

#[test]
fn npm_installs_a_scoped_package() {
    TestNet::run(|net| {
        net.write("../package/package.json", r#"{"name": "@team/answer", "version": "1.0.0"}"#);
        net.write("../package/index.js", "module.exports = 42");
        let version = r#"{"name": "@team/answer", "version": "1.0.0", "dist": {"tarball": "https://packages.example.com/a.tgz"}}"#;
        net.write("../served/@team+answer", format!(r#"{{"name": "@team/answer", "dist-tags": {{"latest": "1.0.0"}}, "versions": {{"1.0.0": {version}}}}}"#));
        net.on_host("cd ..; tar czf served/a.tgz package");
        net.write(
            "../home/.npmrc",
            "registry=https://packages.example.com/\nupdate-notifier=false\naudit=false",
        );
        net.write("package.json", "{}");
        let show = r#"node -p 'require("@team/answer")'"#;
        let (online, offline) =
            (format!("npm install @team/answer && {show}"), format!("npm ci --offline && {show}"));
        builds_twice(net, &tools::node(), &online, &offline);
    });
}

#[test]
fn pip_installs_into_a_virtual_environment_and_caches_the_download() {
    TestNet::run(|net| {
        let wheel = "answer-1.0-py3-none-any.whl";
        net.write("../wheel/answer.py", "print(42)");
        net.write(
            "../wheel/answer-1.0.dist-info/METADATA",
            "Metadata-Version: 2.1\nName: answer\nVersion: 1.0\n",
        );
        net.write(
            "../wheel/answer-1.0.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        );
        net.write("../wheel/answer-1.0.dist-info/RECORD", "");
        net.write(
            "../served/simple/answer/index.html",
            format!("<!DOCTYPE html><a href='/{wheel}'>{wheel}</a>"),
        );
        let python = tools::python();
        net.on_host(&format!("cd ../wheel; {python} -m zipfile -c ../served/{wheel} *"));
        net.write_etc("pip.conf", "[global]\ndisable-pip-version-check = true\nretries = 0", 0o644);
        let install = |what: &str| {
            format!("env/bin/pip install --force-reinstall {what} && env/bin/python -m answer")
        };
        let online = format!(
            "{python} -m venv env && {}",
            install("-i https://packages.example.com/simple answer")
        );
        builds_twice(
            net,
            &python,
            &online,
            &install(&format!("https://packages.example.com/{wheel}")),
        );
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
