//! Reserves loopback TCP ports for servers that have yet to bind them.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket},
    ops::RangeInclusive,
};

use anyhow::{Context, Result};

/// Clear of the ports that well-known servers default to.
const CANDIDATES: RangeInclusive<u16> = 20_000..=u16::MAX;
const EPHEMERAL_RANGE: &str = "/proc/sys/net/ipv4/ip_local_port_range";

pub struct Port {
    address: SocketAddr,
    /// The UDP port of the same number is the lock: every process on the machine sees it, it
    /// leaves the TCP port free, and the kernel releases it when its holder ends.
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        let ephemeral = ephemeral_range().with_context(|| format!("bad {EPHEMERAL_RANGE}"))?;
        let mut candidates: Vec<u16> = CANDIDATES.collect();
        fastrand::shuffle(&mut candidates);
        // An outgoing connection may take an ephemeral port at any moment, so those come last.
        candidates.sort_by_key(|port| ephemeral.contains(port));
        candidates
            .into_iter()
            .find_map(Self::take)
            .context("no loopback port is free")
    }

    fn take(port: u16) -> Option<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let _lock = UdpSocket::bind(address).ok()?;
        TcpListener::bind(address).ok()?;
        Some(Self { address, _lock })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

fn ephemeral_range() -> Result<RangeInclusive<u16>> {
    let range = fs::read_to_string(EPHEMERAL_RANGE)?;
    let (first, last) = range
        .split_once(char::is_whitespace)
        .context("expected two numbers")?;
    Ok(first.parse()?..=last.trim().parse()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserved_port_is_not_given_out_again() {
        let port = Port::reserve().unwrap();
        assert!(Port::take(port.address().port()).is_none());
    }

    #[test]
    fn a_port_that_a_server_listens_on_is_not_given_out() {
        let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        assert!(Port::take(server.local_addr().unwrap().port()).is_none());
    }
}
