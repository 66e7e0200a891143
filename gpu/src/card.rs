//! A device with its memory. All its buffers are taken at the start, and a task needs only the
//! kernels' stacks beyond them.

use bucketworks_backend::Error;

use crate::{
    arena::Arena,
    device::{Buffer, Device},
};

/// With less, the widest group's windows do not fit.
const LEAST_BYTES: u64 = 16 << 20;
/// Scratch is a quarter of the memory, up to this. More would only allow windows that do not pay.
const MOST_SCRATCH: u64 = 4 << 30;
/// The default for a device that is really the CPU, whose memory is the machine's.
const PROCESSOR_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub(crate) struct Scratch {
    pub(crate) buffer: Buffer,
    pub(crate) bytes: usize,
}

/// One chunk's terms, sorted by bucket.
#[derive(Clone, Copy)]
pub(crate) struct SortedList {
    pub(crate) entries: Scratch,
    /// The scan's tree, whose lowest level ends as the start of each bucket among the entries.
    pub(crate) starts: Scratch,
}

pub(crate) struct Card {
    pub(crate) device: Box<dyn Device>,
    pub(crate) arena: Arena,
    pub(crate) scalars: Scratch,
    pub(crate) runs: Scratch,
    pub(crate) digits: Scratch,
    pub(crate) fault: Scratch,
    pub(crate) tags: Scratch,
    /// One is sorted into while the other is added from.
    pub(crate) lists: [SortedList; 2],
    pub(crate) buckets: Scratch,
    /// At the end, the sums too.
    pub(crate) carries: Scratch,
}

impl Card {
    pub(crate) fn new(mut device: Box<dyn Device>, memory: Option<u64>) -> Result<Self, Error> {
        let about = device.about().clone();
        let most = if about.processor { PROCESSOR_BYTES } else { u64::MAX };
        let memory = memory.unwrap_or((about.free_bytes / 5 * 4).min(most));
        if !(LEAST_BYTES..=about.free_bytes).contains(&memory) {
            return Err(Error::Device(format!(
                "cannot work in {memory} bytes of device memory: it takes at least {LEAST_BYTES}, and {} has {} free",
                about.name, about.free_bytes
            )));
        }
        let scratch = (memory / 4).min(MOST_SCRATCH).min(2 * about.largest_buffer);
        let arena = Arena::new(&mut *device, (memory - scratch).min(about.largest_buffer))?;
        let mut take =
            |bytes: usize| Ok::<_, Error>(Scratch { buffer: device.allocate(bytes)?, bytes });
        let part = scratch as usize / 64;
        // A bucket takes 128 bytes or more, and 4 in `starts` with a little for the upper levels.
        let mut list =
            || Ok::<_, Error>(SortedList { entries: take(7 * part)?, starts: take(2 * part)? });
        Ok(Self {
            lists: [list()?, list()?],
            scalars: take(2 * part)?,
            runs: take(1 << 16)?,
            digits: take(1 << 14)?,
            fault: take(4)?,
            tags: take(7 * part)?,
            buckets: take(32 * part)?,
            // The least memory leaves room for the sums of the widest group.
            carries: take((5 * part).max(1 << 20))?,
            device,
            arena,
        })
    }
}
