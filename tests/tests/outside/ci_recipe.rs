//! Runs the three scripts at the top of `docs/ci.md`, each in a clone of its own.

use intutic_tests::{Process, TestNet, Turn, tools};

use crate::git::repository;

const PAGE: &str = include_str!("../../../docs/ci.md");

#[test]
fn the_recipe_passes_whether_or_not_the_agent_commits() {
    let scripts = PAGE.split("```").skip(1).step_by(2).filter_map(|own| own.strip_prefix("sh\n"));
    let [once, job, review] = Vec::from_iter(scripts)[..] else { panic!("not three scripts") };
    for commit in ["git commit -qam Fix", "true"] {
        TestNet::run(|net| {
            repository(net);
            net.write(".intutic/policy.toml", "version = 1\n");
            net.write("test_a.py", "def test_a():\n    assert open('a').read() == 'fixed\\n'\n");
            net.write("../bin/claude", "#!/bin/sh\nexec probe agent \"$2\"\n");
            net.on_host(
                "chmod +x ../bin/claude; echo __pycache__ >>.gitignore; git add -A; git commit -qm test
                git init -q --bare ../origin; git remote set-url origin ../origin; git push -qu origin main",
            );
            let work = format!("echo fixed >a; {commit}; sleep 0.1; pytest -q");
            let _provider = net.provider([Turn::bash(&work), Turn::text("Done.")]);
            let programs =
                [tools::pytest(), net.scratch().join("bin/claude").display().to_string()];
            let run = |script: String| {
                let mut shell = net.command("bash");
                let variables = net.intutic_with(&programs);
                shell.envs(variables.get_envs().filter_map(|(name, value)| Some((name, value?))));
                let done = Process::run(shell.args(["-eo", "pipefail", "-c", &script]));
                done.assert_exit(0);
                done.stdout
            };
            run(once.to_owned());
            run(format!(
                "export INTUTIC_SIGNING_KEY=$(<../ci.pem) TASK='Fix the test.'
                git clone -q --depth 1 file://$PWD/../origin ../job; cd ../job\n{job}"
            ));
            let said = run(format!("git clone -q ../origin ../reviewer; cd ../reviewer\n{review}"));
            assert!(
                said.starts_with("verified: 1 session produced 1 commit, grade inspected\n"),
                "{said}"
            );
            assert!(said.contains("  signer   ci\n"), "{said}");
        });
    }
}
