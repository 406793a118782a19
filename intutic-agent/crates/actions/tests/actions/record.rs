//! Commands as the log keeps them.

use std::sync::LazyLock;

use intutic_actions::record::{self, COMMAND_BYTES};
use intutic_actions::{command_line, quoted};
use intutic_dlp::{Scanner, Settings};
use serde_json::json;

use crate::{bash, call};

static SCANNER: LazyLock<Scanner> = LazyLock::new(|| Scanner::with(Settings::default()).unwrap());

/// Each line of `table` is a command, with `⏎` for a line break.
fn commands(table: &str) -> impl Iterator<Item = String> {
    table.lines().map(|line| line.trim().replace('⏎', "\n"))
}

fn recorded(command: &str) -> String {
    record::command(&SCANNER, &bash(command).written)
}

fn of_process(words: &[&str]) -> String {
    record::arguments(&SCANNER, &Vec::from_iter(words.iter().map(|&word| word.to_owned())))
}

#[test]
fn a_command_with_no_secret_is_kept_as_it_was_written() {
    let table = r#"psql -c 'DROP TABLE users'
        mkdir -p build
        cat a | sh
        PASS=0 TOKEN_FILE=/run/token SECRET_NAME=production ./check
        grep -r password src/v2/ && git commit -m "Fix the password reset"
        mysql shop <schema.sql⏎mkdir -p build
        source .env && ENV=production ./deploy.sh --region=eu-west-1 2>&1
        kubectl get secret -l app=shop --context=production
        ssh -i ~/.ssh/deploy-key ci@192.0.2.10 uptime
        go get example.com/app/v6@590487407c38227f262cfe1be00bf4be56bbf6f4
        git push git@git.example.com:team/app.git HEAD:main
        cat >.env.example <<EOF⏎port=8080⏎EOF
        node -e 'console.log(user.name?.length)'
        echo "TOKEN=$TOKEN" >>.env; echo done
        git commit -m "Don't log the token" && echo 日本語"#;
    commands(table).for_each(|command| assert_eq!(recorded(&command), command));
}

#[test]
fn a_secret_that_no_pattern_knows_stays_out_however_deeply_it_is_quoted() {
    let table = r#"mysql -p§ shop
        mysql -p'a;b §' shop
        mysql -p'it'\''s§' shop
        mysql \⏎ -p§ shop
        tool --password §
        PGPASSWORD=§ psql
        SSHPASS=§ sshpass -e ssh db
        USER=a PASS=§ ./check
        export DB_PASSWORD_PROD='a §'
        psql -c "alter user a with password '§'"
        log in with the password §7
        mongorestore -u a -p § dump
        ssh-keygen -N § -f key
        echo § | gpg --passphrase-fd 0 -d a.gpg
        cat >compose.yml <<EOF⏎    POSTGRES_PASSWORD: §⏎EOF
        cat >my.cnf <<EOF⏎password = §⏎EOF
        kubectl apply -f - <<EOF⏎kind: Secret⏎stringData:⏎  db: §⏎EOF
        docker run -e "DB_PASSWORD=a §" app
        curl -u a:§ example.com
        curl -H 'Authorization: Basic §' example.com
        curl -H "X-Anything: §" example.com
        curl https://a:§@example.com/
        curl 'https://example.com/?q=§'
        curl example.com/?q=§
        cat >.env <<'EOF'⏎# It's ours.⏎DB=§⏎EOF
        cat <<-EOF | sudo tee -a app/.env.local⏎	export DB="a §"⏎	EOF
        cat <<EOF >~/.pgpass⏎db:5432:shop:bob:§⏎EOF
        echo 'machine example.com login a password §' >~/.netrc
        printf '%s\n' DB=§ >>.env
        echo '{"db": "§"}' >secrets.json
        { echo A=b; echo DB=§; } >.env
        sed -i 's/^DB=.*/DB=§/' .env
        apply_patch <<EOF⏎*** Add File: .env⏎+DB=§⏎EOF
        kubectl create secret generic db --from-literal=db=§
        fly secrets set DB=§
        echo § | gh secret set DB
        docker login --password-stdin <<<§
        echo § | sudo -S true
        tool intutic-stand-in-§"#;
    for command in commands(table).map(|command| command.replace('§', "blueheron")) {
        // Claude Code starts each command in this way.
        let wrapped = format!("eval '{}' </dev/null", command.replace('\'', r#"'"'"'"#));
        let remote = format!("ssh db {}", quoted(&format!("sh -c {}", quoted(&command))));
        for text in [recorded(&command), of_process(&["bash", "-c", &wrapped]), recorded(&remote)] {
            assert!(!text.contains("heron") && text.contains("[REDACTED"), "{command}\n{text}");
        }
        let once = recorded(&command);
        assert_eq!(record::command(&SCANNER, &once), once);
    }
}

#[test]
fn only_the_secret_is_hidden() {
    assert_eq!(
        recorded("cat >.env <<EOF\nDB=blueheron\nEOF\nmake deploy ENV=production"),
        "cat >.env <<EOF\nDB=[REDACTED]\nEOF\nmake deploy ENV=production"
    );
    assert_eq!(
        of_process(&["env", "PGPASSWORD=a;b", "mysql", "-pa b&c", "-e", "SELECT 'a'"]),
        r#"env PGPASSWORD=[REDACTED] mysql -p[REDACTED] -e "SELECT 'a'""#
    );
    assert_eq!(
        of_process(&["sh", "-c", "PGPASSWORD=a psql -f drop.sql"]),
        "sh -c 'PGPASSWORD=[REDACTED] psql -f drop.sql'"
    );
}

#[test]
fn a_long_command_keeps_its_ends_and_no_part_of_a_secret() {
    let token = ["gh", "p_", "Zq8Lm3Xv7Rt2Kw9Yb4Nc6Hd1Fg5Js0PaUeIo"].concat();
    for padding in (2900..3000).chain(15_950..16_000) {
        let command =
            format!("echo {} {token} {} && make ship", "a".repeat(padding), "é".repeat(900));
        let text = recorded(&command);
        assert!(text.len() <= COMMAND_BYTES && !text.contains("p_Z"), "{text}");
        match padding < 3000 {
            true => assert!(text.contains(" bytes cut …]é") && text.ends_with("make ship")),
            false => assert!(text.ends_with("a[… the rest is cut]"), "{text}"),
        }
    }
}

#[test]
fn each_kind_of_tool_gives_what_it_was_told_to_run() {
    let script =
        r#"await tools.exec_command({cmd: "ls | wc"}); await tools.exec_command({cmd: "pwd"})"#;
    let computed = "await tools.exec_command({cmd: pick()})";
    for (tool, arguments, written) in [
        ("shell", json!({"command": ["bash", "-lc", "a | b"]}), "bash -lc 'a | b'"),
        ("exec", json!(script), "ls | wc\npwd"),
        ("exec", json!(computed), computed),
        ("write_stdin", json!({"chars": "drop table a;\n"}), "drop table a;"),
        ("execute_sql", json!({"sql": "DROP TABLE a"}), "execute_sql DROP TABLE a"),
        ("Read", json!({"file_path": "a b.txt"}), "Read a b.txt"),
    ] {
        assert_eq!(call(tool, arguments).written, written);
    }
}

#[test]
fn a_command_without_operands_has_no_prompt() {
    let words = ["agent", "-pfix", "--yolo", "--prompt=fix", "-p", "fix", "it", "- fix it"];
    let kept = record::without_operands(&words.map(str::to_owned));
    assert_eq!(command_line(&kept), "agent … --yolo --prompt=… -p …");
}
