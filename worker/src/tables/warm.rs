//! The background task that makes a worker's tables, one stripe at a time. It loads each column
//! from the shared cache if it can, and otherwise builds it.

use std::{collections::HashMap, convert::Infallible, mem::take, sync::Arc, time::Duration};

use bucketworks_backend::{Builder, Column, Error, Layout, Table};
use bucketworks_proto::Failure;
use futures::FutureExt;
use tokio::{
    sync::mpsc,
    task::spawn_blocking,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    Memory,
    cache::{CLAIM_RENEWAL, ColumnCache},
    requests::TableRequest,
};
use crate::{
    Config, State,
    door::{Class, QueueId, WorkKind, WorkTicket},
};

/// Beside the columns, which the plan has room for, a builder holds this many times its stripe's
/// size: the copy that it doubles, the column in `raw` form, and those on their way to the cache.
pub(super) const SCRATCH_COPIES: u64 = 8;
/// How often the warmer looks whether another worker has finished its columns, or whether evicted
/// bases have been freed.
const POLL: Duration = Duration::from_millis(250);
/// How often the warmer plans even if nothing has changed, so that idle stripes lose their tables.
const REVIEW: Duration = Duration::from_secs(600);

pub(crate) struct Warmer<'a> {
    state: &'a Arc<State>,
    cache: ColumnCache<'a>,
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
            // A request holds references to its stripe's columns, so a plan could not free them.
            // Plan only between requests.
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

    /// Plans the layouts again, and waits until the bases that had to make room for them are freed.
    async fn plan(&self) {
        let state = self.state.clone();
        let planned = spawn_blocking(move || {
            let Config { tables, backend, .. } = &state.config;
            let memory = Memory::of(&state.config);
            let planned = state.tables.plan(memory, &**backend, tables.constraints);
            state.stripes.set_budget(memory.for_bases(planned))
        });
        match planned.await {
            Ok(evicted) => {
                while evicted.iter().any(|stripe| stripe.strong_count() > 0) {
                    sleep(POLL).await;
                }
            }
            Err(error) => tracing::error!(%error, "cannot plan the tables"),
        }
    }

    /// Makes one stripe's table. Returns `None` if another worker is building the columns that it
    /// lacks, or if its set has been forgotten.
    async fn make(&mut self, request: &mut TableRequest) -> Result<Option<Table>, Failure> {
        let TableRequest { key, layout, .. } = *request;
        debug_assert!(layout != Layout::NONE);
        let bytes = request.stripe.count * key.group.point_bytes();
        let queue = QueueId { class: Class::Table, small: false };
        let mut ticket = self.state.door.wait_for_place(queue).await;
        ticket.reserve(SCRATCH_COPIES * request.stripe.bytes as u64).await;
        let (ticket, mut missing) = (Arc::new(ticket), Vec::new());
        for column in layout.columns() {
            if let Some(kept) = request.kept.get(&column).cloned() {
                if self.cache.lacks(key, column, bytes).await {
                    let raw =
                        ticket.run(WorkKind::Load, move |threads| threads.backend.save(&kept));
                    self.cache.put(key, column, raw.await?).await;
                }
            } else if let Some(raw) = self.cache.get(key, column, bytes).await {
                let loaded = ticket.run(WorkKind::Load, move |threads| {
                    threads.backend.load(key.group, &raw, key.check)
                });
                request.kept.insert(column, Arc::new(loaded.await?));
                self.state.metrics.table_loads.with_label_values(&["redis"]).inc();
            } else {
                if missing.is_empty() && !self.cache.claim(key, layout).await {
                    return Ok(None);
                }
                missing.push(column);
            }
        }
        if !missing.is_empty() {
            let (state, set) = (self.state, request.set.clone());
            let built = tokio::select! {
                built = self.build(&ticket, request, missing) => built,
                () = state.tables.forgotten(&set) => Ok(()),
            };
            self.cache.release(key, layout).await;
            built?;
        }
        Ok(Table::new(layout, |column| request.kept.get(&column).cloned()))
    }

    /// Builds these columns. Each goes to the shared cache while the next is built.
    async fn build(
        &mut self,
        ticket: &Arc<WorkTicket>,
        request: &mut TableRequest,
        columns: Vec<Column>,
    ) -> Result<(), Failure> {
        let (key, stripe, (sender, mut built)) =
            (request.key, request.stripe.clone(), mpsc::channel(1));
        let building = ticket.run(WorkKind::Build, move |threads| {
            let bases = (key.group, key.check);
            let mut builder = Builder::new(threads.backend, bases, &stripe, threads.cancel)?;
            columns.into_iter().try_for_each(|column| {
                sender
                    .blocking_send((column, builder.column(column)?))
                    .map_err(|_| Error::Cancelled)
            })
        });
        let sharing = async {
            let mut renewal = Instant::now() + CLAIM_RENEWAL;
            loop {
                tokio::select! {
                    biased;
                    () = sleep_until(renewal) => {
                        self.cache.renew(key, request.layout).await;
                        renewal = Instant::now() + CLAIM_RENEWAL;
                    }
                    next = built.recv() => {
                        let Some((column, (raw, loaded))) = next else { break };
                        request.kept.insert(column, loaded);
                        self.state.metrics.table_loads.with_label_values(&["built"]).inc();
                        self.cache.put(key, column, raw).await;
                    }
                }
            }
        };
        tokio::join!(building, sharing).0
    }
}
