//! The JSON reader, checked against `serde_json`, and splicing.

use intutic_wire::json::{Document, Error};
use intutic_wire::{Edit, splice};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn parse(text: &str) -> Result<Document<'_>, Error> {
    Document::parse(text.as_bytes(), 256)
}

#[test]
fn values_keep_their_place() {
    let text = r#" { "a" : [ 1.5e3 , {"b":null}, [] ], "\u0063": "x\ty" } "#;
    let document = parse(text).unwrap();
    let items = document.root().get("a").unwrap().items();
    let written: Vec<_> = items.map(|item| &text[item.range()]).collect();
    assert_eq!(written, ["1.5e3", r#"{"b":null}"#, "[]"]);
    assert_eq!(document.root().get("c").unwrap().text().unwrap(), "x\ty");
    assert!(document.root().get("b").is_none());
}

#[test]
fn duplicate_keys_are_refused_after_unescaping() {
    assert_eq!(parse(r#"{"a":1,"\u0061":2}"#).unwrap_err(), Error::DuplicateKey { at: 7 });
    assert!(parse(r#"{"a":{"a":1},"b":{"a":1}}"#).is_ok());
    let many: String = (0..100_000).map(|n| format!(r#""k{n}":0,"#)).collect();
    assert!(parse(&format!(r#"{{{many}"other":0}}"#)).is_ok());
    let at = many.len() + 1;
    assert_eq!(parse(&format!(r#"{{{many}"k7":0}}"#)).unwrap_err(), Error::DuplicateKey { at });
}

#[test]
fn depth_is_limited_and_needs_no_stack() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(parse(&nested(256)).is_ok());
    assert_eq!(parse(&nested(257)).unwrap_err(), Error::TooDeep { limit: 256, at: 256 });
    assert!(Document::parse(nested(1_000_000).as_bytes(), usize::MAX).is_ok());
}

#[test]
fn lone_surrogates_are_tolerated() {
    let document = parse(r#""\ud83d \ude00 \ud83d\ude00 \ud83d\u0041\ud83d""#).unwrap();
    assert_eq!(document.root().text().unwrap(), "\u{fffd} \u{fffd} 😀 \u{fffd}A\u{fffd}");
}

#[test]
fn errors_name_the_cause() {
    for (bytes, cause) in [
        (&b"[\"\xff\"]"[..], "invalid UTF-8 at byte 2"),
        (b"", "the text ends where a value should follow"),
        (b"{\"a\":\"b", "the text ends where a closing quote should follow"),
        (b"[1,]", "expected a value at byte 3"),
        (b"{\"a\":1,}", "expected a key in double quotes at byte 7"),
        (b"[\"\n\"]", "control character at byte 2"),
        (b"\"\\u12g4\"", "expected a valid escape at byte 1"),
        (b"{} {}", "expected the end of the text at byte 3"),
        (b"[NaN]", "expected a value at byte 1"),
    ] {
        let message = Document::parse(bytes, 256).unwrap_err().to_string();
        assert!(message.ends_with(cause), "{message}");
    }
}

#[test]
fn sameness_ignores_only_spelling() {
    let same = |a, b| parse(a).unwrap().root().same_as(parse(b).unwrap().root());
    assert!(same(r#"{"a":[1,"é"],"b":{}}"#, r#"{ "b": { }, "\u0061": [1, "\u00e9"] }"#));
    for other in [r#"{"a":[2,1]}"#, r#"{"a":[1,2,3]}"#, r#"{"b":[1,2]}"#, r#"{"a":[1,"2"]}"#, "{}"]
    {
        assert!(!same(r#"{"a":[1,2]}"#, other), "{other}");
    }
}

#[test]
fn a_splice_changes_only_its_ranges() {
    assert!(matches!(splice(b"abc", Vec::new()), Ok(std::borrow::Cow::Borrowed(b"abc"))));
    let edits = vec![Edit::replace(4..6, "!"), Edit::replace(1..2, ""), Edit::replace(1..1, "++")];
    assert_eq!(*splice(b"abcdef", edits).unwrap(), *b"a++cd!");
    assert!(splice(b"abcdef", vec![Edit::replace(0..3, ""), Edit::replace(2..4, "")]).is_err());
    assert!(splice(b"abcdef", vec![Edit::replace(5..7, "")]).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5000,
        rng_seed: RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_text_is_refused_exactly_when_serde_json_refuses_it(
        damage in prop::collection::vec((0..70usize, 0..3usize, r#"[\[\]{}",:\\ue0-1.+ \x00\n!#é-]?"#), 1..3),
    ) {
        let mut text = r#"{"key":[-0.5e+1,10,true,null,{}],"other":"a long \"text\" \u0041\\ ends here"}"#
            .as_bytes()
            .to_vec();
        for (at, length, with) in damage {
            text.splice(at..at + length, with.bytes());
        }
        let theirs = serde_json::from_slice::<&serde_json::value::RawValue>(&text);
        prop_assert_eq!(Document::parse(&text, 256).is_ok(), theirs.is_ok());
    }

    #[test]
    fn a_long_string_ends_where_serde_json_ends_it(
        text in r#"([a-z é]{0,45}(\\n|\\t|\\"|\\\\)){0,6}[a-z]{0,40}[\\"n\n]{0,3}[a-z]{0,70}"#,
    ) {
        let written = format!(r#"["{text}","{}"]"#, "b".repeat(40));
        let theirs = serde_json::from_str::<Vec<String>>(&written).ok();
        let ours = parse(&written).ok().map(|document| {
            Vec::from_iter(document.root().items().map(|item| item.text_or_raw().into_owned()))
        });
        prop_assert_eq!(ours, theirs);
    }

    #[test]
    fn any_text_is_read_back(text in r#"[\x00-\x7f"\\é😀]{0,40}"#) {
        let written = serde_json::to_string(&text).unwrap();
        let document = parse(&written).unwrap();
        prop_assert_eq!(document.root().text().unwrap(), text);
    }
}

#[test]
fn going_on_from_an_earlier_document_gives_what_a_fresh_reading_does() {
    let earlier = r#" {"a":[12,{"b\n":"c","d":[]},[{}]],"e":{"f":true}, "g":-1.5 } "#;
    for common in 0..=earlier.len() {
        for change in ["", "3", "\"", "]", "}", ",7", r#","a":0"#, r#","b\u000a":0"#, "[[[[1]]]]"] {
            for rest in [&earlier[common..], "", "]}"] {
                let text = [&earlier[..common], change, rest].concat();
                let layout = Document::parse(earlier.as_bytes(), 4).unwrap().into_layout();
                let resumed = Document::parse_after(layout, common, text.as_bytes(), 4);
                assert_eq!(
                    format!("{resumed:?}"),
                    format!("{:?}", Document::parse(text.as_bytes(), 4))
                );
            }
        }
    }
}
