//! Hides a password of plain words, which only the name or the setting before it shows to be one.
//! These rules also catch some harmless values, so they apply only to records.

use super::redactions::Redactions;
use crate::text::{digit, names, token, word};

/// After a secret's name in source code, these are types.
const TYPES: [&str; 4] = ["string", "String", "boolean", "number"];

impl Redactions<'_> {
    pub(super) fn hide_plain_secrets(&mut self) {
        self.hide_after_names();
        self.hide_settings();
        self.hide_manifest_data();
    }

    /// Hides the values in `SSHPASS=value`, `PASSWORD_PROD=value` and `with password 'value'`.
    fn hide_after_names(&mut self) {
        let bytes = self.bytes;
        self.read = 0;
        for range in self.split(0..bytes.len(), |byte| !word(byte)) {
            let name = &self.text[range.clone()];
            let is_variable = match bytes.get(range.end) {
                Some(b'=') if names::is_secret_variable(name) => true,
                Some(b' ') if ["password", "Password", "passphrase"].contains(&name) => false,
                _ => continue,
            };
            let value = self.value(range.end + 1);
            let own = &bytes[value.clone()];
            let is_secret = match (bytes[value.start - 1], own) {
                // A script may count its tests in `PASS`, and a space ends an empty value.
                (before, _) if is_variable => before != b' ' && own.len() >= 5 && own != b"false",
                (b'"' | b'\'', _) => !matches!(own, [b',' | b')', ..]),
                _ => {
                    own.len() >= 6
                        && own.iter().any(|&byte| digit(byte))
                        && !own.iter().any(|byte| b"/>".contains(byte))
                }
            };
            if is_secret {
                self.add(value);
            }
        }
    }

    /// Hides the value on a line that has only `name: word` or `name = word`.
    fn hide_settings(&mut self) {
        for line in self.split(0..self.text.len(), |byte| byte == b'\n' || byte == 0) {
            let text = self.text[line.clone()].trim_end();
            let Some((name, value)) = text.split_once([':', '=']) else { continue };
            let (name, value) = (name.trim_matches([' ', '\t', '+', '-']), value.trim_start());
            let is_name = name.bytes().all(|byte| token(byte) || byte == b'.')
                && names::holds(name.as_bytes()).is_some()
                && !names::is_vague(name.as_bytes());
            let is_code = value.contains('_') || name.ends_with(value) || TYPES.contains(&value);
            if is_name && value.len() >= 6 && value.bytes().all(token) && !is_code {
                let end = line.start + text.len();
                self.add(end - value.len()..end);
            }
        }
    }

    /// Hides the values in the manifest of a Kubernetes secret, whose names may be anything.
    fn hide_manifest_data(&mut self) {
        if !self.text.lines().any(|line| line.trim_end().ends_with("kind: Secret")) {
            return;
        }
        let mut data_indent = None;
        for line in self.split(0..self.text.len(), |byte| byte == b'\n' || byte == 0) {
            let text = self.text[line.clone()].trim_end();
            let body = text.trim_start_matches([' ', '\t', '+']);
            let indent = text.len() - body.len();
            if data_indent.is_some_and(|own| indent > own) {
                let name = body.find(": ").map_or(0, |at| at + 2);
                self.add_unless_variable(line.start + indent + name..line.start + text.len());
            } else if !body.is_empty() {
                data_indent = ["data:", "stringData:"].contains(&body).then_some(indent);
            }
        }
    }
}
