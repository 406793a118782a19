//! A git server over HTTPS, which is git's own `http-backend`.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use http::{Request, Response};
use http_body_util::BodyExt;

use crate::body::{self, Body};
use crate::{Host, HostBuilder, Process, TestNet, tools};

impl HostBuilder<'_> {
    /// Serves the bare repositories in the folder `root`, and lets anyone push.
    pub fn serve_git(self, root: PathBuf) -> Host {
        self.serve(move |request| http_backend(request, root.clone()))
    }
}

/// Serves a new `repository` from `git.example.com`, and makes the workspace a repository too.
pub fn host(net: &TestNet, repository: &Path) -> Host {
    let script = "git init -q --bare \"$0\" && git init -q && git config user.name Test \
        && git config user.email test@example.com";
    Process::run(net.command("sh").args(["-c", script]).arg(repository)).assert_exit(0);
    net.host("git.example.com").serve_git(repository.parent().expect("a folder").to_owned())
}

/// Git is given whatever arrived, also of a request that was broken off, as a real server's is.
pub(crate) async fn http_backend(request: Request<Body>, root: PathBuf) -> Response<Body> {
    let (head, mut input) = request.into_parts();
    let spool = tempfile::NamedTempFile::new_in(&root).expect("a writable folder");
    while let Some(Ok(frame)) = input.frame().await {
        let data = frame.into_data().unwrap_or_default();
        spool.as_file().write_all(&data).expect("room for a request");
    }
    let mut backend = Command::new(tools::git());
    backend.arg("http-backend").stdin(File::open(&spool).expect("the request")).env_clear();
    backend.env("GIT_PROJECT_ROOT", fs::canonicalize(root).expect("a folder")).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "test"),
        ("REQUEST_METHOD", head.method.as_str()),
        ("PATH_INFO", head.uri.path()),
        ("QUERY_STRING", head.uri.query().unwrap_or_default()),
    ]);
    for (variable, header) in [
        ("CONTENT_TYPE", "content-type"),
        ("HTTP_CONTENT_ENCODING", "content-encoding"),
        ("GIT_PROTOCOL", "git-protocol"),
    ] {
        let value = head.headers.get(header).and_then(|value| value.to_str().ok());
        backend.envs(value.map(|value| (variable, value)));
    }
    let output = backend.output().expect("git").stdout;
    let gap = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").expect("a CGI response");
    let fields = str::from_utf8(&output[..gap]).expect("ASCII").lines();
    let response = fields.filter_map(|line| line.split_once(": ")).fold(
        Response::builder(),
        |response, field| match field {
            ("Status", status) => response.status(&status[..3]),
            (name, value) => response.header(name, value),
        },
    );
    response.body(body::full(output[gap + 4..].to_vec())).expect("a valid response")
}
