//! Choosing the next table for the [`Warmer`](super::Warmer) to make, and storing the result.

use std::{collections::HashMap, sync::Arc};

use bucketworks_backend::{Column, Layout, Stripe, Table};
use bytes::Bytes;

use super::{Tables, set::SetTables};
use crate::stripes::StripeKey;

/// One stripe's table, to be made.
pub(super) struct TableRequest {
    pub(super) set: Bytes,
    pub(super) key: StripeKey,
    pub(super) stripe: Arc<Stripe>,
    pub(super) layout: Layout,
    /// The columns of that layout that the stripe has already.
    pub(super) kept: HashMap<Column, Arc<Stripe>>,
}

impl Tables {
    /// The next table to make: that of the most recently used stripe which needs one and is not in
    /// `skip`. The stripe's old columns that the new layout lacks are freed now, so that memory stays
    /// within the plan.
    pub(super) fn next_request(&self, skip: &[StripeKey]) -> Option<TableRequest> {
        let mut sets = self.sets();
        let open = sets.iter_mut().filter(|(_, set)| set.planned && set.failure.is_none());
        let pending = open.flat_map(|(id, SetTables { stripes, layout, .. })| {
            let layout = *layout;
            let stripes = stripes
                .iter_mut()
                .filter(move |(key, entry)| entry.is_pending(layout) && !skip.contains(key));
            stripes.map(move |(key, entry)| (id, layout, *key, entry))
        });
        let (set, layout, key, entry) = pending.max_by_key(|(.., entry)| entry.used)?;
        let table = if entry.is_warm(layout) { entry.table.clone() } else { entry.table.take() };
        let kept =
            layout.columns().filter_map(|column| Some((column, table.as_ref()?.get(column)?)));
        Some(TableRequest {
            set: set.clone(),
            key,
            stripe: entry.stripe.upgrade()?,
            layout,
            kept: kept.collect(),
        })
    }

    pub(super) fn deliver(&self, request: &TableRequest, table: Result<Table, String>) {
        let mut sets = self.sets();
        let Some(set) = sets.get_mut(&request.set) else { return };
        match (table, set.stripes.get_mut(&request.key)) {
            (Ok(table), Some(entry)) => (entry.table, entry.offered) = (Some(table), true),
            (Ok(_), None) => {}
            (Err(failure), _) => set.failure = Some(failure),
        }
    }
}
