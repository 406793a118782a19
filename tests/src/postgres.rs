//! A real PostgreSQL server behind a test host, which records each connection to it.

use std::path::PathBuf;

use nix::sys::signal::Signal;
use tokio::net::UnixStream;

use crate::{Host, Process, TestNet, tools};

pub const POSTGRES_HOST: &str = "db.example.com";

pub struct PostgresServer<'net> {
    net: &'net TestNet,
    pub host: Host,
    folder: PathBuf,
    process: Option<Process>,
}

impl TestNet {
    /// It lets the user `postgres` in with no password.
    pub fn postgres(&self) -> PostgresServer<'_> {
        let folder = self.scratch().join("postgres");
        // PostgreSQL refuses to run as root. In a user namespace with no map, root is `nobody`.
        let unprivileged = |program| {
            let mut command = self.command("unshare");
            command.args(["--user", &tools::postgresql(program), "-D"]).arg(&folder);
            command
        };
        Process::run(unprivileged("initdb").args(["--no-sync", "-U", "postgres"])).assert_exit(0);
        let process =
            Process::spawn(unprivileged("postgres").args(["-F", "-h", "", "-k"]).arg(&folder));
        process.wait_for_stderr("ready to accept connections");
        let socket = folder.join(".s.PGSQL.5432");
        let host = self.host(POSTGRES_HOST).serve_tcp(5432, move |mut client| {
            let server = UnixStream::connect(socket.clone());
            async move { tokio::io::copy_bidirectional(&mut client, &mut server.await?).await }
        });
        PostgresServer { net: self, host, folder, process: Some(process) }
    }
}

impl PostgresServer<'_> {
    /// Runs `sql` without going through the test host, and gives the bare result.
    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        let mut psql = self.net.command(tools::postgresql("psql"));
        let done = Process::run(psql.args(["-AtU", "postgres", "-c", sql, "-h"]).arg(&self.folder));
        done.assert_exit(0);
        done.stdout.trim().to_owned()
    }
}

impl Drop for PostgresServer<'_> {
    /// If it were killed, it would leave its shared memory behind.
    fn drop(&mut self) {
        if let Some(process) = self.process.take() {
            process.signal(Signal::SIGQUIT);
            process.wait();
        }
    }
}
