//! A loopback HTTP server that answers as a test tells it, and remembers what it was asked.

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    response::{IntoResponse, Response},
};
use http::{Request, request::Parts};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use rustls::ServerConfig;
use tokio::{
    io::{self, AsyncRead, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;

/// A Prometheus reply with the value 7.
pub const SEVEN: &str = r#"{"status":"success","data":{"resultType":"vector","result":[{"metric":{},"value":[1.5,"7"]}]}}"#;

pub type Asked = Request<String>;

#[derive(Default)]
pub struct Log {
    pub requests: Vec<Asked>,
    pub accepted: usize,
    pub open: usize,
    pub most_open: usize,
}

/// Stops, with its connections, when dropped.
pub struct Server {
    pub url: String,
    log: watch::Sender<Log>,
    _task: JoinSet<()>,
}

impl Server {
    /// Gives every request the same answer.
    pub async fn fixed(answer: impl IntoResponse + Clone + Send + Sync + 'static) -> Self {
        Self::start(None, move |_| std::future::ready(answer.clone())).await
    }

    /// Answers [`SEVEN`] over TLS.
    pub async fn tls(config: ServerConfig) -> Self {
        Self::start(Some(config), |_| async { SEVEN }).await
    }

    pub async fn start<F>(
        tls: Option<ServerConfig>,
        answer: impl Fn(Asked) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: IntoResponse> + Send + 'static,
    {
        let log = watch::Sender::new(Log::default());
        let requests = log.clone();
        let router = Router::new().fallback(async move |head: Parts, body: String| -> Response {
            let asked = Request::from_parts(head, body);
            requests.send_modify(|log| log.requests.push(asked.clone()));
            answer(asked).await.into_response()
        });
        let scheme = if tls.is_some() { "https" } else { "http" };
        let acceptor = tls.map(|config| TlsAcceptor::from(Arc::new(config)));
        Self::listen(scheme, log, move |stream| {
            let (router, acceptor) = (router.clone(), acceptor.clone());
            async move {
                let Some(acceptor) = acceptor else {
                    return serve(stream, router).await;
                };
                match acceptor.accept(stream).into_fallible().await {
                    Ok(stream) => serve(stream, router).await,
                    Err((_, stream)) => linger(stream).await,
                }
            }
        })
        .await
    }

    /// Sends these bytes, whatever they are, once it is spoken to.
    pub async fn raw(bytes: &'static [u8]) -> Self {
        Self::listen(
            "http",
            watch::Sender::default(),
            move |mut stream| async move {
                stream.readable().await.unwrap();
                stream.write_all(bytes).await.unwrap();
                linger(stream).await;
            },
        )
        .await
    }

    /// Takes connections, and never says a word.
    pub async fn silent() -> Self {
        Self::tcp(async |mut stream| _ = io::copy(&mut stream, &mut io::sink()).await).await
    }

    /// Passes bytes to and from a loopback port, after ending TLS if that is given.
    pub async fn relay(port: u16, tls: Option<ServerConfig>) -> Self {
        let acceptor = tls.map(|config| TlsAcceptor::from(Arc::new(config)));
        Self::tcp(move |stream| {
            let acceptor = acceptor.clone();
            async move {
                let Some(acceptor) = acceptor else {
                    return forward(stream, port).await;
                };
                match acceptor.accept(stream).into_fallible().await {
                    Ok(stream) => forward(stream, port).await,
                    Err((_, stream)) => linger(stream).await,
                }
            }
        })
        .await
    }

    pub async fn tcp<F>(handle: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        Self::listen("tcp", watch::Sender::default(), handle).await
    }

    async fn listen<F>(
        scheme: &str,
        log: watch::Sender<Log>,
        handle: impl Fn(TcpStream) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let counts = log.clone();
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                counts.send_modify(|log| {
                    (log.accepted, log.open) = (log.accepted + 1, log.open + 1);
                    log.most_open = log.most_open.max(log.open);
                });
                let (handling, counts) = (handle(stream), counts.clone());
                connections.spawn(async move {
                    handling.await;
                    counts.send_modify(|log| log.open -= 1);
                });
            }
        });
        Self {
            url,
            log,
            _task: task,
        }
    }

    /// As `host:port`.
    pub fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    pub fn log(&self) -> watch::Ref<'_, Log> {
        self.log.borrow()
    }

    pub fn last(&self) -> Asked {
        self.log()
            .requests
            .last()
            .expect("nothing was asked")
            .clone()
    }

    pub async fn until(&self, condition: impl FnMut(&Log) -> bool) {
        let mut log = self.log.subscribe();
        let waiting = tokio::time::timeout(Duration::from_secs(30), log.wait_for(condition));
        waiting.await.expect("the server never got there").unwrap();
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, router: Router) {
    // Clients hang up rudely in these tests.
    let _ = auto::Builder::new(TokioExecutor::new())
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
        .await;
}

async fn forward(mut client: impl AsyncRead + AsyncWrite + Unpin, port: u16) {
    if let Ok(mut server) = TcpStream::connect(("127.0.0.1", port)).await {
        let _ = io::copy_bidirectional(&mut client, &mut server).await;
    }
}

/// Closes without a reset, which could overtake what was sent.
async fn linger(mut stream: TcpStream) {
    let _ = stream.shutdown().await;
    let _ = io::copy(&mut stream, &mut io::sink()).await;
}
