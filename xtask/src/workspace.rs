//! Where things are.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The top of the checkout.
pub(crate) fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the checkout").into()
}

/// Where outside programs are installed.
pub(crate) fn tools() -> PathBuf {
    root().join("target/tools")
}

/// The folder that holds `debug` and `release`, wherever cargo is set to put it.
pub(crate) fn target() -> Result<PathBuf> {
    let xtask = env::current_exe()?;
    Ok(xtask.ancestors().nth(2).context("xtask is not in a target folder")?.into())
}
