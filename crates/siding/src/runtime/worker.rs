//! A thread for the calls that block.

use std::sync::mpsc;
use std::task::Waker;
use std::thread;

use super::{Error, no_thread};

type Errand<S> = Box<dyn FnOnce(&mut S) + Send>;

/// Runs errands on its `S` in the order given, and ends after the last once it is dropped.
pub(super) struct Worker<S> {
    errands: mpsc::Sender<Errand<S>>,
    waker: Waker,
}

impl<S: Send + 'static> Worker<S> {
    pub fn spawn(name: &str, mut state: S, waker: &Waker) -> Result<Self, Error> {
        let (errands, inbox) = mpsc::channel::<Errand<S>>();
        let work = move || inbox.into_iter().for_each(|errand| errand(&mut state));
        thread::Builder::new().name(format!("siding-{name}")).spawn(work).map_err(no_thread)?;
        Ok(Self { errands, waker: waker.clone() })
    }

    /// The driver is woken when the answer is there.
    pub fn ask<T: Send + 'static>(&self, errand: impl FnOnce(&mut S) -> T + Send + 'static) -> Answer<T> {
        let (answer, waker) = (mpsc::sync_channel(1), self.waker.clone());
        let sent = self.errands.send(Box::new(move |state| {
            let _ = answer.0.send(errand(state));
            waker.wake();
        }));
        sent.expect("a worker outlives its handle");
        Answer(Some(answer.1))
    }
}

/// The answer to an errand. The default is that of none.
pub(super) struct Answer<T>(Option<mpsc::Receiver<T>>);

impl<T> Default for Answer<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> Answer<T> {
    #[inline]
    pub fn is_awaited(&self) -> bool {
        self.0.is_some()
    }

    /// Gives the answer once.
    #[inline]
    pub fn take(&mut self) -> Option<T> {
        let answer = match self.0.as_ref()?.try_recv() {
            Err(mpsc::TryRecvError::Empty) => return None,
            answer => answer.expect("an errand does not panic"),
        };
        self.0 = None;
        Some(answer)
    }
}

/// Destroying a Kafka client waits for its threads, which a dead broker or a slow DNS can hold up.
pub(super) fn discard(client: impl Send + 'static) {
    let _ = thread::Builder::new().name("siding-discard".into()).spawn(move || drop(client));
}
