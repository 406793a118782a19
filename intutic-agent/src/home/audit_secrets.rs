//! The credentials of the evidence store and the webhook. They have variables of their own, so that
//! they are never mixed up with the agent's AWS credentials.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use intutic_dlp::{Literal, dotenv_variables};

use super::State;
use crate::support::files;

pub(crate) const KEY_ID: &str = "INTUTIC_S3_ACCESS_KEY_ID";
pub(crate) const SECRET_KEY: &str = "INTUTIC_S3_SECRET_ACCESS_KEY";
pub(crate) const SESSION_TOKEN: &str = "INTUTIC_S3_SESSION_TOKEN";
pub(crate) const WEBHOOK_URL: &str = "INTUTIC_WEBHOOK_URL";
pub(crate) const WEBHOOK_SECRET: &str = "INTUTIC_WEBHOOK_SECRET";
/// None of these enters a sandbox.
pub(crate) const VARIABLES: [&str; 5] =
    [KEY_ID, SECRET_KEY, SESSION_TOKEN, WEBHOOK_URL, WEBHOOK_SECRET];

const MANAGED_FILE: &str = "/etc/intutic/audit.env";
const USER_FILE: &str = "audit.env";
const MAX_FILE_BYTES: u64 = 64 << 10;
/// Another variable could contain a shorter value by chance.
const MIN_UNIQUE_BYTES: usize = 16;

/// The values that one file or the environment gives, by variable.
pub(crate) type Values = HashMap<&'static str, String>;

/// The sources, in the order in which they are tried. A file that cannot be read is an error only
/// if it is needed.
pub(crate) struct AuditSecrets(Vec<Result<Values, String>>);

impl AuditSecrets {
    /// The administrator's file comes first, so that a user's variable cannot divert what a managed
    /// policy sends.
    pub(crate) fn for_sending() -> Self {
        Self(vec![read(MANAGED_FILE.as_ref()), from_environment(), of_user()])
    }

    /// The administrator's file comes last, since its key may only be able to write.
    pub(crate) fn for_reading() -> Self {
        Self(vec![from_environment(), of_user(), read(MANAGED_FILE.as_ref())])
    }

    /// The files that a sandbox must hide. The user's may be a link out of the state folder.
    pub(crate) fn files() -> impl Iterator<Item = PathBuf> {
        // The administrator's file may be installed while an agent runs.
        let managed = Some(PathBuf::from(MANAGED_FILE));
        let managed = managed.filter(|file| file.parent().is_some_and(Path::exists));
        managed.into_iter().chain(user_file().filter(|file| file.is_symlink()))
    }

    /// The first source that `fits`. Values that belong together come from one source.
    pub(crate) fn find(&self, fits: impl Fn(&Values) -> bool) -> Result<Option<&Values>> {
        let found = self.0.iter().flatten().find(|values| fits(values));
        match self.0.iter().find_map(|source| source.as_ref().err()) {
            Some(problem) if found.is_none() => Err(anyhow!("{problem}")),
            _ => Ok(found),
        }
    }

    /// The values that the scanner must recognise.
    pub(crate) fn literals(&self) -> impl Iterator<Item = Literal> {
        self.secrets().map(|secret| Literal { value: secret.clone(), hosts: Vec::new() })
    }

    /// Whether another variable's value is a copy of one of these, as in a CI job.
    pub(crate) fn is_in(&self, value: &OsStr) -> bool {
        let value = value.to_string_lossy();
        self.secrets().any(|secret| secret.len() >= MIN_UNIQUE_BYTES && value.contains(secret))
    }

    /// A key's id is no secret.
    fn secrets(&self) -> impl Iterator<Item = &String> {
        let all = self.0.iter().flatten().flatten();
        all.filter(|(name, _)| **name != KEY_ID).map(|(_, value)| value)
    }
}

fn user_file() -> Option<PathBuf> {
    Some(State::folder()?.join(USER_FILE))
}

fn of_user() -> Result<Values, String> {
    user_file().map_or_else(|| Ok(Values::new()), |file| read(&file))
}

fn from_environment() -> Result<Values, String> {
    Ok(values(|name| std::env::var(name).ok()))
}

fn read(file: &Path) -> Result<Values, String> {
    match files::read(file, MAX_FILE_BYTES) {
        Ok(bytes) => Ok(parse(&encoding_rs::UTF_8.decode(&bytes).0)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Values::new()),
        Err(error) => Err(format!("cannot read {}: {error}", file.display())),
    }
}

/// As in a shell, the last line for a variable wins.
fn parse(text: &str) -> Values {
    let lines = || text.lines().rev().filter(|line| !line.trim_start().starts_with('#'));
    values(|name| {
        let mut assignments = lines().flat_map(dotenv_variables);
        assignments.find(|(own, _)| *own == name).map(|(_, value)| value)
    })
}

fn values(value_of: impl Fn(&str) -> Option<String>) -> Values {
    let given = |name| Some((name, value_of(name)?.trim().to_owned()));
    VARIABLES.into_iter().filter_map(given).filter(|(_, value)| !value.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_audit_secrets_is_read_as_people_save_it() {
        let text = format!(
            "{KEY_ID}=old\r\nexport {KEY_ID} = \"new\"\r\n# {KEY_ID}=older\r\n{SESSION_TOKEN}=\r\n\
             {WEBHOOK_URL}=https://example.com/a?b=c&d=e\r\nOTHER=1"
        );
        let expected = [(KEY_ID, "new"), (WEBHOOK_URL, "https://example.com/a?b=c&d=e")];
        assert_eq!(parse(&text), expected.map(|(name, value)| (name, value.to_owned())).into());
    }
}
