//! A backend that does no arithmetic, for timing what surrounds it.

use std::time::Duration;

use bucketworks_backend::{Backend, Cancel, Column, Error, Outcome, Stripe, Task};
use bucketworks_curves::{Check, Group, PointCodec};

/// The additions that a term stands for. The coordinator expects about this many of a large task.
const TERM_ADDITIONS: u64 = 20;

/// It sleeps for as long as a task would take at this many additions a second. With none, it states
/// the speed of one core and answers at once. Every sum is infinity.
pub(crate) struct Sleeper(pub(crate) Option<f64>);

impl Backend for Sleeper {
    fn name(&self) -> &'static str {
        "sleeper"
    }

    fn speed(&self) -> f64 {
        self.0.unwrap_or(1e7)
    }

    fn threads(&self) -> usize {
        1
    }

    fn msm(&self, task: &Task<'_>, _: &Cancel) -> Result<Outcome, Error> {
        let Some(speed) = self.0 else { return Ok(Outcome::default()) };
        // A task for a range of windows has shorter scalars, and is that much less work.
        let bytes: usize = task.spans.iter().map(|span| span.scalars.len()).sum();
        let additions = TERM_ADDITIONS * (bytes / task.group.scalar_bytes()) as u64;
        std::thread::sleep(Duration::from_secs_f64(additions as f64 / speed));
        Ok(Outcome { additions, ..Outcome::default() })
    }

    fn load(&self, group: Group, raw: &[u8], _: Check) -> Result<Stripe, Error> {
        Ok(Stripe { count: raw.len() / group.point_bytes(), bytes: 1, content: Box::new(()) })
    }

    fn validate(
        &self,
        _: &PointCodec,
        points: &[u8],
        _: u64,
        _: Check,
        _: &Cancel,
    ) -> Result<Vec<u8>, Error> {
        Ok(points.to_vec())
    }

    fn multiply(&self, _: Group, _: &[u8], _: Column, _: &Cancel) -> Result<Vec<u8>, Error> {
        Err(Error::Table("it only sleeps"))
    }

    fn save(&self, _: &Stripe) -> Result<Vec<u8>, Error> {
        Err(Error::Table("it only sleeps"))
    }
}
