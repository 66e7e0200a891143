//! Cutting a task into chunks, so that one is uploaded and sorted while the one before is added.
//!
//! Nothing hides the first chunk's upload, so that chunk is short. Each later one is twice as long
//! as the one before, which hides it as long as uploading and sorting are twice as fast as adding.

use std::{ops::Range, sync::Arc};

/// The scalars in the first chunk.
const FIRST: usize = 1 << 17;
/// Chunks stop growing here. On an H100, twice as long a chunk makes BN254 a tenth slower, because
/// the chunk before no longer hides its upload.
const LONGEST: usize = 1 << 20;

/// Consecutive bases of a stripe, with their scalars.
#[derive(Clone)]
pub(crate) struct Run<'a> {
    /// The stripe's bases, and then each copy of them.
    pub(crate) columns: Vec<&'a Arc<Vec<u8>>>,
    pub(crate) offset: usize,
    pub(crate) scalars: &'a [u8],
}

/// The most that one chunk may hold.
pub(crate) struct ChunkLimits {
    pub(crate) scalars: usize,
    pub(crate) runs: usize,
    /// The bytes of all its runs' columns, which must be on the card at once.
    pub(crate) base_bytes: usize,
}

/// The parts of the runs that have these terms. The range may reach past their end.
pub(crate) fn slice<'a>(
    runs: &[Run<'a>],
    scalar_bytes: usize,
    terms: Range<usize>,
) -> Vec<Run<'a>> {
    let mut first = 0;
    let parts = runs.iter().filter_map(|run| {
        let length = run.scalars.len() / scalar_bytes;
        let [start, end] = [terms.start, terms.end].map(|at| at.saturating_sub(first).min(length));
        first += length;
        let scalars = &run.scalars[start * scalar_bytes..end * scalar_bytes];
        (start < end).then(|| Run { scalars, offset: run.offset + start, ..run.clone() })
    });
    parts.collect()
}

/// No run may be empty, or have columns that exceed the limit on their own.
pub(crate) fn cut<'a>(
    runs: &[Run<'a>],
    scalar_bytes: usize,
    limits: &ChunkLimits,
) -> Vec<Vec<Run<'a>>> {
    let mut left = runs.iter().map(|run| run.scalars.len() / scalar_bytes).sum::<usize>();
    let (mut chunks, mut wanted, mut scalars, mut room) = (Vec::<Vec<_>>::new(), FIRST, 0, 0);
    for mut run in runs.iter().cloned() {
        let bases: usize = run.columns.iter().map(|column| column.len()).sum();
        while !run.scalars.is_empty() {
            if scalars == 0 || bases > room || chunks[chunks.len() - 1].len() == limits.runs {
                chunks.push(Vec::new());
                // A short tail goes with this chunk, since every chunk passes over all the buckets.
                scalars = if 2 * left <= 3 * wanted { left } else { wanted }.min(limits.scalars);
                (wanted, room) = (LONGEST.min(2 * wanted), limits.base_bytes);
            }
            let length = scalars.min(run.scalars.len() / scalar_bytes);
            let (taken, rest) = run.scalars.split_at(length * scalar_bytes);
            chunks.last_mut().expect("one was begun").push(Run { scalars: taken, ..run.clone() });
            (run.scalars, run.offset) = (rest, run.offset + length);
            (left, scalars, room) = (left - length, scalars - length, room - bases);
        }
    }
    chunks
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The scalars in each chunk of a task over stripes of 2^14 bases, with one byte for each of both.
    fn lengths(count: usize, limits: &ChunkLimits) -> Vec<usize> {
        let stripe = Arc::new(vec![0; 1 << 14]);
        let scalars: Vec<_> = (0..count).map(|index| (index % 251) as u8).collect();
        let run = |scalars| Run { columns: vec![&stripe], offset: 0, scalars };
        let chunks = cut(&scalars.chunks(stripe.len()).map(run).collect::<Vec<_>>(), 1, limits);
        let mut next = 0;
        for run in chunks.iter().flatten() {
            assert_eq!(run.offset, next % stripe.len());
            assert!(scalars[next..].starts_with(run.scalars));
            next += run.scalars.len();
        }
        chunks.iter().map(|chunk| chunk.iter().map(|run| run.scalars.len()).sum()).collect()
    }

    #[test]
    fn chunks_double_within_every_limit_and_keep_each_scalar_with_its_base() {
        let free = ChunkLimits { scalars: usize::MAX, runs: usize::MAX, base_bytes: usize::MAX };
        assert_eq!(lengths(FIRST + 5, &free), [FIRST + 5]);
        assert_eq!(lengths(32 * FIRST, &free), [1, 2, 4, 8, 8, 9].map(|times| times * FIRST));
        assert_eq!(lengths(63 * FIRST, &free)[3..], [LONGEST; 7]);
        assert_eq!(
            lengths(25_000, &ChunkLimits { scalars: 10_000, ..free }),
            [10_000, 10_000, 5000]
        );
        assert_eq!(lengths(40_000, &ChunkLimits { runs: 2, ..free }), [32_768, 7232]);
        assert_eq!(lengths(20_000, &ChunkLimits { base_bytes: 30_000, ..free }), [16_384, 3616]);
    }
}
