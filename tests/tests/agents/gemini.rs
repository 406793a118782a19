//! The clients of Gemini.

use intutic_tests::Api;

use crate::client::Client;
use crate::governed::governed;

governed! {
    cli: Client::GeminiCli,
    sdk: Client::Sdk(Api::Gemini),
    sdk_streaming: Client::StreamingSdk(Api::Gemini),
}
