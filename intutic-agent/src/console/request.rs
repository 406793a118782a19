//! What a call of a route carries: its query and its body.

use std::fmt::Display;

use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;

use super::Problem;
use crate::audit::listing::{SessionFilter, moment};

/// The length of a list if the request gives no `limit`.
const DEFAULT_LIMIT: usize = 200;

pub(super) struct ApiRequest<'a> {
    pub(super) query: &'a str,
    pub(super) body: &'a [u8],
}

impl ApiRequest<'_> {
    pub(super) fn get(&self, name: &str) -> Option<String> {
        let mut pairs =
            self.query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let (_, value) = pairs.find(|(own, _)| *own == name)?;
        Some(percent_decode_str(&value.replace('+', " ")).decode_utf8_lossy().into_owned())
    }

    pub(super) fn limit(&self) -> Result<usize, Problem> {
        self.number("limit", DEFAULT_LIMIT)
    }

    pub(super) fn number(&self, name: &str, default: usize) -> Result<usize, Problem> {
        let number = self.parsed(name, |text| text.parse().or(Err("it must be a whole number")))?;
        Ok(number.unwrap_or(default))
    }

    /// The parameters have the names and values of the flags of `intutic sessions`.
    pub(super) fn session_filter(&self) -> Result<SessionFilter, Problem> {
        Ok(SessionFilter {
            since: self.parsed("since", moment)?,
            until: self.parsed("until", moment)?,
            grade: self.parsed("grade", str::parse)?,
            problems: self.get("problems").is_some(),
            host: self.get("host"),
            finding: self.get("finding"),
            user: self.get("user"),
            repo: self.get("repo"),
            limit: self.limit()?,
            offset: self.number("page", 0)?,
        })
    }

    pub(super) fn json<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        serde_json::from_slice(self.body)
            .map_err(|error| Problem::wrong_call(format!("the body is wrong: {error}")))
    }

    fn parsed<T, E: Display>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Problem> {
        let parsed = self.get(name).map(|text| parse(&text)).transpose();
        parsed.map_err(|cause| Problem::wrong_call(format!("`{name}` is wrong: {cause}")))
    }
}
