//! An HTTP server that answers as a test tells it to, and remembers what it was asked.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Response};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

use super::scratch::free_port;
use super::wait::eventually;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With the query, as it was sent.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub received: Instant,
    /// The status that the script chose, or `None` if it hung up or is choosing now.
    pub status: Option<u16>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).expect("the request's body is JSON")
    }
}

#[derive(Clone, Default)]
pub struct Reply {
    status: Option<u16>,
    headers: Vec<(String, String)>,
    body: Bytes,
    delay: Duration,
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self { status: Some(status), ..Self::default() }
    }

    pub fn json(value: &Value) -> Self {
        Self::status(200).header("content-type", "application/json").body(value.to_string())
    }

    /// Closes the connection without an answer.
    pub fn hang_up() -> Self {
        Self::default()
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Answers after a delay that holds up no other request.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }
}

struct State {
    script: Box<dyn FnMut(&Request) -> Reply + Send>,
    requests: Vec<Request>,
}

pub struct HttpServer {
    pub port: u16,
    state: Arc<Mutex<State>>,
    runtime: Option<Runtime>,
}

impl HttpServer {
    /// The script sees one request at a time, so it may keep state but must not block.
    pub fn start(script: impl FnMut(&Request) -> Reply + Send + 'static) -> Self {
        let state = Arc::new(Mutex::new(State { script: Box::new(script), requests: Vec::new() }));
        let mut server = Self { port: free_port(), state, runtime: None };
        server.restart();
        server
    }

    pub fn always(status: u16) -> Self {
        Self::start(move |_| Reply::status(status))
    }

    /// `http://127.0.0.1:PORT`, with no slash at the end.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn set_script(&self, script: impl FnMut(&Request) -> Reply + Send + 'static) {
        self.state.lock().unwrap().script = Box::new(script);
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }

    /// The requests that were answered with a 2xx status.
    pub fn accepted(&self) -> Vec<Request> {
        self.requests().into_iter().filter(|request| matches!(request.status, Some(200..300))).collect()
    }

    /// Waits until at least `count` requests were accepted, and returns all that were.
    #[track_caller]
    pub fn wait_for_accepted(&self, count: usize) -> Vec<Request> {
        eventually(&format!("{count} accepted requests"), || {
            let accepted = self.accepted();
            if accepted.len() >= count { Ok(accepted) } else { Err(format!("found {}", accepted.len())) }
        })
    }

    /// Closes every connection, and refuses new ones until [`Self::restart`].
    pub fn stop(&mut self) {
        self.runtime = None;
    }

    pub fn restart(&mut self) {
        self.stop();
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        // A process that another test is starting holds a copy of the old socket for a moment.
        let listener = eventually("the port", || runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, self.port))));
        runtime.spawn(serve(listener, self.state.clone()));
        self.runtime = Some(runtime);
    }
}

async fn serve(listener: TcpListener, state: Arc<Mutex<State>>) {
    loop {
        let Ok((stream, _)) = listener.accept().await else { continue };
        let state = state.clone();
        let service = service_fn(move |request| answer(request, state.clone()));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn answer(request: hyper::Request<Incoming>, state: Arc<Mutex<State>>) -> anyhow::Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let request = Request {
        method: head.method.to_string(),
        path: head.uri.to_string(),
        headers: head.headers,
        body: body.collect().await?.to_bytes(),
        received: Instant::now(),
        status: None,
    };
    let reply = {
        let mut state = state.lock().unwrap();
        let reply = (state.script)(&request);
        state.requests.push(Request { status: reply.status, ..request });
        reply
    };
    if !reply.delay.is_zero() {
        tokio::time::sleep(reply.delay).await;
    }
    let Some(status) = reply.status else { anyhow::bail!("hanging up") };
    let response =
        reply.headers.iter().fold(Response::builder(), |response, (name, value)| response.header(name, value));
    Ok(response.status(status).body(Full::new(reply.body))?)
}
