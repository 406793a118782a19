//! Requests to Anthropic's Messages API, as a client that brings a history sends them.

use serde_json::{Value, json};

/// A request whose history is `prompt`, and then each tool, its one argument and its result.
pub fn history(prompt: &str, steps: &[(&str, &str, &str)]) -> Value {
    let mut messages = vec![json!({"role": "user", "content": prompt})];
    for (n, (name, argument, output)) in steps.iter().enumerate() {
        let (id, key) =
            (format!("toolu_{n}"), if *name == "Read" { "file_path" } else { "command" });
        let call = json!({"type": "tool_use", "id": id, "name": name, "input": {key: argument}});
        let result = json!({"type": "tool_result", "tool_use_id": id, "content": output});
        messages.push(json!({"role": "assistant", "content": [call]}));
        messages.push(json!({"role": "user", "content": [result]}));
    }
    json!({"model": "m", "max_tokens": 9, "messages": messages})
}

pub fn with_prompt(request: &Value, prompt: &str) -> Value {
    let mut request = request.clone();
    request["messages"]
        .as_array_mut()
        .expect("a list of messages")
        .push(json!({"role": "user", "content": prompt}));
    request
}

pub fn with_tool(request: &Value, description: &str, schema: Value) -> Value {
    let mut request = request.clone();
    request["tools"] =
        json!([{"name": "search", "description": description, "input_schema": schema}]);
    request
}
