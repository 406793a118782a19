//! The GitHub Action: its definition under actionlint, and its script as a runner would call it.

use std::fs;
use std::path::Path;

use intutic_tests::{Finished, Process, TestNet, Turn, body, tools};

use crate::git::repository;

fn checkout(name: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(name).display().to_string()
}

/// The step `install`, with the runner's files in `temp`.
fn install(net: &TestNet, temp: &Path, inputs: &[(&str, &str)]) -> Finished {
    let mut script = net.command(checkout("action/action.sh"));
    script.arg("install").env("RUNNER_TEMP", temp).env("GITHUB_PATH", temp.join("path"));
    Process::run(script.env("GITHUB_ACTION_PATH", checkout("action")).envs(inputs.iter().copied()))
}

/// The steps after `install`, with the variables that `action.yml` gives them.
fn steps<const N: usize>(
    net: &TestNet,
    names: [&str; N],
    inputs: &[(&str, &str)],
) -> [Finished; N] {
    let temp = tempfile::tempdir_in(net.scratch()).unwrap();
    install(net, temp.path(), inputs).assert_exit(0);
    names.map(|step| {
        let mut script = net.command("bash");
        script.arg(temp.path().join("intutic-action.sh")).arg(step).env("RUNNER_TEMP", temp.path());
        script.env("EVIDENCE", temp.path().join("evidence")).env("INPUT_REQUIRE", "inspected");
        script
            .env("GITHUB_OUTPUT", net.home().join("outputs"))
            .env("GITHUB_STEP_SUMMARY", net.home().join("summary"));
        Process::run(script.envs(inputs.iter().copied()))
    })
}

fn job(net: &TestNet, inputs: &[(&str, &str)]) -> [Finished; 2] {
    steps(net, ["run", "verify"], inputs)
}

#[test]
fn the_script_runs_verifies_and_keeps_the_agent_from_the_runner() {
    TestNet::run(|net| {
        repository(net);
        let _hosts =
            (net.host("a.example.com").start(), net.provider([Turn::bash("kubectl apply")]));
        let key = Process::run(net.intutic().args(["key", "--new"])).stdout;
        let agent = "probe http https://a.example.com/a; env; echo '::error::forged'; echo grade=x >>$GITHUB_OUTPUT || true";
        let allow = "b.example.com\r\n\n  GET a.example.com/a";
        let [run, verify] =
            job(net, &[("INPUT_RUN", agent), ("INPUT_ALLOW", allow), ("INPUT_SIGNING_KEY", &key)]);
        [&run, &verify].iter().for_each(|step| step.assert_exit(0));
        let token = run.stdout.lines().next().unwrap().strip_prefix("::stop-commands::").unwrap();
        assert!(
            run.stdout.ends_with(&format!("\n::{token}::\n"))
                && run.stdout.matches(token).count() == 2,
            "{run}"
        );
        assert!(run.stdout.contains("hello from") && !run.stdout.contains("PRIVATE KEY"), "{run}");
        assert_eq!(net.on_host("cat ~/outputs"), "grade=inspected\n");
        assert!(net.on_host("cat ~/summary").contains("### intutic: verified"));

        let [run, verify] =
            job(net, &[("INPUT_RUN", "probe agent Ship."), ("INPUT_FAIL_ON", "withheld")]);
        run.assert_exit(125);
        assert!(
            verify.status.code() == Some(1) && run.stdout.contains("::warning::"),
            "{run}{verify}"
        );
    });
}

#[test]
fn the_tested_input_demands_each_command() {
    TestNet::run(|net| {
        repository(net);
        net.write("Makefile", "test:\n\tsleep 0.1\n");
        for (agent, tested, cause) in [
            ("make test", "true\n make test\n", ""),
            ("true", "false", ""),
            ("true", "true", "no test command ran"),
            ("make test", "make test\nnpm test", "no test command starts with `npm test`"),
            ("make test; echo b >>a", "make test", "1 file changed"),
        ] {
            let [run, verify] = job(net, &[("INPUT_RUN", agent), ("INPUT_TESTED", tested)]);
            run.assert_exit(0);
            verify.assert_exit((!cause.is_empty()).into());
            assert!(verify.stderr.contains(cause), "{verify}");
        }
    });
}

#[test]
fn an_agents_commit_must_be_its_runs_work() {
    TestNet::run(|net| {
        repository(net);
        let commit = ("INPUT_RUN", "echo more >>a; git commit -qam agent");
        job(net, &[commit]).iter().for_each(|step| step.assert_exit(0));
        net.on_host("echo by hand >>b");
        let [_, verify] = job(net, &[commit]);
        verify.assert_exit(1);
        assert!(verify.stderr.contains("started with uncommitted changes: M b"), "{verify}");
        net.on_host("echo by hand >>b");
        job(net, &[commit, ("INPUT_PRODUCED", "false")])[1].assert_exit(0);
    });
}

#[test]
fn a_pull_request_is_checked_from_its_notes_and_summed_up_as_text() {
    TestNet::run(|net| {
        repository(net);
        net.write("Makefile", "test:\n\tsleep 0.1\n");
        net.on_host("git add -A; git commit -qm tests; git switch -qc agent");
        let work = Turn::bash("echo more >>a; git commit -qam agent; sleep 0.1; make test");
        let _provider = net.provider([work, Turn::text("Done.")]);
        let task = "Fix <img src=x> | [it](https://evil.example.com) @team `now`";
        net.sandbox(&[], &["probe", "agent", task]).assert_exit(0);
        net.on_host(
            "intutic note | git notes --ref intutic append -F -; intutic key --name dev-1 >../signers",
        );
        let inputs = [("INPUT_PRODUCED", "main..agent"), ("INPUT_SIGNERS", "../signers")];
        steps(net, ["verify"], &inputs)[0].assert_exit(0);
        assert_eq!(net.on_host("cat ~/outputs"), "grade=inspected\n");
        let summary = net.on_host("cat ~/summary");
        for row in [
            "| task | <code>Fix &#60;img src&#61;x&#62; &#124; &#91;it&#93;(https&#58;//evil",
            "| signer | <code>dev-1</code> |",
            "| hosts | <code>api&#46;anthropic&#46;com (",
            "| tests | <code>&#96;make test&#96; passed",
            "| findings | none |",
        ] {
            assert!(summary.contains(row), "no {row} in\n{summary}");
        }
        assert!(!summary.contains(['[', '`', '@']) && !summary.contains("<img"), "{summary}");

        net.write("../managed.toml", "version = 1\n");
        let [managed] =
            steps(net, ["verify"], &[inputs[0], inputs[1], ("INPUT_MANAGED", "../managed.toml")]);
        managed.assert_exit(1);

        net.on_host("echo by hand >>b; git commit -qam '# By *hand*'");
        steps(net, ["verify"], &inputs)[0].assert_exit(1);
        assert!(net.on_host("cat ~/summary").contains("(&#35; By &#42;hand&#42;)"));
    });
}

#[test]
fn a_release_is_installed_only_with_its_checksum() {
    TestNet::run(|net| {
        net.on_host(
            "mkdir -p release/bin; echo binary >release/bin/intutic; tar -czf a.tar.gz release",
        );
        let digest = net.on_host("sha256sum a.tar.gz")[..64].to_owned();
        let tarball = fs::read(net.workspace().join("a.tar.gz")).unwrap();
        let _host = net
            .host("downloads.example.com")
            .serve(move |_| std::future::ready(http::Response::new(body::full(tarball.clone()))));
        for (sha256, cause) in
            [(&*digest, ""), (&"0".repeat(64), "so it was not installed"), ("", "Give both")]
        {
            let temp = tempfile::tempdir_in(net.scratch()).unwrap();
            let release = ("INPUT_RELEASE", "https://downloads.example.com/a.tar.gz");
            let inputs = [("INPUT_RUN", "true"), release, ("INPUT_SHA256", sha256)];
            let step = install(net, temp.path(), &inputs);
            assert!(
                step.stderr.contains(cause) && step.status.success() == cause.is_empty(),
                "{step}"
            );
            let folder = fs::read_to_string(temp.path().join("path")).unwrap_or_default();
            let installed = fs::read_to_string(Path::new(folder.trim()).join("intutic")).ok();
            assert_eq!(installed.as_deref(), cause.is_empty().then_some("binary\n"));
        }
    });
}

#[test]
fn a_build_takes_no_toolchain_from_the_workspace() {
    TestNet::run(|net| {
        net.write("rust-toolchain.toml", "[toolchain]\nchannel = '1.60'\n");
        // These stand in for a build of several minutes, and print what would choose its toolchain.
        net.write(
            "../bin/cargo",
            "#!/bin/sh\necho \"${0##*/} $1 with $RUSTUP_TOOLCHAIN in $PWD\"\n",
        );
        net.on_host("chmod +x ../bin/cargo; cp ../bin/cargo ../bin/rustup");
        let temp = tempfile::tempdir_in(net.scratch()).unwrap();
        let path = format!("{}/../bin:/usr/bin:/bin", net.workspace().display());
        let inputs = [("INPUT_RUN", "true"), ("PATH", &path), ("RUSTUP_TOOLCHAIN", "1.60")];
        let place = format!("with {} in {}", env!("CARGO_PKG_RUST_VERSION"), temp.path().display());
        let step = install(net, temp.path(), &inputs);
        assert_eq!(
            step.stdout,
            format!("rustup toolchain {place}\ncargo install {place}\n"),
            "{step}"
        );
    });
}

#[test]
fn the_definition_and_the_workflows_pass_actionlint() {
    TestNet::run(|net| {
        repository(net);
        let [example, pull_request, release] =
            ["action/example.yml", "action/pull-request.yml", ".github/workflows/release.yml"].map(
                |name| {
                    let text = fs::read_to_string(checkout(name)).unwrap();
                    text.replace("OWNER/intutic/action@COMMIT", "./action")
                },
            );
        net.write(".github/workflows/pull-request.yml", pull_request);
        net.write(".github/workflows/release.yml", release);
        net.write("action/action.yml", fs::read(checkout("action/action.yml")).unwrap());
        net.write(".github/workflows/agent.yml", &example);
        net.direct(&[&tools::actionlint()]).assert_exit(0);
        net.write(".github/workflows/agent.yml", example.replace("fail-on:", "fails-on:"));
        net.direct(&[&tools::actionlint()]).assert_exit(1);
    });
}
