//! What a tool call does, read from its arguments.

mod token;

pub use token::{Action, Actions, Lane};
