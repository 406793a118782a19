//! The environment of a real run.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use intutic_actions::Branches;
use intutic_policy::budget::Day;
use intutic_policy::judge::{ApprovalRequest, ApprovalStatus};
use intutic_policy::{Drift, Memory, Pin};
use jiff::Timestamp;

use crate::approvals::Approvals;
use crate::blocking::blocking;
use crate::conversations::Conversations;
use crate::environment::{Environment, Wakeup};
use crate::live_run::LiveRun;
use crate::pins::Pins;

/// Reads the git branches of a folder.
type ReadBranches = Box<dyn Fn(&Path) -> Branches + Send + Sync>;

pub struct RunEnvironment {
    run: Arc<LiveRun>,
    workspace: String,
    approvals: Approvals,
    conversations: Conversations,
    branches: ReadBranches,
    pin_failure: OnceLock<String>,
    catch_up: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl RunEnvironment {
    pub fn new(
        run: Arc<LiveRun>,
        workspace: &Path,
        approvals: Approvals,
        branches: ReadBranches,
    ) -> Self {
        Self {
            conversations: Conversations::new(&run.state, workspace),
            workspace: workspace.to_string_lossy().into_owned(),
            pin_failure: OnceLock::new(),
            catch_up: OnceLock::new(),
            run,
            approvals,
            branches,
        }
    }

    /// Sets what reads the kernel's events, which can be done only once the sandbox is built.
    pub fn catch_up_with(&self, read: impl Fn() + Send + Sync + 'static) {
        let _ = self.catch_up.set(Box::new(read));
    }

    /// Call this once the agent has ended, and before the log is sealed.
    pub fn close_approvals(&self) {
        self.approvals.close();
    }

    /// Saves `memory` for each of the run's conversations. It also fails if the tool pins could not
    /// be read or written during the run.
    pub fn close(&self, conversations: &BTreeSet<String>, memory: &Memory) -> Result<()> {
        let saved = self.conversations.save(conversations, memory);
        saved.context("cannot remember this run's conversations")?;
        match self.pin_failure.get() {
            Some(cause) => bail!("tools were not compared with their pins: {cause}"),
            None => Ok(()),
        }
    }
}

impl Environment for RunEnvironment {
    fn now(&self) -> u64 {
        Timestamp::now().as_second().try_into().unwrap_or(0)
    }

    fn today(&self) -> Day {
        self.run.shared.today()
    }

    fn is_killed(&self) -> bool {
        self.run.is_killed()
    }

    fn is_killed_here(&self) -> bool {
        self.run.is_killed_here()
    }

    fn is_attested(&self) -> bool {
        self.run.journal.is_sound()
    }

    fn catch_up(&self) {
        self.catch_up.get().iter().for_each(|read| read());
    }

    fn recall(&self, conversation: &str) -> Result<Option<Memory>, String> {
        self.conversations.recall(conversation)
    }

    fn branches(&self, folder: &str) -> Branches {
        (self.branches)(Path::new(folder))
    }

    /// The local pins are updated even when there is a Valkey, and are used while it is
    /// unavailable.
    fn pin(&self, harness: &str, tools: &[Pin]) -> Vec<Drift> {
        let compare =
            |pins: &mut Pins, name: &str| pins.compare(&self.run.session, name, harness, tools);
        let own = blocking("comparing the tools with their pins", || {
            self.run.state.change_pins(|pins| compare(pins, &self.workspace))
        });
        let own = own.inspect_err(|error| _ = self.pin_failure.set(format!("{error:#}")));
        let remote = self.run.shared.remote();
        let own = own.unwrap_or_default();
        let shared = remote.map(|remote| {
            Pins::change_shared(remote, self.workspace.as_ref(), |pins, name| {
                // A Valkey that is new, or has lost its data, would pin a changed tool unnoticed.
                let unknown = if pins.workspaces.contains_key(name) { &[] } else { &own[..] };
                [unknown, &compare(pins, name)].concat()
            })
        });
        shared.and_then(Result::ok).unwrap_or(own)
    }

    fn ask(&self, request: &ApprovalRequest) -> ApprovalStatus {
        self.approvals.ask(request)
    }

    fn approval_wait(&self) -> Duration {
        self.approvals.wait
    }

    fn notify(&self, approval: &str) {
        self.approvals.notify(approval);
    }

    fn wakeup(&self, approval: &str, until: Instant) -> Wakeup {
        self.approvals.wakeup(approval, until)
    }
}
