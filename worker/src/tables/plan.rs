//! Choosing a layout for each set that should have a table, within the worker's memory for tables.

use std::{collections::HashMap, time::Duration};

use bucketworks_backend::{Backend, Constraints, Layout, Planner};
use bucketworks_curves::Group;
use bytes::Bytes;

use super::{Tables, budget, set::SetTables};

/// Where memory is short, a stripe that has been idle this long gives its table up.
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

/// The sets that should have a table. Those with no stripe left, and idle ones that should not, are dropped.
fn wanted_sets(sets: &mut HashMap<Bytes, SetTables>) -> Vec<WantedSet> {
    sets.retain(|_, set| {
        set.stripes.values().any(|entry| set.wanted || entry.used.elapsed() < IDLE_TIMEOUT)
    });
    let wanted = sets.iter().filter(|(_, set)| set.wanted).map(|(id, set)| WantedSet {
        id: id.clone(),
        group: set.stripes.keys().next().expect("empty sets are gone").group,
        size: set.size(),
        present: set.layout,
    });
    wanted.collect()
}

impl Tables {
    /// Divides `memory` among the sets. If their best tables do not all fit, idle stripes go first.
    pub(super) fn plan(&self, memory: u64, backend: &dyn Backend, constraints: Constraints) {
        let planners = |sets: &[WantedSet]| -> Vec<_> {
            let planner = |set: &WantedSet| Planner::new(backend, set.group, set.size, constraints);
            sets.iter().map(|set| (planner(set), set.present)).collect()
        };
        let mut sets = wanted_sets(&mut self.sets());
        let mut choices = planners(&sets);
        if choices.iter().map(|(planner, _)| planner.within(u64::MAX).bytes).sum::<u64>() > memory {
            let left = self.drop_idle_stripes();
            if left != sets {
                (choices, sets) = (planners(&left), left);
            }
        }

        let (layouts, mut all) = (budget::divide(&choices, memory), self.sets());
        for (wanted, layout) in sets.iter().zip(layouts) {
            if let Some(set) = all.get_mut(&wanted.id) {
                set.planned = set.size() == wanted.size;
                set.adopt(layout);
            }
        }
    }

    /// Returns the sets that should still have a table.
    fn drop_idle_stripes(&self) -> Vec<WantedSet> {
        let mut sets = self.sets();
        for set in sets.values_mut() {
            set.stripes.retain(|_, entry| entry.used.elapsed() < IDLE_TIMEOUT);
        }
        wanted_sets(&mut sets)
    }
}
