//! What is in force after an edit, in a worktree, and from the user's own policy.

use std::fs;

use intutic_tests::{Host, Process, TestNet};
use serde_json::{Value, json};

pub(crate) const POLICY: &str = ".intutic/policy.toml";
pub(crate) const REPOSITORY: &str = "git init -q -b main; git config user.name Test
    git config user.email test@example.com; git add -A; git commit -qm first --allow-empty";

pub(crate) fn hosts(net: &TestNet) -> [Host; 3] {
    ["a", "b", "c"].map(|name| net.host(&format!("{name}.example.com")).start())
}

/// The letters of those [`hosts`] that a run in `folder` reaches.
pub(crate) fn reached(net: &TestNet, folder: &str) -> String {
    let script = "for name in a b c; do probe http https://$name.example.com/ | grep -q 'hello from' \
        && printf $name; done; true";
    let mut intutic = net.intutic();
    intutic.current_dir(net.workspace().join(folder));
    let run = net.start_sandbox(&mut intutic, &[], &["sh", "-c", script]).wait();
    run.assert_exit(0);
    run.stdout.clone()
}

pub(crate) fn notes(net: &TestNet) -> String {
    let report = net.told_json(&["check"]).remove(0);
    report["notes"].as_array().unwrap().iter().filter_map(Value::as_str).collect()
}

fn allowing(letters: &str) -> String {
    let rules = String::from_iter(letters.chars().map(|name| format!("'{name}.example.com', ")));
    format!("[egress]\nallow = [{rules}]\n")
}

/// The name and digest of each policy in the evidence of a run.
fn policies(predicate: &Value) -> Vec<[String; 2]> {
    let inputs = predicate["inputs"].as_array().unwrap().iter();
    let named =
        |input: &Value| ["name", "sha256"].map(|key| input[key].as_str().unwrap().to_owned());
    inputs.filter(|input| input["kind"] == "policy").map(named).collect()
}

fn digest(net: &TestNet) -> String {
    net.on_host(&format!("sha256sum {POLICY}"))[..64].to_owned()
}

#[test]
fn after_an_edit_the_trusted_version_applies_less_what_the_edit_takes_away() {
    TestNet::run(|net| {
        let _hosts = hosts(net);
        net.write(POLICY, allowing("ab"));
        net.told(&["trust"]);
        let trusted = digest(net);
        net.write(POLICY, allowing("ac") + "# More.\n[files]\nhide = ['notes']\n");
        net.write("notes", "private");
        assert_eq!(reached(net, "."), "a");

        let run = net.sandbox(&[], &["cat", "notes"]);
        let note = "The trusted version applies, and so does what the change tightens. What it \
            would widen does not (allow c.example.com)";
        assert!(run.stdout.is_empty() && run.stderr.contains(note), "{run}");
        let versions =
            [[POLICY.to_owned(), digest(net)], [format!("{POLICY} (as last trusted)"), trusted]];
        assert_eq!(policies(&run.predicate()), versions);
        run.verify(&["--policy", POLICY]).assert_exit(1);

        let shown = net.told(&["trust"]);
        let changes = [
            r#"  - egress.allow "b.example.com""#,
            r#"  + egress.allow "c.example.com""#,
            r#"  + files.hide "notes""#,
        ];
        assert_eq!(Vec::from_iter(shown.lines().skip(1)), changes);
        assert_eq!(reached(net, "."), "ac");
        assert!(net.told(&["trust"]).ends_with("as before\n"));
    });
}

#[test]
fn a_record_with_only_a_digest_opens_and_a_run_keeps_its_text() {
    TestNet::run(|net| {
        let _hosts = hosts(net);
        let path = net.write(POLICY, allowing("a"));
        let record = json!({"version": 1, "policies": {path.to_str().unwrap(): digest(net)}, "suspects": []});
        net.told(&["key"]);
        fs::write(net.state().join("trust.json"), record.to_string()).unwrap();
        net.write(POLICY, allowing("ab"));
        assert_eq!(reached(net, "."), "");
        net.write(POLICY, allowing("a"));
        assert_eq!(reached(net, "."), "a");
        net.write(POLICY, allowing("ab"));
        assert_eq!(reached(net, "."), "a");
    });
}

#[test]
fn worktrees_share_trust_and_a_folder_that_claims_to_be_one_does_not() {
    TestNet::run(|net| {
        let _hosts = hosts(net);
        net.write(POLICY, allowing("a"));
        net.on_host(&format!("{REPOSITORY}; intutic trust; git worktree add -q ../tree"));
        assert_eq!(reached(net, "../tree"), "a");

        let claims = "cp -r ../tree ../copy
            cp -r ../tree ../forged; cp -r .git/worktrees/tree ../own
            echo gitdir: ../own >../forged/.git; echo $PWD/.git >../own/commondir
            echo ../forged/.git >../own/gitdir; git clone -q . ../clone";
        net.on_host(claims);
        for folder in ["copy", "forged", "clone"] {
            let checked = net.on_host(&format!("cd ../{folder}; intutic check"));
            assert!(checked.contains("would widen (allow a.example.com)"), "{folder}: {checked}");
        }

        // What is saved on a branch reaches the others when it is merged.
        net.on_host("cd ../tree; intutic allow b.example.com --save; git commit -qam more");
        assert_eq!([reached(net, "."), reached(net, "../tree")], ["a", "ab"]);
        net.on_host("git worktree remove ../tree; git merge -q tree; git worktree add -q ../next");
        assert_eq!([reached(net, "."), reached(net, "../next")], ["ab", "ab"]);
        net.on_host("cd ../next; intutic trust --revoke");
        assert_eq!([reached(net, "."), reached(net, "../next")], ["", ""]);
    });
}

#[test]
fn a_saved_permission_leaves_the_version_on_other_branches_trusted() {
    TestNet::run(|net| {
        let _hosts = hosts(net);
        net.write(POLICY, allowing("a"));
        net.on_host(&format!("{REPOSITORY}; intutic trust; git worktree add -q ../tree"));
        net.on_host("intutic allow b.example.com --save; git stash -q");
        assert!(!net.on_host("cd ../tree; intutic check").contains("note"));
        assert_eq!([reached(net, "."), notes(net)], ["a", ""]);
        net.on_host("git stash pop -q");
        assert_eq!([reached(net, "."), notes(net)], ["ab", ""]);

        // Trusting a version by hand replaces them all.
        net.write(POLICY, allowing("c"));
        net.told(&["trust"]);
        assert_eq!(reached(net, "../tree"), "");
    });
}

#[test]
fn the_users_own_policy_applies_everywhere_under_the_managed_one() {
    TestNet::run(|net| {
        let _hosts = hosts(net);
        net.told(&["key"]);
        let own = net.state().join("policy.toml");
        fs::write(&own, allowing("ab") + "[budget]\nrun_usd = 9\n").unwrap();
        net.write(POLICY, allowing("c"));
        assert_eq!(reached(net, "."), "ab");
        net.told(&["trust"]);
        assert_eq!(reached(net, "."), "abc");
        assert!(net.told(&["check"]).contains(&format!("your own policy: {}", own.display())));
        let run = net.sandbox(&[], &["true"]);
        assert_eq!(policies(&run.predicate())[0][0], own.to_str().unwrap());
        assert!(run.verify(&["--policy", POLICY]).stderr.contains("the run also used"));

        net.write_etc(
            "intutic/policy.toml",
            "egress.deny = 'b.example.com'\nbudget.run_usd = 2",
            0o644,
        );
        assert_eq!(reached(net, "."), "ac");
        assert_eq!(net.told_json(&["check"])[0]["budget"], json!({"run_usd": 2.0}));
        fs::write(&own, "[egress]\nalow = []").unwrap();
        net.sandbox(&[], &["true"]).assert_exit(125);
    });
}

#[test]
fn in_the_home_folder_the_users_policy_is_no_project_s_and_the_agent_cannot_change_it() {
    TestNet::run(|net| {
        let own = net.home().join(POLICY);
        net.on_host(
            "mkdir -p ~/.intutic ~/dotfiles; ln -s ../dotfiles/own.toml ~/.intutic/policy.toml",
        );
        fs::write(&own, allowing("a")).unwrap();
        let at_home = |words: &[&str]| {
            Process::run(
                net.intutic().current_dir(net.home()).env_remove("INTUTIC_HOME").args(words),
            )
        };
        let report: Value = at_home(&["check", "--json"]).stdout.parse().unwrap();
        assert_eq!([&report["files"], &report["notes"]], [&json!([POLICY]), &json!([])]);
        assert!(at_home(&["allow", "b.example.com", "--save"]).stderr.contains("is no project"));
        let script = "echo >>.intutic/policy.toml; echo >>dotfiles/own.toml; echo ran";
        assert_eq!(at_home(&["run", "--", "sh", "-c", script]).stdout, "ran\n");
        assert_eq!(fs::read_to_string(own).unwrap(), allowing("a"));
    });
}
