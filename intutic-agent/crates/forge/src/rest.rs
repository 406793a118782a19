//! Reads a request to GitHub's REST API.

use intutic_wire::words::listed;
use percent_encoding::percent_decode_str;

use crate::reading::{Reading, RefChange};
use crate::remote::Remote;

/// Paths outside any repository that clients read to learn who and where they are.
const ABOUT_THE_CLIENT: &str = "user meta rate_limit";
/// The parts of a repository in which writing is ordinary work.
const DISCUSSED: &str = "pulls issues labels milestones comments";
const ON_A_RUN: &str = "rerun rerun-failed-jobs cancel";
const SEARCH_SCOPES: &str = "repo org user owner";

/// `path` is relative to the API's root.
pub(crate) fn read(
    methods: &[&str],
    path: &[String],
    query: Option<&str>,
    remotes: &[&Remote],
) -> Reading {
    let only_reads = methods.iter().all(|method| matches!(*method, "GET" | "HEAD"));
    let is_ours = |owner, name| remotes.iter().any(|own| own.is_named(&format!("{owner}/{name}")));
    match &Vec::from_iter(path.iter().map(String::as_str))[..] {
        ["repos", owner, name, ..] if only_reads && is_ours(owner, name) => Reading::default(),
        ["repos", owner, name, rest @ ..] if is_ours(owner, name) => write(methods, rest),
        [] if only_reads => Reading::default(),
        [name] if only_reads && listed(ABOUT_THE_CLIENT, name) => Reading::default(),
        ["search", "issues" | "code" | "commits" | "repositories"]
            if only_reads && has_bounded_search(query, remotes) =>
        {
            Reading::default()
        }
        // A repository can also be named by its number, which could be a remote's.
        ["repositories", _, rest @ ..] if !only_reads => Reading {
            changes: write(methods, rest).changes,
            ..Reading::outside("this request names a repository by its number")
        },
        _ => Reading::outside("this request is for none of them"),
    }
}

/// `path` is relative to the repository.
fn write(methods: &[&str], path: &[&str]) -> Reading {
    let changing = |change| Reading { changes: vec![change], ..Reading::default() };
    // A server may take a suffix such as `.json` for the format of its answer.
    let starts = |word: &str, name| word.split('.').next() == Some(name);
    match path {
        ["git", "refs", name @ ..] if !name.is_empty() => {
            changing(RefChange::Replaces(format!("refs/{}", name.join("/"))))
        }
        ["git", "blobs" | "trees" | "commits" | "tags"] => Reading::default(),
        ["git", ..] | ["contents", ..] => changing(RefChange::Extends),
        [first] if starts(first, "merges") || starts(first, "merge-upstream") => {
            changing(RefChange::Extends)
        }
        ["pulls", _, verb, ..] if verb.starts_with("merge") || starts(verb, "update-branch") => {
            changing(RefChange::Extends)
        }
        ["branches", .., verb] if starts(verb, "rename") => changing(RefChange::ReplacesAny),
        [part, ..] if listed(DISCUSSED, part) => Reading::default(),
        ["commits", _, "comments"] => Reading::default(),
        ["actions", "runs" | "jobs", _, verb] if listed(ON_A_RUN, verb) => Reading::default(),
        _ => {
            let part =
                path.first().map_or("settings".into(), |part| part.escape_debug().to_string());
            let what = format!("a {} of the repository's {part}", methods.join(" or "));
            Reading { unusual: Some(what), ..Reading::default() }
        }
    }
}

/// Returns the `link` header of a reply about `remote`, with the repository's name for its number.
pub(crate) fn with_name(link: &str, remote: &Remote) -> String {
    let named = link.split_inclusive('>').map(|piece| {
        let renamed = piece.split_once("/repositories/").and_then(|(start, rest)| {
            let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix('/')?;
            let is_root = !start.contains("/repos/") && !start.contains('?');
            is_root.then(|| format!("{start}/repos/{}/{rest}", remote.path()))
        });
        renamed.unwrap_or_else(|| piece.to_owned())
    });
    named.collect()
}

fn has_bounded_search(query: Option<&str>, remotes: &[&Remote]) -> bool {
    let decode =
        |text: &str| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into();
    let pairs = query.unwrap_or_default().split(['&', ';']).filter_map(|own| own.split_once('='));
    let pairs = pairs.map(|(name, value)| -> (String, String) { (decode(name), decode(value)) });
    let searches = Vec::from_iter(pairs.filter(|(name, _)| name.starts_with('q')));
    matches!(&searches[..], [(name, search)] if name == "q" && is_bounded_search(search, remotes))
}

/// Whether a search in GitHub's syntax can find things only in the remotes.
pub(crate) fn is_bounded_search(search: &str, remotes: &[&Remote]) -> bool {
    // What is in quotes is text to look for. The mark keeps `repo:a/b"c"` from passing for `a/b`.
    let unquoted = Vec::from_iter(search.split('"').step_by(2)).join("?");
    let words = Vec::from_iter(unquoted.split([' ', '(', ')']));
    let names_scope = |word: &&&str| {
        let qualifiers = word.split(':').rev().skip(1);
        let mut names =
            qualifiers.filter_map(|own| own.rsplit(|c: char| !c.is_alphabetic()).next());
        names.any(|name| listed(SEARCH_SCOPES, &name.to_lowercase()))
    };
    let is_ours = |word: &&str| {
        word.strip_prefix("repo:").is_some_and(|name| remotes.iter().any(|own| own.is_named(name)))
    };
    let is_odd = |c: char| c == '\\' || c.is_whitespace() && c != ' ';
    words.iter().any(is_ours)
        && words.iter().filter(names_scope).all(is_ours)
        && !words.iter().any(|word| matches!(*word, "OR" | "NOT" | "-"))
        && !search.contains(is_odd)
        && search.matches('"').count().is_multiple_of(2)
}
