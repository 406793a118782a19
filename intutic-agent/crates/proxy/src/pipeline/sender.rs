//! Who is behind a connection: the harness, and the `intutic exec` nodes above its process.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use intutic_actions::text;
use intutic_dlp::Scanner;
use intutic_evidence::event::Process;
use intutic_host::{Host, Image};
use intutic_policy::{Launch, harness};

use super::owner;
use crate::lineage;

/// The agent can start any number of nodes. Past this many, a node's exit is not watched for, and
/// it counts as live until it has been silent for too long.
const WATCHED_NODES: usize = 4096;

/// The process that the kernel saw open a connection.
pub(crate) struct Sender {
    pub(crate) process: Process,
    /// What it runs, if the kernel witnesses processes.
    pub(super) image: Option<Arc<Image>>,
    /// The connection's two addresses.
    between: (SocketAddr, SocketAddr),
    found: OnceLock<Option<(u32, Option<String>)>>,
    identity: OnceLock<Identity>,
}

pub(super) struct Identity {
    pub(super) harness: String,
    pub(super) launches: Vec<Launch>,
}

/// The nodes that have been seen, each with its wrapper process.
#[derive(Default)]
pub struct Launches(Mutex<HashMap<String, Wrapper>>);

/// The process that `intutic exec` keeps above a node.
enum Wrapper {
    Witnessed(Arc<Image>),
    /// Its pid in our `/proc`.
    Found(u32),
}

type Nodes = Vec<(Launch, Option<Wrapper>)>;

impl Sender {
    pub(crate) fn new(
        process: Process,
        image: Option<Arc<Image>>,
        between: (SocketAddr, SocketAddr),
    ) -> Self {
        Self { process, image, between, found: OnceLock::new(), identity: OnceLock::new() }
    }

    /// A short quote of its command, or else its name. It may hold a secret.
    pub(crate) fn command(&self) -> String {
        let quote = self.image.as_ref().map(|image| text::quote(&image.program.command));
        quote.filter(|quote| !quote.is_empty()).unwrap_or_else(|| self.process.name.clone())
    }

    /// Whether a tool call started the process, so that no person wrote what it sends.
    pub(super) fn is_from_call(&self) -> bool {
        self.image.as_ref().is_some_and(|image| image.program.call.is_some())
    }

    /// The process's arguments, if a known agent started it with no tool call.
    pub(crate) fn unasked_command(&self) -> Option<&[String]> {
        let image = self.image.as_ref().filter(|image| image.program.call.is_none())?;
        let is_agents = image.lineage().any(|own| harness::is_known(&own.harness_name()));
        is_agents.then_some(&image.arguments[..])
    }

    /// Whether the process or an ancestor has actions that have not been let through.
    pub(crate) fn awaits_verdict(&self) -> bool {
        self.image.iter().flat_map(|own| own.acting_for()).any(|own| own.program.awaits_verdict())
    }

    /// The process's pid in our `/proc`, if it can be found there.
    pub(super) fn pid(&self) -> Option<u32> {
        self.found().map(|(pid, _)| *pid)
    }

    pub(super) fn identity(
        &self,
        launches: &Launches,
        host: &Host,
        scanner: &Scanner,
    ) -> &Identity {
        self.identity.get_or_init(|| {
            let (harness, mut nodes) = match &self.image {
                Some(image) => (image.harness_name(), witnessed_nodes(image)),
                None => self.read_from_proc(),
            };
            if let Some((Launch { node, .. }, wrapper)) = nodes.first_mut()
                && let Some(wrapper) = wrapper.take()
            {
                launches.watch(node, wrapper, host);
            }
            let launches = nodes.into_iter().map(|(launch, _)| launch).collect();
            Identity { harness: scanner.scrub(&harness).into_owned(), launches }
        })
    }

    fn found(&self) -> Option<&(u32, Option<String>)> {
        self.found.get_or_init(|| owner::find(&self.process, self.between)).as_ref()
    }

    fn read_from_proc(&self) -> (String, Nodes) {
        let Process { name, executable, .. } = &self.process;
        let Some((pid, found)) = self.found() else {
            return (harness::name(name, &[]), Vec::new());
        };
        let words = lineage::command_line(*pid);
        let words = Vec::from_iter(words.iter().map(String::as_str));
        let harness = harness::name(executable.as_ref().or(found.as_ref()).unwrap_or(name), &words);
        let nodes = lineage::launches(*pid).into_iter();
        (harness, nodes.map(|(launch, pid)| (launch, pid.map(Wrapper::Found))).collect())
    }
}

/// The node that `image` is in, and then those above it that still run.
fn witnessed_nodes(image: &Arc<Image>) -> Nodes {
    let node = |image: &Arc<Image>| {
        let wrapper = (!image.has_ended()).then(|| Wrapper::Witnessed(image.clone()));
        Some((lineage::launch_in(&image.arguments)?, wrapper))
    };
    let mut nodes = image.shared_lineage().filter_map(node);
    nodes.next().into_iter().chain(nodes.filter(|(_, wrapper)| wrapper.is_some())).collect()
}

impl Launches {
    pub fn retire_exited(&self, host: &Host) {
        let mut watched = self.watched();
        let exited = watched.extract_if(|node, wrapper| match wrapper {
            Wrapper::Witnessed(image) => image.has_ended(),
            Wrapper::Found(pid) => !lineage::is_running(node, *pid),
        });
        let exited = Vec::from_iter(exited.map(|(node, _)| node));
        // Retiring a node may wait for the store.
        drop(watched);
        if !exited.is_empty() {
            host.retire(&exited);
        }
    }

    fn watch(&self, node: &str, wrapper: Wrapper, host: &Host) {
        if self.watched().get(node).map(Wrapper::pid) == Some(wrapper.pid()) {
            return;
        }
        // Retire exited nodes first, so that they are not counted alongside the new one.
        self.retire_exited(host);
        let mut watched = self.watched();
        if watched.len() < WATCHED_NODES {
            watched.insert(node.to_owned(), wrapper);
        }
    }

    fn watched(&self) -> MutexGuard<'_, HashMap<String, Wrapper>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Wrapper {
    fn pid(&self) -> u32 {
        match self {
            Self::Witnessed(image) => image.pid,
            Self::Found(pid) => *pid,
        }
    }
}
