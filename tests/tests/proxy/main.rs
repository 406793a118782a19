//! The proxy and the policy behind it, seen from the agent, from the test hosts and in the log.

mod bad_input;
mod chain;
mod credentials;
mod egress;
mod gateways;
mod intact;
mod library;
mod limits;
mod localhost;
mod lookups;
mod model;
mod protocol;
mod relay;
mod rules;
mod secrets;
mod settings;
mod streaming;
mod support;
mod web;
mod websocket;
