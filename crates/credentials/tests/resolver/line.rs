//! The way to the real API server, with a record of what passed and a switch that breaks it.

use std::sync::Arc;

use futures::StreamExt;
use http::{Request, Response, header::ACCEPT};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use kube::{Client, client::Body};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;

#[derive(Clone, Debug)]
pub struct Call {
    pub path: String,
    pub is_watch: bool,
    pub metadata_only: bool,
}

#[derive(Clone, Default)]
pub struct Line {
    calls: Arc<Mutex<Vec<Call>>>,
    down: watch::Sender<bool>,
    /// Answers for paths with this ending are held back.
    held: watch::Sender<Option<&'static str>>,
    /// Each open watch holds a clone.
    watches: Arc<()>,
}

impl Line {
    pub fn client(&self, real: Client) -> Client {
        let (calls, down) = (self.calls.clone(), self.down.subscribe());
        let held = self.held.clone();
        let watches = Arc::downgrade(&self.watches);
        let service = tower::service_fn(move |request: Request<Body>| {
            let accept = request.headers().get(ACCEPT);
            let is_watch = request.uri().to_string().contains("watch=true");
            calls.lock().push(Call {
                path: request.uri().path().into(),
                is_watch,
                metadata_only: format!("{accept:?}").contains("PartialObjectMetadata"),
            });
            let (real, mut down, watches) = (real.clone(), down.clone(), watches.clone());
            let (held, path) = (held.clone(), request.uri().path().to_owned());
            async move {
                if *down.borrow() {
                    return Ok::<_, kube::Error>(outage(is_watch).map(BodyExt::boxed_unsync));
                }
                let response = real.send(request).await?;
                let passes = |held: &Option<&str>| !held.is_some_and(|end| path.ends_with(end));
                drop(held.subscribe().wait_for(passes).await);
                let open = watches.upgrade().filter(|_| is_watch);
                let cut = async move {
                    let _open = open;
                    drop(down.wait_for(|down| *down && is_watch).await);
                };
                Ok(response.map(|body| {
                    let frames = BodyStream::new(body).take_until(cut);
                    StreamBody::new(frames).boxed_unsync()
                }))
            }
        });
        Client::new(service, "default")
    }

    /// While it is down, calls fail with 503, and watches end and cannot be resumed.
    pub fn set_down(&self, down: bool) {
        self.down.send_replace(down);
    }

    pub fn hold(&self, ending: Option<&'static str>) {
        self.held.send_replace(ending);
    }

    pub fn answers_held(&self) -> usize {
        self.held.receiver_count()
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().clone()
    }

    /// How many calls, other than watches, went to a path with this ending.
    pub fn count(&self, ending: &str) -> usize {
        let matches = |call: &&Call| !call.is_watch && call.path.ends_with(ending);
        self.calls.lock().iter().filter(matches).count()
    }

    pub fn open_watches(&self) -> usize {
        Arc::strong_count(&self.watches) - 1
    }
}

fn outage(is_watch: bool) -> Response<Body> {
    let status = |code| json!({"status": "Failure", "message": "out of order", "code": code});
    let (response, body) = if is_watch {
        let event = json!({"type": "ERROR", "object": status(410)});
        (Response::builder(), event)
    } else {
        (Response::builder().status(503), status(503))
    };
    let body = Body::from(format!("{body}\n").into_bytes());
    response.body(body).expect("the response is valid")
}
