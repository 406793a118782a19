//! Many connections, many runs, kills, bad peers, and each limit at its real value.

mod connections;
mod kills;
mod limits;
mod processes;
mod push;

use intutic_tests::{Shell, TestNet};

const ALLOW: [&str; 2] = ["--allow", "*.example.com"];

/// A sandbox in which no process, the proxy included, can have more than 1 GiB of data.
fn capped<'net>(net: &'net TestNet, flags: &[&str]) -> Shell<'net> {
    let mut intutic = net.command("sh");
    intutic.args([
        "-c",
        r#"ulimit -d 1048576 && exec "$0" "$@""#,
        &intutic_tests::tools::intutic(),
    ]);
    net.shell_through(&mut intutic, &[&ALLOW, flags].concat())
}
