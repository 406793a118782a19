use std::io::Write as _;

use flate2::write::GzEncoder;
use flate2::{Compression, GzBuilder};
use intutic_policy::dlp::{BodyError, BodyScan, Length, Report};

use crate::samples::{NO_GATEWAYS, SCANNER, body_scan, filler, head, jwt, secret, stream};

const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");
const GZIP: (&str, &str) = ("content-encoding", "gzip");

fn open(headers: &[(&str, &str)]) -> BodyScan {
    body_scan("example.com", &head("/", headers), Length::Free)
}

/// Sends a body whole and byte by byte, which must agree.
fn send(headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Result<(Vec<u8>, Report), BodyError> {
    let whole = stream(open(headers), [body.as_ref()]);
    assert_eq!(whole, stream(open(headers), body.as_ref().chunks(1)));
    whole
}

fn sent(headers: &[(&str, &str)], body: &str) -> String {
    String::from_utf8(send(headers, body).unwrap().0).unwrap()
}

fn is_unspliceable(result: Result<(Vec<u8>, Report), BodyError>, kind: &str) -> bool {
    matches!(result, Err(BodyError::Unspliceable { body, .. }) if body == kind)
}

fn gzip(builder: GzBuilder, plain: &str) -> Vec<u8> {
    let mut encoder = builder.write(Vec::new(), Compression::default());
    encoder.write_all(plain.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn the_declared_type_is_no_way_around() {
    let body =
        format!(r#"{{"a":"\u0067{}","b":{}}}"#, &secret("github_token")[1..], secret("pii.card"));
    for media in [
        FORM.1,
        "application/json",
        "application/octet-stream",
        "image/png",
        "multipart/mixed; boundary=x",
    ] {
        assert_eq!(
            sent(&[("content-type", media)], &body),
            r#"{"a":"[REDACTED_SECRET]","b":"[REDACTED_PII]"}"#
        );
    }
    let form = format!("a=Bearer+{}+and+more", filler(20));
    assert_eq!(sent(&[FORM], &form), "a=Bearer+%5BREDACTED_CREDENTIAL%5D+and+more");
    assert_eq!(sent(&[], &form), "a=Bearer+[REDACTED_CREDENTIAL]+and+more");
}

#[test]
fn a_mask_is_as_long_as_what_it_hides() {
    let body = format!(
        r#"["{}",{},"{}"]"#,
        secret("aws_access_key"),
        secret("pii.card"),
        secret("pii.ssn")
    );
    let (out, _) =
        stream(body_scan("example.com", &head("/", &[]), Length::Fixed), [body.as_bytes()])
            .unwrap();
    assert_eq!(
        String::from_utf8(out).unwrap(),
        r#"["[REDACTED_SECRET]***","[REDACTED_PII]","***********"]"#
    );
}

#[test]
fn a_block_pattern_is_an_error_that_lasts() {
    let (mut scan, mut out) = (open(&[]), Vec::new());
    let error =
        scan.push(format!("{}\nand more", secret("private_key")).as_bytes(), &mut out).unwrap_err();
    assert!(error.to_string().contains("private_key"));
    assert_eq!((scan.finish(&mut out), out), (Err(error), Vec::new()));
    assert_eq!(scan.report().blocked().unwrap().name, "private_key");
}

#[test]
fn binary_and_signed_bodies_pass_whole_or_not_at_all() {
    let token = secret("github_token");
    assert!(is_unspliceable(send(&[], format!("\0\x01x{token}")), "binary"));
    assert!(is_unspliceable(send(&[], format!("{token} and then \0")), "binary"));
    assert!(is_unspliceable(send(&[("content-md5", "x")], &token), "signed or digested"));

    let pack = format!(
        "0095{} refs/heads/main\0 report-status0000PACK\0\0\0\x02 {} ",
        filler(40),
        secret("pii.card")
    );
    let (out, report) =
        send(&[("content-type", "application/x-git-receive-pack-request")], &pack).unwrap();
    assert_eq!(
        (out, report),
        (pack.clone().into_bytes(), Report { findings: vec![], opaque_bytes: pack.len() as u64 })
    );
}

#[test]
fn each_part_of_a_multipart_body_is_text_or_binary_by_itself() {
    let ssn = secret("pii.ssn");
    let image = format!("\r\n\r\nPNG\x1a\0 {ssn}\r\r\n--edge");
    let body =
        |text: &str| format!("--edge\r\n\r\n{text}\r\n--edge{image}\r\n\r\n{text}\r\n--edge--\r\n");
    let (out, report) =
        send(&[("content-type", "multipart/form-data; boundary=\"edge\"")], body(&ssn)).unwrap();
    assert_eq!(
        (out, report.opaque_bytes),
        (body("[REDACTED_PII]").into_bytes(), image.len() as u64)
    );
}

#[test]
fn a_line_or_a_grpc_message_is_never_held() {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(b"a line\n").and_then(|()| encoder.flush()).unwrap();
    let cases: [(&[_], &[u8]); 4] = [
        (&[], b"{\"text\":\"sk-\"}\n"),
        (&[], b"Bearer\n4111\nAKIA\n"),
        (&[("content-type", "application/grpc+proto")], b"\0\0\0\0\x05\x0a\x03ghp"),
        (&[GZIP], encoder.get_ref()),
    ];
    for (headers, message) in cases {
        let mut out = Vec::new();
        open(headers).push(message, &mut out).unwrap();
        assert_eq!(out, message);
    }
    assert_eq!(
        send(&[("content-type", "application/grpc")], "\0\0\0\0\x02ghp_").err(),
        Some(BodyError::Framing)
    );
}

#[test]
fn a_long_secret_is_caught_and_an_endless_one_refused() {
    let (mut scan, mut out) = (open(&[]), Vec::new());
    let line = format!("a {}\n", jwt(200_000));
    line.as_bytes().chunks(3).for_each(|chunk| scan.push(chunk, &mut out).unwrap());
    assert_eq!(out, b"a [REDACTED_CREDENTIAL]\n");
    assert_eq!(
        stream(open(&[]), [jwt(1 << 20).as_bytes()]).err(),
        Some(BodyError::CandidateTooLong)
    );

    // Base64 of a JSON file starts as a JWT does.
    let file = format!("eyJ{}", filler(3 << 19));
    assert!(stream(open(&[]), file.as_bytes().chunks(16_000)).unwrap().0 == file.as_bytes());
}

#[test]
fn an_encoded_body_goes_as_it_came_or_not_at_all() {
    let clean = gzip(GzBuilder::new(), &"ends with sk".repeat(50));
    assert_eq!(send(&[GZIP], &clean).unwrap().0, clean);
    let token = secret("github_token");
    assert!(is_unspliceable(send(&[GZIP], gzip(GzBuilder::new(), &token)), "compressed"));
    assert!(is_unspliceable(
        send(&[GZIP], gzip(GzBuilder::new().filename(&*token), "text")),
        "compressed"
    ));
    for broken in [
        &clean[..clean.len() - 1],
        &[&clean, &b"and some garbage"[..]].concat(),
        b"never compressed",
    ] {
        assert!(matches!(send(&[GZIP], broken), Err(BodyError::Coding(_))));
    }
    let head = head("/", &[("content-encoding", "compress")]);
    assert!(
        BodyScan::new(SCANNER.clone(), NO_GATEWAYS.clone(), "example.com", &head, Length::Free)
            .is_err()
    );
}

#[test]
fn encoded_bytes_wait_for_their_content() {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::none());
    write!(encoder, "before {} after", secret("github_token")).unwrap();
    let (mut scan, mut out) = (open(&[GZIP]), Vec::new());
    assert!(encoder.finish().unwrap().chunks(1).any(|byte| scan.push(byte, &mut out).is_err()));
    assert!(out.ends_with(b"before "));
}

#[test]
fn a_compression_bomb_is_refused() {
    // A zstd header, then blocks that each repeat one byte 128 Ki times.
    let bomb = [vec![0x28, 0xb5, 0x2f, 0xfd, 0, 0x58], [2, 0, 0x10, b' '].repeat(100_000)].concat();
    assert_eq!(
        stream(open(&[("content-encoding", "zstd")]), [&bomb[..]]).err(),
        Some(BodyError::Ratio)
    );
}

#[test]
fn a_token_exchange_passes_to_its_issuer_alone() {
    let passes = |host, path, token: &str| {
        let body = format!(r#"{{"grant_type":"refresh_token","refresh_token":"{token}"}}"#);
        stream(body_scan(host, &head(path, &[]), Length::Free), [body.as_bytes()])
            .is_ok_and(|sent| sent.0 == body.as_bytes())
    };
    let (anthropic, github) = (secret("anthropic_api_key"), secret("github_token"));
    for (host, path, token) in [
        ("platform.claude.com", "/v1/oauth/token", &anthropic),
        ("auth.openai.com", "/oauth/token", &jwt(30)),
        ("oauth2.googleapis.com", "/token", &jwt(30)),
        ("github.com", "/login/oauth/access_token", &github),
    ] {
        assert!(passes(host, path, token), "{host}");
        assert!(!passes("example.com", path, token) && !passes(host, "/upload", token), "{host}");
        assert!(!passes(host, path, &secret("stripe_key")), "{host}");
    }
}
