//! Precomputed tables. Beside the bases P, a table holds *columns*: each has `m 2^s P` for every
//! base, with one multiplier m and one shift s.
//!
//! One design covers the published methods. The shifts are the first few multiples of a number of
//! bits, the *stride*, and each shift is one *copy* of the bases. The multipliers are a small set,
//! and the window is left to each task.
//!
//! | Method | Copies | Multipliers |
//! |---|---|---|
//! | Pippenger | 1 | 1 |
//! | Elastic MSM | any | 1 |
//! | BGMW | one per window | 1 |
//! | Luo's Method II | 1 | a construction's |
//! | Luo's Method I | one per window | a construction's |

use std::{fmt, sync::Arc};

use bucketworks_curves::Group;

use crate::Stripe;

mod build;
mod planner;

pub use build::Builder;
pub use planner::{Constraints, Copies, Plan, Planner};

/// The small multiples of each copy that a table holds.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantArray,
)]
pub enum Multipliers {
    /// No multiples, so plain signed digits are used.
    #[strum(serialize = "1")]
    One,
    /// Luo's Construction II.
    #[strum(serialize = "1,2")]
    OneTwo,
    /// Luo's Construction III.
    #[strum(serialize = "1,3")]
    OneThree,
    /// Luo's Construction I.
    #[strum(serialize = "1,2,3")]
    OneTwoThree,
}

impl Multipliers {
    pub(crate) fn values(self) -> &'static [u32] {
        match self {
            Self::One => &[1],
            Self::OneTwo => &[1, 2],
            Self::OneThree => &[1, 3],
            Self::OneTwoThree => &[1, 2, 3],
        }
    }

    /// The buckets in use, as a share of those that signed digits need.
    pub(crate) fn density(self) -> f32 {
        match self {
            Self::One => 1.0,
            Self::OneTwo => 2.0 / 3.0,
            Self::OneThree => 5.0 / 8.0,
            Self::OneTwoThree => 0.418,
        }
    }
}

/// The points `multiplier * 2^shift * P`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Column {
    /// One, two or three.
    pub multiplier: u32,
    /// The number of doublings.
    pub shift: u32,
}

/// Which columns a table has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub(crate) stride: u32,
    pub(crate) copies: u32,
    pub(crate) multipliers: Multipliers,
}

impl Layout {
    /// The bases alone.
    pub const NONE: Self = Self { stride: 1 << 10, copies: 1, multipliers: Multipliers::One };

    /// A copy every `stride` bits of the group's scalars.
    pub fn new(group: Group, stride: u32, multipliers: Multipliers) -> Self {
        match group.scalar_bits().div_ceil(stride.max(1)) {
            1 => Self { multipliers, ..Self::NONE },
            copies => Self { stride: stride.max(1), copies, multipliers },
        }
    }

    /// The columns beyond the bases themselves, by shift and then by multiplier.
    pub fn columns(self) -> impl Iterator<Item = Column> {
        let copy = move |j| {
            let multipliers = self.multipliers.values().iter();
            multipliers.map(move |&multiplier| Column { multiplier, shift: j * self.stride })
        };
        (0..self.copies).flat_map(copy).skip(1)
    }

    /// Whether this has every column of `other`.
    pub fn contains(self, other: Self) -> bool {
        other.columns().all(|column| self.columns().any(|own| own == column))
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.copies {
            _ if *self == Self::NONE => return formatter.write_str("no table"),
            1 => formatter.write_str("1 copy")?,
            copies => write!(formatter, "{copies} copies {} bits apart", self.stride)?,
        }
        match self.multipliers {
            Multipliers::One => Ok(()),
            multipliers => write!(formatter, ", times {multipliers}"),
        }
    }
}

/// The columns of one stripe. Each is held in the same form as the bases.
#[derive(Clone)]
pub struct Table {
    layout: Layout,
    columns: Vec<Arc<Stripe>>,
}

impl Table {
    /// Takes each column of the layout from `find`, if it has them all.
    pub fn new(layout: Layout, find: impl FnMut(Column) -> Option<Arc<Stripe>>) -> Option<Self> {
        Some(Self { layout, columns: layout.columns().map(find).collect::<Option<_>>()? })
    }

    /// Which columns it has.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// One of its columns.
    pub fn get(&self, column: Column) -> Option<Arc<Stripe>> {
        self.layout.columns().position(|own| own == column).map(|index| self.columns[index].clone())
    }

    /// The columns, in the order of [`Layout::columns`].
    pub fn columns(&self) -> &[Arc<Stripe>] {
        &self.columns
    }
}
