use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, Uri};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use crate::client::{Client, Route};

/// Send a request, and print the status line, headers, body and trailers. Any status is a success
#[derive(clap::Args)]
pub(crate) struct Args {
    url: Uri,
    /// By default POST with a body, and GET without
    #[arg(short = 'X', long)]
    method: Option<Method>,
    #[arg(short = 'H', long = "header", value_name = "NAME: VALUE")]
    headers: Vec<String>,
    #[arg(short = 'd', long, allow_hyphen_values = true, conflicts_with = "body_file")]
    body: Option<String>,
    #[arg(long, value_name = "FILE")]
    body_file: Option<PathBuf>,
    /// Send it this many times, each on a new connection
    #[arg(long, default_value_t = 1, value_name = "N")]
    repeat: u32,
    /// Send the repeats on one connection
    #[arg(long)]
    keep_alive: bool,
    #[command(flatten)]
    route: Route,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let request = request(&args)?;
    let mut client = Client::connect(&args.url, &args.route).await?;
    for sent in 0..args.repeat {
        if sent > 0 && !args.keep_alive {
            client = Client::connect(&args.url, &args.route).await?;
        }
        print(client.send(request.clone()).await?).await?;
    }
    Ok(())
}

fn request(args: &Args) -> Result<Request<Bytes>> {
    let body = match &args.body_file {
        Some(path) => {
            Some(fs::read(path).with_context(|| format!("cannot read {}", path.display()))?)
        }
        None => args.body.clone().map(String::into_bytes),
    };
    let usual = if body.is_some() { Method::POST } else { Method::GET };
    let mut request =
        Request::builder().method(args.method.clone().unwrap_or(usual)).uri(&args.url);
    for header in &args.headers {
        let (name, value) = header.split_once(':').context("a header is NAME: VALUE")?;
        request = request.header(name, value.trim());
    }
    Ok(request.body(body.unwrap_or_default().into())?)
}

/// Prints each piece as it comes, so that a test can watch a stream.
async fn print(mut response: Response<Incoming>) -> Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "{:?} {}", response.version(), response.status())?;
    print_fields(&mut out, response.headers())?;
    writeln!(out)?;
    while let Some(frame) = response.frame().await {
        let frame = frame.context("the body broke off")?;
        if let Some(data) = frame.data_ref() {
            out.write_all(data)?;
        } else if let Some(trailers) = frame.trailers_ref() {
            print_fields(&mut out, trailers)?;
        }
        out.flush()?;
    }
    Ok(())
}

fn print_fields(out: &mut impl Write, fields: &HeaderMap) -> io::Result<()> {
    for (name, value) in fields {
        writeln!(out, "{name}: {}", String::from_utf8_lossy(value.as_bytes()))?;
    }
    Ok(())
}
