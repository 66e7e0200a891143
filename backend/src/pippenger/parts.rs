//! Windows that are cut into parts, so that their buckets fit the cache and all threads share them.
//!
//! A *part* is a range of a window's buckets. The window's entries are first sorted by part, one
//! *shelf* of a few blocks at a time. A thread then takes a *unit*: the entries of one part, on all
//! the shelves or, if the part is crowded, on some of them. It needs only that part's buckets, so
//! more threads add no buckets to reduce. The price is the sort, and that a unit reads its bases
//! sparsely, which prefetching hides.
//!
//! There is no barrier. A thread that finds no unit left starts to sort the next window. Only a few
//! windows are open at once, and each hands its memory on to a later one.

use std::{
    ops::Range,
    sync::{
        Arc, Mutex, OnceLock, PoisonError,
        atomic::AtomicUsize,
        mpsc::{Receiver, Sender, channel},
    },
};

use super::{
    Terms,
    buckets::{BucketEntry, Buckets},
    claim,
    reduce::reduce_part,
    sums::Sums,
    windows::Window,
};
use crate::{Error, kernel::Operand};

/// The entries on a shelf, which are sorted within the L2 cache.
const SHELF_ENTRIES: usize = 1 << 15;

/// The entries of some blocks, in the order of their parts. Buckets count from the start of the part.
struct Shelf {
    entries: Vec<BucketEntry>,
    /// Where each part starts, and then where the last one ends.
    starts: Vec<u32>,
}

impl Shelf {
    /// A counting sort into `entries`, whose contents do not matter.
    fn sorted(unsorted: &[BucketEntry], window: &Window, mut entries: Vec<BucketEntry>) -> Self {
        let (low_bits, parts) = (window.index_bits - window.part_bits, 1 << window.part_bits);
        // `starts[part + 1]` first counts the part's entries, and then serves as its cursor, which
        // ends where the next part starts.
        let mut starts = vec![0; parts + 1];
        let next = &mut starts[1..];
        for &(bucket, _) in unsorted {
            next[(bucket >> low_bits) as usize] += 1;
        }
        next.iter_mut().fold(0, |start, next| start + std::mem::replace(next, start));
        entries.reserve_exact(unsorted.len().saturating_sub(entries.len()));
        entries.resize(unsorted.len(), (0, Operand(0)));
        for &(bucket, point) in unsorted {
            let next = &mut next[(bucket >> low_bits) as usize];
            entries[*next as usize] = (bucket & ((1 << low_bits) - 1), point);
            *next += 1;
        }
        Self { entries, starts }
    }

    fn part(&self, part: usize) -> &[BucketEntry] {
        &self.entries[self.starts[part] as usize..self.starts[part + 1] as usize]
    }
}

/// One part's entries on some shelves.
struct Unit {
    part: usize,
    shelves: Range<usize>,
    entries: usize,
}

/// The units of a window, largest first. A part with over twice the mean of entries is cut up, so
/// equal scalars do not fall to one thread.
fn units(shelves: &[&Shelf], window: &Window) -> Vec<Unit> {
    let total: usize = shelves.iter().map(|shelf| shelf.entries.len()).sum();
    let most = ((2 * total) >> window.part_bits).max(4 << (window.index_bits - window.part_bits));
    let empty = |part| Unit { part, shelves: 0..0, entries: 0 };
    let (mut units, mut growing) =
        (Vec::new(), Vec::from_iter((0..1 << window.part_bits).map(empty)));
    for (index, shelf) in shelves.iter().enumerate() {
        for unit in &mut growing {
            unit.shelves.end = index + 1;
            unit.entries += shelf.part(unit.part).len();
            if unit.entries >= most {
                let next = Unit { shelves: index + 1..index + 1, ..empty(unit.part) };
                units.push(std::mem::replace(unit, next));
            }
        }
    }
    units.extend(growing.into_iter().filter(|unit| unit.entries > 0));
    units.sort_by_key(|unit| std::cmp::Reverse(unit.entries));
    units
}

/// The memory of a finished window's shelves, for a later window to reuse.
type Spare = Vec<Vec<BucketEntry>>;

/// A window that threads are working on.
struct OpenWindow {
    index: usize,
    shelves: Vec<OnceLock<Shelf>>,
    next_shelf: AtomicUsize,
    units: OnceLock<Vec<Unit>>,
    next_unit: AtomicUsize,
    spare: Mutex<Spare>,
    closed: Sender<Spare>,
}

impl Drop for OpenWindow {
    fn drop(&mut self) {
        let shelves = self.shelves.iter_mut().filter_map(OnceLock::take);
        // Nobody receives it if this is the last window.
        self.closed.send(shelves.map(|shelf| shelf.entries).collect()).ok();
    }
}

/// The windows of one pass that have parts, and how far the threads are with them.
pub(super) struct Parts<'a> {
    windows: &'a [Window],
    terms: Terms<'a>,
    /// The newest window that was opened, and the memory of those that have closed.
    newest: Mutex<(Option<Arc<OpenWindow>>, Receiver<Spare>)>,
    closed: Sender<Spare>,
}

impl<'a> Parts<'a> {
    pub(super) fn new(windows: &'a [Window], terms: Terms<'a>, threads: usize) -> Self {
        // Enough windows to have a unit for every thread, and one more that is being sorted.
        let fewest = windows.iter().map(|window| 1 << window.part_bits).min().unwrap_or(1);
        let (closed, receiver) = channel();
        for _ in 0..=threads.div_ceil(fewest) {
            closed.send(Spare::new()).expect("the receiver is here");
        }
        Self { windows, terms, newest: Mutex::new((None, receiver)), closed }
    }

    /// One thread's share of the work, which ends when no unit is left. For each unit that it took,
    /// returns the indices of the window and the unit, and the additions.
    pub(super) fn work(
        &self,
        buckets: &mut Buckets<'_>,
        sums: &mut Sums,
    ) -> Result<Vec<([usize; 2], u64)>, Error> {
        let (mut scratch, mut taken, mut done) = (Vec::new(), Vec::new(), 0);
        while let Some(open) = self.open(done) {
            let window = &self.windows[open.index];
            while let Some(index) = claim(&open.next_shelf, open.shelves.len()) {
                buckets.check_cancel()?;
                self.shelf(&open, index, &mut scratch);
            }
            // This waits for the shelves that other threads are still sorting.
            let shelves = (0..open.shelves.len()).map(|at| self.shelf(&open, at, &mut scratch));
            let shelves: Vec<_> = shelves.collect();
            let units = open.units.get_or_init(|| units(&shelves, window));
            while let Some(index) = claim(&open.next_unit, units.len()) {
                let (unit, before) = (&units[index], buckets.additions);
                scratch.clear();
                for shelf in &shelves[unit.shelves.clone()] {
                    scratch.extend_from_slice(shelf.part(unit.part));
                }
                buckets.reset(1 << (window.index_bits - window.part_bits));
                buckets.extend_sparse(&scratch)?;
                buckets.settle()?;
                let points = reduce_part(buckets, window, unit.part as u32)?;
                sums.extend(buckets, points);
                taken.push(([open.index, index], buckets.additions - before));
            }
            done = open.index + 1;
        }
        Ok(taken)
    }

    /// The window to work on, once all the units of the first `done` are taken. To open one, this
    /// may wait until the threads on an older one have finished their units.
    fn open(&self, done: usize) -> Option<Arc<OpenWindow>> {
        let window = self.windows.get(done)?;
        let (newest, closed) = &mut *self.newest.lock().unwrap_or_else(PoisonError::into_inner);
        if newest.as_ref().is_none_or(|open| open.index < done) {
            *newest = None;
            let shelves = self.terms.blocks.chunks(self.shelf_blocks(window));
            *newest = Some(Arc::new(OpenWindow {
                index: done,
                shelves: shelves.map(|_| OnceLock::new()).collect(),
                next_shelf: 0.into(),
                units: OnceLock::new(),
                next_unit: 0.into(),
                spare: Mutex::new(closed.recv().expect("`self` has a sender")),
                closed: self.closed.clone(),
            }));
        }
        newest.clone()
    }

    fn shelf_blocks(&self, window: &Window) -> usize {
        (SHELF_ENTRIES * self.terms.blocks.len()).div_ceil(window.terms as usize)
    }

    /// A shelf, which this thread sorts unless another has begun to.
    fn shelf<'b>(
        &self,
        open: &'b OpenWindow,
        index: usize,
        scratch: &mut Vec<BucketEntry>,
    ) -> &'b Shelf {
        open.shelves[index].get_or_init(|| {
            let (window, mut count) = (&self.windows[open.index], 0);
            let length = self.shelf_blocks(window);
            for block in self.terms.blocks.iter().skip(index * length).take(length) {
                for place in &window.places {
                    scratch.resize(scratch.len().max(count + block.terms()), (0, Operand(0)));
                    count +=
                        block.entries(place, self.terms.signed, 0, &mut scratch[count..]).len();
                }
            }
            let spare = open.spare.lock().unwrap_or_else(PoisonError::into_inner).pop();
            Shelf::sorted(&scratch[..count], window, spare.unwrap_or_default())
        })
    }
}
