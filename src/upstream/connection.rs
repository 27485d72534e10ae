//! One connection to a server, and one exchange on it.

use std::error::Error;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use http::header::{HOST, TRANSFER_ENCODING};
use http::uri::{Authority, Scheme};
use http::{Request, Response, Uri};
use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsConnector;
use url::Host;

use super::{Body, BodyError, Failure};
use crate::config::upstream::Origin;

/// Busy connections are never seen idle, so only their age moves them to a name's new address.
const MAX_AGE: Duration = Duration::from_secs(60);

pub enum Unanswered {
    /// No byte left, so the request may go elsewhere. With the cause.
    Unsent(Box<Request<Body>>, String),
    Failed(Failure),
}

pub struct Connection {
    sender: Sender,
    pub address: SocketAddr,
    opened: Instant,
    /// When its last exchange began.
    pub used: Instant,
}

enum Sender {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

impl Connection {
    pub async fn open(
        address: SocketAddr,
        host: &Host,
        tls: Option<&TlsConnector>,
        http2: bool,
    ) -> anyhow::Result<Self> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        let sender = match tls {
            None => handshake(socket, http2).await?,
            Some(connector) => {
                let name = match host {
                    Host::Domain(name) => ServerName::try_from(name.clone())?,
                    _ => address.ip().into(),
                };
                let protocol = if http2 { &b"h2"[..] } else { b"http/1.1" };
                handshake(connector.with_alpn(vec![protocol.to_vec()]).connect(name, socket).await?, http2)
                    .await?
            }
        };
        let now = Instant::now();
        Ok(Self { sender, address, opened: now, used: now })
    }

    pub fn is_ready(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender) => sender.is_ready(),
            Sender::Http2(sender) => sender.is_ready(),
        }
    }

    pub fn is_open(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender) => !sender.is_closed(),
            Sender::Http2(sender) => !sender.is_closed(),
        }
    }

    pub fn is_old(&self) -> bool {
        self.used.saturating_duration_since(self.opened) > MAX_AGE
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.sender, Sender::Http2(_))
    }

    /// Another handle, if requests can share this connection.
    pub fn share(&self) -> Option<Self> {
        let Sender::Http2(sender) = &self.sender else { return None };
        Some(Self { sender: Sender::Http2(sender.clone()), used: Instant::now(), ..*self })
    }

    /// `patience` runs from `now`, or from the last part of a body that the client is still sending.
    pub async fn exchange(
        &mut self,
        mut request: Request<Body>,
        origin: &Origin,
        patience: Duration,
        now: Instant,
    ) -> Result<Response<Body>, Unanswered> {
        self.used = self.used.max(now);
        let upload = request.body_mut().watch_progress();
        let mut answer = pin!(match &mut self.sender {
            Sender::Http1(sender) => futures_util::future::Either::Left(sender.try_send_request(request)),
            Sender::Http2(sender) =>
                futures_util::future::Either::Right(sender.try_send_request(for_http2(request, origin))),
        });
        let mut deadline = self.used + patience;
        loop {
            if let Ok(answer) = timeout_at(deadline, &mut answer).await {
                let stream = |body: Incoming| Body::streaming(body, u64::MAX, patience);
                return answer.map(|response| response.map(stream)).map_err(unanswered);
            }
            let extended = upload.as_ref().map(|progress| *progress.lock() + patience);
            deadline =
                extended.filter(|later| *later > deadline).ok_or(Unanswered::Failed(Failure::TimedOut))?;
        }
    }
}

async fn handshake(
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    http2: bool,
) -> hyper::Result<Sender> {
    let socket = TokioIo::new(socket);
    if http2 {
        let (sender, driver) = http2::handshake(TokioExecutor::new(), socket).await?;
        tokio::spawn(driver);
        Ok(Sender::Http2(sender))
    } else {
        let (sender, driver) = http1::Builder::new().writev(false).handshake(socket).await?;
        tokio::spawn(driver.with_upgrades());
        Ok(Sender::Http1(sender))
    }
}

/// HTTP/2 carries the scheme and the host in the URI, and frames bodies by itself.
fn for_http2(request: Request<Body>, origin: &Origin) -> Request<Body> {
    let (mut head, body) = request.into_parts();
    head.headers.remove(TRANSFER_ENCODING);
    let mut uri = head.uri.into_parts();
    uri.scheme = Some(if origin.tls { Scheme::HTTPS } else { Scheme::HTTP });
    uri.authority = head
        .headers
        .remove(HOST)
        .and_then(|host| Authority::try_from(host.as_bytes()).ok())
        .or(uri.authority);
    head.uri = Uri::from_parts(uri).unwrap_or_default();
    Request::from_parts(head, body)
}

fn unanswered(mut error: TrySendError<Request<Body>>) -> Unanswered {
    let unsent = error.take_message();
    let error = error.into_error();
    match (unsent, error.source().and_then(|source| source.downcast_ref::<BodyError>())) {
        (Some(request), _) => Unanswered::Unsent(Box::new(request), error.to_string()),
        (None, Some(body)) => Unanswered::Failed(Failure::RequestBody(body.clone())),
        (None, None) => Unanswered::Failed(Failure::Broken(error.to_string())),
    }
}
