//! Point encodings. Each is a row of layout facts; one decoder and one encoder read the row.

use rayon::prelude::*;

use crate::{Error, Group, PointFault, has_larger_y};

/// A byte layout of points. It is always stated: several accept the same bytes as different points.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[non_exhaustive]
pub enum PointEncoding {
    /// x then y, each coefficient little-endian in whole 64-bit words. Infinity is all zero.
    Raw,
    /// `Raw` in Montgomery form, with `R = 2^(64 * words)`.
    Montgomery,
    /// arkworks' `serialize_uncompressed`.
    Arkworks,
    /// arkworks' `serialize_compressed`.
    ArkworksCompressed,
    /// The Zcash and IETF encoding of BLS12-381, uncompressed.
    Zcash,
    /// The Zcash and IETF encoding of BLS12-381, compressed.
    ZcashCompressed,
    /// EIP-196, EIP-197, EIP-2537, EIP-2539 and EIP-3026.
    Evm,
    /// gnark-crypto's `RawBytes`.
    Gnark,
    /// gnark-crypto's `Bytes`.
    GnarkCompressed,
}

/// How much of a point's membership is verified.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Check {
    /// It is on the curve.
    Curve,
    /// It is on the curve and in the prime-order subgroup.
    #[default]
    Subgroup,
}

/// How the bytes of a finite point give its coordinates.
#[derive(Clone, Copy)]
pub enum Given {
    /// Both are there as integers.
    Canonical,
    /// Both are there in Montgomery form.
    Montgomery,
    /// Only x is there.
    Compressed {
        /// Whether the point has the larger of the two y.
        larger: bool,
    },
}

/// Curves that other tools encode alike.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    Plain,
    Bn254,
    Grumpkin,
    Bls12_381,
    /// BLS12-377 and BW6-761.
    Zexe,
}

/// The values that the flag bits take in the most significant byte of the flagged coefficient.
#[derive(Clone, Copy, Debug)]
struct FlagBits {
    mask: u8,
    smaller: u8,
    larger: u8,
    infinity: u8,
}

impl FlagBits {
    const NONE: Self = Self { mask: 0, smaller: 0, larger: 0, infinity: 0 };
    const ARKWORKS: Self = Self { mask: 0xc0, smaller: 0, larger: 0x80, infinity: 0x40 };
    const ZCASH: Self = Self { mask: 0xe0, smaller: 0, larger: 0, infinity: 0x40 };
    const ZCASH_COMPRESSED: Self = Self { mask: 0xe0, smaller: 0x80, larger: 0xa0, infinity: 0xc0 };
    /// gnark's where the field leaves only two bits.
    const GNARK_COMPRESSED: Self = Self { mask: 0xc0, smaller: 0x80, larger: 0xc0, infinity: 0x40 };
    const GNARK: Self = Self { mask: 0xc0, ..Self::NONE };
}

/// Reads and writes one group's points in one encoding.
#[derive(Clone, Copy, Debug)]
pub struct PointCodec {
    group: Group,
    encoding: PointEncoding,
    /// Bytes per coefficient.
    width: usize,
    /// Bytes that the last coefficient takes beyond that, to make room for flags.
    extra: usize,
    /// Big-endian encodings keep their flags in the first byte, the others in the last.
    big_endian: bool,
    highest_first: bool,
    compressed: bool,
    flags: FlagBits,
}

/// No `raw` point is longer: two coordinates of three 96-byte coefficients.
const MAX_POINT_BYTES: usize = 576;

impl PointCodec {
    /// The codec of the `raw` encoding.
    pub fn raw(group: Group) -> Self {
        Self {
            group,
            encoding: PointEncoding::Raw,
            width: 8 * group.parameters().field_words,
            extra: 0,
            big_endian: false,
            highest_first: false,
            compressed: false,
            flags: FlagBits::NONE,
        }
    }

    /// The codec of `encoding`, if the group has it.
    pub fn new(group: Group, encoding: PointEncoding) -> Result<Self, Error> {
        use PointEncoding::*;
        let raw = Self { encoding, ..Self::raw(group) };
        let bits = group.parameters().modulus.bits() as usize;
        let compressed = matches!(encoding, ArkworksCompressed | ZcashCompressed | GnarkCompressed);
        Ok(match (encoding, group.dialect()) {
            (Raw | Montgomery, _) => raw,
            (Zcash | ZcashCompressed | Arkworks | ArkworksCompressed, Dialect::Bls12_381)
            | (Gnark | GnarkCompressed, Dialect::Bls12_381 | Dialect::Zexe) => {
                let flags = if compressed { FlagBits::ZCASH_COMPRESSED } else { FlagBits::ZCASH };
                Self { big_endian: true, highest_first: true, compressed, flags, ..raw }
            }
            (Arkworks | ArkworksCompressed, _) => {
                let width = bits.div_ceil(8);
                let extra = (bits + 2).div_ceil(8) - width;
                Self { width, extra, compressed, flags: FlagBits::ARKWORKS, ..raw }
            }
            (Gnark | GnarkCompressed, Dialect::Bn254 | Dialect::Grumpkin) => {
                let flags = if compressed { FlagBits::GNARK_COMPRESSED } else { FlagBits::GNARK };
                Self { big_endian: true, highest_first: true, compressed, flags, ..raw }
            }
            (Evm, dialect @ (Dialect::Bn254 | Dialect::Bls12_381 | Dialect::Zexe)) => Self {
                width: raw.width.next_multiple_of(32),
                big_endian: true,
                highest_first: dialect == Dialect::Bn254,
                ..raw
            },
            _ => return Err(Error::UnsupportedEncoding { group, encoding }),
        })
    }

    /// The group.
    pub fn group(&self) -> Group {
        self.group
    }

    /// The encoding.
    pub fn encoding(&self) -> PointEncoding {
        self.encoding
    }

    /// Whether the encoding leaves y out.
    pub fn is_compressed(&self) -> bool {
        self.compressed
    }

    /// The size of one encoded point.
    pub fn point_bytes(&self) -> usize {
        self.coefficients() * self.width + self.extra
    }

    /// Validates points laid end to end and returns them `raw`, using the current rayon pool.
    /// Errors count points from `first`, and name the earliest bad one. This goes point by point:
    /// for many points, `bucketworks-decoder` and the backends are much faster.
    pub fn decode(&self, bytes: &[u8], first: u64, check: Check) -> Result<Vec<u8>, Error> {
        let (size, raw_size) = (self.point_bytes(), self.group.point_bytes());
        let count = Error::whole("point", bytes.len() as u64, size, first)? as usize;
        let mut raw = vec![0; count * raw_size];
        let points = bytes.par_chunks(size).zip(raw.par_chunks_mut(raw_size)).enumerate();
        let error = points.with_min_len(16).find_map_first(|(index, (bytes, raw))| {
            let fault = self.decode_one(bytes, raw, check).err()?;
            Some(Error::Point { index: first + index as u64, fault })
        });
        error.map_or(Ok(raw), Err)
    }

    /// Encodes valid `raw` points laid end to end.
    pub fn encode(&self, raw: &[u8]) -> Vec<u8> {
        let (size, raw_size) = (self.point_bytes(), self.group.point_bytes());
        let mut bytes = vec![0; raw.len() / raw_size * size];
        for (raw, out) in raw.chunks_exact(raw_size).zip(bytes.chunks_exact_mut(size)) {
            self.encode_one(raw, out);
        }
        bytes
    }

    fn coefficients(&self) -> usize {
        self.group.parameters().degree * if self.compressed { 1 } else { 2 }
    }

    fn flag_position(&self) -> usize {
        if self.big_endian { 0 } else { self.point_bytes() - 1 }
    }

    /// Where each coefficient lies in the encoding, in `raw` order.
    fn ranges(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let (degree, count) = (self.group.parameters().degree, self.coefficients());
        (0..count).map(move |index| {
            let mirrored = index - index % degree + degree - 1 - index % degree;
            let start = self.width * if self.highest_first { mirrored } else { index };
            start..start + self.width + if index + 1 == count { self.extra } else { 0 }
        })
    }

    fn decode_one(&self, bytes: &[u8], raw: &mut [u8], check: Check) -> Result<(), PointFault> {
        let Some(given) = self.unpack(bytes, raw)? else { return Ok(()) };
        self.group.arithmetic().complete(raw, given, check)
    }

    /// Checks one point's flags, and copies its coefficients to their places in a `raw` point of
    /// zeros, with no arithmetic. Returns what those places then hold, or nothing for infinity.
    pub fn unpack(&self, bytes: &[u8], raw: &mut [u8]) -> Result<Option<Given>, PointFault> {
        let body = &mut [0; MAX_POINT_BYTES][..bytes.len()];
        body.copy_from_slice(bytes);
        let flag = body[self.flag_position()] & self.flags.mask;
        body[self.flag_position()] ^= flag;
        if flag == self.flags.infinity && body.iter().all(|&byte| byte == 0) {
            return Ok(None);
        }
        if flag != self.flags.smaller && flag != self.flags.larger {
            return Err(PointFault::Flags);
        }
        let size = 8 * self.group.parameters().field_words;
        for (range, out) in self.ranges().zip(raw.chunks_exact_mut(size)) {
            let coefficient = &mut body[range];
            if self.big_endian {
                coefficient.reverse();
            }
            let (value, padding) = coefficient.split_at(size.min(coefficient.len()));
            if padding.iter().any(|&byte| byte != 0) {
                return Err(PointFault::Coordinate);
            }
            out[..value.len()].copy_from_slice(value);
        }
        Ok(Some(match self.encoding {
            _ if self.compressed => Given::Compressed { larger: flag == self.flags.larger },
            PointEncoding::Montgomery => Given::Montgomery,
            _ => Given::Canonical,
        }))
    }

    fn encode_one(&self, raw: &[u8], out: &mut [u8]) {
        if raw.iter().all(|&byte| byte == 0) {
            out[self.flag_position()] = self.flags.infinity;
            return;
        }
        let size = 8 * self.group.parameters().field_words;
        for (range, value) in self.ranges().zip(raw.chunks_exact(size)) {
            let coefficient = &mut out[range];
            let length = size.min(coefficient.len());
            coefficient[..length].copy_from_slice(&value[..length]);
            if self.big_endian {
                coefficient.reverse();
            }
        }
        if self.encoding == PointEncoding::Montgomery {
            self.group.arithmetic().point_to_montgomery(out);
        }
        if self.flags.mask != 0 {
            let larger = has_larger_y(self.group, raw);
            out[self.flag_position()] |=
                if larger { self.flags.larger } else { self.flags.smaller };
        }
    }
}
