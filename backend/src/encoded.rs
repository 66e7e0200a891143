//! Points and terms in their caller's encodings, which no backend has loaded.

use bucketworks_curves::{
    CHUNK_POINTS, Check, Group, PointCodec, PointEncoding, ScalarCodec, ScalarEncoding,
};
use rayon::prelude::*;

use crate::{Backend, Cancel, Error, InputError, Outcome, Span, Stripe, Task};

/// Points and as many scalars, in their caller's encodings. Neither has been checked.
#[derive(Clone, Copy)]
pub struct EncodedTerms<'a> {
    pub(crate) codec: PointCodec,
    pub(crate) points: &'a [u8],
    pub(crate) scalar_encoding: ScalarEncoding,
    pub(crate) scalars: &'a [u8],
    /// The position of the first term in the whole MSM.
    pub(crate) first: u64,
}

impl<'a> EncodedTerms<'a> {
    /// Pairs up points and scalars that are each laid end to end.
    pub fn new(
        group: Group,
        (point_encoding, points): (PointEncoding, &'a [u8]),
        (scalar_encoding, scalars): (ScalarEncoding, &'a [u8]),
    ) -> Result<Self, Error> {
        let codec = PointCodec::new(group, point_encoding)?;
        let count = InputError::whole("point", points.len() as u64, codec.point_bytes(), 0)?;
        if count != InputError::whole("scalar", scalars.len() as u64, group.scalar_bytes(), 0)? {
            return Err(Error::Invalid("there must be as many points as scalars"));
        }
        Ok(Self { codec, points, scalar_encoding, scalars, first: 0 })
    }

    pub(crate) fn count(&self) -> usize {
        self.points.len() / self.codec.point_bytes()
    }

    /// Consecutive parts of `length` terms each, of which the last may be shorter.
    pub(crate) fn chunks(self, length: usize) -> impl Iterator<Item = Self> {
        let points = self.points.chunks(length * self.codec.point_bytes());
        let scalars = self.scalars.chunks(length * self.codec.group().scalar_bytes());
        let parts = points.zip(scalars).zip((self.first..).step_by(length));
        parts.map(move |((points, scalars), first)| Self { points, scalars, first, ..self })
    }

    /// Computes the sum on any backend, by loading the points for this one MSM.
    pub(crate) fn load_and_sum<B: Backend + ?Sized>(
        self,
        backend: &B,
        cancel: &Cancel,
    ) -> Result<Outcome, Error> {
        let group = self.codec.group();
        let load = |chunk: Self| {
            let raw =
                backend.validate(&self.codec, chunk.points, chunk.first, Check::Curve, cancel)?;
            backend.load(group, &raw, Check::Curve)
        };
        let stripes: Vec<_> = self.chunks(CHUNK_POINTS).map(load).collect::<Result<_, _>>()?;
        let codec = ScalarCodec { group, encoding: self.scalar_encoding, reduce: false };
        let scalars = backend.decode_scalars(&codec, self.scalars, self.first)?;
        let spans = stripes.iter().zip(scalars.chunks(CHUNK_POINTS * group.scalar_bytes()));
        let spans = spans.map(|(stripe, scalars)| Span { stripe, table: None, offset: 0, scalars });
        let spans: Vec<_> = spans.collect();
        backend.msm(&Task { group, scalar_words: group.scalar_bytes() / 8, spans: &spans }, cancel)
    }
}

/// Points as their owner has them, laid end to end.
#[derive(Clone, Copy)]
pub struct EncodedPoints<'a> {
    /// Their group and encoding.
    pub codec: &'a PointCodec,
    /// The points.
    pub bytes: &'a [u8],
    /// The index of the first point in its whole set, for error messages.
    pub first: u64,
}

impl EncodedPoints<'_> {
    /// Validates the points into the `raw` encoding, and loads a stripe for each chunk. It works on
    /// any backend.
    pub(crate) fn load_through_raw<B: Backend + ?Sized>(
        self,
        backend: &B,
        check: Check,
        cancel: &Cancel,
    ) -> Result<Vec<Stripe>, Error> {
        let (group, raw) = (
            self.codec.group(),
            backend.validate(self.codec, self.bytes, self.first, check, cancel)?,
        );
        let chunks = raw.chunks(CHUNK_POINTS * group.point_bytes());
        chunks
            .map(|chunk| cancel.check().and_then(|()| backend.load(group, chunk, check)))
            .collect()
    }
}

/// [`ScalarCodec::decode`] on every thread of the current rayon pool.
pub fn decode_scalars(codec: &ScalarCodec, scalars: &[u8], first: u64) -> Result<Vec<u8>, Error> {
    const PIECE_SCALARS: usize = 1 << 10;
    let size = codec.group.scalar_bytes();
    InputError::whole("scalar", scalars.len() as u64, size, first)?;
    let mut decoded = vec![0; scalars.len()];
    let pieces = scalars.par_chunks(PIECE_SCALARS * size);
    let pieces = pieces.zip(decoded.par_chunks_mut(PIECE_SCALARS * size)).enumerate();
    let error = pieces.find_map_first(|(index, (piece, out))| {
        let piece = codec.decode(piece, first + (index * PIECE_SCALARS) as u64);
        piece.map(|piece| out.copy_from_slice(&piece)).err()
    });
    error.map_or(Ok(decoded), |error| Err(error.into()))
}
