//! Writes a tool call or a process as one line, by which a person's standing answer knows it.
//!
//! Two actions get the same line only if they are the same command in the same folder. A call whose
//! text does not settle what it runs gets none.

use intutic_wire::words::listed;
use serde_json::{Map, Value};

use super::paths::{beneath, join};
use crate::classify::families::{Family, Match, family};
use crate::setting::Place;
use crate::setting::declared::name_at_server;
use crate::shell::{Chain, Command, Form, Join, Part, Pipeline, Redirect, Word, is_name, parse};

/// The word that starts the line of a call to a tool other than a shell.
const CALL: &str = "call";
/// The word that starts the line of a git push, as the proxy sees it.
pub const PUSH: &str = "push";
/// Any other tool whose name only ends like a shell's may run its command somewhere else.
const GEMINI_SHELL: &str = "run_shell_command";
const FOLDER_KEYS: &str = "workdir cwd dir_path directory";
/// The arguments of a shell tool that do not change what its command does.
const PASSING_KEYS: &str = "description justification timeout timeout_ms yield_time_ms \
    max_output_tokens run_in_background is_background login tty prefix_rule sandbox_permissions";
const DEPTH: usize = 8;

/// The line for a call to `tool`, made in `place.folder`.
pub fn spell_call(tool: &str, arguments: &str, place: &Place) -> Option<String> {
    let Ok(mut members) = serde_json::from_str::<Map<_, _>>(arguments) else {
        return shell_call(&sole_command(arguments).filter(|_| tool == "exec")?, place);
    };
    match family(tool) {
        Some((Family::Shell, Match::Whole)) if name_at_server(tool).is_none() => {
            shell_call(&members, place)
        }
        _ if tool == GEMINI_SHELL => shell_call(&members, place),
        // What keys do depends on the program that gets them.
        Some((Family::Keyboard, _)) => None,
        _ => {
            members.values_mut().for_each(Value::sort_all_objects);
            members.sort_keys();
            let line = format!("{CALL} {} {}", quoted(tool), Value::Object(members));
            in_folder(&place.folder, &line, place)
        }
    }
}

/// The line for a process that runs in `place.folder`.
pub fn spell_process(command: &[String], place: &Place) -> Option<String> {
    of_words(command, &place.folder, place)
}

/// Whether `line` has the form of a request or a push that the proxy sees.
pub fn spells_request(line: &str) -> bool {
    let first = line.split(' ').next().unwrap_or_default();
    first == PUSH || first.bytes().all(|byte| byte.is_ascii_uppercase())
}

/// Quotes a word as a shell would need it.
pub fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./=:@,+%".contains(c);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

fn shell_call(members: &Map<String, Value>, place: &Place) -> Option<String> {
    let (mut commands, mut folders) = (Vec::new(), Vec::new());
    for (key, value) in members.iter().filter(|(_, value)| !value.is_null()) {
        match key {
            _ if listed("command cmd", key) => commands.push(value),
            _ if listed(FOLDER_KEYS, key) => folders.push(value.as_str()?),
            _ if listed(PASSING_KEYS, key) => {}
            _ => return None,
        }
    }
    let ([command], [] | [_]) = (&commands[..], &folders[..]) else { return None };
    let folder = enter(&place.folder, folders.first().unwrap_or(&"."));
    if let Some(source) = command.as_str() {
        return of_source(source, &folder, place);
    }
    let words: Vec<String> = serde_json::from_value((*command).clone()).ok()?;
    match &words[..] {
        [shell, flag, source] if listed("bash sh zsh", shell) && listed("-c -lc", flag) => {
            of_source(source, &folder, place)
        }
        _ => of_words(&words, &folder, place),
    }
}

/// One plain command is written as its process would be. Anything else keeps its text.
fn of_source(source: &str, folder: &str, place: &Place) -> Option<String> {
    let chains = parse(source, DEPTH).ok()?;
    match plain_command(&chains, folder) {
        Some((words, folder)) => of_words(&words, &folder, place),
        None if chains.iter().any(|chain| chain.in_background) => None,
        None => of_text(source.trim(), folder, place),
    }
}

fn of_words(words: &[String], folder: &str, place: &Place) -> Option<String> {
    // In a shell, such a word would set a variable.
    words.first().filter(|program| !program.contains('='))?;
    of_text(&Vec::from_iter(words.iter().map(|word| quoted(word))).join(" "), folder, place)
}

/// A command must not pass for another kind of action.
fn of_text(text: &str, folder: &str, place: &Place) -> Option<String> {
    let poses = spells_request(text) || text.split(' ').next() == Some(CALL);
    in_folder(folder, text, place).filter(|_| !poses)
}

fn in_folder(folder: &str, line: &str, place: &Place) -> Option<String> {
    let folder = join("/", folder);
    let line = match beneath(&folder, &join("/", &place.root)).unwrap_or(&folder) {
        "" => line.to_owned(),
        folder => format!("cd {} && {line}", quoted(folder)),
    };
    // An expansion may stand for something else the next time, in an inner shell too.
    (!line.contains(['$', '`'])).then_some(line)
}

fn enter(folder: &str, path: &str) -> String {
    join(if path.starts_with('/') { "/" } else { folder }, path)
}

/// The words and the folder of `COMMAND` or `cd FOLDER && COMMAND`.
fn plain_command(chains: &[Chain], folder: &str) -> Option<(Vec<String>, String)> {
    let [Chain { first, rest, in_background: false }] = chains else { return None };
    match (&plain_pipeline(first)?[..], &rest[..]) {
        (words, []) => Some((words.to_vec(), folder.to_owned())),
        ([cd, path], [(Join::And, second)]) if cd == "cd" && !path.starts_with('-') => {
            Some((plain_pipeline(second)?, enter(folder, path)))
        }
        _ => None,
    }
}

/// Models often add `2>&1 | tail -20`, which changes only how much of the output they see.
fn plain_pipeline(Pipeline { negated, stages }: &Pipeline) -> Option<Vec<String>> {
    let is_count = |word: &String| word.chars().all(|c| c.is_ascii_digit() || "-n".contains(c));
    let only_shortens = |words: Vec<String>| {
        words.split_first().is_some_and(|(program, counts)| {
            listed("head tail", program) && counts.iter().all(is_count)
        })
    };
    let (first, rest) = stages.split_first().filter(|_| !negated)?;
    plain_words(first)
        .filter(|_| rest.iter().all(|own| plain_words(own).is_some_and(only_shortens)))
}

fn plain_words(Command { form, redirects }: &Command) -> Option<Vec<String>> {
    let Form::Simple(words) = form else { return None };
    let joins_outputs = |redirect: &Redirect| match redirect {
        Redirect::Duplicate(to) => literal(to).as_deref() == Some("1"),
        _ => false,
    };
    let words: Vec<String> = words.iter().map(literal).collect::<Option<_>>()?;
    (redirects.iter().all(joins_outputs) && !words.first()?.contains('=')).then_some(words)
}

fn literal(word: &Word) -> Option<String> {
    let parts = word.iter().map(|part| match part {
        Part::Bare(text) if !text.contains(['*', '?', '[', '{', '~']) => Some(&**text),
        Part::Quoted(text) => Some(&**text),
        _ => None,
    });
    parts.collect()
}

/// The arguments of `exec_command`, if Codex's `script` only calls that once and prints the result.
fn sole_command(script: &str) -> Option<Map<String, Value>> {
    let (before, rest) = script.split_once("await tools.exec_command(")?;
    let (members, after) = object_literal(rest)?;
    let squeezed = |text: &str| text.replace(|c: char| c.is_whitespace() || c == ';', "");
    let (before, after) = (squeezed(before), squeezed(after));
    let variable = before.strip_prefix("const").and_then(|rest| rest.strip_suffix('='));
    let only_prints = match variable.filter(|name| is_name(name)) {
        Some(name) => [")text(@)", ")text(@.output)", ")text(JSON.stringify(@))"]
            .iter()
            .any(|form| form.replace('@', name) == after),
        None => [("", ")"), ("text(", "))"), ("text((", ")).output)")].contains(&(&before, &after)),
    };
    only_prints.then_some(members)
}

/// Reads a JavaScript object whose values are all literals. Also returns the text after it.
fn object_literal(text: &str) -> Option<(Map<String, Value>, &str)> {
    let (mut members, mut rest) = (Map::new(), text.trim_start().strip_prefix('{')?);
    loop {
        if let Some(after) = rest.trim_start().strip_prefix('}') {
            return Some((members, after));
        }
        let (key, after) = rest.split_once(':')?;
        let (key, after) = (key.trim().trim_matches('"'), after.trim_start());
        let (value, after) = match after.strip_prefix('\'') {
            Some(after) => {
                let (text, after) = after.split_once('\'').filter(|own| !own.0.contains('\\'))?;
                (text.into(), after)
            }
            None => {
                let mut values = serde_json::Deserializer::from_str(after).into_iter::<Value>();
                (values.next()?.ok()?, &after[values.byte_offset()..])
            }
        };
        members.insert(key.to_owned(), value);
        let after = after.trim_start();
        rest = after.strip_prefix(',').or(after.starts_with('}').then_some(after))?;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at(folder: &str) -> Place {
        Place { root: "/work".into(), folder: folder.into(), ..Place::default() }
    }

    fn bash(command: &str) -> Option<String> {
        spell_call("Bash", &json!({"command": command, "timeout": 5}).to_string(), &at("/work"))
    }

    #[test]
    fn one_command_has_one_line_however_it_is_started() {
        let words = ["npm", "publish", "--tag", "a b"].map(str::to_owned);
        let script = r#"const r = await tools.exec_command({cmd: 'npm publish --tag "a b"',
            workdir: "/work/lib", yield_time_ms: 1000}); text(r.output);"#;
        let argv = json!({"command": ["bash", "-lc", "npm publish --tag 'a b'"], "workdir": "lib"});
        for line in [
            spell_process(&words, &at("/work/lib")),
            bash(r#"cd lib && npm  "publish" --tag a\ b"#),
            bash("cd /work/lib/ && npm publish --tag 'a b' 2>&1 | tail -n 20"),
            spell_call(GEMINI_SHELL, r#"{"command":"npm publish --tag 'a b'"}"#, &at("/work/lib")),
            spell_call("exec", script, &at("/work")),
            spell_call("shell", &argv.to_string(), &at("/work")),
        ] {
            assert_eq!(line.as_deref(), Some("cd lib && npm publish --tag 'a b'"));
        }
    }

    #[test]
    fn a_call_that_does_more_keeps_its_whole_text() {
        for command in [
            "npm publish; rm a",
            "npm publish >a",
            "npm publish | sh",
            "npm publish | tail /etc/passwd",
            "TAG=next npm publish",
            "twine upload dist/*",
            "cd lib || npm publish",
        ] {
            assert_eq!(bash(command).as_deref(), Some(command));
        }
        assert_eq!(bash("cd .. && npm publish").as_deref(), Some("cd / && npm publish"));
        let remote = r#"{"host":"prod", "command":"npm publish"}"#;
        assert_eq!(
            spell_call("mcp__ssh__bash", remote, &at("/work")).as_deref(),
            Some(r#"call mcp__ssh__bash {"command":"npm publish","host":"prod"}"#)
        );
    }

    #[test]
    fn a_call_whose_text_does_not_settle_what_it_runs_has_no_line() {
        for command in ["rm $A", "sh -c 'rm `cat a`'", "a & b", "POST https://a", "push a", "if"] {
            assert_eq!(bash(command), None, "{command}");
        }
        for (tool, arguments) in [
            ("Bash", r#"{"command":"npm publish","env":{"A":"b"}}"#),
            ("Bash", r#"{"command":"rm \u0024A"}"#),
            ("write_stdin", r#"{"session_id":1,"chars":"npm publish\n"}"#),
            ("exec", "await tools.exec_command({cmd: 'npm publish' + more})"),
            ("exec", "for (;;) await tools.exec_command({cmd: 'npm publish'})"),
            ("exec", "await tools.exec_command({cmd: 'a'}); await tools.exec_command({cmd: 'b'})"),
        ] {
            assert_eq!(spell_call(tool, arguments, &at("/work")), None, "{arguments}");
        }
    }
}
