//! A real valkey-server in the test network, with TLS and a password.

use std::fs;
use std::net::{IpAddr, TcpStream};
use std::process::Command;

use nix::sys::signal::Signal;

use crate::{Host, Process, TestNet, tools, wait_until};

const NAME: &str = "valkey.example.com";
const TLS_PORT: u16 = 6379;
const PLAIN_PORT: u16 = 6380;
const VARIABLE: &str = "VALKEY_PASSWORD";

pub struct ValkeyServer<'net> {
    net: &'net TestNet,
    address: IpAddr,
    process: Option<Process>,
}

impl TestNet {
    pub fn valkey(&self) -> ValkeyServer<'_> {
        let addresses = self.new_addresses(true);
        self.resolver().register(NAME, &addresses);
        let identity = self.ca().issue(&[NAME.to_owned()]);
        let pem = identity.certificate + &identity.key;
        fs::write(self.scratch().join("valkey.pem"), pem).expect("a writable scratch folder");
        let mut server = ValkeyServer { net: self, address: addresses[0], process: None };
        server.start();
        server
    }
}

impl ValkeyServer<'_> {
    pub fn password() -> String {
        ["made", "up", "7431"].join("-")
    }

    /// The `[state]` of a policy.
    pub fn policy() -> String {
        format!(
            "[state]\nvalkey = \"valkeys://{NAME}:{TLS_PORT}\"\npassword_variable = \"{VARIABLE}\"\n"
        )
    }

    /// The product in `net`, with the password that [`Self::policy`] asks for.
    pub fn intutic(net: &TestNet) -> Command {
        let mut intutic = net.intutic();
        intutic.env(VARIABLE, Self::password());
        intutic
    }

    /// For a client in the test's own process.
    pub fn plain_url(&self) -> String {
        format!("valkey://:{}@{}:{PLAIN_PORT}", Self::password(), self.address)
    }

    /// It keeps what it held, unless it has been told to [`Self::forget`].
    pub fn start(&mut self) {
        let settings = format!(
            "--bind {} --port {PLAIN_PORT} --tls-port {TLS_PORT} --requirepass {} --dir {} \
             --tls-cert-file valkey.pem --tls-key-file valkey.pem --tls-auth-clients no \
             --appendonly yes --appendfsync no",
            self.address,
            Self::password(),
            self.net.scratch().display(),
        );
        let process = Process::spawn(self.net.command(tools::valkey()).args(settings.split(' ')));
        process.wait_for_stdout("Ready to accept connections tls");
        self.process = Some(process);
    }

    /// As a crash would.
    pub fn stop(&mut self) {
        self.process = None;
        wait_until("Valkey to be gone", || TcpStream::connect((self.address, PLAIN_PORT)).is_err());
    }

    pub fn forget(&self) {
        fs::remove_dir_all(self.net.scratch().join("appendonlydir")).expect("its files");
    }

    pub fn signal(&self, signal: Signal) {
        self.process.as_ref().expect("a running server").signal(signal);
    }

    /// Lets `other`, which is another machine, reach it under the same name and trust it.
    pub fn link(&self, other: &TestNet) -> Host {
        let roots = [other, self.net].map(|net| net.ca().pem()).concat();
        fs::write(other.ca_file(), roots).expect("a writable scratch folder");
        let (ours, address) = (self.net.runtime.handle().clone(), self.address);
        other.host(NAME).serve_tcp(TLS_PORT, move |mut client| {
            ours.spawn(async move {
                let mut server = tokio::net::TcpStream::connect((address, TLS_PORT)).await?;
                client.set_nodelay(true).and(server.set_nodelay(true))?;
                tokio::io::copy_bidirectional(&mut client, &mut server).await
            })
        })
    }
}
