//! Reads a request into the common model.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::json::Value;
use crate::{Message, PastCall, Protocol, Request, Role, Sealed, ToolDefinition, ToolResult};

/// Parts that we do not know are skipped: whether they are valid is for the provider to say.
pub(crate) fn read_request(root: Value<'_>, counts_tokens: bool) -> Option<Request<'_>> {
    let messages = root.get("messages").filter(|messages| messages.is_list())?;
    let model = root.get_text("model");
    // A gateway may supply the model, so a conversation without one still counts.
    let is_turn = |message: Value<'_>| message.get("role").and(message.get("content")).is_some();
    if model.is_none() && !messages.items().any(is_turn) {
        return None;
    }
    let mut reader = Reader {
        request: Request {
            model,
            counts_tokens,
            tools: root.get_items("tools").filter_map(tool_definition).collect(),
            messages: Vec::new(),
            calls: Vec::new(),
            sealed: Vec::new(),
            protocol: Protocol::Anthropic,
            root,
        },
        unanswered: HashMap::new(),
    };
    messages.items().for_each(|message| reader.message(message));
    reader.request.sealed.sort_by_key(|field| field.range.start);
    Some(reader.request)
}

fn tool_definition(tool: Value<'_>) -> Option<ToolDefinition<'_>> {
    Some(ToolDefinition {
        name: tool.get_text("name").or_else(|| tool.get_text("type"))?,
        description: tool.get("description"),
        schema: tool.get("input_schema"),
    })
}

struct Reader<'a> {
    request: Request<'a>,
    /// The latest call with each id: some gateways number their calls afresh every turn.
    unanswered: HashMap<Cow<'a, str>, usize>,
}

impl<'a> Reader<'a> {
    fn message(&mut self, value: Value<'a>) {
        let role = match value.get_text("role").as_deref() {
            Some("user") => Role::User,
            Some("assistant") => Role::Assistant,
            _ => Role::System,
        };
        let mut texts = Vec::from_iter(value.get("content").filter(|content| content.is_string()));
        for block in value.get_items("content") {
            let kind = block.get_text("type").unwrap_or_default();
            match &*kind {
                "text" => texts.extend(block.get("text").filter(|text| text.is_string())),
                "tool_use" => self.call(block),
                "tool_result" => self.result(block),
                _ => self.seal_attachment(block),
            }
            if role == Role::Assistant {
                self.seal_provider_fields(&kind, block);
            }
        }
        self.request.messages.push(Message { role, texts, value });
    }

    fn call(&mut self, block: Value<'a>) {
        let id = block.get_text("id").unwrap_or_default();
        self.unanswered.insert(id.clone(), self.request.calls.len());
        self.request.calls.push(PastCall {
            id,
            name: block.get_text("name").unwrap_or_default(),
            arguments: block.get("input"),
            result: None,
            message: self.request.messages.len(),
        });
    }

    fn result(&mut self, block: Value<'a>) {
        let mut parts = Vec::from_iter(block.get("content").filter(|content| !content.is_list()));
        for part in block.get_items("content") {
            self.seal_attachment(part);
            let body = part.get(if part.has("type", "text") { "text" } else { "source" });
            parts.push(body.unwrap_or(part));
        }
        let is_error = block.get("is_error").is_some_and(|flag| flag.raw() == "true");
        if let Some(call) = block.get_text("tool_use_id").and_then(|id| self.unanswered.remove(&id))
        {
            self.request.calls[call].result = Some(ToolResult { parts, is_error });
        }
    }

    /// A sealed field is never redacted, so each counts only at its place in the protocol.
    fn seal_provider_fields(&mut self, kind: &str, block: Value<'a>) {
        let content = block.get("content");
        match kind {
            "thinking" => {
                let signed = self.seal_base64(Some(block), "signature");
                let text = block.get("thinking").filter(|text| signed && text.is_string());
                let sealed = text.map(|text| Sealed { range: text.range(), opaque: false });
                self.request.sealed.extend(sealed);
            }
            "redacted_thinking" => _ = self.seal_base64(Some(block), "data"),
            "compaction" => _ = self.seal_base64(Some(block), "encrypted_content"),
            "advisor_tool_result" => _ = self.seal_base64(content, "encrypted_content"),
            "code_execution_tool_result" => _ = self.seal_base64(content, "encrypted_stdout"),
            "web_search_tool_result" => {
                for found in block.get_items("content") {
                    self.seal_base64(Some(found), "encrypted_content");
                }
            }
            "web_fetch_tool_result" => {
                if let Some(document) = content.and_then(|page| page.get("content")) {
                    self.seal_attachment(document);
                }
            }
            "text" => {
                for citation in block.get_items("citations") {
                    self.seal_base64(Some(citation), "encrypted_index");
                }
            }
            _ => {}
        }
    }

    fn seal_attachment(&mut self, block: Value<'a>) {
        // A document may be a list of texts and images.
        let pages = block.get("source").filter(|_| block.has("type", "document"));
        let pages = pages.into_iter().flat_map(|source| source.get_items("content"));
        for block in pages.chain([block]) {
            if block.has("type", "image") || block.has("type", "document") {
                self.seal_base64(block.get("source").filter(|s| s.has("type", "base64")), "data");
            }
        }
    }

    /// Seals a member if it is base64, as it claims to be, and tells whether it was.
    fn seal_base64(&mut self, object: Option<Value<'a>>, key: &str) -> bool {
        let field = object.and_then(|object| object.get(key)).filter(|field| is_base64(*field));
        self.request
            .sealed
            .extend(field.map(|field| Sealed { range: field.range(), opaque: true }));
        field.is_some()
    }
}

fn is_base64(field: Value<'_>) -> bool {
    let in_alphabet =
        |b: u8| b.is_ascii_alphanumeric() | matches!(b, b'+' | b'/' | b'=' | b'\n' | b'\r');
    // A fold has no early exit, which lets it run on vectors.
    field.text().is_some_and(|text| {
        !text.is_empty() && text.bytes().fold(true, |all, byte| all & in_alphabet(byte))
    })
}
