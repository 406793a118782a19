//! What must hold of each parser, for any input. A check panics where it does not.

mod aws;
mod dlp;
mod evidence;
mod forge;
mod model;
mod rules;
mod secrets;
mod uploads;
mod wire;

use intutic_wire::Protocol;

pub type Check = fn(&[u8]);

/// Each has its inputs in the folder of its name under `seeds`.
pub const TARGETS: [(&str, Check); 21] = [
    ("anthropic", |input| model::exchange(Protocol::Anthropic, "/v1/messages", input)),
    ("aws-chunked", aws::chunked),
    ("bedrock-anthropic", |input| {
        aws::exchange(
            Protocol::BedrockAnthropic,
            "/model/anthropic.m/invoke-with-response-stream",
            input,
        )
    }),
    ("bedrock-converse", |input| {
        aws::exchange(Protocol::BedrockConverse, "/model/m/converse-stream", input)
    }),
    ("bedrock-converse-whole", |input| {
        model::exchange(Protocol::BedrockConverse, "/model/m/converse", input)
    }),
    ("bundle", evidence::bundle),
    ("chat", |input| model::exchange(Protocol::OpenAiChat, "/v1/chat/completions", input)),
    ("container", uploads::container),
    ("dlp", dlp::scan),
    ("dns", wire::dns),
    ("forge", forge::request),
    ("gemini", |input| {
        model::exchange(Protocol::Gemini, "/v1beta/models/m:generateContent", input)
    }),
    ("interactions", |input| {
        model::exchange(Protocol::GeminiInteractions, "/v1/interactions", input)
    }),
    ("log", evidence::log),
    ("ollama", |input| model::exchange(Protocol::Ollama, "/api/chat", input)),
    ("push", uploads::push),
    ("responses", |input| model::exchange(Protocol::OpenAiResponses, "/v1/responses", input)),
    ("shell", rules::shell),
    ("sop", rules::sop),
    ("splice", wire::splice),
    ("sse", wire::sse),
];

/// A number that any change to the input may change, for the choices that it does not spell out.
fn choice(input: &[u8]) -> usize {
    input.iter().map(|byte| usize::from(*byte)).sum()
}

/// The input in short pieces.
fn pieces(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    input.chunks(1 + choice(input) % 61)
}
