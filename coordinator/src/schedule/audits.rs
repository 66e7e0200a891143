//! How a task would be audited, and by whom.
//!
//! A *short audit* checks a task's digit sums with an MSM of short scalars; `audit::Challenge` has
//! the method. The *digit sums* are the sums of the bases weighted by each signed digit of their
//! scalars. A worker is asked for them before anyone knows whether the task will be audited, and
//! they slow it a little. So they are asked for only if short audits are expected to save more than
//! that, compared with repeating the task.

use super::WorkerEstimate;

/// The bits of a challenge's coefficients. A wrong answer passes once in two to this power.
pub(crate) const COEFFICIENT_BITS: u32 = 40;

/// The digit widths to choose from. A GPU's window width must divide the digit width, so all are
/// even.
const DIGIT_BITS: [u32; 7] = [8, 10, 12, 14, 16, 18, 20];
/// What a bucket costs, in additions. It is between the CPU's figure and a GPU's.
const BUCKET_ADDITIONS: f64 = 1.5;
/// What checking a digit sum costs the coordinator: some thirty additions, each ten times as slow as a
/// worker's.
const CHECK_ADDITIONS: f64 = 300.0;
/// The share of its time that a task is taken to lose by its digit sums, which rule GLV out.
const DIGITS_LOSS: f64 = 0.05;
/// From this audit rate on, no task uses a table. A worker that uses one cannot return digit sums,
/// so its audits are full repeats, which would cost more than most tables save. A liar could also
/// get two votes: its own, and that of an honest worker which has loaded the liar's wrong table
/// column from Redis.
const RATE_WITHOUT_TABLES: f64 = 0.5;

/// What a task's first worker is asked, whether the task is then audited or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct AuditPlan {
    /// The width of the digits whose sums it should return. Without them, an audit is a repeat.
    pub(crate) digit_bits: Option<u32>,
    /// Whether the worker may use tables, in which case it returns no digit sums.
    pub(crate) tables: bool,
}

impl AuditPlan {
    /// For a task whose audit would be a repeat, if this share of all tasks is audited.
    pub(crate) fn plain(rate: f64) -> Self {
        Self { digit_bits: None, tables: rate < RATE_WITHOUT_TABLES }
    }
}

/// Whether a sum of `count` digits, each times a coefficient, always fits an `i64`. A digit of w
/// bits has a magnitude of at most `2^(w - 1)`, and so has a coefficient.
pub(crate) fn combination_fits(digit_bits: u32, count: u32) -> bool {
    u128::from(count) << (digit_bits - 1) << (COEFFICIENT_BITS - 1) < 1 << 63
}

/// The plan for a task with this many points and bits. `lengths` has the bit lengths of a sample of
/// its scalars' magnitudes.
pub(crate) fn plan_audit(rate: f64, (points, bits): (u64, u32), lengths: &[u32]) -> AuditPlan {
    // The additions of an MSM with windows of this width, and its number of windows.
    let cost = |width: u32, length: &dyn Fn(u32) -> u32| {
        let finite = lengths.iter().filter(|&&bits| bits > 0);
        let digits = finite.map(|&bits| f64::from(length(bits) / width + 1));
        let windows = digits.clone().fold(0.0, f64::max);
        let terms = digits.sum::<f64>() * points as f64 / lengths.len() as f64;
        (terms + BUCKET_ADDITIONS * windows * f64::from(1 << (width - 1)), windows)
    };
    let widths = DIGIT_BITS.into_iter().filter(|&width| combination_fits(width, bits / width + 1));
    let options = widths.map(|width| (width, cost(width, &|bits| bits)));
    let (width, (whole, sums)) =
        options.min_by(|(_, a), (_, b)| a.0.total_cmp(&b.0)).expect("there are widths");
    // A scalar of one digit stays as it is.
    let combined = |bits| if bits < width { bits } else { width + COEFFICIENT_BITS - 1 };
    let short = cost(width, &combined).0 + CHECK_ADDITIONS * sums;
    match rate * (whole - short) > DIGITS_LOSS * whole {
        true => AuditPlan { digit_bits: Some(width), ..AuditPlan::plain(rate) },
        false => AuditPlan::plain(rate),
    }
}

/// Picks, from `others`, the worker that makes the short audits of the worker called `name`.
///
/// An auditor needs the task's bases, and would spend more on loading them than on the audit. So a
/// worker always has the same auditor: the next by name, of those that are at least half as fast as
/// the fastest. Among equal workers, each then holds two shares of a set rather than the whole set.
pub(crate) fn usual_auditor(name: &str, others: &[WorkerEstimate<'_>]) -> Option<usize> {
    let fastest = others.iter().map(|other| other.speed).fold(0.0, f64::max);
    let fast = (0..others.len()).filter(|&index| 2.0 * others[index].speed >= fastest);
    fast.min_by_key(|&index| (others[index].name < name, others[index].name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digit_sums_are_asked_for_where_they_pay() {
        let width =
            |rate, points, lengths: &[u32]| plan_audit(rate, (points, 254), lengths).digit_bits;
        let witness =
            [[0; 8], [1, 1, 1, 0, 253, 253, 253, 253], [253, 253, 253, 253, 253, 253, 253, 0]];
        for points in [1 << 19, 1 << 20] {
            assert_eq!(width(1.0, points, &[253]), Some(16));
            assert_eq!(width(1.0, points, witness.as_flattened()), Some(16));
        }
        assert_eq!(width(1.0, 1 << 24, &[253]), Some(20));
        assert_eq!(plan_audit(1.0, (1 << 24, 753), &[752]).digit_bits, Some(18));
        for short in [0, 1, 32, 56] {
            assert_eq!(width(1.0, 1 << 20, &[short]), None, "{short} bits");
        }
        assert_eq!(width(1.0, 100, &[253]), None);
        assert_eq!(width(0.01, 1 << 20, &[253]), None);
    }

    #[test]
    fn tables_are_given_up_at_a_high_rate() {
        let tables = |rate, bits| plan_audit(rate, (1 << 20, 254), &[bits]).tables;
        assert_eq!([tables(1.0, 253), tables(0.2, 253), tables(1.0, 32)], [false, true, false]);
    }

    #[test]
    fn equal_workers_audit_in_a_ring_and_a_slow_one_is_passed_over() {
        let auditor = |name: &str, speed_of_b| {
            let all = [("c", 1.0), ("a", 1.0), ("b", speed_of_b), ("d", 1.0)].into_iter();
            let others = all.filter(|&(other, _)| other != name);
            let others: Vec<_> =
                others.map(|(name, speed)| WorkerEstimate { name, speed, backlog: 9.0 }).collect();
            others[usual_auditor(name, &others).unwrap()].name
        };
        assert_eq!(["a", "b", "c", "d"].map(|name| auditor(name, 1.0)), ["b", "c", "d", "a"]);
        assert_eq!(auditor("a", 0.4), "c");
        assert_eq!(usual_auditor("a", &[]), None);
    }
}
