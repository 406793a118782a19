use std::time::UNIX_EPOCH;

use anyhow::{Result, ensure};
use http::StatusCode;
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::client::{self, Client, Route};

/// Ask for a streamed message, and print a line of JSON for each text delta: the Unix time in
/// nanoseconds when it came, and its text
#[derive(clap::Args)]
pub(crate) struct Args {
    prompt: String,
    #[command(flatten)]
    route: Route,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let messages = json!([{ "role": "user", "content": args.prompt }]);
    let request = json!({ "model": "m", "max_tokens": 4096, "stream": true, "messages": messages });
    let mut client = Client::connect(&client::messages_url(), &args.route).await?;
    let mut response = client.send(client::messages_request(request.to_string())?).await?;
    ensure!(response.status() == StatusCode::OK, "the request got {}", response.status());

    // Nothing is parsed or printed until the stream is over.
    let mut frames = Vec::new();
    while let Some(frame) = response.frame().await {
        frames.push((UNIX_EPOCH.elapsed()?, frame?.into_data().unwrap_or_default()));
    }
    let mut pending = Vec::new();
    for (time, data) in frames {
        pending.extend_from_slice(&data);
        while let Some(end) = pending.iter().position(|&byte| byte == b'\n') {
            let line = Vec::from_iter(pending.drain(..=end));
            let Some(event) = line.strip_prefix(b"data:") else { continue };
            if let Some(text) = serde_json::from_slice::<Value>(event)?["delta"].get("text") {
                println!("[{},{text}]", time.as_nanos());
            }
        }
    }
    Ok(())
}
