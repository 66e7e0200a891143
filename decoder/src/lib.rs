//! Decodes points several at a time, one in each SIMD lane: checks that they are on the curve,
//! converts them and decompresses them.
//!
//! A [`Decoder`] gives the same results as [`PointCodec::decode`] with [`Check::Curve`], faster.
//! The SIMD code only accepts or refuses a whole run of points. If it refuses one, the codec goes
//! through it to name the bad point.
//!
//! The SDK and the CPU backend both stand on this package. It is internal: any release may change it.

mod curve;
mod power;
mod prime_root;
mod root;

use std::sync::OnceLock;

use bucketworks_curves::{
    Check, Error, Given, Group, PointCodec, PointEncoding, has_larger_y, negate,
};
use bucketworks_lanes::sizes::{Portable, Sizes};
#[cfg(target_arch = "x86_64")]
use bucketworks_lanes::{
    sizes::{Broad, Narrow},
    vector::{avx2::Avx2, ifma::Ifma},
};
pub use curve::Rows;
use curve::{Curve, LaneCurve};
use rayon::prelude::*;

/// The points that one thread takes at a time. In every form they fit its cache.
const PIECE_POINTS: usize = 256;

/// Decodes one group's points, with one implementation of field multiplication.
pub struct Decoder {
    group: Group,
    curve: Box<dyn LaneCurve>,
}

impl Decoder {
    /// The decoder in 64-bit words, which any CPU can run.
    pub fn portable(group: Group) -> Option<Self> {
        Self::on::<Portable>(group)
    }

    /// The decoder on AVX2, if this CPU has it.
    #[cfg(target_arch = "x86_64")]
    pub fn avx2(group: Group) -> Option<Self> {
        Self::on::<Narrow<Avx2>>(group)
    }

    /// The decoder on AVX-512 IFMA, if this CPU has it.
    #[cfg(target_arch = "x86_64")]
    pub fn ifma(group: Group) -> Option<Self> {
        Self::on::<Broad<Ifma>>(group)
    }

    /// The arithmetic of the decoder on AVX-512 IFMA, in plain arrays.
    #[cfg(feature = "stand-in")]
    pub fn stand_in(group: Group) -> Option<Self> {
        use bucketworks_lanes::{sizes, vector::plain::Plain};
        Self::on::<sizes::Broad<Plain>>(group)
    }

    /// The fastest decoder that this CPU can run.
    pub fn fastest(group: Group) -> &'static Self {
        const GROUPS: usize = Group::ALL.len();
        static DECODERS: [OnceLock<Decoder>; GROUPS] = [const { OnceLock::new() }; GROUPS];
        DECODERS[group as usize].get_or_init(|| {
            #[cfg(target_arch = "x86_64")]
            if let Some(decoder) = Self::ifma(group).or_else(|| Self::avx2(group)) {
                return decoder;
            }
            Self::portable(group).expect("every group has a portable multiplier")
        })
    }

    fn on<S: Sizes>(group: Group) -> Option<Self> {
        let curve = match (group.parameters().field_words, group.parameters().degree) {
            (4, 1) => Curve::<S::Bits255, 1>::boxed(group),
            (4, 2) => Curve::<S::Bits255, 2>::boxed(group),
            (5, 1) => Curve::<S::Bits298, 1>::boxed(group),
            (5, 2) => Curve::<S::Bits298, 2>::boxed(group),
            (5, 3) => Curve::<S::Bits298, 3>::boxed(group),
            (6, 1) => Curve::<S::Bits381, 1>::boxed(group),
            (6, 2) => Curve::<S::Bits381, 2>::boxed(group),
            (12, 1) => Curve::<S::Bits761, 1>::boxed(group),
            (12, 2) => Curve::<S::Bits761, 2>::boxed(group),
            (12, 3) => Curve::<S::Bits761, 3>::boxed(group),
            _ => None,
        };
        Some(Self { group, curve: curve? })
    }

    /// Checks that points are on the curve and returns them `raw`, using the current rayon pool.
    /// Errors count points from `first`, and name the earliest bad one.
    pub fn decode(&self, codec: &PointCodec, points: &[u8], first: u64) -> Result<Vec<u8>, Error> {
        let count = Error::whole("point", points.len() as u64, codec.point_bytes(), first)?;
        let mut raw = vec![0; count as usize * self.group.point_bytes()];
        self.decode_into(codec, points, first, &mut raw, || Ok(())).map(|()| raw)
    }

    /// Like [`Self::decode`], but writes into `raw`, which must be zeros and have room for exactly
    /// these points. If a point is bad, those before it are in `raw` all the same. `proceed` is
    /// called between pieces of the work, which stops early if it fails.
    pub fn decode_into<E: From<Error> + Send>(
        &self,
        codec: &PointCodec,
        points: &[u8],
        first: u64,
        raw: &mut [u8],
        proceed: impl Fn() -> Result<(), E> + Sync,
    ) -> Result<(), E> {
        assert_eq!(codec.group(), self.group, "the codec is for another group");
        let pieces = points.par_chunks(PIECE_POINTS * codec.point_bytes());
        let pieces = pieces.zip(raw.par_chunks_mut(PIECE_POINTS * self.group.point_bytes()));
        let error = pieces.enumerate().find_map_first(|(index, (points, raw))| {
            let first = first + (index * PIECE_POINTS) as u64;
            proceed().and_then(|()| Ok(self.decode_piece(codec, points, first, raw)?)).err()
        });
        error.map_or(Ok(()), Err)
    }

    /// The rows of `raw` or `montgomery` points, on this thread. It gives nothing for another
    /// encoding, or if a point is invalid.
    pub fn rows(&self, encoding: PointEncoding, points: &[u8]) -> Option<Rows> {
        self.curve.rows(encoding, points)
    }

    fn decode_piece(
        &self,
        codec: &PointCodec,
        points: &[u8],
        first: u64,
        raw: &mut [u8],
    ) -> Result<(), Error> {
        if self.decode_on_lanes(codec, points, raw).is_none() {
            let pairs = points.chunks(codec.point_bytes());
            for (index, (point, raw)) in
                (first..).zip(pairs.zip(raw.chunks_mut(self.group.point_bytes())))
            {
                raw.copy_from_slice(&codec.decode(point, index, Check::Curve)?);
            }
            debug_assert!(false, "the lanes refused valid points");
        }
        Ok(())
    }

    fn decode_on_lanes(&self, codec: &PointCodec, points: &[u8], raw: &mut [u8]) -> Option<()> {
        match codec.encoding() {
            PointEncoding::Raw => {
                self.curve.rows(PointEncoding::Raw, points)?;
                raw.copy_from_slice(points);
            }
            PointEncoding::Montgomery => {
                let rows = self.curve.rows(PointEncoding::Montgomery, points)?;
                raw.copy_from_slice(&self.curve.export(rows.words));
            }
            _ => self.decode_flagged(codec, points, raw)?,
        }
        Some(())
    }

    /// Decodes the encodings whose bytes must first be put in order, and may hold flags.
    fn decode_flagged(&self, codec: &PointCodec, points: &[u8], raw: &mut [u8]) -> Option<()> {
        let size = self.group.point_bytes();
        let pairs = points.chunks(codec.point_bytes()).zip(raw.chunks_mut(size));
        let given: Vec<_> =
            pairs.map(|(point, raw)| codec.unpack(point, raw).ok()).collect::<Option<_>>()?;
        let infinite: Vec<bool> = given.iter().map(Option::is_none).collect();
        if !codec.is_compressed() {
            // A finite point of all zeros would otherwise pass for infinity.
            return (self.curve.rows(PointEncoding::Raw, raw)?.infinite == infinite).then_some(());
        }
        let words = self.curve.solve_for_y(raw, &infinite)?;
        raw.copy_from_slice(&self.curve.export(words));
        for (point, given) in raw.chunks_mut(size).zip(given) {
            match given {
                None => point.fill(0),
                Some(Given::Compressed { larger }) if larger != has_larger_y(self.group, point) => {
                    negate(self.group, point);
                }
                Some(_) => {}
            }
        }
        Some(())
    }
}
