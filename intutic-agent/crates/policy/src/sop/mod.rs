//! Standard operating procedures: Markdown files whose prose goes to the model, and whose front
//! matter the proxy enforces.

mod front_matter;
mod keys;
mod list;
mod rules;

pub(crate) use rules::Rules;

use keys::Key;

/// The largest SOP file.
pub const MAX_FILE_BYTES: usize = 1 << 20;

/// One SOP file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sop {
    title: String,
    /// In lower case. With none, it applies to everyone.
    roles: Vec<String>,
    deny_tools: Vec<String>,
    prose: String,
}

/// Why an SOP file cannot be used. Guessing could switch a guard off, so it is never guessed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}:{line}: {problem}; {mend}")]
pub struct SopError {
    pub file: String,
    /// Counted from 1.
    pub line: usize,
    pub problem: String,
    pub mend: String,
}

impl Sop {
    /// Reads `text`. The model sees it under `title`, and errors name `file`.
    pub fn parse(file: &str, title: &str, text: &str) -> Result<Self, SopError> {
        Self::read(title, text).map_err(|Fault { line, problem, mend }| SopError {
            file: file.to_owned(),
            line,
            problem,
            mend,
        })
    }

    fn read(title: &str, text: &str) -> Result<Self, Fault> {
        if text.len() > MAX_FILE_BYTES {
            return Err(Fault::new(
                1,
                "the file is over the limit of 1 MiB",
                "split or shorten it",
            ));
        }
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let (entries, prose) = front_matter::split(&text)?;
        let mut sop = Self { title: title.to_owned(), roles: vec![], deny_tools: vec![], prose };
        for entry in entries {
            match entry.key {
                Key::Roles => {
                    for item in list::items(&entry.value)? {
                        sop.roles.push(role(&item)?);
                    }
                }
                Key::DenyTools => {
                    for item in list::items(&entry.value)? {
                        sop.deny_tools.push(tool(&item)?);
                    }
                }
                Key::Bookkeeping => {}
            }
        }
        Ok(sop)
    }
}

fn role(item: &list::Item<'_>) -> Result<String, Fault> {
    if item.text.chars().all(|c| is_name_char(c) || (c == ' ' && item.quoted)) {
        return Ok(item.text.to_lowercase());
    }
    let mend = "put commas between roles and quotes around one with a space, \
                or leave `roles` out to reach everyone";
    Err(Fault::new(item.line, format!("{:?} is not a role", item.text), mend))
}

/// Refuses an entry that no call could ever match.
fn tool(item: &list::Item<'_>) -> Result<String, Fault> {
    let is_action = item.text.to_ascii_lowercase().starts_with("action:");
    if item.text.chars().all(is_name_char) && !is_action && !item.text.ends_with(':') {
        return Ok(item.text.to_owned());
    }
    let mend = "list whole tool names with commas between them, as in `Bash, WebFetch`: \
                commands, actions and wildcards never match";
    Err(Fault::new(item.line, format!("{:?} is not a tool name", item.text), mend))
}

fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || "_-.:/@".contains(c)
}

/// A line of the file, or the part of one that follows a key.
#[derive(Clone, Copy)]
struct Line<'a> {
    number: usize,
    text: &'a str,
}

/// A [`SopError`] that does not know its file yet.
struct Fault {
    line: usize,
    problem: String,
    mend: String,
}

impl Fault {
    fn new(line: usize, problem: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { line, problem: problem.into(), mend: mend.into() }
    }
}
