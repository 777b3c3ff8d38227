//! A real Redis: alone, as a cluster, and behind a sentinel.

use anyhow::{Result, ensure};
use shoal_backend::{ErrorKind, stats::with_stats};
use shoal_testbed::{Process, Site, tools::Tool};

use super::{
    PASSWORD, WRONG,
    checks::{a_crowd_shares, behind_tls, fails, reads},
};
use crate::{server::Server, spec::Spec};

const PACKAGE: &[&str] = &["redis-server=8.8.0"];
const SERVER: Tool = Tool::pinned("redis-server", PACKAGE);
const CLI: Tool = Tool::pinned("redis-cli", PACKAGE);

async fn start(site: &Site, port: u16, first: &str) -> Result<Process> {
    let args = format!("{first} --bind 127.0.0.1 --port {port} --requirepass {PASSWORD}");
    let server = site.start(&port.to_string(), SERVER.command().await?, &args)?;
    site.until("Redis", async || call(site, port, "PING").await)
        .await?;
    Ok(server)
}

async fn call(site: &Site, port: u16, command: &str) -> Result<String> {
    let args = format!("-e -c -h 127.0.0.1 -p {port} -a {PASSWORD} {command}");
    site.run(CLI.command().await?, &args).await
}

fn trigger(kind: &'static str, address: &str, key: &str) -> Spec {
    let parameter = if kind.ends_with("streams") {
        "stream"
    } else {
        "listName"
    };
    (Spec::new(kind).and(&[("address", address), (parameter, key)])).auth("password", PASSWORD)
}

/// The trigger counts no pending entries in `stream`, and warns that it is missing.
async fn is_missing(spec: Spec, stream: &str) -> Result<()> {
    let spec = spec.and(&[("stream", stream), ("consumerGroup", "packers")]);
    let (value, seen) = with_stats(spec.value()).await;
    assert_eq!(value?, 0.0);
    let warning = seen.warning.unwrap();
    assert!(
        warning.contains(&format!("{stream:?} counts as 0")),
        "{warning}"
    );
    Ok(())
}

#[tokio::test]
async fn redis_counts_collections_and_streams() -> Result<()> {
    let site = Site::new()?;
    let [port] = site.ports()?;
    start(&site, port, "").await?;
    for command in [
        "RPUSH list a b c",
        "SADD set a b",
        "ZADD zset 1 a",
        "HSET hash a 1 b 2",
        "SET text a",
        "-n 2 RPUSH list a",
        "XADD log 1 a 1",
        "XADD log 2 a 1",
        "XADD log 3 a 1",
        "XADD log 4 a 1",
        "XGROUP CREATE log packers 0",
        "XGROUP CREATE empty others 0 MKSTREAM",
        "XREADGROUP GROUP packers me COUNT 1 STREAMS log >",
    ] {
        call(&site, port, command).await?;
    }
    let address = format!("127.0.0.1:{port}");
    let list = |key| trigger("redis", &address, key);
    list("list").reports("redis-list", 5.0, 3.0, true).await?;
    for (key, length) in [("set", 2.0), ("zset", 1.0), ("hash", 2.0), ("missing", 0.0)] {
        assert_eq!(list(key).value().await?, length, "{key}");
    }
    let other = list("list").and(&[("databaseIndex", "2"), ("activationListLength", "1")]);
    other.reports("redis-list", 5.0, 1.0, false).await?;
    list("text").fails("holds a string").await?;
    list("list")
        .with("databaseIndex", "99")
        .fails("out of range")
        .await?;

    let stream = |key| trigger("redis-streams", &address, key);
    let pending = |key, group| stream(key).with("consumerGroup", group);
    let lag = |key, group| pending(key, group).with("lagCount", "7");
    stream("log")
        .reports("redis-streams-log", 5.0, 4.0, true)
        .await?;
    lag("log", "packers")
        .reports("redis-streams-log", 7.0, 3.0, true)
        .await?;
    assert_eq!(pending("log", "packers").value().await?, 1.0);
    assert_eq!(lag("log", "newcomers").value().await?, 4.0);
    assert_eq!(lag("missing", "packers").value().await?, 0.0);
    assert_eq!(stream("missing").value().await?, 0.0);
    is_missing(stream("missing"), "missing").await?;
    is_missing(stream("empty"), "empty").await?;
    let (value, seen) = with_stats(pending("empty", "others").value()).await;
    assert_eq!((value?, seen.warning), (0.0, None));
    pending("log", "newcomers")
        .fails("has entries, but no consumer group")
        .await?;
    pending("list", "packers").fails("WRONGTYPE").await?;
    stream("list").fails("WRONGTYPE").await?;
    call(&site, port, "XDEL log 3").await?;
    lag("log", "packers").fails("cannot tell").await?;

    a_crowd_shares(port, |at| trigger("redis", at, "list"), 3.0).await
}

#[tokio::test]
async fn redis_logins_are_checked_and_heal() -> Result<()> {
    let site = Site::new()?;
    let [port, secure] = site.ports()?;
    let args = format!(
        "--tls-port {secure} --tls-cert-file server.pem --tls-key-file server.key \
         --tls-ca-cert-file ca.pem --tls-auth-clients optional"
    );
    let server = start(&site, port, &args).await?;
    call(&site, port, "RPUSH list a b").await?;
    call(&site, port, "SAVE").await?;
    let list = |port| trigger("redis", &format!("127.0.0.1:{port}"), "list");
    let authority = site.authority.certificate();
    list(secure)
        .with("enableTLS", "true")
        .verifies(&authority, 2.0)
        .await?;
    assert_eq!(
        list(port).auth("password", "").fails("NOAUTH").await?,
        ErrorKind::Auth
    );

    let user = list(port)
        .auth("username", "reader")
        .auth("password", WRONG)
        .scaler();
    assert_eq!(
        fails(&*user, "refused the username").await?,
        ErrorKind::Auth
    );
    call(
        &site,
        port,
        &format!("ACL SETUSER reader on >{WRONG} ~* +@read"),
    )
    .await?;
    reads(&*user, 2.0).await?;

    let scaler = list(port).scaler();
    call(&site, port, "ACL SETUSER default nopass").await?;
    reads(&*scaler, 2.0).await?;
    server.kill();
    fails(&*scaler, "Connection refused").await?;
    site.sandbox.restart(server.name())?;
    reads(&*scaler, 2.0).await
}

#[tokio::test]
async fn a_redis_cluster_is_read_from_the_node_that_holds_the_key() -> Result<()> {
    let site = Site::new()?;
    let (ports, [dead]) = (site.ports::<3>()?, site.ports()?);
    for port in ports {
        let [bus] = site.ports()?;
        let args =
            format!("--cluster-enabled yes --cluster-port {bus} --cluster-config-file {port}.conf");
        start(&site, port, &args).await?;
    }
    let nodes = ports.map(|port| format!("127.0.0.1:{port}"));
    let create = format!("--cluster create {} --cluster-yes", nodes.join(" "));
    call(&site, ports[0], &create).await?;
    for port in ports {
        site.until("the cluster", async || {
            ensure!(
                call(&site, port, "CLUSTER INFO")
                    .await?
                    .contains("cluster_state:ok")
            );
            Ok(())
        })
        .await?;
    }
    // These keys' slots are on the first, second and third node.
    let seeds = format!("127.0.0.1:{dead}, {}", nodes[0]);
    for key in ["b", "c", "a"] {
        call(&site, ports[0], &format!("RPUSH {key} x y")).await?;
        let stream = format!("{{{key}}}log");
        call(&site, ports[0], &format!("XADD {stream} * a 1")).await?;
        assert_eq!(trigger("redis-cluster", &seeds, key).value().await?, 2.0);
        assert_eq!(
            trigger("redis-cluster-streams", &seeds, &stream)
                .value()
                .await?,
            1.0
        );
        let streams = trigger("redis-cluster-streams", &seeds, &stream);
        is_missing(streams.clone(), &format!("{{{key}}}missing")).await?;
        streams
            .with("consumerGroup", "packers")
            .fails("has entries")
            .await?;
    }
    trigger("redis", &nodes[0], "a").fails("MOVED").await?;
    for kind in ["redis-cluster", "redis-cluster-streams"] {
        trigger(kind, &nodes[0], "a")
            .auth("password", WRONG)
            .fails("refused")
            .await?;
    }

    // While a slot moves, the old node must not be believed that the key is gone.
    let scaler = trigger("redis-cluster", &seeds, "b").scaler();
    reads(&*scaler, 2.0).await?;
    let [from, to, _] = ports;
    let (old, new) = (
        call(&site, from, "CLUSTER MYID").await?,
        call(&site, to, "CLUSTER MYID").await?,
    );
    call(&site, to, &format!("CLUSTER SETSLOT 3300 IMPORTING {old}")).await?;
    call(
        &site,
        from,
        &format!("CLUSTER SETSLOT 3300 MIGRATING {new}"),
    )
    .await?;
    call(
        &site,
        from,
        &format!("MIGRATE 127.0.0.1 {to} b 0 30000 AUTH {PASSWORD}"),
    )
    .await?;
    assert_eq!(crate::spec::value(&*scaler).await?, 2.0);
    Ok(())
}

#[tokio::test]
async fn a_redis_sentinels_failover_is_followed() -> Result<()> {
    let site = Site::new()?;
    let [first, second, watcher] = site.ports()?;
    let master = start(&site, first, "--repl-diskless-sync-delay 0").await?;
    call(&site, first, "RPUSH list a").await?;
    call(&site, first, "XADD log * a 1").await?;
    start(
        &site,
        second,
        &format!("--replicaof 127.0.0.1 {first} --masterauth {PASSWORD}"),
    )
    .await?;
    trigger("redis", &format!("127.0.0.1:{second}"), "list")
        .reads(1.0)
        .await?;
    let settings = format!(
        "sentinel monitor shop 127.0.0.1 {first} 1
         sentinel auth-pass shop {PASSWORD}
         sentinel down-after-milliseconds shop 2000
         sentinel failover-timeout shop 10000"
    );
    site.sandbox.write("sentinel.conf", settings)?;
    start(&site, watcher, "sentinel.conf --sentinel").await?;
    site.until("the replica to be seen", async || {
        ensure!(
            call(&site, watcher, "SENTINEL REPLICAS shop")
                .await?
                .contains("\nok\n")
        );
        Ok(())
    })
    .await?;

    let via = |kind, key| {
        (trigger(kind, &format!("127.0.0.1:{watcher}"), key).with("sentinelMaster", "shop"))
            .auth("sentinelPassword", PASSWORD)
    };
    let (list, stream) = (
        via("redis-sentinel", "list"),
        via("redis-sentinel-streams", "log"),
    );
    is_missing(stream.clone(), "missing").await?;
    let scalers = [list.scaler(), stream.scaler()];
    for (spec, scaler) in [list, stream].into_iter().zip(&scalers) {
        reads(&**scaler, 1.0).await?;
        spec.clone()
            .with("sentinelMaster", "blog")
            .fails("knows no master")
            .await?;
        spec.auth("sentinelPassword", WRONG)
            .fails("refused")
            .await?;
    }
    master.kill();
    site.until("the failover", async || {
        call(&site, second, "RPUSH list b").await
    })
    .await?;
    reads(&*scalers[0], 2.0).await?;
    reads(&*scalers[1], 1.0).await
}

#[tokio::test]
async fn a_sentinel_with_tls_cannot_lead_to_a_master_without() -> Result<()> {
    let master = Server::raw(b"+OK\r\n").await;
    let site = Site::new()?;
    let [port] = site.ports()?;
    let monitor = format!(
        "sentinel monitor shop {} 1",
        master.address().replace(':', " ")
    );
    site.sandbox.write("sentinel.conf", monitor)?;
    start(&site, port, "sentinel.conf --sentinel").await?;
    let (relay, authority) = behind_tls(port, "redis").await;
    let spec = trigger("redis-sentinel", relay.address(), "list")
        .and(&[("sentinelMaster", "shop"), ("enableTLS", "true")])
        .auth("sentinelPassword", PASSWORD)
        .auth("ca", &authority);
    spec.fails(&format!("TLS with {} failed", master.address()))
        .await?;
    Ok(())
}
