//! A task's sum, split by the digits of its scalars, so that a short MSM can audit it.
//!
//! The *magnitude* of a scalar x is the smaller of x and r - x, and its sign is minus for the latter.
//! The magnitude is cut into digits of a fixed width. Each is Booth's: its own bits, plus the bit below
//! it, minus twice the top bit's worth, and all times the scalar's sign. A *digit sum* is the MSM of the
//! bases with the digits in one place.
//!
//! The bucket method computes these sums anyway. Booth's digits of adjacent windows add up to that of
//! all their bits together, so a backend need only keep each window within one place, and do without
//! GLV and tables, whose windows take bits from several places.

use bucketworks_curves::{Group, Partial};

/// How a task's scalars are cut into digits. A *place* is the position of one digit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Digits {
    /// The width of a digit.
    pub bits: u32,
    count: u32,
}

impl Digits {
    /// One place for all the bits, so that its sum is the task's.
    pub const WHOLE: Self = Self { bits: u32::MAX, count: 1 };

    /// Digits of `bits` bits, which is not zero. They reach one bit beyond the scalars, for the
    /// carry.
    pub fn new(bits: u32, scalar_bits: u32) -> Self {
        Self { bits, count: scalar_bits / bits + 1 }
    }

    /// Combines partials into one digit sum for each place, lowest first. The shift of each is the
    /// lowest bit of its place.
    pub fn gather(self, group: Group, partials: Vec<Partial>) -> Vec<Partial> {
        let mut places = vec![Vec::new(); self.count as usize];
        for Partial { shift, point } in partials {
            // A GPU has empty windows above the last place, up to the end of the scalars' words.
            let place = (shift / self.bits).min(self.count - 1);
            places[place as usize].push(Partial { shift: shift - place * self.bits, point });
        }
        let sum = |(partials, place): (_, u32)| Partial {
            shift: place * self.bits,
            point: group.combine(partials),
        };
        places.into_iter().zip(0..self.count).map(sum).collect()
    }
}
