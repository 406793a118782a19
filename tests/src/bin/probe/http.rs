use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, Uri};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use intutic_tests::body;
use tokio::sync::watch;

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
    /// Stream the body, with no length: this line, and the next once as much has come back
    #[arg(long = "line", value_name = "TEXT", conflicts_with_all = ["body", "body_file"])]
    lines: Vec<String>,
    #[arg(long = "trailer", value_name = "NAME: VALUE", requires = "lines")]
    trailers: Vec<String>,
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
        let (received, progress) = watch::channel(0);
        let response = if args.lines.is_empty() {
            client.send(request.clone()).await?
        } else {
            let lines = in_step(args.lines.clone(), fields(&args.trailers)?, progress);
            client.stream(request.clone().map(|_| lines)).await?
        };
        print(response, received).await?;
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
    let usual = if body.is_some() || !args.lines.is_empty() { Method::POST } else { Method::GET };
    let request = Request::builder().method(args.method.clone().unwrap_or(usual)).uri(&args.url);
    let mut request = request.body(body.unwrap_or_default().into())?;
    *request.headers_mut() = fields(&args.headers)?;
    Ok(request)
}

fn fields(lines: &[String]) -> Result<HeaderMap> {
    let field = |line: &String| -> Result<(HeaderName, HeaderValue)> {
        let (name, value) = line.split_once(':').context("a field is NAME: VALUE")?;
        Ok((name.parse()?, value.trim().parse()?))
    };
    lines.iter().map(field).collect()
}

/// With an echoing server, this ends only if nothing on the way holds either body back.
fn in_step(
    lines: Vec<String>,
    trailers: HeaderMap,
    mut received: watch::Receiver<usize>,
) -> body::Body {
    let (mut sender, body) = body::channel();
    tokio::spawn(async move {
        let mut sent = 0;
        for line in lines {
            received.wait_for(|received| *received >= sent).await?;
            sent += line.len() + 1;
            sender.send_data(format!("{line}\n").into()).await?;
        }
        if !trailers.is_empty() {
            sender.send_trailers(trailers).await?;
        }
        anyhow::Ok(())
    });
    body
}

/// Prints each piece as it comes, so that a test can watch a stream.
async fn print(mut response: Response<Incoming>, received: watch::Sender<usize>) -> Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "{:?} {}", response.version(), response.status())?;
    print_fields(&mut out, response.headers())?;
    writeln!(out)?;
    while let Some(frame) = response.frame().await {
        let frame = frame.context("the body broke off")?;
        if let Some(data) = frame.data_ref() {
            out.write_all(data)?;
            received.send_modify(|bytes| *bytes += data.len());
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
