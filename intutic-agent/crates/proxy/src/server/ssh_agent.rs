//! A relay to the user's ssh-agent that lists keys and signs with them, and does nothing else.
//!
//! The key with which git signs commits can always do that, but it logs in only as any other key
//! of the user's ssh-agent does.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use intutic_evidence::event::Event;
use sha2::{Digest, Sha256};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;

use super::{ACCEPT_RETRY, Proxy};

const SSH_PORT: u16 = 22;
/// OpenSSH's own limit.
const MAX_MESSAGE_BYTES: u32 = 256 << 10;
const MAX_CLIENTS: usize = 64;
const MAX_PURPOSE_BYTES: usize = 128;

const FAILURE: u8 = 5;
const LIST: u8 = 11;
const KEYS: u8 = 12;
const SIGN: u8 = 13;
const EXTENSION: u8 = 27;
/// This extension tells ssh-agent which server a connection is for. Keys restricted to hosts need
/// it.
const SESSION_BIND: &[u8] = b"session-bind@openssh.com";
const LOGIN: u8 = 50;
/// The start of what git has signed. No login starts so, since this is too long for its session id.
const FOR_GIT: &[u8] = b"SSHSIG\0\0\0\x03git";

pub struct SshAgent {
    /// The socket of the user's ssh-agent.
    pub socket: Option<PathBuf>,
    /// If false, the relay answers only while an egress rule names port 22.
    pub is_always_open: bool,
    pub signing_key: Option<SigningKey>,
}

/// The key with which git signs commits and tags.
#[derive(Clone)]
pub struct SigningKey {
    /// The public key, in SSH's wire format.
    pub blob: Vec<u8>,
    /// The socket of an ssh-agent that has it.
    pub socket: PathBuf,
}

impl SshAgent {
    pub(super) async fn serve(
        self,
        proxy: Arc<Proxy>,
        listener: std::os::unix::net::UnixListener,
    ) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let (listener, relay) = (UnixListener::from_std(listener)?, Arc::new(self));
        let room = Arc::new(Semaphore::new(MAX_CLIENTS));
        loop {
            let slot = room.clone().acquire_owned().await;
            let Ok((client, _)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_RETRY).await;
                continue;
            };
            let (relay, proxy) = (relay.clone(), proxy.clone());
            tokio::spawn(async move { (relay.converse(&proxy, client).await, drop(slot)) });
        }
    }

    async fn converse(&self, proxy: &Proxy, mut client: UnixStream) -> Result<()> {
        let mut upstream = None;
        loop {
            let message = read(&mut client).await?;
            let Asked { request, is_relayed, key, purpose } = Asked::read(&message);
            let is_open = self.is_always_open || proxy.egress.relays_port(SSH_PORT);
            let is_live = proxy.pipeline.refuse_if_killed().is_ok();
            let users = self.socket.as_ref().filter(|_| is_relayed && is_open && is_live);
            let signing = self.signing_key.as_ref().filter(|own| is_live && own.is_asked(&message));
            let allowed = users.is_some() || signing.is_some();
            let purpose = purpose.map(|text| proxy.scanner.scrub_and_cut(&text, MAX_PURPOSE_BYTES));
            proxy.journal.announce(&Event::SshAgent { request, allowed, key, purpose })?;
            let answer = match (signing, users) {
                (Some(signing), _) if message != [LIST] => {
                    ask(&mut UnixStream::connect(&signing.socket).await?, &message).await?
                }
                (_, Some(socket)) => {
                    let agent = match &mut upstream {
                        Some(agent) => agent,
                        None => upstream.insert(UnixStream::connect(socket).await?),
                    };
                    ask(agent, &message).await?
                }
                _ if message == [LIST] => vec![KEYS, 0, 0, 0, 0],
                _ => vec![FAILURE],
            };
            let answer = match signing.filter(|_| message == [LIST]) {
                Some(signing) => signing.added_to(answer),
                None => answer,
            };
            write(&mut client, &answer).await?;
        }
    }
}

impl SigningKey {
    /// Whether `message` asks for the list of keys, or for this key's signature in git's namespace.
    fn is_asked(&self, message: &[u8]) -> bool {
        let signing = message.strip_prefix(&[SIGN]).and_then(string);
        let data = signing.filter(|(key, _)| *key == self.blob).and_then(|(_, rest)| string(rest));
        message == [LIST] || data.is_some_and(|(data, _)| data.starts_with(FOR_GIT))
    }

    /// Adds the key to an ssh-agent's list of keys, unless it is there.
    fn added_to(&self, list: Vec<u8>) -> Vec<u8> {
        let is_listed = list.windows(self.blob.len()).any(|own| own == self.blob);
        match list.strip_prefix(&[KEYS]).and_then(<[u8]>::split_first_chunk) {
            Some((count, keys)) if !is_listed => {
                let count = u32::from_be_bytes(*count).saturating_add(1).to_be_bytes();
                [&[KEYS], &count[..], keys, &framed(&self.blob), &framed(b"signs commits")].concat()
            }
            _ => list,
        }
    }
}

#[derive(Default)]
struct Asked {
    request: String,
    is_relayed: bool,
    key: Option<String>,
    purpose: Option<String>,
}

impl Asked {
    fn read(message: &[u8]) -> Self {
        let relayed =
            |name: &str| Self { request: name.to_owned(), is_relayed: true, ..Self::default() };
        let (kind, rest) = message.split_first().unwrap_or((&0, &[]));
        match (*kind, string(rest)) {
            (LIST, _) if rest.is_empty() => relayed("list"),
            (EXTENSION, Some((SESSION_BIND, _))) => relayed("bind"),
            (SIGN, Some((key, rest))) => Self {
                key: Some(format!("SHA256:{}", BASE64_STANDARD_NO_PAD.encode(Sha256::digest(key)))),
                purpose: string(rest).and_then(|(data, _)| purpose(data)),
                ..relayed("sign")
            },
            (other, _) => Self { request: other.to_string(), ..Self::default() },
        }
    }
}

fn purpose(data: &[u8]) -> Option<String> {
    let (what, rest) = match data.strip_prefix(b"SSHSIG") {
        Some(rest) => ("a signature for", rest),
        None => ("a login as", string(data)?.1.strip_prefix(&[LOGIN])?),
    };
    Some(format!("{what} {}", String::from_utf8_lossy(string(rest)?.0)))
}

/// Splits off a length-prefixed SSH string, and returns it and the remaining bytes.
fn string(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_be_bytes(*length) as usize)
}

fn framed(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

async fn ask(agent: &mut UnixStream, message: &[u8]) -> Result<Vec<u8>> {
    write(agent, message).await?;
    read(agent).await
}

async fn read(stream: &mut UnixStream) -> Result<Vec<u8>> {
    let length = stream.read_u32().await?;
    ensure!(length <= MAX_MESSAGE_BYTES, "a message is too long");
    let mut message = vec![0; length as usize];
    stream.read_exact(&mut message).await?;
    Ok(message)
}

async fn write(stream: &mut UnixStream, message: &[u8]) -> io::Result<()> {
    stream.write_all(&framed(message)).await
}
