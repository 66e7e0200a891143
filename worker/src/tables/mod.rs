//! The tables of a worker: looking them up for tasks, and reporting their *warmth*, which is how
//! many of a set's points have one.
//!
//! A set gets tables if an operator prepares it, if a kind of table is forced, or if a timed
//! [`trial`] shows that they pay.
//!
//! Tasks only ever look a table up. All trials, planning, loading and building are in the background.
//! A task holds its columns by reference count, so shrinking never takes one from under it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Instant,
};

use bucketworks_backend::{Constraints, Stripe, Table};
use bucketworks_proto::v1::Warmth;
use bytes::Bytes;
use tokio::sync::Notify;

use crate::stripes::StripeKey;

mod budget;
mod cache;
mod forget;
mod payback;
mod plan;
mod requests;
mod set;
mod trial;
mod warm;

pub(crate) use budget::Memory;
pub(crate) use forget::forget;
use set::{Demand, SetTables, StripeTable};
pub(crate) use trial::{Sample, hold_trials};
pub(crate) use warm::Warmer;

/// Where a kind of table is forced, a set gets tables once its tasks add up to this many times its
/// points.
const USES_BEFORE_FORCED_TABLE: u64 = 3;

/// A stripe that a task uses. The reference is weak, so it does not keep the stripe in memory.
pub(crate) struct Visit {
    key: StripeKey,
    stripe: Weak<Stripe>,
    /// Its points and bytes.
    size: (u64, u64),
}

impl Visit {
    pub(crate) fn new(key: StripeKey, stripe: &Arc<Stripe>) -> Self {
        Self {
            key,
            stripe: Arc::downgrade(stripe),
            size: (stripe.count as u64, stripe.bytes as u64),
        }
    }
}

#[derive(Default)]
pub(crate) struct Tables {
    sets: Mutex<HashMap<Bytes, SetTables>>,
    /// Wakes the [`Warmer`], because the planned layouts may be out of date.
    changed: Notify,
    /// Wakes the loop of trials, because a set has a sample to try.
    sampled: Notify,
    /// Tells both that a set was forgotten, so that they can stop working on its tables.
    forgot: Notify,
    /// Whether a method is forced, which asks for tables whatever they gain.
    forced: bool,
}

impl Tables {
    pub(crate) fn new(constraints: Constraints) -> Self {
        Self { forced: constraints != Constraints::default(), ..Self::default() }
    }

    fn sets(&self) -> MutexGuard<'_, HashMap<Bytes, SetTables>> {
        self.sets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes that a task sums `terms` terms on these stripes of a set. `None` means that the
    /// stripes are to be prepared instead. Returns the table of each stripe that has one.
    pub(crate) fn visit(
        &self,
        set: &Bytes,
        stripes: &[Visit],
        terms: Option<u64>,
    ) -> Vec<Option<Table>> {
        let (mut sets, used) = (self.sets(), Instant::now());
        // A copy, since a slice would keep the whole message alive.
        let set = sets.entry(Bytes::copy_from_slice(set)).or_insert_with(SetTables::new);
        let (mut changed, known) = (terms.is_none(), set.stripes.len());
        let tables = stripes.iter().map(|&Visit { key, ref stripe, size }| {
            let fresh =
                || StripeTable { stripe: Weak::new(), size, table: None, offered: false, used };
            let entry = set.stripes.entry(key).or_insert_with(fresh);
            changed |= entry.table.is_none() && entry.stripe.strong_count() == 0;
            (entry.stripe, entry.used) = (stripe.clone(), used);
            entry.offered &= terms.is_some();
            entry.table.clone()
        });
        let tables = tables.collect();

        set.terms += terms.unwrap_or(0);
        if terms.is_none() {
            set.failure = None;
        }
        let forced = || self.forced && set.terms >= USES_BEFORE_FORCED_TABLE * set.size().0;
        if set.demand != Demand::Asked && (terms.is_none() || forced()) {
            (set.demand, changed) = (Demand::Asked, true);
        }
        // New bases of any set may need memory that tables have.
        if (changed && set.demand != Demand::None) || set.stripes.len() > known {
            set.planned = false;
            self.changed.notify_one();
        }
        tables
    }

    pub(crate) fn forget(&self, set: &Bytes) {
        self.sets().remove(set);
        self.changed.notify_one();
        self.forgot.notify_waiters();
    }

    /// Forgets every set.
    pub(crate) fn clear(&self) {
        let sets: Vec<_> = self.sets().keys().cloned().collect();
        sets.iter().for_each(|set| self.forget(set));
    }

    /// Waits until a set has been forgotten.
    async fn forgotten(&self, set: &Bytes) {
        loop {
            let forgot = self.forgot.notified();
            if !self.sets().contains_key(set) {
                return;
            }
            forgot.await;
        }
    }

    pub(crate) fn warmth(&self, set: &Bytes) -> Warmth {
        let sets = self.sets();
        let Some(set) = sets.get(set) else { return Warmth::default() };
        let warm = set.stripes.values().filter(|entry| entry.is_warm(set.layout));
        let pending = set.stripes.values().any(|entry| entry.is_pending(set.layout));
        Warmth {
            worker: String::new(),
            points: set.size().0,
            warm_points: warm.map(|entry| entry.size.0).sum(),
            table_bytes: set.stripes.values().map(StripeTable::table_bytes).sum(),
            layout: set.layout.to_string(),
            busy: set.demand != Demand::None && set.failure.is_none() && (!set.planned || pending),
            failure: set.failure.clone().unwrap_or_default(),
        }
    }

    /// The points of all sets, and those of them that have a table.
    pub(crate) fn points(&self) -> (u64, u64) {
        let sets = self.sets();
        sets.values().flat_map(|set| set.stripes.values()).fold((0, 0), |(all, warm), entry| {
            (all + entry.size.0, warm + if entry.table.is_some() { entry.size.0 } else { 0 })
        })
    }

    fn bytes(&self) -> u64 {
        self.sets()
            .values()
            .flat_map(|set| set.stripes.values())
            .map(StripeTable::table_bytes)
            .sum()
    }
}
