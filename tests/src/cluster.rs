//! As much of a Kubernetes API server as `kubectl apply` and `kubectl delete` need.

use http::{Method, Request, Response};
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::body::{self, Body};
use crate::{Host, TestNet};

pub const CLUSTER_HOST: &str = "kube.example.com";

pub struct Cluster {
    pub host: Host,
}

impl TestNet {
    /// Also writes kubectl's settings for it, as `kubeconfig` in the workspace.
    pub fn cluster(&self) -> Cluster {
        let settings = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "own",
            "clusters": [{"name": "own", "cluster": {"server": format!("https://{CLUSTER_HOST}")}}],
            "users": [{"name": "own", "user": {"token": "none"}}],
            "contexts": [{"name": "own", "context": {"cluster": "own", "user": "own"}}],
        });
        self.write("kubeconfig", settings.to_string());
        Cluster { host: self.host(CLUSTER_HOST).serve(answer) }
    }
}

impl Cluster {
    /// Each request so far that changes something, as its method and path.
    pub fn changes(&self) -> Vec<String> {
        let changes = self.host.requests().into_iter().filter(|own| own.method != Method::GET);
        let path = |target: &str| target.split('?').next().unwrap_or_default().to_owned();
        changes.map(|own| format!("{} {}", own.method, path(&own.target))).collect()
    }
}

/// It stores nothing, so each apply creates its object again.
async fn answer(request: Request<Body>) -> Response<Body> {
    let (head, sent) = request.into_parts();
    let sent = sent.collect().await.map(|own| own.to_bytes()).unwrap_or_default();
    let (code, reply) = match (head.method, head.uri.path()) {
        (Method::GET, "/api") => (200, json!({"kind": "APIVersions", "versions": ["v1"]})),
        (Method::GET, "/apis") => (200, json!({"kind": "APIGroupList", "groups": []})),
        (Method::GET, "/api/v1") => (200, resources()),
        (Method::POST, _) => (201, serde_json::from_slice(&sent).unwrap_or_default()),
        (Method::DELETE, _) => {
            (200, json!({"apiVersion": "v1", "kind": "Status", "status": "Success"}))
        }
        _ => (
            404,
            json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404}),
        ),
    };
    let response = Response::builder().status(code).header("content-type", "application/json");
    response.body(body::full(reply.to_string())).expect("a valid response")
}

fn resources() -> Value {
    let verbs = ["create", "delete", "get", "list", "patch"];
    json!({"kind": "APIResourceList", "groupVersion": "v1", "resources": [
        {"name": "configmaps", "kind": "ConfigMap", "namespaced": true, "verbs": verbs},
        {"name": "namespaces", "kind": "Namespace", "shortNames": ["ns"], "verbs": verbs},
    ]})
}
