//! Long work, with a progress bar and a clean stop.

use std::future::pending;
use std::thread;
use std::time::Duration;

use siding::letters::{Control, Result};
use tokio::sync::oneshot;

use super::failure;
use crate::output::Progress;

const REDRAW_EVERY: Duration = Duration::from_millis(100);

/// For work that changes nothing, which a signal may simply end.
pub fn with_progress<T>(work: impl FnOnce(&Control) -> Result<T>) -> anyhow::Result<T> {
    follow(work, pending())
}

/// SIGINT and SIGTERM cancel the work, and from now on no longer end the process.
pub fn interruptible<T>(work: impl FnOnce(&Control) -> Result<T>) -> anyhow::Result<T> {
    follow(work, async { siding::shutdown_signal().await })
}

fn follow<T>(work: impl FnOnce(&Control) -> Result<T>, stop: impl Future<Output = ()> + Send) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let control = &Control::default();
    let (working, ended) = oneshot::channel::<()>();
    let draw = || async {
        let bar = Progress::new();
        loop {
            tokio::time::sleep(REDRAW_EVERY).await;
            let progress = control.progress();
            bar.update(&progress.stage.to_string(), progress.done, progress.total);
        }
    };
    let cancel = async {
        stop.await;
        control.cancel();
        pending::<()>().await;
    };
    thread::scope(|scope| {
        scope.spawn(move || {
            runtime.block_on(async {
                tokio::select! { _ = ended => {}, () = draw() => {}, () = cancel => {} }
            });
        });
        let _working = working;
        work(control).map_err(failure)
    })
}
