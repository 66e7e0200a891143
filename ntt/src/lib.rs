//! Number-theoretic transforms (NTTs) on the lanes, and the Groth16 quotient that is made of them.
//!
//! An [`Ntt`] takes a polynomial from its coefficients to its values on a [`Coset`], and back. It
//! works in place, on the threads of the current rayon pool, in any prime field of 250 to 255 bits.
//!
//! | Module | Holds |
//! |---|---|
//! | `arithmetic` | Products by fixed factors and unreduced sums, for vectors and for 64-bit words |
//! | `pass` | Many short transforms, one in each lane |
//! | `kernel` | A long transform as two such passes |
//! | `quotient` | The quotients of snarkjs and of ark-groth16 |
//!
//! This package is internal: any release may change it.

mod arithmetic;
mod kernel;
mod pass;
mod quotient;

use arithmetic::{Shoup, Words};
use bucketworks_lanes::vector::MAX_LANES;
#[cfg(target_arch = "x86_64")]
use bucketworks_lanes::vector::{avx2::Avx2, ifma::Ifma};
use kernel::{Kernel, Transforms};
use num_bigint::BigUint;
use pass::reverse_bits;
pub use quotient::Quotient;
use rayon::prelude::*;

/// A little-endian integer below the modulus. A transform is linear, so elements may also be in
/// Montgomery form, and its results then are too.
pub type Element = [u8; 32];

/// The instructions that the CPU's share of a proof runs on. The results never depend on them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[non_exhaustive]
pub enum Multiplier {
    /// The fastest that this CPU has.
    #[default]
    Auto,
    /// 64-bit words, on any CPU.
    Portable,
    /// Four lanes of AVX2.
    Avx2,
    /// Eight lanes of AVX-512 IFMA.
    Ifma,
    /// The arithmetic of `Ifma` in plain arrays.
    #[cfg(feature = "stand-in")]
    StandIn,
}

/// The `2^log_size` points `shift * root^i` of a prime field.
#[derive(Clone, Debug)]
pub struct Coset {
    /// The field's prime.
    pub modulus: BigUint,
    /// The base-two logarithm of the number of points.
    pub log_size: u32,
    /// A root of unity whose order is that number. Provers disagree on which.
    pub root: BigUint,
    /// The first point. With one, the coset is the group of roots itself, which is called the domain.
    pub shift: BigUint,
}

impl Coset {
    /// The number of points.
    pub fn size(&self) -> usize {
        1 << self.log_size
    }

    /// A transform sees its elements as a matrix of this many rows and columns.
    fn shape(&self) -> [usize; 2] {
        [1 << (self.log_size / 2), 1 << self.log_size.div_ceil(2)]
    }

    fn is_supported(&self) -> bool {
        let Self { modulus, log_size, root, shift } = self;
        // The order of the root is the size exactly if the point halfway round is -1.
        let has_order = || match log_size.checked_sub(1) {
            Some(half) => root.modpow(&(1u64 << half).into(), modulus) == modulus - 1u8,
            None => *root == 1u8.into(),
        };
        (250..=255).contains(&modulus.bits())
            && *log_size <= 32
            && shift % modulus != BigUint::ZERO
            && has_order()
    }
}

/// The transforms on one coset. Its tables take memory and time in proportion to the square root of
/// the size, and each direction builds its own at its first use.
///
/// Values are in their natural order. Coefficients are in the order of [`Self::position`], which
/// saves both directions a pass over the memory.
pub struct Ntt {
    coset: Coset,
    kernel: Box<dyn Kernel>,
}

impl Ntt {
    /// It gives nothing if the CPU lacks the multiplier, if the modulus or the size is out of range,
    /// or if the root or the shift makes no coset of that size.
    pub fn new(coset: &Coset, multiplier: Multiplier) -> Option<Self> {
        let kernel = coset.is_supported().then(|| kernel(coset, multiplier))??;
        // A matrix with fewer rows than lanes cannot fill a vector.
        let is_tiny = coset.shape()[0] < MAX_LANES;
        let kernel = if is_tiny { Transforms::<Words>::boxed(coset)? } else { kernel };
        Some(Self { coset: coset.clone(), kernel })
    }

    /// Where the coefficient of `x^degree` is kept. Coefficients run down the columns of the matrix.
    pub fn position(&self, degree: usize) -> usize {
        let [rows, columns] = self.coset.shape();
        (degree & (rows - 1)) * columns + (degree >> rows.ilog2())
    }

    /// Takes coefficients from the order of [`Self::position`] to bit-reversed order, or back. The two
    /// differ only in the order of the rows and of the columns, so this is one pass over the memory.
    pub fn reverse_order(&self, elements: &mut [Element]) {
        let [rows, columns] = self.coset.shape();
        let mut all: Vec<_> = elements.chunks_mut(columns).map(Some).collect();
        let pairs = (0..rows)
            .filter_map(|row| Some((all[row].take()?, all[reverse_bits(row, rows)].take())));
        pairs.collect::<Vec<_>>().into_par_iter().for_each(|(row, mut other)| {
            for (column, place) in
                (0..columns).map(|column| (column, reverse_bits(column, columns)))
            {
                match &mut other {
                    Some(other) => std::mem::swap(&mut row[column], &mut other[place]),
                    None if column < place => row.swap(column, place),
                    None => {}
                }
            }
        });
    }

    /// Replaces a polynomial's coefficients with its values.
    ///
    /// # Panics
    ///
    /// Unless there is one element for each point.
    pub fn evaluate(&self, elements: &mut [Element]) {
        assert_eq!(elements.len(), self.coset.size(), "the polynomial has another size");
        self.kernel.evaluate(elements);
    }

    /// The inverse of [`Self::evaluate`].
    pub fn interpolate(&self, elements: &mut [Element]) {
        assert_eq!(elements.len(), self.coset.size(), "the polynomial has another size");
        self.kernel.interpolate(elements);
    }
}

fn kernel(coset: &Coset, multiplier: Multiplier) -> Option<Box<dyn Kernel>> {
    match multiplier {
        Multiplier::Auto => [Multiplier::Ifma, Multiplier::Avx2, Multiplier::Portable]
            .into_iter()
            .find_map(|multiplier| kernel(coset, multiplier)),
        Multiplier::Portable => Transforms::<Words>::boxed(coset),
        #[cfg(target_arch = "x86_64")]
        Multiplier::Avx2 => Transforms::<Shoup<Avx2, 9, 29>>::boxed(coset),
        #[cfg(target_arch = "x86_64")]
        Multiplier::Ifma => Transforms::<Shoup<Ifma, 5, 52>>::boxed(coset),
        #[cfg(not(target_arch = "x86_64"))]
        Multiplier::Avx2 | Multiplier::Ifma => None,
        #[cfg(feature = "stand-in")]
        Multiplier::StandIn => {
            Transforms::<Shoup<bucketworks_lanes::vector::plain::Plain, 5, 52>>::boxed(coset)
        }
    }
}
