//! The test that a kernel passes before it takes any work.
//!
//! It is there for the machine, not the code: a miscompiled kernel, or instructions that a CPU or a
//! hypervisor claims and gets wrong. It takes every path of the kernel, in every lane.

use bucketworks_curves::{Group, Partial, PointEncoding};
use bucketworks_decoder::Decoder;
use bucketworks_lanes::vector::MAX_LANES;

use crate::kernel::{Addition, Kernel, Operand, PointRows};

/// Whether the decoder takes the generator in every lane, and refuses it with one bit changed.
pub(crate) fn decodes(group: Group, decoder: &Decoder) -> bool {
    let (points, size) = (group.generator().repeat(MAX_LANES), group.point_bytes());
    let takes = |points: &[u8]| decoder.rows(PointEncoding::Raw, points).is_some();
    let refuses_damage = |lane: usize| {
        let mut damaged = points.clone();
        damaged[lane * size + 1] ^= 1;
        !takes(&damaged)
    };
    takes(&points) && (0..MAX_LANES).all(refuses_damage)
}

/// Whether the kernel adds, subtracts, doubles and cancels multiples of the generator as arkworks
/// does.
pub(crate) fn passes(group: Group, kernel: &dyn Kernel) -> bool {
    let multiple = |factor: u32| {
        let shifts = (0..32).filter(|shift| factor >> shift & 1 == 1);
        group.combine(shifts.map(|shift| Partial { shift, point: group.generator() }).collect())
    };
    let bases = kernel.import(&[multiple(5), multiple(2)].concat());
    let (five, two) = (Operand(0), Operand(1));
    let minus = |point: Operand| Operand(point.0 | Operand::NEGATED);
    // An odd number of cases puts each in every lane.
    let cases = [
        (five, two, 7),
        (five, minus(two), 3),
        (five, five, 10),
        (two, minus(two), 0),
        (two, two, 4),
    ]
    .map(|(left, right, sum)| (left, right, multiple(sum)));

    let cases: Vec<_> = cases.iter().cycle().take(cases.len() * MAX_LANES).collect();
    let batch: Vec<_> =
        cases.iter().map(|&&(left, right, _)| Addition { left, right, bucket: 0 }).collect();
    let rows: Vec<_> = (0..batch.len() as u32).collect();
    let sources = [&bases[..]];
    let mut points = PointRows::new(&sources, vec![0; cases.len() * kernel.point_words()]);
    let mut vanished = Vec::new();
    kernel.adder().add(&batch, &rows, &mut points, &mut vanished);
    let mut sums = kernel.export(points.pool);
    for position in vanished {
        sums[position * group.point_bytes()..][..group.point_bytes()].fill(0);
    }
    sums.chunks(group.point_bytes()).eq(cases.iter().map(|(.., sum)| &sum[..]))
}
