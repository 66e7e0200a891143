//! The CPU backend. Each group's kernel must pass a known-answer test before its first use.

use std::{collections::HashMap, sync::OnceLock};

use bucketworks_curves::{
    CHUNK_POINTS, Check, Endomorphism, Group, PointCodec, PointEncoding, ScalarCodec,
    ScalarEncoding,
};
use bucketworks_decoder::{Decoder, Rows};
use bucketworks_lanes::sizes::Portable;
#[cfg(target_arch = "x86_64")]
use bucketworks_lanes::{
    sizes::{Broad, Narrow},
    vector::{avx2::Avx2, ifma::Ifma},
};
use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};

use crate::{
    Backend, BackendKind, Cancel, Column, EncodedPoints, EncodedTerms, Error, Form, InputError,
    Layout, Options, Outcome, Stripe, Table, Task, Tuning, decode_scalars,
    kernel::{self, BATCH_POINTS, Kernel, SOURCE_POINTS},
    known_answer,
    pages::Pages,
    pippenger::{Glv, MAX_WINDOW_BITS, Pippenger, Slice},
    rows::{CpuRows, RowFormat, infinities, rows, stripe},
    subgroup::Candidates,
};

mod choice;
pub(crate) mod lockstep;

/// The points that one thread converts at a time, within its cache.
const PIECE_POINTS: usize = 512;

/// Builds a group's kernel, in Edwards form or not, and its decoder, if the CPU can run them.
pub(crate) type Kernels =
    (fn(Group, bool) -> Option<Box<dyn Kernel>>, fn(Group) -> Option<Decoder>);

/// The backend that runs on this machine's cores.
pub struct Cpu {
    kind: BackendKind,
    kernels: Kernels,
    form: Form,
    tuning: Tuning,
    pool: Option<ThreadPool>,
    /// The kernels, built and tested at first use, by group and by whether the form is Edwards.
    proved: HashMap<(Group, bool), OnceLock<Result<ProvedKernel, Error>>>,
}

/// A kernel that has passed its known-answer test.
struct ProvedKernel {
    kernel: Box<dyn Kernel>,
    /// It decodes points straight into the rows that the group's Weierstrass kernel uses.
    decoder: Decoder,
    glv: Option<Glv>,
}

impl Cpu {
    /// The CPU backends, fastest first.
    pub const KINDS: [BackendKind; 3] =
        [BackendKind::Ifma, BackendKind::Avx2, BackendKind::Portable];

    /// The backend that `options` ask for, once it has passed a known-answer test.
    pub fn new(options: &Options) -> Result<Self, Error> {
        let kernels: Kernels = match options.backend {
            BackendKind::Auto => {
                let start = |backend| Self::new(&Options { backend, ..options.clone() });
                return choice::fastest_sound(start);
            }
            BackendKind::Portable => (kernel::kernel::<Portable>, Decoder::portable),
            #[cfg(target_arch = "x86_64")]
            BackendKind::Avx2 => (kernel::kernel::<Narrow<Avx2>>, Decoder::avx2),
            #[cfg(target_arch = "x86_64")]
            BackendKind::Ifma => (kernel::kernel::<Broad<Ifma>>, Decoder::ifma),
            BackendKind::Cuda | BackendKind::OpenCl => {
                return Err(Error::Invalid("a GPU was named where only the CPU can be used"));
            }
            #[cfg(not(target_arch = "x86_64"))]
            kind => return Err(Error::Unavailable(kind)),
        };
        Self::with_kernels(kernels, options)
    }

    /// Which of [`Self::KINDS`] it is.
    pub fn kind(&self) -> BackendKind {
        self.kind
    }

    pub(crate) fn with_kernels(kernels: Kernels, options: &Options) -> Result<Self, Error> {
        let Tuning { window, batch, .. } = options.tuning;
        if window.is_some_and(|bits| !(1..=MAX_WINDOW_BITS).contains(&bits)) || batch == Some(0) {
            return Err(Error::Invalid(
                "a window has 1 to 22 bits, and a batch at least 1 addition",
            ));
        }
        let keys = Group::ALL.iter().flat_map(|&group| [(group, false), (group, true)]);
        let mut cpu = Self {
            kind: options.backend,
            kernels,
            form: options.form,
            tuning: options.tuning.clone(),
            pool: None,
            proved: keys.map(|key| (key, OnceLock::new())).collect(),
        };
        cpu.kernel(Group::Bn254G1, false)?;
        if let Some(threads) = options.threads {
            let builder = ThreadPoolBuilder::new().num_threads(threads.get());
            let pool = builder.thread_name(|index| format!("msm-{index}")).build();
            cpu.pool = Some(pool.map_err(|error| Error::Threads(error.to_string()))?);
        }
        Ok(cpu)
    }

    /// Runs a group's known-answer test now, instead of at its first use.
    pub fn prove(&self, group: Group) -> Result<(), Error> {
        self.kernel(group, self.format(group, Check::Subgroup).edwards).map(drop)
    }

    /// Measures one multiplication in the group's prime field.
    pub fn multiplication_nanos(&self, group: Group) -> Result<f64, Error> {
        Ok(self.kernel(group, false)?.kernel.multiplication_nanos())
    }

    /// Runs `work` on this backend's threads.
    fn install<R: Send>(&self, work: impl FnOnce() -> R + Send) -> R {
        match &self.pool {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    fn format(&self, group: Group, check: Check) -> RowFormat {
        let in_subgroup = check == Check::Subgroup || group.parameters().prime_order;
        // Batched affine additions measure faster at every size, so `Auto` is Weierstrass.
        let edwards = self.form == Form::Edwards && in_subgroup && group == Group::Bls12_377G1;
        RowFormat { backend: self.kind, group, edwards, in_subgroup }
    }

    /// The settings for whole `le` scalars, on rows of this format that have no table.
    fn pippenger<'a>(
        &'a self,
        format: RowFormat,
        cancel: &'a Cancel,
    ) -> Result<Pippenger<'a>, Error> {
        let ProvedKernel { kernel, glv, .. } = self.kernel(format.group, format.edwards)?;
        Ok(Pippenger {
            group: format.group,
            kernel: &**kernel,
            glv: glv.as_ref(),
            in_subgroup: format.in_subgroup,
            layout: Layout::NONE,
            scalar_words: format.group.scalar_bytes() / 8,
            scalar_encoding: ScalarEncoding::Le,
            threads: self.threads(),
            tuning: &self.tuning,
            cancel,
        })
    }

    fn sum(&self, task: &Task<'_>, tuning: &Tuning, cancel: &Cancel) -> Result<Outcome, Error> {
        let (Task { group, scalar_words, spans }, layout) = (*task, task.layout()?);
        let Some(first) = spans.first() else { return Ok(Outcome::default()) };
        let format = RowFormat { backend: self.kind, group, ..rows(first.stripe)?.format };
        let pippenger =
            Pippenger { layout, scalar_words, tuning, ..self.pippenger(format, cancel)? };

        let (mut slices, mut first) = (Vec::new(), 0);
        let (words, size) = (pippenger.kernel.point_words(), 8 * scalar_words);
        let count = spans.iter().map(|span| span.scalars.len() / size).sum::<usize>();
        let step = self.slice_points(count);
        for span in spans {
            let table =
                span.table.filter(|_| layout != Layout::NONE).map_or(&[][..], Table::columns);
            let columns = [span.stripe].into_iter().chain(table.iter().map(|column| &**column));
            let columns = columns.map(|column| {
                let fits =
                    |rows: &&CpuRows| rows.format == format && column.count == span.stripe.count;
                rows(column).ok().filter(fits).ok_or(Error::ForeignBases)
            });
            let columns: Vec<_> = columns.collect::<Result<_, _>>()?;
            for (index, scalars) in span.scalars.chunks(step * size).enumerate() {
                let (start, length) = (span.offset + index * step, scalars.len() / size);
                let infinite = columns[0].infinite.get(start..start + length).unwrap_or_default();
                let columns =
                    columns.iter().map(|rows| &rows.words[start * words..][..length * words]);
                slices.push(Slice { columns: columns.collect(), infinite, scalars, first });
                first += length as u64;
            }
        }
        self.install(|| pippenger.run(&slices))
    }

    /// The points in each [`Slice`] of an MSM of `count` terms. Even a small MSM has a few slices
    /// for each thread to recode.
    fn slice_points(&self, count: usize) -> usize {
        count.div_ceil(2 * self.threads()).clamp(128, SOURCE_POINTS)
    }

    fn kernel(&self, group: Group, edwards: bool) -> Result<&ProvedKernel, Error> {
        // Nothing in here may wait on rayon: a thread that did could steal a job that waits here.
        let build = || {
            let both = (self.kernels.0)(group, edwards).zip((self.kernels.1)(group));
            let (kernel, decoder) = both.ok_or(Error::Unavailable(self.kind))?;
            if !known_answer::passes(group, &*kernel) || !known_answer::decodes(group, &decoder) {
                return Err(Error::KnownAnswer { backend: self.kind, group });
            }
            let glv = Endomorphism::of(group).map(|map| Glv::new(&map, &group.parameters().order));
            Ok(ProvedKernel { kernel, decoder, glv })
        };
        self.proved[&(group, edwards)].get_or_init(build).as_ref().map_err(Error::clone)
    }
}

impl Backend for Cpu {
    fn name(&self) -> &'static str {
        self.kind.into()
    }

    fn threads(&self) -> usize {
        self.pool.as_ref().map_or_else(rayon::current_num_threads, ThreadPool::current_num_threads)
    }

    fn speed(&self) -> f64 {
        // Rounded from Zen 3 and Ice Lake.
        let per_thread = match self.kind {
            BackendKind::Portable => 5e6,
            BackendKind::Ifma => 2e7,
            _ => 1e7,
        };
        per_thread * self.threads() as f64
    }

    fn validate(
        &self,
        codec: &PointCodec,
        points: &[u8],
        first: u64,
        check: Check,
        cancel: &Cancel,
    ) -> Result<Vec<u8>, Error> {
        let (group, size) = (codec.group(), codec.group().point_bytes());
        let count = InputError::whole("point", points.len() as u64, codec.point_bytes(), first)?;
        let ProvedKernel { kernel, decoder, .. } = self.kernel(group, false)?;
        let mut raw = vec![0; count as usize * size];
        self.install(|| {
            let decoded = decoder.decode_into(codec, points, first, &mut raw, || cancel.check());
            // A point outside the subgroup may come before the first that is not on the curve.
            let on_curve = match &decoded {
                Ok(()) => &raw[..],
                Err(Error::Input(InputError::Point { index, .. })) => {
                    &raw[..(index - first) as usize * size]
                }
                Err(_) => &[],
            };
            if needs_subgroup_test(group, check) {
                let import = |raw| cancel.check().map(|()| kernel.import(raw));
                let rows = on_curve.par_chunks(SOURCE_POINTS * size).map(import);
                let rows: Vec<_> = rows.collect::<Result<_, _>>()?;
                let sources = &rows.iter().map(Vec::as_slice).collect::<Vec<_>>();
                let infinite = &infinities(group, on_curve);
                Candidates { group, kernel: &**kernel, sources, infinite, first, cancel }
                    .check()?;
            }
            decoded
        })?;
        Ok(raw)
    }

    fn validate_and_load(
        &self,
        points: EncodedPoints<'_>,
        check: Check,
        cancel: &Cancel,
    ) -> Result<Vec<Stripe>, Error> {
        let (group, first) = (points.codec.group(), points.first);
        let (format, proved) = (self.format(group, check), self.kernel(group, false)?);
        InputError::whole("point", points.bytes.len() as u64, points.codec.point_bytes(), first)?;
        let convert = |chunk| proved.rows(points.codec, chunk, cancel);
        let chunks = points.bytes.par_chunks(CHUNK_POINTS * points.codec.point_bytes());
        let rows = || chunks.map(convert).collect::<Option<Vec<_>>>();
        let plain =
            matches!(points.codec.encoding(), PointEncoding::Raw | PointEncoding::Montgomery);
        // Fall back to going through `raw` points, which handles the other encodings and the
        // Edwards form, and says which point is bad.
        let Some(rows) = (plain && !format.edwards).then(|| self.install(rows)).flatten() else {
            return points.load_through_raw(self, check, cancel);
        };
        if needs_subgroup_test(group, check) {
            let kernel = &*proved.kernel;
            let sources = rows
                .iter()
                .flat_map(|(words, _)| words.chunks(SOURCE_POINTS * kernel.point_words()));
            let infinite = rows.iter().flat_map(|(_, infinite)| infinite).copied();
            let (sources, infinite) = (&sources.collect::<Vec<_>>(), &infinite.collect::<Vec<_>>());
            self.install(|| {
                Candidates { group, kernel, sources, infinite, first, cancel }.check()
            })?;
        }
        Ok(rows.into_iter().map(|(words, infinite)| stripe(format, words, infinite)).collect())
    }

    fn decode_scalars(
        &self,
        codec: &ScalarCodec,
        scalars: &[u8],
        first: u64,
    ) -> Result<Vec<u8>, Error> {
        self.install(|| decode_scalars(codec, scalars, first))
    }

    fn load(&self, group: Group, raw: &[u8], check: Check) -> Result<Stripe, Error> {
        let (format, size) = (self.format(group, check), group.point_bytes());
        let count = InputError::whole("point", raw.len() as u64, size, 0)? as usize;
        let kernel = &self.kernel(group, format.edwards)?.kernel;
        let mut words = Pages::zeroed(count * kernel.point_words());
        let pieces = raw
            .par_chunks(PIECE_POINTS * size)
            .zip(words.par_chunks_mut(PIECE_POINTS * kernel.point_words()));
        self.install(|| pieces.for_each(|(raw, words)| words.copy_from_slice(&kernel.import(raw))));
        Ok(stripe(format, words, infinities(group, raw)))
    }

    fn save(&self, stripe: &Stripe) -> Result<Vec<u8>, Error> {
        let CpuRows { format, words, infinite } = rows(stripe)?;
        if format.backend != self.kind {
            return Err(Error::ForeignBases);
        }
        let mut raw = self.kernel(format.group, format.edwards)?.kernel.export(words.to_vec());
        let points = raw.chunks_mut(format.group.point_bytes()).zip(infinite);
        points.filter(|&(_, &infinite)| infinite).for_each(|(point, _)| point.fill(0));
        Ok(raw)
    }

    fn multiply(
        &self,
        group: Group,
        raw: &[u8],
        column: Column,
        cancel: &Cancel,
    ) -> Result<Vec<u8>, Error> {
        if column == (Column { multiplier: 1, shift: 0 }) {
            return Ok(raw.to_vec());
        }
        let (kernel, size) = (&*self.kernel(group, false)?.kernel, group.point_bytes());
        let batches = raw
            .par_chunks(BATCH_POINTS * size)
            .map(|raw| kernel::multiply(kernel, (raw, size), column, cancel));
        Ok(self.install(|| batches.collect::<Result<Vec<_>, _>>())?.concat())
    }

    fn msm(&self, task: &Task<'_>, cancel: &Cancel) -> Result<Outcome, Error> {
        self.sum(task, &self.tuning, cancel)
    }

    fn msm_by_digits(
        &self,
        task: &Task<'_>,
        digit_bits: u32,
        cancel: &Cancel,
    ) -> Result<Option<Outcome>, Error> {
        let tuning = Tuning {
            digit_bits: Some(digit_bits),
            window: None,
            signed_digits: true,
            glv: Some(false),
            ..self.tuning.clone()
        };
        (task.layout()? == Layout::NONE).then(|| self.sum(task, &tuning, cancel)).transpose()
    }

    fn msm_encoded(&self, terms: EncodedTerms<'_>, cancel: &Cancel) -> Result<Outcome, Error> {
        let format = self.format(terms.codec.group(), Check::Curve);
        let pippenger =
            Pippenger { scalar_encoding: terms.scalar_encoding, ..self.pippenger(format, cancel)? };
        let proved = self.kernel(format.group, false)?;
        let (step, words) = (self.slice_points(terms.count()), proved.kernel.point_words());
        let parts: Vec<_> = terms.chunks(step).collect();
        let mut all = Pages::zeroed(terms.count() * words);
        self.install(|| {
            let infinite =
                parts.par_iter().zip(all.par_chunks_mut(step * words)).map(|(part, out)| {
                    cancel.check()?;
                    let rows = convert(proved, part)?;
                    out.copy_from_slice(&rows.words);
                    Ok(rows.infinite)
                });
            // Collected in two steps, since rayon would return any error and not the earliest.
            let infinite: Vec<_> =
                infinite.collect::<Vec<_>>().into_iter().collect::<Result<_, Error>>()?;
            let slices = parts.iter().zip(all.chunks(step * words)).zip(&infinite);
            let slices = slices.map(|((part, rows), infinite)| Slice {
                columns: vec![rows],
                infinite,
                scalars: part.scalars,
                first: part.first,
            });
            pippenger.run(&slices.collect::<Vec<_>>())
        })
    }
}

impl ProvedKernel {
    /// The rows of `raw` or `montgomery` points, and which of them are infinity. It gives nothing if
    /// a point is not on the curve, or once the work is cancelled.
    fn rows(
        &self,
        codec: &PointCodec,
        points: &[u8],
        cancel: &Cancel,
    ) -> Option<(Pages, Vec<bool>)> {
        let (size, words) = (codec.point_bytes(), self.kernel.point_words());
        let mut all = Pages::zeroed(points.len() / size * words);
        let pieces =
            points.par_chunks(PIECE_POINTS * size).zip(all.par_chunks_mut(PIECE_POINTS * words));
        let infinite = pieces.map(|(points, out)| {
            cancel.check().ok()?;
            let rows = self.decoder.rows(codec.encoding(), points)?;
            out.copy_from_slice(&rows.words);
            Some(rows.infinite)
        });
        let infinite = infinite.collect::<Option<Vec<_>>>()?.concat();
        Some((all, infinite))
    }
}

fn needs_subgroup_test(group: Group, check: Check) -> bool {
    check == Check::Subgroup && !group.parameters().prime_order
}

/// Converts the points of some terms to rows. `raw` and `montgomery` points are converted directly.
/// Other encodings go through `raw`, and so do points that were refused, since only that way names
/// the bad one.
fn convert(proved: &ProvedKernel, terms: &EncodedTerms<'_>) -> Result<Rows, Error> {
    if let Some(rows) = proved.decoder.rows(terms.codec.encoding(), terms.points) {
        return Ok(rows);
    }
    let raw = proved.decoder.decode(&terms.codec, terms.points, terms.first)?;
    Ok(Rows { words: proved.kernel.import(&raw), infinite: infinities(terms.codec.group(), &raw) })
}
