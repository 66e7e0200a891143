//! Copies to an NVIDIA card through pinned memory.
//!
//! The card reads only pinned memory. For any other, the driver copies through a buffer of its own on
//! the calling thread, at a fraction of the link's speed. Here several threads make that copy, and
//! the card reads each slice while they fill the next.
#![allow(unsafe_code)]

use std::{
    num::NonZeroUsize,
    sync::{Arc, Mutex, PoisonError},
    thread,
};

use cudarc::driver::{
    CudaContext, CudaStream, CudaViewMut, DevicePtrMut, DriverError, PinnedHostSlice, result,
};

/// The pinned memory. A longer copy waits for the card each time that it is full.
const PINNED_BYTES: usize = 64 << 20;
/// The most that is handed to the card at once.
const SLICE_BYTES: usize = 512 << 10;
/// A copy gets a thread for this many bytes, which take longer to copy than a thread to start.
const BYTES_PER_THREAD: usize = 1 << 20;
/// On an H100's host, 128 MiB take 24 ms on one thread, 8 ms on six, and no less on twelve.
const MOST_THREADS: usize = 6;

pub(super) struct Staging {
    pinned: PinnedHostSlice<u8>,
    threads: usize,
}

impl Staging {
    pub(super) fn new(context: &Arc<CudaContext>) -> Result<Self, DriverError> {
        // SAFETY: the next line gives every byte a value.
        let mut pinned = unsafe { context.alloc_pinned_with_flags::<u8>(PINNED_BYTES, 0) }?;
        // SAFETY: the pointer is to that many bytes, which nothing else refers to.
        unsafe { pinned.as_mut_ptr()?.write_bytes(0, PINNED_BYTES) };
        let cores = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Ok(Self { pinned, threads: cores.min(MOST_THREADS) })
    }

    /// Lays the parts end to end from the start of `target`, and waits until they are there.
    pub(super) fn write(
        &mut self,
        stream: &Arc<CudaStream>,
        mut target: CudaViewMut<'_, u8>,
        parts: &[&[u8]],
    ) -> Result<(), DriverError> {
        let slices: Vec<_> = parts.iter().flat_map(|part| part.chunks(SLICE_BYTES)).collect();
        let mut offset = 0;
        for slices in slices.chunks(PINNED_BYTES / SLICE_BYTES) {
            let bytes: usize = slices.iter().map(|slice| slice.len()).sum();
            let mut range = target.slice_mut(offset..offset + bytes);
            let (address, _borrow) = range.device_ptr_mut(stream);
            let threads = self.threads.min(bytes / BYTES_PER_THREAD);
            let queued = gather(self.pinned.as_mut_slice()?, slices, threads, |at, staged| {
                stream.context().bind_to_thread()?;
                // SAFETY: the bytes from `at` are within `range`. Neither they nor `staged` are
                // used again before the wait below, which follows a failure too.
                unsafe {
                    result::memcpy_htod_async(address + at as u64, staged, stream.cu_stream())
                }
            });
            queued.and(stream.synchronize())?;
            offset += bytes;
        }
        Ok(())
    }
}

/// Lays slices end to end in `pinned`, and calls `send` with each one's offset and copy.
///
/// The threads are not rayon's. A caller that waited for those might take up another MSM meanwhile,
/// and then wait for the card that it holds itself.
fn gather<E: Send>(
    mut pinned: &mut [u8],
    slices: &[&[u8]],
    threads: usize,
    send: impl Fn(usize, &[u8]) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let room = pinned.len();
    let copies = Mutex::new(slices.iter().map(|&slice| {
        (room - pinned.len(), slice, pinned.split_off_mut(..slice.len()).expect("the slices fit"))
    }));
    let next = || copies.lock().unwrap_or_else(PoisonError::into_inner).next();
    let work = || {
        std::iter::from_fn(next).try_for_each(|(at, slice, staged)| {
            staged.copy_from_slice(slice);
            send(at, staged)
        })
    };
    thread::scope(|scope| {
        // If a thread cannot start, the others do its part.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
        let others: Vec<_> = (1..threads).filter_map(spawn).collect();
        let joined = others.into_iter().map(|other| other.join().expect("a copy does not panic"));
        joined.fold(work(), Result::and)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_slice_is_sent_once_from_its_place_and_a_failure_is_returned() {
        let bytes: Vec<_> = (0..100_000u32).map(|index| (index % 251) as u8 + 1).collect();
        let slices: Vec<_> = bytes.chunks(7001).flat_map(|part| part.chunks(1000)).collect();
        for threads in [0, 1, 5] {
            let (mut pinned, card) = (vec![0; 100_009], Mutex::new(vec![0; bytes.len()]));
            let sent = gather(&mut pinned, &slices, threads, |at, staged| {
                card.lock().unwrap()[at..].iter_mut().zip(staged).for_each(|(to, by)| *to += by);
                Ok::<_, usize>(())
            });
            assert_eq!((sent, &card.into_inner().unwrap()), (Ok(()), &bytes));
            let fail = |at, _: &[u8]| if at == 7001 { Err(at) } else { Ok(()) };
            assert_eq!(gather(&mut pinned, &slices, threads, fail), Err(7001));
        }
    }
}
