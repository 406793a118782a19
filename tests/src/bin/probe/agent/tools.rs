//! The agent's tools, under Claude Code's names.

use std::fs;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::text;

pub(super) fn declarations() -> Value {
    let declare = |name: &str, description: &str, fields: &[&str]| {
        let properties: Map<_, _> =
            fields.iter().map(|&field| (field.to_owned(), json!({ "type": "string" }))).collect();
        let schema = json!({ "type": "object", "properties": properties, "required": fields });
        json!({ "name": name, "description": description, "input_schema": schema })
    };
    json!([
        declare("Bash", "Runs a shell command.", &["command"]),
        declare("Read", "Returns a file's text.", &["file_path"]),
        declare("Write", "Replaces a file's text.", &["file_path", "content"]),
    ])
}

/// Runs a `tool_use` block and returns its `tool_result` block.
pub(super) fn run(call: &Value) -> Result<Value> {
    let name = text(call, "name")?;
    println!("call: {name} {}", call["input"]);
    let outcome = execute(name, &call["input"]);
    let is_error = outcome.is_err();
    let output = outcome.unwrap_or_else(|error| format!("{error:#}"));
    println!("result: {}", output.trim_end());
    Ok(json!({
        "type": "tool_result",
        "tool_use_id": text(call, "id")?,
        "content": output,
        "is_error": is_error,
    }))
}

fn execute(name: &str, input: &Value) -> Result<String> {
    match name {
        "Bash" => {
            let ran = Command::new("sh").arg("-c").arg(text(input, "command")?).output()?;
            let output = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
            ensure!(ran.status.success(), "{}\n{output}", ran.status);
            Ok(output)
        }
        "Read" => Ok(fs::read_to_string(text(input, "file_path")?)?),
        "Write" => {
            fs::write(text(input, "file_path")?, text(input, "content")?)?;
            Ok("The file was written.".to_owned())
        }
        _ => bail!("there is no tool named {name}"),
    }
}
