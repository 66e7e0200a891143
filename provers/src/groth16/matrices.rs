//! The matrices A and B of a zkey, as they are kept between proofs, and their products with a witness.
//!
//! Section 4 has a count, then for each entry: which matrix, its row, its variable, and its value
//! times R^2. C is not stored, since `c = a b` on the domain itself.
//!
//! A witness is plain integers, and so are the products. Taking those integers for Montgomery forms
//! divides both sides by R, and so saves converting either.

use bucketworks_curves::typed::{Montgomery, from_montgomery};
use bucketworks_ntt::Element;
use rayon::prelude::*;

use super::libsnark::element;
use crate::{Error, keys::zkey::Zkey};

/// Entries that are read at once.
const BLOCK_ENTRIES: u64 = 1 << 12;

/// Rows that one thread takes at a time.
const PIECE_ROWS: usize = 1 << 10;

/// Most values of a real circuit are one of these two, which need no multiplication.
const ONE: u32 = 0;
const MINUS_ONE: u32 = 1;

struct Entry {
    row: u32,
    variable: u32,
    /// A position in [`Matrices::values`].
    value: u32,
}

/// They take 12 bytes for each entry, and 32 more if its value is neither 1 nor -1.
pub(super) struct Matrices<F> {
    rows: usize,
    /// Those of A and of B, each sorted by row.
    entries: [Vec<Entry>; 2],
    values: Vec<F>,
}

impl<F: Montgomery> Matrices<F> {
    pub(super) fn read(key: &Zkey) -> Result<Self, Error> {
        let ((mut section, count), size) = (key.coefficients()?, 12 + size_of::<Element>());
        let (mut entries, mut values) = ([Vec::new(), Vec::new()], vec![F::ONE, -F::ONE]);
        let radix = F::from(2u8).pow([256]);
        let [one, minus_one] = [radix, -radix].map(|value| element(value.montgomery()));
        for first in (0..count).step_by(BLOCK_ENTRIES as usize) {
            let block = section.take("the coefficients", BLOCK_ENTRIES.min(count - first), size)?;
            for (entry, index) in block.read()?.chunks(size).zip(first..) {
                let wrong =
                    || Error::Mismatch(format!("the key's coefficient {index} is out of range"));
                let (words, stored) = (entry.as_chunks().0, &entry[12..]);
                let word = |at: usize| u32::from_le_bytes(words[at]);
                let (matrix, row, variable) = (word(0), word(1), word(2));
                if matrix > 1 || row >= key.domain || variable >= key.variables {
                    return Err(wrong());
                }
                let value = if *stored == one {
                    ONE
                } else if *stored == minus_one {
                    MINUS_ONE
                } else {
                    // Each step takes one R away.
                    let once = from_montgomery::<F>(stored).ok_or_else(wrong)?;
                    values.extend(F::from_montgomery(once.into_bigint()));
                    u32::try_from(values.len() - 1).map_err(|_| wrong())?
                };
                entries[matrix as usize].push(Entry { row, variable, value });
            }
        }
        // snarkjs writes them in this order, and then sorting only reads them.
        entries.iter_mut().for_each(|entries| entries.sort_unstable_by_key(|entry| entry.row));
        Ok(Self { rows: key.domain as usize, entries, values })
    }

    /// A and B times a witness that has a canonical scalar for each variable. All are `le`.
    pub(super) fn times(&self, witness: &[Element]) -> [Vec<u8>; 2] {
        self.entries.each_ref().map(|entries| {
            let mut products = vec![0; self.rows * size_of::<Element>()];
            let pieces = products.as_chunks_mut().0.par_chunks_mut(PIECE_ROWS).enumerate();
            pieces.for_each(|(index, piece)| {
                let (first, end) = (index * PIECE_ROWS, (index + 1) * PIECE_ROWS);
                let [from, to] = [first, end]
                    .map(|row| entries.partition_point(|entry| (entry.row as usize) < row));
                for row in entries[from..to].chunk_by(|a, b| a.row == b.row) {
                    piece[row[0].row as usize - first] = self.product(row, witness);
                }
            });
            products
        })
    }

    fn product(&self, row: &[Entry], witness: &[Element]) -> Element {
        let mut sum = F::ZERO;
        for &Entry { variable, value, .. } in row {
            let scalar = from_montgomery::<F>(&witness[variable as usize]);
            let scalar = scalar.expect("a canonical scalar");
            match value {
                ONE => sum += scalar,
                MINUS_ONE => sum -= scalar,
                other => sum += scalar * self.values[other as usize],
            }
        }
        element(sum.montgomery())
    }
}
