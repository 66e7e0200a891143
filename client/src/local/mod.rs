//! Jobs on the engine, in this process. The code that checks them is the coordinator's.

use std::{collections::HashMap, sync::Arc};

use bucketworks_engine::{self as engine, Engine};
use bucketworks_proto::{CheckedJob, KeptBases, MsmBases, among};

use crate::{
    Bases, Check, Error, Failure, Job, Points, Provider, Reason, ScalarEncoding, Sum,
    job::BasesSource,
};

#[cfg(test)]
mod tests;

impl From<engine::Error> for Error {
    fn from(error: engine::Error) -> Self {
        Self::Failed(match error {
            engine::Error::Input(input) => input.into(),
            engine::Error::PastTheEnd { count, .. } => {
                Failure::new(Reason::PastTheEnd, error).at(count)
            }
            engine::Error::ForeignBases => Failure::invalid(error),
            engine::Error::Cancelled => Failure::new(Reason::Cancelled, error),
            _ => Failure::new(Reason::Internal, error),
        })
    }
}

fn load(engine: &Engine, points: &Points, check: Check) -> Result<Arc<engine::Bases>, Error> {
    let read = |range| points.read(range).map_err(Error::Read);
    engine.read_bases(points.group(), points.encoding(), points.count(), check, read).map(Arc::new)
}

/// As [`among`], for any error.
fn in_one_of(what: &'static str, index: usize, count: usize) -> impl Fn(Error) -> Error {
    move |error| match error {
        Error::Failed(failure) => among(what, index, count)(failure).into(),
        other => other,
    }
}

fn checked(job: &Job) -> Result<CheckedJob<Arc<engine::Bases>>, Failure> {
    job.check_inputs()?;
    // A header refers to sets by name, so each use of loaded bases gets a number as its name.
    let mut loaded = HashMap::new();
    let header = job.header(&mut |source| {
        let BasesSource::Loaded(bases) = source else {
            return Err(Failure::invalid("the bases are not this engine's"));
        };
        let name = loaded.len().to_string();
        loaded.insert(name.clone(), bases.clone());
        Ok(name)
    })?;
    CheckedJob::new(&header, |name| {
        let set = &loaded[name];
        KeptBases { set: set.clone(), group: set.group(), count: set.count() as u64 }
    })
}

impl Provider for Engine {
    fn register_points(&self, points: &Points, check: Check) -> Result<Bases, Error> {
        Ok(Bases(BasesSource::Loaded(load(self, points, check)?)))
    }

    fn compute(&self, job: Job) -> Result<Vec<Sum>, Error> {
        let CheckedJob { msms, .. } = checked(&job)?;
        // A table would cost more than it saves in one job.
        let (plain, sets) = (self.with_tables(0), job.one_shot.len());
        let one_shot = job.one_shot.iter().enumerate().map(|(index, (points, check))| {
            load(&plain, points, *check).map_err(in_one_of("one-shot set", index, sets))
        });
        let one_shot: Vec<_> = one_shot.collect::<Result<_, _>>()?;
        let scalars = job.vectors.iter().enumerate().map(|(index, vector)| {
            vector.canonical().map_err(in_one_of("vector", index, job.vectors.len()))
        });
        let scalars: Vec<_> = scalars.collect::<Result<_, _>>()?;
        let sums = msms.iter().map(|msm| {
            let bases = match &msm.bases {
                MsmBases::Stored(bases) => bases,
                MsmBases::OneShot(index) => &one_shot[*index],
            };
            let size = bases.group().scalar_bytes();
            let [start, end] = [msm.scalars.start, msm.scalars.end].map(|at| at as usize * size);
            let (offset, scalars) = (msm.base_offset as usize, &scalars[msm.vector][start..end]);
            let raw = self.msm_bytes(bases, offset, ScalarEncoding::Le, scalars)?;
            Ok(Sum { point: msm.output.encode(&raw), ..Sum::default() })
        });
        sums.collect()
    }
}
