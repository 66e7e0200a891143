//! Lends the caller's points to the SDK, whose tasks may outlive a call that was cancelled.
//!
//! The SDK gets a copy of each range that it asks for. Once the loan is over it gets an error.

use std::{
    io,
    ops::Range,
    sync::{Arc, PoisonError, RwLock},
};

use bucketworks_client::Points;
use bytes::Bytes;

use crate::{error::Result, terms::PointSlice};

/// Ends the loan when it is dropped, and first waits for any copy that is being made.
struct PointLoan(Arc<RwLock<Option<&'static [u8]>>>);

impl Drop for PointLoan {
    fn drop(&mut self) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

/// Lends `points` for as long as `borrower` runs.
pub(crate) fn lend<T>(
    points: PointSlice<'_>,
    borrower: impl FnOnce(Points) -> Result<T>,
) -> Result<T> {
    // SAFETY: The slice is read only under the lock, and `loan` takes it from there before this
    // function returns or unwinds.
    let bytes: &'static [u8] = unsafe { &*std::ptr::from_ref(points.bytes) };
    let loan = PointLoan(Arc::new(RwLock::new(Some(bytes))));
    let (lent, size) = (loan.0.clone(), points.size);
    let read = move |range: Range<u64>| {
        let lent = lent.read().unwrap_or_else(PoisonError::into_inner);
        let bytes = lent.ok_or_else(|| io::Error::other("the call that gave them has returned"))?;
        Ok(Bytes::copy_from_slice(&bytes[range.start as usize * size..range.end as usize * size]))
    };
    borrower(Points::from_fn(points.group, points.encoding, points.count() as u64, read)?)
}

#[cfg(test)]
mod tests {
    use bucketworks_client::{Group, PointEncoding};

    use super::*;

    #[test]
    fn points_cannot_be_read_once_the_loan_is_over() {
        let bytes: Vec<u8> = (0..128).collect();
        let points = PointSlice::new(Group::Bn254G1, PointEncoding::Raw, &bytes).unwrap();
        let (kept, copy) =
            lend(points, |lent| Ok((lent.clone(), lent.read(1..2).unwrap()))).unwrap();
        assert_eq!(copy, bytes[64..]);
        assert!(!bytes.as_ptr_range().contains(&copy.as_ptr()));
        assert!(kept.read(1..2).is_err());
    }
}
