//! Takes CloudEvents over HTTP, at any path.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Result, ensure};
use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode, Uri},
    routing::post,
};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    LoopbackServer,
    wait::{self, PATIENCE},
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Answer {
    #[default]
    Accept,
    Refuse(u16),
    Never,
}

#[derive(Clone, Debug)]
pub struct Delivery {
    pub answer: Answer,
    pub data: Value,
    headers: HeaderMap,
}

impl Delivery {
    /// Empty if the request had none.
    pub fn header(&self, name: &str) -> &str {
        let value = self.headers.get(name).and_then(|v| v.to_str().ok());
        value.unwrap_or_default()
    }
}

#[derive(Default)]
struct Inbox {
    answer: Answer,
    deliveries: Vec<Delivery>,
}

type Inboxes = Arc<Mutex<BTreeMap<String, Inbox>>>;

/// Each name is a sink of its own, on the one server.
pub struct EventSink {
    server: LoopbackServer,
    inboxes: Inboxes,
}

impl EventSink {
    pub fn start() -> Result<Self> {
        let inboxes = Inboxes::default();
        let routes = Router::new().route("/{name}", post(receive));
        let server = LoopbackServer::start(routes.with_state(inboxes.clone()))?;
        Ok(Self { server, inboxes })
    }

    pub fn uri(&self, name: &str) -> String {
        format!("{}/{name}", self.server.url())
    }

    pub fn answer(&self, name: &str, answer: Answer) {
        self.inboxes.lock().entry(name.into()).or_default().answer = answer;
    }

    /// Every request so far, whatever the answer was.
    pub fn deliveries(&self, name: &str) -> Vec<Delivery> {
        let inboxes = self.inboxes.lock();
        let inbox = inboxes.get(name);
        inbox.map_or_else(Vec::new, |inbox| inbox.deliveries.clone())
    }

    /// Waits until just these events have been accepted, in order, each given as `TYPE SUBJECT`.
    pub async fn wait_for(
        &self,
        name: &str,
        expected: &[impl AsRef<str>],
    ) -> Result<Vec<Delivery>> {
        let expected: Vec<_> = expected.iter().map(AsRef::as_ref).collect();
        wait::until(
            format!("{name} to get {expected:?}"),
            PATIENCE,
            async || {
                let mut accepted = self.deliveries(name);
                accepted.retain(|delivery| delivery.answer == Answer::Accept);
                let brief =
                    |d: &Delivery| format!("{} {}", d.header("ce-type"), d.header("ce-subject"));
                let seen: Vec<_> = accepted.iter().map(brief).collect();
                ensure!(seen == expected, "{seen:?}");
                Ok(accepted)
            },
        )
        .await
    }
}

async fn receive(
    State(inboxes): State<Inboxes>,
    uri: Uri,
    headers: HeaderMap,
    Json(data): Json<Value>,
) -> StatusCode {
    let answer = {
        let mut inboxes = inboxes.lock();
        let inbox = inboxes.entry(uri.path()[1..].into()).or_default();
        let answer = inbox.answer;
        inbox.deliveries.push(Delivery {
            answer,
            data,
            headers,
        });
        answer
    };
    match answer {
        Answer::Accept => StatusCode::ACCEPTED,
        Answer::Refuse(code) => StatusCode::from_u16(code).expect("a test gives a valid status"),
        Answer::Never => std::future::pending().await,
    }
}
