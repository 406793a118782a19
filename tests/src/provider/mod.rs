//! A scripted stand-in for Anthropic's Messages API.

mod message;

use std::sync::Arc;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::BodyExt;
use serde_json::{Value, json};

use self::message::Message;
pub use self::message::Turn;
use crate::body::{self, Body};
use crate::{Host, RecordedRequest, TestNet};

pub const PROVIDER_HOST: &str = "api.anthropic.com";

pub struct Provider {
    pub host: Host,
}

impl TestNet {
    /// Starts the provider. A request whose history holds N assistant messages gets `script[N]`,
    /// so a retry gets the same turn and a new conversation starts from the top.
    pub fn provider(&self, script: impl Into<Arc<[Turn]>>) -> Provider {
        let script = script.into();
        Provider {
            host: self.host(PROVIDER_HOST).serve(move |request| answer(request, script.clone())),
        }
    }
}

impl Provider {
    /// The requests for turns of the script, without a harness's side requests.
    pub fn turns(&self) -> Vec<RecordedRequest> {
        let mut requests = self.host.requests();
        requests.retain(|request| {
            request.target.split('?').next() == Some("/v1/messages")
                && !is_side_request(&request.headers)
        });
        requests
    }

    /// The text of each tool result in the latest turn's history, oldest first.
    pub fn tool_results(&self) -> Vec<String> {
        let Some(request) = self.turns().pop().map(|request| request.json()) else {
            return Vec::new();
        };
        items(&request["messages"])
            .flat_map(|message| items(&message["content"]))
            .filter(|block| block["type"] == "tool_result")
            .map(|result| match &result["content"] {
                Value::String(text) => text.clone(),
                blocks => items(blocks).filter_map(|block| block["text"].as_str()).collect(),
            })
            .collect()
    }
}

async fn answer(request: Request<Body>, script: Arc<[Turn]>) -> Response<Body> {
    let (head, body) = request.into_parts();
    let Ok(bytes) = body.collect().await.map(|body| body.to_bytes()) else {
        return invalid("the body broke off");
    };
    let bytes = match body::decode(&head.headers, &bytes) {
        Ok(decoded) => decoded,
        Err(cause) => return invalid(&format!("the body cannot be decompressed: {cause}")),
    };
    let input_tokens = message::tokens_in(bytes.len());
    match (&head.method, head.uri.path()) {
        (&Method::POST, "/v1/messages") => {}
        (&Method::POST, "/v1/messages/count_tokens") => {
            return json_response(&json!({ "input_tokens": input_tokens }));
        }
        _ => return error(StatusCode::NOT_FOUND, "not_found_error", "Not found"),
    }
    let request: Value = match serde_json::from_slice(&bytes) {
        Ok(request) => request,
        Err(cause) => return invalid(&format!("the body is not JSON: {cause}")),
    };
    let (Some(model), Some(history)) = (request["model"].as_str(), request["messages"].as_array())
    else {
        return invalid("model and messages are required");
    };

    let position = history.iter().filter(|message| message["role"] == "assistant").count();
    let turn = match script.get(position) {
        _ if is_side_request(&head.headers) => &Turn::text("OK"),
        Some(turn) => turn,
        None => &Turn::text("The script has ended."),
    };
    let message = Message::new(turn, model, input_tokens);
    if request["stream"] == true {
        event_stream(message.events())
    } else {
        json_response(&message.whole())
    }
}

/// Claude Code labels its titles, classifiers, summaries and sub-agents.
fn is_side_request(headers: &HeaderMap) -> bool {
    headers.get("x-claude-code-request-class").is_some_and(|class| class != "main")
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn event_stream(events: Vec<Value>) -> Response<Body> {
    let (mut sender, body) = body::channel();
    tokio::spawn(async move {
        for event in events {
            let name = event["type"].as_str().expect("an event type");
            if sender.send_data(format!("event: {name}\ndata: {event}\n\n").into()).await.is_err() {
                break;
            }
        }
    });
    typed("text/event-stream; charset=utf-8", body)
}

fn json_response(value: &Value) -> Response<Body> {
    typed("application/json", body::full(value.to_string()))
}

fn typed(content_type: &'static str, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn invalid(message: &str) -> Response<Body> {
    error(StatusCode::BAD_REQUEST, "invalid_request_error", message)
}

fn error(status: StatusCode, kind: &str, message: &str) -> Response<Body> {
    let mut response =
        json_response(&json!({ "type": "error", "error": { "type": kind, "message": message } }));
    *response.status_mut() = status;
    response
}
