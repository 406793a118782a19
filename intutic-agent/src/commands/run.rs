//! `intutic run`: reads the policy, runs the session, and prints its summary.

use anyhow::{Result, bail};
use intutic_policy::budget::Caps;

use crate::audit::fail_on::Class;
use crate::audit::summary;
use crate::config::{Config, Lock};
use crate::run::{Foreground, Outcome, RunArguments, run_session};
use crate::support::{RUN_FAILED, terminal};

pub(crate) fn run(arguments: &RunArguments) -> Result<u8> {
    let mut config = Config::load(arguments.policy.as_deref(), arguments.role.as_deref(), None)?;
    // A trial has a throw-away key, so a store would list it as signed by a stranger.
    if arguments.trial && arguments.command == RunArguments::TRIAL_COMMAND {
        (config.oversight.upload, config.oversight.webhook) = (None, None);
    }
    if arguments.monitor {
        config.managed.check(Lock::Monitor, "--monitor")?;
    }
    config.allow(&arguments.allow, arguments.access()?)?;
    if let Some(conflict) = config.access.port_conflict() {
        bail!(conflict);
    }
    let flags = Caps { run: arguments.budget, turns: arguments.max_turns, ..Caps::default() };
    config.budget.caps.tighten(flags);
    config.choose(arguments.autonomy);
    config.remarks().iter().for_each(terminal::say);

    let foreground = Foreground::note();
    let outcome = run_session(arguments, config);
    drop(foreground);
    let Outcome { predicate, folder, rows, complaints, is_breached, recording, signals } = outcome?;

    complaints.iter().for_each(terminal::say);
    summary::print(&predicate, folder.path(), rows);
    recording.clean_up(&signals);
    if let Some(required) = arguments.require.filter(|required| predicate.grade < *required) {
        bail!("the grade is {}, and --require asks for {required}", predicate.grade);
    }
    if let Some(failure) = Class::failure(&arguments.fail_on, &predicate) {
        bail!(failure);
    }
    Ok(if is_breached { RUN_FAILED } else { predicate.exit_status })
}
