//! Reading that takes longer than a page may. The page shows its progress, and finds it again by its key.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use siding::letters::{self, Control};

use super::layout::Problem;
use super::{lock, random_id};

/// Each has a Kafka client and its buffers.
const MOST_RUNNING: usize = 2;
/// Small topics are read within this, and so show no progress bar.
const PAGE_WAITS: Duration = Duration::from_millis(80);
/// After this a page reads again.
const FRESH_FOR: Duration = Duration::from_secs(60);
const KEPT_FOR: Duration = Duration::from_secs(30 * 60);
/// A job that no page has asked about for this long makes room for another.
const ABANDONED_AFTER: Duration = Duration::from_secs(3);

pub struct Job<T> {
    pub id: String,
    pub control: Control,
    ended: OnceLock<(Result<T, Problem>, Instant)>,
}

impl<T> Job<T> {
    pub fn result(&self) -> Option<&Result<T, Problem>> {
        self.ended.get().map(|(result, _)| result)
    }

    /// A failure is kept only until its page has had time to show it.
    fn is_fresh(&self) -> bool {
        self.ended
            .get()
            .is_none_or(|(result, at)| at.elapsed() < if result.is_ok() { FRESH_FOR } else { ABANDONED_AFTER })
    }
}

pub struct Jobs<T> {
    /// The one asked about longest ago is first.
    slots: Mutex<Vec<Slot<T>>>,
    most: usize,
    /// A result of this kind is not kept beside a new job.
    is_bulky: fn(&T) -> bool,
}

struct Slot<T> {
    /// `None` once it is out of date.
    key: Option<String>,
    asked: Instant,
    job: Arc<Job<T>>,
}

impl<T> Drop for Slot<T> {
    fn drop(&mut self) {
        self.job.control.cancel();
    }
}

impl<T: Send + Sync + 'static> Jobs<T> {
    pub fn new(most: usize, is_bulky: fn(&T) -> bool) -> Self {
        Self { slots: Mutex::default(), most, is_bulky }
    }

    /// The job with this key, which is started unless there is a fresh one.
    pub fn obtain(
        &self,
        key: String,
        work: impl FnOnce(&Control) -> letters::Result<T> + Send + 'static,
    ) -> Result<Arc<Job<T>>, Problem> {
        let mut slots = lock(&self.slots);
        if let Some(at) = slots.iter().position(|slot| slot.key.as_ref() == Some(&key) && slot.job.is_fresh()) {
            let mut slot = slots.remove(at);
            slot.asked = Instant::now();
            let job = slot.job.clone();
            slots.push(slot);
            return Ok(job);
        }
        let is_running = |slot: &Slot<T>| slot.job.result().is_none();
        let is_bulky = |slot: &Slot<T>| matches!(slot.job.result(), Some(Ok(result)) if (self.is_bulky)(result));
        slots.retain(|slot| slot.asked.elapsed() < KEPT_FOR && !is_bulky(slot));
        if slots.iter().filter(|slot| is_running(slot)).count() >= MOST_RUNNING {
            let abandoned = slots.iter().position(|slot| is_running(slot) && slot.asked.elapsed() > ABANDONED_AFTER);
            let busy = "The console is reading topics for other pages. This one starts as soon as there is room.";
            slots.remove(abandoned.ok_or_else(|| Problem::new(StatusCode::SERVICE_UNAVAILABLE, busy))?);
        } else if let Some(oldest) = slots.iter().position(|it| !is_running(it)).filter(|_| slots.len() >= self.most) {
            slots.remove(oldest);
        }
        let job = Arc::new(Job { id: random_id(), control: Control::default(), ended: OnceLock::new() });
        let (shared, (running, ended)) = (job.clone(), mpsc::channel::<()>());
        spawn(move || {
            shared.ended.get_or_init(|| (guarded(|| work(&shared.control)), Instant::now()));
            drop(running);
        })?;
        slots.push(Slot { key: Some(key), asked: Instant::now(), job: job.clone() });
        drop(slots);
        let _ = ended.recv_timeout(PAGE_WAITS);
        Ok(job)
    }

    pub fn find(&self, id: &str) -> Option<Arc<Job<T>>> {
        let slots = lock(&self.slots);
        slots.iter().find(|slot| slot.job.id == id && slot.asked.elapsed() < KEPT_FOR).map(|slot| slot.job.clone())
    }

    /// Has pages read again, as after letters were resolved.
    pub fn outdate(&self) {
        lock(&self.slots).iter_mut().for_each(|slot| slot.key = None);
    }
}

pub fn spawn(work: impl FnOnce() + Send + 'static) -> Result<(), Problem> {
    let spawned = thread::Builder::new().name("siding-console".into()).spawn(work);
    spawned.map(drop).map_err(|why| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, why))
}

/// Work that panics still ends, so that no page waits for it.
pub fn guarded<T>(work: impl FnOnce() -> letters::Result<T>) -> Result<T, Problem> {
    let failed = |_| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "The work failed unexpectedly; see the log.");
    Ok(catch_unwind(AssertUnwindSafe(work)).map_err(failed)??)
}
