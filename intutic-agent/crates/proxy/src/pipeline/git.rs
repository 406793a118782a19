//! Lends the user's git login to requests for the project's remotes, and applies the branch rules
//! to pushes and to the forge's API.

use bytes::Bytes;
use http::HeaderMap;
use http::header::{AUTHORIZATION, CONTENT_ENCODING, LINK};
use http::request::Parts;
use hyper::body::Incoming;
use intutic_actions::{Extent, WireAct};
use intutic_egress::Grant;
use intutic_forge::push::{CommandList, RefUpdate};
use intutic_forge::{Forge, PUSH_RULE, Ruling, Service};
use intutic_host::blocking;
use intutic_policy::judge::RequestHold;
use intutic_wire::git::Objects;
use intutic_wire::{Refusal, RefusalReply};

use super::body::read_at_least;
use super::response::Expected;
use super::{Exchange, Origin, Pipeline, Scheme, Stop, head};

/// Enough for the commands of a push of about 50,000 refs.
const MAX_COMMAND_BYTES: usize = 8 << 20;
/// How much of a pack is searched for commits that the sender's repository did not have.
const SEARCHED_PACK_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct GitParts {
    pub forge: Forge,
    /// Is called whenever git may be about to run its pre-push hook.
    pub before_push: Option<Box<dyn Fn() + Send + Sync>>,
}

/// What is left to do for a request that the forge's rules do not refuse.
#[derive(Default)]
pub(super) struct ForgeRequest {
    pub(super) hold: Option<RequestHold>,
    /// What the response is, if it needs more than any other would.
    pub(super) expected: Option<Expected>,
    is_for_api: bool,
}

impl Pipeline {
    /// Swaps the stand-in for the login where it may be lent. What is read of the body is left in
    /// `start`.
    pub(super) async fn clear_forge(
        &self,
        (grant, scheme): (&Grant, Scheme),
        exchange: &Exchange,
        head: &mut Parts,
        (start, body): (&mut Vec<u8>, &mut Incoming),
    ) -> Result<ForgeRequest, Stop> {
        if head.uri.query() == Some("service=git-receive-pack") {
            self.prepare_push();
        }
        let (forge, server) = (&self.git.forge, (grant.host(), grant.port()));
        let Some(service) = forge.service(server, head.uri.path()) else {
            return Ok(ForgeRequest::default());
        };
        let mut json = None;
        if service == Service::GraphQl && head::is_json(&head.headers) {
            json = Some(self.read_decoded(exchange, head, (start, body)).await?);
        }
        let reading = self.host.work(json.as_ref().map_or(0, Bytes::len), || {
            forge.read(server, &head::methods(head), &head.uri, json.as_deref())
        });
        let request = ForgeRequest { is_for_api: service != Service::Git, ..Default::default() };
        let refuse = |code, rule, cause| request.explain(Stop::refused(403, code, rule, cause));
        let login = self.vault.lend(server, scheme == Scheme::Https, &head.headers);
        let login = login.map_err(|error| {
            refuse("credential_denied", "credentials.bound_host", error.to_string())
        })?;
        let hold = match reading.ruling(login.is_some(), &forge.branches) {
            Ruling::Pass => None,
            Ruling::Hold { rule, reason } => Some(RequestHold { rule, reason }),
            Ruling::Refuse { rule, cause } => return Err(refuse("policy_denied", rule, cause)),
            Ruling::Anonymous => {
                head.headers.remove(AUTHORIZATION);
                return Ok(request);
            }
        };
        if let Some(login) = login {
            head.headers.insert(AUTHORIZATION, login);
        }
        let expected = match service {
            Service::Rest => Some(Expected::ForgeRest),
            _ if reading.id_paths.is_empty() => None,
            _ => Some(Expected::ForgeIds(reading.id_paths)),
        };
        Ok(ForgeRequest { hold, expected, ..request })
    }

    /// Reads which refs a push changes into `act`, and refuses one that the policy does not permit.
    /// What is read of the body is left in `start`.
    pub(super) async fn read_push(
        &self,
        exchange: &Exchange,
        head: &Parts,
        (start, body): (&mut Vec<u8>, &mut Incoming),
        act: &mut WireAct,
    ) -> Result<(), Stop> {
        let mut decoded = None;
        let list = if head.headers.contains_key(CONTENT_ENCODING) {
            let whole = self.read_decoded(exchange, head, (start, body)).await?;
            CommandList::read(decoded.insert(whole))
        } else {
            read_commands(start, body).await?
        };
        let rules = &self.git.forge.branches;
        if list.is_malformed && rules.limits_pushes() {
            return Err(refused_push("the refs that this push changes cannot be read"));
        }
        list.updates
            .iter()
            .try_for_each(|own| rules.check_push(&own.name))
            .map_err(refused_push)?;

        let branches = self.host.workspace_branches();
        if list.updates.iter().any(|update| branches.is_default(&update.name)) {
            act.extent = Extent::PushToDefault;
        }
        let mut objects = None;
        let is_protected =
            |own: &&RefUpdate| rules.protects(&own.name) || branches.is_default(&own.name);
        for update in list.updates.iter().filter(is_protected) {
            let objects = objects.get_or_insert_with(|| {
                Objects::new(exchange.sender().pid().and_then(self.repository_of))
            });
            if blocking("reading a push's commits", || update.keeps_history(objects)) {
                continue;
            }
            // A library may push from a repository that its process does not work in.
            if decoded.is_none() {
                read_at_least(SEARCHED_PACK_BYTES, start, body).await?;
            }
            act.loses_history = !blocking("reading a push's commits", || {
                update.read_pack(decoded.as_deref().unwrap_or(start), objects);
                update.keeps_history(objects)
            });
            if act.loses_history {
                break;
            }
        }
        Ok(())
    }

    /// Refuses to relay unread what could be a push that the branch rules would never see.
    pub(crate) fn clear_unread(
        &self,
        &Origin { host, port, .. }: &Origin<'_>,
    ) -> Result<(), Refusal> {
        if self.git.forge.must_read((host, port)) {
            let message = format!(
                "intutic refused this ({PUSH_RULE}): the policy limits which branches are pushed, \
                 and traffic to {} cannot be read; use the remote's HTTPS address",
                host.with_port(port)
            );
            return Err(Refusal::new(403, "policy_denied", PUSH_RULE, message));
        }
        self.prepare_push();
        Ok(())
    }

    /// Makes a reply's links to further pages lead where the login is lent.
    pub(super) fn name_pages(&self, exchange: &Exchange, headers: &mut HeaderMap) {
        let link = headers.get(LINK).and_then(|link| link.to_str().ok());
        let named =
            link.and_then(|link| self.git.forge.named_link(exchange.host(), exchange.path(), link));
        if let Some(named) = named.and_then(|link| link.parse().ok()) {
            headers.insert(LINK, named);
        }
    }

    fn prepare_push(&self) {
        self.git.before_push.iter().for_each(|prepare| prepare());
    }

    /// Reads the whole body into `start`, and returns it decoded.
    async fn read_decoded(
        &self,
        exchange: &Exchange,
        head: &Parts,
        (start, body): (&mut Vec<u8>, &mut Incoming),
    ) -> Result<Bytes, Stop> {
        let limit = self.limits.model.request_bytes;
        let whole = self.read_whole(exchange, head, std::mem::take(start), body, limit).await?;
        start.extend_from_slice(&whole);
        self.decode(head, &whole)
    }
}

impl ForgeRequest {
    /// Gives a refusal the shape of GitHub's errors, whose message its clients print.
    pub(super) fn explain(&self, stop: Stop) -> Stop {
        match stop {
            Stop::Refused(refusal) if self.is_for_api => {
                let error = serde_json::json!({
                    "message": refusal.message,
                    "code": refusal.code,
                    "approval_id": refusal.approval,
                });
                let (status, body) = (refusal.status, error.to_string().into_bytes());
                let reply = RefusalReply { status, content_type: "application/json", body };
                Stop::RefusedWith(refusal, reply.into())
            }
            other => other,
        }
    }
}

/// Reads to the end of the commands however slowly they come, since any of them may be forbidden.
async fn read_commands(start: &mut Vec<u8>, body: &mut Incoming) -> Result<CommandList, Stop> {
    loop {
        let has_ended = read_at_least(2 * start.len() + 1, start, body).await?;
        let list = CommandList::read(start);
        if list.has_ended || has_ended {
            return Ok(list);
        } else if start.len() > MAX_COMMAND_BYTES {
            return Err(refused_push("this push changes too many refs; push them in parts"));
        }
    }
}

fn refused_push(cause: impl std::fmt::Display) -> Stop {
    Stop::refused(403, "policy_denied", PUSH_RULE, cause)
}
