//! The server behind a live page, and its client. It listens on loopback alone.
//!
//! The page is at `/`, and every other path is a call that takes and gives JSON. A browser that
//! shows a page of another origin can reach loopback too, so a call must name this server as its
//! host (against DNS rebinding) and as its origin if it has one, and must be posted as JSON, which
//! no form can do. No other page may frame ours.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use tokio::sync::oneshot;

const JSON: &str = "application/json";
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
                      img-src data:; connect-src 'self'; frame-ancestors 'none'";
/// A call may load a large file.
const CALL_TIME: Duration = Duration::from_secs(300);

/// The style sheet of the reports, for live pages to share.
pub const STYLE: &str = include_str!("page.css");

/// Answers the call of this name and body, or refuses it with a message.
pub type Calls = dyn Fn(&str, &str) -> Result<String, String> + Send + Sync;

/// A running server. Dropping it stops it.
#[derive(Debug)]
pub struct Server {
    port: u16,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    /// Serves `page` and `calls` on the socket that [`listen`] gave.
    pub fn start(listener: TcpListener, page: String, calls: Arc<Calls>) -> io::Result<Self> {
        let (port, (stop, stopped)) = (listener.local_addr()?.port(), oneshot::channel());
        listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let site = Arc::new((page, calls));
        let router = axum::Router::new().fallback(move |method, uri, headers, body| {
            let site = Arc::clone(&site);
            let work = tokio::task::spawn_blocking(move || answer(&site.0, &*site.1, method, uri, headers, body));
            async { work.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response()) }
        });
        let serve = move || {
            runtime.spawn(async { axum::serve(listener, router).await });
            let _ = runtime.block_on(stopped);
        };
        Ok(Self { port, running: Some((stop, std::thread::Builder::new().name("strehl-page".into()).spawn(serve)?)) })
    }

    /// The port that it listens on.
    pub fn port(&self) -> u16 {
        self.port
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// Takes a loopback port; any free one for 0.
pub fn listen(port: u16) -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))
}

fn answer(page: &str, calls: &Calls, method: Method, uri: Uri, headers: HeaderMap, body: String) -> Response {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or(""));
    // Any port, since an SSH tunnel may give it another.
    let host = text(header::HOST).unwrap_or("");
    let is_local = matches!(host.rsplit_once(':').map_or(host, |(name, _)| name), "127.0.0.1" | "localhost");
    if !is_local || text(header::ORIGIN).is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
        return (StatusCode::FORBIDDEN, "only this server's own page may call it").into_response();
    }
    match (method, uri.path().trim_start_matches('/')) {
        (Method::GET, "") => {
            let kind = (header::CONTENT_TYPE, "text/html; charset=utf-8");
            ([kind, (header::CONTENT_SECURITY_POLICY, POLICY)], page.to_owned()).into_response()
        }
        (Method::POST, name) if text(header::CONTENT_TYPE).and_then(|kind| kind.split(';').next()) == Some(JSON) => {
            match calls(name, &body) {
                Ok(json) => ([(header::CONTENT_TYPE, JSON)], json).into_response(),
                Err(message) => (StatusCode::BAD_REQUEST, message).into_response(),
            }
        }
        _ => (StatusCode::FORBIDDEN, "a call is a POST of application/json").into_response(),
    }
}

/// Makes a call to the server on `port`, and gives its answer or its refusal.
pub fn call(port: u16, name: &str, json: &str) -> io::Result<Result<String, String>> {
    let request = ureq::post(format!("http://127.0.0.1:{port}/{name}")).content_type(JSON).config();
    let request = request.proxy(None).max_redirects(0).http_status_as_error(false).timeout_global(Some(CALL_TIME));
    let mut response = request.build().send(json).map_err(ureq::Error::into_io)?;
    let text = response.body_mut().read_to_string().map_err(ureq::Error::into_io)?;
    Ok(if response.status().is_success() { Ok(text) } else { Err(text) })
}
