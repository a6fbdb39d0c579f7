//! HTTP/1.1 to one server, over connections that are kept.
//!
//! A request's own future drives its connection. A task for each connection, as in hyper's pooled client, would cost
//! two more trips through the scheduler for every request.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Waker};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use siding_core::Failure;
use siding_core::failure::describe;
use siding_core::units::HumanDuration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_native_tls::TlsConnector;

use super::url::Origin;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Below the minute after which load balancers commonly drop an idle connection, some without a word.
const IDLE_TIMEOUT: Duration = Duration::from_secs(50);
/// Hundreds of connections open at once, and each look-up would take a thread.
const ADDRESSES_KEPT: Duration = Duration::from_secs(1);
const MAX_ANSWER_BYTES: usize = 64 << 10;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

type Connection = http1::Connection<TokioIo<Box<dyn Stream>>, Full<Bytes>>;
type Addresses = Result<Vec<SocketAddr>, String>;

pub struct Client {
    origin: Origin,
    tls: Option<TlsConnector>,
    timeout: Duration,
    answer_bytes: usize,
    /// The one used last is at the back.
    idle: Mutex<VecDeque<Box<Link>>>,
    addresses: tokio::sync::Mutex<Option<(Instant, Addresses)>>,
}

struct Link {
    sender: http1::SendRequest<Full<Bytes>>,
    /// `None` once it has closed.
    connection: Option<Connection>,
    used: Instant,
}

impl Client {
    pub fn new(origin: Origin, tls: Option<native_tls::TlsConnector>, timeout: Duration) -> Self {
        Self {
            tls: tls.map(Into::into),
            origin,
            timeout,
            answer_bytes: MAX_ANSWER_BYTES,
            idle: Mutex::default(),
            addresses: Default::default(),
        }
    }

    /// Reads on until an answer's body is longer than this.
    pub fn keeping(self, answer_bytes: usize) -> Self {
        Self { answer_bytes, ..self }
    }

    pub fn server(&self) -> &str {
        &self.origin.authority
    }

    /// The answer, with the start of its body. Once there is a status, trouble with the body changes nothing.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Vec<u8>>, Failure> {
        let mut now = Instant::now();
        let mut link = match self.reuse(now) {
            Some(link) => link,
            None => {
                let link = Box::pin(self.connect()).await.map_err(|why| self.unreachable(&why))?;
                now = Instant::now();
                link
            }
        };
        link.used = now;
        let mut answer = None;
        let ended = timeout_at(now + self.timeout, link.exchange(request, &mut answer, self.answer_bytes)).await;
        if let Ok(Ok(true)) = ended {
            self.idle().push_back(link);
        }
        answer.ok_or_else(|| match ended {
            Ok(Err(error)) => self.broken(&error),
            _ => Failure::unclear(format!("{} gave no answer in {}", self.server(), HumanDuration(self.timeout))),
        })
    }

    fn idle(&self) -> MutexGuard<'_, VecDeque<Box<Link>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn reuse(&self, now: Instant) -> Option<Box<Link>> {
        let mut idle = self.idle();
        while idle.pop_front_if(|link| now - link.used > IDLE_TIMEOUT).is_some() {}
        loop {
            let mut link = idle.pop_back()?;
            // Nobody watches an idle connection, so this is where it learns that the server has closed it.
            link.drive(&mut Context::from_waker(Waker::noop()));
            if link.connection.is_some() && link.sender.is_ready() {
                return Some(link);
            }
        }
    }

    async fn connect(&self) -> Result<Box<Link>, String> {
        let limit = self.timeout.min(CONNECT_TIMEOUT);
        let connecting = async {
            let socket = self.open_socket(limit).await?;
            let stream: Box<dyn Stream> = match &self.tls {
                Some(tls) => Box::new(tls.connect(&self.origin.host, socket).await.map_err(|it| tls_problem(&it))?),
                None => Box::new(socket),
            };
            let handshake = http1::Builder::new().title_case_headers(true).handshake(TokioIo::new(stream));
            let (sender, connection) = handshake.await.map_err(|error| describe(&error))?;
            Ok(Box::new(Link { sender, connection: Some(connection), used: Instant::now() }))
        };
        timeout(limit, connecting).await.unwrap_or_else(|_| Err(format!("no connection in {}", HumanDuration(limit))))
    }

    /// Tries each address in turn, with a share of the time.
    async fn open_socket(&self, limit: Duration) -> Result<TcpStream, String> {
        let addresses = self.look_up().await?;
        let mut problem = String::from("its name has no address");
        for &address in &addresses {
            let connected = timeout(limit / addresses.len().min(4) as u32, TcpStream::connect(address)).await;
            let socket = connected.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
            match socket.and_then(|socket| socket.set_nodelay(true).map(|()| socket)) {
                Ok(socket) => return Ok(socket),
                Err(error) => problem = error.to_string(),
            }
        }
        Err(problem)
    }

    async fn look_up(&self) -> Addresses {
        let mut known = self.addresses.lock().await;
        if let Some((_, addresses)) = known.as_ref().filter(|(found, _)| found.elapsed() < ADDRESSES_KEPT) {
            return addresses.clone();
        }
        let found = lookup_host((&*self.origin.host, self.origin.port)).await;
        known.insert((Instant::now(), found.map(Vec::from_iter).map_err(|error| error.to_string()))).1.clone()
    }

    fn unreachable(&self, why: &str) -> Failure {
        Failure::unreachable(format!("cannot connect to {}: {why}", self.server()))
    }

    #[cold]
    fn broken(&self, error: &hyper::Error) -> Failure {
        let why = describe(error);
        if why.contains("SSL routines") && why.contains("alert") {
            // In TLS 1.3 a server refuses our certificate only after the handshake has ended on our side.
            self.unreachable(&tls_problem(error))
        } else {
            Failure::unclear(format!("the request to {} failed: {why}", self.server()))
        }
    }
}

fn tls_problem(error: &dyn std::error::Error) -> String {
    let why = describe(error);
    let remedy = match &why {
        why if why.contains("mismatch") => "; the URL must name a host that the server's certificate lists",
        why if why.contains("certificate verify failed") => "; for a private CA, set `tls.ca_file`",
        why if why.contains("wrong version number") => "; if the server does not speak TLS, write http://",
        why if why.contains("alert") => "; if the server wants a client certificate, check `tls.cert_file`",
        _ => "",
    };
    format!("TLS failed: {why}{remedy}")
}

impl Link {
    fn drive(&mut self, context: &mut Context<'_>) {
        if self.connection.as_mut().is_some_and(|connection| Pin::new(connection).poll(context).is_ready()) {
            // Its error, if any, goes to the request.
            self.connection = None;
        }
    }

    /// Fills `answer` as it arrives, and says whether all of it was read.
    async fn exchange(
        &mut self,
        request: Request<Bytes>,
        answer: &mut Option<Response<Vec<u8>>>,
        limit: usize,
    ) -> hyper::Result<bool> {
        let response = self.sender.send_request(request.map(Full::new));
        let mut reading = pin!(async {
            let (head, body) = response.await?.into_parts();
            read_start(body, answer.insert(Response::from_parts(head, Vec::new())).body_mut(), limit).await
        });
        poll_fn(|context| {
            self.drive(context);
            reading.as_mut().poll(context)
        })
        .await
    }
}

async fn read_start(mut body: Incoming, start: &mut Vec<u8>, limit: usize) -> hyper::Result<bool> {
    while !body.is_end_stream()
        && let Some(frame) = body.frame().await
    {
        start.extend_from_slice(frame?.data_ref().map_or(&[], |data| data));
        if start.len() > limit {
            return Ok(false);
        }
    }
    Ok(true)
}
