//! `intutic key`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use intutic_evidence::SigningKey;

use crate::home::{Signer, State};
use crate::support::terminal;

#[derive(Args)]
pub(crate) struct KeyArguments {
    /// Print the public key of this private key [default: $INTUTIC_SIGNING_KEY, or the state
    /// folder's]
    #[arg(long, value_name = "FILE")]
    pub(crate) signing_key: Option<PathBuf>,
    /// Print a new private key instead, for a CI secret, and store nothing
    #[arg(long, conflicts_with = "signing_key")]
    pub(crate) new: bool,
    /// Print the public key under this name, as a line for a signers file
    #[arg(long, value_name = "NAME", conflicts_with = "new")]
    pub(crate) name: Option<String>,
}

pub(crate) fn key(KeyArguments { signing_key, new, name }: &KeyArguments) -> Result<u8> {
    let public_key =
        || anyhow::Ok(Signer::find(signing_key.as_deref(), &State::open()?)?.key.public_key());
    terminal::print(&match name {
        Some(name) => public_key()?.to_signers_entry(name).context("--name")?,
        None if *new => SigningKey::generate_pem()?,
        None => public_key()?.to_pem(),
    })?;
    Ok(0)
}
