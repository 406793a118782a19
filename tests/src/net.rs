//! The test network itself: its thread, addresses, name service and folders.

use std::fs::{self, Permissions};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU8, Ordering};
use std::{panic, thread};

use anyhow::{Context, Result};
use tempfile::TempDir;
use tokio::runtime::{self, Runtime};

use crate::namespace::{self, Etc};
use crate::{Ca, Resolver, netlink};

const RESOLVER_ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 53);

/// A network with loopback only, its own `/etc` and `/run`, and a fresh workspace and home.
pub struct TestNet {
    /// First, so that the servers stop before their folder goes.
    pub(crate) runtime: Runtime,
    etc: Etc,
    ca: Ca,
    resolver: Resolver,
    hosts: AtomicU8,
    scratch: TempDir,
}

impl TestNet {
    /// Runs `test` on a new thread inside a new network. Every thread and process that it starts
    /// is inside too; `/proc/thread-self` describes the network, and `/proc/self` does not.
    pub fn run<T: Send>(test: impl FnOnce(&TestNet) -> T + Send) -> T {
        let inside = || match Self::enter() {
            Ok(net) => test(&net),
            Err(error) => panic!("cannot set up the test network: {error:#}"),
        };
        let name = thread::current().name().unwrap_or("test network").to_owned();
        thread::scope(|scope| {
            let thread = thread::Builder::new().name(name).spawn_scoped(scope, inside);
            thread.expect("a thread").join().unwrap_or_else(|cause| panic::resume_unwind(cause))
        })
    }

    fn enter() -> Result<Self> {
        let etc = namespace::enter()?;
        netlink::add_address(RESOLVER_ADDRESS.into()).context("cannot add an address")?;
        let runtime =
            runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let resolver = Resolver::start(&runtime, RESOLVER_ADDRESS.into());
        let scratch = tempfile::Builder::new().prefix("intutic-test-").tempdir()?;
        // Some tests act as an ordinary user.
        fs::set_permissions(&scratch, Permissions::from_mode(0o755))?;
        let ca = Ca::new("intutic test CA");
        let net = Self { runtime, etc, ca, resolver, hosts: AtomicU8::new(0), scratch };

        fs::create_dir(net.workspace())?;
        fs::create_dir(net.home())?;
        fs::write(net.ca_file(), net.ca.pem())?;
        // sudo looks up the machine's own name.
        let machine = nix::unistd::gethostname()?;
        let hosts = format!("127.0.0.1 localhost {}\n::1 localhost\n", machine.display());
        net.write_etc("hosts", &hosts, 0o644);
        net.write_etc("resolv.conf", &format!("nameserver {RESOLVER_ADDRESS}\nsearch .\n"), 0o644);
        let sources = "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n";
        net.write_etc("nsswitch.conf", sources, 0o644);
        Ok(net)
    }

    /// Replaces a file in this network's `/etc`. The machine's is never touched.
    pub fn write_etc(&self, name: &str, contents: &str, mode: u32) {
        self.write_etc_bytes(name, contents.as_bytes(), mode);
    }

    pub fn write_etc_bytes(&self, name: &str, contents: &[u8], mode: u32) {
        if let Err(error) = self.etc.write(name, contents, mode) {
            panic!("cannot write {name} in /etc: {error:#}");
        }
    }

    /// Writes a file in the workspace, with any folders above it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.workspace().join(name);
        fs::create_dir_all(path.parent().expect("a folder"))
            .and_then(|()| fs::write(&path, contents))
            .unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
        path
    }

    /// The authority behind the test hosts' certificates.
    pub fn ca(&self) -> &Ca {
        &self.ca
    }

    pub fn resolver(&self) -> &Resolver {
        &self.resolver
    }

    /// A temporary folder around all those below. The sandbox does not see the rest of it.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Where commands start.
    pub fn workspace(&self) -> PathBuf {
        self.scratch().join("workspace")
    }

    /// `HOME`.
    pub fn home(&self) -> PathBuf {
        self.scratch().join("home")
    }

    /// `INTUTIC_HOME`, which the product makes on first use.
    pub fn state(&self) -> PathBuf {
        self.home().join(".intutic")
    }

    /// `SSL_CERT_FILE`: the certificate of [`Self::ca`].
    pub fn ca_file(&self) -> PathBuf {
        self.scratch().join("test-ca.pem")
    }

    /// Addresses for one more host, IPv4 first. Documentation ranges count as public.
    pub(crate) fn new_addresses(&self, private: bool) -> Vec<IpAddr> {
        let number = self.hosts.fetch_add(1, Ordering::Relaxed) + 1;
        assert!(number < u8::MAX, "the test network is out of addresses");
        if private {
            return vec![Ipv4Addr::new(127, 77, 0, number).into()];
        }
        let addresses = vec![
            Ipv4Addr::new(198, 51, 100, number).into(),
            Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, number.into()).into(),
        ];
        for &address in &addresses {
            netlink::add_address(address)
                .unwrap_or_else(|error| panic!("cannot add {address} to loopback: {error}"));
        }
        addresses
    }
}
