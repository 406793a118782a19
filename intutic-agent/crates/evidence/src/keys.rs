//! Ed25519 keys, as PEM.

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use pem::{EncodeConfig, LineEnding, Pem};
use sha2::{Digest, Sha256};

const PRIVATE_LABEL: &str = "PRIVATE KEY";
const PUBLIC_LABEL: &str = "PUBLIC KEY";

/// The DER of an Ed25519 SubjectPublicKeyInfo, up to its 32 key bytes.
pub(crate) const SPKI_PREFIX: [u8; 12] = [0x30, 0x2a, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 3, 0x21, 0];
/// The start of an Ed25519 public key in SSH's wire encoding.
pub(crate) const SSH_PREFIX: &[u8] = b"\0\0\0\x0bssh-ed25519\0\0\0\x20";

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("it holds no PEM block")]
    NotPem,
    #[error("it holds a {found} where a {expected} is needed")]
    WrongLabel { found: String, expected: &'static str },
    #[error("it is not an Ed25519 key")]
    NotEd25519,
    #[error("the system's random source failed")]
    Generation,
}

pub struct SigningKey(Ed25519KeyPair);

impl SigningKey {
    /// A new key, as PKCS#8 PEM.
    pub fn generate_pem() -> Result<String, KeyError> {
        let der = Ed25519KeyPair::generate().and_then(|pair| pair.to_pkcs8v1());
        Ok(encode(PRIVATE_LABEL, der.map_err(|_| KeyError::Generation)?.as_ref()))
    }

    pub fn from_pem(text: &[u8]) -> Result<Self, KeyError> {
        let der = decode(text, PRIVATE_LABEL)?;
        Ed25519KeyPair::from_pkcs8(&der).map(Self).map_err(|_| KeyError::NotEd25519)
    }

    pub fn public_key(&self) -> PublicKey {
        PublicKey { der: [&SPKI_PREFIX, self.0.public_key().as_ref()].concat(), name: None }
    }

    /// Derives a secret that is the same on every run and reveals nothing about the key. It hashes
    /// a signature, which Ed25519 makes deterministically. No statement begins like the signed
    /// message, so the signature cannot serve as an attestation.
    pub fn derive_secret(&self, purpose: &str) -> [u8; 32] {
        Sha256::digest(self.sign(format!("intutic secret: {purpose}").as_bytes())).into()
    }

    pub(crate) fn sign(&self, message: &[u8]) -> impl AsRef<[u8]> {
        self.0.sign(message)
    }
}

/// A public key, as a DER SubjectPublicKeyInfo. A key of another algorithm is accepted, but
/// verifies no signature.
#[derive(Clone)]
pub struct PublicKey {
    pub(crate) der: Vec<u8>,
    pub(crate) name: Option<String>,
}

impl PublicKey {
    /// Reads every key in a PEM file. There is at least one.
    pub fn all_from_pem(text: &[u8]) -> Result<Vec<Self>, KeyError> {
        let blocks = pem::parse_many(text).ok().filter(|blocks| !blocks.is_empty());
        let blocks = blocks.ok_or(KeyError::NotPem)?.into_iter();
        blocks.map(|block| Ok(Self { der: contents(block, PUBLIC_LABEL)?, name: None })).collect()
    }

    /// The name that a signers file gives the key.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    pub fn to_pem(&self) -> String {
        encode(PUBLIC_LABEL, &self.der)
    }

    /// The key's fingerprint in OpenSSH's form. Cosign tries a bundle's signature only if its key
    /// id has this form.
    pub fn fingerprint(&self) -> String {
        let Some(key) = self.ed25519() else { return "not an Ed25519 key".to_owned() };
        format!("SHA256:{}", STANDARD_NO_PAD.encode(Sha256::digest([SSH_PREFIX, key].concat())))
    }

    pub(crate) fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        let key = self.ed25519().map(|key| UnparsedPublicKey::new(&ED25519, key));
        key.is_some_and(|key| key.verify(message, signature).is_ok())
    }

    pub(crate) fn ed25519(&self) -> Option<&[u8]> {
        self.der.strip_prefix(&SPKI_PREFIX)
    }
}

fn encode(label: &str, der: &[u8]) -> String {
    pem::encode_config(&Pem::new(label, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}

fn decode(text: &[u8], expected: &'static str) -> Result<Vec<u8>, KeyError> {
    contents(pem::parse(text).map_err(|_| KeyError::NotPem)?, expected)
}

fn contents(block: Pem, expected: &'static str) -> Result<Vec<u8>, KeyError> {
    if block.tag() != expected {
        return Err(KeyError::WrongLabel { found: block.tag().to_owned(), expected });
    }
    Ok(block.into_contents())
}
