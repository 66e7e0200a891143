//! `bucketworks msm`.

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::{Context, Result, ensure};
use bucketworks_client::{
    Bases, Check, Client, Group, Job, Msm, PointEncoding, ScalarEncoding, Scalars, Share, Split,
    Timings,
};
use bucketworks_curves::PointCodec;
use bucketworks_engine as engine;
use bucketworks_provers::{PointFile, ScalarFormat, read_scalars};
use serde_json::{Value, json};

use crate::{
    Output,
    flags::{Engine, Layout, Server, locate, variant},
};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("source").required(true)))]
#[command(
    after_help = "Example:\n  bucketworks msm --bases eth --scalars blob.hex --scalar-format hex --output-format zcash-compressed"
)]
pub(crate) struct Args {
    /// The name or id of stored bases. As many are used as there are scalars
    #[arg(long, value_name = "NAME_OR_ID", group = "source", conflicts_with_all = ["format", "local"])]
    bases: Option<String>,
    /// A file of points, for this MSM alone
    #[arg(long, value_name = "FILE", group = "source", requires = "format")]
    points: Option<PathBuf>,
    #[command(flatten)]
    layout: Layout,
    /// A file of scalars
    #[arg(long, value_name = "FILE")]
    scalars: PathBuf,
    /// How that file holds them
    #[arg(long, value_parser = variant::<ScalarFormat>(), ignore_case = true)]
    scalar_format: ScalarFormat,
    /// Start with this base. Without it, `--points` must have as many points as there are scalars
    #[arg(long, value_name = "K")]
    offset: Option<u64>,
    /// Reduce scalars modulo the group order, instead of refusing those that are not below it
    #[arg(long)]
    reduce: bool,
    /// How the coordinator cuts the work
    #[arg(long, default_value_t, value_parser = variant::<Split>(), ignore_case = true)]
    split: Split,
    /// The encoding of the result
    #[arg(long, default_value = "raw", value_parser = variant::<PointEncoding>(), ignore_case = true)]
    output_format: PointEncoding,
    #[command(flatten)]
    server: Server,
    /// Compute in this process, with no cluster
    #[arg(long, help_heading = "In this process")]
    local: bool,
    #[command(flatten, next_help_heading = "In this process")]
    engine: Engine,
}

pub(crate) fn shares_json(shares: &[Share]) -> Value {
    let share = |share: &Share| json!({ "worker": share.worker, "points": share.points, "low_bit": share.bits.start, "high_bit": share.bits.end });
    shares.iter().map(share).collect()
}

impl Args {
    pub(crate) async fn run(self) -> Result<Output> {
        let (point, mut json) = match &self.points {
            None => {
                let client = self.server.connect().await?;
                let set = client.get_bases(self.bases.as_deref().unwrap_or_default()).await?;
                ensure!(
                    self.layout.group.is_none_or(|group| group == set.group),
                    "those bases are in {}",
                    set.group
                );
                self.remote(&client, Job::default(), set.id.into(), self.read_scalars(set.group)?)
                    .await?
            }
            Some(path) => {
                let file = self.layout.open(path)?;
                let scalars = self.read_scalars(file.points().group())?;
                let (points, count) = (file.points().count(), scalars.count());
                ensure!(
                    self.offset.is_some() || points == count,
                    "wrong length: there are {points} points but {count} scalars; `--offset 0` takes the first points"
                );
                let check = if self.layout.trusted { Check::Curve } else { Check::Subgroup };
                let result = if self.local {
                    self.local(&file, check, &scalars).map(|point| (point, json!({ "shares": [] })))
                } else {
                    let mut job = Job::default();
                    let bases = job.one_shot(file.points().clone(), check);
                    self.remote(&self.server.connect().await?, job, bases, scalars).await
                };
                result.map_err(|error| {
                    error.downcast().map_or_else(|other| other, |error| locate(error, &file, path))
                })?
            }
        };
        let text = hex::encode(point);
        (json["point"], json["encoding"]) =
            (text.clone().into(), self.output_format.to_string().into());
        Ok(Output { text, json })
    }

    fn read_scalars(&self, group: Group) -> Result<Scalars> {
        let read = || {
            Ok::<_, anyhow::Error>(read_scalars(
                std::fs::read(&self.scalars)?,
                self.scalar_format,
                group,
                self.reduce,
            )?)
        };
        read().with_context(|| self.scalars.display().to_string())
    }

    async fn remote(
        &self,
        client: &Client,
        mut job: Job,
        bases: Bases,
        scalars: Scalars,
    ) -> Result<(Vec<u8>, Value)> {
        let vector = job.vector(scalars);
        job.msm(
            Msm::new(vector, bases)
                .base_offset(self.offset.unwrap_or(0))
                .output(self.output_format),
        )
        .split(self.split);
        let sum = client.compute(job).await?.remove(0);
        let Timings { admit, receive, compute, combine, workers, .. } = sum.timings;
        let [admit, receive, compute, combine, workers] =
            [admit, receive, compute, combine, workers].map(|time| time.as_secs_f64());
        let seconds = json!({ "admit": admit, "receive": receive, "compute": compute, "combine": combine, "workers": workers });
        Ok((
            sum.point,
            json!({ "shares": shares_json(&sum.shares), "job": sum.job, "seconds": seconds }),
        ))
    }

    fn local(&self, file: &PointFile, check: Check, scalars: &Scalars) -> Result<Vec<u8>> {
        let (points, scalars) = (file.points(), scalars.canonical()?);
        let output = PointCodec::new(points.group(), self.output_format)?;
        let engine = engine::Engine::new(&self.engine.options(NonZeroUsize::MIN)?)?;
        let bases = match engine.bases(
            points.group(),
            points.encoding(),
            &points.read(0..points.count())?,
            check,
        ) {
            Err(engine::Error::Input(error)) => Err(bucketworks_client::Error::from(error))?,
            bases => bases?,
        };
        Ok(output.encode(&engine.msm(
            &bases,
            self.offset.unwrap_or(0).try_into()?,
            ScalarEncoding::Le,
            &scalars,
        )?))
    }
}
