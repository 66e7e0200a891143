//! Memory for bases, on huge pages where Linux grants them.
//!
//! A large MSM sorts its terms by bucket (see `pippenger::parts`), and then reads bases that lie
//! pages apart. On small pages each of those misses the TLB, which no prefetch hides and which
//! costs half an addition in a virtual machine.
//!
//! A stripe is smaller than a huge page, so stripes are cut one after another from a shared mapping.
//! Nothing is ever reused: each piece is unmapped by itself, and the kernel keeps the books.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};

/// Smaller pieces come from the heap, which keeps the number of mappings down.
const SMALLEST_BYTES: usize = 256 << 10;

/// Words that start as zeros.
pub(crate) enum Pages {
    Heap(Vec<u64>),
    /// The first `words` of a mapping.
    Mapped {
        mapping: Mapping,
        words: usize,
    },
}

impl Pages {
    pub(crate) fn zeroed(words: usize) -> Self {
        match (8 * words >= SMALLEST_BYTES).then(|| Mapping::next(8 * words)).flatten() {
            Some(mapping) => Self::Mapped { mapping, words },
            None => Self::Heap(vec![0; words]),
        }
    }
}

impl Deref for Pages {
    type Target = [u64];

    fn deref(&self) -> &[u64] {
        match self {
            Self::Heap(words) => words,
            // SAFETY: the mapping is readable, starts on a page, has that many words, and is ours alone.
            Self::Mapped { mapping, words } => unsafe {
                std::slice::from_raw_parts(mapping.start.cast(), *words)
            },
        }
    }
}

impl DerefMut for Pages {
    fn deref_mut(&mut self) -> &mut [u64] {
        match self {
            Self::Heap(words) => words,
            // SAFETY: as in `deref`, and the mapping is writable.
            Self::Mapped { mapping, words } => unsafe {
                std::slice::from_raw_parts_mut(mapping.start.cast(), *words)
            },
        }
    }
}

/// Whole pages of anonymous memory that nothing else refers to.
pub(crate) struct Mapping {
    start: *mut u8,
    bytes: usize,
}

// SAFETY: it owns its memory, as a `Vec` does.
unsafe impl Send for Mapping {}
// SAFETY: a shared reference only reads.
unsafe impl Sync for Mapping {}

#[cfg(not(target_os = "linux"))]
impl Mapping {
    fn next(_: usize) -> Option<Self> {
        None
    }
}

#[cfg(target_os = "linux")]
impl Mapping {
    /// A multiple of every size of small page.
    const UNIT: usize = 64 << 10;
    /// The size of the shared mapping. Its two ends may not get huge pages, so it is many of them
    /// long.
    const SHARED_BYTES: usize = 32 << 20;

    /// The next piece of the shared mapping, which is renewed when too little of it is left.
    fn next(bytes: usize) -> Option<Self> {
        use std::sync::{Mutex, PoisonError};
        static REST: Mutex<Option<Mapping>> = Mutex::new(None);

        let bytes = bytes.next_multiple_of(Self::UNIT);
        if bytes > Self::SHARED_BYTES / 2 {
            return Self::new(bytes);
        }
        let mut rest = REST.lock().unwrap_or_else(PoisonError::into_inner);
        if rest.as_ref().is_none_or(|rest| rest.bytes < bytes) {
            *rest = Self::new(Self::SHARED_BYTES);
        }
        let rest = rest.as_mut()?;
        let piece = Self { start: rest.start, bytes };
        (rest.start, rest.bytes) = (rest.start.wrapping_add(bytes), rest.bytes - bytes);
        Some(piece)
    }

    fn new(bytes: usize) -> Option<Self> {
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping overlaps nothing.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, kind, -1, 0) };
        if start == libc::MAP_FAILED {
            return None;
        }
        // SAFETY: this advice changes no contents. If it is refused, the pages are small ones.
        unsafe { libc::madvise(start, bytes, libc::MADV_HUGEPAGE) };
        Some(Self { start: start.cast(), bytes })
    }
}

#[cfg(target_os = "linux")]
impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: these pages are ours alone, and no borrow of them outlives `self`.
        unsafe { libc::munmap(self.start.cast(), self.bytes) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_start_as_zeros_and_outlive_their_neighbours() {
        let sizes = [0, 7, 1 << 15, (1 << 17) + 1, 1 << 20, 1 << 21, 3 << 20].repeat(2);
        let filled = sizes.iter().zip(1..).map(|(&words, value)| {
            let mut pages = Pages::zeroed(words);
            assert!(pages.len() == words && pages.iter().all(|&word| word == 0));
            pages.fill(value);
            (pages, value)
        });
        let mut all: Vec<_> = filled.collect();
        all.retain(|(_, value)| value % 2 == 0);
        assert!(all.iter().all(|(pages, value)| pages.iter().all(|word| word == value)));
    }
}
