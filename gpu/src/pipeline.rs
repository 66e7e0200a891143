//! One MSM on a card: which kernels run on what, in what order.
//!
//! The terms go in [chunks](crate::chunks), which all add to the same buckets. Those are reduced
//! once, at the end. Sorting waits on memory and adding on the multipliers, so the two have a queue
//! each, and a chunk is uploaded and sorted while the one before it is added.

use std::time::{Duration, Instant};

use bucketworks_backend::{Error, InputError, Outcome};
use bucketworks_curves::Partial;

use crate::{
    arena::UNIT,
    card::{Card, SortedList},
    chunks::{self, ChunkLimits, Run},
    device::{
        Argument, Buffer, Program,
        Queue::{Adding, Sorting},
    },
    model::Model,
    source::{BLOCK, FAN, RUN},
    windows::Windows,
};

/// A segment costs one more addition of points, so none is shorter than this.
const SHORTEST_SEGMENT: u32 = 8;

/// The stages, in the order of [`Profile`].
pub const STAGES: [&str; 6] = ["upload", "digits", "sort", "accumulate", "merge", "reduce"];

/// The time in each stage, when each is waited for and so none overlaps another.
pub type Profile = [Duration; STAGES.len()];

#[derive(Clone, Copy)]
enum Stage {
    Upload,
    Digits,
    Sort,
    Accumulate,
    Merge,
    Reduce,
}

/// What all the runs of an MSM have in common.
pub(crate) struct Setup {
    pub(crate) model: Model,
    pub(crate) program: Program,
    /// Whether the bases are known to have order r, so that a scalar may become its negative.
    pub(crate) negate: bool,
    pub(crate) scalar_bytes: usize,
    /// Those of the columns.
    pub(crate) shifts: Vec<u32>,
    /// The width of the digits whose sums are wanted, if any are.
    pub(crate) digit_bits: Option<u32>,
    /// A forced window.
    pub(crate) width: Option<u32>,
    /// A forced length of segments, and of chunks in segments.
    pub(crate) segment: Option<u32>,
}

impl Setup {
    pub(crate) fn count(&self, runs: &[Run<'_>]) -> u64 {
        runs.iter().map(|run| (run.scalars.len() / self.scalar_bytes) as u64).sum()
    }

    fn is_whole(&self) -> bool {
        self.scalar_bytes == self.model.group.scalar_bytes()
    }

    fn bits(&self) -> u32 {
        let whole = self.model.group.scalar_bits() - u32::from(self.negate);
        if self.is_whole() { whole } else { 8 * self.scalar_bytes as u32 }
    }
}

struct Pipeline<'a> {
    card: &'a mut Card,
    setup: &'a Setup,
    windows: Windows,
    profile: Option<(&'a mut Profile, Instant)>,
}

/// Launches a kernel in a queue on this many threads, which is also its first argument.
macro_rules! launch {
    ($pipeline:ident, $queue:expr, $kernel:ident[$threads:expr]($($argument:expr),*)) => {{
        let threads: u32 = $threads;
        let arguments = [Argument::from(threads), $($argument.into()),*];
        let (program, blocks) = ($pipeline.setup.program, threads.div_ceil(BLOCK));
        $pipeline.card.device.launch($queue, program, stringify!($kernel), blocks, &arguments)?
    }};
}

fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// Asked between chunks, with the number of terms done so far, whether to end the pass there.
pub(crate) type Stop<'a> = &'a dyn Fn(usize) -> Result<bool, Error>;

/// One pass over some runs, whose first scalar has the index `first` in its task. Returns the sum
/// of the terms before it stopped, and their number, which is at least one.
///
/// No run is empty, and each one's columns fit in half of the arena.
pub(crate) fn run(
    card: &mut Card,
    setup: &Setup,
    (runs, first): (&[Run<'_>], usize),
    stop: Stop<'_>,
    profile: Option<&mut Profile>,
) -> Result<(Outcome, usize), Error> {
    let count = setup.count(runs) as usize;
    let (most, bits) = (card.buckets.bytes / setup.model.point_bytes(), setup.bits());
    let windows = match setup.width {
        Some(width) => {
            Some(Windows::new(bits, &setup.shifts, width)).filter(|one| one.buckets() <= most)
        }
        None => Windows::cheapest((bits, setup.digit_bits), &setup.shifts, count, most),
    };
    let windows =
        windows.ok_or(Error::Invalid("the window's buckets do not fit the device's memory"))?;
    let profile = profile.map(|times| (times, Instant::now()));
    let mut pipeline = Pipeline { card, setup, windows, profile };
    // The next task writes to the scratch, so no kernel may be left running.
    pipeline.run(runs, first, stop).inspect_err(|_| {
        [Sorting, Adding].into_iter().for_each(|queue| drop(pipeline.card.device.finish(queue)))
    })
}

impl Pipeline<'_> {
    fn run(
        &mut self,
        runs: &[Run<'_>],
        first: usize,
        stop: Stop<'_>,
    ) -> Result<(Outcome, usize), Error> {
        let (buckets, digits) = (self.windows.buckets() as u32, self.card.digits.buffer);
        launch!(self, Adding, clear_buckets[buckets](self.card.buckets.buffer));
        self.card.device.write(digits, 0, &[&bytes(self.windows.digits.as_flattened())])?;
        launch!(self, Sorting, clear_words[1](self.card.fault.buffer));
        self.lap(Stage::Reduce)?;

        let chunks = chunks::cut(runs, self.setup.scalar_bytes, &self.limits());
        let (mut done, mut additions) = (0, u64::from(buckets));
        for (chunk, list) in chunks.iter().zip(self.card.lists.into_iter().cycle()) {
            if stop(done)? && done > 0 {
                break;
            }
            let count = self.setup.count(chunk) as u32;
            self.upload(chunk)?;
            self.sort(list, count, chunk.len() as u32)?;
            if let fault @ 1.. = self.read_word(self.card.fault.buffer, 0)? {
                return Err(InputError::Scalar {
                    index: (first + done) as u64 + u64::from(!fault),
                }
                .into());
            }
            let entries = self.read_word(list.starts.buffer, buckets)?;
            // This frees the other list for the next chunk.
            self.card.device.finish(Adding)?;
            if entries > 0 {
                self.accumulate(list, count, entries)?;
            }
            (done, additions) = (done + count as usize, additions + u64::from(entries));
        }
        Ok((Outcome { partials: self.reduce()?, additions, ..Outcome::default() }, done))
    }

    fn limits(&self) -> ChunkLimits {
        let Card { scalars, runs, tags, .. } = *self.card;
        let fitting = (tags.bytes / 8 / self.windows.digits.len())
            .min(scalars.bytes / self.setup.scalar_bytes);
        ChunkLimits {
            scalars: self.setup.segment.map_or(fitting, |length| fitting.min(4 * length as usize)),
            runs: runs.bytes / 4 / (1 + self.setup.shifts.len()),
            base_bytes: self.card.arena.bytes / 2,
        }
    }

    /// Waits for the sorting kernels.
    fn read_word(&mut self, buffer: Buffer, index: u32) -> Result<u32, Error> {
        let mut word = [0; 4];
        self.card.device.read(Sorting, buffer, 4 * index as usize, &mut word)?;
        Ok(u32::from_le_bytes(word))
    }

    fn upload(&mut self, chunk: &[Run<'_>]) -> Result<(), Error> {
        let (Card { device, arena, scalars, runs, .. }, Setup { model, scalar_bytes, shifts, .. }) =
            (&mut *self.card, self.setup);
        let stripes: Vec<_> = chunk.iter().flat_map(|run| run.columns.iter().copied()).collect();
        let addresses = arena.place(&mut **device, &stripes)?;
        let (mut rows, mut first) = (Vec::new(), 0);
        for (run, addresses) in chunk.iter().zip(addresses.chunks(shifts.len())) {
            let offset = (run.offset * model.base_bytes() / UNIT) as u32;
            rows.push(first);
            rows.extend(addresses.iter().map(|address| address + offset));
            first += (run.scalars.len() / scalar_bytes) as u32;
        }
        device.write(runs.buffer, 0, &[&bytes(&rows)])?;
        device.write(
            scalars.buffer,
            0,
            &chunk.iter().map(|run| run.scalars).collect::<Vec<_>>(),
        )?;
        self.lap(Stage::Upload)
    }

    fn sort(&mut self, list: SortedList, count: u32, rows: u32) -> Result<(), Error> {
        let Card { scalars, runs, digits, fault, tags, .. } = *self.card;
        let [scalars, runs, digits, fault, tags, entries, starts] =
            [scalars, runs, digits, fault, tags, list.entries, list.starts].map(|one| one.buffer);
        let (words, bits) = (self.setup.scalar_bytes as u32 / 4, self.setup.bits());
        let each = self.windows.digits.len() as u32;

        // Each level of the scan, as its start and its runs. One more count gives the total.
        let first = (0, (self.windows.buckets() as u32 + 1).div_ceil(RUN));
        let above = |&(start, runs): &(u32, u32)| {
            (runs > 1).then(|| (start + runs * RUN, runs.div_ceil(RUN)))
        };
        let levels: Vec<_> = std::iter::successors(Some(first), above).collect();
        launch!(self, Sorting, clear_words[levels[levels.len() - 1].0 + RUN](starts));
        if self.setup.is_whole() {
            launch!(self, Sorting, recode[count](scalars, u32::from(self.setup.negate), fault));
        }
        launch!(self, Sorting, count[count](scalars, words, bits, digits, each, starts, tags));
        self.lap(Stage::Digits)?;

        for pair in levels.windows(2) {
            launch!(self, Sorting, scan_up[pair[0].1](starts, pair[0].0, pair[1].0));
        }
        for level in levels.iter().rev() {
            let above = above(level).map_or(0, |above| above.0);
            launch!(self, Sorting, scan_down[level.1](starts, level.0, above));
        }
        let row_words = 1 + self.setup.shifts.len() as u32;
        launch!(
            self,
            Sorting,
            scatter[count * each](count, digits, starts, tags, runs, rows, row_words, entries)
        );
        self.lap(Stage::Sort)
    }

    /// Every thread has the same work, so a launch that fills the card evenly leaves none of it idle.
    fn accumulate(&mut self, list: SortedList, count: u32, total: u32) -> Result<(), Error> {
        let Card { buckets, carries, .. } = *self.card;
        let room = (carries.bytes / self.setup.model.point_bytes()) as u32;
        let filling = total.div_ceil(self.setup.program.threads).max(SHORTEST_SEGMENT);
        let length = self.setup.segment.unwrap_or(filling).max(total.div_ceil(room));
        let [entries, starts, buckets, carries] =
            [list.entries, list.starts, buckets, carries].map(|one| one.buffer);
        let (segments, arena) = (total.div_ceil(length), self.card.arena.buffer);
        launch!(
            self,
            Adding,
            accumulate[segments](entries, starts, total, length, arena, buckets, carries)
        );
        self.lap(Stage::Accumulate)?;

        // A scalar has at most one entry in a bucket for each column.
        let longest = (count * self.setup.shifts.len() as u32).div_ceil(length);
        for step in
            (0..).map(|level| FAN.pow(level)).take_while(|&step| step == 1 || step < longest)
        {
            launch!(self, Adding, merge[segments](entries, starts, length, step, buckets, carries));
        }
        self.lap(Stage::Merge)
    }

    fn reduce(&mut self) -> Result<Vec<Partial>, Error> {
        let (&Windows { width, sets, .. }, model) = (&self.windows, self.setup.model);
        let (buckets, sums, index_bits) =
            (self.card.buckets.buffer, self.card.carries.buffer, width - 1);
        for bit in (0..index_bits).rev() {
            let threads = (sets * (index_bits - bit)) << bit;
            launch!(self, Adding, fold[threads](buckets, index_bits, bit));
        }
        launch!(self, Adding, collect[sets * width](buckets, index_bits, sums));
        let mut points = vec![0; (sets * width) as usize * model.point_bytes()];
        self.card.device.read(Adding, sums, 0, &mut points)?;

        // An index is one below its weight, which the sum of all buckets makes up for.
        let shifts = (0..sets)
            .flat_map(|set| (0..width).map(move |rank| set * width + rank.saturating_sub(1)));
        let raw = model.sums(&points)?;
        let partials = raw.chunks(model.group.point_bytes()).zip(shifts);
        let partials =
            partials.map(|(point, shift)| Partial { shift, point: point.to_vec() }).collect();
        self.lap(Stage::Reduce).map(|()| partials)
    }

    fn lap(&mut self, stage: Stage) -> Result<(), Error> {
        if let Some((times, since)) = &mut self.profile {
            [Sorting, Adding].into_iter().try_for_each(|queue| self.card.device.finish(queue))?;
            times[stage as usize] += std::mem::replace(since, Instant::now()).elapsed();
        }
        Ok(())
    }
}
