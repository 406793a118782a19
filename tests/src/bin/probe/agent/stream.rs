//! Puts a streamed message together, as strictly as the provider's SDKs do.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::text;

pub(super) fn assemble(stream: &str) -> Result<Value> {
    let mut content = Vec::new();
    // The block that has started and not stopped, and its deltas so far.
    let mut open: Option<(Value, String)> = None;
    let mut stop_reason = Value::Null;
    for data in stream.lines().filter_map(|line| line.strip_prefix("data:")) {
        let event: Value = serde_json::from_str(data)?;
        if let Some(index) = event.get("index") {
            ensure!(index == content.len(), "a block is out of order: {event}");
        }
        match text(&event, "type")? {
            "content_block_start" => open = Some((event["content_block"].clone(), String::new())),
            "content_block_delta" => {
                let (_, pieces) = open.as_mut().context("a delta outside any block")?;
                let delta = &event["delta"];
                pieces.push_str(text(delta, "text").or_else(|_| text(delta, "partial_json"))?);
            }
            "content_block_stop" => {
                let (block, pieces) = open.take().context("a stop outside any block")?;
                content.push(fill(block, &pieces)?);
            }
            "message_delta" => stop_reason = event["delta"]["stop_reason"].clone(),
            "message_stop" => {
                ensure!(open.is_none(), "the message stopped inside a block");
                return Ok(json!({ "content": content, "stop_reason": stop_reason }));
            }
            "error" => bail!("the API sent an error: {event}"),
            _ => {}
        }
    }
    bail!("the stream ended before message_stop")
}

fn fill(mut block: Value, pieces: &str) -> Result<Value> {
    if block["type"] == "text" {
        block["text"] = format!("{}{pieces}", text(&block, "text")?).into();
    } else if !pieces.is_empty() {
        block["input"] = serde_json::from_str(pieces).context("a call's input is not JSON")?;
    }
    Ok(block)
}
