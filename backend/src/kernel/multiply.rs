//! Many points times one small factor, by batches of doublings.

use super::{Addition, Kernel, Operand, PointRows};
use crate::{Cancel, Column, Error};

/// Points that are doubled together, with one inversion.
pub(crate) const BATCH_POINTS: usize = 512;

/// Multiplies up to [`BATCH_POINTS`] `raw` points by the column's factor.
pub(crate) fn multiply(
    kernel: &dyn Kernel,
    (raw, point_bytes): (&[u8], usize),
    column: Column,
    cancel: &Cancel,
) -> Result<Vec<u8>, Error> {
    let infinite = |point: &[u8]| point.iter().all(|&byte| byte == 0);
    let finite = (0..).zip(raw.chunks(point_bytes)).filter(|(_, point)| !infinite(point));
    let mut rows: Vec<u32> = finite.map(|(row, _)| row).collect();
    let Some(&last) = rows.last() else { return Ok(raw.to_vec()) };
    let (mut adder, bases) = (kernel.adder(), kernel.import(raw));
    rows.resize(rows.len().next_multiple_of(adder.lanes()), last);

    // Two batches: one adds its base to each row of the pool, and the other doubles each row.
    let [add, double] = [0, Operand::POOLED].map(|flag| {
        let addition = |&sum: &u32| {
            let (left, right) = (Operand(sum | Operand::POOLED), Operand(sum | flag));
            Addition { left, right, bucket: 0 }
        };
        rows.iter().map(addition).collect::<Vec<_>>()
    });
    let sources = [&bases[..]];
    let (mut points, mut vanished) = (PointRows::new(&sources, bases.clone()), Vec::new());
    let additions = (1..column.multiplier).map(|_| &add);
    for batch in additions.chain((0..column.shift).map(|_| &double)) {
        cancel.check()?;
        adder.add(batch, &rows, &mut points, &mut vanished);
        if !vanished.is_empty() {
            return Err(Error::Table("a base has small order, so it is outside the subgroup"));
        }
    }
    let mut multiples = kernel.export(points.pool);
    let pairs = multiples.chunks_mut(point_bytes).zip(raw.chunks(point_bytes));
    pairs.filter(|(_, point)| infinite(point)).for_each(|(multiple, _)| multiple.fill(0));
    Ok(multiples)
}
