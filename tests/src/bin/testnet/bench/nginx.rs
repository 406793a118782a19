//! The baseline: nginx decrypting, buffering and encrypting again, and inspecting nothing.

use std::fs;
use std::net::IpAddr;

use anyhow::Result;
use intutic_tests::{PROVIDER_HOST, Process, TestNet};

pub(super) const ADDRESS: &str = "127.0.0.1:8443";

pub(super) fn start(net: &TestNet, nginx: &str, upstream: IpAddr) -> Result<Process> {
    let folder = net.scratch().join("nginx");
    fs::create_dir(&folder)?;
    let identity = net.ca().issue(&[PROVIDER_HOST.to_owned()]);
    fs::write(folder.join("certificate.pem"), identity.certificate)?;
    fs::write(folder.join("key.pem"), identity.key)?;
    fs::copy(net.ca_file(), folder.join("ca.pem"))?;
    fs::write(folder.join("nginx.conf"), configuration(upstream))?;

    let command = || {
        let mut command = net.command(nginx);
        command.arg("-p").arg(&folder).args(["-c", "nginx.conf"]);
        command
    };
    Process::run(command().arg("-t")).assert_exit(0);
    let process = Process::spawn(&mut command());
    intutic_tests::wait_until("nginx to listen", || std::net::TcpStream::connect(ADDRESS).is_ok());
    Ok(process)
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
            keepalive_requests 1000000;
            upstream provider {{
                server {upstream}:443;
                keepalive 1;
                keepalive_requests 1000000;
            }}
            server {{
                listen {ADDRESS} ssl;
                ssl_protocols TLSv1.3;
                ssl_certificate certificate.pem;
                ssl_certificate_key key.pem;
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
