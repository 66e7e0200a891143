//! `bucketworks plan`: the workers, memory, store and link for an MSM, and the table that a worker
//! would build. The times are those of the coordinator's [`Forecast`].

use std::time::Duration;

use anyhow::{Result, bail};
use bucketworks_backend::{Group, Layout, Plan, Planner};
use bucketworks_coordinator::schedule::{Forecast, Hardware};
use bytesize::ByteSize;
use clap::value_parser;

use crate::{
    Output,
    backends::EngineFlags,
    flags,
    machine::{BASE_PERCENT, TASK_PERCENT, memory, percent},
    settings::within,
    tables::TableFlags,
};

mod machine;
mod report;

use machine::{Machine, MachineKind};

const MOST_WORKERS: u16 = 256;
/// The links to choose from, in Gbit/s.
const LINKS: [f64; 4] = [1.0, 10.0, 25.0, 100.0];
/// With no time to meet, a link is fast enough if a job takes at most this many times as long as with
/// the fastest.
const LINK_SLOWDOWN: f64 = 1.25;
/// A worker's memory should hold a pass of this many terms. Longer ones gain only a few percent.
const PASS_TERMS: u64 = 1 << 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  bucketworks plan --log-size 26 --time 2 --machine ifma --threads 64 --memory 128GiB
  bucketworks plan --group bls12-381-g1 --log-size 22 --table-memory 4GiB")]
pub(crate) struct Args {
    /// The group; see `bucketworks groups`
    #[arg(long, default_value = "bn254-g1")]
    group: Group,
    /// The MSM has 2^K points
    #[arg(long, value_name = "K", default_value = "20", value_parser = value_parser!(u32).range(..=32))]
    log_size: u32,
    /// The MSM has this many points
    #[arg(long, value_name = "N", conflicts_with = "log_size", value_parser = value_parser!(u64).range(1..=1 << 32))]
    points: Option<u64>,
    /// Find the fewest workers that hold the bases and do the MSM in this time
    #[arg(long, value_name = "SECONDS", value_parser = flags::seconds)]
    time: Option<Duration>,
    /// There are this many workers
    #[arg(long, value_name = "N", default_value = "1", conflicts_with = "time", value_parser = value_parser!(u16).range(1..=i64::from(MOST_WORKERS)))]
    workers: u16,
    /// There are this many coordinators, each with a link of its own
    #[arg(long, value_name = "N", default_value = "1", value_parser = value_parser!(u64).range(1..))]
    coordinators: u64,
    /// The Gbit/s of each server's link [default: the slowest of 1, 10, 25 and 100 that will do]
    #[arg(long, value_name = "GBITS", value_parser = within(0.001, 10_000.0))]
    link: Option<f64>,
    /// A worker is this machine, which need not be present. A CPU also needs --threads [default: the one that this runs on]
    #[arg(long, ignore_case = true, conflicts_with_all = ["backend", "form"])]
    machine: Option<MachineKind>,
    /// A factor on the speed of a worker
    #[arg(long, value_name = "FACTOR", default_value = "1", value_parser = within(0.001, 1000.0))]
    speed: f64,
    /// The memory of a worker's machine [default: this one's, or with --machine as much as is needed]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// A worker's memory for bases [default: 35% of --memory, and what tables leave of --table-memory]
    #[arg(long, value_name = "SIZE", env = "BUCKETWORKS_BASE_MEMORY")]
    base_memory: Option<ByteSize>,
    #[command(flatten)]
    tables: TableFlags,
    #[command(flatten)]
    engine: EngineFlags,
}

/// An MSM, and the kind of machine that is to compute it.
struct Question {
    args: Args,
    points: u64,
    machine: Machine,
    /// That of a worker's machine, unless it is still to be chosen.
    memory: Option<u64>,
}

/// The tables that one worker could have.
struct Tables {
    memory: u64,
    /// The fastest within that memory, and with any.
    chosen: Plan,
    best: Plan,
}

impl Args {
    pub(crate) fn run(self) -> Result<Output> {
        let machine = match self.machine {
            Some(kind) => Machine::described(kind, self.engine.threads, self.group)?,
            None => Machine::present(&self.engine, self.group)?,
        };
        let present = self.machine.is_none().then(memory).transpose()?;
        let memory = self.memory.map(|size| size.0).or(present);
        let points = self.points.unwrap_or(1 << self.log_size);
        Question { args: self, points, machine, memory }.answer()
    }
}

/// The least number of workers that is enough. A greater one need not be, since a coordinator may then
/// split by windows, which gives every worker all the bases.
fn fewest(enough: impl Fn(u16) -> bool) -> Option<u16> {
    (1..=MOST_WORKERS).find(|&count| enough(count))
}

impl Question {
    fn answer(&self) -> Result<Output> {
        let links = self.args.link.as_ref().map_or(&LINKS[..], std::slice::from_ref);
        let fastest = links[links.len() - 1];
        let (workers, allowed) = match self.args.time.map(|time| time.as_secs_f64()) {
            Some(time) => (self.workers_for(time, fastest)?, time),
            None => {
                let best = self.forecast(self.args.workers, fastest).seconds();
                (self.args.workers, LINK_SLOWDOWN * best)
            }
        };
        let will_do = |&link: &f64| self.forecast(workers, link).seconds() <= allowed;
        let link = links.iter().copied().find(will_do).unwrap_or(fastest);
        Ok(self.report(self.forecast(workers, link), link))
    }

    fn forecast(&self, workers: u16, gigabits: f64) -> Forecast {
        let hardware = Hardware {
            workers: workers.into(),
            speed: self.args.speed * self.machine.speed,
            coordinators: self.args.coordinators,
            link: gigabits * 125e6,
        };
        Forecast::new(self.args.group, self.points, hardware)
    }

    fn workers_for(&self, time: f64, link: f64) -> Result<u16> {
        let enough = |forecast: Forecast| forecast.seconds() <= time && self.fits(&forecast);
        if let Some(workers) = fewest(|workers| enough(self.forecast(workers, link))) {
            return Ok(workers);
        }
        let most = self.forecast(MOST_WORKERS, link);
        if let Some((limit, what)) = self.base_limit().filter(|_| !self.fits(&most)) {
            let (share, limit) = (ByteSize(self.share_bytes(&most)), ByteSize(limit));
            bail!(
                "no fleet holds the bases: a worker's share is at least {share}, and {what} is {limit}"
            );
        }
        let advice = match most.transfer > most.arithmetic {
            true => "; a faster `--link` or more `--coordinators` may help",
            false => "",
        };
        bail!(
            "no fleet takes only {time} s: {} workers take {:.3} s, of which the scalars' transfer at {link} Gbit/s is {:.3} s{advice}",
            most.workers,
            most.seconds(),
            most.transfer
        )
    }

    /// The bases of one worker.
    fn share_bytes(&self, forecast: &Forecast) -> u64 {
        forecast.points * self.machine.base_bytes
    }

    /// `--table-memory`, on a machine with this much memory.
    fn table_memory(&self, memory: u64) -> u64 {
        let room = self.machine.card_room.map_or(u64::MAX, |room| room / 2);
        self.args.tables.memory(memory, room)
    }

    /// What bases and tables may take together by default.
    fn shared_memory(&self, memory: u64) -> u64 {
        percent(memory, BASE_PERCENT).saturating_add(self.table_memory(memory))
    }

    /// The most bases that a worker keeps where it computes on them, and what sets that limit.
    fn base_limit(&self) -> Option<(u64, &'static str)> {
        let default = self.memory.map(|memory| self.shared_memory(memory));
        let host = self.args.base_memory.map(|size| size.0).or(default);
        let limits = [(host, "`--base-memory`"), (self.machine.card_room, "the room on its GPU")];
        limits.into_iter().filter_map(|(limit, what)| Some((limit?, what))).min()
    }

    fn fits(&self, forecast: &Forecast) -> bool {
        self.base_limit().is_none_or(|(limit, _)| self.share_bytes(forecast) <= limit)
    }

    /// The memory of a machine whose default budgets hold a worker's bases, any table memory that was
    /// asked for, and its tasks.
    fn memory_needed(&self, forecast: &Forecast) -> u64 {
        let tables = self.args.tables.table_memory.map_or(0, |size| size.0);
        let kept = self.share_bytes(forecast).saturating_add(tables);
        let (threads, terms) = (self.machine.threads, forecast.points.min(PASS_TERMS));
        let tasks = bucketworks_worker::task_memory(self.args.group, threads, terms);
        let hundredth = kept.div_ceil(2 * BASE_PERCENT).max(tasks.div_ceil(TASK_PERCENT));
        hundredth.saturating_mul(100).max(ByteSize::gib(1).0)
    }

    /// Unless a flag divides the memory, the table gets only what the bases have not borrowed.
    fn tables(&self, forecast: &Forecast) -> Tables {
        let Some(backend) = &self.machine.backend else {
            let none = Plan { layout: Layout::NONE, bytes: 0, gain: 1.0 };
            return Tables { memory: 0, chosen: none, best: none };
        };
        let machine_memory = self.memory.unwrap_or_else(|| self.memory_needed(forecast));
        let (bases, mut memory) = (self.share_bytes(forecast), self.table_memory(machine_memory));
        if self.args.base_memory.is_none() && self.args.tables.table_memory.is_none() {
            memory = memory.min(self.shared_memory(machine_memory).saturating_sub(bases));
        }
        let constraints = self.args.tables.constraints();
        let planner =
            Planner::new(&**backend, self.args.group, (forecast.points, bases), constraints);
        Tables { memory, chosen: planner.within(memory), best: planner.within(u64::MAX) }
    }
}
