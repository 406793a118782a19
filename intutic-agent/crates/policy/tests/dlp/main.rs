//! DLP through its public API. Every secret is made up, and is built from parts at run time.

mod bodies;
mod heads;
mod patterns;
mod properties;
mod replies;
mod samples;
mod settings;
mod vault;
mod websocket;
