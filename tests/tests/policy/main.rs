//! Each detector and SOP key through the real proxy: a case that fires, and a near miss.

mod budgets;
mod commands;
mod content;
mod everything;
mod fit;
mod graphs;
mod identity;
mod kill;
mod kinds;
mod known_faults;
mod loops;
mod pins;
mod records;
mod reload;
mod replay;
mod rules;
mod scene;
mod wasm;
mod wire;
