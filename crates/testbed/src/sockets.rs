//! Finds a process's TCP connections in `/proc`.

use std::{collections::BTreeSet, fs};

use anyhow::{Context, Result};

/// The local ports of the IPv4 sockets that `pid` holds open towards any of `peers`' ports.
pub fn towards(pid: u32, peers: &[u16]) -> Result<BTreeSet<u16>> {
    let held: BTreeSet<_> = fs::read_dir(format!("/proc/{pid}/fd"))
        .with_context(|| format!("cannot list the files of process {pid}"))?
        .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok())
        .collect();
    let port = |address: &str| u16::from_str_radix(address.split_once(':')?.1, 16).ok();
    let local_port = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let socket = format!("socket:[{}]", fields.get(9)?);
        (peers.contains(&port(fields[2])?) && held.contains(std::path::Path::new(&socket)))
            .then(|| port(fields[1]))?
    };
    let table = fs::read_to_string(format!("/proc/{pid}/net/tcp"))?;
    Ok(table.lines().filter_map(local_port).collect())
}
