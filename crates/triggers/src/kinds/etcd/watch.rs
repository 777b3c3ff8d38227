//! Keeps a watch on one key open, for as long as its stream is held.

use std::{sync::Arc, time::Duration};

use futures::{
    StreamExt,
    stream::{self, BoxStream},
};
use shoal_backend::{
    ErrorKind, ReadError,
    breaker::RECONNECT,
    net::{Connections, Query, grpc},
};
use tokio::time::{Instant, sleep, timeout};
use tonic::Streaming;

use super::{
    driver::{Connection, Etcd, number},
    proto::{WatchRequest, WatchResponse, watch_client::WatchClient, watch_request::Create},
};

const OPEN_TIMEOUT: Duration = Duration::from_secs(10);

/// An item each time that the key is set above `activation`. It never ends.
pub fn activations(
    query: &Query<Etcd>,
    activation: f64,
    silence: Duration,
) -> BoxStream<'static, ()> {
    let watch = Watch {
        pool: query.pool().clone(),
        key: query.request().clone(),
        activation,
        silence,
        connection: None,
        events: None,
        failures: 0,
    };
    let next = |mut watch: Watch| async {
        watch.next_activation().await;
        Some(((), watch))
    };
    stream::unfold(watch, next).boxed()
}

struct Watch {
    pool: Arc<Connections<Etcd>>,
    key: String,
    activation: f64,
    silence: Duration,
    connection: Option<Arc<Connection>>,
    events: Option<Streaming<WatchResponse>>,
    failures: u32,
}

impl Watch {
    async fn next_activation(&mut self) {
        loop {
            let since = Instant::now();
            let reply = self.next_reply().await;
            if since.elapsed() > RECONNECT.longest {
                self.failures = 0;
            }
            match reply {
                Ok(reply) => {
                    // A key that changes without pause must not keep the thread.
                    tokio::task::consume_budget().await;
                    let last = reply.events.last().and_then(|event| event.kv.as_ref());
                    if last
                        .and_then(number)
                        .is_some_and(|value| value > self.activation)
                    {
                        return;
                    }
                }
                // The polls report whatever is wrong.
                Err(error) => {
                    self.events = None;
                    if let Some(connection) = self.connection.take()
                        && error.kind() != ErrorKind::Reply
                    {
                        self.pool.driver().watches.forget(&connection).await;
                    }
                    self.failures = self.failures.saturating_add(1);
                    sleep(RECONNECT.after(self.failures)).await;
                }
            }
        }
    }

    async fn next_reply(&mut self) -> Result<WatchResponse, ReadError> {
        let late = |kind| move |_| ReadError::new(kind, "the watch is silent");
        let events = match self.events.take() {
            Some(events) => events,
            None => {
                (timeout(OPEN_TIMEOUT, self.open()).await).map_err(late(ErrorKind::Timeout))??
            }
        };
        let reply = timeout(self.silence, self.events.insert(events).message()).await;
        // A dead connection is left to TCP's probes: the interval may just be shorter than etcd's.
        match reply.map_err(late(ErrorKind::Reply))? {
            Ok(Some(reply)) if !reply.canceled => Ok(reply),
            Ok(Some(reply)) if reply.cancel_reason.contains("permission denied") => {
                Err(ReadError::reply(reply.cancel_reason))
            }
            Ok(_) => Err(ReadError::new(ErrorKind::Connect, "the watch has ended")),
            Err(status) => Err(grpc::explain("etcd", &status)),
        }
    }

    async fn open(&mut self) -> Result<Streaming<WatchResponse>, ReadError> {
        let shared = self.pool.driver().watches.get(self.pool.connect()).await?;
        let connection = self.connection.insert(shared);
        let create = WatchRequest {
            create_request: Some(Create {
                key: self.key.clone().into(),
                progress_notify: true,
            }),
        };
        // etcd goes on sending after the requests end, and a call with none left closes when dropped.
        let request = connection.request(stream::iter([create]));
        let opened = WatchClient::new(connection.channel.clone())
            .watch(request)
            .await;
        let opened = opened.map_err(|status| grpc::explain(&connection.member, &status))?;
        Ok(opened.into_inner())
    }
}
