//! Runs an AI agent in a sandbox whose only way out is an inspecting proxy.

fn main() {}
