//! The engine as it is wired into the product: settings, HTTP answers, records and commands.
//! The cases of each detector are in the policy crate, in `tests/engine/detectors`.

mod approvals;
mod audit;
mod autonomy;
mod budgets;
mod commands;
mod console;
mod content;
mod contention;
mod defaults;
mod everything;
mod fit;
mod graphs;
mod identity;
mod kill;
mod kinds;
mod known_faults;
mod live;
mod loops;
mod pins;
mod processes;
mod records;
mod reload;
mod replay;
mod rules;
mod saved;
mod scene;
mod search;
mod secrets;
mod standing;
mod told;
mod trust;
mod ungated;
mod wasm;
mod wire;
