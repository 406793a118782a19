//! Hides the secrets in a command's options: passwords, headers and cookies.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use super::redactions::{Detail, Redactions};
use crate::text::names::{self, is_authorisation_header};
use crate::text::token;

/// Options that take a password although their names do not say so. Each row has the words that
/// identify the program, and then its options.
const PASSWORD_OPTIONS: [(&str, &str); 13] = [
    ("curl", "--oauth2-bearer"),
    ("login sshpass mysql mysqldump mysqladmin mariadb mongo mongosh mongodump 7z", "-p"),
    ("mysqlimport mysqlsh mariadb-dump mariadb-admin cqlsh cypher-shell", "-p"),
    ("mongorestore mongoimport mongoexport 7za unrar", "-p"),
    ("login", "-t"),
    ("ssh-keygen", "-N -P"),
    ("redis-cli valkey-cli", "-a"),
    ("zip unzip sqlcmd bcp ipmitool mosquitto_pub mosquitto_sub", "-P"),
    ("ldapsearch ldapadd ldapmodify", "-w"),
    ("openssl", "-k -K -passin -passout"),
    ("keytool jarsigner", "-storepass -keypass"),
    ("secret secrets secretsmanager ssm", "-b --body --value --secret-string"),
    ("IDENTIFIED identified", "BY by"),
];

static OPTIONS_BY_PROGRAM: LazyLock<BTreeMap<&str, Vec<&str>>> = LazyLock::new(|| {
    let mut by_program = BTreeMap::<_, Vec<_>>::new();
    for (programs, options) in PASSWORD_OPTIONS {
        programs
            .split(' ')
            .for_each(|program| by_program.entry(program).or_default().push(options));
    }
    by_program
});

/// Whether `word` is an option whose value is a secret, whichever program it is given to.
fn precedes_secret(word: &str) -> bool {
    word.starts_with('-') && !word.contains('=') && names::holds(word.as_bytes()).is_some()
        || ["--otp", "--pin", "--passcode"].contains(&word)
}

/// Returns the long form of a curl option. Short options can be joined, as in `-sSu`, and the last
/// one takes the value.
fn curl_option(word: &str) -> &str {
    match word.as_bytes() {
        [b'-', flags @ .., last] if flags.iter().all(|flag| b"sSLfkviIgGNOq46".contains(flag)) => {
            match last {
                b'u' => "--user",
                b'H' => "--header",
                b'b' => "--cookie",
                _ => word,
            }
        }
        _ => word,
    }
}

impl Redactions<'_> {
    /// Hides the secrets in options and in URLs.
    pub(super) fn hide_in_words(&mut self) {
        let text = self.text;
        let is_in = |list: &str, word: &str| list.split(' ').any(|own| own == word);
        let (mut options, mut echoed, mut has_curl) = (Vec::new(), None, false);
        let (mut previous, mut is_continued) = (0..0, false);
        for range in self.split(0..text.len(), |byte| byte <= b' ' || b"\"'".contains(&byte)) {
            let word = &text[range.clone()];
            let gap = &text[std::mem::replace(&mut previous, range.clone()).end..range.start];
            // A program's options end with its line, unless a backslash continues that.
            if gap.contains('\n') && !is_continued {
                options.clear();
            }
            is_continued = word.ends_with('\\');
            let (name, after) = match word.split_once('=') {
                Some((name, _)) => (name, range.start + name.len() + 1),
                None => (word, range.end),
            };
            let is_joined = |own: &u8| *own > b' ' && !(name == "-H" && b"\"'".contains(own));
            let is_apart =
                word.len() > name.len() || self.bytes.get(after).is_some_and(|own| !is_joined(own));
            has_curl |= word == "curl" || word.ends_with("/curl");
            match if has_curl { curl_option(name) } else { name } {
                "--cookie" if is_apart => {
                    let cookies = self.whole_word(after);
                    self.hide_in_cookies(cookies);
                }
                "-H" | "--header" if is_apart => self.hide_in_header(after),
                "-u" | "-U" | "--user" | "--proxy-user" | "--auth" if is_apart => {
                    let value = self.value(after);
                    self.hide_in_login(value);
                }
                "echo" | "printf" => echoed = Some(range.end),
                "--password-stdin" | "--with-token" | "chpasswd" => {
                    self.read = 0;
                    let value = echoed.take().map(|at| self.value(at));
                    value.into_iter().for_each(|value| self.add(value));
                }
                _ if is_apart
                    && (options.iter().any(|own: &&str| is_in(own, name))
                        || precedes_secret(name)) =>
                {
                    let value = self.value(after);
                    if !text[value.clone()].starts_with('-') {
                        self.add(value);
                    }
                }
                _ if word.starts_with("-p")
                    && options.contains(&"-p")
                    && !word.starts_with("-pass") =>
                {
                    let value = self.value(range.start + 2);
                    self.add(value);
                }
                _ if word.starts_with("-u") && word.len() > 2 => {
                    self.hide_in_login(range.start + 2..range.end)
                }
                _ => self.hide_in_url(range),
            }
            let program = word.rsplit('/').next().unwrap_or(word);
            for own in OPTIONS_BY_PROGRAM.get(program).into_iter().flatten() {
                options.retain(|known| known != own);
                options.push(*own);
            }
            if ["&&", "||", "|"].contains(&word) || word.ends_with(';') {
                options.clear();
                has_curl = false;
            }
        }
    }

    /// Returns the word that starts at `at`, including any spaces inside its quotes.
    fn whole_word(&mut self, at: usize) -> Range<usize> {
        let detail = std::mem::replace(&mut self.detail, Detail::Least);
        let word = self.value(at);
        self.detail = detail;
        word
    }

    fn hide_in_cookies(&mut self, cookies: Range<usize>) {
        let cookies = self.split(cookies, |byte| b" ;".contains(&byte));
        cookies.for_each(|cookie| self.hide_after_first(cookie, b'='));
    }

    fn hide_in_header(&mut self, at: usize) {
        let lead = self.run(at, |byte| b" \t\0\\".contains(&byte));
        let closing = self.bytes.get(lead).copied().filter(|byte| b"\"'".contains(byte));
        let is_whole_word = closing.is_some() || self.bytes[..lead].ends_with(&[0]);
        let name = lead + usize::from(closing.is_some());
        let colon = self.run(name, token);
        if self.bytes.get(colon) != Some(&b':') {
            return;
        }
        let name = self.text[name..colon].to_ascii_lowercase();
        // A program's own log may have a command without its quotes.
        let may_skip = is_whole_word || is_authorisation_header(&name);
        let start = self.run(colon + 1, |byte| byte == b' ' && may_skip);
        let end = self.run(start, |byte| {
            Some(byte) != closing && (byte > b' ' || byte == b' ' && is_whole_word)
        });
        let end = start + self.text[start..end].trim_end_matches('\\').len();
        if self.detail == Detail::Least {
            self.ranges.extend((start < end).then_some(start..end));
        } else if name == "cookie" {
            self.hide_in_cookies(start..end);
        } else if is_authorisation_header(&name) {
            // If there are two words, the first is a scheme such as `Bearer`.
            let last = self.split(start..end, |byte| byte == b' ').take(2).last();
            last.into_iter().for_each(|value| self.add(value));
        }
    }
}
