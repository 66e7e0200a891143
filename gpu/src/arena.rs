//! The bases on the device: one buffer, since an OpenCL kernel cannot follow pointers to others.
//!
//! The host keeps every stripe, so this is a cache. Stripes stay until others need their room.

use std::{
    ops::Range,
    sync::{Arc, Weak},
};

use bucketworks_backend::Error;
use lru::LruCache;
use range_alloc::RangeAllocator;

use crate::device::{Buffer, Device, Queue};

/// Addresses count these, so that 32 bits reach 64 GiB. Every base is a whole number of them.
pub(crate) const UNIT: usize = 16;

struct Resident {
    /// Keeps the key, which is the address of the host's copy, from being used again.
    bases: Weak<Vec<u8>>,
    range: Range<u32>,
    /// The last turn that used it.
    turn: u64,
}

pub(crate) struct Arena {
    pub(crate) buffer: Buffer,
    pub(crate) bytes: usize,
    free: RangeAllocator<u32>,
    residents: LruCache<usize, Resident>,
    turn: u64,
    /// The bytes that have been copied to it.
    pub(crate) uploaded: u64,
}

impl Arena {
    pub(crate) fn new(device: &mut dyn Device, bytes: u64) -> Result<Self, Error> {
        let units = u32::try_from(bytes / UNIT as u64).unwrap_or_else(|_| {
            tracing::warn!("only 64 GiB of the {bytes} bytes for bases and tables can be used");
            u32::MAX
        });
        let (bytes, free) = (units as usize * UNIT, RangeAllocator::new(0..units));
        let (buffer, residents) = (device.allocate(bytes)?, LruCache::unbounded());
        Ok(Self { buffer, bytes, free, residents, turn: 0, uploaded: 0 })
    }

    /// The addresses of some stripes, which together fit. Those of the previous call stay where
    /// they are, or else this waits for the kernels that read them.
    pub(crate) fn place(
        &mut self,
        device: &mut dyn Device,
        stripes: &[&Arc<Vec<u8>>],
    ) -> Result<Vec<u32>, Error> {
        self.turn += 1;
        let gone = self.residents.iter().filter(|(_, resident)| resident.bases.strong_count() == 0);
        for key in gone.map(|(&key, _)| key).collect::<Vec<_>>() {
            self.residents
                .pop(&key)
                .into_iter()
                .for_each(|resident| self.free.free_range(resident.range));
        }
        loop {
            let addresses = stripes.iter().map(|bases| self.address(device, bases).transpose());
            if let Some(addresses) = addresses.collect() {
                return addresses;
            }
            assert!(!self.residents.is_empty(), "the stripes fit the arena");
            device.finish(Queue::Adding)?;
            self.residents.clear();
            self.free.reset();
        }
    }

    /// `None` if all that is left to evict may be in use.
    fn address(
        &mut self,
        device: &mut dyn Device,
        bases: &Arc<Vec<u8>>,
    ) -> Result<Option<u32>, Error> {
        let (key, turn) = (Arc::as_ptr(bases) as usize, self.turn);
        if let Some(resident) = self.residents.get_mut(&key) {
            resident.turn = turn;
            return Ok(Some(resident.range.start));
        }
        let range = loop {
            if let Ok(range) = self.free.allocate_range((bases.len() / UNIT) as u32) {
                break range;
            }
            if self.residents.peek_lru().is_none_or(|(_, oldest)| oldest.turn + 1 >= turn) {
                return Ok(None);
            }
            self.residents
                .pop_lru()
                .into_iter()
                .for_each(|(_, oldest)| self.free.free_range(oldest.range));
        };
        let written = device.write(self.buffer, range.start as usize * UNIT, &[bases]);
        written.inspect_err(|_| self.free.free_range(range.clone()))?;
        self.uploaded += bases.len() as u64;
        self.residents
            .put(key, Resident { bases: Arc::downgrade(bases), range: range.clone(), turn });
        Ok(Some(range.start))
    }
}
