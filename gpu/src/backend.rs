//! The backend on a card. The CPU validates points and builds tables, which happen once.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use bucketworks_backend::{
    Backend, BackendKind, Cancel, Column, Cpu, Error, Form, InputError, Layout, Outcome, Stripe,
    Task,
};
use bucketworks_curves::{Check, Group, PointCodec};

use crate::{
    Options, Profile, binaries,
    card::Card,
    chunks::Run,
    device::{About, Compiler, Device, Program, cuda::Cuda, opencl::OpenCl},
    model::Model,
    pipeline::{self, Setup},
    probation, source,
    windows::Windows,
};

/// One card. Clones share it, and their tasks take turns.
#[derive(Clone)]
pub struct Gpu {
    shared: Arc<Shared>,
    pub(crate) form: Form,
    /// These two are forced by the tests.
    pub(crate) width: Option<u32>,
    pub(crate) segment: Option<u32>,
}

type Verdict = OnceLock<Result<Program, Error>>;

struct Shared {
    api: BackendKind,
    about: About,
    compiler: Arc<dyn Compiler>,
    cache: Option<PathBuf>,
    card: Mutex<Card>,
    arena_bytes: usize,
    bucket_bytes: usize,
    cpu: Arc<Cpu>,
    /// Each program, once it has passed its known-answer test.
    verdicts: Mutex<HashMap<Model, Arc<Verdict>>>,
    speed: OnceLock<f64>,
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
        let shared = Arc::new(Shared {
            api,
            about: card.device.about().clone(),
            compiler: card.device.compiler(),
            cache: options.cache.clone(),
            arena_bytes: card.arena.bytes,
            bucket_bytes: card.buckets.bytes,
            card: card.into(),
            cpu,
            verdicts: Mutex::default(),
            speed: OnceLock::new(),
        });
        let gpu = Self { shared, form: options.form, width: None, segment: None };
        gpu.program(Model::new(Group::Bn254G1, options.form, Check::Subgroup)).map(|_| gpu)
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
        self.run(task, &Cancel::default(), Some(&mut profile)).map(|_| profile)
    }

    pub(crate) fn card(&self) -> MutexGuard<'_, Card> {
        self.shared.card.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The first call compiles the kernels, without holding the card, and tests them.
    fn program(&self, model: Model) -> Result<Program, Error> {
        let mut verdicts = self.shared.verdicts.lock().unwrap_or_else(PoisonError::into_inner);
        let verdict = verdicts.entry(model).or_default().clone();
        drop(verdicts);
        let Shared { about, compiler, cache, .. } = &*self.shared;
        let prove = || {
            let source = source::program(model, about.syntax, about.processor);
            let load = |binary: &[u8]| self.card().device.load(binary);
            let program = binaries::load(&**compiler, &source, cache.as_deref(), load)?;
            probation::known_answer(&mut self.card(), model, program).map(|()| program)
        };
        verdict.get_or_init(prove).clone()
    }

    fn run(
        &self,
        task: &Task<'_>,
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
        let program = self.program(model)?;
        let setup = Setup { model, program, negate, scalar_bytes: size, shifts, width, segment };
        pipeline::run(&mut self.card(), &setup, &runs, cancel, profile)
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
        *self.shared.speed.get_or_init(|| probation::speed(self).unwrap_or(1.0))
    }

    fn cost(&self, group: Group, count: u64, _: usize, layout: Layout) -> f32 {
        let shifts: Vec<_> =
            [0].into_iter().chain(copies(layout).map(|(_, shift)| shift)).collect();
        let (count, most) =
            (count.min(1 << 22) as usize, self.shared.bucket_bytes / 2 / group.point_bytes());
        let windows = Windows::cheapest(group.scalar_bits() - 1, &shifts, count, most);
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
        self.shared.cpu.validate(codec, points, first, check, cancel)
    }

    fn load(&self, group: Group, raw: &[u8], check: Check) -> Result<Stripe, Error> {
        let count = InputError::whole("point", raw.len() as u64, group.point_bytes(), 0)? as usize;
        let check = if group.parameters().prime_order { Check::Subgroup } else { check };
        let model = Model::new(group, self.form, check);
        // Compiling within a task would make the card look slow. A failure shows in the task.
        self.program(model).ok();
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
        self.shared.cpu.multiply(group, raw, column, cancel)
    }

    fn msm(&self, task: &Task<'_>, cancel: &Cancel) -> Result<Outcome, Error> {
        self.run(task, cancel, None)
    }
}
