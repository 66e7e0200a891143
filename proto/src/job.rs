//! The rules that a job's header must obey, on a cluster and in process alike.
//!
//! They depend on the header and on the sets that it names, and on no server's limits.

use std::ops::Range;

use bucketworks_curves::{Group, PointCodec, ScalarCodec};

use crate::{
    Failure, Reason,
    v1::{self, ComputeHeader, Split, msm::Source},
};

/// A job whose every MSM is within its vector and its bases. B is however the caller holds a set.
pub struct CheckedJob<B> {
    /// There is at least one.
    pub msms: Vec<CheckedMsm<B>>,
    /// Each vector's codec and count. At least one MSM uses each.
    pub vectors: Vec<(ScalarCodec, u64)>,
    /// How the MSMs are to be cut.
    pub split: Split,
}

/// One MSM of a [`CheckedJob`].
pub struct CheckedMsm<B> {
    /// The position of its vector in the job.
    pub vector: usize,
    /// Its scalars in that vector.
    pub scalars: Range<u64>,
    /// Its set.
    pub bases: MsmBases<B>,
    /// The first base that it takes.
    pub base_offset: u64,
    /// Writes its sum, and knows its group.
    pub output: PointCodec,
}

/// Where the bases of an MSM are.
pub enum MsmBases<B> {
    /// In a set that was kept before the job.
    Stored(B),
    /// In the job's one-shot set at this position.
    OneShot(usize),
}

/// A set that was kept before a job, as far as the rules need to know it.
pub struct KeptBases<B> {
    /// What the checked MSM gets.
    pub set: B,
    /// Its group.
    pub group: Group,
    /// The number of its points.
    pub count: u64,
}

impl<B> CheckedJob<B> {
    /// Checks a header. `find` gives the set that a name or an id stands for.
    pub fn new(
        header: &ComputeHeader,
        find: impl Fn(&str) -> KeptBases<B>,
    ) -> Result<Self, Failure> {
        if header.msms.is_empty() {
            return Err(Failure::invalid("a job needs at least one MSM"));
        }
        let split = Split::try_from(header.split).map_err(|_| Failure::invalid("unknown split"))?;
        let msms = header.msms.iter().enumerate().map(|(index, msm)| {
            CheckedMsm::new(msm, header, &find).map_err(among("MSM", index, header.msms.len()))
        });
        let msms: Vec<_> = msms.collect::<Result<_, _>>()?;
        let vectors =
            header.vectors.iter().enumerate().map(|(index, vector)| {
                Ok((vector.codec(vector_group(&msms, index)?)?, vector.count))
            });
        Ok(Self { vectors: vectors.collect::<Result<_, Failure>>()?, msms, split })
    }
}

/// Says which one of `count` a failure is about, if there are several.
pub fn among(what: &'static str, index: usize, count: usize) -> impl Fn(Failure) -> Failure {
    move |failure| if count > 1 { failure.within(format_args!("{what} {index}")) } else { failure }
}

/// A group whose order bounds the vector's scalars.
fn vector_group<B>(msms: &[CheckedMsm<B>], vector: usize) -> Result<Group, Failure> {
    let mut groups = msms.iter().filter(|msm| msm.vector == vector).map(|msm| msm.output.group());
    let first =
        groups.next().ok_or_else(|| Failure::invalid(format!("no MSM uses vector {vector}")))?;
    match groups.find(|group| group.parameters().order != first.parameters().order) {
        Some(other) => Err(Failure::invalid(format!(
            "vector {vector} is used in {first} and {other}, whose orders differ"
        ))),
        None => Ok(first),
    }
}

impl<B> CheckedMsm<B> {
    fn new(
        msm: &v1::Msm,
        header: &ComputeHeader,
        find: impl Fn(&str) -> KeptBases<B>,
    ) -> Result<Self, Failure> {
        let absent =
            |what: &str, index: u32| Failure::invalid(format!("the header has no {what} {index}"));
        let vector =
            header.vectors.get(msm.vector as usize).ok_or_else(|| absent("vector", msm.vector))?;
        let (bases, group, count) =
            match msm.source.as_ref().ok_or_else(|| Failure::invalid("the MSM names no bases"))? {
                Source::Bases(name) => {
                    let KeptBases { set, group, count } = find(name);
                    (MsmBases::Stored(set), group, count)
                }
                &Source::OneShotBases(index) => {
                    let points = header
                        .one_shot_bases
                        .get(index as usize)
                        .ok_or_else(|| absent("one-shot set", index))?;
                    (MsmBases::OneShot(index as usize), points.codec()?.group(), points.count)
                }
            };
        let length = msm.length.unwrap_or(vector.count.saturating_sub(msm.scalar_offset));
        for (what, offset, count) in
            [("scalars", msm.scalar_offset, vector.count), ("bases", msm.base_offset, count)]
        {
            if offset.checked_add(length).is_none_or(|end| end > count) {
                let message = format!(
                    "{length} terms from offset {offset} run past the end of {count} {what}"
                );
                return Err(Failure::new(Reason::PastTheEnd, message).at(count));
            }
        }
        Ok(Self {
            vector: msm.vector as usize,
            scalars: msm.scalar_offset..msm.scalar_offset + length,
            bases,
            base_offset: msm.base_offset,
            output: PointCodec::new(group, msm.output_encoding().try_into()?)?,
        })
    }
}
