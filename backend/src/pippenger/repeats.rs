//! Long scalars that occur more than once, whose bases are added up before the windows see them.
//!
//! A repeat then costs one addition instead of one in every window. Witnesses have many, since a
//! value is copied to every gate that uses it. Finding them all takes a sort, which costs each long
//! term about one addition, so a sample decides first whether that will pay.
//!
//! Hashes only bring candidates together. Terms are merged once their magnitudes have compared
//! equal, so scalars that are made to collide lose the gain and nothing else.

use rayon::prelude::*;

use super::{Pippenger, sums::Sums, terms::Block};
use crate::{
    Error,
    kernel::{Operand, SOURCE_POINTS},
};

/// A sample takes one term in this many.
const SAMPLING: usize = 64;
/// A smaller MSM is not sampled.
pub(super) const FEWEST_TERMS: u64 = 1 << 10;
/// Merging pays if one long term in this many is a repeat, even for the half-length terms of GLV.
const BREAK_EVEN: usize = 8;
/// The sorted terms are merged in runs of this many. A run has at most half as many repeated
/// values, so their sums fit one block.
const RUN_TERMS: usize = 2 * SOURCE_POINTS;

/// A term's hash in the high 32 bits, and its block and position in the low ones. Sorting keys
/// brings equal magnitudes together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key(u64);

impl Key {
    fn hash(self) -> u32 {
        (self.0 >> 32) as u32
    }

    fn block(self) -> usize {
        self.0 as u32 as usize / SOURCE_POINTS / 2
    }

    /// With GLV, a block has two terms for each of its points.
    fn position(self) -> usize {
        self.0 as usize % (2 * SOURCE_POINTS)
    }

    fn new(hash: u32, block: usize, position: usize) -> Self {
        Self(u64::from(hash) << 32 | (block * 2 * SOURCE_POINTS + position) as u64)
    }
}

/// The low bits of a sample of long terms, chosen in two ways. Choosing by value takes all copies
/// of a value or none, so it finds values that occur only twice. Choosing by position cannot miss a
/// value that is very common.
#[derive(Default)]
pub(super) struct Sample {
    by_value: Vec<u32>,
    by_position: Vec<u32>,
}

impl Sample {
    pub(super) fn of(block: &Block) -> Self {
        // The odd factor carries every bit to the top ones.
        let chosen = |bits: &u32| bits.wrapping_mul(0x9e37_79b1) < u32::MAX / SAMPLING as u32;
        Self {
            by_value: block.low_bits().filter(chosen).collect(),
            by_position: block.low_bits().step_by(SAMPLING).collect(),
        }
    }
}

/// Whether the samples of all the blocks promise enough repeats.
pub(super) fn are_common(samples: &[Sample]) -> bool {
    let repeats = |part: fn(&Sample) -> &[u32]| {
        let mut all = samples.iter().map(part).collect::<Vec<_>>().concat();
        all.par_sort_unstable();
        all.windows(2).filter(|pair| pair[0] == pair[1]).count()
    };
    let (common, twice) =
        (repeats(|sample| &sample.by_position), repeats(|sample| &sample.by_value));
    let expected: usize = samples.iter().map(|sample| sample.by_position.len()).sum();
    common.max(twice) * BREAK_EVEN > expected
}

/// Takes the repeated terms out of the blocks, and appends blocks with one term for each value.
/// Returns the bases of those, which must become the next sources.
pub(super) fn merge(
    pippenger: &Pippenger<'_>,
    blocks: &mut Vec<Block>,
    sources: &[&[u64]],
) -> Result<Vec<Sums>, Error> {
    let keys = blocks.par_iter().enumerate().flat_map_iter(|(index, block)| {
        let hashes = block.hashes().into_iter().enumerate();
        hashes.map(move |(position, hash)| Key::new(hash, index, position))
    });
    let mut keys: Vec<_> = keys.collect();
    pippenger.cancel.check()?;
    keys.par_sort_unstable();

    // A value whose terms fall into two runs keeps one term in each, and the sum is still right.
    let runs = keys.par_chunks(RUN_TERMS).enumerate();
    let runs = runs.map(|(index, keys)| Run::merge(pippenger, keys, blocks, sources, index));
    let runs: Vec<_> = runs.collect::<Result<_, _>>()?;

    let mut gone: Vec<_> = blocks.iter().map(|block| vec![false; block.terms()]).collect();
    for key in runs.iter().flat_map(|run| &run.replaced) {
        gone[key.block()][key.position()] = true;
    }
    blocks.par_iter_mut().zip(gone).for_each(|(block, gone)| block.remove(&gone));
    let (merged, bases): (Vec<_>, _) = runs.into_iter().map(|run| (run.block, run.bases)).unzip();
    blocks.extend(merged);
    Ok(bases)
}

/// The result of merging one run of sorted keys: the terms that go, and the new terms and bases.
struct Run {
    replaced: Vec<Key>,
    block: Block,
    bases: Sums,
}

impl Run {
    /// Merges run `index`. Its new bases will be source number `sources.len() + index`.
    fn merge(
        pippenger: &Pippenger<'_>,
        keys: &[Key],
        blocks: &[Block],
        sources: &[&[u64]],
        index: usize,
    ) -> Result<Self, Error> {
        let magnitude = |key: Key| blocks[key.block()].words(key.position());
        let (mut values, mut replaced, mut entries) = (Vec::new(), Vec::new(), Vec::new());
        for alike in keys.chunk_by(|a, b| a.hash() == b.hash()).filter(|alike| alike.len() > 1) {
            let equal = alike.iter().filter(|&&key| magnitude(key).eq(magnitude(alike[0])));
            for &key in equal {
                entries.push((values.len() as u32, blocks[key.block()].base(key.position())));
                replaced.push(key);
            }
            values.push(alike[0]);
        }

        let mut buckets = pippenger.buckets(sources);
        buckets.reset(values.len());
        buckets.extend(&entries)?;
        buckets.settle()?;
        // Bases may cancel, and then their value leaves no term.
        let sums = (0..).zip(values).filter_map(|(at, key)| Some((key, buckets.take(at)?)));
        let sums: Vec<_> = sums.collect();
        let mut bases = Sums::default();
        bases.extend(&buckets, sums.iter().map(|&(_, sum)| (0, sum)));
        bases.additions = buckets.additions;

        let rows = ((sources.len() + index) * SOURCE_POINTS) as u32..;
        let terms = sums.iter().zip(rows).map(|(&(key, sum), row)| {
            (Operand::signed(row, sum.is(Operand::NEGATED)), &blocks[key.block()], key.position())
        });
        Ok(Self { replaced, block: Block::gathered(terms.collect(), &blocks[0]), bases })
    }
}
