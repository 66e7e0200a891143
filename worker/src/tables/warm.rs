//! The background of a worker, which makes one table at a time: from the cache, or by building.

use std::{collections::HashMap, convert::Infallible, mem::take, sync::Arc, time::Duration};

use bucketworks_backend::{Builder, Cancel, Column, Layout, Table};
use futures::FutureExt;
use tokio::{
    sync::mpsc,
    task::{JoinError, spawn_blocking},
    time::timeout,
};

use super::{cache::ColumnCache, requests::TableRequest};
use crate::{Config, State, task::CancelOnDrop};

/// How often it looks for the columns that another worker is building.
const POLL: Duration = Duration::from_millis(250);
/// How often it plans even if nothing has changed, so that idle stripes give their memory up.
const REVIEW: Duration = Duration::from_secs(600);

pub(crate) struct Warmer<'a> {
    state: &'a Arc<State>,
    cache: ColumnCache<'a>,
}

#[derive(Debug, thiserror::Error)]
enum BuildError {
    #[error(transparent)]
    Engine(#[from] bucketworks_backend::Error),
    #[error(transparent)]
    Interrupted(#[from] JoinError),
}

impl<'a> Warmer<'a> {
    pub(crate) fn new(state: &'a Arc<State>) -> Self {
        let cache = state.config.tables.cache.as_ref();
        Self { state, cache: ColumnCache::new(cache, &state.metrics) }
    }

    pub(crate) async fn run(mut self) -> Infallible {
        let (State { tables, metrics, .. }, mut claimed) = (&**self.state, Vec::new());
        // The columns in hand for tables whose other columns another worker is building.
        let mut partial = HashMap::new();
        let mut changed = false;
        loop {
            // A request takes its stripe's columns along, so none may be open during a plan.
            if take(&mut changed) | tables.changed.notified().now_or_never().is_some() {
                partial.clear();
                self.plan().await;
            }
            metrics.table_bytes.set(tables.bytes() as i64);
            let Some(mut request) = tables.next_request(&claimed) else {
                let idle = take(&mut claimed).is_empty();
                let wait = timeout(if idle { REVIEW } else { POLL }, tables.changed.notified());
                changed = wait.await.is_ok() || idle;
                continue;
            };
            request.kept.extend(partial.remove(&request.key).into_iter().flatten());
            match self.make(&mut request).await {
                Ok(Some(table)) => tables.deliver(&request, Ok(table)),
                Ok(None) => {
                    claimed.push(request.key);
                    partial.insert(request.key, request.kept);
                }
                Err(error) => {
                    tracing::error!(fault = %error, "a set goes without its table");
                    metrics.table_failures.inc();
                    tables.deliver(&request, Err(error.to_string()));
                }
            }
        }
    }

    async fn plan(&self) {
        let state = self.state.clone();
        let planned = spawn_blocking(move || {
            let Config { tables, backend, .. } = &state.config;
            state.tables.plan(tables.memory, &**backend, tables.constraints);
        });
        if let Err(error) = planned.await {
            tracing::error!(%error, "cannot plan the tables");
        }
    }

    /// The table, unless another worker is building what it lacks.
    async fn make(&mut self, request: &mut TableRequest) -> Result<Option<Table>, BuildError> {
        let TableRequest { key, layout, .. } = *request;
        debug_assert!(layout != Layout::NONE);
        let bytes = request.stripe.count * key.group.point_bytes();
        let mut missing = Vec::new();
        for column in layout.columns() {
            let builder = self.state.config.tables.builder.clone();
            if let Some(kept) = request.kept.get(&column).cloned() {
                if self.cache.lacks(key, column, bytes).await {
                    let raw = spawn_blocking(move || builder.save(&kept)).await??;
                    self.cache.put(key, column, raw).await;
                }
            } else if let Some(raw) = self.cache.get(key, column, bytes).await {
                let loaded = spawn_blocking(move || builder.load(key.group, &raw, key.check));
                request.kept.insert(column, Arc::new(loaded.await??));
                self.state.metrics.table_loads.with_label_values(&["redis"]).inc();
            } else {
                if missing.is_empty() && !self.cache.claim(key, layout).await {
                    return Ok(None);
                }
                missing.push(column);
            }
        }
        if !missing.is_empty() {
            let built = self.build(request, missing).await;
            self.cache.release(key, layout).await;
            built?;
        }
        Ok(Table::new(layout, |column| request.kept.get(&column).cloned()))
    }

    /// Each column goes to the cache while the next is built.
    async fn build(
        &mut self,
        request: &mut TableRequest,
        columns: Vec<Column>,
    ) -> Result<(), BuildError> {
        let (key, stripe) = (request.key, request.stripe.clone());
        let (backend, guard) = (self.state.config.tables.builder.clone(), CancelOnDrop::default());
        let (cancel, (sender, mut built)): (Arc<Cancel>, _) = (guard.0.clone(), mpsc::channel(1));
        let building = spawn_blocking(move || {
            let mut builder = Builder::new(&*backend, (key.group, key.check), &stripe, &cancel)?;
            columns.into_iter().try_for_each(|column| {
                let sent = sender.blocking_send((column, builder.column(column)?));
                sent.map_err(|_| bucketworks_backend::Error::Cancelled)
            })
        });
        while let Some((column, (raw, loaded))) = built.recv().await {
            request.kept.insert(column, loaded);
            self.state.metrics.table_loads.with_label_values(&["built"]).inc();
            self.cache.put(key, column, raw).await;
        }
        Ok(building.await??)
    }
}
