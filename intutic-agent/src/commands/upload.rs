//! `intutic upload`: sends what earlier runs have queued, and says if anything is left.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;

use crate::config::Config;
use crate::delivery::{Courier, Destination, IfBusy, Outbox, keep_new_files_private};
use crate::home::State;
use crate::support::terminal::{self, counted};

const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

#[derive(Args)]
pub(crate) struct UploadArguments {
    /// Send what waits for any other store or webhook to the one that the policy names now
    #[arg(long)]
    reroute: bool,
    /// Take that store and webhook from this policy
    #[arg(long, value_name = "FILE", requires = "reroute")]
    policy: Option<PathBuf>,
}

pub(crate) fn upload(UploadArguments { reroute, policy }: &UploadArguments) -> Result<u8> {
    keep_new_files_private();
    let state = State::of_a_person()?;
    if *reroute {
        reroute_all(&state, &Config::load(policy.as_deref(), None, None)?)?;
    }
    let outcomes = Vec::from_iter(Outbox::all(&state).map(|outbox| send(outbox?)));
    if outcomes.is_empty() {
        terminal::say("no run has had an `upload` or a `webhook` under [audit], so nothing waits");
    }
    let problems = outcomes.into_iter().filter_map(Result::err);
    let problems = problems.inspect(|error| terminal::say(format_args!("{error:#}")));
    Ok((problems.count() > 0).into())
}

fn send(outbox: Outbox) -> Result<()> {
    let mut courier = Courier::new(outbox, None, IfBusy::Wait)?;
    let first = courier.round();
    let (round, outbox) = (courier.retry(first, &PAUSES), &courier.outbox);
    if let Some(error) = round.error {
        anyhow::bail!(outbox.backlog().unwrap_or(error));
    }
    let noun = match outbox.destination {
        Destination::Store(_) => "file",
        Destination::Webhook(_) => "message",
    };
    // A run's own sender may have sent it all meanwhile.
    let sent = (round.sent > 0).then(|| format!(" ({} sent)", counted(round.sent, noun)));
    let line = format!("nothing waits for {}{}", outbox.destination, sent.unwrap_or_default());
    Ok(terminal::print_lines(&[line])?)
}

fn reroute_all(state: &State, config: &Config) -> Result<()> {
    config.remarks().iter().for_each(terminal::say);
    let destinations = Destination::all(&config.oversight);
    ensure!(!destinations.is_empty(), "the policy has no `upload` or `webhook` under [audit]");
    for destination in destinations {
        let new = Outbox::create(state, destination)?;
        for old in Outbox::all(state).flatten() {
            if old.destination.key() == new.destination.key() && old.destination != new.destination
            {
                old.collect_abandoned()?;
                old.move_to(&new)?;
            }
        }
    }
    Ok(())
}
