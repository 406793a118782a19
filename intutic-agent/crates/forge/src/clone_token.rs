//! Masks the token that GitHub's REST API gives with each description of a private repository.
//! Whoever has it can clone that repository with no login.

const KEY: &[u8] = br#""temp_clone_token""#;

/// Writes `*` over the token in a stream of JSON, so that its length stays the same.
#[derive(Default)]
pub struct CloneTokenMask(Place);

#[derive(Clone, Copy, Default)]
enum Place {
    #[default]
    Elsewhere,
    /// So many bytes of the key have been seen.
    InKey(usize),
    AfterKey,
    AfterColon,
    InToken,
}

impl CloneTokenMask {
    pub fn apply(&mut self, piece: &mut [u8]) {
        for byte in piece {
            self.0 = match (self.0, *byte) {
                (Place::InToken, b'"') => Place::Elsewhere,
                (Place::InToken, _) => {
                    *byte = b'*';
                    Place::InToken
                }
                (Place::InKey(seen), next) if next == KEY[seen] => {
                    if seen + 1 == KEY.len() {
                        Place::AfterKey
                    } else {
                        Place::InKey(seen + 1)
                    }
                }
                (Place::AfterKey | Place::AfterColon, next) if next.is_ascii_whitespace() => self.0,
                (Place::AfterKey, b':') => Place::AfterColon,
                (Place::AfterColon, b'"') => Place::InToken,
                (_, b'"') => Place::InKey(1),
                _ => Place::Elsewhere,
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_token_is_masked_however_the_reply_is_split() {
        let reply = |token| {
            format!(
                r#"{{"temp_clone_token":"{token}","body":"\"temp_clone_token\": \"kept\"",
                "topics":["temp_clone_token","kept"],"parent":{{"temp_clone_token":null,"a":"kept"}},
                "source":{{"temp_clone_token" : "{token}"}},"name":"temp_clone_token"}}"#
            )
        };
        for size in 1..=reply("AB12").len() {
            let (mut bytes, mut mask) = (reply("AB12").into_bytes(), CloneTokenMask::default());
            bytes.chunks_mut(size).for_each(|piece| mask.apply(piece));
            assert_eq!(String::from_utf8(bytes).unwrap(), reply("****"));
        }
    }
}
