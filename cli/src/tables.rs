//! The flags that size and shape tables.

use bucketworks_backend::{Constraints, Copies, Multipliers};
use bytesize::ByteSize;

use crate::machine::{BASE_PERCENT, percent};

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
    /// For a worker with this much memory in all, whose backend has this much room for tables.
    pub(crate) fn memory(&self, memory: u64, room: u64) -> u64 {
        self.table_memory.map_or(percent(memory, BASE_PERCENT).min(room), |size| size.0)
    }

    pub(crate) fn constraints(&self) -> Constraints {
        Constraints { copies: self.table_copies, multipliers: self.table_multipliers }
    }
}
