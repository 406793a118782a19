//! Tool calls as the detectors see them: one call, a conversation's latest ones, and the totals of
//! the whole session.

mod activity;
mod call;
mod ledger;
mod order;
mod steps;
mod toolset;

pub use activity::{Activity, UnscrubbedActivity};
pub use call::Call;
pub(crate) use call::{Step, call_id, call_key, compact, result_of};
pub use ledger::Tally;
pub(crate) use ledger::{Ledger, Moment};
pub(crate) use order::entries as order_entries;
pub(crate) use steps::{Steps, WINDOW};
pub use toolset::{Drift, Pin};
pub(crate) use toolset::{Poisoned, Toolset};
