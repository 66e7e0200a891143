//! The HTTP side of a server: `/metrics`, `/healthz` and `/readyz`.

use std::sync::Arc;

use anyhow::Result;
use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use tokio::net::TcpListener;

/// Serves until it is dropped. `ready` says whether a job could run now.
pub(crate) async fn serve(
    listener: TcpListener,
    registry: Registry,
    ready: Arc<dyn Fn() -> bool + Send + Sync>,
) -> Result<()> {
    let metrics = move || async move {
        let text = TextEncoder::new().encode_to_string(&registry.gather());
        text.map(|text| ([(CONTENT_TYPE, TEXT_FORMAT)], text))
            .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    };
    let readiness = move || async move {
        if ready() {
            (StatusCode::OK, "ready\n")
        } else {
            (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
        }
    };
    let router = Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness));
    Ok(axum::serve(listener, router).await?)
}
