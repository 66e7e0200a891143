//! How urgent a job is.

use bucketworks_proto::v1;
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

/// Which jobs go first when a cluster has more work than it can do at once. A lower priority is
/// slowed, and never stopped. One above [the token's ceiling](crate::Status::max_priority) is
/// lowered to it. An engine, and a coordinator of a release without priorities, ignore it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, IntoStaticStr, VariantArray,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[non_exhaustive]
pub enum Priority {
    /// Someone is waiting for it.
    High,
    /// The default.
    #[default]
    Normal,
    /// It can take what the others leave.
    Low,
}

impl Priority {
    pub(crate) fn message(self) -> v1::Priority {
        match self {
            Self::High => v1::Priority::High,
            Self::Normal => v1::Priority::Normal,
            Self::Low => v1::Priority::Low,
        }
    }

    pub(crate) fn from_message(priority: v1::Priority) -> Self {
        match priority {
            v1::Priority::High => Self::High,
            v1::Priority::Normal | v1::Priority::Unspecified => Self::Normal,
            v1::Priority::Low => Self::Low,
        }
    }
}
