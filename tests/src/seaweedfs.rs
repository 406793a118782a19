//! A real S3 server in the test network: SeaweedFS, with TLS and three keys of different rights.

use std::fs;
use std::net::{IpAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::json;
use tempfile::NamedTempFile;

use crate::{Process, TestNet, tools, wait_until};

pub const S3_HOST: &str = "s3.example.com";
const BUCKET: &str = "evidence";
const PREFIX: &str = "agents/";

/// SeaweedFS names its Unix sockets in `/tmp` after its ports, so each server gets its own `/tmp`.
/// The program is opened first, since it may lie there too.
const WITH_OWN_TMP: &str =
    r#"exec 3<"$0" && mount --bind . /tmp && cd /tmp && exec /proc/self/fd/3 "$@""#;

/// Variables for the product, as `Command::envs` takes them.
type Key = [(&'static str, String); 2];

pub struct S3Server<'net> {
    net: &'net TestNet,
    address: IpAddr,
    /// The S3 front end. Only it is stopped, since restarted storage takes no writes for 15 s.
    process: Option<Process>,
    storage: Option<Process>,
}

impl TestNet {
    pub fn seaweedfs(&self) -> S3Server<'_> {
        let addresses = self.new_addresses(true);
        self.resolver().register(S3_HOST, &addresses);
        let mut server =
            S3Server { net: self, address: addresses[0], process: None, storage: None };
        let identity = |[(_, id), (_, secret)]: Key, actions: &[&str]| {
            let credentials = json!([{"accessKey": id, "secretKey": secret}]);
            json!({"name": id, "credentials": credentials, "actions": actions})
        };
        let identities = json!({"identities": [
            identity(S3Server::admin(), &["Admin", "Read", "List", "Write"]),
            identity(S3Server::reader(), &["Read", "List"]),
            identity(S3Server::writer(), &["Write"]),
        ]});
        let (folder, tls) = (server.folder(), self.ca().issue(&[S3_HOST.to_owned()]));
        fs::create_dir_all(folder.join("data"))
            .and_then(|()| fs::write(folder.join("s3.json"), identities.to_string()))
            .and_then(|()| fs::write(folder.join("tls.crt"), tls.certificate))
            .and_then(|()| fs::write(folder.join("tls.key"), tls.key))
            .expect("a writable scratch folder");
        let storage = server.weed(&format!(
            "server -dir=data -ip={0} -ip.bind={0} -master.telemetry=false -master.peers=none \
             -master.volumeSizeLimitMB=1024 -volume.max=100 -volume.minFreeSpace=0 -filer",
            server.address
        ));
        wait_until("the filer", || TcpStream::connect((server.address, 18888)).is_ok());
        server.storage = Some(storage);
        server.start();
        server
    }
}

impl S3Server<'_> {
    /// It can add objects, but neither read nor list them.
    pub fn writer() -> Key {
        key("writer")
    }

    pub fn reader() -> Key {
        key("reader")
    }

    pub fn admin() -> Key {
        key("admin")
    }

    /// The address for `[audit] upload` and `--from`.
    pub fn location(&self) -> String {
        format!("s3://{BUCKET}/{PREFIX}?endpoint=https://{S3_HOST}")
    }

    /// The `[audit]` of a policy.
    pub fn policy(&self) -> String {
        format!("[audit]\nupload = \"{}\"\n", self.location())
    }

    /// It keeps what it held.
    pub fn start(&mut self) {
        let process = self.weed(&format!(
            "s3 -filer={0}:8888 -ip.bind={0} -config=s3.json -port.iceberg=0 -port.https=443 \
             -cert.file=tls.crt -key.file=tls.key",
            self.address
        ));
        process.wait_for_stderr("at https port");
        self.process = Some(process);
        wait_until("the bucket", || matches!(self.request("PUT", "", b"").0, 200 | 409));
        wait_until("a volume to write to", || self.request("PUT", "/ready", b"yes").0 == 200);
    }

    /// As a crash would.
    pub fn stop(&mut self) {
        self.process = None;
        wait_until("SeaweedFS to be gone", || TcpStream::connect((self.address, 443)).is_err());
    }

    /// With `SIGSTOP`, it accepts connections and never answers.
    pub fn signal(&self, signal: Signal) {
        self.process.as_ref().expect("a running server").signal(signal);
    }

    /// The names of the store's first thousand objects, in order.
    pub fn names(&self) -> Vec<String> {
        let query = format!("?list-type=2&prefix={}", PREFIX.replace('/', "%2F"));
        let listing = String::from_utf8(self.expect(200, "GET", &query, b"")).expect("XML");
        let name = |rest: &str| Some(rest.split_once('<')?.0.strip_prefix(PREFIX)?.to_owned());
        listing.split("<Key>").skip(1).filter_map(name).filter(|name| !name.is_empty()).collect()
    }

    pub fn get(&self, name: &str) -> Vec<u8> {
        self.expect(200, "GET", &format!("/{PREFIX}{name}"), b"")
    }

    /// Adds or replaces an object.
    pub fn put(&self, name: &str, bytes: impl AsRef<[u8]>) {
        self.expect(200, "PUT", &format!("/{PREFIX}{name}"), bytes.as_ref());
    }

    /// Adds each file of `folder` under its own name.
    pub fn put_all(&self, folder: &Path) {
        let files = fs::read_dir(folder).expect("a folder").map(|own| own.expect("a file").path());
        let url = format!("https://{S3_HOST}/{BUCKET}/{PREFIX}");
        for files in Vec::from_iter(files).chunks(1000) {
            let mut curl = self.curl();
            curl.args(["--fail", "--parallel", "--parallel-max", "8"]);
            files.iter().for_each(|file| _ = curl.arg("--upload-file").arg(file).arg(&url));
            let done = Process::run(&mut curl);
            assert!(done.stdout == "200".repeat(files.len()), "{done}");
        }
    }

    pub fn delete(&self, name: &str) {
        self.expect(204, "DELETE", &format!("/{PREFIX}{name}"), b"");
    }

    fn weed(&self, settings: &str) -> Process {
        let mut weed = self.net.command(tools::system("unshare", "util-linux"));
        weed.current_dir(self.folder()).env("HOME", "/tmp").env("PWD", self.folder());
        weed.args(["--mount", "sh", "-c", WITH_OWN_TMP, &tools::seaweedfs()]);
        Process::spawn(weed.args(settings.split(' ')))
    }

    fn folder(&self) -> PathBuf {
        self.net.scratch().join("seaweedfs")
    }

    fn expect(&self, expected: u16, method: &str, target: &str, body: &[u8]) -> Vec<u8> {
        let (status, answer) = self.request(method, target, body);
        assert_eq!(status, expected, "{method} {target}: {}", String::from_utf8_lossy(&answer));
        answer
    }

    /// Curl signs the request, so a test does not depend on the product's client.
    fn curl(&self) -> Command {
        let [(_, id), (_, secret)] = Self::admin();
        let mut curl = self.net.command(tools::curl());
        // A new SeaweedFS answers 500 to some writes, which S3's clients are meant to repeat.
        curl.args(["--silent", "--retry", "3", "--write-out", "%{http_code}"])
            .args(["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &format!("{id}:{secret}")])
            .args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--cacert"])
            .arg(self.net.ca_file());
        curl
    }

    fn request(&self, method: &str, target: &str, body: &[u8]) -> (u16, Vec<u8>) {
        let [sent, answer] = [(); 2].map(|()| NamedTempFile::new().expect("a temporary file"));
        fs::write(&sent, body).expect("a writable temporary file");
        let mut curl = self.curl();
        curl.args(["--request", method])
            .arg("--output")
            .arg(answer.path())
            .arg(format!("https://{S3_HOST}/{BUCKET}{target}"));
        if !body.is_empty() {
            curl.arg("--upload-file").arg(sent.path());
        }
        let status = Process::run(&mut curl).stdout.parse().expect("an HTTP status");
        (status, fs::read(answer).expect("a readable temporary file"))
    }
}

fn key(holder: &str) -> Key {
    let secret = ["Qm7x", holder, "4Tz9", "Lk2w", "Vb8n"].concat();
    [("INTUTIC_S3_ACCESS_KEY_ID", holder.to_owned()), ("INTUTIC_S3_SECRET_ACCESS_KEY", secret)]
}
