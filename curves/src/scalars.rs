//! Fixed-width scalar encodings, and the range check that every scalar passes.

use std::borrow::Cow;

use num_bigint::BigUint;

use crate::{Error, Group};

/// A byte layout of scalars. Each takes as many 64-bit words as the group order.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString, strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[non_exhaustive]
pub enum ScalarEncoding {
    /// Little-endian.
    Le,
    /// Big-endian.
    Be,
    /// Little-endian in Montgomery form, with `R = 2^(64 * words)`.
    Montgomery,
}

/// Reads one group's scalars in one encoding.
#[derive(Clone, Copy, Debug)]
pub struct ScalarCodec {
    /// The group whose order bounds the scalars.
    pub group: Group,
    /// Their layout.
    pub encoding: ScalarEncoding,
    /// Whether a scalar that is not below the order is reduced instead of refused.
    pub reduce: bool,
}

impl ScalarCodec {
    /// Returns the scalars little-endian and below the order, without a copy if they already are.
    /// Errors count scalars from `first`.
    pub fn decode<'a>(&self, bytes: &'a [u8], first: u64) -> Result<Cow<'a, [u8]>, Error> {
        let (size, parameters) = (self.group.scalar_bytes(), self.group.parameters());
        Error::whole("scalar", bytes.len() as u64, size, first)?;
        let mut scalars = Cow::Borrowed(bytes);
        if self.encoding == ScalarEncoding::Be {
            scalars.to_mut().chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        let too_large = |scalar: &[u8]| {
            let words = scalar.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
            words.rev().ge(parameters.order_words.iter().copied().rev())
        };
        let mut next = 0;
        while let Some(skipped) = scalars[next * size..].chunks_exact(size).position(too_large) {
            let index = next + skipped;
            if !self.reduce {
                return Err(Error::Scalar { index: first + index as u64 });
            }
            let scalar = &mut scalars.to_mut()[index * size..][..size];
            let mut reduced = (BigUint::from_bytes_le(scalar) % &parameters.order).to_bytes_le();
            reduced.resize(size, 0);
            scalar.copy_from_slice(&reduced);
            next = index + 1;
        }
        if self.encoding == ScalarEncoding::Montgomery {
            self.group.arithmetic().scalars_from_montgomery(scalars.to_mut());
        }
        Ok(scalars)
    }
}
