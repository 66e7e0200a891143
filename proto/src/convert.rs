//! Checked conversions between messages and the types of `bucketworks-curves`.

use bucketworks_curves::{Check, Group, PointCodec, PointEncoding, ScalarCodec, ScalarEncoding};

use crate::{Failure, v1};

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
    }
}
