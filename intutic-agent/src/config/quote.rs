//! Makes text from a policy or SOP file fit to be shown or logged.

use std::sync::LazyLock;

use intutic_policy::dlp::Scanner;

const LONGEST: usize = 600;

/// Without secrets, and of a length that can be read.
pub(crate) fn quotable(text: &str) -> String {
    static SCANNER: LazyLock<Scanner> = LazyLock::new(Scanner::new);
    let mut text: String = SCANNER.scrub(text).split_inclusive(' ').map(without_login).collect();
    if text.len() > LONGEST {
        // A message ends with its mend.
        let middle = text.floor_char_boundary(LONGEST / 2)
            ..text.floor_char_boundary(text.len() - LONGEST / 2);
        text.replace_range(middle, " … ");
    }
    text
}

/// A password in a URL can be any word, so no pattern finds it.
fn without_login(word: &str) -> String {
    let start = word.find("://").map_or(0, |scheme| scheme + 3);
    match word[start..].rsplit_once('@') {
        Some((login, host)) if login.contains(':') => {
            format!("{}[REDACTED]@{host}", &word[..start])
        }
        _ => word.to_owned(),
    }
}
