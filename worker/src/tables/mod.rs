//! The tables of a worker: which sets deserve one, how large, and which stripes still lack theirs.
//!
//! Tasks only ever look a table up. All planning, loading and building is in the background. A task
//! holds its columns by reference count, so shrinking never takes one from under it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::{Duration, Instant},
};

use bucketworks_backend::{Backend, Column, Constraints, Layout, Planner, Stripe, Table};
use bucketworks_proto::v1::Warmth;
use bytes::Bytes;
use tokio::sync::Notify;

use crate::stripes::Key;

mod cache;
mod share;
mod warm;

pub(crate) use warm::Warmer;

/// A set gets a table once its stripes have been used this many times over.
const USES: u64 = 3;
/// Where memory is short, a stripe that has been idle this long gives its table up.
const IDLE: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(crate) struct Tables {
    sets: Mutex<HashMap<Bytes, Set>>,
    /// Tells the background that the plans may be out of date.
    changed: Notify,
}

struct Set {
    slots: HashMap<Key, Slot>,
    /// The terms that tasks have computed on it.
    terms: u64,
    wanted: bool,
    /// Whether `layout` was planned for the present slots.
    planned: bool,
    layout: Layout,
    failure: Option<String>,
}

struct Slot {
    /// The base cache decides how long the bases stay.
    stripe: Weak<Stripe>,
    /// Their count and their bytes.
    size: (u64, u64),
    table: Option<Table>,
    /// Whether the shared cache has had the chance to take the table.
    offered: bool,
    used: Instant,
}

/// One stripe's table, to be made.
struct Order {
    set: Bytes,
    key: Key,
    stripe: Arc<Stripe>,
    layout: Layout,
    /// The columns of that layout that the stripe has already.
    kept: HashMap<Column, Arc<Stripe>>,
}

impl Slot {
    fn is_warm(&self, layout: Layout) -> bool {
        self.table.as_ref().is_some_and(|table| table.layout() == layout)
    }

    fn is_pending(&self, layout: Layout) -> bool {
        layout != Layout::NONE
            && self.stripe.strong_count() > 0
            && !(self.is_warm(layout) && self.offered)
    }

    fn table_bytes(&self) -> u64 {
        self.table.iter().flat_map(Table::columns).map(|column| column.bytes as u64).sum()
    }
}

impl Set {
    fn size(&self) -> (u64, u64) {
        let sizes = self.slots.values().map(|slot| slot.size);
        sizes.fold((0, 0), |sum, size| (sum.0 + size.0, sum.1 + size.1))
    }

    /// Switches to a layout. Tables that have all its columns drop the others at once. Of the rest,
    /// those that are no larger serve until they are replaced.
    fn adopt(&mut self, layout: Layout) {
        self.layout = layout;
        let fits = |table: &Table| table.columns().len() <= layout.columns().count();
        for slot in self.slots.values_mut() {
            let table = slot.table.take().filter(|_| layout != Layout::NONE);
            slot.table = table.and_then(|table| {
                Table::new(layout, |column| table.get(column)).or(Some(table).filter(fits))
            });
        }
    }
}

impl Tables {
    fn sets(&self) -> MutexGuard<'_, HashMap<Bytes, Set>> {
        self.sets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes that a task computes `terms` on these stripes of a set, or that none does and they are
    /// to be prepared. Returns the tables that they have.
    pub(crate) fn visit(
        &self,
        set: &Bytes,
        stripes: &[(Key, Arc<Stripe>)],
        terms: Option<u64>,
    ) -> Vec<Option<Table>> {
        let (mut sets, used) = (self.sets(), Instant::now());
        // A copy, since a slice would keep the whole message alive.
        let set = sets.entry(Bytes::copy_from_slice(set)).or_insert_with(|| Set {
            slots: HashMap::new(),
            terms: 0,
            wanted: false,
            planned: false,
            layout: Layout::NONE,
            failure: None,
        });
        let mut changed = terms.is_none();
        let tables = stripes.iter().map(|(key, stripe)| {
            let size = (stripe.count as u64, stripe.bytes as u64);
            let fresh = || Slot { stripe: Weak::new(), size, table: None, offered: false, used };
            let slot = set.slots.entry(*key).or_insert_with(fresh);
            changed |= slot.table.is_none() && slot.stripe.strong_count() == 0;
            (slot.stripe, slot.used) = (Arc::downgrade(stripe), used);
            slot.offered &= terms.is_some();
            slot.table.clone()
        });
        let tables = tables.collect();

        set.terms += terms.unwrap_or(0);
        if terms.is_none() {
            set.failure = None;
        }
        if !set.wanted && (terms.is_none() || set.terms >= USES * set.size().0) {
            (set.wanted, changed) = (true, true);
        }
        if changed && set.wanted {
            set.planned = false;
            self.changed.notify_one();
        }
        tables
    }

    pub(crate) fn forget(&self, set: &Bytes) {
        self.sets().remove(set);
        self.changed.notify_one();
    }

    pub(crate) fn warmth(&self, set: &Bytes) -> Warmth {
        let sets = self.sets();
        let Some(set) = sets.get(set) else { return Warmth::default() };
        let warm = set.slots.values().filter(|slot| slot.is_warm(set.layout));
        let pending = set.slots.values().any(|slot| slot.is_pending(set.layout));
        Warmth {
            worker: String::new(),
            points: set.size().0,
            warm_points: warm.map(|slot| slot.size.0).sum(),
            table_bytes: set.slots.values().map(Slot::table_bytes).sum(),
            layout: set.layout.to_string(),
            busy: set.wanted && set.failure.is_none() && (!set.planned || pending),
            failure: set.failure.clone().unwrap_or_default(),
        }
    }

    /// The points of all sets, and those of them that have a table.
    pub(crate) fn points(&self) -> (u64, u64) {
        let sets = self.sets();
        sets.values().flat_map(|set| set.slots.values()).fold((0, 0), |(all, warm), slot| {
            (all + slot.size.0, warm + if slot.table.is_some() { slot.size.0 } else { 0 })
        })
    }

    fn bytes(&self) -> u64 {
        self.sets().values().flat_map(|set| set.slots.values()).map(Slot::table_bytes).sum()
    }

    /// Shares `memory` among the sets that want a table. It plans outside the lock.
    fn plan(&self, memory: u64, backend: &dyn Backend, constraints: Constraints) {
        let claims = |sets: &mut HashMap<Bytes, Set>| -> Vec<_> {
            sets.retain(|_, set| {
                set.slots.values().any(|slot| set.wanted || slot.used.elapsed() < IDLE)
            });
            let wanted = sets.iter().filter(|(_, set)| set.wanted);
            let group = |set: &Set| set.slots.keys().next().expect("empty sets are gone").group;
            wanted.map(|(id, set)| (id.clone(), group(set), set.size(), set.layout)).collect()
        };
        let planners = |claims: &[(Bytes, _, _, Layout)]| -> Vec<_> {
            let planner = |&(_, group, size, layout): &(Bytes, _, _, _)| {
                (Planner::new(backend, group, size, constraints), layout)
            };
            claims.iter().map(planner).collect()
        };
        let mut sets = claims(&mut self.sets());
        let mut choices = planners(&sets);
        if choices.iter().map(|(planner, _)| planner.within(u64::MAX).bytes).sum::<u64>() > memory {
            let mut all = self.sets();
            all.values_mut().for_each(|set| set.slots.retain(|_, slot| slot.used.elapsed() < IDLE));
            let left = claims(&mut all);
            drop(all);
            if left != sets {
                (choices, sets) = (planners(&left), left);
            }
        }

        let (layouts, mut all) = (share::share(&choices, memory), self.sets());
        for ((id, _, size, _), layout) in sets.iter().zip(layouts) {
            if let Some(set) = all.get_mut(id) {
                set.planned = set.size() == *size;
                set.adopt(layout);
            }
        }
    }

    /// The next table to make, other than those in `skip`. Columns that it has no use for go first,
    /// so that memory stays within the plan.
    fn order(&self, skip: &[Key]) -> Option<Order> {
        let mut sets = self.sets();
        let open = sets.iter_mut().filter(|(_, set)| set.planned && set.failure.is_none());
        let pending = open.flat_map(|(id, Set { slots, layout, .. })| {
            let layout = *layout;
            let slots = slots
                .iter_mut()
                .filter(move |(key, slot)| slot.is_pending(layout) && !skip.contains(key));
            slots.map(move |(key, slot)| (id, layout, *key, slot))
        });
        let (set, layout, key, slot) = pending.max_by_key(|(.., slot)| slot.used)?;
        let table = if slot.is_warm(layout) { slot.table.clone() } else { slot.table.take() };
        let kept =
            layout.columns().filter_map(|column| Some((column, table.as_ref()?.get(column)?)));
        Some(Order {
            set: set.clone(),
            key,
            stripe: slot.stripe.upgrade()?,
            layout,
            kept: kept.collect(),
        })
    }

    fn deliver(&self, order: &Order, table: Result<Table, String>) {
        let mut sets = self.sets();
        let Some(set) = sets.get_mut(&order.set) else { return };
        match (table, set.slots.get_mut(&order.key)) {
            (Ok(table), Some(slot)) => (slot.table, slot.offered) = (Some(table), true),
            (Ok(_), None) => {}
            (Err(failure), _) => set.failure = Some(failure),
        }
    }
}
