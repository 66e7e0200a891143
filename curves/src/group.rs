//! The list of groups. A new curve is one row here, if the backends have a kernel of its size.

use std::{fmt, marker::PhantomData, str::FromStr, sync::LazyLock};

use ark_ec::short_weierstrass::Affine;

use crate::{
    Edwards, Endomorphism, Error, Parameters,
    arithmetic::{Arithmetic, Arkworks},
    points::Dialect,
    subgroup::Annihilator,
    typed,
};

macro_rules! groups {
    ($($variant:ident $name:literal $config:ty, $dialect:ident;)*) => {
        /// A prime-order group of elliptic-curve points.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Group {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Group {
            /// Every group.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name that the command line, the API and the metrics use.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The constants of the curve.
            #[doc(hidden)]
            pub fn parameters(self) -> &'static Parameters {
                match self { $(Self::$variant => {
                    static PARAMETERS: LazyLock<Parameters> =
                        LazyLock::new(Parameters::of::<$config>);
                    &PARAMETERS
                })* }
            }

            pub(crate) fn arithmetic(self) -> &'static dyn Arithmetic {
                match self { $(Self::$variant => &Arkworks::<$config>(PhantomData),)* }
            }

            #[cfg(feature = "reference")]
            pub(crate) fn oracle(self) -> &'static dyn crate::reference::Oracle {
                match self { $(Self::$variant => &Arkworks::<$config>(PhantomData),)* }
            }

            pub(crate) fn dialect(self) -> Dialect {
                match self { $(Self::$variant => Dialect::$dialect,)* }
            }

            /// For the curves whose arkworks crates multiply by r. The others' tests are faster.
            pub(crate) fn annihilator(self) -> Option<&'static Annihilator> {
                match self { $(Self::$variant => {
                    static TEST: LazyLock<Option<Annihilator>> = LazyLock::new(|| {
                        let group = Some(Group::$variant).filter(|one| one.dialect() == Dialect::Zexe)?;
                        Annihilator::new(Endomorphism::of(group)?, &group.parameters().order)
                    });
                    TEST.as_ref()
                })* }
            }
        }

        $(
            impl typed::Sealed for $config {
                fn read(raw: &[u8]) -> Affine<Self> {
                    Arkworks::read(raw)
                }

                fn write(point: &Affine<Self>, raw: &mut [u8]) {
                    Arkworks::write(point, raw);
                }
            }

            impl typed::Curve for $config {
                const GROUP: Group = Group::$variant;
            }
        )*
    };
}

groups! {
    Bn254G1 "bn254-g1" ark_bn254::g1::Config, Bn254;
    Bn254G2 "bn254-g2" ark_bn254::g2::Config, Bn254;
    Bls12_381G1 "bls12-381-g1" ark_bls12_381::g1::Config, Bls12_381;
    Bls12_381G2 "bls12-381-g2" ark_bls12_381::g2::Config, Bls12_381;
    Bls12_377G1 "bls12-377-g1" ark_bls12_377::g1::Config, Zexe;
    Bls12_377G2 "bls12-377-g2" ark_bls12_377::g2::Config, Zexe;
    Bw6_761G1 "bw6-761-g1" ark_bw6_761::g1::Config, Zexe;
    Bw6_761G2 "bw6-761-g2" ark_bw6_761::g2::Config, Zexe;
    Mnt4_298G1 "mnt4-298-g1" ark_mnt4_298::g1::Config, Plain;
    Mnt4_298G2 "mnt4-298-g2" ark_mnt4_298::g2::Config, Plain;
    Mnt6_298G1 "mnt6-298-g1" ark_mnt6_298::g1::Config, Plain;
    Mnt6_298G2 "mnt6-298-g2" ark_mnt6_298::g2::Config, Plain;
    Mnt4_753G1 "mnt4-753-g1" ark_mnt4_753::g1::Config, Plain;
    Mnt4_753G2 "mnt4-753-g2" ark_mnt4_753::g2::Config, Plain;
    Mnt6_753G1 "mnt6-753-g1" ark_mnt6_753::g1::Config, Plain;
    Mnt6_753G2 "mnt6-753-g2" ark_mnt6_753::g2::Config, Plain;
    Pallas "pallas" ark_pallas::PallasConfig, Plain;
    Vesta "vesta" ark_vesta::VestaConfig, Plain;
    Grumpkin "grumpkin" ark_grumpkin::GrumpkinConfig, Grumpkin;
}

/// One summand of an MSM, worth `2^shift * point`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partial {
    /// The number of doublings that the point still needs.
    pub shift: u32,
    /// A point on the curve, in the `raw` encoding.
    pub point: Vec<u8>,
}

impl Group {
    /// The size of a point in the `raw` encoding.
    pub fn point_bytes(self) -> usize {
        let parameters = self.parameters();
        16 * parameters.degree * parameters.field_words
    }

    /// The size of a scalar in each of the fixed-width encodings.
    pub fn scalar_bytes(self) -> usize {
        8 * self.parameters().order_words.len()
    }

    /// The bit length of the group order.
    pub fn scalar_bits(self) -> u32 {
        self.parameters().order.bits() as u32
    }

    /// The generator that arkworks defines, as a `raw` point.
    pub fn generator(self) -> Vec<u8> {
        self.arithmetic().generator()
    }

    /// Adds partial sums by Horner's rule, with one doubling per bit of the largest shift.
    #[doc(hidden)]
    pub fn combine(self, mut partials: Vec<Partial>) -> Vec<u8> {
        partials.sort_unstable_by_key(|partial| std::cmp::Reverse(partial.shift));
        self.arithmetic().combine(&partials)
    }

    /// The `raw` points `(X / ZZ, Y / ZZZ)`, from those four coordinates in Montgomery form, if each
    /// is below the modulus. A zero ZZ is infinity.
    #[doc(hidden)]
    pub fn from_xyzz(self, points: &[u8]) -> Option<Vec<u8>> {
        self.arithmetic().normalise(points)
    }

    /// Derives the twisted Edwards form, for the one group that has it.
    #[doc(hidden)]
    pub fn edwards(self) -> Option<Edwards> {
        (self == Self::Bls12_377G1).then(Edwards::of::<ark_bls12_377::Fq>).flatten()
    }
}

/// Negates a valid `raw` point in place.
pub fn negate(group: Group, point: &mut [u8]) {
    let modulus = &group.parameters().modulus;
    let y = &mut point[group.point_bytes() / 2..];
    let coefficients = y.chunks_exact_mut(8 * group.parameters().field_words);
    for coefficient in coefficients.filter(|bytes| bytes.iter().any(|&byte| byte != 0)) {
        let mut borrow = false;
        for (word, modulus) in
            coefficient.as_chunks_mut().0.iter_mut().zip(modulus.iter_u64_digits())
        {
            let negated;
            (negated, borrow) = modulus.borrowing_sub(u64::from_le_bytes(*word), borrow);
            *word = negated.to_le_bytes();
        }
    }
}

/// Whether a valid `raw` point has the larger of the two y that go with its x: whether the highest
/// coefficient of y that is not zero is above p / 2.
pub fn has_larger_y(group: Group, point: &[u8]) -> bool {
    let half = &group.parameters().half_modulus_words;
    let mut coefficients = point[point.len() / 2..].as_chunks::<8>().0.rchunks_exact(half.len());
    let highest = coefficients.find(|words| words.iter().any(|&word| word != [0; 8]));
    highest.is_some_and(|words| {
        words.iter().rev().map(|&word| u64::from_le_bytes(word)).gt(half.iter().rev().copied())
    })
}

impl fmt::Display for Group {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl FromStr for Group {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL.iter().find(|group| group.name().eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| Error::UnknownGroup(name.chars().take(64).collect()))
    }
}
