//! The `bucketworks` command. Results go to stdout; progress, logs and errors go to stderr.
//!
//! The commands and their flags are stable. This library is not: it exists so that the system tests
//! can link the program that they run.

use std::{
    io::{IsTerminal, Write},
    process::ExitCode,
};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use tracing_subscriber::EnvFilter;

mod allocator;
mod backends;
mod bases;
mod certificates;
mod cluster;
mod core_dumps;
mod demo;
mod flags;
mod hints;
mod link;
mod load;
mod machine;
mod msm;
mod outputs;
mod plan;
mod probes;
mod prove;
mod reload;
mod security;
mod selftest;
mod servers;
mod settings;
mod signals;
mod status;
mod store;
mod tables;

/// Multi-scalar multiplication for proving clusters.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
#[command(after_help = "Example:
  bucketworks dev &
  bucketworks bases add trusted_setup.txt --format eth-setup --name eth
  bucketworks msm --bases eth --scalars blob.hex --scalar-format hex")]
struct Cli {
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Write the log as one JSON object a line. BUCKETWORKS_LOG sets its level
    #[arg(long, global = true, env = "BUCKETWORKS_LOG_JSON")]
    log_json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start a cluster in this process, run a job on it, and check it against arkworks
    Demo(demo::Args),
    /// Run a coordinator and its workers in one process
    Dev(servers::DevArgs),
    /// Run a coordinator, which takes jobs and keeps the bases
    Coordinator(servers::CoordinatorArgs),
    /// Run a worker, which does the arithmetic
    Worker(servers::WorkerArgs),
    /// Store, list, prepare, verify and remove base sets
    Bases(bases::Args),
    /// Copy a store, to move it or to back it up
    #[command(subcommand)]
    Store(store::Command),
    /// Compute one MSM, and print the point in hex
    Msm(msm::Args),
    /// Make a Groth16 proof from a key and a witness of snarkjs
    Prove(prove::Args),
    /// Print the variables that make an unchanged prover's build use Bucketworks
    Link(link::Args),
    /// Put a cluster under load, check every result, and report throughput and latency
    Bench(load::Args),
    /// Show the workers, their load and their warmth
    Status(flags::Server),
    /// Work out the workers, memory, store and link for an MSM, and the table that a worker would build
    Plan(plan::Args),
    /// List the groups and their encodings
    Groups,
    /// Show which backends this machine can run, and which one is chosen
    Doctor,
    /// Check a GPU against arkworks, and time each stage on it
    Selftest(selftest::Args),
    /// Print a shell's completions
    #[command(after_help = "Example:\n  source <(bucketworks completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// A command's result, for people and for programs.
struct Output {
    text: String,
    json: serde_json::Value,
}

impl Output {
    fn print(self, json: bool) -> Result<()> {
        let text = if json { self.json.to_string() } else { self.text };
        if !text.is_empty() {
            writeln!(std::io::stdout(), "{text}")?;
        }
        Ok(())
    }
}

async fn run(Cli { json, command, .. }: Cli) -> Result<()> {
    if matches!(command, Command::Dev(_) | Command::Coordinator(_) | Command::Worker(_)) {
        core_dumps::forbid()?;
    }
    let output = match command {
        Command::Dev(args) => return args.run().await,
        Command::Coordinator(args) => return args.run().await,
        Command::Worker(args) => return args.run().await,
        Command::Demo(args) => args.run().await?,
        Command::Bases(args) => args.run().await?,
        Command::Store(command) => command.run().await?,
        Command::Msm(args) => args.run().await?,
        Command::Prove(args) => tokio::task::block_in_place(|| args.run())?,
        Command::Bench(args) => return args.run(|output| output.print(json)).await,
        Command::Status(server) => status::run(&server).await?,
        Command::Link(args) => args.run()?,
        Command::Plan(args) => args.run()?,
        Command::Selftest(args) => args.run()?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "bucketworks", &mut script);
            return Ok(std::io::stdout().write_all(&script)?);
        }
        Command::Groups => machine::groups(),
        Command::Doctor => machine::doctor()?,
    };
    output.print(json)
}

/// Runs the command that the arguments of this process name.
pub fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| hints::with_tip(error).exit());
    if matches!(cli.command, Command::Coordinator(_)) {
        allocator::keep_free_pages();
    }
    let level = if matches!(cli.command, Command::Demo(_)) { "warn" } else { "info" };
    let filter = EnvFilter::try_from_env("BUCKETWORKS_LOG").unwrap_or_else(|_| level.into());
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_ansi(std::io::stderr().is_terminal())
        // A server outlives its terminal, and the report of a failed write would panic.
        .log_internal_errors(false)
        .with_writer(std::io::stderr);
    if cli.log_json {
        log.json().flatten_event(true).with_span_list(false).init()
    } else {
        log.init()
    }

    let result = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(run(cli));
        // Arithmetic that outlives the drain must not hold the exit up.
        runtime.shutdown_background();
        result
    });
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", hints::explain(&error));
            ExitCode::FAILURE
        }
    }
}
