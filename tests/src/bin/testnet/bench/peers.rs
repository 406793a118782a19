//! The baselines: proxies that decrypt, buffer and encrypt again, and inspect nothing.

use std::fs;
use std::net::{IpAddr, TcpStream};

use anyhow::Result;
use intutic_tests::{PROVIDER_HOST, Process, TestNet, tools, wait_until};

pub(super) const NGINX: &str = "127.0.0.1:8443";
pub(super) const MITMPROXY: &str = "127.0.0.1:8444";

pub(super) fn start(net: &TestNet, upstream: IpAddr) -> Result<[Process; 2]> {
    let folder = net.scratch().join("peers");
    fs::create_dir(&folder)?;
    let identity = net.ca().issue(&[PROVIDER_HOST.to_owned()]);
    fs::write(folder.join("identity.pem"), identity.key + &identity.certificate)?;
    fs::copy(net.ca_file(), folder.join("ca.pem"))?;
    fs::write(folder.join("nginx.conf"), configuration(upstream))?;

    let mut nginx = net.command(tools::system("nginx", "nginx-light"));
    nginx.arg("-p").arg(&folder).args(["-c", "nginx.conf"]);
    let mut mitmproxy = net.command(tools::mitmproxy());
    mitmproxy.current_dir(&folder).args(["--quiet", "--certs", "identity.pem", "--mode"]);
    mitmproxy.arg(format!("reverse:https://{PROVIDER_HOST}@{MITMPROXY}"));
    for setting in ["ssl_verify_upstream_trusted_ca=ca.pem", "stream_large_bodies=2m"] {
        mitmproxy.args(["--set", setting]);
    }
    let processes = [nginx, mitmproxy].map(|mut command| Process::spawn(&mut command));
    for address in [NGINX, MITMPROXY] {
        wait_until(&format!("a proxy at {address}"), || TcpStream::connect(address).is_ok());
    }
    Ok(processes)
}

fn configuration(upstream: IpAddr) -> String {
    format!(
        "daemon off;
        master_process off;
        pid nginx.pid;
        error_log stderr;
        events {{}}
        http {{
            access_log off;
            client_body_temp_path temp;
            fastcgi_temp_path temp;
            proxy_temp_path temp;
            scgi_temp_path temp;
            uwsgi_temp_path temp;
            client_max_body_size 2m;
            client_body_buffer_size 2m;
            proxy_buffers 16 64k;
            proxy_max_temp_file_size 0;
            keepalive_requests 1000000;
            upstream provider {{
                server {upstream}:443;
                keepalive 64;
                keepalive_requests 1000000;
            }}
            server {{
                listen {NGINX} ssl;
                ssl_protocols TLSv1.3;
                ssl_certificate identity.pem;
                ssl_certificate_key identity.pem;
                location / {{
                    proxy_pass https://provider;
                    proxy_http_version 1.1;
                    proxy_set_header Connection '';
                    proxy_set_header Host {PROVIDER_HOST};
                    proxy_ssl_protocols TLSv1.3;
                    proxy_ssl_server_name on;
                    proxy_ssl_name {PROVIDER_HOST};
                    proxy_ssl_verify on;
                    proxy_ssl_trusted_certificate ca.pem;
                }}
            }}
        }}"
    )
}
