//! The console's JSON routes.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use http::StatusCode;
use http::request::Parts;
use intutic_evidence::event::ApprovalState;
use intutic_host::approvals::{Answer, Lasting, Unresolved};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::request::ApiRequest;
use super::{Problem, policy};
use crate::audit::REPORT_VERSION;
use crate::audit::approvals::ApprovalStore;
use crate::audit::findings::{self, Ruled};
use crate::audit::listing::moment;
use crate::audit::search::{self, Query, Search, Source};
use crate::audit::session::Session;
use crate::audit::source::{SessionSource, SourceArguments};
use crate::audit::trail::{self, TrailFilter};
use crate::config::this_workspace;
use crate::home::State;
use crate::home::trail::this_user;

pub(super) struct Routes {
    state: State,
    sessions: SessionSource,
    approvals: ApprovalStore,
    /// The workspace in which the console was started.
    workspace: PathBuf,
    actor: String,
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
    until: Option<String>,
}

type Answered = Result<String, Problem>;

impl Routes {
    pub(super) fn new(source: &SourceArguments) -> Result<Self> {
        let (approvals, state, workspace) =
            (ApprovalStore::open()?, State::open()?, this_workspace()?);
        let sessions = SessionSource::open(&state, source)?.and_own_key();
        Ok(Self {
            state,
            sessions,
            approvals,
            workspace,
            actor: format!("{} (console)", this_user()),
        })
    }

    pub(super) fn answer(&self, head: &Parts, body: &[u8]) -> Answered {
        let request = ApiRequest { query: head.uri.query().unwrap_or_default(), body };
        let path = Vec::from_iter(head.uri.path().split('/').filter(|step| !step.is_empty()));
        match (head.method.as_str(), &path[..]) {
            ("GET", ["workspaces"]) => {
                let all = self.workspaces()?.into_iter().map(|own| own.display().to_string());
                reply(&json!({
                    "version": REPORT_VERSION, "current": self.workspace.to_string_lossy(),
                    "workspaces": Vec::from_iter(all), "store": self.sessions.store(),
                }))
            }
            ("GET", ["sessions"]) => self.list(&request),
            ("GET", ["sessions", id]) => {
                let mut session = self.session(id)?;
                session.timeline.truncate(request.limit()?);
                reply(&session)
            }
            ("GET", ["sessions", id, "brief"]) => {
                reply(&self.sessions.brief(id)?.ok_or_else(|| missing("session"))?)
            }
            ("GET", ["sessions", id, "verification"]) => reply(&self.session(id)?.verification),
            ("POST", ["knowledge", "query"]) => {
                let Question { query, limit, sources, until } = request.json()?;
                let search = Search {
                    query: Query::parse(&query).map_err(Problem::wrong_call)?,
                    sources: &sources,
                    until: until.as_deref().map(moment).transpose().map_err(Problem::wrong_call)?,
                    limit: limit.unwrap_or(search::DEFAULT_LIMIT),
                };
                reply(&search.run(&self.sessions, &self.workspace(&request)?)?)
            }
            _ if self.sessions.store().is_some() => {
                Err(missing("route in a console that reads an evidence store"))
            }
            (method, path) => self.answer_for_this_machine(method, path, &request),
        }
    }

    fn answer_for_this_machine(
        &self,
        method: &str,
        path: &[&str],
        request: &ApiRequest<'_>,
    ) -> Answered {
        match (method, path) {
            ("GET", ["findings"]) => self.findings(request),
            ("POST", ["findings", id, "ruling"]) => {
                let (Ruling { ruling }, trail) =
                    (request.json()?, self.state.trail(&self.workspace(request)?));
                reply(
                    &findings::rule(&trail, id, ruling, &self.actor)?
                        .ok_or_else(|| missing("finding"))?,
                )
            }
            ("GET", ["policy"]) => reply(&policy::read(&self.workspace(request)?)),
            ("PUT" | "POST", ["policy"]) => {
                let Mode { autonomy } = request.json()?;
                reply(&policy::set(&self.state, &self.workspace(request)?, autonomy, &self.actor)?)
            }
            ("GET", ["approvals"]) => {
                let (mut listed, wants_all) =
                    (self.approvals.list()?, request.get("all").is_some());
                listed.retain(|(own, _)| wants_all || own.state == ApprovalState::Pending);
                reply(&self.approvals.report(&listed))
            }
            ("POST", ["approvals", id, "resolve"]) => self.resolve(id, request.json()?),
            ("GET", ["audit"]) => {
                let (event, session) = (request.get("event"), request.get("session"));
                let filter = TrailFilter { event, session, since: None, limit: request.limit()? };
                let trail = self.state.trail(&self.workspace(request)?);
                let (entries, next) = trail::page(&trail, &filter, request.get("page").as_deref());
                reply(&json!({"version": REPORT_VERSION, "entries": entries, "next": next}))
            }
            ("GET", ["knowledge", "file"]) => {
                let path = request.get("path").unwrap_or_default();
                let excerpt =
                    search::excerpt(&self.workspace(request)?, &path, request.number("line", 1)?)?;
                reply(&excerpt.ok_or_else(|| missing("file among those that are searched"))?)
            }
            _ => Err(missing("route")),
        }
    }

    fn list(&self, request: &ApiRequest<'_>) -> Answered {
        let is_of_all = request.get("all").is_some() || self.sessions.store().is_some();
        let workspace = (!is_of_all).then(|| self.workspace(request)).transpose()?;
        let filter = request.session_filter()?;
        let listing = self.sessions.list(workspace.as_deref(), &filter)?;
        let end = filter.offset.saturating_add(filter.limit);
        let mut page = serde_json::to_value(&listing)?;
        page["next"] = json!((end < listing.total).then(|| end.to_string()));
        reply(&page)
    }

    fn session(&self, id: &str) -> Result<Session, Problem> {
        self.sessions.read(id)?.ok_or_else(|| missing("session"))
    }

    fn findings(&self, request: &ApiRequest<'_>) -> Answered {
        let mut all = Vec::from_iter(findings::read(&self.state.trail(&self.workspace(request)?)));
        let (detectors, wanted) = (findings::rates(&all), request.get("detector"));
        all.retain(|own| wanted.as_ref().is_none_or(|id| *id == own.found.finding.detector_id));
        // A page is named after its first finding, so it stays the same as new ones come.
        let (total, page) = (all.len(), request.get("page"));
        let is_newer = |own: &&Ruled| page.as_ref().is_some_and(|id| *id != own.found.id);
        let mut rest = all.iter().skip_while(is_newer);
        let listed = Vec::from_iter(rest.by_ref().take(request.limit()?));
        let next = rest.next().map(|own| &own.found.id);
        reply(
            &json!({"version": REPORT_VERSION, "detectors": detectors, "total": total, "findings": listed, "next": next}),
        )
    }

    fn resolve(&self, id: &str, Resolution { approved, note }: Resolution) -> Answered {
        let answer = Answer {
            is_approval: approved,
            lasting: Lasting::Once,
            actor: self.actor.clone(),
            note,
        };
        let approval = self.approvals.resolve(id, answer).map_err(|error| match error {
            Unresolved::Unknown(_) => Problem::new(StatusCode::NOT_FOUND, error),
            Unresolved::Settled(_) => Problem::new(StatusCode::CONFLICT, error),
            Unresolved::Failed(_) => error.into(),
        })?;
        reply(&self.approvals.as_json(&approval, None))
    }

    fn workspaces(&self) -> Result<BTreeSet<PathBuf>> {
        // Those of a store are paths on other machines.
        let mut all = match self.sessions.store() {
            Some(_) => BTreeSet::new(),
            None => self.sessions.workspaces()?,
        };
        all.insert(self.workspace.clone());
        Ok(all)
    }

    /// The workspace that the request names. It must be the console's own or have had a session, so
    /// that a request cannot make the console read an arbitrary folder.
    fn workspace(&self, request: &ApiRequest<'_>) -> Result<PathBuf, Problem> {
        let named = request.get("workspace").map_or(self.workspace.clone(), PathBuf::from);
        let is_known = named == self.workspace || self.workspaces()?.contains(&named);
        is_known.then_some(named).ok_or_else(|| missing("workspace"))
    }
}

fn reply(value: &impl Serialize) -> Answered {
    Ok(crate::support::terminal::json(value, crate::support::terminal::is_hidden)?)
}

fn missing(what: &str) -> Problem {
    Problem::new(StatusCode::NOT_FOUND, format!("there is no such {what}"))
}
