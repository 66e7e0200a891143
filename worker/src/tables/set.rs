//! What a worker knows of one set's tables, stripe by stripe.

use std::{collections::HashMap, sync::Weak, time::Instant};

use bucketworks_backend::{Layout, Stripe, Table};

use super::{payback::Usage, trial::Sample};
use crate::stripes::StripeKey;

/// Why a set should have a table, from the weakest claim on memory to the strongest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Demand {
    None,
    /// Its last trial has found that the table pays.
    Earned,
    /// `bases prepare` has asked for it, or a kind of table is forced.
    Asked,
}

pub(super) struct SetTables {
    pub(super) stripes: HashMap<StripeKey, StripeTable>,
    /// The terms that tasks have computed on it.
    pub(super) terms: u64,
    pub(super) usage: Usage,
    /// A finished pass of a task, which the next trial will repeat.
    pub(super) sample: Option<Sample>,
    pub(super) demand: Demand,
    /// Whether `layout` was chosen for the stripes that the set has now.
    pub(super) planned: bool,
    pub(super) layout: Layout,
    pub(super) failure: Option<String>,
}

/// One stripe of a set, and its table if it has one.
pub(super) struct StripeTable {
    /// Weak, so that the cache of stripes alone decides how long the bases stay.
    pub(super) stripe: Weak<Stripe>,
    /// The stripe's points and bytes.
    pub(super) size: (u64, u64),
    pub(super) table: Option<Table>,
    /// Whether the table's columns have been offered to the shared cache.
    pub(super) offered: bool,
    pub(super) used: Instant,
}

impl StripeTable {
    pub(super) fn is_warm(&self, layout: Layout) -> bool {
        self.table.as_ref().is_some_and(|table| table.layout() == layout)
    }

    /// Whether the stripe's table is still to be made, or to be offered to the shared cache.
    pub(super) fn is_pending(&self, layout: Layout) -> bool {
        layout != Layout::NONE
            && self.stripe.strong_count() > 0
            && !(self.is_warm(layout) && self.offered)
    }

    pub(super) fn table_bytes(&self) -> u64 {
        self.table.iter().flat_map(Table::columns).map(|column| column.bytes as u64).sum()
    }
}

impl SetTables {
    pub(super) fn new() -> Self {
        let (stripes, terms, usage, sample, planned, failure) = Default::default();
        let (demand, layout) = (Demand::None, Layout::NONE);
        Self { stripes, terms, usage, sample, demand, planned, layout, failure }
    }

    /// The points and the bytes of its stripes.
    pub(super) fn size(&self) -> (u64, u64) {
        let sizes = self.stripes.values().map(|entry| entry.size);
        sizes.fold((0, 0), |sum, size| (sum.0 + size.0, sum.1 + size.1))
    }

    /// Switches to a layout. A table that has all the columns of the new layout drops its others at
    /// once. Any other table stays in use until it is replaced, unless it is larger than the new
    /// layout.
    pub(super) fn adopt(&mut self, layout: Layout) {
        self.layout = layout;
        let fits = |table: &Table| table.columns().len() <= layout.columns().count();
        for entry in self.stripes.values_mut() {
            let table = entry.table.take().filter(|_| layout != Layout::NONE);
            entry.table = table.and_then(|table| {
                Table::new(layout, |column| table.get(column)).or(Some(table).filter(fits))
            });
        }
    }
}
