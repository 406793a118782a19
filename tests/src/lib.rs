//! The test network: a network and mount namespace with no route out, in which every test,
//! benchmark and demo runs the whole product against hosts of its own.
//!
//! ```ignore
//! TestNet::run(|net| {
//!     let host = net.host("denied.example.com").start();
//!     let run = net.sandbox(&[], &["probe", "http", "https://denied.example.com/"]);
//!     assert!(run.stdout.contains("egress_denied"), "{run}");
//!     assert!(host.trace().is_empty());
//! });
//! ```
//!
//! This is a fixture, so it panics with the cause where a library would return an error.

pub mod aws;
mod biller;
pub mod body;
mod browser;
mod ca;
mod cluster;
pub mod fake;
mod forge;
pub mod git;
mod host;
pub mod listed;
pub mod messages;
mod namespace;
mod net;
mod netlink;
mod person;
mod postgres;
mod process;
pub mod processes;
mod product;
mod provider;
mod recorder;
mod resolver;
mod seaweedfs;
mod shell;
pub mod stored;
pub mod sys;
mod terminal;
mod tmux;
pub mod tools;
mod valkey;
pub mod wasm;
mod webhook;

pub use biller::Biller;
pub use browser::Browser;
pub use ca::{Ca, Identity};
pub use cluster::{CLUSTER_HOST, Cluster};
pub use forge::{FORGE_HOST, Forge, REPOSITORIES};
pub use host::{Certificate, Connection, Datagram, Host, HostBuilder, RecordedRequest, Trace};
pub use net::TestNet;
pub use netlink::raise_loopback;
pub use person::Console;
pub use postgres::{POSTGRES_HOST, PostgresServer};
pub use process::{Finished, Process, wait_until};
pub use product::{Run, Running};
pub use provider::{Api, PROVIDER_HOST, Provider, Turn, named_event};
pub use provider::{BEDROCK_HOST, Scripted};
pub use resolver::{Query, Resolver};
pub use seaweedfs::{S3_HOST, S3Server};
pub use shell::{Asked, Shell};
pub use terminal::Terminal;
pub use tmux::Tmux;
pub use valkey::ValkeyServer;
pub use webhook::WebhookReceiver;
