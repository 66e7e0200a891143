//! Choosing the fastest layout that fits, by the cost model that tasks choose their windows with.
//!
//! Every stride is a multiple of the one that is best with unlimited memory. Workers with different
//! memory thus have columns in common, and a table shrinks by dropping columns.

use std::str::FromStr;

use bucketworks_curves::Group;
use strum::VariantArray;

use super::{Layout, Multipliers};
use crate::{Backend, pippenger::MAX_WINDOW_BITS};

/// A larger table must be this much faster to be chosen. The model is no more exact than that.
const WORTHWHILE: f32 = 1.01;

/// How many shifted copies of the bases a table must have, counting the bases themselves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Copies {
    /// One per window.
    All,
    /// At most this many. The stride is the bits of a scalar divided by this, rounded up.
    Count(std::num::NonZeroU32),
}

impl FromStr for Copies {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "all" => Ok(Self::All),
            _ => text.parse().map(Self::Count).map_err(|_| "expected a positive number or `all`"),
        }
    }
}

/// Forces a kind of table, even where it does not pay. `None` leaves a choice to the planner.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Constraints {
    /// The copies.
    pub copies: Option<Copies>,
    /// The multipliers.
    pub multipliers: Option<Multipliers>,
}

/// A layout, and what it is expected to give on uniform scalars.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// The columns.
    pub layout: Layout,
    /// Their memory, beyond that of the bases.
    pub bytes: u64,
    /// How many times as fast as no table.
    pub gain: f32,
}

/// The layouts to choose from for one set of bases.
pub struct Planner {
    /// The candidates, smallest first. The first is no table at all.
    plans: Vec<Plan>,
    forced: bool,
}

impl Planner {
    /// For MSMs on all of `count` bases, which take `bytes` as a backend holds them.
    pub fn new(
        backend: &dyn Backend,
        group: Group,
        (count, bytes): (u64, u64),
        constraints: Constraints,
    ) -> Self {
        let row_bytes = (bytes / count.max(1)) as usize;
        let cost = |layout| backend.cost(group, count, row_bytes, layout);
        let plain = cost(Layout::NONE);
        let plan = |layout: Layout| Plan {
            layout,
            bytes: bytes.saturating_mul(layout.columns().count() as u64),
            gain: plain / cost(layout),
        };

        let bits = group.scalar_bits();
        let allowed = |&&m: &&Multipliers| constraints.multipliers.is_none_or(|only| only == m);
        let layouts = Multipliers::VARIANTS.iter().filter(allowed).flat_map(|&multipliers| {
            let layout = move |stride| Layout::new(group, stride, multipliers);
            let full = (8..=MAX_WINDOW_BITS).map(|stride| plan(layout(stride)));
            // Take the very best stride, without the `WORTHWHILE` margin. The margin could pick a
            // stride that comes close only by leaving some of its copies unused.
            let finest = full
                .max_by(|a, b| a.gain.total_cmp(&b.gain))
                .expect("there are strides")
                .layout
                .stride;
            let strides: Vec<_> = match constraints.copies {
                None => (1..=bits.div_ceil(finest)).map(|step| step * finest).collect(),
                Some(Copies::All) => vec![finest],
                Some(Copies::Count(copies)) => vec![bits.div_ceil(copies.get())],
            };
            strides.into_iter().map(layout)
        });
        let mut plans: Vec<_> = std::iter::once(Layout::NONE).chain(layouts).map(plan).collect();
        plans.sort_by(|a, b| a.bytes.cmp(&b.bytes).then(b.gain.total_cmp(&a.gain)));
        Self { plans, forced: constraints != Constraints::default() }
    }

    /// The fastest layout within `memory`. A forced method is used even where it does not pay.
    pub fn within(&self, memory: u64) -> Plan {
        self.choose(memory, |_| true)
    }

    /// Like [`Self::within`], among the layouts that can be had by dropping columns of `from`.
    pub fn shrink(&self, from: Layout, memory: u64) -> Plan {
        self.choose(memory, |layout| from.contains(layout))
    }

    fn choose(&self, memory: u64, allowed: impl Fn(Layout) -> bool) -> Plan {
        let fits = |plan: &&Plan| plan.bytes <= memory && allowed(plan.layout);
        let mut plans = self.plans.iter().filter(fits).copied().peekable();
        let none = plans.next().expect("no table always fits");
        match self.forced && plans.peek().is_some() {
            true => fastest(plans),
            false => fastest(std::iter::once(none).chain(plans)),
        }
    }
}

/// The fastest of some plans, given smallest first. A larger one must win by [`WORTHWHILE`].
fn fastest(plans: impl Iterator<Item = Plan>) -> Plan {
    let better =
        |best: Plan, plan: Plan| if plan.gain > best.gain * WORTHWHILE { plan } else { best };
    plans.reduce(better).expect("at least one plan")
}
