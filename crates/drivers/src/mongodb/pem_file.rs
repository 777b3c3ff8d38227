//! A file that exists only in memory, for a driver that takes certificates by path alone.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::AsRawFd,
    path::PathBuf,
};

pub struct PemFile(File);

impl PemFile {
    pub fn new(pem: &str) -> io::Result<Self> {
        let mut file = in_memory()?;
        file.write_all(pem.as_bytes())?;
        Ok(Self(file))
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}

#[cfg(target_os = "linux")]
fn in_memory() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("pem", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

#[cfg(not(target_os = "linux"))]
fn in_memory() -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}
