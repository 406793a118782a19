//! Real clients that look at what DNS tells them.

use intutic_tests::{TestNet, tools};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// Runs a script, which finds the folder of the clients' packages in `modules`.
fn node(net: &TestNet, name: &str, script: &str) -> String {
    net.write(name, format!("const modules = {:?};\n{script}", tools::node_clients()));
    format!("{} {name}", tools::node())
}

#[test]
fn guards_against_private_addresses_accept_the_made_up_ones() {
    TestNet::run(|net| {
        let host = net.host("a.example.com").start();
        // As an agent's fetch tool does, it checks every address and then connects to one of them.
        net.write(
            "guard.py",
            r#"
import ipaddress, socket, ssl
for name in [f"h{n}.example.com" for n in range(200)] + ["a.example.com"]:
    found = [own[4][0] for own in socket.getaddrinfo(name, 443, type=socket.SOCK_STREAM)]
    for ip in map(ipaddress.ip_address, found):
        assert ip.is_global and not (ip.is_private or ip.is_reserved or ip.is_multicast), ip
for ip in found:
    plain = socket.create_connection((ip, 443))
    with ssl.create_default_context().wrap_socket(plain, server_hostname=name) as tls:
        tls.sendall(b"GET / HTTP/1.1\r\nHost: a.example.com\r\nConnection: close\r\n\r\n")
        print(ipaddress.ip_address(ip).version, tls.makefile().read().split()[1])
"#,
        );
        let script = r#"
const { RequestFilteringHttpsAgent } = require(`${modules}/request-filtering-agent`);
(async () => {
  for (const family of [4, 6]) {
    const { address } = await require("dns").promises.lookup("a.example.com", { family });
    const options = { family, agent: new RequestFilteringHttpsAgent() };
    const reply = await new Promise(done => require("https").get("https://a.example.com/", options, done));
    console.log(require(`${modules}/ipaddr.js`).process(address).range(), reply.resume().statusCode);
  }
})();"#;
        let lines = [
            format!("{} guard.py", tools::python()),
            format!("{} guard.py", tools::strict_python()),
            node(net, "guard.cjs", script),
        ];
        let installed = std::env::var("INTUTIC_TOOLS").unwrap();
        let flags = ["--allow", "a.example.com", "--read", &installed];
        let (_, results) = net.sandbox_lines(&flags, "inspected", &lines);

        for python in &results[..2] {
            assert_eq!(python.stdout, "4 200\n6 200\n", "{python}");
        }
        assert_eq!(results[2].stdout, "unicast 200\nunicast 200\n", "{}", results[2]);
        assert_eq!(host.requests().len(), 6);
        assert!(net.resolver().queries().iter().all(|query| query.name == "a.example.com"));
    });
}

/// Answers every command as a MongoDB router answers `hello`.
async fn serve_mongodb(mut stream: impl AsyncRead + AsyncWrite + Unpin) -> std::io::Result<()> {
    const QUERY: u32 = 2004;
    const REPLY: u32 = 1;
    const MESSAGE: u32 = 2013;
    let fields = b"\x10ok\0\x01\0\0\0\x08ismaster\0\x01\x02msg\0\x09\0\0\0isdbgrid\0\
        \x10minWireVersion\0\0\0\0\0\x10maxWireVersion\0\x15\0\0\0\0";
    let document = [&(fields.len() as u32 + 4).to_le_bytes()[..], fields].concat();
    loop {
        let length = stream.read_u32_le().await?;
        let id = stream.read_u32_le().await?;
        stream.read_u32_le().await?;
        let (kind, before): (_, &[u8]) = match stream.read_u32_le().await? {
            QUERY => (REPLY, b"\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x01\0\0\0"),
            MESSAGE => (MESSAGE, &[0; 5]),
            other => panic!("{other} is not an operation of MongoDB's"),
        };
        stream.read_exact(&mut vec![0; length as usize - 16]).await?;
        let length = (16 + before.len() + document.len()) as u32;
        let head = [length, 0, id, kind].map(u32::to_le_bytes);
        stream.write_all(&[head.as_flattened(), before, &document].concat()).await?;
        stream.flush().await?;
    }
}

#[test]
fn the_mongodb_driver_finds_its_servers_by_srv_and_txt() {
    TestNet::run(|net| {
        let _server = net.host("one.db.example.com").serve_tls(27017, serve_mongodb);
        let cluster = "cluster.db.example.com";
        net.resolver().add_service(
            &format!("_mongodb._tcp.{cluster}"),
            "one.db.example.com",
            27017,
        );
        net.resolver().add_text(cluster, "authSource=team");
        let script = r#"
const { MongoClient } = require(`${modules}/mongodb`);
(async () => {
  const client = await MongoClient.connect("mongodb+srv://cluster.db.example.com/");
  console.log(`${client.options.hosts}`, (await client.db().command({ ping: 1 })).ok);
  await client.close();
})();"#;
        let (lines, modules) = ([node(net, "mongo.cjs", script)], tools::node_clients());
        let servers = ["--read", &modules, "--allow", "*.db.example.com:27017"];

        let (run, results) = net.sandbox_lines(&servers, "inspected", &lines);
        assert!(results[0].stderr.contains("querySrv ENODATA"), "{}", results[0]);
        assert!(run.stderr.contains(&format!("run with --allow {cluster}")), "{run}");
        assert_eq!(net.resolver().queries(), []);

        let flags = [&servers[..], &["--allow", cluster]].concat();
        let (_, results) = net.sandbox_lines(&flags, "proxy-only", &lines);
        assert_eq!(results[0].stdout, "one.db.example.com:27017 1\n", "{}", results[0]);
        assert!(net.resolver().queries().iter().any(|query| query.kind == "TXT"));
    });
}
