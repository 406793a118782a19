//! A session as one tree: model turn, tool call, process, connection, request.
//!
//! The log's numbers tie each process to its parent and its call. Where processes were not
//! witnessed, the call can only be inferred from timing: the process that opened a connection goes
//! under a command that was allowed and has no result yet.

mod processes;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::{HashMap, HashSet};
use std::mem::replace;

use clap::ValueEnum;
use intutic_evidence::Line;
use intutic_evidence::event::{
    Call, Effect, Event, Exchange, Exec, Fate, Flow, Handling, Process, ProcessAction, Refusal,
};
use jiff::Timestamp;
use serde::Serialize;

use self::processes::{Parent, Processes};
use crate::support::terminal::size;

/// A call that never gets a result can be a process's parent until there are this many newer calls.
const OPEN_CALLS: usize = 64;

#[derive(Clone, Copy, Default, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    #[default]
    Session,
    Policy,
    /// What a person wrote to the agent
    Prompt,
    Turn,
    Call,
    Approval,
    Finding,
    Process,
    /// A test command's result
    Test,
    /// The verdict on a process's action
    Action,
    Lookup,
    Connection,
    Request,
    /// Where the log is damaged
    Break,
}

#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Tone {
    #[default]
    Plain,
    Good,
    Warning,
    Bad,
}

#[derive(Clone, Default, Serialize)]
pub(crate) struct Row {
    /// The line of the log that the row comes from.
    pub(crate) line: u64,
    pub(crate) time: Timestamp,
    pub(crate) depth: usize,
    pub(crate) kind: Kind,
    pub(crate) tone: Tone,
    pub(crate) outcome: String,
    pub(crate) title: String,
    pub(crate) detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) node: Option<String>,
}

/// A row outside its tree, with the commands that it would be listed below.
#[derive(Serialize)]
pub(crate) struct Settled<'a> {
    #[serde(flatten)]
    pub(crate) row: &'a Row,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) process: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) call: Option<&'a str>,
}

struct Item {
    row: Row,
    parent: Parent,
    shown: Shown,
}

#[derive(Clone, Copy, PartialEq)]
enum Shown {
    Always,
    WithChildren,
    /// The item has no row. It gives a place to a process that may have nothing below it.
    AsItsProcess,
}

#[derive(Default)]
pub(crate) struct Timeline {
    items: Vec<Item>,
    /// The line and the time of the latest record.
    now: (u64, Timestamp),
    workspace: String,
    is_witnessed: bool,
    processes: Processes,
    /// This field and the next five hold indexes into `items`. A request also has its process.
    flows: HashMap<u64, usize>,
    requests: HashMap<u64, (usize, Process)>,
    calls: HashMap<u64, usize>,
    unwitnessed: HashMap<(u32, Option<usize>), usize>,
    approvals: HashMap<String, Vec<usize>>,
    open_calls: Vec<usize>,
    /// The processes that have sent a request to a model.
    harnesses: HashSet<u32>,
    /// The rule that stopped an action, for each connection that is still open.
    stopped: HashMap<u64, String>,
    latest_root: Option<usize>,
    /// The items that the latest line made complete.
    settled: Vec<usize>,
    /// The process whose end is on the latest line.
    ended: Option<usize>,
}

impl Timeline {
    pub(crate) fn add(&mut self, Line { number, fault, record }: &Line) {
        self.settled.clear();
        self.ended = None;
        self.now = (*number, record.as_ref().map_or(self.now.1, |(time, _)| *time));
        if let Some(fault) = fault {
            self.settle(
                Row::new(Kind::Break, fault.to_string()).marked(Tone::Bad, "damaged"),
                Parent::Top,
            );
        }
        record.iter().for_each(|(_, event)| self.add_event(event));
    }

    /// The rows that the latest line made complete.
    pub(crate) fn settled(&self) -> impl Iterator<Item = Settled<'_>> {
        let ended = self.ended.filter(|at| !self.processes.is_left_out(*at)).map(|at| Settled {
            row: self.processes.row(at),
            process: None,
            call: self.call_of(at),
        });
        let items = self.settled.iter().map(|at| {
            let process = self.process_above(*at);
            Settled {
                row: &self.items[*at].row,
                process: process.map(|at| &*self.processes.row(at).title),
                call: process.and_then(|at| self.call_of(at)),
            }
        });
        items.chain(ended)
    }

    fn process_above(&self, mut item: usize) -> Option<usize> {
        loop {
            match self.items[item].parent {
                Parent::Top => return None,
                Parent::Item(parent) => item = parent,
                Parent::Process(process) => return Some(process),
            }
        }
    }

    fn call_of(&self, process: usize) -> Option<&str> {
        let call = self.calls.get(&self.processes.call(process)?)?;
        Some(&self.items[*call].row.title)
    }

    fn add_event(&mut self, event: &Event) {
        if let Event::Start(start) = event {
            self.workspace.clone_from(&start.workspace);
            self.is_witnessed = start.witnesses_processes();
        }
        match event {
            Event::Exec(exec) => self.add_exec(exec),
            Event::Exit(exit) => self.ended = self.processes.end(exit),
            Event::Test(test) => _ = self.settle_below(test.exec, Row::of_test(test)),
            Event::Action(action) => self.add_action(action),
            Event::Connect(connect) => {
                let (row, parent) = (
                    Row::new(Kind::Connection, connect.destination.to_string()),
                    self.process(&connect.process),
                );
                let at = self.push(row, parent);
                self.flows.insert(connect.flow, at);
            }
            Event::Denied { flow, host, port, refusal, .. } => {
                let at = self.connection(*flow, host, *port);
                let cause = self.cause(*flow, refusal);
                let row = &mut self.items[at].row;
                *row = std::mem::take(row).marked(Tone::Bad, "denied").with(cause);
                self.settled.push(at);
            }
            Event::Relay(relay) => {
                let at = self.connection(relay.flow, &relay.host, relay.port);
                let row = &mut self.items[at].row;
                *row = std::mem::take(row).marked(Tone::Warning, "unread").with(&relay.rule);
            }
            Event::Flow(flow) => self.close(flow),
            Event::Request { flow, request, process, host, method, path, .. } => {
                let row = Row::new(Kind::Request, format!("{method} {host}{path}"));
                let parent = self.flows.get(flow).copied().into();
                let at = self.push(Row { host: Some(host.clone()), ..row }, parent);
                self.requests.insert(*request, (at, process.clone()));
            }
            Event::Prompt { request, text } => {
                let turn = self.turn(*request);
                self.settle(Row::new(Kind::Prompt, text), turn.into());
            }
            Event::Call(call) => self.add_call(call),
            Event::Approval(approval) => {
                let at = self.settle(Row::of_approval(approval), Parent::Top);
                self.approvals.entry(approval.approval_id.clone()).or_default().push(at);
            }
            _ if let Some(exchange) = event.exchange() => self.conclude(event, exchange),
            _ => {
                if let Some((row, process)) = Row::of_other(event) {
                    let parent = process.map_or(Parent::Top, |process| self.process(process));
                    self.settle(row, parent);
                }
            }
        }
    }

    fn add_call(&mut self, call: &Call) {
        let turn = self.turn(call.request);
        let at = self.settle(Row::of_call(call), turn.into());
        self.calls.extend(call.call.map(|number| (number, at)));
        self.attach_approval(call.approval_id.as_deref(), at);
        let runs =
            call.effect == Effect::Run && matches!(call.fate, Fate::Allowed | Fate::Approved);
        if runs && !self.is_witnessed {
            self.open_calls.drain(..self.open_calls.len().saturating_sub(OPEN_CALLS));
            self.open_calls.push(at);
        }
    }

    fn add_exec(&mut self, exec: &Exec) {
        let row = Row { line: self.now.0, ..Row::of_exec(exec, &self.workspace) };
        if let Some(process) = self.processes.add(exec, row).filter(|_| !exec.actions.is_empty()) {
            let at = self.push(Row::default(), Parent::Process(process));
            self.items[at].shown = Shown::AsItsProcess;
        }
    }

    fn add_action(&mut self, action: &ProcessAction) {
        let at = self.settle_below(action.exec, Row::of_action(action));
        self.attach_approval(action.approval_id.as_deref(), at);
        if matches!(action.fate, Fate::Held | Fate::Denied) {
            self.stopped.extend(action.rule.clone().map(|rule| (action.flow, rule)));
        }
        for finding in &action.findings {
            self.settle(Row::of_finding(finding), Parent::Item(at));
        }
    }

    /// What a row says of a refusal. If it is for an action, that action's row has the reason.
    fn cause<'a>(&self, flow: u64, refusal: &'a Refusal) -> &'a str {
        if self.stopped.get(&flow) == Some(&refusal.rule) {
            &refusal.rule
        } else {
            &refusal.message
        }
    }

    fn settle_below(&mut self, exec: u64, row: Row) -> usize {
        let process = self.processes.find(exec);
        process.into_iter().for_each(|process| self.processes.note_row_below(process));
        self.settle(row, process.map_or(Parent::Top, Parent::Process))
    }

    fn conclude(&mut self, event: &Event, exchange: &Exchange) {
        if !self.requests.contains_key(&exchange.request) {
            let at = self.push(Row::new(Kind::Request, &exchange.host), Parent::Top);
            self.requests.insert(exchange.request, (at, Process::default()));
        }
        let at = self.requests[&exchange.request].0;
        if self.flows.contains_key(&exchange.flow) {
            self.connection(exchange.flow, &exchange.host, exchange.port);
        }
        match event {
            Event::Llm(llm) => {
                self.turn(exchange.request);
                self.items[at].row.become_turn(llm);
                let items = &self.items;
                let is_answered = |call: usize| match items[call].parent {
                    Parent::Item(turn) => turn < at && items[turn].row.node == items[at].row.node,
                    _ => false,
                };
                self.open_calls.retain(|call| llm.side || !is_answered(*call));
            }
            Event::Mcp(mcp) => mcp.messages.iter().for_each(|message| {
                let tool = message.tool.as_deref().unwrap_or_default();
                self.items[at].row.add_detail(format!("MCP {} {tool}", message.method).trim_end());
            }),
            _ => {}
        }
        self.requests.remove(&exchange.request);
        let cause = exchange.refusal.as_ref().map_or("", |own| self.cause(exchange.flow, own));
        self.items[at].row.add_detail(cause);
        self.items[at].row.conclude(exchange);
        self.settled.push(at);
        self.attach_approval(
            exchange.refusal.as_ref().and_then(|own| own.approval_id.as_deref()),
            at,
        );
        for finding in &exchange.findings {
            self.settle(Row::of_finding(finding), Parent::Item(at));
        }
    }

    fn close(&mut self, flow: &Flow) {
        let at = self.connection(flow.flow, &flow.host, flow.destination.port());
        self.flows.remove(&flow.flow);
        self.stopped.remove(&flow.flow);
        let Item { row, shown, .. } = &mut self.items[at];
        row.add_detail(&format!("{} out, {} in", size(flow.read), size(flow.written)));
        row.add_detail(flow.error.as_deref().unwrap_or_default());
        match flow.handling {
            Handling::Dns => *shown = Shown::WithChildren,
            Handling::Unread => self.settled.push(at),
            Handling::Inspected | Handling::Denied => {}
        }
    }

    /// Marks a request as a model turn, and moves it from its connection to the top level.
    fn turn(&mut self, request: u64) -> Option<usize> {
        let &(at, Process { pid, exec, .. }) = self.requests.get(&request)?;
        self.harnesses.insert(pid);
        if let Some(process) = exec.and_then(|exec| self.processes.find(exec)) {
            self.processes.note_model_request(process);
        }
        self.items[at].row.kind = Kind::Turn;
        if let Parent::Item(connection) = replace(&mut self.items[at].parent, Parent::Top) {
            self.items[connection].shown = Shown::WithChildren;
        }
        self.latest_root = self.latest_root.max(Some(at));
        Some(at)
    }

    fn connection(&mut self, flow: u64, host: &str, port: u16) -> usize {
        let known = self.flows.get(&flow).copied();
        let at = known.unwrap_or_else(|| self.push(Row::new(Kind::Connection, ""), Parent::Top));
        let row = &mut self.items[at].row;
        if row.host.is_none() {
            (row.title, row.host) = (format!("{host}:{port}"), Some(host.to_owned()));
        }
        self.flows.insert(flow, at);
        at
    }

    fn process(&mut self, process: &Process) -> Parent {
        match process.exec.and_then(|exec| self.processes.find(exec)) {
            Some(witnessed) => Parent::Process(witnessed),
            None => Parent::Item(self.unwitnessed_process(process)),
        }
    }

    fn unwitnessed_process(&mut self, process: &Process) -> usize {
        let row = Row::of_process(process);
        let mut calls =
            self.open_calls.iter().rev().filter(|_| !self.harnesses.contains(&process.pid));
        let names_it =
            |call: &&usize| self.items[**call].row.title.split(' ').any(|word| word == row.title);
        let call = calls.clone().find(names_it).or(calls.next()).copied();
        match self.unwitnessed.get(&(process.pid, call)) {
            // A top-level process gets a new row if another top-level row has been added since its
            // last.
            Some(at) if call.is_some() || self.latest_root == Some(*at) => *at,
            _ => {
                let at = self.push(row, call.into());
                self.items[at].shown = Shown::WithChildren;
                self.unwitnessed.insert((process.pid, call), at);
                at
            }
        }
    }

    /// Moves an approval's rows under the action that the approval is for.
    fn attach_approval(&mut self, approval: Option<&str>, action: usize) {
        for at in approval.and_then(|id| self.approvals.remove(id)).unwrap_or_default() {
            self.items[at].parent = Parent::Item(action);
            self.items[at].row.detail.clear();
        }
    }

    fn settle(&mut self, row: Row, parent: Parent) -> usize {
        let at = self.push(row, parent);
        self.settled.push(at);
        at
    }

    fn push(&mut self, row: Row, parent: Parent) -> usize {
        let ((line, time), at) = (self.now, self.items.len());
        self.items.push(Item { row: Row { line, time, ..row }, parent, shown: Shown::Always });
        if parent == Parent::Top {
            self.latest_root = Some(at);
        }
        at
    }
}
