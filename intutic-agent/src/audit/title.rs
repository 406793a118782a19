//! How a session is named for a person: by its task, its command and its origin.

use intutic_actions::command_line;
use intutic_evidence::event::Origin;

/// The session's task, or else its command. `task` is that of [`intutic_evidence::predicate::Traffic`].
pub(crate) fn title(task: Option<&str>, command: &[String]) -> String {
    task.map_or_else(|| command_line(command), str::to_owned)
}

/// Gives each label with its line, such as `by` and `dev-1 on build-7`.
pub(crate) fn origin_lines(origin: &Origin) -> impl Iterator<Item = (&'static str, String)> {
    let Origin { user, machine, git_remote, git_branch, ci_job } = origin;
    let joined = |parts: [&Option<String>; 2], between| {
        Vec::from_iter(parts.into_iter().flatten().map(String::as_str)).join(between)
    };
    let branch = git_branch.as_ref().map(|name| format!("branch {name}"));
    let lines = [
        ("by", joined([user, machine], " on ")),
        ("repo", joined([git_remote, &branch], ", ")),
        ("job", ci_job.clone().unwrap_or_default()),
    ];
    lines.into_iter().filter(|(_, line)| !line.is_empty())
}
