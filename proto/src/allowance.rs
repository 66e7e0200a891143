//! Cutting off a sender that is silent or too slow.

use std::time::Duration;

use crate::{Failure, Reason};

/// How long a sender may stay silent in the middle of its data.
pub(crate) const IDLE: Duration = Duration::from_secs(30);

/// How much longer a sender may keep its reader waiting. Waiting uses the time up, and each byte
/// that arrives earns some back, up to [`IDLE`]. Time in which nobody asks for data does not count.
pub(crate) struct Allowance {
    pub(crate) left: Duration,
    /// In bytes a second. With zero, any byte earns all the time back.
    pub(crate) min_rate: u64,
}

impl Allowance {
    pub(crate) const FULL: Self = Self { left: IDLE, min_rate: 0 };

    /// Counts bytes that took this long to come, which may be longer than what was left.
    pub(crate) fn update(&mut self, waited: Duration, bytes: usize) {
        let earned = match bytes {
            0 => Duration::ZERO,
            _ => Duration::try_from_secs_f64(bytes as f64 / self.min_rate as f64)
                .unwrap_or(Duration::MAX),
        };
        self.left = self.left.saturating_add(earned).saturating_sub(waited).min(IDLE);
    }

    pub(crate) fn used_up(&self) -> Failure {
        let message = match self.left == IDLE || self.min_rate == 0 {
            true => format!("no data came for {IDLE:?}"),
            false => format!("the data came at less than {} bytes a second", self.min_rate),
        };
        Failure::new(Reason::Stalled, message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many messages of this size are read, up to 100, if each takes 20 s to come.
    fn messages(min_rate: u64, bytes: usize) -> usize {
        let (mut allowance, pause) = (Allowance { left: IDLE, min_rate }, Duration::from_secs(20));
        // What was sent fast earlier buys no more than the usual time.
        allowance.update(Duration::ZERO, 1 << 30);
        let in_time = |_: &usize| {
            let in_time = pause < allowance.left;
            allowance.update(pause, bytes);
            in_time
        };
        (0..100).take_while(in_time).count()
    }

    #[test]
    fn a_sender_below_the_rate_runs_out_of_time() {
        assert_eq!(messages(1000, 1), 1);
        assert_eq!(messages(1000, 19_000), 10);
        assert_eq!(messages(1000, 20_000), 100);
        assert_eq!(messages(0, 1), 100);
    }
}
