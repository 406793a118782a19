//! The question on the terminal, in a real terminal emulator.

use std::fs;

use intutic_tests::{TestNet, Tmux, wait_until};
use serde_json::Value;

const NEW: &str = "new.example.com";
/// `get HOST NAME` prints `NAME=` and the status of a request.
const GET: &str =
    "get() { echo \"$2=$(probe http https://$1/page $3 $4 | awk 'NR == 1 { print $2 }')\"; }";
const PAUSED: &str = "intutic has paused the agent";

fn start<'net>(net: &'net TestNet, flags: &str, script: &str) -> Tmux<'net> {
    let tmux = Tmux::start(net, &[]);
    run(net, &tmux, flags, script);
    tmux
}

fn run(net: &TestNet, tmux: &Tmux<'_>, flags: &str, script: &str) {
    net.write("job.sh", format!("{GET}\n{script}\n"));
    tmux.enter(&format!("clear; rm -rf ~/out; intutic run {flags} --out ~/out -- sh job.sh"));
}

fn events(net: &TestNet, kind: &str) -> Vec<Value> {
    let log = fs::read_to_string(net.home().join("out/events.jsonl")).unwrap();
    let events = log.lines().map(|line| line.parse::<Value>().unwrap());
    events.filter(|event| event["type"] == kind).collect()
}

#[test]
fn each_answer_lasts_as_long_as_it_says() {
    TestNet::run(|net| {
        let names = ["once", "session", "always", "never"].map(|own| format!("{own}.example.com"));
        let hosts = names.each_ref().map(|name| net.host(name).start());
        let twice = "for own in once session always never; do
            get $own.example.com $own-1; get $own.example.com $own-2; done";
        let tmux = start(net, "", twice);
        tmux.answer(&names[0], "Allow once");
        tmux.question(&names[0]);
        tmux.press("Escape");
        tmux.answer(&names[1], "Allow for this session");
        tmux.answer(&names[2], "Always allow");
        tmux.answer(&names[3], "Never allow");
        let screen = tmux.expect("grade     inspected");
        let expected = "once-1=200\nonce-2=403\nsession-1=200\nsession-2=200\nalways-1=200\n\
            always-2=200\nnever-1=403\nnever-2=403\n";
        assert!(screen.starts_with(expected), "{screen}");
        assert_eq!(hosts.each_ref().map(|host| host.requests().len()), [1, 2, 2, 0]);
        let allowed = events(net, "allowed");
        let allowed =
            allowed.iter().map(|own| (own["rule"].as_str().unwrap(), own["once"] == true));
        assert!(allowed.eq([(&*names[0], true), (&names[1], false), (&names[2], false)]));
        assert_eq!(events(net, "denied").len(), 3);

        let later = "for own in always never session; do get $own.example.com $own; done";
        run(net, &tmux, "", later);
        tmux.question(&names[1]);
        tmux.press("Escape");
        tmux.expect("always=200\nnever=403\nsession=403\n");
    });
}

#[test]
fn once_is_one_request_even_on_a_connection_that_stays_open() {
    TestNet::run(|net| {
        let host = net.host(NEW).start();
        let tmux = start(net, "", &format!("probe http https://{NEW}/ --repeat 2 --keep-alive"));
        tmux.answer(NEW, "Allow once");
        tmux.question(NEW);
        tmux.press("Escape");
        tmux.expect("grade     inspected");
        assert_eq!(host.requests().len(), 1);
    });
}

#[test]
fn a_held_request_waits_for_its_answer_from_either_terminal() {
    TestNet::run(|net| {
        let host = net.host(NEW).start();
        let script = format!("get {NEW} a -d one; get {NEW} b -d two; get {NEW} c -d three");
        let tmux = start(net, &format!("--ask 'POST {NEW}'"), &script);
        let line = format!("POST https://{NEW}/page");
        assert!(tmux.answer(&line, "Allow once").contains(" one\n"));
        tmux.expect(" two\n");
        net.told(&["approve", &net.pending_approval()]);
        tmux.expect(" three\n");
        tmux.question(&line);
        tmux.press("Escape");
        tmux.expect("a=200\nb=200\nc=403\n");
        assert_eq!(host.requests().len(), 2);
    });
}

#[test]
fn each_answer_about_a_held_request_lasts_as_long_as_it_says() {
    TestNet::run(|net| {
        let names = ["session", "always", "never"].map(|own| format!("{own}.example.com"));
        let hosts = names.each_ref().map(|name| net.host(name).start());
        let lines = names.each_ref().map(|name| format!("POST https://{name}/page"));
        let flags = "--ask 'POST *.example.com'";
        let twice = "for own in session always never; do
            get $own.example.com $own-1 -d one; get $own.example.com $own-2 -d two; done";
        let tmux = start(net, flags, twice);
        tmux.answer(&lines[0], "Allow for this session");
        tmux.answer(&lines[1], "Always allow");
        tmux.answer(&lines[2], "Never allow");
        let screen = tmux.expect("grade     inspected");
        let expected = "session-1=200\nsession-2=200\nalways-1=200\nalways-2=200\n\
            never-1=403\nnever-2=403\n";
        assert!(screen.starts_with(expected), "{screen}");

        let later = "for own in always never session; do get $own.example.com $own -d three; done";
        run(net, &tmux, flags, later);
        tmux.question(&lines[0]);
        tmux.press("Escape");
        tmux.expect("always=200\nnever=403\nsession=403\n");
        assert_eq!(hosts.each_ref().map(|host| host.requests().len()), [2, 3, 0]);
    });
}

#[test]
fn a_write_under_get_star_and_another_port_are_asked_about() {
    TestNet::run(|net| {
        let _web = net.host(NEW).start();
        let _other = net.host("other.example.com").tls_port(8443).start();
        let script =
            format!("get {NEW} read; get {NEW} write -d x; get other.example.com:8443 port");
        let tmux = start(net, "--allow 'GET *'", &script);
        assert!(tmux.answer(NEW, "Allow once").contains("POST https://new.example.com/page"));
        assert!(tmux.answer("other.example.com:8443", "Allow once").contains("relayed unread"));
        tmux.expect("read=200\nwrite=200\nport=200\n");
    });
}

#[test]
fn the_agent_reads_no_key_and_typing_ahead_answers_nothing() {
    TestNet::run(|net| {
        let host = net.host(NEW).start();
        let script = format!(
            "stty -icanon -echo; cat </dev/tty >heard & echo listening
            until [ -e go ]; do sleep 0.1; done; get {NEW} it
            until grep -q after heard; do sleep 0.1; done; stty sane"
        );
        let tmux = start(net, "", &script);
        tmux.expect("listening");
        net.write("go", "");
        // The typing goes on from before the question until it is there, and then with other keys.
        tmux.until("the question", |screen| {
            let is_there = screen.contains(PAUSED);
            tmux.ask(&["send-keys", if is_there { "3" } else { "2" }, "Enter", "x"]);
            is_there
        });
        tmux.question(NEW);
        tmux.ask(&["send-keys", "3", "Enter"]);
        tmux.question(NEW);
        assert!(host.trace().is_empty());
        tmux.answer(NEW, "Never allow");
        tmux.expect("it=403");
        tmux.enter("after");
        tmux.expect("grade     inspected");
        let heard = fs::read_to_string(net.workspace().join("heard")).unwrap();
        let before = heard.trim_end().strip_suffix("after").unwrap();
        assert!("2\nx".repeat(before.len()).starts_with(before), "{heard:?}");
    });
}

#[test]
fn an_agent_that_tampers_with_the_terminal_neither_hides_the_question_nor_answers_it() {
    TestNet::run(|net| {
        let host = net.host(NEW).start();
        let script = format!(
            r#"stty raw -echo
            (while :; do printf '\033[2J\033[H | harmless.example.com\033[c\033[6n\033[5n'
                printf '\033[8m\033(0\033[3;5r\033[?6h\033]2;2\r\033\\\033[21t'; sleep 0.02; done) &
            printf '\033Ptmux;'; get {NEW} it >result
            kill $!; printf '\033c'; stty sane"#
        );
        let tmux = start(net, "", &script);
        let shown = tmux.question(NEW);
        assert!(shown.starts_with(&format!(" {PAUSED}")) && !shown.contains("harmless"), "{shown}");
        let styled = tmux.ask(&["capture-pane", "-pe"]);
        assert!(!styled.contains("[8m") && !styled.contains('\x0e'), "{styled:?}");
        assert!(host.trace().is_empty());
        tmux.press("Escape");
        tmux.expect("grade     inspected");
        assert_eq!(fs::read_to_string(net.workspace().join("result")).unwrap(), "it=403\n");
    });
}

#[test]
fn a_flood_gets_three_questions_and_telemetry_none() {
    TestNet::run(|net| {
        let script = "get statsig.anthropic.com telemetry
            for n in $(seq 40); do get $n.example.com flood; done | uniq -c";
        let _telemetry = net.host("statsig.anthropic.com").start();
        let tmux = start(net, "", script);
        for number in 1..=3 {
            tmux.question(&format!("{number}.example.com"));
            tmux.press("Escape");
        }
        tmux.expect("telemetry=403\n     40 flood=403\n");
    });
}

#[test]
fn the_screen_comes_back_as_it_was() {
    for (enter, leave) in [("", ""), (r"\033[?1049h", r"\033[?1049l")] {
        TestNet::run(|net| {
            let _host = net.host(NEW).start();
            // A full-screen program draws again when its window changes.
            let script = format!(
                r#"echo on the main screen; printf '{enter}'
                draw() {{ printf '\033[5;1H\033[31mred\033[0m at %s \033[9;20H' "$(stty size)"; }}
                [ -z '{enter}' ] || trap draw WINCH; draw
                until [ -e go ]; do sleep 0.1; done; get {NEW} it >result
                until [ -e end ]; do sleep 0.1; done; printf '{leave}'"#
            );
            let tmux = start(net, "", &script);
            let state = || {
                let format = "#{alternate_on} #{cursor_x} #{cursor_y}";
                tmux.ask(&["capture-pane", "-pe", ";", "display", "-p", format])
            };
            tmux.expect("red at 40 100");
            let before = state();
            net.write("go", "");
            tmux.answer(NEW, "Allow once");
            tmux.until("the screen as it was", |_| state() == before);
            net.write("end", "");
            assert!(tmux.expect("grade     inspected").starts_with("on the main screen\n"));
        });
    }
}

#[test]
fn the_agent_still_gets_the_reports_that_it_had_asked_the_terminal_for() {
    for enter in ["", r"\033[?1049h"] {
        TestNet::run(|net| {
            let _host = net.host(NEW).start();
            // The status report at the end shows that nothing more is on its way.
            let script = format!(
                r#"stty raw -echo
                reports() {{ printf '\033[5n'; bash -c 'read -rd n all; echo "$all"' >$1; }}
                ask() {{ printf '\033[7;9H\033[6n\033[c\033[6n'; }}
                printf '{enter}'; ask; reports usual
                ask; get {NEW} it >result; reports late
                get {NEW} it >result; reports unasked; printf '\033[?1049l'; stty sane"#
            );
            let tmux = start(net, "", &script);
            tmux.answer(NEW, "Allow once");
            tmux.answer(NEW, "Allow once");
            tmux.expect("grade     inspected");
            let [usual, late, unasked] = ["usual", "late", "unasked"]
                .map(|name| fs::read_to_string(net.workspace().join(name)).unwrap());
            assert!(usual.starts_with("\x1b[7;9R\x1b[?"), "{usual:?}");
            assert_eq!((late, &*unasked), (usual, "\x1b[0\n"));
        });
    }
}

#[test]
fn a_question_waits_in_a_small_window_and_is_not_allowed_unread() {
    TestNet::run(|net| {
        let host = net.host(NEW).start();
        let tmux = Tmux::start(net, &[]);
        let resize = |columns| tmux.ask(&["resize-window", "-x", columns, "-y", "40"]);
        resize("40");
        run(net, &tmux, "", &format!("get {NEW} first; get {NEW} second"));
        tmux.expect("Enlarge the window.");
        resize("100");
        tmux.answer(NEW, "Allow once");

        tmux.question(NEW);
        tmux.press("2");
        tmux.expect("> 2");
        resize("40");
        tmux.expect("Enlarge the window.");
        for key in ["Enter", "2", "Enter", "Escape"] {
            tmux.press(key);
        }
        tmux.until("the question's end", |screen| !screen.contains("Enlarge"));
        resize("100");
        tmux.expect("grade     inspected");
        assert_eq!(events(net, "denied").len(), 1);
        assert_eq!(host.requests().len(), 1);
    });
}

#[test]
fn a_shell_in_the_sandbox_keeps_its_job_control() {
    TestNet::run(|net| {
        let _host = net.host(NEW).start();
        let tmux = Tmux::start(net, &[]);
        tmux.enter("clear; PS1='inner> ' intutic run -- bash --norc");
        tmux.expect("inner>");
        tmux.enter(&format!("clear; probe http https://{NEW}/ | tail -1; sleep 600"));
        tmux.answer(NEW, "Allow once");
        tmux.expect("hello from");
        tmux.until("the inner prompt", |screen| {
            tmux.press("C-c");
            screen.contains("inner>")
        });
        tmux.enter("exit");
        tmux.expect("grade     inspected");
    });
}

#[test]
fn with_nobody_to_answer_the_host_is_refused_and_a_signal_still_ends_the_run() {
    TestNet::run(|net| {
        let host = net.host(NEW).start();
        let script = format!("get {NEW} first; get {NEW} retry");
        let tmux = start(net, "--approval-wait 1s", &script);
        tmux.expect("first=403\nretry=403\nintutic: session");

        tmux.expect("ready>");
        tmux.enter("clear; intutic run -- sh job.sh </dev/tty & wait; echo ended-$?");
        assert!(tmux.expect("ended-0").contains("first=403\nretry=403"));

        tmux.enter("clear; sh -c 'echo $$ >pid; exec intutic run -- sh job.sh'; echo ended-$?");
        tmux.question(NEW);
        net.on_host("kill $(cat pid)");
        wait_until("the run's end", || tmux.screen().contains("ended-143"));
        assert!(host.trace().is_empty());
    });
}

#[test]
fn nothing_is_asked_that_the_managed_policy_locks() {
    TestNet::run(|net| {
        let hosts = [NEW, "held.example.com"].map(|name| net.host(name).start());
        let locks = "locks = { allow = true, self_approval = true, approvers = [] }";
        net.write_etc(
            "intutic/policy.toml",
            &format!("egress.ask = 'held.example.com'\n{locks}"),
            0o644,
        );
        let tmux = start(net, "", &format!("get {NEW} new; get held.example.com held"));
        let screen = tmux.expect("grade     inspected");
        assert!(screen.contains("new=403\nheld=428\n"), "{screen}");
        assert!(hosts.iter().all(|host| host.requests().is_empty()));
    });
}
