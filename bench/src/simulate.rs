//! Large clusters, simulated: the coordinator's real scheduler, on modelled workers and links.
//!
//! The client gives each coordinator an equal range of the job, over a link of its own. Every link
//! is full duplex. A coordinator relays as many bytes as its link and its cores allow, and one connection
//! has one core. A worker runs one task at a time, at the engine's modelled additions on all its cores.
//! Cores scale perfectly, scalars are uniform, and the workers have their bases but no tables. Tasks never
//! fail and are never hedged, so of the scheduler only `Attempts` takes no part.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    num::{NonZeroU32, NonZeroUsize},
    path::PathBuf,
    time::Duration,
};

use anyhow::Result;
use bucketworks_backend::{Layout, uniform_cost};
use bucketworks_coordinator::schedule::{
    self, BaseRange, CallQueue, Class, Cost, Feed, Load, Placements, Pressure, Queue,
};
use bucketworks_curves::{CHUNK_POINTS, Digest};
use bucketworks_proto::{
    piece_items,
    v1::{MAX_STREAMS, Split},
};
use plotters::chart::SeriesLabelPosition;

use crate::{
    chart::Chart,
    report::{Target, head},
    targets::BN254,
};

const SCALAR_BYTES: f64 = 32.0;
/// A coordinator's default `--scalar-memory`, in scalars.
const BUDGET: u64 = 1 << 26;
/// The SDK opens a stream to a coordinator for each this many.
const SCALARS_PER_STREAM: u64 = 1 << 20;
/// The table has every second one.
const FLEETS: [usize; 7] = [2, 4, 8, 16, 32, 64, 128];
/// Numbers of coordinators, with the Gbit/s of each one's link.
const FRONTS: [(usize, f64); 4] = [(1, 10.0), (1, 25.0), (1, 100.0), (4, 100.0)];

/// The defaults for an addition, a task, relaying and placing were measured on two cores of a Zen 5 with
/// AVX-512 IFMA. `targets anatomy` and `service` give all the costs of another machine.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// One addition on one core, all included
    #[arg(long, default_value = "67")]
    addition_nanos: f64,
    /// What a task costs beside its bytes and its arithmetic
    #[arg(long, default_value = "1.8")]
    task_millis: f64,
    /// A coordinator's CPU time for a byte, in and out together. The default is with TLS
    #[arg(long, default_value = "1.42")]
    relay_nanos: f64,
    /// Placing a range for the first time, for each chunk and worker
    #[arg(long, default_value = "138")]
    first_placement_nanos: f64,
    /// Placing it again, for each chunk
    #[arg(long, default_value = "20")]
    placement_nanos: f64,
    /// The cores of each coordinator
    #[arg(long, default_value = "16")]
    coordinator_cores: NonZeroU32,
    /// The cores of each worker
    #[arg(long, default_value = "64")]
    worker_cores: NonZeroUsize,
    /// How many times slower the first worker is than it states
    #[arg(long, default_value = "1")]
    slow_worker: NonZeroU32,
    /// Jobs in a row, of which the last is timed. Coordinators keep placements and workers' speeds from the others
    #[arg(long, default_value = "2")]
    jobs: NonZeroU32,
    /// Where the plot goes
    #[arg(long, default_value = "docs/scaling.svg")]
    plot: PathBuf,
}

#[derive(Clone, Copy)]
struct Scenario {
    log_size: u32,
    workers: usize,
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
    placements: Placements,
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
}

/// The digests of a set of 2^`log_size` points.
pub(crate) fn chunks(log_size: u32) -> Vec<Digest> {
    let indices = 0..(1u64 << log_size) / CHUNK_POINTS as u64;
    indices.map(|index| Digest::of(&index.to_le_bytes())).collect()
}

/// Those of so many workers.
pub(crate) fn names(workers: usize) -> Vec<String> {
    (0..workers).map(|index| format!("worker-{index}")).collect()
}

impl Args {
    /// What each worker states, in additions a second.
    fn speed(&self) -> f64 {
        1e7 * self.worker_cores.get() as f64
    }

    fn compute(&self, points: u64, bits: usize) -> f64 {
        let cores = self.worker_cores.get();
        let additions =
            f64::from(uniform_cost(BN254, points, 72, cores, Layout::NONE)) * bits as f64 / 254.0;
        additions * self.addition_nanos * 1e-9 / cores as f64
    }

    /// The bytes a second on one connection, whose leg has half of the cost of relaying.
    fn connection_rate(&self) -> f64 {
        2e9 / self.relay_nanos
    }

    /// The bytes a second through one coordinator.
    fn rate(&self, scenario: Scenario) -> f64 {
        let cores = f64::from(self.coordinator_cores.get()) * 1e9 / self.relay_nanos;
        let streams = (scenario.length() / SCALARS_PER_STREAM).clamp(1, MAX_STREAMS as u64);
        (scenario.gigabits * 125e6).min(cores).min(streams as f64 * self.connection_rate())
    }

    fn placement(&self, scenario: Scenario, first: bool) -> f64 {
        let for_all_workers = self.first_placement_nanos * scenario.workers as f64;
        let nanos = if first { for_all_workers } else { self.placement_nanos };
        (scenario.length() / CHUNK_POINTS as u64) as f64 * nanos * 1e-9
    }

    pub(crate) fn run(&self) -> Result<()> {
        println!(
            "Simulated: the seconds that one MSM on bn254-g1 takes. Coordinators have {} cores, and workers {}.\n",
            self.coordinator_cores, self.worker_cores
        );
        let fleets = FLEETS.map(|workers| format!("{workers} workers"));
        let fleets = fleets.iter().step_by(2).map(String::as_str);
        let columns =
            ["Points", "Coordinators"].into_iter().chain(fleets).chain(["Transfer alone"]);
        head(&columns.collect::<Vec<_>>());
        let mut curves = Vec::new();
        for log_size in [24, 28] {
            curves.clear();
            for (coordinators, gigabits) in FRONTS {
                let scenarios =
                    FLEETS.map(|workers| Scenario { log_size, workers, coordinators, gigabits });
                let seconds = scenarios.map(|scenario| Simulation::new(self, scenario).run().1);
                let transfer =
                    scenarios[0].length() as f64 * SCALAR_BYTES / self.rate(scenarios[0]);
                let front = format!("{coordinators} at {gigabits} Gbit/s");
                let cells: Vec<_> = seconds
                    .iter()
                    .step_by(2)
                    .chain([&transfer])
                    .map(|time| format!("{time:.2}"))
                    .collect();
                println!("| 2^{log_size} | {front} | {} |", cells.join(" | "));
                curves.push((front, seconds.to_vec()));
            }
        }
        let scenario = Scenario { log_size: 28, workers: 32, coordinators: 1, gigabits: 100.0 };
        let (first, last) = Simulation::new(self, scenario).run();
        println!(
            "\n- 2^28 points on 32 workers, through one coordinator at 100 Gbit/s, take {last:.2} s (target: {}). The first job, which also computes the placement, takes {first:.2} s.",
            Target::AtMost(1.0).verdict(last)
        );
        self.draw(curves)
    }

    fn draw(&self, curves: Vec<(String, Vec<f64>)>) -> Result<()> {
        let chart = Chart {
            caption: "Simulated: time for 2^28 BN254 points, by coordinators",
            across: ("workers", |log| (1 << log).to_string()),
            first: FLEETS[0].ilog2(),
            unit: " s",
            legend: SeriesLabelPosition::MiddleRight,
        };
        chart.draw(&self.plot, curves)
    }
}

impl<'a> Simulation<'a> {
    fn new(args: &'a Args, scenario: Scenario) -> Self {
        let coordinators = (0..scenario.coordinators).map(|_| SimulatedCoordinator {
            loads: vec![Load::new(args.speed()); scenario.workers],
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

    /// The seconds that the first job takes, and the last.
    fn run(mut self) -> (f64, f64) {
        let mut first = None;
        for _ in 0..self.args.jobs.get() {
            self.start_job(first.is_none());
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
            first.get_or_insert(self.now);
        }
        (first.unwrap_or_default(), self.now - self.job_start)
    }

    fn at(&mut self, time: f64, event: Event) {
        self.events.push(Reverse((time.to_bits(), event)));
    }

    /// Each coordinator places its range, with what it has learnt of the workers so far. Meanwhile it
    /// reads no scalars.
    fn start_job(&mut self, first: bool) {
        let (scenario, length) = (self.scenario, self.scenario.length());
        let (chunks, names) = (chunks(scenario.log_size), names(scenario.workers));
        self.job_start = self.now;
        self.now += self.args.placement(scenario, first);
        for index in 0..scenario.coordinators {
            let coordinator = &mut self.coordinators[index];
            let loads: Vec<_> =
                names.iter().map(String::as_str).zip(coordinator.loads.clone()).collect();
            let workers =
                schedule::estimates(Duration::from_secs_f64(self.now), Class::Normal, &loads);
            let range = index as u64 * length..(index as u64 + 1) * length;
            let bases = BaseRange { group: BN254, chunks: &chunks, range };
            coordinator.feeds = schedule::feeds(
                &bases,
                Split::Unspecified,
                &workers,
                BUDGET,
                &coordinator.placements,
            );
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
            let slowness = if worker == 0 { self.args.slow_worker.get().into() } else { 1.0 };
            let seconds = slowness * self.args.compute(points, bits);
            loads[worker].started(Duration::from_secs_f64(self.now), Class::Normal, work);
            calls[worker].enter(self.tasks.len() as u64, 0, work, self.args.speed());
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
        let bytes = (8 * points * bits.div_ceil(64) as u64) as f64;
        *link_free = link_free.max(self.now) + bytes / self.args.rate(self.scenario);
        let delivered = link_free.max(self.now + bytes / self.args.connection_rate());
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

    fn seconds(flags: &str, scenario: Scenario) -> (f64, f64) {
        let command = Args::augment_args(Command::new("simulate").no_binary_name(true));
        let args = Args::from_arg_matches(&command.get_matches_from(flags.split_whitespace()));
        Simulation::new(&args.unwrap(), scenario).run()
    }

    /// A change to the scheduler that moves these also outdates the table in `docs/benchmarks.md`.
    #[test]
    fn some_published_cells_still_hold() {
        let cells = [
            ((24, 2, 1, 10.0), "0.46"),
            ((24, 32, 1, 100.0), "0.05"),
            ((28, 2, 1, 25.0), "3.08"),
            ((28, 32, 1, 100.0), "0.81"),
            ((28, 8, 4, 100.0), "0.65"),
        ];
        let found = cells.map(|((log_size, workers, coordinators, gigabits), _)| {
            format!("{:.2}", seconds("", Scenario { log_size, workers, coordinators, gigabits }).1)
        });
        assert_eq!(found, cells.map(|(_, published)| published));
    }

    #[test]
    fn only_the_first_job_pays_for_placing_every_chunk_on_every_worker() {
        let scenario = Scenario { log_size: 24, workers: 32, coordinators: 1, gigabits: 100.0 };
        // That is a second for the 2^10 chunks.
        let (first, second) = seconds("--first-placement-nanos 30518", scenario);
        assert!((0.95..1.05).contains(&(first - second)), "{first} {second}");
    }

    #[test]
    fn a_slow_worker_delays_only_the_first_job() {
        let scenario = Scenario { log_size: 24, workers: 8, coordinators: 1, gigabits: 10.0 };
        let [(sound, _), (first, second)] =
            ["--worker-cores 1", "--worker-cores 1 --slow-worker 5"]
                .map(|flags| seconds(flags, scenario));
        assert!(first > 4.0 * sound && second < 1.7 * sound, "{sound} {first} {second}");
    }
}
