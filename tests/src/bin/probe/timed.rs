use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::Bytes;
use http::StatusCode;
use http_body_util::BodyExt;

use crate::client::{self, Client, Route};

/// Post each line of a file as a Messages request, on one connection, and print the nanoseconds
/// from each one's first byte to its reply's last
#[derive(clap::Args)]
pub(crate) struct Args {
    bodies: PathBuf,
    #[command(flatten)]
    route: Route,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let file = Bytes::from(fs::read(&args.bodies)?);
    let bodies: Vec<Bytes> =
        str::from_utf8(&file)?.lines().map(|line| file.slice_ref(line.as_bytes())).collect();
    let mut client = Client::connect(&client::messages_url(), &args.route).await?;
    let mut times = Vec::with_capacity(bodies.len());
    for body in bodies {
        let request = client::messages_request(body)?;
        let started = Instant::now();
        let (head, reply) = client.send(request).await?.into_parts();
        let reply = reply.collect().await?.to_bytes();
        times.push(started.elapsed());
        ensure!(
            head.status == StatusCode::OK,
            "request {} got {}: {}",
            times.len(),
            head.status,
            String::from_utf8_lossy(&reply)
        );
    }
    for time in times {
        println!("{}", time.as_nanos());
    }
    Ok(())
}
