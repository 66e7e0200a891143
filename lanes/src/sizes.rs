//! Which multiplier to take for an instruction set and a size of modulus.

use crate::{
    field::{Field, cios::Cios, limbs::Limbs},
    vector::Vector,
};

/// A multiplier in each of the four sizes that the groups' base and scalar fields have.
pub trait Sizes {
    /// For a modulus of four 64-bit words, and at most 255 bits.
    type Bits255: Field;
    /// For one of five words, and at most 298 bits.
    type Bits298: Field;
    /// For one of six words, and at most 381 bits.
    type Bits381: Field;
    /// For one of twelve words, and at most 761 bits.
    type Bits761: Field;
}

/// The sizes in 64-bit words, which any CPU can run.
pub struct Portable;

impl Sizes for Portable {
    type Bits255 = Cios<4>;
    type Bits298 = Cios<5>;
    type Bits381 = Cios<6>;
    type Bits761 = Cios<12>;
}

/// The sizes of a vector whose multiplier takes 32-bit factors, as that of AVX2 does.
pub struct Narrow<V>(V);

impl<V: Vector> Sizes for Narrow<V> {
    type Bits255 = Limbs<V, 9, 29>;
    type Bits298 = Limbs<V, 11, 28>;
    type Bits381 = Limbs<V, 14, 28>;
    type Bits761 = Limbs<V, 28, 28>;
}

/// The sizes of a vector whose multiplier takes 52-bit factors, as that of AVX-512 IFMA does.
pub struct Broad<V>(V);

impl<V: Vector> Sizes for Broad<V> {
    type Bits255 = Limbs<V, 5, 52>;
    type Bits298 = Limbs<V, 6, 52>;
    type Bits381 = Limbs<V, 8, 52>;
    type Bits761 = Limbs<V, 15, 52>;
}
