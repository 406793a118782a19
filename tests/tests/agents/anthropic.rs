//! The clients of Anthropic.

use intutic_tests::Api;

use crate::client::Client;
use crate::governed::governed;

governed! {
    claude_code: Client::ClaudeCode,
    sdk: Client::Sdk(Api::Anthropic),
    sdk_streaming: Client::StreamingSdk(Api::Anthropic),
}
