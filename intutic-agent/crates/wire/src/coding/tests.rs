use std::io::Write;

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};

use super::*;

const CODINGS: [&str; 4] = ["gzip", "deflate", "br", "zstd"];

/// Encodes `parts` with a flush after each.
fn encode(coding: &str, parts: &[&[u8]]) -> Vec<u8> {
    let mut out = Vec::new();
    let mut encoder: Box<dyn Write + '_> = match coding {
        "gzip" => Box::new(GzEncoder::new(&mut out, Compression::fast())),
        "deflate" => Box::new(ZlibEncoder::new(&mut out, Compression::fast())),
        "br" => Box::new(brotli::CompressorWriter::new(&mut out, 4096, 3, 22)),
        _ => Box::new(zstd::Encoder::new(&mut out, 1).unwrap().auto_finish()),
    };
    for part in parts {
        encoder.write_all(part).unwrap();
        encoder.flush().unwrap();
    }
    drop(encoder);
    out
}

fn decoder(coding: &str) -> Decoder {
    Decoder::for_encoding(coding.as_bytes()).unwrap().unwrap()
}

fn text(lines: usize) -> Vec<u8> {
    (0..lines).flat_map(|line| format!("data: {}\n\n", line * line).into_bytes()).collect()
}

#[test]
fn any_split_decodes_the_same() {
    let plain = text(12_000);
    for coding in CODINGS {
        let body = encode(coding, &[&plain]);
        for size in [1, 7, 4096, body.len()] {
            let (mut decoder, mut out) = (decoder(coding), Vec::new());
            body.chunks(size).for_each(|chunk| decoder.push(chunk, &mut out, usize::MAX).unwrap());
            assert_eq!(decoder.finish(), Ok(()));
            assert!(out == plain, "{coding} in chunks of {size}");
        }
    }
}

#[test]
fn a_flushed_event_comes_out_before_the_next_arrives() {
    let (first, second) = (text(9000), text(50));
    for coding in CODINGS {
        let (short, long) = (encode(coding, &[&first]), encode(coding, &[&first, &second]));
        let shared = short.iter().zip(&long).take_while(|(a, b)| a == b).count();
        let mut out = Vec::new();
        decoder(coding).push(&long[..shared], &mut out, usize::MAX).unwrap();
        assert!(out == first, "{coding}");
    }
}

#[test]
fn a_zstd_step_with_output_stops_at_its_block() {
    let first = text(500);
    let (short, long) = (encode("zstd", &[&first]), encode("zstd", &[&first, &text(900)]));
    let (mut decoder, mut input, mut out) = (decoder("zstd"), &long[..], Vec::new());
    while out.is_empty() {
        assert_eq!(decoder.step(&mut input, &mut out), Ok(true));
    }
    // The short frame ends with an empty block, which is as long as the next block's header.
    assert!(long.len() - input.len() <= short.len());
}

#[test]
fn every_cut_is_reported() {
    for coding in CODINGS {
        let body = encode(coding, &[&text(20)]);
        for length in 1..body.len() {
            assert_eq!(
                decode(coding.as_bytes(), &body[..length], 1 << 20),
                Err(CodingError::Cut(coding)),
                "at {length}"
            );
        }
        assert_eq!(decode(coding.as_bytes(), b"", 0), Ok(Vec::new()));
    }
}

#[test]
fn trailing_and_foreign_bytes_are_errors() {
    for coding in CODINGS {
        for garbage in [&b"x"[..], b"this was never compressed at all"] {
            let body = [&encode(coding, &[b"text"]), garbage].concat();
            assert!(decode(coding.as_bytes(), &body, 100).is_err(), "{coding}");
            assert!(decode(coding.as_bytes(), garbage, 100).is_err(), "{coding}");
        }
    }
}

#[test]
fn members_and_frames_may_follow_each_other() {
    for coding in ["gzip", "zstd"] {
        let body = [encode(coding, &[b"one "]), encode(coding, &[b"two"])].concat();
        assert_eq!(decode(coding.as_bytes(), &body, 7).unwrap(), b"one two");
    }
}

#[test]
fn a_bomb_stops_at_the_limit_and_steps_stay_small() {
    let zeros = vec![0; 4 << 20];
    for coding in CODINGS {
        let body = encode(coding, &[&zeros]);
        assert_eq!(decode(coding.as_bytes(), &body, 1000), Err(CodingError::TooLarge(1000)));
        let (mut decoder, mut input, mut out) = (decoder(coding), &body[..], Vec::new());
        while decoder.step(&mut input, &mut out).unwrap() {
            assert!(out.len() < 128 * 1024, "{coding}");
            out.clear();
        }
    }
}

#[test]
fn oversized_windows_are_refused() {
    let zstd_1_gib = [0x28, 0xb5, 0x2f, 0xfd, 0, 20 << 3, 1, 0, 0];
    assert!(matches!(decode(b"zstd", &zstd_1_gib, 10), Err(CodingError::Corrupt { .. })));
    assert!(matches!(decode(b"br", &[0x11, 0xde, 0], 10), Err(CodingError::Corrupt { .. })));
}

#[test]
fn header_values() {
    assert!(Decoder::for_encoding(b" Identity").unwrap().is_none());
    assert!(Decoder::for_encoding(b"identity, GZIP").unwrap().is_some());
    assert_eq!(decode(b"", b"abc", 2), Err(CodingError::TooLarge(2)));
    for value in ["compress", "gzip, br"] {
        assert_eq!(decode(value.as_bytes(), b"", 0), Err(CodingError::Unsupported(value.into())));
    }
}
