//! A whole set of bases, as a backend holds it.

use bucketworks_curves::{Check, Group};

use crate::{Stripe, Table};

/// Validated points, in the form that one engine computes on.
pub struct Bases {
    pub(crate) group: Group,
    pub(crate) count: usize,
    pub(crate) check: Check,
    pub(crate) stripes: Vec<Stripe>,
    /// One for each stripe, or none.
    pub(crate) tables: Vec<Table>,
}

impl Bases {
    pub(crate) fn new(group: Group, check: Check, stripes: Vec<Stripe>) -> Self {
        let count = stripes.iter().map(|stripe| stripe.count).sum();
        Self { group, count, check, stripes, tables: Vec::new() }
    }

    /// The memory that they take, without their table.
    pub fn bytes(&self) -> u64 {
        self.stripes.iter().map(|stripe| stripe.bytes as u64).sum()
    }

    /// The memory that their table takes, which is zero if they have none.
    pub fn table_bytes(&self) -> u64 {
        self.tables.iter().flat_map(Table::columns).map(|column| column.bytes as u64).sum()
    }

    /// Their group.
    pub fn group(&self) -> Group {
        self.group
    }

    /// The number of bases.
    pub fn count(&self) -> usize {
        self.count
    }
}
