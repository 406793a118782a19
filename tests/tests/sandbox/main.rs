//! The sandbox, the two ledgers and the evidence, on the real kernel.

mod agent_state;
mod check;
mod config;
mod confinement;
mod dotenv;
mod evidence;
mod exposure;
mod failure;
mod files;
mod gate;
mod home;
mod home_contents;
mod home_layer;
mod isolation;
mod ledgers;
mod losses;
mod process;
mod processes;
mod random_work;
mod read_only;
mod resources;
mod setup;
mod tested;
mod tree;
mod undo;
mod users_changes;
