use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{Request, StatusCode, Uri};
use intutic_tests::body;

use crate::client::{Client, Route};

/// Upload or download many copies of a file as one body, check a download byte for byte, and
/// print the nanoseconds that it took
#[derive(clap::Args)]
pub(crate) struct Args {
    url: Uri,
    block: PathBuf,
    copies: usize,
    #[arg(long)]
    upload: bool,
    #[command(flatten)]
    route: Route,
}

pub(crate) async fn run(args: Args) -> Result<()> {
    let block = fs::read(&args.block)?;
    let request = if args.upload {
        Request::put(&args.url)
            .header(CONTENT_TYPE, "text/plain")
            .header(CONTENT_LENGTH, block.len() * args.copies)
            .body(body::repeated(block.clone().into(), args.copies))?
    } else {
        Request::get(&args.url).body(body::full(""))?
    };
    let started = Instant::now();
    let response = Client::connect(&args.url, &args.route).await?.stream(request).await?;
    ensure!(response.status() == StatusCode::OK, "the request got {}", response.status());
    ensure!(
        args.upload || body::is_repeated(response.into_body(), &block, args.copies).await,
        "the download was changed or cut short"
    );
    println!("{}", started.elapsed().as_nanos());
    Ok(())
}
