//! The scanner, on a whole text, a streamed body and a model's reply.

use std::sync::{Arc, LazyLock};

use intutic_dlp::{BodyError, BodyScan, Credentials, Escaping, TextStream, Traffic};
use intutic_wire::json::Document;
use intutic_wire::{Edit, splice};

use crate::secrets::{SCANNER, SECRETS, planted};
use crate::{choice, pieces};

const MEDIA: [&str; 5] = [
    "text/plain",
    "application/json",
    "application/x-www-form-urlencoded",
    "multipart/form-data; boundary=b",
    "application/grpc",
];

pub(crate) fn scan(input: &[u8]) {
    let text = planted(input);
    for escaping in [Escaping::None, Escaping::Json, Escaping::Url, Escaping::Form] {
        let hits = SCANNER.scan(&text, escaping).into_iter();
        let edits = hits.map(|hit| Edit::replace(hit.range.clone(), hit.replacement()));
        let clean = splice(&text, edits.collect()).expect("hits that do not overlap");
        assert!(!has_bare_key(&clean));
        if escaping == Escaping::Json && Document::parse(&text, 256).is_ok() {
            assert!(serde_json::from_slice::<serde::de::IgnoredAny>(&clean).is_ok());
        }
    }

    let media = MEDIA[choice(input) % MEDIA.len()];
    let whole = body(media, Traffic::Other, [&*text]);
    assert_eq!(whole.as_ref().ok(), body(media, Traffic::Other, pieces(&text)).as_ref().ok());
    if let Ok(sent) = whole {
        assert!(!has_bare_key(&sent) && sent == text);
    }

    let text = String::from_utf8_lossy(&text);
    assert!(!has_bare_key(SCANNER.scrub(&text).as_bytes()));
    assert!(!has_bare_key(SCANNER.scrub_command(&text, |path| path == ".env").as_bytes()));
    let whole = reply([&*text]);
    assert!(!has_bare_key(whole.as_bytes()));
    assert_eq!(whole, reply(text.split_inclusive(|own| own as usize % 3 == choice(input) % 3)));
}

/// Between spaces, nothing about it is in doubt.
fn has_bare_key(text: &[u8]) -> bool {
    String::from_utf8_lossy(text).contains(&format!(" {} ", SECRETS[0]))
}

pub(crate) fn body<'a>(
    media: &str,
    traffic: Traffic,
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> Result<Vec<u8>, BodyError> {
    static ISSUERS: LazyLock<Arc<Credentials>> = LazyLock::new(|| Credentials::new([]).into());
    let request = http::Request::post("/").header("content-type", media).body(());
    let (head, mut out) = (request.expect("a request").into_parts().0, Vec::new());
    let mut scan = BodyScan::new(SCANNER.clone(), ISSUERS.clone(), "example.com", &head, traffic)?;
    pieces.into_iter().try_for_each(|piece| scan.push(piece, &mut out))?;
    scan.finish(&mut out).map(|()| out)
}

fn reply<'a>(pieces: impl IntoIterator<Item = &'a str>) -> String {
    let (mut stream, mut out) = (TextStream::new(SCANNER.clone()), String::new());
    pieces.into_iter().for_each(|piece| stream.push(piece, &mut out).expect("a short text"));
    stream.finish(&mut out);
    out
}
