//! The backend on a card. The CPU validates points and builds tables, which happen once.

use std::sync::{Arc, OnceLock};

use bucketworks_backend::{
    Backend, BackendKind, Cancel, Column, Cpu, Error, Form, InputError, Layout, Outcome, Pause,
    Stripe, Task,
};
use bucketworks_curves::{Check, Group, PointCodec};
use parking_lot::Mutex;

use crate::{
    Options, Profile,
    card::Card,
    chunks::{self, Run},
    device::{About, Device, cuda::Cuda, opencl::OpenCl},
    model::Model,
    pipeline::{self, Setup},
    probation::Measurement,
    programs::{FIRST_MODEL, Programs},
    queue::CardQueue,
    windows::Windows,
};

/// One card. Clones share it, and their tasks take turns.
#[derive(Clone)]
pub struct Gpu {
    shared: Arc<Shared>,
    cpu: Arc<Cpu>,
    pub(crate) form: Form,
    /// These two are forced by the tests.
    pub(crate) width: Option<u32>,
    pub(crate) segment: Option<u32>,
}

struct Shared {
    api: BackendKind,
    about: About,
    card: CardQueue,
    programs: Programs,
    arena_bytes: usize,
    bucket_bytes: usize,
    measurement: Mutex<Measurement>,
}

/// The content of a [`Stripe`].
pub(crate) struct Rows {
    pub(crate) model: Model,
    pub(crate) check: Check,
    bases: Arc<Vec<u8>>,
    /// The same bases on the CPU, if the card has failed.
    pub(crate) twin: OnceLock<Stripe>,
}

pub(crate) fn rows(stripe: &Stripe) -> Result<&Rows, Error> {
    stripe.content.downcast_ref().ok_or(Error::ForeignBases)
}

/// The places among a table's columns, and the shifts, of its copies. Luo's multiples go unused.
fn copies(layout: Layout) -> impl Iterator<Item = (usize, u32)> {
    let plain = layout.columns().enumerate().filter(|(_, column)| column.multiplier == 1);
    plain.map(|(place, column)| (place, column.shift))
}

impl Gpu {
    /// Opens a device, once it has passed a known-answer test.
    pub fn new(api: BackendKind, options: &Options, cpu: Arc<Cpu>) -> Result<Self, Error> {
        match api {
            BackendKind::Cuda => Self::on(Box::new(Cuda::open(options.device)?), api, options, cpu),
            BackendKind::OpenCl => {
                Self::on(Box::new(OpenCl::open(options.device)?), api, options, cpu)
            }
            _ => Err(Error::Invalid("only the cuda and opencl backends are GPUs")),
        }
    }

    pub(crate) fn on(
        device: Box<dyn Device>,
        api: BackendKind,
        options: &Options,
        cpu: Arc<Cpu>,
    ) -> Result<Self, Error> {
        let card = Card::new(device, options.memory)?;
        let about = card.device.about().clone();
        let shared = Arc::new(Shared {
            api,
            programs: Programs::new(about.clone(), card.device.compiler(), options.cache.clone()),
            about,
            arena_bytes: card.arena.bytes,
            bucket_bytes: card.buckets.bytes,
            card: CardQueue::new(card),
            measurement: Mutex::default(),
        });
        shared.programs.get(FIRST_MODEL, &shared.card)?;
        Ok(Self { shared, cpu, form: options.form, width: None, segment: None })
    }

    /// The same card, with other threads to validate points and to build tables.
    pub(crate) fn with_cpu(&self, cpu: Arc<Cpu>) -> Self {
        Self { cpu, ..self.clone() }
    }

    /// What its driver calls it.
    pub fn device_name(&self) -> &str {
        &self.shared.about.name
    }

    /// The bytes of bases and tables that stay on it.
    pub fn resident_bytes(&self) -> u64 {
        self.shared.arena_bytes as u64
    }

    /// Runs a task one stage at a time, and times them.
    pub fn profile(&self, task: &Task<'_>) -> Result<Profile, Error> {
        let mut profile = Profile::default();
        self.run(task, None, &Cancel::default(), Some(&mut profile)).map(|_| profile)
    }

    /// Makes the kernels for such bases ready, which the first use of them would do otherwise.
    pub(crate) fn compile(&self, group: Group, check: Check) -> Result<(), Error> {
        self.shared.programs.get(Model::new(group, self.form, check), &self.shared.card).map(drop)
    }

    /// Fails unless the card makes more BN254 additions a second than the CPU's `speed`.
    pub(crate) fn outruns(&self, speed: f64) -> Result<(), Error> {
        let slower = || Error::Device(format!("{} is slower than the CPU", self.device_name()));
        (self.shared.measurement.lock().until(self, speed)? > speed)
            .then_some(())
            .ok_or_else(slower)
    }

    #[cfg(test)]
    pub(crate) fn queue(&self) -> &CardQueue {
        &self.shared.card
    }

    fn run(
        &self,
        task: &Task<'_>,
        digit_bits: Option<u32>,
        cancel: &Cancel,
        profile: Option<&mut Profile>,
    ) -> Result<Outcome, Error> {
        let (mut layout, size) = (task.layout()?, 8 * task.scalar_words);
        let Some(first) = task.spans.first() else { return Ok(Outcome::default()) };
        let &Rows { model, check, .. } = rows(first.stripe)?;
        let (largest, room) = (
            task.spans.iter().map(|span| span.stripe.bytes).max().unwrap_or(0),
            self.shared.arena_bytes / 2,
        );
        if largest > room {
            return Err(Error::Invalid("a stripe of this group needs more device memory"));
        }
        if largest * (1 + copies(layout).count()) > room {
            layout = Layout::NONE;
        }
        let mut runs = Vec::new();
        for span in task.spans.iter().filter(|span| !span.scalars.is_empty()) {
            let table =
                copies(layout).filter_map(|(place, _)| Some(&*span.table?.columns()[place]));
            let columns = [span.stripe].into_iter().chain(table).map(|column| {
                let alike = |rows: &&Rows| {
                    (rows.model, rows.check, column.count) == (model, check, span.stripe.count)
                };
                let rows = rows(column).ok().filter(alike).filter(|_| model.group == task.group);
                rows.map(|rows| &rows.bases).ok_or(Error::ForeignBases)
            });
            runs.push(Run {
                columns: columns.collect::<Result<_, _>>()?,
                offset: span.offset,
                scalars: span.scalars,
            });
        }
        if runs.is_empty() {
            return Ok(Outcome::default());
        }
        let shifts = [0].into_iter().chain(copies(layout).map(|(_, shift)| shift)).collect();
        let (negate, width, segment) = (check == Check::Subgroup, self.width, self.segment);
        let program = self.shared.programs.get(model, &self.shared.card)?;
        let setup = Setup {
            model,
            program,
            negate,
            scalar_bytes: size,
            shifts,
            digit_bits,
            width,
            segment,
        };
        self.run_in_passes(&setup, &runs, cancel, profile)
    }

    /// A task is one pass, unless it is paused or a much shorter one waits. It then ends its pass
    /// after the current chunk, and leaves the card to others.
    fn run_in_passes(
        &self,
        setup: &Setup,
        runs: &[Run<'_>],
        cancel: &Cancel,
        mut profile: Option<&mut Profile>,
    ) -> Result<Outcome, Error> {
        let (queue, count) = (&self.shared.card, setup.count(runs) as usize);
        let (mut sum, mut first, mut length) = (Outcome::default(), 0, count);
        while first < count {
            cancel.check()?;
            let pass = chunks::slice(runs, setup.scalar_bytes, first..first + length);
            let stop = |done| Ok(Pause(cancel).poll()? || queue.should_yield(count - first - done));
            let (mut outcome, done) = pipeline::run(
                &mut queue.take(count - first),
                setup,
                (&pass, first),
                &stop,
                profile.as_deref_mut(),
            )?;
            sum.partials.append(&mut outcome.partials);
            sum.additions += outcome.additions;
            // Windows are chosen for the whole of a pass, and are too wide for one that is cut
            // short. So after an interruption, passes start short and double.
            (first, length) = (first + done, 2 * done);
        }
        Ok(sum)
    }
}

impl Backend for Gpu {
    fn name(&self) -> &'static str {
        self.shared.api.into()
    }

    fn threads(&self) -> usize {
        1
    }

    /// Cards differ too much for a nominal speed, so the first call measures it.
    fn speed(&self) -> f64 {
        // A card that fails here fails its tasks too, with the cause.
        self.shared.measurement.lock().speed(self).unwrap_or(1.0)
    }

    fn groups(&self) -> &[Group] {
        self.shared.programs.groups()
    }

    fn cost(&self, group: Group, count: u64, _: usize, layout: Layout) -> f32 {
        let shifts: Vec<_> =
            [0].into_iter().chain(copies(layout).map(|(_, shift)| shift)).collect();
        let (count, most) =
            (count.min(1 << 22) as usize, self.shared.bucket_bytes / 2 / group.point_bytes());
        let windows = Windows::cheapest((group.scalar_bits() - 1, None), &shifts, count, most);
        windows.map_or(f32::MAX, |windows| windows.cost(count) as f32)
    }

    fn validate(
        &self,
        codec: &PointCodec,
        points: &[u8],
        first: u64,
        check: Check,
        cancel: &Cancel,
    ) -> Result<Vec<u8>, Error> {
        self.cpu.validate(codec, points, first, check, cancel)
    }

    fn load(&self, group: Group, raw: &[u8], check: Check) -> Result<Stripe, Error> {
        let count = InputError::whole("point", raw.len() as u64, group.point_bytes(), 0)? as usize;
        let check = if group.parameters().prime_order { Check::Subgroup } else { check };
        let model = Model::new(group, self.form, check);
        // Compiling within a task would make the card look slow. A failure shows in the task.
        self.compile(group, check).ok();
        let bases = Arc::new(model.import(raw)?);
        let (bytes, twin) = (bases.len(), OnceLock::new());
        Ok(Stripe { count, bytes, content: Box::new(Rows { model, check, bases, twin }) })
    }

    fn save(&self, stripe: &Stripe) -> Result<Vec<u8>, Error> {
        rows(stripe).and_then(|rows| rows.model.export(&rows.bases))
    }

    fn multiply(
        &self,
        group: Group,
        raw: &[u8],
        column: Column,
        cancel: &Cancel,
    ) -> Result<Vec<u8>, Error> {
        self.cpu.multiply(group, raw, column, cancel)
    }

    fn msm(&self, task: &Task<'_>, cancel: &Cancel) -> Result<Outcome, Error> {
        self.run(task, None, cancel, None)
    }

    fn msm_by_digits(
        &self,
        task: &Task<'_>,
        digit_bits: u32,
        cancel: &Cancel,
    ) -> Result<Option<Outcome>, Error> {
        let plain = task.layout()? == Layout::NONE && self.width.is_none();
        plain.then(|| self.run(task, Some(digit_bits), cancel, None)).transpose()
    }
}
