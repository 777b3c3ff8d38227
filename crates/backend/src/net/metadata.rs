//! The addresses at which clouds hand a node's credentials to whoever asks.
//!
//! A trigger could read those out through its value, so only the operator's own logins may go there.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
};

use tokio::net::lookup_host;

/// Alibaba's, and Azure's wire server. The others are link-local.
const OTHERS: [Ipv4Addr; 2] = [
    Ipv4Addr::new(100, 100, 100, 200),
    Ipv4Addr::new(168, 63, 129, 16),
];

/// Says which addresses may not be called.
pub type Filter = fn(IpAddr) -> bool;

pub fn check(address: IpAddr, is_forbidden: Filter) -> io::Result<()> {
    let why = "it is a link-local address or a cloud's metadata server, which no trigger may call";
    match is_forbidden(address) {
        true => Err(io::Error::other(why)),
        false => Ok(()),
    }
}

/// What is checked is what is dialled, so a name cannot change its address in between.
pub async fn look_up(host: &str, port: u16, is_forbidden: Filter) -> io::Result<Vec<SocketAddr>> {
    let found = lookup_host((host, port)).await?;
    found
        .map(|it| check(it.ip(), is_forbidden).map(|()| it))
        .collect()
}

pub(crate) fn is_metadata_server(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local() || OTHERS.contains(&address),
        // AWS's and Google's.
        IpAddr::V6(address) => {
            address.is_unicast_link_local()
                || matches!(
                    address.segments(),
                    [0xfd00, 0xec2, ..] | [0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254]
                )
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_clouds_address_is_known_in_any_form() {
        let is = |text: &&str| is_metadata_server(text.parse().unwrap());
        let theirs = "169.254.169.254 169.254.170.23 ::ffff:169.254.169.254 fd00:ec2::254 fd20:ce::254 100.100.100.200";
        assert_eq!(theirs.split(' ').find(|it| !is(it)), None);
        assert_eq!(
            "10.0.0.1 127.0.0.1 100.100.100.1 fd00::1 ::1"
                .split(' ')
                .find(is),
            None
        );
    }
}
