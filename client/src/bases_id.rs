//! What a cluster calls the bases that were registered with it.

use crate::{Bases, job::BasesSource};

impl Bases {
    /// The set's id, if these bases were registered with a cluster or leased from one. A job that
    /// names the set by its id fails if the cluster has lost it, instead of sending the points again.
    pub fn id(&self) -> Option<&str> {
        match &self.0 {
            BasesSource::Registered(set) => Some(&set.id),
            _ => None,
        }
    }
}
