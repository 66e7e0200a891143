//! Jobs on the engine, in this process. They are refused for the same reasons as on a cluster.

use std::sync::Arc;

use bucketworks_curves::PointCodec;
use bucketworks_engine::{self as engine, Engine};

use crate::{
    Bases, Check, Error, Failure, Job, Points, Provider, Reason, ScalarEncoding, Sum, job::Source,
};

#[doc(hidden)]
impl From<engine::Error> for Error {
    fn from(error: engine::Error) -> Self {
        Self::Failed(match error {
            engine::Error::Input(input) => input.into(),
            engine::Error::PastTheEnd { count, .. } => {
                Failure::new(Reason::PastTheEnd, error).at(count)
            }
            engine::Error::ForeignBases => Failure::invalid(error),
            _ => Failure::new(Reason::Internal, error),
        })
    }
}

/// A chunk at a time, so that the encoded points are never all in memory.
fn load(engine: &Engine, points: &Points, check: Check) -> Result<Arc<engine::Bases>, Error> {
    let mut bases = engine.bases(points.group(), points.encoding(), &[], check)?;
    for chunk in points.chunks() {
        engine.append(&mut bases, &points.codec, &points.read(chunk)?)?;
    }
    Ok(Arc::new(bases))
}

impl Provider for Engine {
    fn register_points(&self, points: &Points, check: Check) -> Result<Bases, Error> {
        Ok(Bases(Source::Loaded(load(self, points, check)?)))
    }

    fn compute(&self, job: Job) -> Result<Vec<Sum>, Error> {
        job.check()?;
        let one_shot = job.one_shot.iter().map(|(points, check)| load(self, points, *check));
        let one_shot: Vec<_> = one_shot.collect::<Result<_, _>>()?;
        let vectors: Vec<_> =
            job.vectors.iter().map(|vector| vector.canonical()).collect::<Result<_, _>>()?;
        let sums = job.msms.iter().map(|msm| {
            let bases = match &msm.source {
                Source::Loaded(bases) => Some(bases),
                Source::OneShot(place) => one_shot.get(place.index),
                Source::Named(_) | Source::Registered(_) => None,
            };
            let bases = bases.ok_or_else(|| Failure::invalid("the bases are not this engine's"))?;
            let past =
                || Failure::new(Reason::PastTheEnd, "the terms run past the end of the scalars");
            let (terms, group) = (job.terms(msm).ok_or_else(past)?, bases.group());
            let other = job.vectors[msm.vector.index].group;
            if other.parameters().order != group.parameters().order {
                Err(Failure::invalid(format!("scalars for {other} do not fit {group}")))?;
            }
            let (size, output) = (group.scalar_bytes(), PointCodec::new(group, msm.output)?);
            let scalars =
                &vectors[msm.vector.index][terms.start as usize * size..terms.end as usize * size];
            let offset = usize::try_from(msm.base_offset).unwrap_or(usize::MAX);
            let raw = self.msm_bytes(bases, offset, ScalarEncoding::Le, scalars)?;
            Ok(Sum { point: output.encode(&raw), ..Sum::default() })
        });
        sums.collect()
    }
}
