//! The real agent CLIs and provider SDKs, unmodified and told nothing of the proxy.

/// A module for each client, with a test for each scenario: a function that takes the client.
macro_rules! table {
    ($scenarios:tt for $($name:ident: $client:expr),+ $(,)?) => {
        $(mod $name {
            use super::*;
            table!(@row $client, $scenarios);
        })+
    };
    (@row $client:expr, [$($scenario:ident),+ $(,)?]) => {
        $(#[test]
        fn $scenario() {
            intutic_tests::TestNet::run(|net| super::$scenario(net, $client));
        })+
    };
}

mod anthropic;
mod approved;
mod asked;
mod carry_on;
mod client;
mod console;
mod costs;
mod credentials;
mod defaults;
mod edits;
mod first_policy;
mod gemini;
mod governed;
mod hosted;
mod interactions;
mod openai;
mod otlp;
mod peers;
mod prompts;
mod saved_logins;
mod screens;
mod scripts;
mod sub_agents;
mod timeline;
mod told;
mod unsandboxed;
