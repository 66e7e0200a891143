//! Large clusters, simulated: the coordinator's real scheduler, on modelled workers and links.
//!
//! The client gives each coordinator an equal range of the job, over a link of its own. Every link
//! is full duplex and sends one task at a time. A worker runs one task at a time, at the engine's
//! modelled additions on all its cores. Scalars are uniform. Tasks never fail and are never hedged, so
//! of the scheduler only `Attempts` takes no part.

use std::{cmp::Reverse, collections::BinaryHeap, num::NonZeroU32, path::PathBuf, time::Duration};

use anyhow::Result;
use bucketworks_backend::{Layout, uniform_cost};
use bucketworks_coordinator::schedule::{
    self, BaseRange, CallQueue, Class, Cost, Feed, Load, Pressure, Queue, TaskSize,
};
use bucketworks_curves::{CHUNK_POINTS, Digest};
use bucketworks_proto::{piece_items, v1::Split};
use plotters::chart::SeriesLabelPosition;

use crate::{chart::Chart, report::head, targets::BN254};

const SCALAR_BYTES: f64 = 32.0;
/// A coordinator's default `--scalar-memory`, in scalars.
const BUDGET: u64 = 1 << 26;
const FLEETS: [usize; 6] = [8, 16, 32, 64, 128, 256];

/// The defaults are those that `targets anatomy` and `service` measured.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// One addition on one core, all included
    #[arg(long, default_value = "110")]
    addition_nanos: f64,
    /// What a task costs beside its bytes and its arithmetic
    #[arg(long, default_value = "1.2")]
    task_millis: f64,
    /// The most that one coordinator relays, whatever its link
    #[arg(long, default_value = "720")]
    relay_megabytes: f64,
    /// How many times slower the first worker is than it states
    #[arg(long, default_value = "1")]
    slow_worker: NonZeroU32,
    /// Jobs in a row, of which the last is timed. Coordinators learn workers' speeds from the others
    #[arg(long, default_value = "1")]
    jobs: NonZeroU32,
    /// Where the plot goes
    #[arg(long, default_value = "docs/scaling.svg")]
    plot: PathBuf,
}

#[derive(Clone, Copy)]
struct Scenario {
    log_size: u32,
    workers: usize,
    cores: usize,
    coordinators: usize,
    gigabits: f64,
}

/// A task, from its coordinator's decision to send it until its sum is back.
#[derive(Clone, Copy)]
struct SimulatedTask {
    coordinator: usize,
    /// A position in the coordinator's feeds.
    share: usize,
    worker: usize,
    points: u64,
    bits: usize,
    /// What the scheduler takes it to be, in additions.
    work: f64,
    /// What the worker really needs.
    seconds: f64,
}

/// In the order in which they are handled at one instant.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// The task with this number has its sum back.
    Finished(usize),
    /// It has reached its worker.
    Delivered(usize),
    /// A piece of scalars has reached this coordinator.
    Piece(usize),
}

#[derive(Default)]
struct SimulatedCoordinator {
    /// For each worker.
    loads: Vec<Load>,
    calls: Vec<CallQueue>,
    feeds: Vec<Feed>,
    /// The scalars of this job that it has read, and those of them that are still in memory.
    read: u64,
    held: f64,
    /// It has stopped reading until memory is freed.
    blocked: bool,
    /// When its link to the workers is free.
    link_free: f64,
}

struct Simulation<'a> {
    args: &'a Args,
    scenario: Scenario,
    coordinators: Vec<SimulatedCoordinator>,
    /// When each worker is free.
    workers: Vec<f64>,
    tasks: Vec<SimulatedTask>,
    /// Times are positive, so their bits sort as they do.
    events: BinaryHeap<Reverse<(u64, Event)>>,
    now: f64,
    job_start: f64,
}

impl Scenario {
    /// The scalars of a job that go through each coordinator.
    fn length(self) -> u64 {
        (1 << self.log_size) / self.coordinators as u64
    }

    /// What each worker states, in additions a second.
    fn speed(self) -> f64 {
        1e7 * self.cores as f64
    }
}

impl Args {
    fn compute(&self, points: u64, bits: usize, cores: usize) -> f64 {
        let additions =
            f64::from(uniform_cost(BN254, points, 72, cores, Layout::NONE)) * bits as f64 / 254.0;
        additions * self.addition_nanos * 1e-9 / cores as f64
    }

    /// The bytes a second through one coordinator.
    fn rate(&self, scenario: Scenario) -> f64 {
        (scenario.gigabits * 125e6).min(self.relay_megabytes * 1e6)
    }

    /// Each worker doing its share in one run, and the scalars crossing the coordinators once.
    fn floors(&self, scenario: Scenario) -> (f64, f64) {
        let points = 1u64 << scenario.log_size;
        let transfer =
            points as f64 * SCALAR_BYTES / self.rate(scenario) / scenario.coordinators as f64;
        (self.compute(points / scenario.workers as u64, 254, scenario.cores), transfer)
    }

    pub(crate) fn run(&self) -> Result<()> {
        println!(
            "Simulated. Each cell is the time of a job, then that over the larger of its floors, where `n` marks the network's.\n"
        );
        let fleets = FLEETS.map(|workers| format!("{workers} workers"));
        let columns: Vec<_> = ["Size", "Cores", "Coordinators", "Gbit/s"]
            .into_iter()
            .chain(fleets.iter().map(String::as_str))
            .collect();
        head(&columns);
        let mut curves = Vec::new();
        for (log_size, cores, coordinators) in
            [(24, 8, 1), (24, 64, 1), (28, 8, 1), (28, 64, 1), (28, 8, 4), (28, 64, 4)]
        {
            let mut last = 0.0;
            for gigabits in [10.0, 25.0, 100.0] {
                let scenarios = FLEETS.map(|workers| Scenario {
                    log_size,
                    workers,
                    cores,
                    coordinators,
                    gigabits,
                });
                // A faster link changes nothing once the coordinator itself is the limit.
                if std::mem::replace(&mut last, self.rate(scenarios[0])) == last {
                    continue;
                }
                let links = if last < gigabits * 125e6 { " to 100" } else { "" };
                print!("| 2^{log_size} | {cores} | {coordinators} | {gigabits}{links} |");
                let seconds = scenarios.map(|scenario| {
                    let (seconds, (compute, transfer)) =
                        (Simulation::new(self, scenario).run(), self.floors(scenario));
                    print!(
                        " {seconds:.2} s, {:.2}{} |",
                        seconds / compute.max(transfer),
                        if transfer > compute { " n" } else { "" }
                    );
                    seconds
                });
                println!();
                if log_size == 28 && gigabits == 10.0 {
                    curves.push((
                        format!("{cores} cores each, {coordinators} coordinators"),
                        seconds.to_vec(),
                    ));
                }
            }
        }
        self.draw(curves)
    }

    fn draw(&self, curves: Vec<(String, Vec<f64>)>) -> Result<()> {
        let chart = Chart {
            caption: "Simulated: time for 2^28 BN254 points, at 10 Gbit/s",
            across: ("workers", |log| (1 << log).to_string()),
            first: 3,
            unit: " s",
            legend: SeriesLabelPosition::MiddleRight,
        };
        chart.draw(&self.plot, curves)
    }
}

impl<'a> Simulation<'a> {
    fn new(args: &'a Args, scenario: Scenario) -> Self {
        let coordinators = (0..scenario.coordinators).map(|_| SimulatedCoordinator {
            loads: vec![Load::new(scenario.speed()); scenario.workers],
            calls: vec![Default::default(); scenario.workers],
            ..Default::default()
        });
        Self {
            args,
            scenario,
            coordinators: coordinators.collect(),
            workers: vec![0.0; scenario.workers],
            tasks: Vec::new(),
            events: BinaryHeap::new(),
            now: 0.0,
            job_start: 0.0,
        }
    }

    /// The seconds that the last job takes.
    fn run(mut self) -> f64 {
        for _ in 0..self.args.jobs.get() {
            self.start_job();
            while let Some(Reverse((time, event))) = self.events.pop() {
                self.now = f64::from_bits(time);
                match event {
                    Event::Piece(coordinator) => self.arrive(coordinator),
                    Event::Delivered(task) => self.compute(task),
                    Event::Finished(task) => self.finish(task),
                }
            }
            let mut feeds = self.coordinators.iter().flat_map(|coordinator| &coordinator.feeds);
            assert!(feeds.all(Feed::is_done), "the job is stuck");
        }
        self.now - self.job_start
    }

    fn at(&mut self, time: f64, event: Event) {
        self.events.push(Reverse((time.to_bits(), event)));
    }

    /// Each coordinator places its range, with what it has learnt of the workers so far.
    fn start_job(&mut self) {
        let (scenario, length) = (self.scenario, self.scenario.length());
        let chunks: Vec<_> = (0..(1u64 << scenario.log_size) / CHUNK_POINTS as u64)
            .map(|index| Digest::of(&index.to_le_bytes()))
            .collect();
        let names: Vec<_> = (0..scenario.workers).map(|index| format!("worker-{index}")).collect();
        self.job_start = self.now;
        for index in 0..scenario.coordinators {
            let coordinator = &mut self.coordinators[index];
            let loads: Vec<_> =
                names.iter().map(String::as_str).zip(coordinator.loads.clone()).collect();
            let workers =
                schedule::estimates(Duration::from_secs_f64(self.now), Class::Normal, &loads);
            let range = index as u64 * length..(index as u64 + 1) * length;
            let bases = BaseRange { group: BN254, chunks: &chunks, range };
            coordinator.feeds =
                schedule::feeds(&bases, Split::Unspecified, &workers, BUDGET, &Default::default());
            (coordinator.read, coordinator.held) = (0, 0.0);
            self.read(index);
        }
    }

    /// Starts on the next piece, if there is one and the budget has room.
    fn read(&mut self, index: usize) {
        let (piece, coordinator) = (piece_items(32) as f64, &mut self.coordinators[index]);
        let more = coordinator.read < self.scenario.length();
        coordinator.blocked = more && coordinator.held + piece > BUDGET as f64;
        if coordinator.blocked {
            self.offer(index, Pressure::Stopped);
        } else if more {
            self.at(
                self.now + piece * SCALAR_BYTES / self.args.rate(self.scenario),
                Event::Piece(index),
            );
        }
    }

    fn arrive(&mut self, index: usize) {
        let (piece, length) = (piece_items(32) as u64, self.scenario.length());
        let SimulatedCoordinator { read, held, feeds, .. } = &mut self.coordinators[index];
        (*read, *held) = (*read + piece, *held + piece as f64);
        for feed in feeds {
            while feed.next_arrived(index as u64 * length + *read).is_some() {}
        }
        let wait = (self.now - self.job_start) / *read as f64 * (length - *read) as f64;
        self.offer(index, Pressure::Arriving(wait));
        self.read(index);
    }

    /// Starts a task for each of a coordinator's shares that should have one now.
    fn offer(&mut self, coordinator: usize, pressure: Pressure) {
        for share in 0..self.coordinators[coordinator].feeds.len() {
            let SimulatedCoordinator { feeds, loads, calls, .. } =
                &mut self.coordinators[coordinator];
            let Some(points) = feeds[share].take(pressure) else { continue };
            let (worker, bits) = (feeds[share].worker, feeds[share].bits.len());
            let work = Cost(BN254).task(points as f64, bits as f64);
            let size = TaskSize::of(work, self.scenario.speed());
            let slowness = if worker == 0 { self.args.slow_worker.get().into() } else { 1.0 };
            let seconds = slowness * self.args.compute(points, bits, self.scenario.cores);
            loads[worker].started(Duration::from_secs_f64(self.now), Class::Normal, work);
            calls[worker].enter(self.tasks.len() as u64, 0, size, work);
            self.tasks.push(SimulatedTask {
                coordinator,
                share,
                worker,
                points,
                bits,
                work,
                seconds,
            });
            self.send_next(coordinator, worker);
        }
    }

    /// Sends the first task that waits in a queue, if the queue has room for another call.
    fn send_next(&mut self, coordinator: usize, worker: usize) {
        let SimulatedCoordinator { calls, link_free, .. } = &mut self.coordinators[coordinator];
        let Some(task) = calls[worker].next_due().map(|ticket| ticket as usize) else { return };
        let SimulatedTask { points, bits, .. } = self.tasks[task];
        let bytes = 8 * points * bits.div_ceil(64) as u64;
        *link_free = link_free.max(self.now) + bytes as f64 / self.args.rate(self.scenario);
        let delivered = *link_free;
        self.at(delivered, Event::Delivered(task));
    }

    fn compute(&mut self, task: usize) {
        let SimulatedTask { worker, seconds, .. } = self.tasks[task];
        self.workers[worker] = self.workers[worker].max(self.now) + seconds;
        self.at(self.workers[worker] + self.args.task_millis / 1e3, Event::Finished(task));
    }

    fn finish(&mut self, task: usize) {
        let SimulatedTask { coordinator, share, worker, points, bits, work, seconds } =
            self.tasks[task];
        let SimulatedCoordinator { feeds, loads, calls, held, .. } =
            &mut self.coordinators[coordinator];
        feeds[share].finished();
        loads[worker].ended(Duration::from_secs_f64(self.now), Class::Normal, work);
        loads[worker].observe(Duration::from_secs_f64(self.now), work, seconds);
        calls[worker].leave(task as u64);
        *held -= points as f64 * bits as f64 / 254.0;
        self.send_next(coordinator, worker);
        if self.coordinators[coordinator].blocked {
            self.read(coordinator);
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, Command, FromArgMatches};

    use super::*;

    fn seconds(flags: &str, scenario: Scenario) -> f64 {
        let command = Args::augment_args(Command::new("simulate").no_binary_name(true));
        let args = Args::from_arg_matches(&command.get_matches_from(flags.split_whitespace()));
        Simulation::new(&args.unwrap(), scenario).run()
    }

    /// A change to the scheduler that moves these also outdates the tables in `docs/benchmarks.md`.
    #[test]
    fn some_published_cells_still_hold() {
        let cells = [
            ("", (24, 8, 8, 1, 10.0), "0.92"),
            ("", (24, 64, 64, 1, 10.0), "0.78"),
            ("", (28, 8, 8, 1, 10.0), "13.05"),
            ("", (28, 16, 8, 4, 10.0), "4.24"),
            ("--relay-megabytes 12500", (28, 8, 8, 1, 25.0), "7.84"),
            ("--relay-megabytes 12500", (28, 32, 8, 1, 100.0), "2.06"),
            ("--relay-megabytes 12500", (28, 8, 64, 4, 100.0), "0.97"),
        ];
        let found = cells.map(|(flags, (log_size, workers, cores, coordinators, gigabits), _)| {
            format!(
                "{:.2}",
                seconds(flags, Scenario { log_size, workers, cores, coordinators, gigabits })
            )
        });
        assert_eq!(found, cells.map(|(.., published)| published));
    }

    #[test]
    fn a_slow_worker_delays_only_the_first_job() {
        let scenario =
            Scenario { log_size: 24, workers: 8, cores: 1, coordinators: 1, gigabits: 10.0 };
        let [sound, first, second] = ["", "--slow-worker 5", "--slow-worker 5 --jobs 2"]
            .map(|flags| seconds(flags, scenario));
        assert!(first > 4.0 * sound && second < 1.7 * sound, "{sound} {first} {second}");
    }
}
