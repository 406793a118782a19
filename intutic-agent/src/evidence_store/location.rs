//! The address of an evidence store, from `[audit] upload` or `--from`.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use object_store::path::Path as Key;
use reqwest::Url;
use serde::{Deserialize, Serialize};

use crate::support::web;

const FORM: &str = "write a folder, or s3://BUCKET/PREFIX with any of ?endpoint=URL&region=NAME";
const NO_LOGIN: &str = "leave the login out; INTUTIC_S3_ACCESS_KEY_ID and \
    INTUTIC_S3_SECRET_ACCESS_KEY take the credentials";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Location {
    Folder(PathBuf),
    Bucket(Bucket),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Bucket {
    pub(super) name: String,
    /// It has no slash at either end, and may be empty.
    pub(super) prefix: String,
    /// `None` means AWS.
    pub(super) endpoint: Option<String>,
    pub(super) region: Option<String>,
}

impl Location {
    pub(crate) fn folder(&self) -> Option<&Path> {
        match self {
            Self::Folder(folder) => Some(folder),
            Self::Bucket(_) => None,
        }
    }
}

impl FromStr for Location {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let folder = match text.trim().split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("s3") => {
                return rest.parse().map(Self::Bucket);
            }
            Some(("file", _)) => Url::parse(text).ok().and_then(|url| url.to_file_path().ok()),
            Some(_) => None,
            None => Some(PathBuf::from(text.trim())).filter(|_| !text.trim().is_empty()),
        };
        Ok(Self::Folder(folder.ok_or(FORM)?.components().collect()))
    }
}

impl FromStr for Bucket {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (path, query) = text.split_once('?').unwrap_or((text, ""));
        let (name, prefix) = path.split_once('/').unwrap_or((path, ""));
        if !is_name(name) {
            return Err(if path.contains('@') { NO_LOGIN } else { FORM });
        }
        let prefix = Key::parse(prefix).or(Err("the prefix has an empty, `.` or `..` part"))?;
        let (mut endpoint, mut region) = (None, None);
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').ok_or(FORM)?;
            let value = percent_encoding::percent_decode_str(value).decode_utf8_lossy();
            match key {
                "endpoint" if endpoint.is_none() => endpoint = Some(parse_endpoint(&value)?),
                "region" if region.is_none() && is_name(&value) => region = Some(value.into()),
                _ => return Err(FORM),
            }
        }
        Ok(Self { name: name.to_owned(), prefix: prefix.into(), endpoint, region })
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

fn parse_endpoint(text: &str) -> Result<String, &'static str> {
    let url = web::parse_url(text)
        .filter(|url| url.query().is_none() && url.fragment().is_none())
        .filter(|url| url.as_str().parse::<http::Uri>().is_ok())
        .ok_or("write the endpoint as a URL, such as https://s3.example.com")?;
    if url.authority().contains('@') {
        return Err(NO_LOGIN);
    }
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Bucket { name, prefix, endpoint, region } = match self {
            Self::Folder(folder) => return write!(f, "{}", folder.display()),
            Self::Bucket(bucket) => bucket,
        };
        write!(f, "s3://{name}{}{prefix}", if prefix.is_empty() { "" } else { "/" })?;
        let options = [("endpoint", endpoint), ("region", region)].into_iter();
        let given = options.filter_map(|(key, value)| Some((key, value.as_ref()?)));
        given.zip(['?', '&']).try_for_each(|((key, value), mark)| write!(f, "{mark}{key}={value}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_store_gives_one_address() {
        for (text, expected) in [
            ("s3://evidence/", "s3://evidence"),
            (" S3://evidence/a/b/ ", "s3://evidence/a/b"),
            (
                "s3://evidence?region=auto&endpoint=https%3A%2F%2Fs3.example.com:443/",
                "s3://evidence?endpoint=https://s3.example.com&region=auto",
            ),
            ("/mnt/evidence/", "/mnt/evidence"),
            ("file:///mnt/our%20evidence", "/mnt/our evidence"),
        ] {
            let location: Location = text.parse().unwrap();
            assert_eq!(location.to_string(), expected);
            assert_eq!(expected.parse(), Ok(location));
        }
    }

    #[test]
    fn a_wrong_address_of_a_store_is_refused_with_its_cause() {
        for (text, cause) in [
            ("", "write a folder"),
            ("s3://", "write a folder"),
            ("gs://evidence", "write a folder"),
            ("s3://evidence?endpiont=https://s3.example.com", "write a folder"),
            ("s3://evidence?region=a/b", "write a folder"),
            ("s3://evidence/../other", "the prefix"),
            ("s3://evidence?endpoint=s3.example.com", "as a URL"),
            ("s3://id:se/cret@evidence", "login"),
            ("s3://evidence?endpoint=https://id:secret@s3.example.com", "login"),
        ] {
            assert!(text.parse::<Location>().unwrap_err().contains(cause), "{text}");
        }
    }
}
