//! Choosing a layout for each set that should have a table, within the worker's memory for tables.

use std::{collections::HashMap, time::Duration};

use bucketworks_backend::{Backend, Constraints, Layout, Planner};
use bucketworks_curves::Group;
use bytes::Bytes;

use super::{
    Memory, Tables, budget,
    set::{Demand, SetTables, StripeTable},
};

/// Where memory is short, a stripe that has been idle this long loses its table.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3600);

/// A set that should have a table, copied out so that planning need not hold the lock.
#[derive(PartialEq)]
struct WantedSet {
    id: Bytes,
    group: Group,
    /// Its points and their bytes.
    size: (u64, u64),
    present: Layout,
}

/// The sets with one [`Demand`], which are planned together.
#[derive(PartialEq)]
struct Claims {
    sets: Vec<WantedSet>,
    /// The bytes of bases that these sets' tables must not evict. Tables that were asked for spare
    /// the bases of all sets that asked. Earned tables spare those of all sets with any demand, and
    /// every stripe that is not idle.
    bases: u64,
}

impl Claims {
    fn of(sets: &HashMap<Bytes, SetTables>, demand: Demand) -> Self {
        let wanted = sets.iter().filter(|(_, set)| set.demand == demand).filter_map(|(id, set)| {
            let group = set.stripes.keys().next()?.group;
            Some(WantedSet { id: id.clone(), group, size: set.size(), present: set.layout })
        });
        let spared = sets.values().flat_map(|set| {
            set.stripes.iter().filter(move |(_, entry)| {
                set.demand >= demand || (demand == Demand::Earned && !is_idle(entry))
            })
        });
        // Sets may have stripes in common.
        let spared: HashMap<_, _> = spared.map(|(key, entry)| (key, entry.size.1)).collect();
        Self { sets: wanted.collect(), bases: spared.values().sum() }
    }
}

fn is_idle(entry: &StripeTable) -> bool {
    entry.used.elapsed() >= IDLE_TIMEOUT
}

impl Tables {
    /// Gives memory to the tables that were asked for, and what is left to those that were earned.
    /// Returns how much they will take in all.
    pub(super) fn plan(
        &self,
        memory: Memory,
        backend: &dyn Backend,
        constraints: Constraints,
    ) -> u64 {
        self.sets().retain(|_, set| {
            if set.demand == Demand::None {
                set.adopt(Layout::NONE);
            }
            set.stripes.values().any(|entry| set.demand != Demand::None || !is_idle(entry))
        });
        let planner = |set: &WantedSet| Planner::new(backend, set.group, set.size, constraints);
        self.divide(Demand::Asked, |bases| memory.for_tables(bases), planner);
        let asked = self.planned_bytes(Demand::Asked);
        self.divide(
            Demand::Earned,
            |bases| memory.for_tables(bases).saturating_sub(asked),
            planner,
        );
        self.planned_bytes(Demand::None)
    }

    /// The bytes that the planned layouts take, over the sets with at least this demand.
    fn planned_bytes(&self, least: Demand) -> u64 {
        let sets = self.sets();
        let bytes = |set: &SetTables| set.size().1 * set.layout.columns().count() as u64;
        sets.values().filter(|set| set.demand >= least).map(bytes).sum()
    }

    /// Chooses the layouts of the sets with one demand. `room` gives the memory for their tables,
    /// from the bytes of bases that must stay. If their best tables do not all fit, idle stripes
    /// are dropped first.
    fn divide(
        &self,
        demand: Demand,
        room: impl Fn(u64) -> u64,
        planner: impl Fn(&WantedSet) -> Planner,
    ) {
        let planners = |claims: &Claims| -> Vec<_> {
            claims.sets.iter().map(|set| (planner(set), set.present)).collect()
        };
        let mut claims = Claims::of(&self.sets(), demand);
        let mut choices = planners(&claims);
        let best: u64 = choices.iter().map(|(planner, _)| planner.within(u64::MAX).bytes).sum();
        if best > room(claims.bases) {
            self.drop_idle_stripes();
            let left = Claims::of(&self.sets(), demand);
            if left != claims {
                (choices, claims) = (planners(&left), left);
            }
        }

        let (layouts, mut all) = (budget::divide(&choices, room(claims.bases)), self.sets());
        for (wanted, layout) in claims.sets.iter().zip(layouts) {
            if let Some(set) = all.get_mut(&wanted.id) {
                set.planned = set.size() == wanted.size;
                set.adopt(layout);
            }
        }
    }

    fn drop_idle_stripes(&self) {
        self.sets().retain(|_, set| {
            let before = set.stripes.len();
            set.stripes.retain(|_, entry| !is_idle(entry));
            // Plan again: the sets that were planned a moment ago could not use the memory that
            // this frees.
            if set.stripes.len() < before {
                self.changed.notify_one();
            }
            !set.stripes.is_empty()
        });
    }
}
