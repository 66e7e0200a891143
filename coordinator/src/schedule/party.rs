//! Who competes for the fleet ([`Party`]), and the interface of the queues that they wait in
//! ([`Queue`]).

use bucketworks_proto::v1::Priority;

/// How urgent some work is, most urgent first: the three priorities of jobs, and then uploads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Class {
    /// Jobs of high priority.
    High,
    /// Jobs of normal priority.
    Normal,
    /// Jobs of low priority.
    Low,
    /// Uploads, and the loading of bases for `bases prepare`.
    Upload,
}

impl Class {
    /// Every class, most urgent first.
    pub const ALL: [Self; 4] = [Self::High, Self::Normal, Self::Low, Self::Upload];
    /// The classes that a job can have.
    pub(crate) const PRIORITIES: [Self; 3] = [Self::High, Self::Normal, Self::Low];

    /// Parties that all want more places or memory get them in proportion to this.
    pub(super) fn weight(self) -> u64 {
        match self {
            Self::High => 16,
            Self::Normal => 4,
            Self::Low | Self::Upload => 1,
        }
    }
}

impl From<Priority> for Class {
    fn from(priority: Priority) -> Self {
        match priority {
            Priority::High => Self::High,
            Priority::Normal | Priority::Unspecified => Self::Normal,
            Priority::Low => Self::Low,
        }
    }
}

impl From<Class> for Priority {
    fn from(class: Class) -> Self {
        match class {
            Class::High => Self::High,
            Class::Normal => Self::Normal,
            Class::Low => Self::Low,
            Class::Upload => Self::Unspecified,
        }
    }
}

/// All the work of one label (a tenant, named by its token) in one class. Places and memory are
/// shared between parties, so a party gains nothing by running more jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Party {
    /// The label of the caller's token, as a position in the coordinator's list of them.
    pub label: usize,
    /// How urgent it is.
    pub class: Class,
}

impl Party {
    /// `held` divided by the party's weight, scaled so that the division is exact.
    pub(super) fn usage(self, held: u64) -> u128 {
        u128::from(held) * u128::from(Class::High.weight() / self.class.weight())
    }
}

/// Names an entry of a [`Queue`]. The caller chooses it, and uses none twice.
pub type QueueTicket = u64;

/// A state machine that decides who gets a scarce resource. Each implementation has its own method
/// for adding entries.
pub trait Queue {
    /// The next entry whose turn has come. After any change, call this until it returns `None`.
    fn next_due(&mut self) -> Option<QueueTicket>;

    /// An entry gives back what it holds, and stops waiting.
    fn leave(&mut self, ticket: QueueTicket);
}

#[cfg(test)]
pub(super) fn all_due(queue: &mut impl Queue) -> Vec<QueueTicket> {
    std::iter::from_fn(|| queue.next_due()).collect()
}
