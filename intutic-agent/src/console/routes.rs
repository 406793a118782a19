//! The console's JSON routes.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use http::StatusCode;
use http::request::Parts;
use intutic_evidence::event::ApprovalState;
use intutic_host::approvals::{Answer, Lasting, Unresolved};
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Problem, policy};
use crate::audit::approvals::{self, ApprovalStore};
use crate::audit::listing::SessionFilter;
use crate::audit::search::{self, Query, Source};
use crate::audit::session::Session;
use crate::audit::source::{SessionSource, SourceArguments};
use crate::audit::trail::{self, TrailFilter};
use crate::audit::{REPORT_VERSION, findings};
use crate::config::this_workspace;
use crate::home::trail::this_user;
use crate::home::{State, TrustedKeys};

/// The length of a list if the request gives no `limit`.
const DEFAULT_LIMIT: usize = 200;

pub(super) struct Routes {
    state: State,
    store: ApprovalStore,
    /// The workspace in which the console was started.
    workspace: PathBuf,
    source: SessionSource,
    actor: String,
}

struct ApiRequest<'a> {
    query: &'a str,
    body: &'a [u8],
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Resolution {
    approved: bool,
    note: Option<String>,
}

/// In this body and in [`Ruling`], the field is required even if it is `null`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Mode {
    #[serde(deserialize_with = "Option::deserialize")]
    autonomy: Option<intutic_policy::Autonomy>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Ruling {
    #[serde(deserialize_with = "Option::deserialize")]
    ruling: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Question {
    query: String,
    limit: Option<usize>,
    #[serde(default)]
    sources: Vec<Source>,
}

type Answered = Result<String, Problem>;

impl Routes {
    pub(super) fn new(keys: &TrustedKeys) -> Result<Self> {
        let (store, state, workspace) = (ApprovalStore::open()?, State::open()?, this_workspace()?);
        let source = SourceArguments { from: None, keys: keys.clone() };
        let source = SessionSource::open(&state, &source)?.and_own_key();
        Ok(Self { state, store, workspace, source, actor: format!("{} (console)", this_user()) })
    }

    pub(super) fn answer(&self, head: &Parts, body: &[u8]) -> Answered {
        let request = ApiRequest { query: head.uri.query().unwrap_or_default(), body };
        let path = Vec::from_iter(head.uri.path().split('/').filter(|step| !step.is_empty()));
        match (head.method.as_str(), &path[..]) {
            ("GET", ["workspaces"]) => {
                let all = Vec::from_iter(
                    self.workspaces()?.into_iter().map(|own| own.display().to_string()),
                );
                reply(
                    &json!({"version": REPORT_VERSION, "current": self.workspace.to_string_lossy(), "workspaces": all}),
                )
            }
            ("GET", ["sessions"]) => {
                let filter = SessionFilter { limit: request.limit()?, ..Default::default() };
                reply(&self.source.list(Some(&self.workspace(&request)?), &filter)?)
            }
            ("GET", ["sessions", id]) => {
                let mut session = self.session(id)?;
                session.timeline.truncate(request.limit()?);
                reply(&session)
            }
            ("GET", ["sessions", id, "verification"]) => reply(&self.session(id)?.verification),
            ("GET", ["findings"]) => self.findings(&request),
            ("POST", ["findings", id, "ruling"]) => {
                let (Ruling { ruling }, trail) =
                    (request.json()?, self.state.trail(&self.workspace(&request)?));
                reply(
                    &findings::rule(&trail, id, ruling, &self.actor)?
                        .ok_or_else(|| missing("finding"))?,
                )
            }
            ("GET", ["policy"]) => reply(&policy::read(&self.workspace(&request)?)),
            ("PUT" | "POST", ["policy"]) => {
                let Mode { autonomy } = request.json()?;
                reply(&policy::set(&self.state, &self.workspace(&request)?, autonomy, &self.actor)?)
            }
            ("GET", ["approvals"]) => {
                let (mut listed, wants_all) = (self.store.list()?, request.get("all").is_some());
                listed.retain(|(own, _)| wants_all || own.state == ApprovalState::Pending);
                reply(&approvals::report(&listed))
            }
            ("POST", ["approvals", id, "resolve"]) => self.resolve(id, request.json()?),
            ("GET", ["audit"]) => {
                let (event, session) = (request.get("event"), request.get("session"));
                let filter = TrailFilter { event, session, since: None, limit: request.limit()? };
                let entries = trail::latest(
                    &self.state.trail(&self.workspace(&request)?),
                    &filter,
                    &mut None,
                );
                reply(&json!({"version": REPORT_VERSION, "entries": entries}))
            }
            ("POST", ["knowledge", "query"]) => {
                let Question { query, limit, sources } = request.json()?;
                let (query, limit) = (
                    Query::parse(&query).map_err(Problem::wrong_call)?,
                    limit.unwrap_or(search::DEFAULT_LIMIT),
                );
                reply(&search::find(
                    &self.state,
                    &self.workspace(&request)?,
                    &query,
                    &sources,
                    limit,
                )?)
            }
            _ => Err(missing("route")),
        }
    }

    fn findings(&self, request: &ApiRequest<'_>) -> Answered {
        let mut all = Vec::from_iter(findings::read(&self.state.trail(&self.workspace(request)?)));
        let (detectors, wanted) = (findings::rates(&all), request.get("detector"));
        all.retain(|own| wanted.as_ref().is_none_or(|id| *id == own.found.finding.detector_id));
        let total = all.len();
        all.truncate(request.limit()?);
        reply(
            &json!({"version": REPORT_VERSION, "detectors": detectors, "total": total, "findings": all}),
        )
    }

    fn resolve(&self, id: &str, Resolution { approved, note }: Resolution) -> Answered {
        let answer = Answer {
            is_approval: approved,
            lasting: Lasting::Once,
            actor: self.actor.clone(),
            note,
        };
        let approval = self.store.resolve(id, answer).map_err(|error| match error {
            Unresolved::Unknown(_) => Problem::new(StatusCode::NOT_FOUND, error),
            Unresolved::Settled(_) => Problem::new(StatusCode::CONFLICT, error),
            Unresolved::Failed(_) => error.into(),
        })?;
        reply(&approvals::as_json(&approval, None))
    }

    fn session(&self, id: &str) -> Result<Session, Problem> {
        self.source.read(id)?.ok_or_else(|| missing("session"))
    }

    fn workspaces(&self) -> Result<BTreeSet<PathBuf>> {
        Ok(self.source.workspaces()?.into_iter().chain([self.workspace.clone()]).collect())
    }

    /// The workspace that the request names. It must be the console's own or have had a session, so
    /// that a request cannot make the console read an arbitrary folder.
    fn workspace(&self, request: &ApiRequest<'_>) -> Result<PathBuf, Problem> {
        let named = request.get("workspace").map_or(self.workspace.clone(), PathBuf::from);
        let is_known = named == self.workspace || self.workspaces()?.contains(&named);
        is_known.then_some(named).ok_or_else(|| missing("workspace"))
    }
}

impl ApiRequest<'_> {
    fn get(&self, name: &str) -> Option<String> {
        let mut pairs =
            self.query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        let (_, value) = pairs.find(|(own, _)| *own == name)?;
        Some(percent_decode_str(&value.replace('+', " ")).decode_utf8_lossy().into_owned())
    }

    fn limit(&self) -> Result<usize, Problem> {
        let limit = self.get("limit").map_or(Ok(DEFAULT_LIMIT), |limit| limit.parse());
        limit.map_err(|_| Problem::wrong_call("`limit` must be a whole number"))
    }

    fn json<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        serde_json::from_slice(self.body)
            .map_err(|error| Problem::wrong_call(format!("the body is wrong: {error}")))
    }
}

fn reply(value: &impl Serialize) -> Answered {
    Ok(crate::support::terminal::json(value, crate::support::terminal::is_hidden)?)
}

fn missing(what: &str) -> Problem {
    Problem::new(StatusCode::NOT_FOUND, format!("there is no such {what}"))
}
