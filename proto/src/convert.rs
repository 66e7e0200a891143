//! Checked conversions between messages and the types of `bucketworks-curves` and `bucketworks-packing`.

use bucketworks_curves::{Check, Group, PointCodec, PointEncoding, ScalarCodec, ScalarEncoding};
use bucketworks_packing::{Packing, Piece};

use crate::{Failure, piece_items, v1};

/// Pairs the variants of an enum with those of its message.
macro_rules! mirror {
    ($name:ident, $what:literal, $($variant:ident),*) => {
        impl From<$name> for v1::$name {
            fn from(encoding: $name) -> Self {
                match encoding { $($name::$variant => Self::$variant,)* _ => Self::Unspecified }
            }
        }

        impl TryFrom<v1::$name> for $name {
            type Error = Failure;

            fn try_from(encoding: v1::$name) -> Result<Self, Failure> {
                match encoding {
                    $(v1::$name::$variant => Ok(Self::$variant),)*
                    v1::$name::Unspecified => {
                        Err(Failure::invalid(concat!("the ", $what, " encoding is missing or unknown")))
                    }
                }
            }
        }
    };
}

mirror!(
    PointEncoding,
    "point",
    Raw,
    Montgomery,
    Arkworks,
    ArkworksCompressed,
    Zcash,
    ZcashCompressed,
    Evm,
    Gnark,
    GnarkCompressed
);
mirror!(ScalarEncoding, "scalar", Le, Be, Montgomery);

impl v1::Points {
    /// Announces `count` points.
    pub fn new(group: Group, encoding: PointEncoding, count: u64, check: Check) -> Self {
        let encoding = v1::PointEncoding::from(encoding).into();
        Self { group: group.to_string(), encoding, count, trusted: check == Check::Curve }
    }

    /// The codec that reads them.
    pub fn codec(&self) -> Result<PointCodec, Failure> {
        Ok(PointCodec::new(self.group.parse()?, self.encoding().try_into()?)?)
    }

    /// What is known of them once they are validated. A curve of prime order has no other points.
    pub fn check(&self) -> Result<Check, Failure> {
        let skipped = self.trusted && !self.group.parse::<Group>()?.parameters().prime_order;
        Ok(if skipped { Check::Curve } else { Check::Subgroup })
    }
}

impl v1::ScalarVector {
    /// The codec that reads the vector for an MSM in this group.
    pub fn codec(&self, group: Group) -> Result<ScalarCodec, Failure> {
        if !self.group.is_empty()
            && self.group.parse::<Group>()?.parameters().order != group.parameters().order
        {
            return Err(Failure::invalid(format!("scalars for {} do not fit {group}", self.group)));
        }
        Ok(ScalarCodec { group, encoding: self.encoding().try_into()?, reduce: self.reduce })
    }
}

impl From<Piece> for v1::ScalarPiece {
    fn from(piece: Piece) -> Self {
        let (packing, scalars) = piece.into_sections();
        let packing = packing.map(|Packing { count, kinds, lengths, magnitudes }| v1::Packing {
            count: count as u32,
            kinds,
            lengths,
            magnitudes,
        });
        Self { scalars, packing, ..Self::default() }
    }
}

impl v1::ScalarPiece {
    /// Its scalars, if its sections agree and they take at most 1 MiB once unpacked.
    pub fn checked(self, group: Group) -> Result<Piece, Failure> {
        let packing = self.packing.map(|v1::Packing { count, kinds, lengths, magnitudes }| {
            Packing { count: count as usize, kinds, lengths, magnitudes }
        });
        let piece = Piece::new(group.scalar_bytes(), packing, self.scalars);
        let (piece, most) = (piece.map_err(Failure::invalid)?, piece_items(group.scalar_bytes()));
        match piece.count() {
            count if count > most => {
                Err(Failure::invalid(format!("{count} scalars are more than a piece's {most}")))
            }
            _ => Ok(piece),
        }
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;

    #[test]
    fn every_encoding_crosses_the_wire() {
        for &encoding in PointEncoding::VARIANTS {
            assert_eq!(v1::PointEncoding::from(encoding).try_into(), Ok(encoding));
        }
        for &encoding in ScalarEncoding::VARIANTS {
            assert_eq!(v1::ScalarEncoding::from(encoding).try_into(), Ok(encoding));
        }
    }

    #[test]
    fn a_chunk_of_any_points_fits_one_message_to_a_worker() {
        for &group in Group::ALL {
            let codecs = PointEncoding::VARIANTS
                .iter()
                .flat_map(|&encoding| PointCodec::new(group, encoding));
            let size = codecs.map(|codec| codec.point_bytes()).max().unwrap();
            let bytes = size * bucketworks_curves::CHUNK_POINTS;
            assert!(bytes + 1024 <= crate::worker::v1::MAX_MESSAGE_BYTES, "{group}");
        }
    }

    #[test]
    fn scalars_are_not_printed() {
        let part = v1::compute_request::Part::Scalars("secret".into());
        assert!(
            !format!("{part:?} {:?}", v1::ComputeRequest { part: Some(part.clone()) })
                .contains("secret")
        );
        let packing = Some(v1::Packing { magnitudes: "secret".into(), ..Default::default() });
        let piece = v1::ScalarPiece { scalars: "secret".into(), packing, ..Default::default() };
        assert!(!format!("{piece:?} {:?}", piece.packing).contains("secret"));
    }
}
