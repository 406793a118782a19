//! The signers file: one named public key a line, as `NAME ssh-ed25519 BASE64`. These are the
//! simplest lines of OpenSSH's `allowed_signers`.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::keys::{PublicKey, SPKI_PREFIX, SSH_PREFIX};

const ALGORITHM: &str = "ssh-ed25519";
const KEY_BYTES: usize = 32;
const MAX_NAME_BYTES: usize = 128;

#[derive(Debug, thiserror::Error)]
pub enum SignerError {
    #[error("a name has 1 to {MAX_NAME_BYTES} bytes of letters, digits and any of . _ - + @ / :")]
    Name,
    #[error("it is not `NAME {ALGORITHM} KEY`, as `intutic key --name NAME` prints it")]
    Form,
    #[error("the key is cut short, or is not an Ed25519 public key")]
    Key,
    #[error("an earlier line gives this key to {0}, so it could not tell who signed")]
    Shared(String),
    #[error("it is a PEM file; give it with --key, or list the key with `intutic key --name NAME`")]
    Pem,
    #[error("it is not UTF-8 text")]
    Encoding,
    #[error("it lists no signer")]
    Empty,
    #[error("line {0}: {1}")]
    Line(usize, Box<Self>),
}

impl PublicKey {
    /// Reads every key in a signers file. There is at least one, and a name may have several.
    pub fn all_from_signers(text: &[u8]) -> Result<Vec<Self>, SignerError> {
        let text = str::from_utf8(text).map_err(|_| SignerError::Encoding)?;
        let (mut keys, mut names) = (Vec::new(), HashMap::new());
        for (number, line) in (1..).zip(text.lines()) {
            // Files that were joined with `cat` can have a byte order mark on any line.
            let line = line.trim_start_matches('\u{feff}').trim();
            if line.starts_with("-----BEGIN") {
                return Err(SignerError::Pem);
            }
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let on_line = |error| SignerError::Line(number, Box::new(error));
            let (name, der) = entry(line).map_err(on_line)?;
            match names.insert(der.clone(), name) {
                None => keys.push(Self { der, name: Some(name.to_owned()) }),
                Some(earlier) if earlier == name => {}
                Some(earlier) => return Err(on_line(SignerError::Shared(earlier.to_owned()))),
            }
        }
        if keys.is_empty() { Err(SignerError::Empty) } else { Ok(keys) }
    }

    /// The line that lists this key under `name` in a signers file.
    pub fn to_signers_entry(&self, name: &str) -> Result<String, SignerError> {
        let key = STANDARD.encode([SSH_PREFIX, self.ed25519().ok_or(SignerError::Key)?].concat());
        Ok(format!("{} {ALGORITHM} {key}\n", checked(name)?))
    }
}

/// The name and the key's DER. Any words after the key are a comment.
fn entry(line: &str) -> Result<(&str, Vec<u8>), SignerError> {
    let [name, ALGORITHM, key, comment @ ..] = &Vec::from_iter(line.split_whitespace())[..] else {
        return Err(SignerError::Form);
    };
    // An entry that was appended to a line with no line break must not vanish as a comment.
    if comment.contains(&ALGORITHM) {
        return Err(SignerError::Form);
    }
    let wire = STANDARD.decode(key).map_err(|_| SignerError::Key)?;
    let key = wire.strip_prefix(SSH_PREFIX).filter(|key| key.len() == KEY_BYTES);
    Ok((checked(name)?, [&SPKI_PREFIX, key.ok_or(SignerError::Key)?].concat()))
}

fn checked(name: &str) -> Result<&str, SignerError> {
    let is_plain = name.chars().all(|own| own.is_alphanumeric() || "._-+@/:".contains(own));
    let fits = (1..=MAX_NAME_BYTES).contains(&name.len());
    (is_plain && fits).then_some(name).ok_or(SignerError::Name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SigningKey;

    fn new_entry(name: &str) -> String {
        let key = SigningKey::from_pem(SigningKey::generate_pem().unwrap().as_bytes()).unwrap();
        key.public_key().to_signers_entry(name).unwrap()
    }

    #[test]
    fn a_file_is_read_as_people_save_it() {
        let [one, two, ci] = ["dev-1", "dev-1", "ci@example.com"].map(new_entry);
        let text = format!("\u{feff}# The team\n\n{one}{two}  {} a laptop\n{one}", ci.trim());
        let keys = PublicKey::all_from_signers(text.replace('\n', "\r\n").as_bytes()).unwrap();
        let entries = keys.iter().map(|key| key.to_signers_entry(key.name().unwrap()).unwrap());
        assert_eq!(Vec::from_iter(entries), [one, two, ci]);
    }

    #[test]
    fn a_faulty_line_is_named() {
        let [one, two] = ["dev-1", "dev-2"].map(new_entry);
        for (text, cause) in [
            (format!("{one}{}", one.replace("dev-1", "ci")), "line 2: an earlier line gives"),
            (format!("{one}{}", &two[..two.len() - 5]), "line 2: the key is cut short"),
            (format!("{}{two}", one.trim()), "line 1: it is not `NAME"),
            (one.replace(" ssh", " valid-before=\"20200101\" ssh"), "line 1: it is not `NAME"),
            (one.replace("dev-1", "<b>"), "line 1: a name has"),
            (SigningKey::generate_pem().unwrap(), "it is a PEM file"),
            ("# nobody\n".to_owned(), "it lists no signer"),
        ] {
            let said = PublicKey::all_from_signers(text.as_bytes()).err().unwrap().to_string();
            assert!(said.starts_with(cause), "{said}");
        }
    }
}
