//! Dividing memory between bases and tables, and among the tables of several sets.

use bucketworks_backend::{Layout, Planner};

use crate::Config;

/// A table is rebuilt in another layout only if that is faster by this factor.
const REBUILD_GAIN: f32 = 1.03;

/// A worker's memory for bases and for tables, in bytes. The two together never take more than the sum.
#[derive(Clone, Copy)]
pub(crate) struct Memory {
    bases: u64,
    tables: u64,
    /// Whether bases may use what tables do not.
    shared: bool,
}

impl Memory {
    pub(crate) fn of(config: &Config) -> Self {
        let (bases, tables) = (config.base_memory, &config.tables);
        Self { bases, tables: tables.memory, shared: tables.lend_to_bases }
    }

    /// What bases may take beside this many bytes of tables.
    pub(crate) fn for_bases(self, tables: u64) -> u64 {
        let borrowed = if self.shared { self.tables.saturating_sub(tables) } else { 0 };
        self.bases.saturating_add(borrowed)
    }

    /// What tables may take without evicting any of this many bytes of bases.
    pub(super) fn for_tables(self, bases: u64) -> u64 {
        let lent = if self.shared { bases.saturating_sub(self.bases) } else { 0 };
        self.tables.saturating_sub(lent)
    }
}

/// A layout for each set, given its planner and its present layout.
///
/// Small sets gain most per byte, so they choose first, each from an equal part of what is left.
/// The answer depends on the sets alone, not on the order of their jobs, so it cannot thrash.
pub(super) fn divide(sets: &[(Planner, Layout)], mut memory: u64) -> Vec<Layout> {
    let mut order: Vec<_> = (0..sets.len()).collect();
    order.sort_by_key(|&index| {
        (sets[index].0.within(u64::MAX).bytes, sets[index].1.columns().count())
    });
    let mut layouts = vec![Layout::NONE; sets.len()];
    for (rank, index) in order.into_iter().enumerate() {
        let ((planner, present), part) = (&sets[index], memory / (sets.len() - rank) as u64);
        let (best, kept) = (planner.within(part), planner.shrink(*present, part));
        // A table that must shrink only drops columns, and so stays warm.
        let grows = kept.layout == *present && best.gain > kept.gain * REBUILD_GAIN;
        let rebuild = grows || kept.layout == Layout::NONE;
        let plan = if rebuild { best } else { kept };
        (layouts[index], memory) = (plan.layout, memory - plan.bytes);
    }
    layouts
}

#[cfg(test)]
mod tests {
    use bucketworks_backend::{Constraints, Cpu, Group, Options};

    use super::*;

    #[test]
    fn a_second_set_shrinks_the_first_and_then_nothing_moves() {
        let (size, memory) = ((1 << 16, 80 << 16), 16 * (80 << 16));
        let mut options = Options::default();
        options.threads = std::num::NonZero::new(1);
        let cpu = Cpu::new(&options).unwrap();
        let set =
            |layout| (Planner::new(&cpu, Group::Bn254G1, size, Constraints::default()), layout);
        let alone = divide(&[set(Layout::NONE)], memory)[0];
        let both = divide(&[set(alone), set(Layout::NONE)], memory);
        assert!(alone.contains(both[0]) && alone != both[0]);
        let columns: Vec<_> = both.iter().map(|layout| layout.columns().count()).collect();
        assert!(!columns.contains(&0) && columns.iter().sum::<usize>() <= 16, "{both:?}");
        let settled = divide(&[set(both[0]), set(both[1])], memory);
        assert_eq!(divide(&[set(settled[0]), set(settled[1])], memory), settled);
    }
}
