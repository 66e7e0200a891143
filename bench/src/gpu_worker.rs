//! What the service and its audits add to an MSM on a CUDA card.

use std::sync::Arc;

use anyhow::Result;
use bucketworks_backend::{BackendKind, Cpu, Group, Runner};
use bucketworks_gpu::{Gpu, Options};

use crate::{
    cluster::Fleet,
    input::{Input, Shape},
    race::{millis, race},
    report::head,
};

/// Four processes share the card, and each takes this much of it.
const DEVICE_MEMORY: u64 = 5 << 30;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Like the sizes, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "bn254-g1,bls12-381-g1")]
    group: Vec<Group>,
    /// Base-2 logarithms of the sizes
    #[arg(long, value_delimiter = ',', default_value = "16,20,22", value_parser = clap::value_parser!(u32).range(..=28))]
    log_size: Vec<u32>,
}

impl Args {
    pub(crate) fn run(&self, repeats: usize) -> Result<()> {
        let options = Options { memory: Some(DEVICE_MEMORY), ..Default::default() };
        let gpu = Gpu::new(BackendKind::Cuda, &options, Arc::new(Cpu::new(&Default::default())?))?;
        let flags = format!("--backend cuda --device-memory {DEVICE_MEMORY}");
        println!("Card: {}. The two workers of the audited cluster share it.\n", gpu.device_name());
        head(&[
            "Group",
            "Size",
            "In process, ms",
            "Worker, ms",
            "Times as long",
            "Audited, ms",
            "Times as long",
        ]);
        for &group in &self.group {
            for &log_size in &self.log_size {
                let input = Input::new(group, log_size, Shape::Uniform)?;
                let engine = Runner::on(Arc::new(gpu.clone()));
                let bases = engine.load_unchecked(group, &input.points)?;
                let contestants = [
                    input.loaded("in process", engine, bases),
                    Fleet::start(1, &flags, "", &input)?.contestant(&input, "worker"),
                    Fleet::start(2, &flags, "--audit-rate 1", &input)?
                        .contestant(&input, "audited"),
                ];
                let times = race(&contestants, repeats)?;
                let [worker, audited] = [&times[1], &times[2]]
                    .map(|this| format!("{} | {}", millis(this.median()), this.over(&times[0])));
                println!(
                    "| {group} | 2^{log_size} | {} | {worker} | {audited} |",
                    millis(times[0].median())
                );
            }
        }
        Ok(())
    }
}
