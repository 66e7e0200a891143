//! `bucketworks store`, which works on stores directly and needs no cluster.

use anyhow::{Context, Result, ensure};
use bucketworks_client::Reason;
use bucketworks_coordinator::{CopyReport, copy_store};
use bucketworks_store::Store;
use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressFinish};
use serde_json::json;

use crate::{Output, reload::Reloader, security::RedisSecurity};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Copy every set and name to another store, checking each chunk in both. Run it again to resume
    #[command(
        after_help = "Example:\n  bucketworks store copy redis://127.0.0.1 file:///backup/bases"
    )]
    Copy {
        /// The store to read, as for `--store`
        #[arg(value_name = "FROM_URL", env = "BUCKETWORKS_COPY_FROM", hide_env_values = true)]
        from: String,
        /// The store to write. It keeps what else it has, and may be in use
        #[arg(value_name = "TO_URL", env = "BUCKETWORKS_COPY_TO", hide_env_values = true)]
        to: String,
        /// Move a name that stands for other points there
        #[arg(long)]
        replace: bool,
        #[command(flatten)]
        redis: RedisSecurity,
    },
}

fn open(url: &str, open: fn(&str) -> Result<Store, bucketworks_store::Error>) -> Result<Store> {
    let is_memory = url.trim_start().to_ascii_lowercase().starts_with("memory:");
    ensure!(!is_memory, "no other process can reach a `memory:` store");
    Ok(open(url)?)
}

fn summary(CopyReport { sets, names, copied_bytes, present_bytes, .. }: &CopyReport) -> String {
    let (copied, present) = (ByteSize(*copied_bytes), ByteSize(*present_bytes));
    format!("sets {sets}, names {names}; {copied} copied, {present} already there")
}

impl Command {
    pub(crate) async fn run(self) -> Result<Output> {
        let Self::Copy { from, to, replace, redis } = self;
        // The URLs may hold passwords, so no error repeats them.
        let source = open(&from, Store::open_existing).context("the source")?;
        let target = open(&to, Store::open).context("the target")?;
        if let Some(tls) = redis.load(&mut Reloader::new(&Default::default())?)? {
            source.use_redis_tls(&tls);
            target.use_redis_tls(&tls);
        }
        let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        let progress = move |report: &CopyReport| spinner.set_message(summary(report));
        let report = copy_store([source, target], replace, &progress).await?;

        let faults = report.faults.iter().map(|fault| match fault.reason {
            Reason::NameTaken => format!("\n  {fault}; `--replace` moves it"),
            _ => format!("\n  {fault}"),
        });
        let (faults, text): (String, _) = (faults.collect(), summary(&report));
        ensure!(faults.is_empty(), "the copy is incomplete ({text}){faults}");
        // A mistyped prefix or database looks like an empty store, and must not pass for a backup.
        ensure!(report.sets > 0, "the source has no sets");
        let CopyReport { sets, names, copied_bytes, present_bytes, .. } = report;
        let json = json!({ "sets": sets, "names": names, "copied_bytes": copied_bytes, "present_bytes": present_bytes });
        Ok(Output { text, json })
    }
}
