//! Hides the secrets in a URL's login, path and query.

use std::ops::Range;

use super::redactions::{Detail, Redactions};
use crate::text::randomness::is_random;
use crate::text::{digit, token};

/// In a URL's path, the segment after one of these words is a digest and not a secret.
const BY_DIGEST: &str = "commit commits blob blobs tree trees objects raw archive tarball zipball \
    compare statuses status manifests sha1 sha256 by-hash";

impl Redactions<'_> {
    pub(super) fn hide_in_url(&mut self, word: Range<usize>) {
        let text = &self.text[word.clone()];
        let scheme = text.find("://").map(|at| at + 3);
        let (start, rest) = (word.start + scheme.unwrap_or(0), &text[scheme.unwrap_or(0)..]);
        let authority = &rest[..rest.find(['/', '?', '#']).unwrap_or(rest.len())];
        let has_port = authority.rsplit_once(':').is_some_and(|own| own.1.bytes().all(digit));
        // An unescaped password may contain a slash, and a URL that was cut short may have lost its
        // `@`.
        let at = authority.rfind('@').or_else(|| {
            let is_login = authority.contains(':') && !authority.contains('[') && !has_port;
            let end = rest.find('@').or(rest.ends_with('…').then_some(rest.len()));
            end.filter(|_| is_login && scheme.is_some())
        });
        let host = at.map_or(rest, |at| &rest[rest.len().min(at + 1)..]);
        let (name, path) = host.split_at(host.find(['/', '?', '#']).unwrap_or(host.len()));
        // After an `@` there may also be a package's version, or an image's digest.
        let is_version =
            name.starts_with(|c: char| c.is_ascii_digit()) && name.matches('.').count() < 3;
        let is_host = name.contains(['.', ':', ']'])
            && !is_version
            && !name.starts_with('.')
            && !name.starts_with("sha256:");
        if scheme.is_none() && !is_host {
            return;
        }
        match at.map(|at| start..start + at) {
            Some(login) if self.text[login.clone()].contains(':') => self.hide_in_login(login),
            Some(user) if is_random(&self.bytes[user.clone()]) => self.add(user),
            _ => {}
        }
        let path = word.end - path.len();
        let query = self.run(path, |byte| byte != b'?' && byte > b' ' && !b"\"'".contains(&byte));
        self.hide_in_path(path..query);
        // Code and patterns have question marks too, as in `user.name?.length`.
        let is_query = |text: &str| {
            let name = text.split_once('=').map(|(name, _)| name.as_bytes());
            scheme.is_some() || name.is_some_and(|name| name.iter().all(|&byte| token(byte)))
        };
        if query + 1 < word.end
            && self.detail == Detail::Least
            && is_query(&self.text[query + 1..word.end])
        {
            self.ranges.push(query + 1..word.end);
        } else if query < word.end {
            for parameter in self.split(query + 1..word.end, |byte| byte == b'&') {
                let text = &self.text[parameter.clone()];
                if text.split_once('=').is_some_and(|(name, value)| {
                    ["key", "sig", "signature", "code"].contains(&name)
                        || is_random(value.as_bytes())
                }) {
                    self.hide_after_first(parameter, b'=');
                }
            }
        }
    }

    pub(super) fn hide_in_path(&mut self, path: Range<usize>) {
        let (mut is_hook, mut previous) = (false, "");
        for range in self.split(path, |byte| b"/#".contains(&byte)) {
            let segment = &self.text[range.clone()];
            let bytes = segment.as_bytes();
            // A digest or a file name can look random too, and is kept.
            let digest = segment.rsplit([':', '@']).next().unwrap_or(segment).as_bytes();
            // A package or an image is pinned as in `app@sha256:…`, `app@COMMIT` or `app@v1.2.3-…`.
            let pin = segment.split_once('@').map(|(_, pin)| pin);
            let is_digest = [40, 64].contains(&digest.len())
                && digest.iter().all(u8::is_ascii_hexdigit)
                && (segment.starts_with("sha")
                    || pin.is_some()
                    || BY_DIGEST.split(' ').any(|own| own == previous));
            previous = segment;
            let is_file = segment.rsplit_once('.').is_some_and(|own| own.1.len() <= 8)
                || pin.is_some_and(|pin| pin.starts_with('v') && pin.contains('.'));
            let is_token = match is_hook {
                true => {
                    bytes.len() >= 6 && (bytes.iter().any(|&own| digit(own)) || is_random(bytes))
                }
                false => is_random(bytes) && !is_digest && !is_file,
            };
            if is_token {
                self.add(range);
            }
            is_hook |= ["hook", "hooks", "webhook", "webhooks", "webhookb2"].contains(&segment);
        }
    }

    /// Hides the password in `user:password`, or all of it if the user name is a key.
    pub(super) fn hide_in_login(&mut self, login: Range<usize>) {
        let text = &self.text[login.clone()];
        let Some((user, password)) = text.split_once(':') else { return };
        let is_id = |text: &str| text.bytes().all(digit);
        if is_random(user.as_bytes()) {
            self.add(login);
        } else if !(is_id(user) && is_id(password) && !user.is_empty()
            || password.starts_with("//"))
        {
            self.hide_after_first(login, b':');
        }
    }
}
