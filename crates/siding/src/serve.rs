//! `/metrics`, `/healthz` and `/readyz`.

use std::fmt;
use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use prometheus_client::encoding::text::encode;
use prometheus_client::encoding::{DescriptorEncoder, EncodeLabelSet};
use prometheus_client::metrics::MetricType;
pub use prometheus_client::registry::Registry;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A probe passes, or says why it does not.
pub type Probe = Arc<dyn Fn() -> Result<(), String> + Send + Sync>;

pub fn operations(registry: Arc<Registry>, alive: Probe, ready: Probe) -> Router {
    let metrics = async move || {
        let mut text = String::new();
        match encode(&mut text, &registry) {
            Ok(()) => Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], text)),
            Err(_) => Err(StatusCode::INTERNAL_SERVER_ERROR),
        }
    };
    let probe = |probe: Probe| {
        get(async move || probe().map(|()| "ok\n").map_err(|why| (StatusCode::SERVICE_UNAVAILABLE, why + "\n")))
    };
    Router::new().route("/metrics", get(metrics)).route("/healthz", probe(alive)).route("/readyz", probe(ready))
}

pub(crate) fn counter<L: EncodeLabelSet>(
    encoder: &mut DescriptorEncoder,
    (name, help): (&str, &str),
    series: impl IntoIterator<Item = (L, u64)>,
) -> fmt::Result {
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
    series.into_iter().try_for_each(|(labels, count)| {
        family.encode_family(&labels)?.encode_counter::<[(&str, &str); 0], _, u64>(&count, None)
    })
}
