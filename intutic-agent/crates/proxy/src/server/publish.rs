//! Publishes the agent's own servers on the host's loopback address.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use intutic_evidence::event::Event;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use super::{ACCEPT_RETRY, InnerSockets, Proxy};
use crate::upstream::LOOPBACKS;

/// A listener on the host, and the agent's port that it leads to.
pub struct Published(std::net::TcpListener, u16);

impl Published {
    /// Listens on the port `host`, at each loopback address that the host has.
    pub fn listen(host: u16, agent: u16) -> io::Result<Vec<Self>> {
        let mut listeners = Vec::new();
        for address in LOOPBACKS {
            match std::net::TcpListener::bind((address, host)) {
                Ok(listener) => listeners.push(Self(listener, agent)),
                Err(error) if address.is_ipv6() && error.kind() != ErrorKind::AddrInUse => {}
                Err(error) => return Err(error),
            }
        }
        Ok(listeners)
    }

    pub(super) async fn serve(
        self,
        proxy: Arc<Proxy>,
        sockets: Arc<dyn InnerSockets>,
    ) -> io::Result<()> {
        let Self(listener, port) = self;
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        loop {
            match listener.accept().await {
                Ok(client) => {
                    drop(tokio::spawn(relay(proxy.clone(), sockets.clone(), client, port)))
                }
                Err(_) => tokio::time::sleep(ACCEPT_RETRY).await,
            }
        }
    }
}

async fn relay(
    proxy: Arc<Proxy>,
    sockets: Arc<dyn InnerSockets>,
    (mut client, from): (TcpStream, SocketAddr),
    port: u16,
) -> Result<()> {
    let _slot = proxy.slots.try_acquire()?;
    proxy.pipeline.refuse_if_killed().map_err(|refusal| anyhow!(refusal.message))?;
    let connect = async |address: IpAddr| {
        let sockets = sockets.clone();
        let socket = tokio::task::spawn_blocking(move || sockets.open(address.is_ipv6())).await??;
        TcpSocket::from_std_stream(socket.into()).connect(SocketAddr::new(address, port)).await
    };
    let mut server = match connect(LOOPBACKS[0]).await {
        Ok(server) => server,
        Err(_) => connect(LOOPBACKS[1]).await?,
    };
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    proxy.journal.announce(&Event::Published { port, from })?;
    if copy_bidirectional(&mut client, &mut server).await.is_err() {
        // Reset both sides, so that neither takes a broken connection for an orderly end.
        client.set_zero_linger().and(server.set_zero_linger())?;
    }
    Ok(())
}
