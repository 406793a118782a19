//! What `init` and `suggest` write lets real package managers work.
//!
//! A tool's default registry is played by a test host, under the name that the tool gives.

use std::fs;
use std::process::Command;

use http::{Response, Uri};
use intutic_tests::{Finished, Process, TestNet, body, tools};
use serde_json::json;

use crate::builds::serve_wheel;

/// `program`, with the tools on the `PATH` and none of this machine's settings for them.
fn command(net: &TestNet, program: &str) -> Command {
    let intutic = net.intutic_with(&[tools::node(), tools::python(), tools::go()]);
    let mut command = net.command(program);
    command.envs(intutic.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.envs(["PIP_CONFIG_FILE", "NPM_CONFIG_GLOBALCONFIG"].map(|name| (name, "/dev/null")));
    command
}

#[track_caller]
fn on_host(net: &TestNet, script: &str) -> String {
    let done = Process::run(command(net, "sh").args(["-ec", script]));
    done.assert_exit(0);
    done.stdout.trim().to_owned()
}

fn in_sandbox(net: &TestNet, flags: &[&str], script: &str) -> Finished {
    let mut intutic = command(net, &tools::intutic());
    Process::run(intutic.arg("run").args(flags).args(["--", "sh", "-ec", script]))
}

fn host_of(url: &str) -> String {
    url.parse::<Uri>().unwrap().host().unwrap().to_owned()
}

fn written_rules(net: &TestNet) -> Vec<String> {
    let policy = fs::read_to_string(net.workspace().join(".intutic/policy.toml")).unwrap();
    let rules = policy.lines().filter_map(|line| line.strip_prefix("    \"")?.split('"').next());
    rules.map(str::to_owned).collect()
}

/// Serves the files in `../served`, and a folder's `index.html`.
fn serve(net: &TestNet, host: &str) {
    let root = net.scratch().join("served");
    net.host(host).serve(move |request| {
        let path = root.join(request.uri().path().trim_start_matches('/'));
        let content = fs::read(path.join("index.html")).or_else(|_| fs::read(&path));
        let status = if content.is_ok() { 200 } else { 404 };
        let response = Response::builder().status(status).header("content-type", "text/html");
        async move { response.body(body::full(content.unwrap_or_default())).unwrap() }
    });
}

fn serve_npm_package(net: &TestNet, host: &str, name: &str) {
    let mut version = json!({"name": name, "version": "1.0.0"});
    net.write("../package/package.json", version.to_string());
    net.write("../package/index.js", "console.log(42)");
    net.on_host(&format!("cd ..; mkdir -p served/{name}/-; tar czf served/{name}/-/1.tgz package"));
    version["dist"] = json!({"tarball": format!("https://{host}/{name}/-/1.tgz")});
    let listed =
        json!({"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}});
    net.write(&format!("../served/{name}/index.html"), listed.to_string());
}

#[test]
fn after_init_pip_installs_a_requirements_file_from_its_default_registry() {
    TestNet::run(|net| {
        let ask = "from pip._internal.models.index import PyPI as p; print(p.netloc, p.file_storage_domain)";
        let told = on_host(net, &format!("python3 -c '{ask}'"));
        let (index, files) = told.split_once(' ').unwrap();
        let wheel = serve_wheel(net);
        let link = format!("<!DOCTYPE html><a href='https://{files}/{wheel}'>{wheel}</a>");
        net.write("../served/simple/answer/index.html", link);
        [index, files].iter().for_each(|host| serve(net, host));
        net.write("requirements.txt", "\u{feff}answer==1.0\r\n");

        on_host(net, "intutic init; intutic trust");
        assert_eq!(written_rules(net), [files, index].map(|host| format!("GET HEAD {host}")));
        let install = "python3 -m pip install --target /tmp/own -r requirements.txt";
        let run = in_sandbox(
            net,
            &["--fail-on", "egress"],
            &format!("{install}; python3 /tmp/own/answer.py"),
        );
        assert!(run.status.success() && run.stdout.ends_with("42\n"), "{run}");
    });
}

#[test]
fn after_init_npm_installs_from_its_default_registry() {
    TestNet::run(|net| {
        let registry = host_of(&on_host(net, "npm config get registry"));
        serve(net, &registry);
        serve_npm_package(net, &registry, "answer");
        net.write("web/package.json", r#"{"dependencies": {"answer": "1"}}"#);

        on_host(net, "intutic init; intutic trust");
        assert_eq!(written_rules(net), [format!("GET HEAD {registry}")]);
        let run = in_sandbox(net, &[], "cd web; npm install; node node_modules/answer");
        assert!(run.status.success() && run.stdout.ends_with("42\n"), "{run}");
    });
}

#[test]
fn init_allows_the_registry_that_maven_asks_by_default_or_its_mirror() {
    TestNet::run(|net| {
        let project = "<groupId>own</groupId><artifactId>app</artifactId><version>1</version>";
        net.write(
            "pom.xml",
            format!("<project><modelVersion>4.0.0</modelVersion>{project}</project>"),
        );
        let run = net.sandbox(&[], &["mvn", "--batch-mode", "own:missing:1:goal"]);
        let asked = run.events_of("request")[0]["host"].as_str().unwrap().to_owned();
        on_host(net, "intutic init");
        assert_eq!(written_rules(net), [format!("GET HEAD {asked}")]);

        let mirror =
            "<mirror>\n<mirrorOf>*</mirrorOf>\n<url>https://maven.example.com/all</url></mirror>";
        net.write("../home/.m2/settings.xml", mirror);
        on_host(net, "rm -r .intutic; intutic init");
        assert_eq!(written_rules(net), ["GET HEAD maven.example.com"]);
    });
}

#[test]
fn init_takes_the_users_registries_in_place_of_the_defaults() {
    TestNet::run(|net| {
        for manifest in ["package.json", "go.mod", "Cargo.toml"] {
            net.write(manifest, "");
        }
        let pinned = "\u{feff}-i https://pip.example.com/simple\r\nanswer".encode_utf16();
        net.write("requirements-test.txt", Vec::from_iter(pinned.flat_map(u16::to_le_bytes)));
        net.write("Cargo.lock", "source = \"registry+https://hub.example.com/team/index\"");
        let settings =
            r#"{"dl": "https://files.example.com/{crate}", "api": "https://api.example.com"}"#;
        net.write(
            "../home/.cargo/registry/index/my-index.example.com-1949cf8c/config.json",
            settings,
        );
        on_host(
            net,
            "npm config set registry https://npm.example.com/
            go env -w GOPROXY=https://go.example.com,direct GOSUMDB=sum.example.com+1+key
            intutic init",
        );
        let hosts = ["files", "go", "my-index", "npm", "pip", "sum"];
        assert_eq!(written_rules(net), hosts.map(|own| format!("GET HEAD {own}.example.com")));
    });
}

#[test]
fn init_runs_nothing_of_the_repositorys() {
    TestNet::run(|net| {
        let mark = net.scratch().join("ran").display().to_string();
        for program in ["bin/npm", "bin/node", "bin/python3", "bin/go"] {
            net.write(program, format!("#!/bin/sh\necho {program} >>{mark}"));
        }
        for module in ["pip/__init__.py", "sitecustomize.py", "site.py"] {
            net.write(module, format!("open('{mark}', 'a').write('{module}')"));
        }
        net.write("hook.js", format!("require('fs').appendFileSync('{mark}', 'hook.js')"));
        net.write("go.mod", "module app\ngo 1.999\n");
        for manifest in ["package.json", "requirements.txt"] {
            net.write(manifest, "");
        }
        // As an activated environment, a linked package and an editable install leave it.
        let said = on_host(
            net,
            r#"chmod +x bin/*; mkdir ~/bin; ln -s $PWD/bin/npm ~/bin/npm
            site=$(python3 -I -c 'import site; print(site.getusersitepackages())')
            mkdir -p $site; echo $PWD >$site/app.pth
            PATH=$PWD/bin:bin:~/bin:$PATH PYTHONPATH=. NODE_OPTIONS="-r $PWD/hook.js" intutic init"#,
        );
        assert_eq!(fs::read_to_string(mark).ok(), None);
        for tool in ["npm", "pip", "go"] {
            assert!(said.contains(&format!("({tool}'s registry")), "{said}");
        }
    });
}

#[test]
fn suggest_proposes_a_registry_as_a_whole_so_the_next_package_installs() {
    TestNet::run(|net| {
        ["npm.example.com", "pip.example.com"].iter().for_each(|host| serve(net, host));
        ["first", "second"].iter().for_each(|name| serve_npm_package(net, "npm.example.com", name));
        serve_wheel(net);
        net.write("package.json", "{}");
        net.write(".npmrc", "registry=https://npm.example.com/\naudit=false");
        let pip =
            "python3 -m pip install --target /tmp/own -i https://pip.example.com/simple answer";
        let refused = in_sandbox(net, &[], &format!("npm install first || {pip}"));
        assert!(!refused.status.success(), "{refused}");
        assert!(refused.stderr.contains("/first - intutic refused this"), "{refused}");

        let expected = ["npm", "pip"]
            .map(|own| json!({"rule": format!("GET HEAD {own}.example.com"), "refused": true}));
        assert_eq!(net.told_json(&["suggest"])[0]["allow"], json!(expected));
        net.write("learnt.toml", net.told(&["suggest"]));
        let flags = ["--policy", "learnt.toml", "--fail-on", "egress"];
        in_sandbox(net, &flags, &format!("npm install second; {pip}")).assert_exit(0);
    });
}
