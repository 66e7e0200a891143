//! `bucketworks msm`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use bucketworks_client::{
    Bases, Group, Job, Msm, PointEncoding, Provider, Scalars, Share, Split, Sum, Timings,
};
use bucketworks_provers::{ScalarFormat, read_scalars};
use serde_json::{Value, json};

use crate::{
    Output,
    backends::EngineFlags,
    flags::{PointFlags, Server, locate, variant},
};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("source").required(true)))]
#[command(
    after_help = "Example:\n  bucketworks msm --bases eth --scalars blob.hex --scalar-format hex --output-format zcash-compressed"
)]
pub(crate) struct Args {
    /// The name or id of stored bases. As many are used as there are scalars
    #[arg(long, value_name = "NAME_OR_ID", group = "source", conflicts_with_all = ["format", "section", "encoding", "trusted", "local"])]
    bases: Option<String>,
    /// A file of points, for this MSM alone
    #[arg(long, value_name = "FILE", group = "source", requires = "format")]
    points: Option<PathBuf>,
    #[command(flatten)]
    layout: PointFlags,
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
    engine: EngineFlags,
}

pub(crate) fn shares_json(shares: &[Share]) -> Value {
    let share = |share: &Share| json!({ "worker": share.worker, "points": share.points, "low_bit": share.bits.start, "high_bit": share.bits.end });
    shares.iter().map(share).collect()
}

impl Args {
    pub(crate) async fn run(self) -> Result<Output> {
        let mut job = Job::default();
        let sums = match &self.points {
            None => {
                let client = self.server.connect().await?;
                let set = client.get_bases(self.bases.as_deref().unwrap_or_default()).await?;
                let fits = self.layout.group.is_none_or(|group| group == set.group);
                ensure!(fits, "those bases are in {}", set.group);
                self.add(&mut job, set.id.into(), self.read_scalars(set.group)?);
                client.compute(job).await?
            }
            Some(path) => {
                let file = self.layout.open(path)?;
                let scalars = self.read_scalars(file.points().group())?;
                let (points, count) = (file.points().count(), scalars.count());
                ensure!(
                    self.offset.is_some() || points == count,
                    "wrong length: there are {points} points but {count} scalars; `--offset 0` takes the first points"
                );
                let bases = job.one_shot(file.points().clone(), self.layout.check());
                self.add(&mut job, bases, scalars);
                let sums = match self.local {
                    true => self.engine.local()?.compute(job),
                    false => self.server.connect().await?.compute(job).await,
                };
                sums.map_err(|error| locate(error, &file, path))?
            }
        };
        let Sum { point, shares, jobs, timings, .. } = &sums[0];
        let (text, encoding) = (hex::encode(point), self.output_format.to_string());
        let mut json =
            json!({ "point": text, "encoding": encoding, "shares": shares_json(shares) });
        if !self.local {
            let Timings { admit, receive, compute, combine, workers, .. } = timings;
            let [admit, receive, compute, combine, workers] =
                [admit, receive, compute, combine, workers].map(|time| time.as_secs_f64());
            json["jobs"] = json!(jobs);
            json["seconds"] = json!({ "admit": admit, "receive": receive, "compute": compute, "combine": combine, "workers": workers });
        }
        Ok(Output { text, json })
    }

    fn read_scalars(&self, group: Group) -> Result<Scalars> {
        let content = std::fs::read(&self.scalars).map_err(Into::into);
        let scalars = content
            .and_then(|content| read_scalars(content, self.scalar_format, group, self.reduce));
        scalars.with_context(|| self.scalars.display().to_string())
    }

    fn add(&self, job: &mut Job, bases: Bases, scalars: Scalars) {
        let msm = Msm::new(job.vector(scalars), bases).base_offset(self.offset.unwrap_or(0));
        job.msm(msm.output(self.output_format)).split(self.split);
    }
}
