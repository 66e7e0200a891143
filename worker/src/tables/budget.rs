//! Dividing one memory budget among the tables of several sets.

use bucketworks_backend::{Layout, Planner};

/// A table is rebuilt only for this much more speed.
const REBUILD_GAIN: f32 = 1.03;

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
