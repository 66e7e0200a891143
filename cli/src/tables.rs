//! The flags that size and shape tables, and `bucketworks plan`.

use std::num::NonZeroUsize;

use anyhow::Result;
use bucketworks_backend::{Check, Constraints, Copies, Group, Layout, Multipliers, Planner};
use bytesize::ByteSize;
use serde_json::json;

use crate::{
    Output,
    backends::{EngineFlags, WorkerBackends},
    machine,
};

#[derive(clap::Args)]
pub(crate) struct TableFlags {
    /// The most memory for precomputed tables, per worker; 0 turns them off. Unless --base-memory is given, bases may use what tables leave [default: 35% of the machine's or the container's, shared among the workers, and at most half of a GPU's]
    #[arg(long, value_name = "SIZE", env = "BUCKETWORKS_TABLE_MEMORY")]
    pub(crate) table_memory: Option<ByteSize>,
    /// Force the shifted copies of the bases in a table: a number, or `all` for one per window. A forced table is built after three uses, whatever it gains
    #[arg(long, value_name = "N", env = "BUCKETWORKS_TABLE_COPIES")]
    table_copies: Option<Copies>,
    /// Force the multiples of each copy: `1`, or Luo's `1,2,3`, `1,2` or `1,3`
    #[arg(long, value_name = "SET", env = "BUCKETWORKS_TABLE_MULTIPLIERS")]
    table_multipliers: Option<Multipliers>,
}

impl TableFlags {
    /// The memory of one of `workers` in this process, whose backend has this much room.
    pub(crate) fn memory(&self, workers: NonZeroUsize, room: u64) -> u64 {
        self.table_memory.map_or_else(|| machine::default_budget(workers).min(room), |size| size.0)
    }

    pub(crate) fn constraints(&self) -> Constraints {
        Constraints { copies: self.table_copies, multipliers: self.table_multipliers }
    }
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  bucketworks plan --group bls12-381-g1 --log-size 22 --table-memory 4GiB"
)]
pub(crate) struct Args {
    /// The group; see `bucketworks groups`
    #[arg(long, default_value = "bn254-g1")]
    group: Group,
    /// The worker holds 2^K bases
    #[arg(long, value_name = "K", default_value = "20", value_parser = clap::value_parser!(u32).range(..=32))]
    log_size: u32,
    #[command(flatten)]
    tables: TableFlags,
    #[command(flatten)]
    engine: EngineFlags,
}

impl Args {
    pub(crate) fn run(self) -> Result<Output> {
        let (group, count) = (self.group, 1u64 << self.log_size);
        let WorkerBackends { large: backend, table_room, .. } =
            self.engine.worker(NonZeroUsize::MIN)?;
        let bases = count * backend.load(group, &group.generator(), Check::Subgroup)?.bytes as u64;
        let planner = Planner::new(&*backend, group, (count, bases), self.tables.constraints());
        let memory = self.tables.memory(NonZeroUsize::MIN, table_room);
        let (plan, most) = (planner.within(memory), planner.within(u64::MAX));

        let mut text = format!(
            "bases   2^{} of {group}, {} on {} with {} threads\nlayout  {}\nmemory  {} of {}\ngain    {:.2}x expected, on uniform scalars",
            self.log_size,
            ByteSize(bases),
            backend.name(),
            backend.threads(),
            plan.layout,
            ByteSize(plan.bytes),
            ByteSize(memory),
            plan.gain
        );
        if most.layout != plan.layout {
            text += &format!("\nbest    {:.2}x with {}", most.gain, ByteSize(most.bytes));
        }
        if plan.layout != Layout::NONE {
            text += match self.tables.constraints() == Constraints::default() {
                true => {
                    "\nbuilt   on `bases prepare`, or once its measured gain has repaid the build"
                }
                false => {
                    "\nbuilt   on `bases prepare`, or after three uses, since the method is forced"
                }
            };
        }
        let json = json!({ "layout": plan.layout.to_string(), "base_bytes": bases, "table_bytes": plan.bytes, "gain": plan.gain });
        Ok(Output { text, json })
    }
}
