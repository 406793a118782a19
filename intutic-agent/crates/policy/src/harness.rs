//! Identifies the harness, such as Claude Code, from a process's executable and arguments.

/// The harness name for a process that cannot be identified.
pub const UNKNOWN: &str = "unknown";

/// The known harnesses. They have built-in tools, and start the names of MCP tools with `mcp`.
pub(crate) const HARNESSES: [&str; 3] = ["claude-code", "codex", "gemini-cli"];
/// For each of [`HARNESSES`], its command and the folders that its installers put it in.
const SIGNS: [(&str, &[&str]); 3] = [
    ("claude", &["/@anthropic-ai/claude-code", "/claude/versions/"]),
    ("codex", &["/@openai/codex"]),
    ("gemini", &["/@google/gemini-cli"]),
];
const JAVASCRIPT_RUNTIMES: [&str; 3] = ["node", "bun", "deno"];

/// Returns the name of a known harness, or else the program's own name.
pub fn name(executable: &str, arguments: &[&str]) -> String {
    let executable = executable.trim_end_matches(" (deleted)");
    let program = file_name(executable).to_lowercase();
    // A runtime may have replaced its own name by the script's title, so check the first word too.
    let words = arguments.iter().filter(|word| !word.starts_with('-')).take(2).copied();
    let scripts = words.filter(|_| JAVASCRIPT_RUNTIMES.contains(&unversioned(&program)));
    let known = [executable].into_iter().chain(scripts).find_map(|path| {
        let command = file_name(path).trim_end_matches(".exe");
        let command = ["-x86_64", "-aarch64"]
            .iter()
            .find_map(|cpu| Some(command.split_once(cpu)?.0))
            .unwrap_or(command);
        SIGNS
            .iter()
            .position(|(own, folders)| command == *own || folders.iter().any(|f| path.contains(f)))
    });
    match (known, unversioned(&program)) {
        (Some(index), _) => HARNESSES[index].to_owned(),
        (None, "") => UNKNOWN.to_owned(),
        (None, "python") => "python".to_owned(),
        (None, _) => program,
    }
}

/// Whether `name`, as [`name`] gives it, is that of a known harness.
pub fn is_known(name: &str) -> bool {
    HARNESSES.contains(&name)
}

pub(crate) fn unversioned(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_harness_is_known_however_it_was_installed() {
        for (executable, arguments, expected) in [
            ("/home/me/.local/share/claude/versions/2.1.3", "claude -p", "claude-code"),
            (
                "/opt/node_modules/@anthropic-ai/claude-code/bin/claude.exe (deleted)",
                "",
                "claude-code",
            ),
            ("/usr/local/bin/codex-x86_64-unknown-linux-musl", "codex exec", "codex"),
            ("/usr/bin/node", "node --max-old-space-size=9 /usr/bin/gemini -p", "gemini-cli"),
            ("/usr/bin/node", "node agent.js claude", "node"),
            ("/usr/bin/python3.12", "python claude", "python"),
            ("/usr/bin/curl", "claude", "curl"),
            ("", "", "unknown"),
        ] {
            assert_eq!(super::name(executable, &Vec::from_iter(arguments.split(' '))), expected);
        }
    }
}
