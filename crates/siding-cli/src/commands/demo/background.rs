//! Pipelines and servers that run beside a scene.

use std::net::{Ipv4Addr, TcpListener};
use std::thread::{self, JoinHandle};

use anyhow::{Context, anyhow};
use axum::Router;
use siding::{Pipeline, Report};
use tokio::sync::oneshot;

/// Work on a thread of its own. Dropping it stops the work and waits for it.
pub struct Background<T> {
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<anyhow::Result<T>>>,
}

impl<T: Send + 'static> Background<T> {
    fn start(work: impl AsyncFnOnce(oneshot::Receiver<()>) -> anyhow::Result<T> + Send + 'static) -> Self {
        let (stop, stopped) = oneshot::channel();
        let run = move || tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work(stopped));
        Self { stop: Some(stop), thread: Some(thread::spawn(run)) }
    }

    pub fn stop(mut self) -> anyhow::Result<T> {
        self.stop = None;
        let thread = self.thread.take().context("it has already stopped")?;
        thread.join().map_err(|_| anyhow!("a thread of the demo panicked"))?
    }
}

impl<T> Drop for Background<T> {
    fn drop(&mut self) {
        self.stop = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

pub fn run(pipeline: Pipeline) -> Background<Report> {
    Background::start(async |stopped| Ok(pipeline.run_until(async { drop(stopped.await) }).await?))
}

/// Serves on a loopback port, and returns `http://127.0.0.1:PORT`.
pub fn serve(routes: Router) -> anyhow::Result<(String, Background<()>)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let url = format!("http://{}", listener.local_addr()?);
    let server = Background::start(async |stopped| {
        tokio::select! {
            ended = axum::serve(tokio::net::TcpListener::from_std(listener)?, routes) => Ok(ended?),
            _ = stopped => Ok(()),
        }
    });
    Ok((url, server))
}
