//! How an MSM scales over the cores of this machine, in one process and over workers.

use std::{iter::successors, num::NonZeroUsize};

use anyhow::Result;
use bucketworks_backend::Group;

use crate::{
    cluster::Fleet,
    input::{Input, Shape},
    race::{millis, race},
    report::head,
    targets::with,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(long, default_value = "bn254-g1")]
    group: Group,
    /// The base-2 logarithm of the size
    #[arg(long, default_value = "20", value_parser = clap::value_parser!(u32).range(..=28))]
    log_size: u32,
    /// The threads of each worker. The workers double until they have all the cores
    #[arg(long, default_value = "1")]
    worker_threads: NonZeroUsize,
}

impl Args {
    pub(crate) fn run(&self, repeats: usize) -> Result<()> {
        let input = Input::new(self.group, self.log_size, Shape::Uniform)?;
        let (cores, each) =
            (std::thread::available_parallelism()?.get(), self.worker_threads.get());
        let counts =
            successors(Some(1), |count| Some(2 * count).filter(|more| more * each <= cores));
        let (counts, mut contestants): (Vec<_>, _) = (counts.collect(), Vec::new());
        for &count in &counts {
            let options = with(|options| options.threads = NonZeroUsize::new(count * each));
            let fleet = Fleet::start(count, &format!("--threads {each}"), "", &input)?;
            contestants.push(input.engine("one process", &options)?);
            contestants.push(fleet.contestant(&input, "workers"));
        }
        let times = race(&contestants, repeats)?;

        println!(
            "{}, 2^{}. The client and the coordinator share the cores.\n",
            self.group, self.log_size
        );
        head(&["Threads", "One process, ms", "Speed-up", "Workers", "Cluster, ms", "Speed-up"]);
        for (count, [alone, cluster]) in counts.iter().zip(times.as_chunks().0) {
            let [alone, cluster] = [(alone, &times[0]), (cluster, &times[1])]
                .map(|(this, first)| format!("{} | {}", millis(this.median()), first.over(this)));
            println!("| {} | {alone} | {count} | {cluster} |", count * each);
        }
        Ok(())
    }
}
