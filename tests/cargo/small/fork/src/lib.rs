//! The least that the hook needs of a crate, with the attributes that are hardest on it.

#![no_std]
#![forbid(unsafe_code)]

pub mod msm;

pub use pasta_curves::{EpAffine, Fq, arithmetic::CurveAffine, group};

pub const MARK: &str = "first";
