mod stream;
mod tools;

use anyhow::{Context, Result, bail, ensure};
use http::StatusCode;
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::client::{self, Client, Route};

const MAX_TURNS: usize = 100;

/// Hold a conversation with Anthropic's API, and really run the Bash, Read and Write calls in it.
/// Prints `text: ...`, `call: NAME INPUT` and `result: ...` as they happen; an HTTP error is a failure
#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(default_value = "Please get on with the task.")]
    prompt: String,
    /// Ask for whole JSON replies instead of event streams
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    route: Route,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let mut client = Client::connect(&client::messages_url(), &args.route).await?;
    let mut history = vec![json!({ "role": "user", "content": args.prompt })];
    for _ in 0..MAX_TURNS {
        let reply = ask(&mut client, &history, !args.json).await?;
        let mut results = Vec::new();
        // Like the real harnesses, it runs a call whatever the stop reason turns out to be.
        for block in reply["content"].as_array().context("the reply has no content")? {
            match block["type"].as_str() {
                Some("text") => println!("text: {}", text(block, "text")?),
                Some("tool_use") => results.push(tools::run(block)?),
                _ => {}
            }
        }
        if results.is_empty() {
            ensure!(
                reply["stop_reason"] == "end_turn",
                "no call, yet the stop reason is {}",
                reply["stop_reason"]
            );
            return Ok(());
        }
        history.push(json!({ "role": "assistant", "content": reply["content"] }));
        history.push(json!({ "role": "user", "content": results }));
    }
    bail!("the conversation did not end in {MAX_TURNS} turns")
}

async fn ask(client: &mut Client, history: &[Value], streamed: bool) -> Result<Value> {
    let request = json!({
        "model": "claude-sonnet-4-5",
        "max_tokens": 4096,
        "stream": streamed,
        "system": [{ "type": "text", "text": "You are a coding agent." }],
        "tools": tools::declarations(),
        "messages": history,
    });
    let (head, body) =
        client.send(client::messages_request(request.to_string())?).await?.into_parts();
    let body = body.collect().await.context("the reply broke off")?.to_bytes();
    let body = str::from_utf8(&body)?;
    ensure!(head.status == StatusCode::OK, "the API answered {}: {body}", head.status);
    if streamed { stream::assemble(body) } else { Ok(serde_json::from_str(body)?) }
}

fn text<'a>(object: &'a Value, field: &str) -> Result<&'a str> {
    object[field].as_str().with_context(|| format!("no text `{field}` in {object}"))
}
