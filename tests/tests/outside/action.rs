//! The GitHub Action: its definition under actionlint, and its script as a runner would call it.

use std::fs;
use std::path::Path;

use intutic_tests::{Finished, Process, TestNet, Turn, tools};

use crate::git::repository;

fn checkout(name: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(name).display().to_string()
}

/// The steps `run` and `verify`, with the variables that `action.yml` gives them.
fn job(net: &TestNet, inputs: &[(&str, &str)]) -> [Finished; 2] {
    let temp = tempfile::tempdir_in(net.scratch()).unwrap();
    let mut install = net.command(checkout("action/action.sh"));
    Process::run(install.arg("install").env("RUNNER_TEMP", temp.path())).assert_exit(0);
    ["run", "verify"].map(|step| {
        let mut script = net.command("bash");
        script.arg(temp.path().join("intutic-action.sh")).arg(step).env("RUNNER_TEMP", temp.path());
        script.env("EVIDENCE", temp.path().join("evidence")).env("INPUT_REQUIRE", "inspected");
        script
            .env("GITHUB_OUTPUT", net.home().join("outputs"))
            .env("GITHUB_STEP_SUMMARY", net.home().join("summary"));
        Process::run(script.envs(inputs.iter().copied()))
    })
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
fn the_definition_and_its_example_pass_actionlint() {
    TestNet::run(|net| {
        repository(net);
        let example = fs::read_to_string(checkout("action/example.yml"))
            .unwrap()
            .replace("OWNER/intutic/action@COMMIT", "./action");
        net.write("action/action.yml", fs::read(checkout("action/action.yml")).unwrap());
        net.write(".github/workflows/agent.yml", &example);
        net.direct(&[&tools::actionlint()]).assert_exit(0);
        net.write(".github/workflows/agent.yml", example.replace("fail-on:", "fails-on:"));
        net.direct(&[&tools::actionlint()]).assert_exit(1);
    });
}
