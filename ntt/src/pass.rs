//! One pass over a matrix: the same short transform on each of its rows, or on each of its columns.
//!
//! A row or a column is a *line*. Each lane takes a line of its own, so no step moves data between
//! lanes, and all lanes share each twiddle. The lines of one vector are loaded into a *tile*, go
//! through all their stages there, and are stored where they came from. For 2^20 elements a tile
//! takes 320 KiB on IFMA, which fits the second-level cache.

use bucketworks_lanes::{enter, field::Field, inlined, vector::MAX_LANES};
use rayon::prelude::*;

use crate::{
    Element,
    arithmetic::{Arithmetic, Value},
};

/// A part of a tile with this many values fits the first-level cache.
const CACHED_VALUES: usize = 64;

/// Each thread gets about this many strips, so that a slow thread holds little up.
const STRIPS_PER_THREAD: usize = 8;

#[derive(Clone, Copy)]
pub(crate) enum Lines {
    Rows,
    Columns,
}

/// What the elements of each line are multiplied by.
pub(crate) enum Factors<A: Arithmetic> {
    One,
    /// A factor for each place in a line.
    Shared(Vec<A::Twiddle>),
    /// For each line, the first term and the ratio of a geometric progression, both times R. A
    /// table of all the terms would save one product in two, but be larger than the matrix. This
    /// kind may only come before the transform.
    Progressions(Vec<[Element; 2]>),
}

pub(crate) struct Pass<A: Arithmetic> {
    pub(crate) lines: Lines,
    /// The rows and the columns of the matrix.
    pub(crate) shape: [usize; 2],
    pub(crate) before: Factors<A>,
    /// The first half of the powers of a line's root of unity, in bit-reversed order.
    pub(crate) twiddles: Vec<A::Twiddle>,
    pub(crate) after: Factors<A>,
}

/// Where `index` goes when `length` items, a power of two, are put in bit-reversed order.
#[inline(always)]
pub(crate) fn reverse_bits(index: usize, length: usize) -> usize {
    index.reverse_bits().unbounded_shr(usize::BITS - length.trailing_zeros())
}

impl<A: Arithmetic> Pass<A> {
    /// Cuts the matrix into strips of whole lines, and gives those to the threads. A strip is a list
    /// of the rows, or of the parts of rows, that it covers.
    pub(crate) fn run(&self, arithmetic: &A, matrix: &mut [Element]) {
        let [rows, columns] = self.shape;
        let (count, length) = match self.lines {
            Lines::Rows => (rows, columns),
            Lines::Columns => (columns, rows),
        };
        let wanted = (STRIPS_PER_THREAD * rayon::current_num_threads()).next_power_of_two();
        let width = (count / wanted).max(MAX_LANES).min(count);
        let mut strips: Vec<Vec<&mut [Element]>> = Vec::new();
        strips.resize_with(count / width, Vec::new);
        for (index, row) in matrix.chunks_mut(columns).enumerate() {
            match self.lines {
                Lines::Rows => strips[index / width].push(row),
                Lines::Columns => {
                    let parts = strips.iter_mut().zip(row.chunks_mut(width));
                    parts.for_each(|(strip, part)| strip.push(part));
                }
            }
        }
        let new_tile = || vec![*arithmetic.field().zero; length];
        strips.into_par_iter().enumerate().for_each_init(new_tile, |tile, (index, mut strip)| {
            for first in (0..width).step_by(A::LANES) {
                self.load(arithmetic, &strip, first, tile);
                self.before.apply(arithmetic, index * width + first, tile);
                self.transform(arithmetic, tile);
                self.after.apply(arithmetic, index * width + first, tile);
                self.store(arithmetic, tile, &mut strip, first);
            }
        });
    }

    /// Fills a tile with the lines of a strip from `first` on.
    fn load(&self, arithmetic: &A, strip: &[&mut [Element]], first: usize, tile: &mut [Value<A>]) {
        enter!(arithmetic.field(), {
            match self.lines {
                Lines::Rows => {
                    let rows = &strip[first..][..A::LANES];
                    for (place, value) in tile.iter_mut().enumerate() {
                        *value = arithmetic.load(inlined!(|lane| &rows[lane][place]));
                    }
                }
                Lines::Columns => {
                    for (row, value) in strip.iter().zip(tile) {
                        let elements = &row[first..][..A::LANES];
                        *value = arithmetic.load(inlined!(|lane| &elements[lane]));
                    }
                }
            }
        });
    }

    /// Writes a transformed tile back, and so undoes its bit-reversed order at no cost.
    fn store(&self, arithmetic: &A, tile: &[Value<A>], strip: &mut [&mut [Element]], first: usize) {
        enter!(arithmetic.field(), {
            for place in 0..tile.len() {
                let value = &tile[reverse_bits(place, tile.len())];
                match self.lines {
                    Lines::Rows => {
                        let rows = &mut strip[first..][..A::LANES];
                        arithmetic.store(value, inlined!(|lane, new| rows[lane][place] = new));
                    }
                    Lines::Columns => {
                        let elements = &mut strip[place][first..][..A::LANES];
                        arithmetic.store(value, inlined!(|lane, new| elements[lane] = new));
                    }
                }
            }
        });
    }

    /// Takes short coefficients in their natural order to values in bit-reversed order.
    ///
    /// A block of 2h values is a polynomial modulo `x^(2h) - t^2`, where t is the block's twiddle.
    /// A stage splits it into its remainders modulo `x^h - t` and `x^h + t`. Those of block b are
    /// the blocks 2b and 2b + 1 of the next stage.
    fn transform(&self, arithmetic: &A, tile: &mut [Value<A>]) {
        if tile.len() == 1 {
            return;
        }
        let (low, high) = tile.split_at_mut(tile.len() / 2);
        // The twiddle of the first stage is one.
        enter!(arithmetic.field(), {
            for (a, b) in low.iter_mut().zip(high.iter_mut()) {
                [*a, *b] = arithmetic.sum_and_difference(a, b);
            }
        });
        self.finish(arithmetic, low, 0);
        self.finish(arithmetic, high, 1);
    }

    /// Runs the remaining stages of one block, depth first until it fits the cache.
    fn finish(&self, arithmetic: &A, block: &mut [Value<A>], index: usize) {
        let length = block.len();
        if length > CACHED_VALUES {
            stage(arithmetic, block, &self.twiddles[index..=index]);
            let (low, high) = block.split_at_mut(length / 2);
            self.finish(arithmetic, low, 2 * index);
            self.finish(arithmetic, high, 2 * index + 1);
        } else {
            for level in 0..length.ilog2() {
                stage(arithmetic, block, &self.twiddles[index << level..][..1 << level]);
            }
        }
    }
}

/// Splits as many equal blocks as there are twiddles.
fn stage<A: Arithmetic>(arithmetic: &A, blocks: &mut [Value<A>], twiddles: &[A::Twiddle]) {
    let half = blocks.len() / twiddles.len() / 2;
    enter!(arithmetic.field(), {
        for (block, twiddle) in blocks.chunks_exact_mut(2 * half).zip(twiddles) {
            let (low, high) = block.split_at_mut(half);
            for (a, b) in low.iter_mut().zip(high) {
                [*a, *b] = arithmetic.sum_and_difference(a, &arithmetic.scale(b, twiddle));
            }
        }
    });
}

impl<A: Arithmetic> Factors<A> {
    /// Multiplies a tile that holds the lines from `first` on.
    fn apply(&self, arithmetic: &A, first: usize, tile: &mut [Value<A>]) {
        match self {
            Self::One => {}
            Self::Shared(factors) => enter!(arithmetic.field(), {
                for (value, factor) in tile.iter_mut().zip(factors) {
                    *value = arithmetic.scale(value, factor);
                }
            }),
            Self::Progressions(lines) => enter!(arithmetic.field(), {
                let mut term = arithmetic.load(inlined!(|lane| &lines[first + lane][0]));
                let ratio = arithmetic.load(inlined!(|lane| &lines[first + lane][1]));
                for value in tile {
                    *value = arithmetic.multiply(value, &term);
                    term = arithmetic.multiply(&term, &ratio);
                }
            }),
        }
    }
}
