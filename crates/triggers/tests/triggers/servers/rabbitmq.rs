//! A real RabbitMQ.

use std::{env, process::Command};

use anyhow::Result;
use serde_json::{Value, json};
use shoal_backend::ErrorKind;
use shoal_testbed::{Process, Site, tools::Tool, wait::PATIENCE};

use super::{
    PASSWORD, WRONG,
    checks::{a_crowd_shares, fails, reads},
    http, send,
};
use crate::{
    clouds::entra::{self, Entra},
    server::{Asked, Server},
    spec::{Spec, value},
};

const SERVER: Tool = Tool::pinned("rabbitmq-server", &["rabbitmq-server=4.2.5"]);

async fn start(site: &Site, [amqp, amqps, http, https]: [u16; 4]) -> Result<Process> {
    let ([mapper, peers], folder, server) = (site.ports()?, site.path(""), SERVER.path().await?);
    let settings = format!(
        "listeners.tcp.1 = 127.0.0.1:{amqp}
         listeners.ssl.1 = 127.0.0.1:{amqps}
         ssl_options.cacertfile = {folder}ca.pem
         ssl_options.certfile = {folder}server.pem
         ssl_options.keyfile = {folder}server.key
         ssl_options.verify = verify_peer
         ssl_options.fail_if_no_peer_cert = false
         ssl_cert_login_from = common_name
         auth_mechanisms.1 = PLAIN
         auth_mechanisms.2 = EXTERNAL
         management.tcp.ip = 127.0.0.1
         management.tcp.port = {http}
         management.ssl.ip = 127.0.0.1
         management.ssl.port = {https}
         management.ssl.certfile = {folder}server.pem
         management.ssl.keyfile = {folder}server.key
         distribution.listener.interface = 127.0.0.1
         collect_statistics_interval = 500
         default_user = shoal
         default_pass = {PASSWORD}\n"
    );
    site.sandbox.write("rabbitmq.conf", settings)?;
    site.sandbox.write(
        "plugins",
        "[rabbitmq_management,rabbitmq_auth_mechanism_ssl].",
    )?;
    // Left to itself, the broker starts a port mapper that outlives it.
    let epmd = Command::new(server.with_file_name("epmd"));
    site.start("epmd", epmd, &format!("-address 127.0.0.1 -port {mapper}"))?;
    let mut command = Command::new(&server);
    command.envs([
        (
            "PATH",
            format!(
                "{}:{}",
                server.with_file_name("").display(),
                env::var("PATH")?
            ),
        ),
        ("HOME", folder.clone()),
        ("ERL_EPMD_ADDRESS", "127.0.0.1".into()),
        ("ERL_EPMD_PORT", mapper.to_string()),
        ("RABBITMQ_DIST_PORT", peers.to_string()),
        ("RABBITMQ_NODENAME", "rabbit@localhost".into()),
        ("RABBITMQ_CONFIG_FILE", site.path("rabbitmq.conf")),
        ("RABBITMQ_ENABLED_PLUGINS_FILE", site.path("plugins")),
        ("RABBITMQ_MNESIA_BASE", site.path("data")),
        ("RABBITMQ_LOG_BASE", folder),
        ("RABBITMQ_LOGS", "-".into()),
    ]);
    site.start("server", command, "")
}

fn queue(host: &str, name: &str) -> Spec {
    Spec::new("rabbitmq")
        .auth("host", host)
        .with("queueName", name)
}

#[tokio::test]
async fn rabbitmq_is_read_over_amqp_and_http_and_heals() -> Result<()> {
    let site = Site::new()?;
    let ports @ [amqp, amqps, web, webs] = site.ports()?;
    let server = start(&site, ports).await?;
    let call = async |method: &str, path: &str, body: Value| {
        let request = http().request(
            method.parse()?,
            format!("http://127.0.0.1:{web}/api/{path}"),
        );
        send(request.basic_auth("shoal", Some(PASSWORD)).json(&body)).await
    };
    site.until("RabbitMQ", async || {
        call("PUT", "vhosts/shop", json!({})).await
    })
    .await?;
    let publish = async |vhost: &str, name: &str| {
        let message = json!({
            "routing_key": name, "properties": {"delivery_mode": 2}, "payload": "x", "payload_encoding": "string",
        });
        call(
            "POST",
            &format!("exchanges/{vhost}/amq.default/publish"),
            message,
        )
        .await
    };
    for (vhost, name, length) in [
        ("%2F", "orders", 3),
        ("shop", "eu/a", 1),
        ("shop", "eu/b", 4),
    ] {
        let path = format!("queues/{vhost}/{}", name.replace('/', "%2F"));
        call("PUT", &path, json!({"durable": true})).await?;
        for _ in 0..length {
            publish(vhost, name).await?;
        }
    }

    let host = |scheme, port| format!("{scheme}://shoal:{PASSWORD}@127.0.0.1:{port}");
    let authority = site.authority.certificate();
    for (plain, secure, missing) in [
        (host("amqp", amqp), host("amqps", amqps), "NOT_FOUND"),
        (host("http", web), host("https", webs), "no such queue"),
    ] {
        let orders = queue(&plain, "orders");
        let scaler = orders.scaler();
        reads(&*scaler, 3.0).await?;
        orders.reports("rabbitmq-orders", 20.0, 3.0, true).await?;
        queue(&plain, "missing").fails(missing).await?;
        assert_eq!(value(&*scaler).await?, 3.0);
        queue(&format!("{plain}/shop"), "eu/b").reads(4.0).await?;
        queue(&plain, "eu/a")
            .with("vhostName", "shop")
            .reads(1.0)
            .await?;
        queue(&format!("{plain}/blog"), "orders")
            .fails("host")
            .await?;
        orders
            .auth("username", "shoal")
            .auth("password", WRONG)
            .fails("ogin")
            .await?;
        queue(&secure, "orders").verifies(&authority, 3.0).await?;
        let leftover = queue(&plain, "orders").auth("ca", &authority);
        leftover.refused("s:// and its port in `host`");
        (leftover.clone().auth("tls", "enable")).refused("`tls` asks for TLS");
        assert_eq!(leftover.auth("tls", "disable").value().await?, 3.0);
    }

    let api = host("http", web);
    let matching = |pattern| queue(&format!("{api}/shop"), pattern).with("useRegex", "true");
    for (operation, expected) in [("sum", 5.0), ("max", 4.0), ("avg", 2.0)] {
        matching("^eu/.+")
            .with("operation", operation)
            .reads(expected)
            .await?;
    }
    assert_eq!(matching("^us/").value().await?, 0.0);
    matching("^eu/")
        .with("pageSize", "1")
        .fails("pageSize")
        .await?;
    let rate = matching("^eu/a")
        .and(&[("mode", "MessageRate"), ("value", "1")])
        .scaler();
    site.until("a rate", async || {
        publish("shop", "eu/a").await?;
        anyhow::ensure!(value(&*rate).await? > 0.0);
        Ok(())
    })
    .await?;
    for scheme in ["amqp", "http"] {
        let at = |address: &str| queue(&format!("{scheme}://shoal:{PASSWORD}@{address}"), "orders");
        a_crowd_shares(if scheme == "amqp" { amqp } else { web }, at, 3.0).await?;
    }

    let robot = site.authority.client("robot", None)?;
    let by_certificate = queue(&format!("amqps://127.0.0.1:{amqps}"), "orders")
        .auth("tls", "enable")
        .auth("ca", &authority)
        .auth("cert", &robot.certificate)
        .auth("key", &robot.key);
    let scaler = queue(&format!("amqp://robot:{WRONG}@127.0.0.1:{amqp}"), "orders").scaler();
    assert_eq!(fails(&*scaler, "ACCESS_REFUSED").await?, ErrorKind::Auth);
    call("PUT", "users/robot", json!({"password": WRONG, "tags": ""})).await?;
    call(
        "PUT",
        "permissions/%2F/robot",
        json!({"configure": ".*", "write": "", "read": ".*"}),
    )
    .await?;
    reads(&*scaler, 3.0).await?;
    assert_eq!(by_certificate.value().await?, 3.0);

    server.stop(PATIENCE).await;
    fails(&*scaler, "Connection refused").await?;
    site.sandbox.restart("server")?;
    reads(&*scaler, 3.0).await
}

#[tokio::test]
async fn the_management_api_takes_an_oauth_token_and_may_leave_out_unacknowledged_messages()
-> Result<()> {
    let server = Server::start(None, async |asked: Asked| match asked.uri().path() {
        "/token" => r#"{"access_token": "granted", "expires_in": 3600}"#,
        _ => r#"{"messages": 9, "messages_ready": 6}"#,
    })
    .await;
    let spec = queue(&format!("{}/rabbit/", server.url), "orders")
        .with("excludeUnacknowledged", "true")
        .auth("oauthTokenURI", &format!("{}/token", server.url))
        .auth("clientID", "shoal")
        .auth("clientSecret", PASSWORD);
    assert_eq!(spec.value().await?, 6.0);
    let asked = server.last();
    assert_eq!(asked.uri(), "/rabbit/api/queues/%2F/orders");
    assert_eq!(asked.headers()["authorization"], "Bearer granted");
    spec.auth("host", "amqp://127.0.0.1")
        .refused("needs the management API");
    Ok(())
}

#[tokio::test]
async fn a_new_queue_is_left_out_unless_the_others_are_idle_and_azure_tokens_are_sent() -> Result<()>
{
    let page = |busy| {
        Server::fixed(json!({"page_count": 1, "items": [{}, {"messages": busy}]}).to_string())
    };
    let (busy, idle, _entra) = (page(4).await, page(0).await, Entra::start().await);
    queue(&idle.url, ".*")
        .with("useRegex", "true")
        .fails("no statistics")
        .await?;
    let spec = queue(&busy.url, ".*")
        .with("useRegex", "true")
        .auth("workloadIdentityResource", "api://rabbit");
    assert_eq!(spec.identity("azure-workload").value().await?, 4.0);
    assert!(entra::bears(&busy.last(), "api://rabbit"));
    Ok(())
}
