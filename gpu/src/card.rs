//! A device with its memory and its programs. All its buffers are taken at the start. A task
//! needs only the kernels' stacks beyond them.

use std::{collections::HashMap, path::PathBuf};

use bucketworks_backend::Error;

use crate::{
    arena::Arena,
    binaries,
    device::{Buffer, Device, Program},
    model::Model,
    source,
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

/// What one chunk's upload fills. There are two, so that one fills while the other is read.
#[derive(Clone, Copy)]
pub(crate) struct Inbox {
    pub(crate) scalars: Scratch,
    pub(crate) pieces: Scratch,
}

pub(crate) struct Card {
    pub(crate) device: Box<dyn Device>,
    pub(crate) arena: Arena,
    pub(crate) inboxes: [Inbox; 2],
    pub(crate) places: Scratch,
    pub(crate) fault: Scratch,
    pub(crate) ranks: Scratch,
    pub(crate) entries: Scratch,
    /// The scan's tree, whose lowest level ends as the start of each bucket among the entries.
    pub(crate) starts: Scratch,
    pub(crate) buckets: Scratch,
    /// At the end, the sums too.
    pub(crate) carries: Scratch,
    programs: HashMap<Model, Program>,
    cache: Option<PathBuf>,
}

impl Card {
    pub(crate) fn new(
        mut device: Box<dyn Device>,
        memory: Option<u64>,
        cache: Option<PathBuf>,
    ) -> Result<Self, Error> {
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
        let mut inbox =
            || Ok::<_, Error>(Inbox { scalars: take(2 * part)?, pieces: take(1 << 16)? });
        Ok(Self {
            inboxes: [inbox()?, inbox()?],
            places: take(1 << 14)?,
            fault: take(4)?,
            ranks: take(5 * part)?,
            entries: take(10 * part)?,
            // A bucket takes 128 bytes or more, and 4 here with a little for the upper levels.
            starts: take(2 * part)?,
            buckets: take(32 * part)?,
            // The least memory leaves room for the sums of the widest group.
            carries: take((10 * part).max(1 << 20))?,
            device,
            arena,
            programs: HashMap::new(),
            cache,
        })
    }

    pub(crate) fn program(&mut self, model: Model) -> Result<Program, Error> {
        if !self.programs.contains_key(&model) {
            let about = self.device.about();
            let source = source::program(model, about.syntax, about.processor);
            let program = binaries::load(&mut *self.device, &source, self.cache.as_deref())?;
            self.programs.insert(model, program);
        }
        Ok(self.programs[&model])
    }
}
