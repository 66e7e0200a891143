//! `bucketworks msm`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use bucketworks_client::{
    Bases, Group, Job, Msm, PointEncoding, Points, Provider, Scalars, Share, Split, Sum, Timings,
};
use bucketworks_provers::{Error, ScalarFormat, ScalarOptions, read_scalar_file};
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
    /// Start with this base. Of `--points`, only those that are used are then read and checked. Without it, `--points` must have as many points as there are scalars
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
        let (mut job, offset) = (Job::default(), self.offset.unwrap_or(0));
        let sums = match &self.points {
            None => {
                let client = self.server.connect().await?;
                let set = client.get_bases(self.bases.as_deref().unwrap_or_default()).await?;
                let fits = self.layout.group.is_none_or(|group| group == set.group);
                ensure!(fits, "those bases are in {}", set.group);
                let scalars = self.read_scalars(set.group, set.count)?;
                self.add(&mut job, set.id.into(), offset, scalars);
                client.compute(job).await?
            }
            Some(path) => {
                let file = self.layout.open(path)?;
                let all = file.points().clone();
                let scalars = self.read_scalars(all.group(), all.count())?;
                let used =
                    Points::from_fn(all.group(), all.encoding(), scalars.count(), move |at| {
                        all.read(offset + at.start..offset + at.end)
                    })?;
                let bases = job.one_shot(used, self.layout.check());
                self.add(&mut job, bases, 0, scalars);
                let sums = match self.local {
                    true => self.engine.local()?.compute(job),
                    false => self.server.connect().await?.compute(job).await,
                };
                sums.map_err(|error| locate(error, &file, path, offset))?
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

    /// The scalars, if their count suits that of the bases. A file with too many is not read.
    fn read_scalars(&self, group: Group, bases: u64) -> Result<Scalars> {
        let offset = self.offset.unwrap_or(0);
        let (most, takes_all) =
            (bases.saturating_sub(offset), self.points.is_some() && self.offset.is_none());
        let mut options = ScalarOptions::default();
        (options.reduce, options.most) = (self.reduce, Some(most));
        let read = read_scalar_file(&self.scalars, self.scalar_format, group, &options);
        let count = match read {
            Ok(scalars) if offset > bases || takes_all && scalars.count() < bases => {
                scalars.count().to_string()
            }
            Err(Error::TooManyScalars { count: Some(count), .. }) => count.to_string(),
            Err(Error::TooManyScalars { .. }) => format!("more than {most}"),
            read => return read.with_context(|| self.scalars.display().to_string()),
        };
        ensure!(
            !takes_all,
            "wrong length: there are {bases} points but {count} scalars; `--offset 0` takes the first points"
        );
        bail!("{count} terms from offset {offset} run past the end of {bases} bases")
    }

    fn add(&self, job: &mut Job, bases: Bases, offset: u64, scalars: Scalars) {
        let msm = Msm::new(job.vector(scalars), bases).base_offset(offset);
        job.msm(msm.output(self.output_format)).split(self.split);
    }
}
