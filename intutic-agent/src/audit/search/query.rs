//! Splits a search query into its terms.

use std::borrow::Cow;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex::{Captures, Regex};

const MAX_BYTES: usize = 1024;
const MAX_TERMS: usize = 32;
const STOP_WORDS: &str = "a about an and any are as at be by can could did do does for from has have \
    how i if in is it its me my of on or our should that the their there this to was we were what \
    when where which who why will with would you";
const ENDINGS: [&str; 14] = [
    "ations", "ation", "ments", "ment", "ions", "ion", "ing", "ies", "ied", "al", "ed", "es", "er",
    "s",
];

/// A letter of a script whose words have no spaces between them, or take particles without one.
static UNSPACED: LazyLock<Regex> = LazyLock::new(|| {
    let scripts = "Han Hiragana Katakana Bopomofo Hangul Thai Lao Khmer Myanmar Tibetan Yi";
    let scripts = String::from_iter(scripts.split(' ').map(|name| format!(r"\p{{scx={name}}}")));
    Regex::new(&format!(r"[[{scripts}]&&[\p{{L}}\p{{M}}\p{{N}}]]")).expect("a valid pattern")
});
/// What ends a word in such a query: punctuation, or Japanese particles that stand by themselves
/// after a word in another script.
static WORD_END: LazyLock<Regex> = LazyLock::new(|| {
    let particles = "から|まで|する|します|です|[はがをにへとでのもやか]";
    let other = r"[\w&&\P{Hiragana}]";
    Regex::new(&format!(r"[、。，！？]|({other})(?:{particles})+(?:\b|({other}))"))
        .expect("a valid pattern")
});

pub(crate) struct Query {
    pub(super) terms: Vec<String>,
    /// For each term, a quick test for its stem. Only text that passes enough of these is indexed.
    hints: Vec<Regex>,
}

impl Query {
    /// Words in double quotes count as one term.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        ensure!(text.len() <= MAX_BYTES, "a query may have {MAX_BYTES} bytes; shorten it");
        let text = text.to_lowercase().replace(char::is_control, " ");
        let parts = text.split('"').enumerate();
        let mut terms = Vec::from_iter(parts.flat_map(|(at, part)| match at % 2 {
            0 => words(part),
            _ => vec![part.to_owned()],
        }));
        for term in &mut terms {
            *term = term.trim_matches(|c: char| !c.is_alphanumeric()).to_owned();
        }
        terms.retain(|term| !term.is_empty());
        let is_stop_word = |term: &String| STOP_WORDS.split_whitespace().any(|word| word == term);
        if !terms.iter().all(is_stop_word) {
            terms.retain(|term| !is_stop_word(term));
        }
        terms.sort();
        terms.dedup();
        ensure!(!terms.is_empty(), "the query has no word in it");
        ensure!(terms.len() <= MAX_TERMS, "a query may have {MAX_TERMS} words; shorten it");
        let hints =
            terms.iter().map(|term| Regex::new(&format!("(?i){}", regex::escape(stem(term)))));
        Ok(Self { hints: hints.collect::<Result<_, _>>()?, terms })
    }

    /// How many of the terms a passage must have: more than half.
    pub(super) fn needed(&self) -> usize {
        self.terms.len() / 2 + 1
    }

    pub(super) fn may_match(&self, text: &str) -> bool {
        self.hints.iter().filter(|hint| hint.is_match(text)).nth(self.needed() - 1).is_some()
    }

    /// The offset in `text` of the first stem that it has.
    pub(super) fn first_match(&self, text: &str) -> Option<usize> {
        self.hints.iter().filter_map(|hint| Some(hint.find(text)?.start())).min()
    }

    pub(super) fn stems(&self) -> Vec<String> {
        self.terms.iter().map(|term| stem(term).to_owned()).collect()
    }
}

fn words(text: &str) -> Vec<String> {
    // A word of one letter can be in only one match at a time, so it takes a second pass.
    let once = WORD_END.replace_all(text, "$1 $2");
    WORD_END.replace_all(&once, "$1 $2").split_whitespace().map(str::to_owned).collect()
}

/// `text` as the index gets it, be it a passage or a term. Each unspaced letter becomes a word of
/// its own, so that a term matches wherever its letters stand in a row. It is spelled as a number,
/// since the index would drop a vowel sign or a tone mark.
pub(super) fn indexed(text: &str) -> Cow<'_, str> {
    let spell = |letter: char| format!(" u{} ", u32::from(letter));
    UNSPACED
        .replace_all(text, |found: &Captures<'_>| String::from_iter(found[0].chars().map(spell)))
}

/// The stem of the term's longest word, which is the prefix that all forms of that word share.
fn stem(term: &str) -> &str {
    let word =
        term.split(|c: char| !c.is_alphanumeric()).max_by_key(|word| word.len()).unwrap_or(term);
    let stem =
        ENDINGS.iter().find_map(|ending| word.strip_suffix(ending).filter(|stem| stem.len() >= 3));
    match stem.unwrap_or(word).as_bytes() {
        all @ [_, _, .., before, last]
            if last.is_ascii() && (before == last || b"ey".contains(last)) =>
        {
            &word[..all.len() - 1]
        }
        all => &word[..all.len()],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_loses_its_fillers_and_finds_other_forms_of_its_words() {
        let query = Query::parse("How do we retry \"Rate Limit\" in api.example.com?").unwrap();
        assert_eq!(query.terms, ["api.example.com", "rate limit", "retry"]);
        for (asked, written) in
            [("running", "Runs"), ("policies", "policy"), ("approval", "approved"), ("été", "ÉTÉ")]
        {
            assert!(Query::parse(asked).unwrap().may_match(written), "{asked}");
        }
        assert!(!query.may_match("retry alone"));
        assert!(Query::parse("* \"\" -").is_err());
    }

    #[test]
    fn a_japanese_question_is_split_at_its_particles_but_not_inside_a_word() {
        for (asked, terms) in [
            ("本番環境にデプロイするには？", &["デプロイ", "本番環境"][..]),
            ("kubectlで鍵を回す、取り消し", &["kubectl", "取り消し", "回す", "鍵"]),
            ("ひらがな \"承認が必要\"", &["ひらがな", "承認が必要"]),
        ] {
            assert_eq!(Query::parse(asked).unwrap().terms, terms);
        }
    }
}
