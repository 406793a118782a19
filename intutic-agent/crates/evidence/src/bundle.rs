//! The Sigstore bundle, and the DSSE envelope in it.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::keys::{PublicKey, SigningKey};

const MEDIA_TYPE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Bundle {
    media_type: String,
    verification_material: serde_json::Value,
    dsse_envelope: Envelope,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    payload: String,
    payload_type: String,
    signatures: [Signature; 1],
}

#[derive(Serialize, Deserialize)]
struct Signature {
    sig: String,
    /// The key id is not signed, so it only chooses the first key to try and the error message.
    #[serde(default)]
    keyid: String,
}

pub(crate) fn sign(statement: &[u8], key: &SigningKey) -> serde_json::Result<Vec<u8>> {
    let keyid = key.public_key().fingerprint();
    let sig = STANDARD.encode(key.sign(&pre_authentication_encoding(PAYLOAD_TYPE, statement)));
    let mut bundle = serde_json::to_vec_pretty(&Bundle {
        media_type: MEDIA_TYPE.to_owned(),
        verification_material: serde_json::json!({ "publicKey": { "hint": keyid } }),
        dsse_envelope: Envelope {
            payload: STANDARD.encode(statement),
            payload_type: PAYLOAD_TYPE.to_owned(),
            signatures: [Signature { sig, keyid }],
        },
    })?;
    bundle.push(b'\n');
    Ok(bundle)
}

/// Returns the statement and the first of `keys` that signed it.
pub(crate) fn open<'k>(
    bundle: &[u8],
    keys: &'k [PublicKey],
) -> Result<(Vec<u8>, &'k PublicKey), Failure> {
    let Bundle { media_type, dsse_envelope: envelope, .. } = serde_json::from_slice(bundle)?;
    if media_type != MEDIA_TYPE || envelope.payload_type != PAYLOAD_TYPE {
        return Err(Failure::Malformed("it is not a v0.3 bundle of an in-toto statement".into()));
    }
    let [Signature { sig, keyid }] = envelope.signatures;
    let statement = decode(&envelope.payload)?;
    let (message, sig) = (pre_authentication_encoding(PAYLOAD_TYPE, &statement), decode(&sig)?);
    // The key that the bundle names is tried first, so that a long list costs one check.
    let named = keys.iter().find(|key| key.fingerprint() == keyid);
    match (named.into_iter().chain(keys).find(|key| key.has_signed(&message, &sig)), keys) {
        (Some(key), _) => Ok((statement, key)),
        _ if named.is_some() => Err(Failure::StatementChanged),
        (None, []) => Err(Failure::NoKey),
        (None, [key]) if key.name().is_none() => {
            Err(Failure::OtherKey { named: keyid, given: key.fingerprint() })
        }
        (None, _) => Err(Failure::UnknownSigner { named: keyid }),
    }
}

/// Returns the statement without checking its signature.
pub(crate) fn open_unverified(bundle: &[u8]) -> Result<Vec<u8>, Failure> {
    decode(&serde_json::from_slice::<Bundle>(bundle)?.dsse_envelope.payload)
}

/// DSSE requires a verifier to accept either base64 alphabet.
fn decode(text: &str) -> Result<Vec<u8>, Failure> {
    STANDARD_PAD_INDIFFERENT
        .decode(text.replace('-', "+").replace('_', "/"))
        .map_err(|error| Failure::Malformed(error.to_string()))
}

fn pre_authentication_encoding(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    let head = format!("DSSEv1 {} {payload_type} {} ", payload_type.len(), payload.len());
    [head.as_bytes(), payload].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_encoding_matches_the_published_vector() {
        assert_eq!(
            pre_authentication_encoding("http://example.com/HelloWorld", b"hello world"),
            b"DSSEv1 29 http://example.com/HelloWorld 11 hello world"
        );
    }

    #[test]
    fn both_alphabets_decode() {
        assert_eq!(decode("+/8=").unwrap(), [0xfb, 0xff]);
        assert_eq!(decode("-_8").unwrap(), [0xfb, 0xff]);
    }
}
