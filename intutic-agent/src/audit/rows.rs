//! Describes each kind of log record as a row of the timeline.

use std::path::Path;

use clap::ValueEnum;
use intutic_actions::command_line;
use intutic_evidence::event::{
    Approval, ApprovalState, Call, Changes, Distrust, Event, Exchange, Exec, Fate, Finding, Llm,
    Process, ProcessAction, TestRun, Verdict,
};
use intutic_evidence::predicate::MODEL_WEBSOCKET;
use intutic_policy::budget::Usd;

use super::timeline::{Kind, Row, Tone};
use crate::home::trail::user_name;
use crate::support::terminal::counted;

impl Row {
    pub(super) fn new(kind: Kind, title: impl Into<String>) -> Self {
        Self { kind, title: title.into(), ..Self::default() }
    }

    pub(super) fn marked(self, tone: Tone, outcome: &str) -> Self {
        Self { tone, outcome: outcome.to_owned(), ..self }
    }

    pub(super) fn with(mut self, detail: &str) -> Self {
        self.add_detail(detail);
        self
    }

    pub(crate) fn add_detail(&mut self, detail: &str) {
        if !self.detail.is_empty() && !detail.is_empty() {
            self.detail += "; ";
        }
        self.detail += detail;
    }

    pub(crate) fn kind_name(&self) -> String {
        self.kind.to_possible_value().map(|own| own.get_name().to_owned()).unwrap_or_default()
    }

    /// The outcome as people read it. Logs and JSON spell a denial `kill`, but for people that word
    /// means only `intutic kill`.
    pub(crate) fn shown_outcome(&self) -> &str {
        match self.outcome.as_str() {
            "kill" if self.kind == Kind::Finding => "deny",
            outcome => outcome,
        }
    }

    pub(crate) fn in_words(&self) -> String {
        let detail = Some(&self.detail).filter(|own| !own.is_empty()).map(|own| format!("({own})"));
        let words = [self.kind_name(), self.shown_outcome().to_owned(), self.title.clone()]
            .into_iter()
            .chain(detail);
        Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ")
    }

    pub(super) fn of_process(Process { pid, name, executable, .. }: &Process) -> Self {
        let file = executable.as_ref().and_then(|path| path.rsplit('/').next());
        Self::new(Kind::Process, file.unwrap_or(name))
            .with(&format!("pid {pid}"))
            .with(executable.as_deref().unwrap_or_default())
    }

    pub(super) fn of_exec(exec: &Exec, workspace: &str) -> Self {
        // The detail has the executable's whole path.
        let program = exec.command.split(' ').next().filter(|word| word.starts_with('/'));
        let name = program.and_then(|path| path.rfind('/')).map_or(0, |slash| slash + 1);
        let folder = Path::new(&exec.folder);
        let row = Self::new(Kind::Process, &exec.command[name..])
            .with(&format!("pid {}", exec.pid))
            .with(&exec.executable)
            .with(&place(folder.strip_prefix(workspace).unwrap_or(folder)))
            .with(&exec.actions.join(", "));
        Self { time: exec.started, ..row }
    }

    pub(super) fn of_test(TestRun { command, folder, status, passed, .. }: &TestRun) -> Self {
        let (tone, outcome) =
            if *passed { (Tone::Good, "passed") } else { (Tone::Warning, "failed") };
        let why = if *passed || *status != 0 { "" } else { "it hid a test runner's failure" };
        let row = Self::new(Kind::Test, command_line(command)).marked(tone, outcome);
        row.with(&place(Path::new(folder))).with(why)
    }

    pub(super) fn of_action(action: &ProcessAction) -> Self {
        let ProcessAction { summary, actions, host, port, fate, rule, reason, .. } = action;
        let why = rule.iter().chain(reason).map(String::as_str);
        let row = Self::new(Kind::Action, summary)
            .decided(*fate)
            .with(&actions.join(", "))
            .with(&format!("at {host}:{port}"))
            .with(&Vec::from_iter(why).join(": "));
        Self { host: Some(host.clone()), ..row }
    }

    fn decided(self, fate: Fate) -> Self {
        match fate {
            Fate::Allowed => self.marked(Tone::Good, "allowed"),
            Fate::Approved => self.marked(Tone::Good, "approved"),
            Fate::Held => self.marked(Tone::Warning, "held"),
            Fate::Denied => self.marked(Tone::Bad, "denied"),
        }
    }

    pub(super) fn of_call(call: &Call) -> Self {
        let mut row = Self::new(Kind::Call, &call.summary).decided(call.fate);
        if call.fate == Fate::Allowed && !call.canary.is_empty() {
            row.tone = Tone::Warning;
        }
        let details = [
            (!call.summary.starts_with(&call.tool)).then(|| call.tool.clone()),
            call.rule
                .as_ref()
                .zip(call.reason.as_ref())
                .map(|(rule, why)| format!("{rule}: {why}")),
            (!call.canary.is_empty()).then(|| format!("canary: {}", call.canary.join(", "))),
            call.clamped.then(|| "its timeout was lowered".to_owned()),
        ];
        details.iter().flatten().for_each(|detail| row.add_detail(detail));
        row
    }

    pub(super) fn of_approval(
        Approval { approval_id, state, actor, summary, .. }: &Approval,
    ) -> Self {
        let (tone, outcome) = match state {
            ApprovalState::Pending if actor.is_some() => (Tone::Warning, "approved, not used"),
            ApprovalState::Pending => (Tone::Warning, "asked"),
            ApprovalState::Approved => (Tone::Good, "approved"),
            ApprovalState::Denied => (Tone::Bad, "denied"),
        };
        let by = actor.as_ref().map(|actor| format!(" by {actor}")).unwrap_or_default();
        Self::new(Kind::Approval, format!("{approval_id}{by}")).marked(tone, outcome).with(summary)
    }

    pub(super) fn of_finding(finding: &Finding) -> Self {
        let (tone, outcome) = match &*finding.disposition {
            _ if finding.shadowed => (Tone::Plain, "shadow"),
            _ if finding.redacted => (Tone::Warning, "redacted"),
            "kill" => (Tone::Bad, "kill"),
            other => (Tone::Warning, other),
        };
        let detail = format!("{}: {}", finding.rule, finding.reason);
        Self::new(Kind::Finding, &finding.detector_id).marked(tone, outcome).with(&detail)
    }

    /// Fills in a request's row once its exchange has ended.
    pub(super) fn conclude(&mut self, Exchange { status, verdict, refusal, error, .. }: &Exchange) {
        self.outcome = status.map_or("no answer".to_owned(), |status| status.to_string());
        self.tone = match refusal {
            Some(own) if own.rule == MODEL_WEBSOCKET => Tone::Plain,
            Some(own) if own.code == "policy_held" => Tone::Warning,
            _ if *verdict >= Verdict::Reasked => Tone::Bad,
            _ if error.is_some() => Tone::Warning,
            _ => Tone::Plain,
        };
        self.add_detail(error.as_deref().unwrap_or_default());
    }

    pub(super) fn become_turn(&mut self, llm: &Llm) {
        self.title = llm.model.clone().unwrap_or_else(|| llm.protocol.clone());
        self.node = llm.node.as_ref().map(|node| node.node_id.clone());
        let tokens = llm.input_tokens.zip(llm.output_tokens);
        let details = [
            llm.side.then(|| "side request".to_owned()),
            Some(self.node.clone().unwrap_or_else(|| llm.harness.clone())),
            tokens.map(|(input, output)| format!("{input} tokens in, {output} out")),
            llm.cost_usd.and_then(Usd::from_dollars).map(|cost| cost.to_string()),
        ];
        details.iter().flatten().for_each(|detail| self.add_detail(detail));
    }

    /// The row for an event that belongs to no request or connection, with the process that it
    /// concerns.
    pub(super) fn of_other(event: &Event) -> Option<(Self, Option<&Process>)> {
        let session = |title: &str| Self::new(Kind::Session, title);
        let policy = |title: &str| Self::new(Kind::Policy, title);
        let refused =
            |title: String| Self::new(Kind::Connection, title).marked(Tone::Bad, "refused");
        let row = match event {
            Event::Lookup { process, name, allowed: false } => {
                let row = Self::new(Kind::Lookup, name).with("this host is not allowed");
                return Some((Self { host: Some(name.clone()), ..row }, process.as_ref()));
            }
            Event::RefusedDatagram { process, destination } => {
                return Some((refused(format!("UDP to {destination}")), Some(process)));
            }
            Event::RefusedSocket { process, socket_type, protocol } => {
                let title = format!("a socket of type {socket_type}, protocol {protocol}");
                return Some((refused(title), Some(process)));
            }
            Event::Start(start) => {
                session(&command_line(&start.command)).marked(Tone::Plain, "start")
            }
            Event::End(end) => {
                session(&format!("exit {}", end.exit_status)).marked(Tone::Plain, "end")
            }
            Event::Hole { reason } => session(reason).marked(Tone::Bad, "hole"),
            Event::Killed { id, uid } => {
                session(&format!("{id}, by {}", user_name(*uid))).marked(Tone::Bad, "killed")
            }
            Event::LimitPassed { limit } => {
                session(&format!("past its --{limit}")).marked(Tone::Bad, "stopped")
            }
            Event::StateLost { store, cause } => {
                session(store).marked(Tone::Warning, "lost").with(cause)
            }
            Event::StateRestored { store } => session(store).marked(Tone::Plain, "restored"),
            Event::Diagnostic { message } => session(message).marked(Tone::Plain, "eBPF"),
            Event::Changes(changes) => Self::of_changes(changes)?,
            Event::Reload { inputs, .. } => {
                let names = Vec::from_iter(inputs.iter().map(|input| &*input.name));
                policy("changed files came into force").with(&names.join(", "))
            }
            Event::ReloadFailed { cause } => policy(cause).marked(Tone::Warning, "not loaded"),
            Event::Allowed { rule, uid, once } => {
                policy(&format!("allow {rule}{}", if *once { " once" } else { "" }))
                    .with(&format!("by {}", user_name(*uid)))
            }
            Event::Autonomy { mode, actor, .. } => {
                let mode = mode.as_deref().unwrap_or("off");
                policy(&format!("autonomy {mode}")).with(&format!("by {actor}"))
            }
            Event::Published { port, from } => {
                Self::new(Kind::Connection, format!("from {from} to port {port}"))
                    .marked(Tone::Plain, "unread")
            }
            Event::CertificateRefused(Distrust { program, host, port }) => {
                let row = Self::new(Kind::Connection, format!("{host}:{port}"));
                row.marked(Tone::Warning, "TLS")
                    .with(&format!("{program} refused the run's certificate"))
            }
            Event::SshAgent { request, allowed, key, purpose } => {
                let row = Self::new(Kind::Request, format!("ssh-agent {request}"));
                let row = if *allowed { row } else { row.marked(Tone::Bad, "refused") };
                [key, purpose].into_iter().flatten().fold(row, |row, detail| row.with(detail))
            }
            _ => return None,
        };
        Some((row, None))
    }

    fn of_changes(changes: &Changes) -> Option<Self> {
        /// The session's own list has them all.
        const NAMED_FILES: usize = 12;
        let (count, files) = match (&changes.by_run, &changes.diff) {
            (Some(own), _) => (own.changed_files, super::changed_files::names(own, NAMED_FILES)),
            (None, Some(diff)) => (diff.changed_files, diff.files.join(", ")),
            (None, None) => (0, String::new()),
        };
        let config = changes.changed_agent_files().map(|name| format!("{name} changed"));
        let kept_out = changes.kept_out.iter().map(|what| format!("kept out {what}"));
        let notes = Vec::from_iter(config.chain(kept_out).chain(changes.error.clone()));
        let tone = if notes.is_empty() { Tone::Plain } else { Tone::Warning };
        let row = Self::new(Kind::Session, counted(count, "file")).marked(tone, "changed");
        let row = row.with(&files).with(&notes.join("; "));
        Some(row).filter(|row| !row.detail.is_empty())
    }
}

/// Says where a command ran, unless that is the top of the workspace.
fn place(folder: &Path) -> String {
    match folder.to_str() {
        Some("" | ".") => String::new(),
        _ => format!("in {}", folder.display()),
    }
}

#[cfg(test)]
mod tests {
    use super::{Kind, Row, Tone};

    #[test]
    fn a_denial_is_shown_as_deny_and_keeps_its_spelling_in_json() {
        let denial = Row::new(Kind::Finding, "call_ceiling").marked(Tone::Bad, "kill");
        assert_eq!(denial.shown_outcome(), "deny");
        assert_eq!(serde_json::to_value(&denial).unwrap()["outcome"], "kill");

        let ended = Row::new(Kind::Session, "a run").marked(Tone::Bad, "killed");
        assert_eq!(ended.shown_outcome(), "killed");
    }
}
