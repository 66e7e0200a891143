//! Times Bucketworks beside other MSM libraries. Run it through `scripts/bench`.
//!
//! Contestants get the same input and the same threads, take turns, and must all return the right
//! point. Tables go to stdout as Markdown. This package is internal: any release may change it.

use std::{path::PathBuf, sync::OnceLock};

use anyhow::Result;
use bucketworks_backend::{BackendKind, Options, Runner};
use clap::{Parser, Subcommand, ValueEnum};
use sysinfo::{CpuRefreshKind, RefreshKind, System};

mod audits;
mod chart;
mod checks;
mod circom;
mod cluster;
mod compare;
mod cores;
mod gnark;
mod gpu_worker;
mod input;
mod large;
mod links;
mod plan;
mod provers;
mod race;
mod relay;
mod report;
mod service;
mod sharing;
mod simulate;
mod sizes;
mod sleeper;
mod sppark;
mod sweep;
mod tables;
mod targets;
mod verify;
mod zkey;

/// Times Bucketworks beside other MSM libraries. Use `taskset` to choose the cores.
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Cli {
    /// Timed turns for each contestant, after one to warm up
    #[arg(long, default_value = "5", global = true)]
    repeats: std::num::NonZeroUsize,
    /// auto, portable, avx2 or ifma. The targets are stated for avx2
    #[arg(long, default_value_t, global = true)]
    backend: BackendKind,
    #[command(subcommand)]
    suite: Suite,
}

#[derive(Subcommand)]
enum Suite {
    /// Any groups, sizes and engine settings, beside the peers
    Compare(Box<compare::Args>),
    /// Every target: the cluster's, then the engine's
    Targets {
        /// Run only these parts
        #[arg(value_enum)]
        parts: Vec<targets::Part>,
    },
    /// The engine on 2^24 points: the cost of a point, memory, and how many threads share the work
    Large(large::Args),
    /// How an MSM scales over this machine's cores, in one process and over workers
    Cores(cores::Args),
    /// The cost of the service, and its scaling on this machine
    Service {
        /// Run only these parts
        #[arg(value_enum)]
        parts: Vec<service::Part>,
    },
    /// A job over shaped links between network namespaces. It needs Linux and iproute2
    Links(links::Args),
    /// Priorities, fair shares, cancellation, memory and overload on a shared cluster
    Sharing {
        /// Run only these parts
        #[arg(value_enum)]
        parts: Vec<sharing::Part>,
    },
    /// Taking a key in: adding bases, the subgroup test, decompression and a first proof
    Checks(checks::Args),
    /// What verifying sums costs the client and the cluster, in MSMs
    Verify(verify::Args),
    /// The CPU time of a cluster that audits every task, over that of one that audits none
    Audits(audits::Args),
    /// The NTT beside that of gnark-crypto, and `prove` beside rapidsnark
    Circom(circom::Args),
    /// Whole proofs, and when to stay in process
    Provers {
        /// Run only these parts
        #[arg(value_enum)]
        parts: Vec<provers::Part>,
    },
    /// The times that `bucketworks plan` predicts for this machine, beside measured ones
    Plan,
    /// The real scheduler on simulated clusters, as a table and a plot
    Simulate(simulate::Args),
    /// The CUDA backend beside sppark. Run it through `scripts/bench-sppark`
    Sppark(sppark::Args),
    /// A CUDA worker, with and without audits, beside the same card in process
    GpuWorker(gpu_worker::Args),
    /// Precomputed tables
    Tables {
        /// Run only these parts
        #[arg(value_enum)]
        parts: Vec<tables::Part>,
    },
    /// BN254 and BLS12-381 G1 at every power of two from 2^4 to 2^20, as a table and a plot
    Sizes {
        /// Where the plot goes
        #[arg(long, default_value = "docs/sizes.svg")]
        plot: PathBuf,
    },
    /// Srazali's sweeps on MNT4-298 G1: size, window and scalar width, against double-and-add
    Sweep(compare::Switches),
}

/// A suite's parts in their own order: those that were named, or all if none was.
fn chosen<P: ValueEnum + PartialEq>(named: &[P]) -> impl Iterator<Item = &P> {
    P::value_variants().iter().filter(|part| named.is_empty() || named.contains(part))
}

static BACKEND: OnceLock<BackendKind> = OnceLock::new();

/// The engine's default options, with the backend that was asked for.
fn options() -> Options {
    let mut options = Options::default();
    options.backend = BACKEND.get().copied().unwrap_or_default();
    options
}

fn main() -> Result<()> {
    let Cli { repeats, backend, suite } = Cli::parse();
    BACKEND.get_or_init(|| backend);
    if let Suite::Links(args) = &suite
        && args.is_client()
    {
        // The process that started this one has printed the heading.
        return args.run(repeats.get());
    }
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()))?;
    println!(
        "CPU: {}, {} threads. Backend: {}. Repeats: {repeats}. arkworks assembly: {}.\n",
        system.cpus().first().map_or("unknown", sysinfo::Cpu::brand),
        std::thread::available_parallelism()?,
        Runner::cpu(&options())?.backend(),
        if bucketworks_peers::ARKWORKS_ASSEMBLY {
            "on"
        } else {
            "OFF, so its times are unfair to it"
        },
    );
    if gnark::program().is_none() {
        println!("Skipped {} as a peer: `scripts/bench` needs Go to build it.\n", gnark::NAME);
    }
    match suite {
        Suite::Compare(args) => args.run(repeats.get()),
        Suite::Targets { parts } => targets::run(&parts, repeats.get()),
        Suite::Large(args) => args.run(repeats.get()),
        Suite::Cores(args) => args.run(repeats.get()),
        Suite::GpuWorker(args) => args.run(repeats.get()),
        Suite::Tables { parts } => tables::run(&parts, repeats.get()),
        Suite::Service { parts } => service::run(&parts, repeats.get()),
        Suite::Links(args) => args.run(repeats.get()),
        Suite::Sharing { parts } => sharing::run(&parts, repeats.get()),
        Suite::Checks(args) => args.run(repeats.get()),
        Suite::Verify(args) => args.run(repeats.get()),
        Suite::Audits(args) => args.run(repeats.get()),
        Suite::Circom(args) => args.run(repeats.get()),
        Suite::Provers { parts } => provers::run(&parts, repeats.get()),
        Suite::Plan => plan::run(repeats.get()),
        Suite::Simulate(args) => args.run(),
        Suite::Sppark(args) => args.run(repeats.get()),
        Suite::Sizes { plot } => sizes::run(&plot, repeats.get()),
        Suite::Sweep(switches) => sweep::run(&switches, repeats.get()),
    }
}
