//! Server-sent events, JSON with its splices, and DNS.

use std::net::{Ipv4Addr, Ipv6Addr};

use hickory_proto::op::Message;
use intutic_wire::Edit;
use intutic_wire::dns::Resolution;
use intutic_wire::json::Document;
use intutic_wire::sse::{self, Framer, write_event};
use serde::de::IgnoredAny;

use crate::{choice, pieces};

/// The events are the stream, however it is split, and each reads the same once written anew.
pub(crate) fn sse(input: &[u8]) {
    let whole = events([input]);
    assert_eq!(whole, events(pieces(input)));
    assert_eq!(whole.concat(), input);
    for event in whole {
        let mut written = Vec::new();
        write_event(&mut written, sse::name(&event), &sse::data(&event));
        assert_eq!(events([&*written]), [&written[..], b""]);
        assert_eq!(
            (sse::name(&written), sse::data(&written)),
            (sse::name(&event), sse::data(&event))
        );
    }
}

fn events<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<Vec<u8>> {
    let (mut framer, mut events) = (Framer::new(usize::MAX), Vec::new());
    for mut piece in pieces {
        events.extend(std::iter::from_fn(|| Some(framer.next(&mut piece).expect("no limit")?.0)));
    }
    events.push(framer.take_rest().0);
    events
}

/// The first line is edits, three bytes to each, and the rest a text that may be JSON.
pub(crate) fn splice(input: &[u8]) {
    let (plan, text) = input.split_at(input.iter().position(|own| *own == b'\n').unwrap_or(0));
    let edits = Vec::from_iter(plan.as_chunks().0.iter().map(|&[start, end, byte]| {
        Edit::replace(start.into()..end.into(), vec![byte; usize::from(byte % 4)])
    }));
    let mut sorted = edits.clone();
    sorted.sort_by_key(|edit| (edit.range.start, edit.range.end));
    let bounds = sorted.iter().flat_map(|edit| [edit.range.start, edit.range.end]);
    let expected = bounds.chain([text.len()]).is_sorted().then(|| {
        sorted.iter().rfold(text.to_vec(), |mut text, Edit { range, bytes }| {
            text.splice(range.clone(), bytes.iter().copied());
            text
        })
    });
    assert_eq!(intutic_wire::splice(text, edits).ok().as_deref(), expected.as_deref());

    let Ok(document) = Document::parse(text, 100) else { return };
    let common = choice(input) % text.len();
    for changed in
        [&[&text[..common], plan].concat(), &[&text[..common], plan, &text[common..]].concat()]
    {
        let earlier = Document::parse(text, 100).expect("JSON").into_layout();
        let resumed = Document::parse_after(earlier, common, changed, 100);
        assert_eq!(format!("{resumed:?}"), format!("{:?}", Document::parse(changed, 100)));
    }
    assert!(serde_json::from_slice::<IgnoredAny>(text).is_ok());
    let Ok(serde_json::Value::Array(theirs)) = serde_json::from_slice(text) else { return };
    assert_eq!(document.root().items().count(), theirs.len());
    for (at, ours) in document.root().items().enumerate() {
        assert_eq!(ours.text().as_deref(), theirs[at].as_str());
        let spliced = intutic_wire::splice(text, vec![Edit::replace(ours.range(), "null")]);
        let mut expected = theirs.clone();
        expected[at].take();
        assert_eq!(serde_json::from_slice(&spliced.expect("one edit")).ok(), Some(expected));
    }
}

/// Every query gets an answer that fits a datagram, and that a client can match to it.
pub(crate) fn dns(query: &[u8]) {
    if let Some(inquiry) = intutic_wire::dns::Question::of(query).and_then(|own| own.inquiry()) {
        assert!(inquiry.read_reply(&inquiry.bytes).is_none(), "a query is no reply");
    }
    let answer = intutic_wire::dns::answer(query, |name| {
        match intutic_egress::Host::parse(&crate::secrets::SCANNER.redact(name)) {
            Some(_) => Resolution::Addresses(Some(Ipv4Addr::LOCALHOST), Some(Ipv6Addr::LOCALHOST)),
            None => Resolution::NoSuchName,
        }
    });
    assert_eq!(answer.is_some(), query.len() >= 12 && query[2] < 0x80);
    let Some(answer) = answer else { return };
    assert!(answer.len() <= 512 && answer[..2] == query[..2]);
    assert!(Message::from_vec(&answer).expect("a readable answer").answers.len() <= 1);
}
