//! A job's header, checked against itself, the limits and the store before any data is read.

use std::{
    collections::{HashMap, hash_map::Entry},
    ops::Range,
    sync::Arc,
};

use bucketworks_curves::{Group, PointCodec, ScalarCodec};
use bucketworks_proto::{
    Failure, Reason,
    v1::{self, ComputeHeader, Points, Split, msm::Source},
};

use crate::{State, at_most, manifest::Manifest};

pub(crate) struct Job {
    pub(crate) id: Arc<str>,
    pub(crate) msms: Vec<Msm>,
    /// Each vector's codec and count.
    pub(crate) vectors: Vec<(ScalarCodec, u64)>,
    pub(crate) one_shot: Vec<Points>,
    /// The `raw` size of all the one-shot sets.
    pub(crate) one_shot_bytes: u64,
    pub(crate) split: Split,
}

pub(crate) struct Msm {
    pub(crate) vector: usize,
    pub(crate) scalars: Range<u64>,
    pub(crate) bases: Bases,
    pub(crate) base_offset: u64,
    pub(crate) output: PointCodec,
}

pub(crate) enum Bases {
    Stored(Arc<Manifest>),
    /// A position in [`Job::one_shot`].
    OneShot(usize),
}

impl Job {
    pub(crate) async fn new(
        state: &State,
        id: Arc<str>,
        header: ComputeHeader,
    ) -> Result<Self, Failure> {
        let limits = &state.limits;
        for (what, count) in [
            ("MSMs", header.msms.len()),
            ("vectors", header.vectors.len()),
            ("one-shot sets", header.one_shot_bases.len()),
        ] {
            at_most(what, count as u64, limits.msms as u64)?;
        }
        if header.msms.is_empty() {
            return Err(Failure::invalid("a job needs at least one MSM"));
        }
        let split = Split::try_from(header.split).map_err(|_| Failure::invalid("unknown split"))?;
        let mut one_shot_bytes = 0u64;
        for points in &header.one_shot_bases {
            at_most("points", points.count, limits.points)?;
            one_shot_bytes = one_shot_bytes.saturating_add(
                points.count.saturating_mul(points.codec()?.group().point_bytes() as u64),
            );
        }
        at_most("bytes of one-shot bases", one_shot_bytes, limits.one_shot_memory)?;

        // Each name is resolved once, so a job never sees both sides of a rename.
        let (mut msms, mut stored) = (Vec::new(), HashMap::new());
        for (index, msm) in header.msms.iter().enumerate() {
            if let Some(Source::Bases(name)) = &msm.source
                && let Entry::Vacant(entry) = stored.entry(name.as_str())
            {
                entry.insert(state.catalog.resolve_for_job(name).await?);
            }
            msms.push(Msm::new(msm, &header, &stored).map_err(among(
                "MSM",
                index,
                header.msms.len(),
            ))?);
        }
        let vectors = header.vectors.iter().enumerate().map(|(index, vector)| {
            at_most("scalars", vector.count, limits.points)?;
            Ok((vector.codec(vector_group(&msms, index)?)?, vector.count))
        });
        let vectors = vectors.collect::<Result<_, Failure>>()?;
        Ok(Self { id, msms, vectors, one_shot: header.one_shot_bases, one_shot_bytes, split })
    }
}

/// Says which one of `count` a failure is about, if there are several.
pub(crate) fn among(what: &'static str, index: usize, count: usize) -> impl Fn(Failure) -> Failure {
    move |failure| if count > 1 { failure.within(format_args!("{what} {index}")) } else { failure }
}

/// A group whose order bounds the vector's scalars.
fn vector_group(msms: &[Msm], vector: usize) -> Result<Group, Failure> {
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

impl Msm {
    fn new(
        msm: &v1::Msm,
        header: &ComputeHeader,
        stored: &HashMap<&str, Arc<Manifest>>,
    ) -> Result<Self, Failure> {
        let absent =
            |what: &str, index: u32| Failure::invalid(format!("the header has no {what} {index}"));
        let vector =
            header.vectors.get(msm.vector as usize).ok_or_else(|| absent("vector", msm.vector))?;
        let (bases, group, count) =
            match msm.source.as_ref().ok_or_else(|| Failure::invalid("the MSM names no bases"))? {
                Source::Bases(name) => {
                    let manifest = &stored[name.as_str()];
                    (Bases::Stored(manifest.clone()), manifest.group, manifest.count)
                }
                &Source::OneShotBases(index) => {
                    let points = header
                        .one_shot_bases
                        .get(index as usize)
                        .ok_or_else(|| absent("one-shot set", index))?;
                    (Bases::OneShot(index as usize), points.codec()?.group(), points.count)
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
