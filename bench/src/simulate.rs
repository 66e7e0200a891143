//! Large clusters, simulated: the coordinator's real scheduler, on modelled workers and links.
//!
//! The client gives each coordinator an equal range of the job, over a link of its own. Every link
//! is full duplex and sends one task at a time. A worker runs one task at a time, at the engine's
//! modelled additions on all its cores. Tasks never fail, and scalars are uniform.

use std::{cmp::Reverse, collections::BinaryHeap, path::PathBuf};

use anyhow::Result;
use bucketworks_backend::{Layout, uniform_cost};
use bucketworks_coordinator::schedule::{self, Cost, Feed, Pressure, Target, Worker};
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
    /// Where the plot goes
    #[arg(long, default_value = "docs/scaling.svg")]
    plot: PathBuf,
}

#[derive(Clone, Copy)]
struct Setup {
    log_size: u32,
    workers: usize,
    cores: usize,
    coordinators: usize,
    gigabits: f64,
}

struct Share {
    coordinator: usize,
    share: schedule::Share,
    /// The spans that are in, and how many of those are in a task.
    arrived: usize,
    sent: usize,
    feed: Feed,
}

/// In the order in which they are handled at one instant.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// A share's task, with so many points, has its sum back.
    Finished(usize, u64),
    /// It has reached its worker.
    Delivered(usize, u64),
    /// A piece has reached a coordinator.
    Piece(usize),
}

/// What a coordinator has read, of which `held` scalars are in memory, and when its link is free.
#[derive(Default, Clone)]
struct Front {
    read: u64,
    held: f64,
    blocked: bool,
    sending: f64,
}

struct Simulation<'a> {
    args: &'a Args,
    setup: Setup,
    shares: Vec<Share>,
    fronts: Vec<Front>,
    /// When each worker is free.
    workers: Vec<f64>,
    /// Times are positive, so their bits sort as they do.
    events: BinaryHeap<Reverse<(u64, Event)>>,
}

impl Args {
    fn compute(&self, points: u64, bits: usize, cores: usize) -> f64 {
        let additions =
            f64::from(uniform_cost(BN254, points, 72, cores, Layout::NONE)) * bits as f64 / 254.0;
        additions * self.addition_nanos * 1e-9 / cores as f64
    }

    /// The bytes a second through one coordinator.
    fn rate(&self, setup: Setup) -> f64 {
        (setup.gigabits * 125e6).min(self.relay_megabytes * 1e6)
    }

    /// Each worker doing its share in one run, and the scalars crossing the coordinators once.
    fn floors(&self, setup: Setup) -> (f64, f64) {
        let points = 1u64 << setup.log_size;
        let transfer = points as f64 * SCALAR_BYTES / self.rate(setup) / setup.coordinators as f64;
        (self.compute(points / setup.workers as u64, 254, setup.cores), transfer)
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
                let setups = FLEETS.map(|workers| Setup {
                    log_size,
                    workers,
                    cores,
                    coordinators,
                    gigabits,
                });
                // A faster link changes nothing once the coordinator itself is the limit.
                if std::mem::replace(&mut last, self.rate(setups[0])) == last {
                    continue;
                }
                let links = if last < gigabits * 125e6 { " to 100" } else { "" };
                print!("| 2^{log_size} | {cores} | {coordinators} | {gigabits}{links} |");
                let seconds = setups.map(|setup| {
                    let (seconds, (compute, transfer)) =
                        (Simulation::new(self, setup).run(), self.floors(setup));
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
    fn new(args: &'a Args, setup: Setup) -> Self {
        let length = (1u64 << setup.log_size) / setup.coordinators as u64;
        let chunks: Vec<_> = (0..(1u64 << setup.log_size) / CHUNK_POINTS as u64)
            .map(|index| Digest::of(&index.to_le_bytes()))
            .collect();
        let names: Vec<_> = (0..setup.workers).map(|index| format!("worker-{index}")).collect();
        let speed = 1e7 * setup.cores as f64;
        let workers: Vec<_> =
            names.iter().map(|name| Worker { name, speed, backlog: 0.0 }).collect();
        let shares = (0..setup.coordinators).flat_map(|coordinator| {
            let range = coordinator as u64 * length..(coordinator as u64 + 1) * length;
            let shares = schedule::shares(
                &Target { group: BN254, chunks: &chunks, range },
                Split::Unspecified,
                &workers,
            );
            shares.into_iter().map(move |share| {
                let points: u64 = share.spans.iter().map(|span| span.end - span.start).sum();
                let seconds = Cost(BN254).task(points as f64, share.bits.len() as f64) / speed;
                let feed = Feed::new(points, BUDGET / 2 * points / length, seconds);
                Share { coordinator, share, arrived: 0, sent: 0, feed }
            })
        });
        let (fronts, workers) =
            (vec![Front::default(); setup.coordinators], vec![0.0; setup.workers]);
        Self { args, setup, shares: shares.collect(), fronts, workers, events: BinaryHeap::new() }
    }

    /// The time of the last sum.
    fn run(mut self) -> f64 {
        let mut now = 0.0;
        (0..self.setup.coordinators).for_each(|coordinator| self.read(now, coordinator));
        while let Some(Reverse((time, event))) = self.events.pop() {
            now = f64::from_bits(time);
            match event {
                Event::Piece(coordinator) => self.arrive(now, coordinator),
                Event::Delivered(index, points) => {
                    let schedule::Share { worker, bits, .. } = &self.shares[index].share;
                    let free = &mut self.workers[*worker];
                    *free = free.max(now) + self.args.compute(points, bits.len(), self.setup.cores);
                    let end = *free + self.args.task_millis / 1e3;
                    self.at(end, Event::Finished(index, points));
                }
                Event::Finished(index, points) => {
                    let Share { coordinator, ref share, ref mut feed, .. } = self.shares[index];
                    feed.finished();
                    self.fronts[coordinator].held -=
                        points as f64 * share.bits.len() as f64 / 254.0;
                    if self.fronts[coordinator].blocked {
                        self.read(now, coordinator);
                    }
                }
            }
        }
        assert!(
            self.shares.iter().all(|share| share.sent == share.share.spans.len()),
            "the job is stuck"
        );
        now
    }

    fn at(&mut self, time: f64, event: Event) {
        self.events.push(Reverse((time.to_bits(), event)));
    }

    fn length(&self) -> u64 {
        (1 << self.setup.log_size) / self.setup.coordinators as u64
    }

    /// Starts on the next piece, if there is one and the budget has room.
    fn read(&mut self, now: f64, coordinator: usize) {
        let (piece, length) = (piece_items(32) as f64, self.length());
        let front = &mut self.fronts[coordinator];
        front.blocked = front.read < length && front.held + piece > BUDGET as f64;
        if front.blocked {
            self.offer(now, coordinator, Pressure::Stopped);
        } else if front.read < length {
            self.at(
                now + piece * SCALAR_BYTES / self.args.rate(self.setup),
                Event::Piece(coordinator),
            );
        }
    }

    fn arrive(&mut self, now: f64, coordinator: usize) {
        let (piece, length) = (piece_items(32) as u64, self.length());
        let front = &mut self.fronts[coordinator];
        (front.read, front.held) = (front.read + piece, front.held + piece as f64);
        let (known, wait) = (
            coordinator as u64 * length + front.read,
            now / front.read as f64 * (length - front.read) as f64,
        );
        for Share { share, arrived, feed, .. } in
            self.shares.iter_mut().filter(|share| share.coordinator == coordinator)
        {
            while let Some(span) = share.spans.get(*arrived).filter(|span| span.end <= known) {
                feed.arrived(span.end - span.start);
                *arrived += 1;
            }
        }
        self.offer(now, coordinator, Pressure::Arriving(wait));
        self.read(now, coordinator);
    }

    fn offer(&mut self, now: f64, coordinator: usize, pressure: Pressure) {
        for index in 0..self.shares.len() {
            let share = &mut self.shares[index];
            let Some(points) =
                (share.coordinator == coordinator).then(|| share.feed.take(pressure)).flatten()
            else {
                continue;
            };
            share.sent = share.arrived;
            let (bytes, sending) = (
                8 * points * share.share.bits.len().div_ceil(64) as u64,
                &mut self.fronts[coordinator].sending,
            );
            *sending = sending.max(now) + bytes as f64 / self.args.rate(self.setup);
            let delivered = *sending;
            self.at(delivered, Event::Delivered(index, points));
        }
    }
}
