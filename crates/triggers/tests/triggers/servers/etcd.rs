//! A real etcd.

use anyhow::Result;
use futures::{FutureExt, StreamExt};
use shoal_backend::ErrorKind;
use shoal_testbed::{Site, tools::Tool};

use super::{
    PASSWORD, WRONG,
    checks::{a_crowd_shares, fails, reads},
};
use crate::spec::Spec;

const PACKAGE: &[&str] = &["etcd=3.4.16"];

fn key(endpoints: &str, key: &str) -> Spec {
    Spec::new("etcd").and(&[("endpoints", endpoints), ("watchKey", key), ("value", "2")])
}

#[tokio::test]
async fn etcd_gives_a_keys_number_watches_it_and_heals() -> Result<()> {
    let site = Site::new()?;
    let [port, secure, peer, dead] = site.ports()?;
    let args = format!(
        "--listen-client-urls http://127.0.0.1:{port},https://127.0.0.1:{secure} \
         --advertise-client-urls http://127.0.0.1:{port} --listen-peer-urls http://127.0.0.1:{peer} \
         --cert-file server.pem --key-file server.key --bcrypt-cost 4"
    );
    let server = site.start(
        "server",
        Tool::pinned("etcd", PACKAGE).command().await?,
        &args,
    )?;
    let address = format!("127.0.0.1:{port}");
    let call = async |command: &str| {
        let args = format!("--endpoints {address} --user root:{PASSWORD} {command}");
        site.run(Tool::pinned("etcdctl", PACKAGE).command().await?, &args)
            .await
    };
    site.until("etcd", async || call("put jobs 3.5").await)
        .await?;
    call("put text many").await?;

    key(&format!("127.0.0.1:{dead},{address}"), "jobs")
        .reports("etcd-jobs", 2.0, 3.5, true)
        .await?;
    key(&address, "text").fails("not a number").await?;
    key(&address, "missing").fails("does not exist").await?;
    let encrypted = key(&format!("127.0.0.1:{secure}"), "jobs").auth("tls", "enable");
    encrypted
        .verifies(&site.authority.certificate(), 3.5)
        .await?;
    let one_scheme = format!("127.0.0.1:{secure},https://127.0.0.1:{dead}");
    let one_scheme = key(&one_scheme, "jobs").auth("ca", &site.authority.certificate());
    assert_eq!(one_scheme.value().await?, 3.5);
    a_crowd_shares(port, |at| key(at, "jobs"), 3.5).await?;

    for command in [
        &format!("user add root:{PASSWORD}"),
        "role add root",
        "user grant-role root root",
        &format!("user add reader:{PASSWORD}"),
        "role add reader",
        "user grant-role reader reader",
        "role grant-permission reader read jobs",
        "auth enable",
    ] {
        call(command).await?;
    }
    let login = |name, password| {
        key(&address, name)
            .auth("username", "reader")
            .auth("password", password)
    };
    key(&address, "jobs").fails("user name is empty").await?;
    login("text", PASSWORD).fails("permission denied").await?;
    let scaler = login("jobs", WRONG).with("activationValue", "5").scaler();
    assert_eq!(
        fails(&*scaler, "refused the username").await?,
        ErrorKind::Auth
    );
    let mut passwd = Tool::pinned("etcdctl", PACKAGE).command().await?;
    passwd.stdin(std::fs::File::open(site.sandbox.write("new", WRONG)?)?);
    let args = format!(
        "--endpoints {address} --user root:{PASSWORD} user passwd reader --interactive=false"
    );
    site.run(passwd, &args).await?;
    reads(&*scaler, 3.5).await?;

    let mut activations = scaler.activations().unwrap();
    let mut woken = async || {
        site.until("an activation", async || {
            call("put jobs 6").await?;
            anyhow::ensure!(activations.next().now_or_never().is_some());
            Ok(())
        })
        .await
    };
    woken().await?;
    server.kill();
    fails(&*scaler, "Connection refused").await?;
    site.sandbox.restart("server")?;
    reads(&*scaler, 6.0).await?;
    // One may be left over from before the restart.
    woken().await?;
    woken().await?;
    woken().await
}
