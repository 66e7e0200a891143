//! Making a stripe's columns, each from an earlier one, and checking them.
//!
//! A wrong column would give wrong sums for as long as it is kept, on every machine that shares it.
//! So each is checked against the bases by a random linear combination: for random 64-bit r,
//! `sum r_i C_i` must be `m 2^s sum r_i P_i`, where arkworks does the doublings.

use std::sync::Arc;

use bucketworks_curves::{Check, Group, Partial};

use super::{Column, Layout, Table};
use crate::{Backend, Cancel, Error, Span, Stripe, Task};

/// Builds columns of one stripe. It is quickest if they are asked for in a layout's order.
pub struct Builder<'a> {
    backend: &'a dyn Backend,
    group: Group,
    check: Check,
    bases: &'a Stripe,
    /// The shift and the `raw` points of the last column with multiplier one, from which the next
    /// is doubled.
    copy: (u32, Vec<u8>),
    factors: Vec<u8>,
    /// The MSM of the bases with the random `factors`, which each column is checked against.
    combination: Vec<u8>,
    cancel: &'a Cancel,
}

impl<'a> Builder<'a> {
    /// Starts from bases that `backend` loaded after they passed `check`.
    pub fn new(
        backend: &'a dyn Backend,
        (group, check): (Group, Check),
        bases: &'a Stripe,
        cancel: &'a Cancel,
    ) -> Result<Self, Error> {
        let mut factors = vec![0; 8 * bases.count];
        rand::fill(&mut factors[..]);
        let (copy, combination) = ((0, backend.save(bases)?), Vec::new());
        let mut builder = Self { backend, group, check, bases, copy, factors, combination, cancel };
        builder.combination = builder.combine(bases)?;
        Ok(builder)
    }

    /// Every column of a layout.
    pub fn table(&mut self, layout: Layout) -> Result<Table, Error> {
        let columns = layout.columns().map(|column| Ok(self.column(column)?.1));
        Ok(Table { layout, columns: columns.collect::<Result<_, Error>>()? })
    }

    /// A checked column, as `raw` points and loaded.
    pub fn column(&mut self, column: Column) -> Result<(Vec<u8>, Arc<Stripe>), Error> {
        if self.copy.0 > column.shift {
            self.copy = (0, self.backend.save(self.bases)?);
        }
        let (shift, raw) = &mut self.copy;
        let doublings = column.shift - std::mem::replace(shift, column.shift);
        let multiply = |raw: &[u8], step| self.backend.multiply(self.group, raw, step, self.cancel);
        *raw = multiply(raw, Column { multiplier: 1, shift: doublings })?;
        let raw = multiply(raw, Column { shift: 0, ..column })?;

        let loaded = self.backend.load(self.group, &raw, self.check)?;
        let term = Partial { shift: column.shift, point: self.combination.clone() };
        if self.combine(&loaded)? != self.group.combine(vec![term; column.multiplier as usize]) {
            return Err(Error::Table("a column failed its check"));
        }
        Ok((raw, Arc::new(loaded)))
    }

    fn combine(&self, stripe: &Stripe) -> Result<Vec<u8>, Error> {
        let spans = &[Span { stripe, table: None, offset: 0, scalars: &self.factors }];
        let task = Task { group: self.group, scalar_words: 1, spans };
        Ok(self.group.combine(self.backend.msm(&task, self.cancel)?.partials))
    }
}
