//! What the CPU backend keeps in a [`Stripe`]: one row of words for each base.

use bucketworks_curves::Group;

use crate::{BackendKind, Error, Stripe, pages::Pages};

/// The content of a [`Stripe`].
pub(crate) struct CpuRows {
    pub(crate) format: RowFormat,
    pub(crate) words: Pages,
    /// Which bases are infinity; empty if none is.
    pub(crate) infinite: Vec<bool>,
}

/// What rows must have in common to be in one task.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct RowFormat {
    pub(crate) backend: BackendKind,
    pub(crate) group: Group,
    pub(crate) edwards: bool,
    pub(crate) in_subgroup: bool,
}

/// Wraps rows as a stripe. `infinite` has a mark for every row.
pub(crate) fn stripe(format: RowFormat, words: Pages, infinite: Vec<bool>) -> Stripe {
    let count = infinite.len();
    let infinite = if infinite.contains(&true) { infinite } else { Vec::new() };
    let bytes = size_of_val(&words[..]) + infinite.len();
    Stripe { count, bytes, content: Box::new(CpuRows { format, words, infinite }) }
}

pub(crate) fn rows(stripe: &Stripe) -> Result<&CpuRows, Error> {
    stripe.content.downcast_ref().ok_or(Error::ForeignBases)
}

/// Which `raw` points are infinity.
pub(crate) fn infinities(group: Group, raw: &[u8]) -> Vec<bool> {
    raw.chunks_exact(group.point_bytes()).map(|point| point.iter().all(|&byte| byte == 0)).collect()
}
