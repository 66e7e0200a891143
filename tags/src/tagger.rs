//! Making tags, a block of bases at a time on the lanes.
//!
//! A tag is `k P + m Q`. The first term takes the [same steps](crate::factor) for every base. The
//! second comes from a table of multiples of Q, with one addition for each window of the mask. On
//! BN254 that is 32 doublings and 54 additions for a base, where an MSM of 2^20 takes 16.5 additions.

use bucketworks_backend::{Cpu, Error, Lockstep, PointList};
use bucketworks_curves::Group;
use rayon::prelude::*;

use crate::{SetKey, infinities::is_infinity, masks::BLOCK_POINTS};

/// The table is read at random, so it should fit the last level of the cache.
const MOST_TABLE_BYTES: usize = 16 << 20;

/// Makes the tags of one set.
pub struct Tagger<'a> {
    cpu: &'a Cpu,
    key: &'a SetKey,
    windows: Windows,
    /// For each window and each digit, `digit * 2^(window * bits) * Q`.
    table: Vec<PointList>,
}

/// How a mask is cut into digits.
#[derive(Clone, Copy)]
struct Windows {
    bits: usize,
    count: usize,
}

impl Windows {
    /// Those that take the fewest additions for the table and this many bases together.
    fn cheapest(group: Group, bases: u64) -> Self {
        let all =
            (1..=16).map(|bits| Self { bits, count: (8 * group.scalar_bytes()).div_ceil(bits) });
        let fitting =
            all.filter(|one| (one.count << one.bits) * group.point_bytes() <= MOST_TABLE_BYTES);
        let additions =
            |one: &Self| one.count as u64 * bases.saturating_add(1 << one.bits).min(1 << 40);
        fitting.min_by_key(additions).expect("windows of one bit fit")
    }

    /// One digit of a mask.
    fn digit(self, mask: &[u8], window: usize) -> usize {
        let start = window * self.bits;
        let bytes = mask[start / 8..].iter().take(3).rev();
        let bits = bytes.fold(0, |bits, &byte| bits << 8 | usize::from(byte)) >> (start % 8);
        bits & ((1 << self.bits) - 1)
    }

    /// Each window starts with the digit zero, and doubles its number of digits once for each bit.
    fn table(self, group: Group, lockstep: &mut Lockstep<'_>) -> Vec<PointList> {
        let mut power = lockstep.import(&group.generator());
        let window = |_| {
            let mut multiples = lockstep.import(&vec![0; group.point_bytes()]);
            for _ in 0..self.bits {
                let mut upper = multiples.clone();
                lockstep.add(&mut upper, &power, |_| (0, false));
                multiples.append(&upper);
                lockstep.double(&mut power);
            }
            multiples
        };
        (0..self.count).map(window).collect()
    }
}

impl<'a> Tagger<'a> {
    /// Builds the table that suits tagging this many bases. The tags do not depend on that number.
    pub fn new(cpu: &'a Cpu, key: &'a SetKey, bases: u64) -> Result<Self, Error> {
        let windows = Windows::cheapest(key.group, bases);
        let table = windows.table(key.group, &mut cpu.lockstep(key.group)?);
        Ok(Self { cpu, key, windows, table })
    }

    /// The `raw` tags of the set's `raw` bases from position `first` on, using the current rayon pool.
    /// The bases must be in the subgroup, and must be those that the key's id stands for.
    ///
    /// # Panics
    ///
    /// Unless `first` is a multiple of 512, as the start of every chunk is.
    pub fn tag(&self, first: u64, bases: &[u8]) -> Result<Vec<u8>, Error> {
        assert!(first.is_multiple_of(BLOCK_POINTS as u64), "tagging starts within a block");
        let (group, mut tags) = (self.key.group, vec![0; bases.len()]);
        let (first, length) = (first as usize / BLOCK_POINTS, BLOCK_POINTS * group.point_bytes());
        let blocks = bases.par_chunks(length).zip(tags.par_chunks_mut(length)).enumerate();
        blocks.try_for_each(|(index, (bases, tags))| {
            tags.copy_from_slice(&self.tag_block(first + index, bases)?);
            Ok::<_, Error>(())
        })?;
        Ok(tags)
    }

    fn tag_block(&self, block: usize, bases: &[u8]) -> Result<Vec<u8>, Error> {
        let SetKey { group, factor, masks } = self.key;
        let (mut masks, size) = (masks.block(block), group.scalar_bytes());
        for (mask, base) in masks.chunks_mut(size).zip(bases.chunks(group.point_bytes())) {
            if is_infinity(base) {
                mask.fill(0);
            }
        }
        let mut lockstep = self.cpu.lockstep(*group)?;
        let points = lockstep.import(bases);
        let mut tags = factor.multiply(*group, &mut lockstep, points);
        for (window, multiples) in self.table.iter().enumerate() {
            let digits = masks.chunks(size).take(bases.len() / group.point_bytes());
            let digits: Vec<_> = digits.map(|mask| self.windows.digit(mask, window)).collect();
            lockstep.add(&mut tags, multiples, |base| (digits[base], false));
        }
        Ok(lockstep.export(tags))
    }
}
