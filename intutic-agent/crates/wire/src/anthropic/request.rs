//! Reads a request into the common model.

use crate::json::Value;
use crate::reader::{Reader, content_texts, forces_call, has_turns, role};
use crate::{Protocol, Request, Role, ToolDefinition, ToolResult};

pub(crate) fn read_request(root: Value<'_>) -> Option<Request<'_>> {
    let messages = has_turns(root)?;
    let mut reader = Reader::new(Protocol::Anthropic, root);
    messages.items().for_each(|message| read_message(&mut reader, message));
    let request = &mut reader.request;
    request.system = content_texts(root.get("system"));
    let tools = root.get_items("tools");
    request.tools.extend(tools.filter_map(|tool| ToolDefinition::read(tool, &["input_schema"])));
    let prefilled = request.messages.last().is_some_and(|last| last.role == Role::Assistant);
    request.structured = prefilled
        || root.is_set("output_format")
        || root.get("output_config").is_some_and(|config| config.is_set("format"))
        || forces_call(root.get("tool_choice"));
    Some(reader.finish())
}

fn read_message<'a>(reader: &mut Reader<'a>, message: Value<'a>) {
    let role = role(message);
    for block in message.get_items("content") {
        let kind = block.get_text("type").unwrap_or_default();
        match &*kind {
            "tool_use" => {
                let name = block.get_text("name").unwrap_or_default();
                reader.call(block.get_text("id"), name, None, block.get("input"));
            }
            "tool_result" => {
                block.get_items("content").for_each(|part| seal_attachment(reader, part));
                let result =
                    ToolResult::read(block, block.get("content"), block.is_set("is_error"));
                reader.result(block.get_text("tool_use_id").unwrap_or_default(), result);
            }
            _ => seal_attachment(reader, block),
        }
        if role == Role::Assistant {
            seal_provider_fields(reader, &kind, block);
        }
    }
    reader.message(role, content_texts(message.get("content")), message);
}

fn seal_provider_fields<'a>(reader: &mut Reader<'a>, kind: &str, block: Value<'a>) {
    let content = block.get("content");
    match kind {
        "thinking" => reader.seal_signed(block, "thinking"),
        "redacted_thinking" => _ = reader.seal(Some(block), "data"),
        "compaction" => _ = reader.seal(Some(block), "encrypted_content"),
        "advisor_tool_result" => _ = reader.seal(content, "encrypted_content"),
        "code_execution_tool_result" => _ = reader.seal(content, "encrypted_stdout"),
        "web_search_tool_result" => {
            for found in block.get_items("content") {
                reader.seal(Some(found), "encrypted_content");
            }
        }
        "web_fetch_tool_result" => {
            if let Some(document) = content.and_then(|page| page.get("content")) {
                seal_attachment(reader, document);
            }
        }
        "text" => {
            for citation in block.get_items("citations") {
                reader.seal(Some(citation), "encrypted_index");
            }
        }
        _ => {}
    }
}

fn seal_attachment<'a>(reader: &mut Reader<'a>, block: Value<'a>) {
    // A document may be a list of texts and images.
    let pages = block.get("source").filter(|_| block.has("type", "document"));
    let pages = pages.into_iter().flat_map(|source| source.get_items("content"));
    for block in pages.chain([block]) {
        if block.has("type", "image") || block.has("type", "document") {
            reader.seal_file(
                block.get("source").filter(|source| source.has("type", "base64")),
                "data",
            );
        }
    }
}
