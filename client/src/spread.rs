//! A very large job over several coordinators, since the link of one feeds only so many cores.
//!
//! Each coordinator gets an equal range of every vector, and the client adds their sums.

use std::collections::HashMap;

use bucketworks_curves::{Check, Group, Partial, PointCodec, PointEncoding};
use futures::future::try_join_all;

use crate::{Client, Error, Job, Msm, Sum, job::BasesSource};

impl Client {
    /// Runs a job in parts on several coordinators. Returns `None` if it should go whole to one.
    /// That includes an invalid job, because the error about a part would name the wrong positions.
    pub(crate) async fn spread(&self, job: &Job) -> Result<Option<Vec<Sum>>, Error> {
        let count = self.connection.parts(job.scalars());
        if count < 2 || !job.one_shot.is_empty() {
            return Ok(None);
        }
        let sums = async {
            let (job, groups) = self.pinned(job.clone()).await?;
            let parts = (0..count).map(|index| job.part(index as u64, count as u64));
            let Some(parts) = parts.collect::<Option<Vec<_>>>() else { return Ok(None) };
            let outputs = job.msms.iter().zip(groups);
            let outputs = outputs.map(|(msm, group)| PointCodec::new(group, msm.output));
            let outputs: Vec<_> = outputs.collect::<Result<_, _>>()?;
            let parts = parts.iter().enumerate().map(|(turn, part)| self.compute_at(turn, part));
            let parts = try_join_all(parts.collect::<Vec<_>>()).await?;
            let sums = outputs.iter().enumerate();
            let sums = sums.map(|(msm, output)| add(output, parts.iter().map(|part| &part[msm])));
            sums.collect::<Result<_, _>>().map(Some)
        };
        match sums.await {
            Err(error) if error.is_about_the_input() => Ok(None),
            sums => sums,
        }
    }

    /// Replaces the job's names of sets by their ids, so that all parts use the same points even if
    /// a name moves. Also returns each MSM's group.
    async fn pinned(&self, mut job: Job) -> Result<(Job, Vec<Group>), Error> {
        let (mut sets, mut groups) = (HashMap::new(), Vec::new());
        for msm in &mut job.msms {
            groups.push(match &mut msm.source {
                BasesSource::Registered(set) => set.points.group(),
                BasesSource::Named(name) => {
                    if !sets.contains_key(name) {
                        sets.insert(name.clone(), self.get_bases(name).await?);
                    }
                    let set = &sets[name];
                    name.clone_from(&set.id);
                    set.group
                }
                _ => Err(bucketworks_proto::Failure::invalid("the bases are not the cluster's"))?,
            });
        }
        Ok((job, groups))
    }
}

impl Job {
    /// Part `index` of `count`, which has that range of every vector. It has all the MSMs, some of
    /// them empty. Returns `None` if an MSM runs past the end of its vector.
    fn part(&self, index: u64, count: u64) -> Option<Self> {
        let range = |vector: usize| {
            let scalars = self.vectors[vector].count();
            scalars * index / count..scalars * (index + 1) / count
        };
        let msms = self.msms.iter().map(|msm| {
            let (terms, range) = (self.terms(msm)?, range(msm.vector.index));
            let [start, end] = [terms.start, terms.end].map(|at| at.clamp(range.start, range.end));
            let skipped = start.clamp(terms.start, terms.end) - terms.start;
            let part = Msm { scalar_offset: start - range.start, ..msm.clone() };
            let part = part.base_offset(msm.base_offset.checked_add(skipped)?);
            Some(part.length(end - start).output(PointEncoding::Raw))
        });
        let vectors = self.vectors.iter().enumerate().map(|(at, vector)| vector.slice(range(at)));
        Some(Self {
            msms: msms.collect::<Option<_>>()?,
            vectors: vectors.collect(),
            ..self.clone()
        })
    }
}

fn add<'a>(output: &PointCodec, parts: impl Iterator<Item = &'a Sum>) -> Result<Sum, Error> {
    let (group, mut sum) = (output.group(), Sum::default());
    let mut partials = Vec::new();
    let length = |sum: &Sum| sum.timings.admit + sum.timings.receive + sum.timings.compute;
    for part in parts {
        partials.push(Partial { shift: 0, point: checked(group, &part.point)? });
        sum.jobs.extend_from_slice(&part.jobs);
        sum.shares.extend_from_slice(&part.shares);
        let workers = sum.timings.workers + part.timings.workers;
        if length(part) > length(&sum) {
            sum.timings = part.timings;
        }
        sum.timings.workers = workers;
    }
    Ok(Sum { point: output.encode(&group.combine(partials)), ..sum })
}

/// Checks that a reply is one `raw` point on the curve, and returns it.
pub(crate) fn checked(group: Group, point: &[u8]) -> Result<Vec<u8>, Error> {
    let raw = PointCodec::raw(group).decode(point, 0, Check::Curve).ok();
    let bad = || bucketworks_proto::Failure::new(crate::Reason::Internal, "the reply is no point");
    Ok(raw.filter(|raw| raw.len() == group.point_bytes()).ok_or_else(bad)?)
}
