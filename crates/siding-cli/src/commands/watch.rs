//! `siding watch`.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use serde_json::json;
use siding::monitor::{self, Discovered, View};
use siding::serve::{self, Registry};
use siding_pipeline::watch::WatchFile;

use super::stuck::failure;
use crate::connection::ConnectionArgs;
use crate::console::{Access, AccessArgs, Console};
use crate::exit::{Status, usage};
use crate::letters::PayloadArgs;
use crate::output::{counted, safe, say, shell_word, shorten};

/// Raise alerts for every consumer group and dead-letter topic, without pause
///
/// Works for consumers in any language, with no change to them, and only reads. With no file it follows every group and
/// each topic that is named like a dead-letter topic or has a ledger.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  siding watch --discover -b kafka:9092 > watch.yaml\n  \
                        siding watch watch.yaml --listen 127.0.0.1:9464\n  \
                        siding watch watch.yaml --listen 0.0.0.0:9464 --token-file console.token --allow-actions")]
pub struct Args {
    /// What to watch and whom to tell
    file: Option<PathBuf>,
    /// Serve the web console, /metrics, /healthz and /readyz on this address
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Print a starter file for the cluster, and exit
    #[arg(long, conflicts_with = "listen")]
    discover: bool,
    #[command(flatten)]
    payloads: PayloadArgs,
    #[command(flatten)]
    access: AccessArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let file = args.file.as_deref().map(WatchFile::read).transpose().map_err(usage)?;
    let WatchFile { mut connection, scope, alerts } = file.unwrap_or_default();
    args.connection.apply_to(&mut connection)?;
    if args.discover {
        print_starter(connection.brokers(), &monitor::discover(&connection).map_err(failure)?)?;
        return Ok(Status::Fine);
    }
    let listener = args.listen.as_deref().map(listen).transpose()?;
    let access = match &listener {
        Some(listener) => args.access.access(listener.local_addr()?, alerts.public_url.as_deref())?,
        None => Access::default(),
    };
    let payloads = args.payloads.payloads()?;
    if !alerts.reach_anyone(listener.is_some()) {
        tracing::warn!("alerts reach only this log; add a receiver under `alerts.notify`, or scrape --listen");
    }
    tracing::info!("watching {} every {}", connection.brokers(), alerts.interval);

    let mut registry = Registry::default();
    let monitor = monitor::watch(&connection, scope, alerts, &mut registry).map_err(failure)?;
    let typed = Some(args.connection.as_typed()).filter(|typed| !typed.is_empty());
    let options = typed.unwrap_or_else(|| format!(" -b {}", shell_word(connection.brokers())));
    let console = Console::new(monitor.view(), connection, options, payloads, access);
    let routes = operations(registry, monitor.view()).merge(console.routes());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        tokio::select! {
            () = siding::shutdown_signal() => Ok(()),
            served = serve_on(listener, routes) => served,
        }
    });
    console.stop();
    monitor.stop();
    runtime.shutdown_background();
    served.context("cannot serve HTTP")?;
    Ok(Status::Fine)
}

fn listen(address: &str) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind(address).map_err(|error| match error.kind() {
        io::ErrorKind::InvalidInput => {
            usage(format!("--listen takes HOST:PORT, such as 127.0.0.1:9464, not {address:?}"))
        }
        _ => anyhow::Error::new(error).context(format!("cannot listen on {address}")),
    })?;
    listener.set_nonblocking(true)?;
    tracing::info!("listening on http://{}", listener.local_addr()?);
    Ok(listener)
}

async fn serve_on(listener: Option<TcpListener>, routes: Router) -> io::Result<()> {
    let Some(listener) = listener else { return std::future::pending().await };
    let routes = routes.into_make_service_with_connect_info::<SocketAddr>();
    axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await
}

fn operations(registry: Registry, view: View) -> Router {
    let watched = view.clone();
    let alive = move || match watched.state().evaluated_ms.is_none() || watched.is_evaluating() {
        true => Ok(()),
        false => Err("alerts are no longer being evaluated".to_owned()),
    };
    // A watcher that loses the cluster stays ready: its metrics are what says so.
    let ready = move || {
        let state = view.state();
        state
            .groups_at_ms
            .and(state.letters_at_ms)
            .map(drop)
            .ok_or_else(|| "the cluster has not been seen yet".to_owned())
    };
    serve::operations(Arc::new(registry), Arc::new(alive), Arc::new(ready))
}

fn print_starter(brokers: &str, found: &Discovered) -> io::Result<()> {
    say!("kafka:\n  brokers: {}", json!(brokers))?;
    let groups = safe(&found.groups.join(", ")).into_owned();
    say!("\n# Found {}. {}", counted(found.groups.len() as u64, "group"), shorten(&groups, 500))?;
    say!("groups:\n  include: [\"*\"]\n  exclude: []")?;

    if found.dead_letters.is_empty() {
        say!("\n# No dead-letter topic was found. Without this key, each is watched as it appears.")?;
        say!("# dead_letters:\n#   - {{topic: orders.failed, source: orders}}")?;
    } else {
        say!(
            "\n# Only these are watched. Remove the key to watch each dead-letter topic as it appears.\ndead_letters:"
        )?;
    }
    for topic in &found.dead_letters {
        say!("  - topic: {}", json!(topic.name))?;
        match &topic.sources[..] {
            [] => say!("    # source: TOPIC   # unknown; the share of records that fail cannot be judged without it")?,
            [source] => say!("    source: {}", json!(source))?,
            sources => say!("    # Its sources are {}.", sources.join(", "))?,
        }
    }

    say!("\n# Topics, or groups, whose volume must not drop.\nvolume: []")?;
    say!(
        "\nalerts:\n  stuck_after: 1m\n  # Alerts reach nobody until one of these is set, or Prometheus scrapes --listen."
    )?;
    say!("  # notify:\n  #   - alertmanager: http://alertmanager:9093")?;
    say!("  #   - webhook: https://pager.example/hook\n  #   - slack: ${{SLACK_WEBHOOK_URL}}")
}
