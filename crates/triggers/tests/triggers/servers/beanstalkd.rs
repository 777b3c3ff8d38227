//! A real beanstalkd.

use std::process::Command;

use anyhow::Result;
use shoal_testbed::{Site, tools};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use super::checks::{fails, reads};
use crate::{server::Server, spec::Spec};

fn tube(address: &str) -> Spec {
    Spec::new("beanstalkd").and(&[("server", address), ("tube", "orders"), ("value", "4")])
}

#[tokio::test]
async fn beanstalkd_counts_a_tubes_jobs() -> Result<()> {
    if !tools::has_from_debian("beanstalkd")? {
        return Ok(());
    }
    let site = Site::new()?;
    let [port] = site.ports()?;
    let args = format!("-l 127.0.0.1 -p {port} -b .");
    let server = site.start("server", Command::new("beanstalkd"), &args)?;
    let address = format!("127.0.0.1:{port}");
    let orders = tube(&address);
    let scaler = orders.scaler();
    reads(&*scaler, 0.0).await?;

    let mut client = BufReader::new(TcpStream::connect(&address).await?);
    let (now, later) = ("put 0 0 999 1\r\nx\r\n", "put 0 999 999 1\r\nx\r\n");
    for command in [
        "use orders\r\n",
        "watch orders\r\n",
        now,
        now,
        now,
        later,
        "reserve\r\n",
    ] {
        client.write_all(command.as_bytes()).await?;
        client.read_line(&mut String::new()).await?;
    }
    orders.reports("beanstalkd-orders", 4.0, 3.0, true).await?;
    let all = orders.and(&[("includeDelayed", "true"), ("activationValue", "4")]);
    all.reports("beanstalkd-orders", 4.0, 4.0, false).await?;

    server.kill();
    fails(&*scaler, "Connection refused").await?;
    site.sandbox.restart("server")?;
    reads(&*scaler, 3.0).await
}

#[tokio::test]
async fn a_tube_is_never_a_command_and_another_protocol_never_a_zero() -> Result<()> {
    let server = Server::raw(b"-ERR unknown command\r\n").await;
    let spec = tube(server.address());
    spec.fails("does not answer as beanstalkd").await?;
    spec.with("tube", "a\r\ndelete 1").refused("`tube` must be");
    Ok(())
}
