//! `intutic fit`, and what its model does to `transition_probability`.

use std::fs;

use intutic_tests::messages::history;
use intutic_tests::{Process, TestNet};

use crate::scene::Scene;

#[test]
fn a_fitted_model_knows_the_workspaces_habits_and_flags_what_they_lack() {
    TestNet::run(|net| {
        let provider = net.provider([]);
        let fit = |words: &[&str]| Process::run(net.intutic().arg("fit").args(words));
        let send = |request| Scene::default().send_in(net, &provider, &[request]);
        // Six calls, and then the same six again.
        let stale = |tools: [&'static str; 2]| {
            let round = Vec::from_iter(
                ["a", "b", "c", "d", "e", "f"]
                    .into_iter()
                    .zip(tools.into_iter().cycle())
                    .map(|(a, tool)| (tool, a, "")),
            );
            history("Again.", &round.repeat(2))
        };
        let fires = |tools| {
            send(stale(tools)).fired().iter().any(|id| id.starts_with("transition_probability"))
        };
        let empty = fit(&[]);
        empty.assert_exit(2);
        assert!(empty.stderr.contains("too little to learn from"), "{empty}");

        let names = Vec::from_iter((0..12).map(|n| n.to_string()));
        for tool in ["Poll", "Look"] {
            send(history(tool, &Vec::from_iter(names.iter().map(|name| (tool, &**name, "")))));
        }
        send(history("Loop.", &[("Stuck", "x", ""); 12]));
        assert_eq!(
            fit(&[]).stdout,
            "  1.00  look -> look\n  1.00  poll -> poll\nfitted 2 transitions from 24 calls of 2 \
             sessions, leaving out 1 that looped or had a refusal\n"
        );
        assert_eq!(
            [["Poll", "Poll"], ["Poll", "Look"], ["New", "New"]].map(fires),
            [false, true, true]
        );
        let inputs = send(history("Go.", &[])).predicate["inputs"].to_string();
        assert!(inputs.contains(r#""kind":"transitions""#), "{inputs}");

        let saved = fs::read_dir(net.state().join("transitions")).unwrap().next().unwrap().unwrap();
        fs::write(saved.path(), "{").unwrap();
        let run = net.sandbox(&[], &["true"]);
        assert!(
            run.status.code() == Some(125) && run.stderr.contains("`intutic fit` again"),
            "{run}"
        );
        assert!(fit(&["--clear"]).stdout.starts_with("cleared"));
        assert_eq!([["Poll", "Poll"], ["Poll", "Look"]].map(fires), [true, false]);
    });
}
