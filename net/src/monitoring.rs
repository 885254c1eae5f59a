//! `/metrics`, `/livez` and `/readyz`, on a thread of their own.

use std::convert::Infallible;
use std::fmt::{Display, Write};
use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use tokio::sync::Semaphore;

/// A connection carries one request, which must be over within this time.
const PATIENCE: Duration = Duration::from_secs(5);
const MOST_CONNECTIONS: usize = 256;
const LONGEST_REQUEST: usize = 16 * 1024;

/// A process that is watched. It must answer however busy it is.
pub trait Subject: Send + Sync + 'static {
    fn metrics(&self) -> impl Future<Output = Metrics> + Send;
    /// The error says why it should get no traffic.
    fn readiness(&self) -> Result<(), &'static str>;
}

/// Answers on the listeners until the process ends.
pub fn serve(listeners: Vec<TcpListener>, subject: Arc<impl Subject>) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _inside = runtime.enter();
    for listener in listeners {
        listener.set_nonblocking(true)?;
        runtime.spawn(accept(tokio::net::TcpListener::from_std(listener)?, Arc::clone(&subject)));
    }
    std::thread::Builder::new()
        .name("monitoring".into())
        .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(())
}

async fn accept(listener: tokio::net::TcpListener, subject: Arc<impl Subject>) {
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        let Ok((socket, _)) = listener.accept().await else {
            // With no descriptors left, the connection stays queued.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let subject = Arc::clone(&subject);
        tokio::spawn(async move {
            let service = service_fn(|request| answer(&*subject, request.uri().path().to_owned()));
            let mut http = http1::Builder::new();
            let connection =
                http.keep_alive(false).max_buf_size(LONGEST_REQUEST).serve_connection(TokioIo::new(socket), service);
            _ = tokio::time::timeout(PATIENCE, connection).await;
            drop(place);
        });
    }
}

async fn answer(subject: &impl Subject, path: String) -> Result<Response<String>, Infallible> {
    let (status, text) = match (&*path, subject.readiness()) {
        ("/metrics", _) => (StatusCode::OK, subject.metrics().await.text),
        ("/livez", _) | ("/readyz", Ok(())) => (StatusCode::OK, "ok\n".into()),
        ("/readyz", Err(reason)) => (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n")),
        _ => (StatusCode::NOT_FOUND, "there are /metrics, /livez and /readyz\n".into()),
    };
    let mut response = Response::new(text);
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static("text/plain; version=0.0.4"));
    Ok(response)
}

/// Figures in Prometheus's text format.
#[derive(Clone, Default)]
pub struct Metrics {
    text: String,
    family: String,
}

impl Metrics {
    /// Starts a family, whose samples follow. Its name decides its type: `_total` ends a counter's, and
    /// `_duration_seconds` a histogram's.
    pub fn family(&mut self, name: impl Display, help: &str) -> &mut Self {
        self.family = format!("slotwise_{name}");
        let (name, kinds) = (&self.family, [("_total", "counter"), ("_duration_seconds", "histogram")]);
        let kind = kinds.iter().find(|(end, _)| name.ends_with(end)).map_or("gauge", |(_, kind)| kind);
        _ = writeln!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        self
    }

    pub fn value(&mut self, value: impl Display) {
        self.sample("", &[], value);
    }

    /// `suffix` is for the parts of a histogram.
    pub fn sample(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let escape = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let labels: Vec<_> = labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escape(text))).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        _ = writeln!(self.text, "{}{suffix}{labels} {value}", self.family);
    }
}
