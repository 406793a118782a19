//! The proxy as a library: in this process, with no capabilities, no sandbox and no eBPF.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use caps::CapSet;
use intutic_dlp::{Credentials, Scanner, Vault};
use intutic_egress::Egress;
use intutic_evidence::event::Process;
use intutic_host::{Host, HostParts, Journal};
use intutic_policy::{Engine, Policy};
use intutic_proxy::tls::{self, Authority};
use intutic_proxy::{
    Chain, Inlets, InnerSockets, Limits, Opened, Parts, Pipeline, PipelineParts, Running, Witness,
};
use intutic_tests::{Biller, TestNet, fake};

/// Stands in for the kernel, and says where the next connection was meant to go.
#[derive(Default)]
struct NextDestination(Mutex<Option<SocketAddr>>);

impl Witness for NextDestination {
    fn claim(&self, _: (SocketAddr, SocketAddr), _: &dyn Fn() -> bool) -> Option<Opened> {
        let destination = self.0.lock().unwrap().take()?;
        Some(Opened { flow: 1, process: Process::default(), image: None, destination })
    }

    fn dns_sender(&self, _: SocketAddr) -> Option<Process> {
        None
    }

    fn is_settled(&self) -> bool {
        true
    }
}

impl InnerSockets for NextDestination {
    fn open(&self, _: bool) -> io::Result<OwnedFd> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

fn start(allowed: &str, log: File, listener: TcpListener, kernel: Arc<NextDestination>) -> Running {
    let (scanner, model) = (Arc::new(Scanner::new()), intutic_wire::Limits::default());
    let journal = Arc::new(Journal::new(log, Vec::new()).unwrap().0);
    let engine = Engine::new(scanner.clone(), Policy::default(), None, model);
    let idle = Duration::from_secs(60);
    let limits = Limits { model, connections: 8, idle, in_flight_bytes: 1 << 20 };
    let pipeline = Pipeline::new(PipelineParts {
        host: Arc::new(Host::new(engine, HostParts::default())),
        journal: journal.clone(),
        tracer: None,
        scanner: scanner.clone(),
        credentials: Credentials::new([]),
        vault: Vault::new([], b"salt").unwrap(),
        aws: Default::default(),
        git: Default::default(),
        limits,
        repository_of: |_| None,
        questions: Default::default(),
        trim_heap: || {},
    })
    .unwrap();
    let parts = Parts {
        egress: Arc::new(Egress::new(vec![allowed.parse().unwrap()], false)),
        chain: Chain::direct(),
        published: Vec::new(),
        ssh_agent: None,
        authority: Authority::new("test").unwrap(),
        upstream_tls: tls::upstream_config().unwrap(),
        pipeline,
        journal,
        scanner,
        limits,
    };
    let dns = UdpSocket::bind("127.0.0.1:0").unwrap();
    let inlets =
        Inlets { listener, dns, witness: kernel.clone(), sockets: kernel, ssh_agent: None };
    intutic_proxy::start(parts, inlets).unwrap()
}

#[test]
fn with_no_capabilities_it_redacts_denies_and_serves_only_what_was_witnessed() {
    TestNet::run(|net| {
        let (biller, other) = (net.biller(), net.host("other.example.com").start());
        // Capabilities belong to a thread, and the proxy's threads inherit this one's.
        for set in [CapSet::Effective, CapSet::Permitted] {
            caps::clear(None, set).unwrap();
        }
        let (log, kernel) = (net.scratch().join("events.jsonl"), Arc::<NextDestination>::default());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, allowed) = (listener.local_addr().unwrap(), biller.host.ipv4());
        let proxy =
            start(&allowed.to_string(), File::create(&log).unwrap(), listener, kernel.clone());

        let (key, mut request) = (fake::aws_access_key(), Biller::request(1));
        request["messages"][0]["content"] = format!("The key is {key}.").into();
        let body = request.to_string();
        let post = |host, is_witnessed: bool| {
            *kernel.0.lock().unwrap() = is_witnessed.then_some(SocketAddr::new(host, 80));
            let message = format!(
                "POST /v1/messages HTTP/1.1\r\nhost: {host}\r\nconnection: close\r\n\
                 content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
            let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), String::new());
            stream.write_all(message.as_bytes()).unwrap();
            // A refused connection is reset.
            let _ = stream.read_to_string(&mut response);
            response
        };
        let (served, denied) = (post(allowed, true), post(other.ipv4(), true));
        assert!(served.starts_with("HTTP/1.1 200") && served.contains("Done."), "{served}");
        assert!(denied.starts_with("HTTP/1.1 403") && denied.contains("egress_denied"), "{denied}");
        assert_eq!(post(allowed, false), "");
        proxy.drain();

        let [arrived] = &biller.host.requests()[..] else { panic!("not just one request") };
        let arrived = String::from_utf8_lossy(&arrived.body);
        assert!(arrived.contains("The key is ") && !arrived.contains(&key), "{arrived}");
        assert!(other.trace().is_empty());
        let log = fs::read_to_string(log).unwrap();
        assert!(log.contains(r#""type":"llm""#) && log.contains("no record from the kernel"));
    });
}
