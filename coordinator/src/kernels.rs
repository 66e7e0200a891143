//! Waiting for a worker to compile a group's kernels, which can take a GPU a minute.
//!
//! A task waits here before it takes one of the few turns at its worker, so tasks in other groups go
//! on. A queue of calls for each group would do that too, but a label would then get more of a worker
//! by using more groups.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use bucketworks_curves::{Check, Group};
use bucketworks_proto::{Failure, worker::v1::CompileRequest};
use tokio::sync::OnceCell;
use tonic::Code;

use crate::member::Member;

/// Set once the worker has said that it is ready.
type Ready = Arc<OnceCell<()>>;

/// The kinds of bases that one worker has been asked about.
#[derive(Default)]
pub(crate) struct Kernels(Mutex<HashMap<(Group, Check), Ready>>);

impl Kernels {
    fn of(&self, group: Group, check: Check) -> Ready {
        let mut kernels = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kernels.entry((group, check)).or_default().clone()
    }
}

impl Member {
    /// Costs one round trip for each kind of bases, in the worker's whole life.
    pub(crate) async fn wait_for_kernels(&self, group: Group, check: Check) -> Result<(), Failure> {
        let ask = || async move {
            let subgroup_checked = check == Check::Subgroup;
            let request = CompileRequest { group: group.to_string(), subgroup_checked };
            match self.client().compile(request).await {
                // A worker from before this call compiles during its first task.
                Err(status) if status.code() != Code::Unimplemented => Err(status.into()),
                _ => Ok(()),
            }
        };
        self.kernels.of(group, check).get_or_try_init(ask).await.copied()
    }
}
