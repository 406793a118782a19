//! A GitHub with two private repositories, for the real git, git-lfs and `gh`.
//!
//! Every request needs the token of [`fake::github_token`]. Under the name `github.com` the API is
//! on `api.github.com`, and under any other it is where GitHub Enterprise Server has it.

mod graphql;

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use serde_json::{Value, json};

use crate::body::{self, Body};
use crate::{Host, RecordedRequest, TestNet, fake, git, tools};

/// The media type of a file's own bytes.
const RAW: &str = "application/vnd.github.raw+json";
pub const FORGE_HOST: &str = "github.example.com";
/// The workspace's `origin`, and another repository of the same user.
pub const REPOSITORIES: [&str; 2] = ["team/app", "team/other"];
const USER: &str = "tester";

pub struct Forge<'net> {
    net: &'net TestNet,
    hosts: Vec<Host>,
    state: Arc<State>,
}

struct State {
    name: String,
    /// The folder of the bare repositories.
    root: PathBuf,
    pull_requests: Mutex<Vec<Value>>,
}

impl TestNet {
    /// Starts a forge, and makes the workspace a clone of its `team/app`, with one commit on
    /// `main`. The user has a name in git, and is not logged in.
    pub fn forge(&self, name: &str) -> Forge<'_> {
        let root = self.scratch().join("forge");
        let state =
            Arc::new(State { name: name.to_owned(), root, pull_requests: Mutex::default() });
        let names = [name].into_iter().chain((name == "github.com").then_some("api.github.com"));
        let serve = |name| {
            let state = state.clone();
            self.host(name).serve(move |request| state.clone().answer(request))
        };
        tools::git();
        let [app, other] = REPOSITORIES;
        self.on_host(&format!(
            "git config --global user.name Tester; git config --global user.email tester@example.com
            git init -qb main; printf '/lines\\n/shell\\n' >.gitignore; echo '# App' >README.md
            git add -A; git commit -qm 'Start the app'
            git clone -q --bare . ../forge/{app}.git; git clone -q --bare . ../forge/{other}.git
            git remote add origin ../forge/{app}.git; git fetch -q; git remote set-head origin main
            git branch -qu origin/main; git remote set-url origin https://{name}/{app}.git"
        ));
        Forge { net: self, hosts: names.map(serve).collect(), state }
    }
}

impl Forge<'_> {
    /// Leaves the home folder as `credential.helper = store` does after a first push.
    pub fn log_in_with_store(&self) {
        let (token, name) = (fake::github_token(), &self.state.name);
        self.net.write("../home/.git-credentials", format!("https://{USER}:{token}@{name}\n"));
        self.net.on_host("git config --global credential.helper store");
    }

    /// Leaves it as `gh auth login` does on a machine with no keyring.
    pub fn log_in_with_gh(&self) {
        let (token, name) = (fake::github_token(), &self.state.name);
        let hosts = format!(
            "{name}:\n    users:\n        {USER}:\n            oauth_token: {token}\n    \
             git_protocol: https\n    user: {USER}\n    oauth_token: {token}\n"
        );
        self.net.write("../home/.config/gh/hosts.yml", hosts);
        self.net.write("../home/.config/gh/config.yml", "version: \"1\"\n");
        self.net.on_host(&format!("{} auth setup-git --hostname {name}", tools::gh()));
    }

    /// The folder of one of [`REPOSITORIES`].
    pub fn folder(&self, repository: &str) -> PathBuf {
        self.state.root.join(format!("{repository}.git"))
    }

    /// The commit that a branch of `team/app` is at, if the branch exists.
    pub fn tip(&self, branch: &str) -> Option<String> {
        let folder = self.folder(REPOSITORIES[0]).display().to_string();
        let found = self.net.direct(&["git", "-C", &folder, "rev-parse", "-q", "--verify", branch]);
        found.status.success().then(|| found.stdout.trim().to_owned())
    }

    /// Each has the members of GraphQL's `PullRequest`, such as `title`, `headRefName` and `state`.
    pub fn pull_requests(&self) -> Vec<Value> {
        self.state.pull_requests.lock().expect("no panic").clone()
    }

    /// The content of a Git LFS file, if it has been uploaded.
    pub fn lfs_content(&self, oid: &str) -> Option<Vec<u8>> {
        fs::read(self.state.root.join(oid)).ok()
    }

    pub fn requests(&self) -> Vec<RecordedRequest> {
        self.hosts.iter().flat_map(Host::requests).collect()
    }
}

impl State {
    async fn answer(self: Arc<Self>, mut request: Request<Body>) -> Response<Body> {
        let Some(login) = login(request.headers()) else {
            let mut refusal = reply(401, &json!({"message": "Bad credentials"}));
            let challenge = "Basic realm=\"GitHub\"".parse().expect("a header");
            refusal.headers_mut().insert("www-authenticate", challenge);
            return refusal;
        };
        let path = request.uri().path().to_owned();
        let is_git = ["/info/refs", "-pack"].iter().any(|end| path.ends_with(end));
        if is_git {
            return git::http_backend(request, self.root.clone()).await;
        }
        let sent = request.body_mut().collect().await.map(|own| own.to_bytes()).unwrap_or_default();
        let json: Value = serde_json::from_slice(&sent).unwrap_or_default();
        let is_raw = request.headers().get("accept").is_some_and(|own| own == RAW);
        let in_api = path.trim_start_matches("/api/v3").trim_start_matches("/api");
        match (request.method().as_str(), &Vec::from_iter(in_api.split('/').skip(1))[..]) {
            ("POST", ["graphql"]) => reply(200, &self.graphql(&json)),
            ("GET", [] | [""] | ["user"]) => reply(200, &json!({"login": USER})),
            ("GET", ["meta"]) => reply(200, &json!({"installed_version": "3.17.0"})),
            // Some servers quote a request in their errors.
            ("GET", ["repos", _, _, "echo"]) => reply(400, &json!({"message": login})),
            // GitHub's link to a next page has the repository's number in place of its name.
            ("GET", ["repos", _, _, "tags"]) if request.uri().query() != Some("page=2") => {
                let host = request.headers().get("host").and_then(|own| own.to_str().ok());
                let host = host.or(request.uri().host()).unwrap_or_default();
                let root = path.split("/repos/").next().unwrap_or_default();
                let link =
                    format!("<https://{host}{root}/repositories/7/tags?page=2>; rel=\"next\"");
                let mut page = reply(200, &json!([{"name": "v2"}]));
                page.headers_mut().insert("link", link.parse().expect("a header"));
                page
            }
            ("GET", ["repos", _, _, "tags"] | ["repositories", "7", "tags"]) => {
                reply(200, &json!([{"name": "v1"}]))
            }
            ("GET", ["repos", _, _, "contents", "sample.json"]) if is_raw => {
                let mut file = reply(200, &json!({"temp_clone_token": "a sample"}));
                file.headers_mut().insert("content-type", RAW.parse().expect("a header"));
                file
            }
            (_, ["repos", owner, name, ..]) => {
                let name = format!("{owner}/{name}");
                reply(200, &json!({"full_name": name, "temp_clone_token": "A".repeat(8)}))
            }
            ("POST", [.., "lfs", "objects", "batch"]) => reply(200, &self.lfs_batch(&path, &json)),
            ("PUT", [.., "lfs", "objects", oid]) => {
                fs::write(self.root.join(oid), sent).expect("a writable folder");
                reply(200, &json!({}))
            }
            ("GET", [.., "lfs", "objects", oid]) => match self.root.join(oid) {
                file if file.exists() => Response::new(body::full(fs::read(file).expect("a file"))),
                _ => reply(404, &json!({"message": "Object does not exist"})),
            },
            _ => reply(404, &json!({"message": "Not Found"})),
        }
    }

    fn lfs_batch(&self, path: &str, batch: &Value) -> Value {
        let operation = batch["operation"].as_str().unwrap_or_default();
        let objects = batch["objects"].as_array().into_iter().flatten().map(|object| {
            let path = path.replace("batch", object["oid"].as_str().unwrap_or_default());
            let actions = json!({operation: {"href": format!("https://{}{path}", self.name)}});
            json!({"oid": object["oid"], "size": object["size"], "actions": actions})
        });
        json!({"objects": Vec::from_iter(objects)})
    }
}

/// The `authorization` header, if it has the user's token.
fn login(headers: &HeaderMap) -> Option<String> {
    let header = headers.get("authorization")?.to_str().ok()?;
    let token = match header.split_once(' ')? {
        ("Basic", pair) => {
            let pair = String::from_utf8(BASE64_STANDARD.decode(pair).ok()?).ok()?;
            pair.split_once(':')?.1.to_owned()
        }
        (_, token) => token.to_owned(),
    };
    (token == fake::github_token()).then(|| header.to_owned())
}

fn reply(status: u16, json: &Value) -> Response<Body> {
    let response = Response::builder().status(status).header("content-type", "application/json");
    response.body(body::full(json.to_string())).expect("a valid response")
}
