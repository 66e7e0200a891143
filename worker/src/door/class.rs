//! The classes and kinds of work on a worker, and the queues that it waits in.

use bucketworks_proto::v1::Priority;
use strum::{IntoStaticStr, VariantArray};

/// Whose work it is, most urgent first: a job's, by its priority, an upload's, or a table's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Class {
    High,
    Normal,
    Low,
    Upload,
    Table,
}

pub(super) const CLASSES: usize = Class::VARIANTS.len();

impl From<Priority> for Class {
    fn from(priority: Priority) -> Self {
        match priority {
            Priority::High => Self::High,
            Priority::Unspecified | Priority::Normal => Self::Normal,
            Priority::Low => Self::Low,
        }
    }
}

/// What the work does.
#[derive(Clone, Copy, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum WorkKind {
    Sum,
    Validate,
    Load,
    Build,
    Trial,
}

/// Each class has a queue for large work and one for small.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct QueueId {
    pub(crate) class: Class,
    pub(crate) small: bool,
}

impl QueueId {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        Class::VARIANTS.iter().flat_map(|&class| [false, true].map(|small| Self { class, small }))
    }

    /// The queue's part of the memory for tasks, as a weight. The queue for small table work gets
    /// none, since all table work takes a ticket for large work.
    pub(super) fn memory_weight(self) -> u64 {
        match (self.class, self.small) {
            (Class::High | Class::Normal | Class::Low, false) => 4,
            (Class::Table, true) => 0,
            _ => 1,
        }
    }
}
