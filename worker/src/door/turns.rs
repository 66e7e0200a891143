//! Which class of work has the turn to compute. This is a pure state machine.
//!
//! The most urgent class that has work gets the turn, and all others are paused. So that none
//! starves, the time for which a class keeps others waiting counts as its *debt*. It repays the
//! debt with a *loan* of the turn to a waiting class: 50 ms after every 350 ms. Work that is more
//! urgent than the lender ends a loan at once.

use std::time::{Duration, Instant};

use strum::VariantArray;

use super::class::{CLASSES, Class};

/// The debt at which a loan starts. A job that is shorter than this is rarely held up by one.
const LOAN_AFTER: Duration = Duration::from_millis(350);
/// A debt falls this many times as fast as it grows, so waiting classes get an eighth of the time.
const REPAYMENT: u32 = 7;

pub(super) struct Turns {
    holder: Option<Class>,
    /// Whether the holder is keeping less urgent classes waiting.
    in_the_way: bool,
    /// The class that has lent the turn to the holder.
    lender: Option<Class>,
    debt: Duration,
    updated: Instant,
    /// For each class, the total time that it has held the turn, and when it last held it.
    held: [(Duration, Instant); CLASSES],
}

impl Turns {
    pub(super) fn new(now: Instant) -> Self {
        let (debt, held) = (Duration::ZERO, [(Duration::ZERO, now); CLASSES]);
        Self { holder: None, in_the_way: false, lender: None, debt, updated: now, held }
    }

    /// The total time that a class has held the turn, as of the last update.
    pub(super) fn time_held(&self, class: Class) -> Duration {
        self.held[class as usize].0
    }

    /// The class that has the turn from now on. Call it whenever `has_work` changes, and every few
    /// milliseconds while there is any.
    pub(super) fn update(
        &mut self,
        now: Instant,
        has_work: impl Fn(Class) -> bool,
    ) -> Option<Class> {
        let elapsed = now - std::mem::replace(&mut self.updated, now);
        if let Some(holder) = self.holder {
            self.held[holder as usize] = (self.time_held(holder) + elapsed, now);
        }
        self.debt = match self.in_the_way {
            // The cap keeps a loan short even if the process has been frozen.
            true => (self.debt + elapsed).min(LOAN_AFTER),
            false => self.debt.saturating_sub(REPAYMENT * elapsed),
        };

        let mut classes = Class::VARIANTS.iter().copied().filter(|&class| has_work(class));
        let first = classes.next();
        // A borrower keeps the turn for the whole loan. Otherwise it goes to the longest waiting.
        let borrower = classes.min_by_key(|&class| {
            (self.lender.is_none() || self.holder != Some(class), self.held[class as usize].1)
        });
        let lent = match self.lender {
            Some(lender) => !self.debt.is_zero() && first >= Some(lender),
            None => self.debt == LOAN_AFTER,
        };
        let borrowed = borrower.filter(|_| lent);
        self.lender = borrowed.and(self.lender.or(first));
        self.in_the_way = borrower.is_some() && borrowed.is_none();
        self.holder = borrowed.or(first);
        self.holder
    }
}

#[cfg(test)]
mod tests {
    use super::{Class::*, *};

    /// Who has the turn in each millisecond, given which classes have work in it.
    fn run(millis: u64, has_work: impl Fn(u64, Class) -> bool) -> Vec<Option<Class>> {
        let start = Instant::now();
        let mut turns = Turns::new(start);
        let at = |milli| start + Duration::from_millis(milli);
        (0..millis).map(|milli| turns.update(at(milli), |class| has_work(milli, class))).collect()
    }

    fn count(turns: &[Option<Class>], class: Class) -> usize {
        turns.iter().filter(|&&holder| holder == Some(class)).count()
    }

    #[test]
    fn a_short_job_takes_the_turn_at_once_and_keeps_it() {
        let turns = run(2000, |milli, class| match class {
            High => (1000..1300).contains(&milli),
            class => class == Upload,
        });
        assert_eq!((count(&turns[1000..1300], High), count(&turns, Upload)), (300, 1700));
    }

    #[test]
    fn the_classes_that_wait_share_an_eighth_of_the_time() {
        let turns = run(16_000, |_, _| true);
        let counts = Class::VARIANTS.iter().map(|&class| count(&turns, class));
        assert_eq!(counts.collect::<Vec<_>>(), [14_000, 500, 500, 500, 500]);
    }

    #[test]
    fn gaps_in_urgent_work_do_not_cheat_the_rest() {
        for period in [3, 17, 100, 301, 351] {
            let turns = run(40_000, |milli, class| match class {
                High => milli % period != 0,
                class => class == Low,
            });
            assert!(count(&turns, Low) >= 4900, "{period}");

            let turns = run(40_000, |milli, class| match class {
                High => milli % period == 0,
                class => class == Normal || class == Table,
            });
            assert!(count(&turns, Table) >= 2400, "{period}");
        }
    }

    #[test]
    fn more_urgent_work_ends_a_loan() {
        let turns = run(400, |milli, class| match class {
            High => milli >= 360,
            class => class == Normal || class == Table,
        });
        assert_eq!([349, 350, 359].map(|milli| turns[milli].unwrap()), [Normal, Table, Table]);
        assert_eq!(count(&turns, High), 40);
    }
}
