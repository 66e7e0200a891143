//! Waiting for a worker to compile a group's kernels, which can take a GPU a minute.
//!
//! Only a few calls may be in flight on a worker. A task waits here before it becomes one of them,
//! so tasks in other groups go on. A queue of calls for each group would do that too, but a label
//! would then get more of a worker by using more groups.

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

/// For one worker, whether its kernels are ready for each group and check that it was asked about.
#[derive(Default)]
pub(crate) struct Kernels(Mutex<HashMap<(Group, Check), Ready>>);

impl Kernels {
    fn of(&self, group: Group, check: Check) -> Ready {
        let mut kernels = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kernels.entry((group, check)).or_default().clone()
    }
}

impl Member {
    /// Waits until the worker's kernels are ready. Only the first call for each group and check
    /// asks it.
    pub(crate) async fn wait_for_kernels(&self, group: Group, check: Check) -> Result<(), Failure> {
        let ask = || async move {
            let subgroup_checked = check == Check::Subgroup;
            let request = CompileRequest { group: group.to_string(), subgroup_checked };
            match self.client().compile(request).await {
                // A worker of a release without `Compile` compiles during its first task.
                Err(status) if status.code() != Code::Unimplemented => Err(status.into()),
                _ => Ok(()),
            }
        };
        self.kernels.of(group, check).get_or_try_init(ask).await.copied()
    }
}
