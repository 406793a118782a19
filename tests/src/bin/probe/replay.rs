use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use http::Request;
use http::header::CONTENT_TYPE;
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::client::{Client, Route};

/// Send each line of a file, a JSON object with `method`, `url` and `request_body`, with its index
/// in `x-replay`. Print a line of JSON for each, with `status`, `content_type` and `response_body`
#[derive(clap::Args)]
pub(crate) struct Args {
    requests: PathBuf,
    #[command(flatten)]
    route: Route,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    for (index, line) in fs::read_to_string(&args.requests)?.lines().enumerate() {
        let response = exchange(index, &serde_json::from_str(line)?, &args.route).await;
        println!("{}", response.with_context(|| format!("line {}", index + 1))?);
    }
    Ok(())
}

async fn exchange(index: usize, line: &Value, route: &Route) -> Result<Value> {
    let field = |name| line[name].as_str().with_context(|| format!("it has no {name}"));
    let request = Request::builder()
        .method(field("method")?)
        .uri(field("url")?)
        .header(CONTENT_TYPE, "application/json")
        .header("x-replay", index)
        .body(field("request_body")?.to_owned().into())?;
    let mut client = Client::connect(request.uri(), route).await?;
    let (head, body) = client.send(request).await?.into_parts();
    let body = body.collect().await.context("the body broke off")?.to_bytes();
    Ok(json!({
        "status": head.status.as_u16(),
        "content_type": head.headers.get(CONTENT_TYPE).map(|value| value.to_str()).transpose()?,
        "response_body": str::from_utf8(&body)?,
    }))
}
