//! The clients of OpenAI.

use intutic_tests::Api;

use crate::client::Client;
use crate::governed::governed;

governed! {
    codex: Client::Codex,
    chat_sdk: Client::Sdk(Api::OpenAiChat),
    chat_sdk_streaming: Client::StreamingSdk(Api::OpenAiChat),
    responses_sdk: Client::Sdk(Api::OpenAiResponses),
    responses_sdk_streaming: Client::StreamingSdk(Api::OpenAiResponses),
}
