//! `intutic console`.

use anyhow::Result;
use clap::Args;

use crate::audit::source::SourceArguments;

#[derive(Args)]
pub(crate) struct ConsoleArguments {
    /// Listen at this port of 127.0.0.1 [default: any that is free]
    #[arg(long, value_parser = crate::config::port)]
    pub(crate) port: Option<u16>,
    #[command(flatten)]
    pub(crate) source: SourceArguments,
    /// Print the address and the token as a JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

pub(crate) fn console(ConsoleArguments { port, source, json }: &ConsoleArguments) -> Result<u8> {
    crate::console::serve(*port, source, *json)
}
