//! Chromium ignores PEM files and their variables. It takes extra roots from an NSS database.

use anyhow::{Result, ensure};
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use rusqlite::{Connection, MAIN_DB, params_from_iter};
use rustls::pki_types::CertificateDer;
use webpki::EndEntityCert;

/// The database's name in its folder. NSS creates the other files that it needs there.
pub const FILE: &str = "cert9.db";

/// NSS keeps each PKCS #11 attribute in a column that is named after its number. A query for an
/// attribute with no column fails, so these ranges cover all that it asks for.
const ATTRIBUTES: [(u32, u32); 14] = [
    (0x0, 0x12),
    (0x80, 0x90),
    (0x100, 0x134),
    (0x160, 0x181),
    (0x200, 0x210),
    (0x300, 0x302),
    (0x400, 0x406),
    (0x480, 0x482),
    (0x500, 0x503),
    (0x4000_0211, 0x4000_0212),
    (0x8000_0001, 0x8000_0001),
    (0xce53_4351, 0xce53_4374),
    (0xce53_6351, 0xce53_63b5),
    (0xd5a0_db00, 0xd5a0_db00),
];
const CLASS: u32 = 0x0;
const IS_STORED: u32 = 0x1;
const IS_PRIVATE: u32 = 0x2;
const LABEL: u32 = 0x3;
const VALUE: u32 = 0x11;
const CERTIFICATE_TYPE: u32 = 0x80;
const ISSUER: u32 = 0x81;
const SERIAL: u32 = 0x82;
const SUBJECT: u32 = 0x101;
const TRUST_FOR_SERVERS: u32 = 0xce53_6358;
const CERTIFICATE_SHA1: u32 = 0xce53_63b4;

const CERTIFICATE_CLASS: [u8; 4] = 1_u32.to_be_bytes();
const TRUST_CLASS: [u8; 4] = 0xce53_4353_u32.to_be_bytes();
const X509: [u8; 4] = [0; 4];
const TRUSTED_AS_CA: [u8; 4] = 0xce53_4352_u32.to_be_bytes();

const DER_INTEGER: u8 = 0x02;
const DER_SEQUENCE: u8 = 0x30;

/// Builds a database that trusts the self-signed certificate `root` to identify servers.
pub fn database(root: &[u8]) -> Result<Vec<u8>> {
    let der = CertificateDer::from(root);
    let parsed = EndEntityCert::try_from(&der)?;
    let name = tagged(DER_SEQUENCE, parsed.subject())?;
    let serial = tagged(DER_INTEGER, parsed.serial())?;
    let sha1 = digest(&SHA1_FOR_LEGACY_USE_ONLY, root);
    let shared: [(u32, &[u8]); 5] = [
        (IS_STORED, &[1]),
        (IS_PRIVATE, &[0]),
        (LABEL, b"intutic"),
        (ISSUER, &name),
        (SERIAL, &serial),
    ];
    let certificate: &[(u32, &[u8])] =
        &[(CLASS, &CERTIFICATE_CLASS), (CERTIFICATE_TYPE, &X509), (SUBJECT, &name), (VALUE, root)];
    let trust: &[(u32, &[u8])] = &[
        (CLASS, &TRUST_CLASS),
        (TRUST_FOR_SERVERS, &TRUSTED_AS_CA),
        (CERTIFICATE_SHA1, sha1.as_ref()),
    ];

    let mut database = Connection::open_in_memory()?;
    let all = columns(ATTRIBUTES.into_iter().flat_map(|(first, last)| first..=last));
    database.execute(&format!("CREATE TABLE nssPublic (id PRIMARY KEY{all})"), [])?;
    for (id, own) in [(1, certificate), (2, trust)] {
        let (attributes, values): (Vec<_>, Vec<_>) = shared.iter().chain(own).copied().unzip();
        let (names, marks) = (columns(attributes), ", ?".repeat(values.len()));
        let insert = format!("INSERT INTO nssPublic (id{names}) VALUES ({id}{marks})");
        database.execute(&insert, params_from_iter(values))?;
    }
    Ok(database.serialize(MAIN_DB)?.to_vec())
}

/// The columns' names, each after a comma.
fn columns(attributes: impl IntoIterator<Item = u32>) -> String {
    String::from_iter(attributes.into_iter().map(|attribute| format!(", a{attribute:x}")))
}

/// Puts back the DER tag and length that the parser took off.
fn tagged(tag: u8, content: &[u8]) -> Result<Vec<u8>> {
    ensure!(content.len() < 0x80, "the CA's name is too long");
    Ok([&[tag, content.len() as u8], content].concat())
}
