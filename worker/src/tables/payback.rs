//! Whether a table that nobody has asked for is worth making.
//!
//! The rule is rent or buy: make the table once the time that it would have saved so far has
//! reached its price. Both come from a [trial](super::trial), which takes time too. So a trial is
//! held only when the work on a set reaches a first threshold, and then each time that this work
//! doubles.

use std::time::Duration;

use bucketworks_curves::Group;

/// The first trial comes after this many additions for each point of the set and bit of a scalar.
/// Building a table takes about one doubling for each point and bit, so a table that saves an
/// eighth of the work would have paid for itself by then. On a set of 2^20 points that is some 120
/// MSMs, beside which the six MSMs of a trial are cheap.
const FIRST_TRIAL: u64 = 8;

/// The additions of an MSM that a table might save. No table saves a term's first addition, so
/// scalars that fit one window count for little, and scalars of 0 or 1 for nothing.
pub(super) fn work(terms: u64, additions: u64) -> u64 {
    additions.saturating_sub(terms)
}

/// The [`work`] that tasks have done on one set.
#[derive(Default)]
pub(super) struct Usage {
    pub(super) work: u64,
    /// The value of `work` at the last trial.
    tried_at: u64,
}

impl Usage {
    /// Whether a trial is due for a set of this many points. It returns true once for each trial.
    pub(super) fn take_trial(&mut self, group: Group, points: u64) -> bool {
        let first = FIRST_TRIAL * u64::from(group.scalar_bits()) * points;
        let due = self.work >= first.max(self.tried_at.saturating_mul(2));
        if due {
            self.tried_at = self.work;
        }
        due
    }
}

/// What a trial has measured.
#[derive(Clone, Copy, Debug)]
pub(super) struct Findings {
    /// The time of the trial's MSM without the table, and with it.
    pub(super) plain: Duration,
    pub(super) with_table: Duration,
    /// The [`work`] of that MSM without the table.
    pub(super) work: u64,
    /// The time that it takes to make the table, which is zero if the set has it.
    pub(super) price: Duration,
}

impl Findings {
    /// Whether the table would have saved more than its price over this much work.
    pub(super) fn pay(&self, usage: u64) -> bool {
        let saved = self.plain.saturating_sub(self.with_table).as_secs_f64();
        saved * usage as f64 / self.work.max(1) as f64 > self.price.as_secs_f64()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POINTS: u64 = 1 << 20;

    /// The first 5,000 MSMs on the whole set after which a trial is held.
    fn trials(additions_per_term: u64) -> Vec<u64> {
        let mut usage = Usage::default();
        let due = |_: &u64| {
            usage.work += work(POINTS, additions_per_term * POINTS);
            usage.take_trial(Group::Bn254G1, POINTS)
        };
        (1..=5000).filter(due).collect()
    }

    #[test]
    fn trials_grow_rare_and_short_scalars_put_them_off() {
        assert_eq!(trials(17), [127, 254, 508, 1016, 2032, 4064]);
        assert_eq!(trials(2), [2032, 4064]);
        assert!(trials(1).is_empty());
    }

    #[test]
    fn a_table_pays_once_its_savings_pass_its_price() {
        // The MSMs of one second after which it does.
        let repaid = |millis, price| {
            let (plain, with_table) = (Duration::from_secs(1), Duration::from_millis(millis));
            let findings =
                Findings { plain, with_table, work: POINTS, price: Duration::from_secs(price) };
            (1..100_000).find(|msms| findings.pay(msms * POINTS))
        };
        assert_eq!([repaid(970, 26), repaid(850, 26), repaid(970, 2)], [867, 174, 67].map(Some));
        assert_eq!([repaid(999, 0), repaid(1000, 0), repaid(1100, 0)], [Some(1), None, None]);
    }
}
