//! A webhook's receiver, which refuses a wrong path, signature or time as a real one would.

use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};
use std::time::UNIX_EPOCH;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Response;
use http::request::Parts;
use http_body_util::BodyExt;
use serde_json::Value;

use crate::process::lock;
use crate::{Host, TestNet, body, wait_until};

const ORIGIN: &str = "https://hooks.example.com";
const TOLERANCE_SECONDS: u64 = 300;

pub struct WebhookReceiver {
    pub host: Host,
    accepted: Arc<Mutex<Vec<Value>>>,
    status: Arc<AtomicU16>,
}

impl TestNet {
    pub fn webhook(&self) -> WebhookReceiver {
        let (accepted, status) = (Arc::<Mutex<Vec<_>>>::default(), Arc::new(AtomicU16::new(200)));
        let shared = (accepted.clone(), status.clone());
        let host = self.host("hooks.example.com").serve(move |request| {
            let (accepted, status) = shared.clone();
            async move {
                let (head, sent) = request.into_parts();
                let sent = sent.collect().await.map(|own| own.to_bytes()).unwrap_or_default();
                let status = match serde_json::from_slice(&sent) {
                    _ if head.uri.path() != WebhookReceiver::path() => 404,
                    _ if check(&head, &sent).is_none() => 401,
                    Err(_) => 400,
                    Ok(message) => {
                        let status = status.load(Ordering::SeqCst);
                        lock(&accepted).extend((status == 200).then_some(message));
                        status
                    }
                };
                let answer = Response::builder().status(status).header("location", "/moved");
                answer.body(body::full("")).expect("a response")
            }
        });
        WebhookReceiver { host, accepted, status }
    }
}

impl WebhookReceiver {
    /// The `[audit]` of a policy.
    pub fn policy() -> String {
        format!("[audit]\nwebhook = \"{ORIGIN}\"\n")
    }

    /// The secret part of the URL.
    pub fn path() -> String {
        ["/rooms/", "Hq4x", "W8mz", "Kd2v", "Tn7b"].concat()
    }

    pub fn secret() -> String {
        ["whsec", &BASE64_STANDARD.encode(key())].join("_")
    }

    /// Variables for the product, as `Command::envs` takes them.
    pub fn variables() -> [(&'static str, String); 2] {
        let url = format!("{ORIGIN}{}", Self::path());
        [("INTUTIC_WEBHOOK_URL", url), ("INTUTIC_WEBHOOK_SECRET", Self::secret())]
    }

    /// From now on a valid message gets this status. Only one that gets 200 counts as accepted.
    pub fn answer(&self, status: u16) {
        self.status.store(status, Ordering::SeqCst);
    }

    pub fn messages(&self) -> Vec<Value> {
        lock(&self.accepted).clone()
    }

    /// The first message of this kind, once there is one.
    pub fn wait_for(&self, event: &str) -> Value {
        let find = || self.messages().into_iter().find(|message| message["event"] == event);
        wait_until(&format!("a message of the kind {event}"), || find().is_some());
        find().expect("the message")
    }
}

fn key() -> Vec<u8> {
    (0..32).map(|index| index * 7 + 3).collect()
}

fn check(head: &Parts, sent: &[u8]) -> Option<()> {
    let header = |name| head.headers.get(name)?.to_str().ok();
    let (id, time) = (header("webhook-id")?, header("webhook-timestamp")?);
    let age = UNIX_EPOCH.elapsed().ok()?.as_secs().abs_diff(time.parse().ok()?);
    let signature = BASE64_STANDARD.decode(header("webhook-signature")?.strip_prefix("v1,")?);
    let signed = [id.as_bytes(), time.as_bytes(), sent].join(&b'.');
    hmac::verify(&hmac::Key::new(hmac::HMAC_SHA256, &key()), &signed, &signature.ok()?).ok()?;
    (age <= TOLERANCE_SECONDS && !id.contains('.') && header("content-type")? == "application/json")
        .then_some(())
}
