//! What `verify` and `key` make of real evidence, as written and as tampered with.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use base64::prelude::{BASE64_STANDARD, Engine};
use intutic_tests::{Process, Run, TestNet, fake};
use serde_json::{Value, json};

fn a_run(net: &TestNet) -> Run<'_> {
    let _host = net.host("app.example.com").start();
    net.sandbox(&["--allow", "app.example.com"], &["probe", "http", "https://app.example.com/page"])
}

#[track_caller]
fn assert_fails(run: &Run, reason: &str) {
    let verdict = run.verify(&["--require", "degraded"]);
    verdict.assert_exit(1);
    assert!(
        verdict.stdout.is_empty() && verdict.stderr.contains(reason),
        "no {reason:?} in {verdict}"
    );
    let report: Value = serde_json::from_str(&run.verify(&["--json"]).stdout).unwrap();
    assert_eq!((&report["valid"], &report["grade"]), (&json!(false), &Value::Null));
}

#[test]
fn any_change_to_the_log_fails_and_says_where() {
    TestNet::run(|net| {
        let run = a_run(net);
        let path = run.out.join("events.jsonl");
        let log = fs::read_to_string(&path).unwrap();
        let lines: Vec<_> = log.split_inclusive('\n').collect();
        let (last, request) =
            (lines.len() - 1, lines.iter().position(|l| l.contains(r#""/page""#)).unwrap());
        let rearranged = |change: &dyn Fn(&mut Vec<&str>)| {
            let mut lines = lines.clone();
            change(&mut lines);
            lines.concat()
        };

        for (tampered, reason) in [
            (
                log.replace(r#""/page""#, r#""/else""#),
                format!("hash chain at line {}", request + 2),
            ),
            (
                log.replace(r#""exit_status":0"#, r#""exit_status":1"#),
                "digest is not the one".into(),
            ),
            (log.replacen(r#""seq":2"#, "seq", 1), "line 3 was changed".into()),
            (rearranged(&|lines| _ = lines.remove(2)), "line 3 has seq 3 where 2 is due".into()),
            (rearranged(&|lines| lines.swap(2, 3)), "dropped, added or reordered".into()),
            (rearranged(&|lines| lines.push(lines[last])), "dropped, added or reordered".into()),
            (rearranged(&|lines| lines.truncate(last)), format!("was cut: it has {last} of the")),
            (log[..log.len() - 9].to_owned(), format!("was cut in line {}", last + 1)),
            (String::new(), "was cut: it has 0 of the".into()),
            (log.replace('\n', "\r\n"), "CRLF".into()),
        ] {
            fs::write(&path, tampered).unwrap();
            assert_fails(&run, &reason);
        }
        fs::remove_file(&path).unwrap();
        assert_fails(&run, "events.jsonl is missing");
        fs::write(&path, log).unwrap();
        run.verify(&["--require", "inspected"]).assert_exit(0);
    });
}

#[test]
fn an_edited_statement_or_another_key_fails() {
    TestNet::run(|net| {
        let run = a_run(net);
        let path = run.out.join("attestation.json");
        let bundle = fs::read_to_string(&path).unwrap();
        let parsed: Value = serde_json::from_str(&bundle).unwrap();
        let payload = parsed["dsseEnvelope"]["payload"].as_str().unwrap();
        let statement = String::from_utf8(BASE64_STANDARD.decode(payload).unwrap()).unwrap();
        let edited = BASE64_STANDARD.encode(statement.replace("app.example", "abc.example"));

        fs::write(&path, bundle.replace(payload, &edited)).unwrap();
        assert_fails(&run, "the statement was changed after it was signed");
        fs::write(&path, &bundle[..bundle.len() / 2]).unwrap();
        assert_fails(&run, "attestation.json is malformed");
        fs::write(&path, &bundle).unwrap();
        fs::remove_file(net.state().join("signing-key.pem")).unwrap();
        assert_fails(&run, "the signature is not by this key");
    });
}

#[test]
fn the_evidence_has_the_contracts_form_and_says_what_ran() {
    TestNet::run(|net| {
        let commit = "5".repeat(40);
        net.write(".git/HEAD", &commit);
        net.write(".intutic/sops/care.md", "Take care.\n");
        let run =
            Process::run(net.intutic().args(["run", "true", &fake::github_token(), "a\x1b[2J"]));
        run.assert_exit(0);
        let folder =
            fs::read_dir(net.state().join("sessions")).unwrap().next().unwrap().unwrap().path();
        assert!(run.stderr.contains(&format!("evidence  {}\n", folder.display())), "{run}");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);

        let verify = |flags: &[&str]| {
            Process::run(
                net.intutic()
                    .arg("verify")
                    .arg(&folder)
                    .arg("--key")
                    .arg(net.public_key())
                    .args(flags),
            )
        };
        assert!(verify(&[]).stdout.contains(r"true [REDACTED_SECRET] 'a\u{1b}[2J' (exit 0)"));
        let report: Value = serde_json::from_str(&verify(&["--json"]).stdout).unwrap();
        assert_eq!((&report["valid"], &report["grade"]), (&json!(true), &json!("inspected")));
        let predicate = &report["predicate"];
        assert_eq!(
            (&predicate["format_version"], &predicate["git_commit"]),
            (&json!(3), &json!(commit))
        );
        assert_eq!(predicate["kernel"], net.direct(&["uname", "-r"]).stdout.trim());

        let object = concat!(env!("CARGO_MANIFEST_DIR"), "/../intutic-ebpf/intutic.bpf.o");
        let files = [&intutic_tests::tools::intutic(), object, ".intutic/sops/care.md"];
        let digests = files.map(|file| json!(net.direct(&["sha256sum", file]).stdout[..64]));
        let inputs = predicate["inputs"].as_array().unwrap().iter();
        assert_eq!(inputs.map(|input| input["sha256"].clone()).collect::<Vec<_>>(), digests);

        for (seq, line) in
            fs::read_to_string(folder.join("events.jsonl")).unwrap().lines().enumerate()
        {
            let record: Value = serde_json::from_str(line).unwrap();
            assert_eq!(record["seq"], seq);
            assert!(
                ["time", "type", "prev"].iter().all(|field| record[field].is_string()),
                "{line}"
            );
        }
    });
}

#[test]
fn the_key_is_made_once_kept_private_and_never_replaced() {
    TestNet::run(|net| {
        let racing: Vec<_> = (0..6).map(|_| Process::spawn(net.intutic().arg("key"))).collect();
        let keys: Vec<_> = racing.into_iter().map(|key| key.wait().stdout).collect();
        assert!(
            keys[0].starts_with("-----BEGIN PUBLIC KEY-----\n")
                && keys.iter().all(|key| *key == keys[0])
        );
        let path = net.state().join("signing-key.pem");
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);

        fs::write(&path, "damaged").unwrap();
        let run = net.sandbox(&[], &["true"]);
        run.assert_exit(125);
        assert!(run.stderr.contains("signing-key.pem: it holds no PEM block"), "{run}");
        assert_eq!(fs::read_to_string(&path).unwrap(), "damaged");
    });
}

#[test]
fn a_signers_file_says_who_signed() {
    TestNet::run(|net| {
        let run = net.sandbox(&[], &["true"]);
        net.on_host(
            "intutic key --new >other.pem; intutic key --signing-key other.pem --name ci >others
            cp others signers; intutic key --name dev-1 >>signers",
        );
        let out = run.out.to_str().unwrap();
        let verify = |file| net.direct(&["intutic", "verify", out, "--signers", file]);
        assert!(verify("signers").stdout.contains("\n  signer   dev-1\n"));
        let report = net.on_host(&format!("intutic verify {out} --signers signers --json"));
        assert_eq!(serde_json::from_str::<Value>(&report).unwrap()["signer"], "dev-1");
        for (file, status, cause) in
            [("others", 1, "by none of the given keys"), ("other.pem", 2, "it is a PEM file")]
        {
            let verdict = verify(file);
            verdict.assert_exit(status);
            assert!(verdict.stderr.contains(cause), "{verdict}");
        }
    });
}

#[test]
fn a_wrong_call_to_verify_exits_2() {
    TestNet::run(|net| {
        let run = net.sandbox(&[], &["true"]);
        let (out, public) = (run.out.display(), net.public_key());
        let private = net.state().join("signing-key.pem");
        for (arguments, cause) in [
            (format!("{out}"), "--key"),
            (format!("{out} --key missing.pem"), "No such file"),
            (format!("{out} --key {}", private.display()), "holds a PRIVATE KEY"),
            (format!("nowhere --key {}", public.display()), "nowhere is not a folder"),
            (format!("{out} --key {} --require best", public.display()), "the grades are"),
        ] {
            let verdict = Process::run(net.intutic().arg("verify").args(arguments.split(' ')));
            verdict.assert_exit(2);
            assert!(verdict.stderr.contains(cause), "{verdict}");
        }

        let pem = fs::read_to_string(&public).unwrap();
        let saved_on_windows =
            net.write("key.pem", format!("\u{feff}{}", pem.replace('\n', "\r\n")));
        Process::run(net.intutic().arg("verify").arg(&run.out).arg("--key").arg(saved_on_windows))
            .assert_exit(0);
    });
}
