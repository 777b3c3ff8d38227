//! The triggers on brokers and databases. A server is slow to start, so each has few, long tests.

mod activemq;
mod artemis;
mod beanstalkd;
#[cfg(feature = "cassandra")]
mod cassandra;
mod checks;
mod etcd;
mod loki;
#[cfg(feature = "mongodb")]
mod mongodb;
#[cfg(feature = "mssql")]
mod mssql;
#[cfg(feature = "mysql")]
mod mysql;
mod nats;
#[cfg(feature = "postgresql")]
mod postgresql;
mod pulsar;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
#[cfg(feature = "redis")]
mod redis;
mod search;
#[cfg(feature = "mssql")]
mod tds;
mod temporal;

const PASSWORD: &str = "herring-and-sprat";
const WRONG: &str = "hunter2";

/// For setting a server up over HTTP.
fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

/// The body of a reply that must be a success.
async fn send(request: reqwest::RequestBuilder) -> anyhow::Result<String> {
    let reply = request.send().await?;
    let (status, body) = (reply.status(), reply.text().await?);
    anyhow::ensure!(status.is_success(), "{status}: {body}");
    Ok(body)
}
