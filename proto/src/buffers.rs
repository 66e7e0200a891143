//! Buffers for messages, which are used again.
//!
//! An allocator gives large blocks back to the system, which then has to fault in and clear every
//! page of the next one. That takes several times as long as copying a message into it.
//!
//! The buffers that are in use and those that are idle never take more memory together than those in
//! use have lately taken alone. So keeping them does not raise the peak of the messages' memory.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    mem::take,
    ops::{Deref, DerefMut},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

/// Capacities are multiples of this, so that messages of about the same size share their buffers.
/// Smaller messages get exact ones, which the allocator reuses well by itself.
const STEP: usize = 16 << 10;
/// Buffers that have not been needed for one or two of these periods are freed.
const KEEP: Duration = Duration::from_secs(60);

/// A pool of buffers. Clones share it.
#[derive(Clone)]
pub struct Buffers(Arc<Mutex<Pool>>);

#[derive(Default)]
struct Pool {
    /// By capacity. No list is empty.
    idle: BTreeMap<usize, Vec<Vec<u8>>>,
    idle_bytes: usize,
    most_idle_bytes: usize,
    used_bytes: usize,
    /// The highest `used_bytes` of the last period, and of this one.
    peaks: [usize; 2],
}

/// An empty vector to fill, which goes back to its pool when it is dropped.
pub struct Buffer {
    bytes: Vec<u8>,
    capacity: usize,
    pool: Buffers,
}

impl Pool {
    fn remove(&mut self, capacity: usize) -> Option<Vec<u8>> {
        let list = self.idle.get_mut(&capacity)?;
        let buffer = list.pop();
        if list.is_empty() {
            self.idle.remove(&capacity);
        }
        self.idle_bytes -= capacity;
        buffer
    }

    /// Takes out the idle buffers that are beyond the limits, for the caller to free without the lock.
    fn surplus(&mut self) -> Vec<Vec<u8>> {
        let room = (self.peaks[0].max(self.peaks[1]) - self.used_bytes).min(self.most_idle_bytes);
        let largest = || {
            let (&capacity, _) = self.idle.last_key_value().filter(|_| self.idle_bytes > room)?;
            self.remove(capacity)
        };
        std::iter::from_fn(largest).collect()
    }
}

impl Buffers {
    /// A pool whose idle buffers take at most this many bytes.
    pub fn new(most_idle_bytes: u64) -> Self {
        let most_idle_bytes = most_idle_bytes.try_into().unwrap_or(usize::MAX);
        Self(Arc::new(Mutex::new(Pool { most_idle_bytes, ..Pool::default() })))
    }

    /// A buffer with room for `length` bytes.
    pub fn take(&self, length: usize) -> Buffer {
        let capacity = if length < STEP { length } else { length.next_multiple_of(STEP) };
        let idle = self.change(|pool| {
            pool.used_bytes += capacity;
            pool.peaks[1] = pool.peaks[1].max(pool.used_bytes);
            pool.remove(capacity)
        });
        let bytes = idle.unwrap_or_else(|| Vec::with_capacity(capacity));
        Buffer { bytes, capacity, pool: self.clone() }
    }

    /// Frees the buffers that are no longer needed, for as long as it is polled.
    pub async fn shrink_regularly(&self) -> Infallible {
        loop {
            tokio::time::sleep(KEEP).await;
            self.start_period();
        }
    }

    fn start_period(&self) {
        self.change(|pool| pool.peaks = [pool.peaks[1], pool.used_bytes]);
    }

    fn change<T>(&self, change: impl FnOnce(&mut Pool) -> T) -> T {
        let mut pool = self.lock();
        let (result, _surplus) = (change(&mut pool), pool.surplus());
        drop(pool);
        result
    }

    fn lock(&self) -> MutexGuard<'_, Pool> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let (mut bytes, capacity) = (take(&mut self.bytes), self.capacity);
        bytes.clear();
        self.pool.change(|pool| {
            pool.used_bytes -= capacity;
            if capacity >= STEP {
                pool.idle.entry(capacity).or_default().push(bytes);
                pool.idle_bytes += capacity;
            }
        });
    }
}

impl Deref for Buffer {
    type Target = Vec<u8>;

    fn deref(&self) -> &Vec<u8> {
        &self.bytes
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn with_idle(most_idle_bytes: usize, count: usize) -> Buffers {
        let buffers = Buffers::new(most_idle_bytes as u64);
        drop((0..count).map(|_| buffers.take(MIB)).collect::<Vec<_>>());
        buffers
    }

    #[test]
    fn a_buffer_comes_back_empty() {
        let buffers = with_idle(MIB, 0);
        buffers.take(MIB).push(7);
        assert_eq!(buffers.lock().idle_bytes, MIB);
        let again = buffers.take(MIB - 100);
        assert_eq!((again.len(), again.capacity(), buffers.lock().idle_bytes), (0, MIB, 0));
    }

    #[test]
    fn idle_buffers_give_way_to_those_of_other_sizes() {
        let buffers = with_idle(usize::MAX, 8);
        let _held = [buffers.take(3 * MIB), buffers.take(10), buffers.take(10)];
        assert_eq!(buffers.lock().idle_bytes, 4 * MIB);
    }

    #[test]
    fn idle_buffers_stay_within_their_limit_and_go_after_two_periods() {
        let buffers = with_idle(3 * MIB, 8);
        let idle = [(); 2].map(|()| {
            buffers.start_period();
            buffers.lock().idle_bytes
        });
        assert_eq!(idle, [3 * MIB, 0]);
    }
}
