//! Judges the calls of one reply, and keeps its stop reason true to those that are left.

use std::borrow::Cow;

use super::{is_client_call, text_block};
use crate::json::Value;
use crate::{Edit, GateError, Judge, Reply, Ruling, ToolCall, Usage};

#[derive(Debug, Default)]
pub(crate) struct Turn {
    allowed: bool,
    withheld: bool,
}

impl Turn {
    /// The edits for a message: a whole response, or the part of one that an event carries.
    pub(crate) fn gate(
        &mut self,
        message: Value<'_>,
        reply: &mut Reply,
        judge: Judge<'_>,
    ) -> Result<Vec<Edit>, GateError> {
        if let Some(model) = message.get_text("model") {
            reply.model = Some(model.into_owned());
        }
        read_usage(message, &mut reply.usage);
        let mut edits = Vec::new();
        for block in message.get_items("content").filter(|block| is_client_call(*block)) {
            let call = ToolCall { name: &call_name(block)?, arguments: call_input(block) };
            if let Ruling::Withhold(notice) = self.rule(&call, judge) {
                edits.push(Edit::replace(block.range(), text_block(&notice)));
            }
        }
        // A client that is told `tool_use` and finds no call asks again.
        if self.withheld && !self.allowed {
            let reason = message.get("stop_reason").filter(|reason| reason.is("tool_use"));
            edits.extend(reason.map(|reason| Edit::replace(reason.range(), r#""end_turn""#)));
        }
        Ok(edits)
    }

    pub(super) fn rule(&mut self, call: &ToolCall<'_>, judge: Judge<'_>) -> Ruling {
        let ruling = judge(call);
        match ruling {
            Ruling::Allow => self.allowed = true,
            Ruling::Withhold(_) => self.withheld = true,
        }
        ruling
    }
}

pub(super) fn call_name(block: Value<'_>) -> Result<Cow<'_, str>, GateError> {
    block.get_text("name").ok_or(GateError::Protocol("a tool call has no name"))
}

pub(super) fn call_input(block: Value<'_>) -> &str {
    block.get("input").map_or("{}", Value::raw)
}

/// A counter that `holder` leaves out, or gives as null, keeps its value.
pub(super) fn read_usage(holder: Value<'_>, usage: &mut Usage) {
    let Some(reported) = holder.get("usage") else { return };
    for (key, counter) in [
        ("input_tokens", &mut usage.input_tokens),
        ("output_tokens", &mut usage.output_tokens),
        ("cache_read_input_tokens", &mut usage.cache_read_input_tokens),
        ("cache_creation_input_tokens", &mut usage.cache_creation_input_tokens),
    ] {
        *counter = reported.get_u64(key).or(*counter);
    }
}
