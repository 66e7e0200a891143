//! One MSM on a card: which kernels run on what, in what order.
//!
//! The terms go in chunks, each of which fits the scratch and half of the arena. While one is
//! sorted and accumulated, the next is uploaded. They all add to the same buckets, which are
//! reduced once.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bucketworks_backend::{Cancel, Error, InputError, Outcome};
use bucketworks_curves::Partial;

use crate::{
    arena::UNIT,
    card::Card,
    device::{Argument, Program},
    model::Model,
    source::{BLOCK, FAN, RUN},
    windows::Windows,
};

/// Chunks are a quarter of a task, so that most of its upload is hidden, but within these counts.
const CHUNK: (usize, usize) = (1 << 18, 1 << 20);
/// A segment costs one more addition of points, so it is as long as leaves each multiprocessor this
/// many threads, but within these lengths.
const THREADS_PER_UNIT: usize = 4096;
const SEGMENT: (usize, usize) = (8, 128);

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

/// Consecutive bases of a stripe, with their scalars.
#[derive(Clone)]
pub(crate) struct Piece<'a> {
    /// The stripe's bases, and then each copy of them.
    pub(crate) columns: Vec<&'a Arc<Vec<u8>>>,
    pub(crate) offset: usize,
    pub(crate) scalars: &'a [u8],
}

/// What all the pieces of an MSM have in common.
pub(crate) struct Shape {
    pub(crate) model: Model,
    /// Whether the bases are known to have order r, so that a scalar may become its negative.
    pub(crate) negate: bool,
    pub(crate) scalar_bytes: usize,
    /// Those of the columns.
    pub(crate) shifts: Vec<u32>,
    /// A forced window.
    pub(crate) width: Option<u32>,
    /// A forced length of segments, and of chunks in segments.
    pub(crate) segment: Option<usize>,
}

impl Shape {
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
    shape: &'a Shape,
    program: Program,
    windows: Windows,
    profile: Option<(&'a mut Profile, Instant)>,
}

/// Launches a kernel on this many threads, which is also its first argument.
macro_rules! launch {
    ($pipeline:ident, $kernel:ident[$threads:expr]($($argument:expr),*)) => {{
        let threads: u32 = $threads;
        let arguments = [Argument::from(threads), $($argument.into()),*];
        let blocks = threads.div_ceil(BLOCK);
        $pipeline.card.device.launch($pipeline.program, stringify!($kernel), blocks, &arguments)?
    }};
}

fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// No piece is empty, and each one's columns fit in half of the arena.
pub(crate) fn run(
    card: &mut Card,
    shape: &Shape,
    pieces: &[Piece<'_>],
    cancel: &Cancel,
    profile: Option<&mut Profile>,
) -> Result<Outcome, Error> {
    let count = pieces.iter().map(|piece| piece.scalars.len() / shape.scalar_bytes).sum();
    let (most, bits) = (card.buckets.bytes / shape.model.point_bytes(), shape.bits());
    let windows = match shape.width {
        Some(width) => {
            Some(Windows::new(bits, &shape.shifts, width)).filter(|one| one.buckets() <= most)
        }
        None => Windows::cheapest(bits, &shape.shifts, count, most),
    };
    let windows =
        windows.ok_or(Error::Invalid("the window's buckets do not fit the device's memory"))?;
    let (program, profile) =
        (card.program(shape.model)?, profile.map(|times| (times, Instant::now())));
    let mut pipeline = Pipeline { card, shape, program, windows, profile };
    // The next task writes to the scratch, so no kernel may be left running.
    pipeline.run(pieces, count, cancel).inspect_err(|_| drop(pipeline.card.device.finish()))
}

impl Pipeline<'_> {
    fn run(
        &mut self,
        pieces: &[Piece<'_>],
        count: usize,
        cancel: &Cancel,
    ) -> Result<Outcome, Error> {
        let (buckets, size) = (self.windows.buckets() as u32, self.shape.scalar_bytes);
        self.card.device.write(
            self.card.places.buffer,
            0,
            &bytes(self.windows.places.as_flattened()),
        )?;
        launch!(self, clear_words[1](self.card.fault.buffer));
        launch!(self, clear_buckets[buckets](self.card.buckets.buffer));
        self.lap(Stage::Reduce)?;

        let (chunks, mut first, mut additions) = (self.chunks(pieces, count), 0, 0);
        self.upload(0, &chunks[0])?;
        for (index, chunk) in chunks.iter().enumerate() {
            cancel.check()?;
            let count = chunk.iter().map(|piece| piece.scalars.len() / size).sum::<usize>() as u32;
            self.sort(index, count, chunk.len() as u32)?;
            self.accumulate(count)?;
            if let Some(next) = chunks.get(index + 1) {
                self.upload(index + 1, next)?;
            }
            let [mut fault, mut entries] = [[0; 4]; 2];
            self.card.device.read(self.card.fault.buffer, 0, &mut fault)?;
            if fault != [0; 4] {
                return Err(InputError::Scalar {
                    index: first + u64::from(!u32::from_le_bytes(fault)),
                }
                .into());
            }
            self.card.device.read(self.card.starts.buffer, 4 * buckets as usize, &mut entries)?;
            additions += u64::from(u32::from_le_bytes(entries));
            first += u64::from(count);
        }
        Ok(Outcome { partials: self.reduce()?, additions: additions + u64::from(buckets) })
    }

    fn chunks<'p>(&self, pieces: &[Piece<'p>], count: usize) -> Vec<Vec<Piece<'p>>> {
        let (card, size, inbox) = (&*self.card, self.shape.scalar_bytes, self.card.inboxes[0]);
        let carried = card.carries.bytes / self.shape.model.point_bytes()
            * self.shape.segment.unwrap_or(SEGMENT.1);
        let fitting = ((card.ranks.bytes / 4).min(carried) / self.windows.places.len())
            .min(inbox.scalars.bytes / size);
        let wanted = self
            .shape
            .segment
            .map_or(count.div_ceil(4).clamp(CHUNK.0, CHUNK.1), |length| 4 * length);
        let (most, rows) =
            (wanted.min(fitting), inbox.pieces.bytes / 4 / (1 + self.shape.shifts.len()));

        let (mut chunks, mut scalars, mut room) = (Vec::<Vec<_>>::new(), 0, 0);
        for mut piece in pieces.iter().cloned() {
            let bases: usize = piece.columns.iter().map(|column| column.len()).sum();
            while !piece.scalars.is_empty() {
                if scalars == 0 || bases > room || chunks[chunks.len() - 1].len() == rows {
                    chunks.push(Vec::new());
                    (scalars, room) = (most, card.arena.bytes / 2);
                }
                let length = scalars.min(piece.scalars.len() / size);
                let (taken, rest) = piece.scalars.split_at(length * size);
                chunks
                    .last_mut()
                    .expect("one was begun")
                    .push(Piece { scalars: taken, ..piece.clone() });
                (piece.scalars, piece.offset) = (rest, piece.offset + length);
                (scalars, room) = (scalars - length, room - bases);
            }
        }
        chunks
    }

    fn upload(&mut self, index: usize, chunk: &[Piece<'_>]) -> Result<(), Error> {
        let (Card { device, arena, inboxes, .. }, Shape { model, scalar_bytes, shifts, .. }) =
            (&mut *self.card, self.shape);
        let stripes: Vec<_> =
            chunk.iter().flat_map(|piece| piece.columns.iter().copied()).collect();
        let (addresses, inbox) = (arena.place(&mut **device, &stripes)?, inboxes[index % 2]);
        let (mut rows, mut written) = (Vec::new(), 0);
        for (piece, addresses) in chunk.iter().zip(addresses.chunks(shifts.len())) {
            rows.push((written / scalar_bytes) as u32);
            rows.extend(
                addresses
                    .iter()
                    .map(|address| address + (piece.offset * model.base_bytes() / UNIT) as u32),
            );
            device.write(inbox.scalars.buffer, written, piece.scalars)?;
            written += piece.scalars.len();
        }
        device.write(inbox.pieces.buffer, 0, &bytes(&rows))?;
        self.lap(Stage::Upload)
    }

    fn sort(&mut self, index: usize, count: u32, rows: u32) -> Result<(), Error> {
        let Card { inboxes, places, fault, ranks, entries, starts, .. } = *self.card;
        let (scalars, pieces) =
            (inboxes[index % 2].scalars.buffer, inboxes[index % 2].pieces.buffer);
        let [places, fault, ranks, entries, starts] =
            [places, fault, ranks, entries, starts].map(|one| one.buffer);
        let (words, bits, digits) = (
            self.shape.scalar_bytes as u32 / 4,
            self.shape.bits(),
            self.windows.places.len() as u32,
        );

        // Each level of the scan, as its start and its runs. One more count gives the total.
        let first = (0, (self.windows.buckets() as u32 + 1).div_ceil(RUN));
        let above = |&(start, runs): &(u32, u32)| {
            (runs > 1).then(|| (start + runs * RUN, runs.div_ceil(RUN)))
        };
        let levels: Vec<_> = std::iter::successors(Some(first), above).collect();
        launch!(self, clear_words[levels[levels.len() - 1].0 + RUN](starts));
        if self.shape.is_whole() {
            launch!(self, recode[count](scalars, u32::from(self.shape.negate), fault));
        }
        launch!(self, count[count](scalars, words, bits, places, digits, starts, ranks));
        self.lap(Stage::Digits)?;

        for pair in levels.windows(2) {
            launch!(self, scan_up[pair[0].1](starts, pair[0].0, pair[1].0));
        }
        for level in levels.iter().rev() {
            launch!(
                self,
                scan_down[level.1](starts, level.0, above(level).map_or(0, |above| above.0))
            );
        }
        let row_words = 1 + self.shape.shifts.len() as u32;
        launch!(
            self,
            scatter[count](
                scalars, words, bits, places, digits, starts, ranks, pieces, rows, row_words,
                entries
            )
        );
        self.lap(Stage::Sort)
    }

    fn accumulate(&mut self, count: u32) -> Result<(), Error> {
        let Card { entries, starts, buckets, carries, .. } = *self.card;
        let (most, room) = (
            count as usize * self.windows.places.len(),
            carries.bytes / self.shape.model.point_bytes(),
        );
        let busy = most / (THREADS_PER_UNIT * self.card.device.about().units.max(1) as usize);
        let length =
            self.shape.segment.unwrap_or(busy.clamp(SEGMENT.0, SEGMENT.1)).max(most.div_ceil(room))
                as u32;
        let [entries, starts, buckets, carries] =
            [entries, starts, buckets, carries].map(|one| one.buffer);
        let (segments, last, arena) =
            ((most as u32).div_ceil(length), self.windows.buckets() as u32, self.card.arena.buffer);
        launch!(self, accumulate[segments](entries, starts, last, length, arena, buckets, carries));
        self.lap(Stage::Accumulate)?;

        // A scalar has at most one entry in a bucket for each column.
        let longest = (count * self.shape.shifts.len() as u32).div_ceil(length);
        for step in
            (0..).map(|level| FAN.pow(level)).take_while(|&step| step == 1 || step < longest)
        {
            launch!(self, merge[segments](entries, starts, last, length, step, buckets, carries));
        }
        self.lap(Stage::Merge)
    }

    fn reduce(&mut self) -> Result<Vec<Partial>, Error> {
        let (&Windows { width, sets, .. }, model) = (&self.windows, self.shape.model);
        let (buckets, sums, index_bits) =
            (self.card.buckets.buffer, self.card.carries.buffer, width - 1);
        for bit in (0..index_bits).rev() {
            launch!(self, fold[(sets * (index_bits - bit)) << bit](buckets, index_bits, bit));
        }
        launch!(self, collect[sets * width](buckets, index_bits, sums));
        let mut points = vec![0; (sets * width) as usize * model.point_bytes()];
        self.card.device.read(sums, 0, &mut points)?;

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
            self.card.device.finish()?;
            times[stage as usize] += std::mem::replace(since, Instant::now()).elapsed();
        }
        Ok(())
    }
}
