//! Each detector and SOP key through the real proxy: a case that fires, and a near miss.

mod commands;
mod content;
mod known_faults;
mod loops;
mod pins;
mod records;
mod reload;
mod replay;
mod rules;
mod scene;
mod wire;
