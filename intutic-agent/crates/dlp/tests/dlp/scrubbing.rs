//! Tests the scrubbing of stored text.

use intutic_dlp::{Mode, Scanner, Settings};
use proptest::prelude::*;
use proptest::sample::select;

use crate::properties::seeded;
use crate::samples::{BASE62, HEX, SCANNER, random, secret};

/// A password that no pattern could know, at each `§`.
const COMMANDS: &str = r#"git clone https://bob:§@localhost/app.git
    git clone https://bob:a/§@git.example.com/app.git
    migrate bob:§@db.example.com:5432/app
    curl -u bob:§ example.com
    curl -ubob:§ example.com
    curl -sSu bob:§ example.com
    curl -sH "Authorization: Bearer §" example.com
    curl -H'X-Api-Key: §' example.com
    curl -H X-Api-Key: § example.com
    curl -b 'a=1; id=§' example.com
    curl --oauth2-bearer § example.com
    curl -d '{"api_key":"§"}' example.com
    aws configure set aws_secret_access_key §
    npm config set //packages.example.com/:_authToken §
    curl --user="bob:§" example.com
    curl -H 'X-Api-Key: §' example.com
    curl --header "Authorization: Token §" example.com
    curl -H 'Cookie: a=1; id=§' example.com
    curl 'https://example.com/?a=1&api_key=§'
    curl example.com/maps?key=§
    curl -d '{"password": "§"}' example.com
    curl -d user=bob -d password=§ example.com
    PGPASSWORD=§ psql
    export DB_PASS='§'
    docker login -u bob --password § example.com
    docker login -u bob -p § example.com
    echo § | docker login -u bob --password-stdin
    mysql -uroot -p§ shop
    sshpass -p '§' ssh example.com
    redis-cli -a § ping
    openssl rsa -passin pass:§
    gh secret set DEPLOY --body §
    psql -c "ALTER USER bob PASSWORD '§'"
    mysql -e "CREATE USER bob IDENTIFIED BY '§'"
    npm publish --otp=§"#;

#[test]
fn a_password_is_hidden_wherever_a_command_takes_one() {
    for command in COMMANDS.lines().map(|line| line.trim().replace('§', "blueheron")) {
        let program = command.split([' ', '=']).next().unwrap();
        for scrubbed in [SCANNER.scrub(&command), SCANNER.scrub_command(&command, |_| false)] {
            assert!(!scrubbed.contains("heron") && scrubbed.starts_with(program), "{scrubbed}");
            assert_eq!(SCANNER.scrub(&scrubbed), scrubbed);
        }
    }
}

#[test]
fn a_generated_key_is_hidden_after_a_name_in_a_path_or_alone() {
    let (mixed, hex) = (random(BASE62, 30, 1), random(HEX, 32, 1));
    for (text, key) in [
        ("aws configure set aws_secret_access_key §", &hex),
        ("npm config set _authToken §", &hex),
        ("vault login §", &mixed),
        ("git clone https://§@git.example.com/app.git", &hex),
        ("curl https://chat.example.com/hooks/12/§", &hex[..8].to_owned()),
        ("curl https://example.com/notify/§", &random(HEX, 40, 1)),
        ("POST rpc.example.com/v3/§", &hex),
        ("curl https://chat.example.com/bot12345:§/send", &mixed),
    ] {
        let scrubbed = SCANNER.scrub(&text.replace('§', key)).into_owned();
        assert!(!scrubbed.contains(&key[..6]), "{scrubbed}");
    }
    let path = format!("/api/webhooks/1234567/{mixed}");
    assert_eq!(SCANNER.scrub_path(&path), "/api/webhooks/[REDACTED]/[REDACTED]");
    assert_eq!(SCANNER.scrub_path(&format!("/v3/{hex}/blocks")), "/v3/[REDACTED]/blocks");
}

#[test]
fn what_a_reader_needs_is_kept() {
    let commit = random(HEX, 40, 1);
    for text in [
        &format!("git push -u origin {commit}:refs/heads/main"),
        &format!("curl 'https://example.com/commits/{commit}?page=2&force=true'"),
        "mkdir -p build/out && docker run -p 8080:80 -u 1000:1000 app",
        "claude -p 'is the token valid? note: no'",
        "curl -H 'Accept: text/html' -H \"Authorization: Bearer $TOKEN\" example.com",
        "PGPASSWORD=$DB_PASSWORD psql; PASSWORD=\"$(rm -rf build)\" make",
        "echo 'password=' ; rm -rf build ; echo ''",
        "npm install app@npm:other@1.2 git@git.example.com:team/app.git",
        "intutic refused this (dlp.github_token): the request holds a match of bearer_token",
        "aws_access_key = \"block\"",
        "/home/dev/app/src/components/UserProfileSettingsPage2.tsx",
    ] {
        assert_eq!(SCANNER.scrub(text), text);
    }
    for path in
        ["/v1beta/models/gemini-2.5-flash-lite:generateContent", "/a/-/app-1.2.3-rc4.x86_64.tgz"]
    {
        assert_eq!(SCANNER.scrub_path(path), path);
    }
}

#[test]
fn a_recorded_file_loses_its_passwords_and_keeps_its_code() {
    let file = "password: \"a §\"\r\nJWT_SECRET: §\r\nspring.datasource.password = §\n\
        kind: Secret\ndata:\n\n  db: §\ntype: Opaque\n";
    let hidden = file.replace("a §", "§").replace('§', "[REDACTED]");
    assert_eq!(SCANNER.scrub_file(&file.replace('§', "blueheron")), hidden);
    let code = "self.password = password\ntoken = next_word\n  password: string\nauth: enabled\n";
    assert_eq!(SCANNER.scrub_file(code), code);
}

#[test]
fn the_id_of_a_session_is_kept() {
    let text = "Node 20261231T062011Z-fe32d25a was stopped.";
    assert_eq!(SCANNER.scrub(text), text);
}

#[test]
fn the_host_after_a_secret_is_kept() {
    for (text, kept) in [
        (
            "https://bob:§@git.example.com/a2.git",
            "https://bob:[REDACTED_CREDENTIAL]@git.example.com/a2.git",
        ),
        ("postgres://bob:§@db2.example.com:5432", "[REDACTED_CREDENTIAL]db2.example.com:5432"),
        ("https://chat.example.com/hooks/§", "https://chat.example.com/hooks/[REDACTED]"),
    ] {
        assert_eq!(SCANNER.scrub(&text.replace('§', &random(BASE62, 40, 1))), kept);
    }
}

#[test]
fn a_record_of_a_command_holds_no_query_and_no_headers_value() {
    for (given, kept) in [
        (&["curl", "https://example.com/a?b=c"][..], "curl https://example.com/a?[REDACTED]"),
        (&["curl", "example.com?b=c", "-v"], "curl example.com?[REDACTED] -v"),
        (&["curl", "-H", "X-Key: a b", "x:y"], "curl -H X-Key: [REDACTED] x:y"),
        (&["sh", "-c", "curl -H 'X-Key: a b' x"], "sh -c curl -H 'X-Key: [REDACTED]' x"),
        (
            &["git", "clone", "https://me:pw@example.com"],
            "git clone https://me:[REDACTED]@example.com",
        ),
        (&["login", "--password", "two words", "now"], "login --password [REDACTED] now"),
        (&["claude", "-p", "is main.rs done? note: no"], "claude -p is main.rs done? note: no"),
    ] {
        let words = SCANNER
            .scrub_arguments(&Vec::from_iter(given.iter().map(|&own| own.to_owned())), |_| false);
        assert_eq!((words.len(), &*words.join(" ")), (given.len(), kept));
    }
}

#[test]
fn a_pattern_that_is_off_still_keeps_its_matches_out_of_records() {
    let (actions, card) = (vec![("pii.card".into(), Mode::Off)], secret("pii.card"));
    let scanner = Scanner::with(Settings { actions, ..Settings::default() }).unwrap();
    assert_eq!((&*scanner.redact(&card), &*scanner.scrub(&card)), (&*card, "[REDACTED_PII]"));
}

fn scraps() -> impl Strategy<Value = String> {
    let scraps = "-H|-u|-p|login|--password|--password-stdin|echo|token|PASSWORD|=|:|://|@|/|?|&|\
        <<|>|#|.env|A=|secret set|hooks|a.b|é|…|1x2y3z|'|\"|\\| | | |\n|;";
    prop::collection::vec(select(Vec::from_iter(scraps.split('|'))), 0..14)
        .prop_map(|own| own.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 4000, ..seeded() })]

    #[test]
    fn any_text_keeps_its_lines_and_its_words(words in prop::collection::vec(scraps(), 1..4)) {
        let text = words.join(" ");
        prop_assert_eq!(SCANNER.scrub_keeping_lines(&text).matches('\n').count(), text.matches('\n').count());
        prop_assert_eq!(SCANNER.scrub_file(&text).matches('\n').count(), text.matches('\n').count());
        prop_assert_eq!(SCANNER.scrub_arguments(&words, |_| true).len(), words.len());
        prop_assert_eq!(SCANNER.scrub_command(&text, |_| true).is_empty(), text.is_empty());
        prop_assert_eq!(SCANNER.scrub_path(&text).is_empty(), text.is_empty());
    }
}
