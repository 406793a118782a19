//! Opens the published ports on the host.

use std::io::ErrorKind;

use anyhow::{Result, bail};
use intutic_proxy::Published;

use crate::config::{Access, Publication};

/// How many ports after a taken one are tried.
const NEXT_PORTS: u16 = 100;

/// Listens on each published port, and returns a remark for each that had to move.
///
/// A policy's port moves to the next free one if it is taken, since every run of the project wants
/// it. `access` then has the new port. A port that is among the `flags` was chosen for this run, so
/// it never moves.
pub(super) fn listen(
    access: &mut Access,
    flags: &[Publication],
) -> Result<(Vec<Published>, Vec<String>)> {
    let (mut listeners, mut remarks) = (Vec::new(), Vec::new());
    let wanted = access.publish.iter().map(|ports| ports.host);
    let spoken_for = Vec::from_iter(wanted.chain(access.host_ports.iter().copied()));
    let (chosen, others): (Vec<_>, Vec<_>) =
        access.publish.iter_mut().partition(|ports| flags.contains(ports));
    for ports in chosen.into_iter().chain(others) {
        let Publication { host, agent } = *ports;
        let error = match Published::listen(host, agent) {
            Ok(own) => {
                listeners.extend(own);
                continue;
            }
            Err(error) => error,
        };
        let may_move = error.kind() == ErrorKind::AddrInUse && !flags.contains(ports);
        let next = (1..=NEXT_PORTS).filter_map(|step| host.checked_add(step));
        let moved = next
            .filter(|port| may_move && !spoken_for.contains(port))
            .find_map(|port| Some((port, Published::listen(port, agent).ok()?)));
        let Some((port, own)) = moved else {
            bail!(
                "cannot publish on port {host}: {error}; free it, or use another port of the \
                 host, as in --publish 8000:{agent}"
            );
        };
        listeners.extend(own);
        ports.host = port;
        remarks.push(format!(
            "the agent's port {agent} is published at localhost:{port}, since {host} is taken"
        ));
    }
    Ok((listeners, remarks))
}
