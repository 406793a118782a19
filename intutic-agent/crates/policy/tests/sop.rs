//! SOP files as people save them.

use intutic_policy::Sop;
use intutic_policy::sop::MAX_FILE_BYTES;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn parse(text: &str) -> Result<Sop, String> {
    Sop::parse("sops/deploy.md", "deploy", text).map_err(|error| error.to_string())
}

#[test]
fn every_way_of_saving_gives_the_same_sop() {
    let clean = "---\nroles: deployer\ndeny_tools: kubectl, terraform\n---\n- One.\n- Two.\n";
    let front = |keys: &str| format!("---\n{keys}\n---\n- One.\n- Two.");
    for saved in [
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        format!("\u{feff}\n  \n{clean}\n\n"),
        clean.replace("---\n", "---- \n\n"),
        front("ROLES : Deployer\n\"Deny_Tools\":kubectl,terraform,"),
        front(
            "# why\nroles: 'deployer' # who\ndeny_tools: \"kubectl\", 'terraform' # what, and [why",
        ),
        front("roles: [deployer]\ndeny_tools: [\"kubectl\", terraform]"),
        front("roles: deployer\ndeny_tools: \"kubectl, terraform\""),
        front(
            "roles:\n- deployer\ndeny_tools: # two\n  - kubectl\n\n  # - helm\n\t- \"terraform\"",
        ),
        front("deny_tools: [\n  kubectl,\n  terraform,\n]\nroles: deployer"),
        front("deny_tools: kubectl,\nterraform,\nroles:deployer"),
        front(
            "  roles: deployer\n  deny_tools: kubectl\n  deny_tools: terraform\n  deny_tools: []",
        ),
        front(
            "source: |\n  it's [from: a wiki\ncite: a\nroles: deployer\ndeny_tools: kubectl, terraform",
        ),
    ] {
        assert_eq!(parse(&saved), Ok(parse(clean).unwrap()), "{saved:?}");
    }
    assert_ne!(parse(&clean.replace(", terraform", "")), parse(clean));
}

#[test]
fn prose_needs_no_front_matter() {
    let prose = "# Title\n\nRoles: whoever is on call.\n\n---\n```\ndeny_tools: example\n```";
    assert_eq!(parse(prose), Ok(parse(&format!("---\n---\n{prose}")).unwrap()));
}

#[test]
fn a_fault_names_its_file_its_line_and_the_mend() {
    for (text, line, words) in [
        ("\n---\ndeny_tools: a\nprose", 2, "never closed; add a line with `---`"),
        ("---\ndeny_tool: a\n---", 2, "did you mean `deny_tools`?"),
        ("---\r\n\r\ndeny-tools: a\r\n---", 3, "did you mean `deny_tools`?"),
        ("---\nrole: a\n---", 2, "did you mean `roles`?"),
        ("---\nxyz: a\n---", 2, "unknown key \"xyz\"; the keys are"),
        (
            "---\nroles: a\nMax_Calls: a <= 1\n---",
            3,
            "`max_calls` is not supported by this version",
        ),
        ("---\nmode: shadow\n---", 2, "not supported by this version"),
        ("---\nroles: a\ndeny_tools = b\n---", 3, "has no key"),
        ("---\nsource: a\n  deny_tools: b\n---", 3, "is not a key of its own"),
        ("---\nsource: a\n- deny_tools: b\n---", 3, "is not a key of its own"),
        ("---\ndeny_tools: a b\n---", 2, "\"a b\" is not a tool name"),
        ("---\ndeny_tools:\n- a\n- Bash(rm:*)\n---", 4, "is not a tool name"),
        ("---\ndeny_tools: mcp__db__*\n---", 2, "wildcards never match"),
        ("---\ndeny_tools: action:deploy\n---", 2, "is not a tool name"),
        ("---\ndeny_tools: “Bash”\n---", 2, "is not a tool name"),
        ("---\nroles: reviewer deployer\n---", 2, "put commas between roles"),
        ("---\ndeny_tools: [a, b\n---", 2, "`[` is never closed"),
        ("---\ndeny_tools: \"a\n---", 2, "quote is never closed"),
        ("deny_tools: a\n---\nprose", 1, "outside the front matter"),
        ("# Title\n---\ndeny_tools: a\n---", 3, "outside the front matter"),
        (&"a".repeat(MAX_FILE_BYTES + 1), 1, "1 MiB"),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.starts_with(&format!("sops/deploy.md:{line}: ")), "{error}");
        assert!(error.contains(words), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_rule_is_never_dropped_in_silence(
        noise in r#"(roles:|source:|---|[ \n\[\]"',:|éa-]){0,8}"#,
        indent in "( |- )?",
    ) {
        let with = |tool| parse(&format!("---\n{noise}\n{indent}deny_tools: {tool}\n---"));
        if let Ok(sop) = with("b") {
            let sop = format!("{sop:?}");
            prop_assert!(sop.contains(r#"deny_tools: ["b"]"#), "{}", sop);
        }
    }
}
