//! Waiting for a GPU's kernels. Compiling can take a minute and cannot be paused, so a task waits for
//! it before it takes any memory or threads, and tasks in other groups go on.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use bucketworks_curves::{Check, Group};
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tokio::task::spawn_blocking;

use crate::Compile;

type Compilation = Shared<BoxFuture<'static, ()>>;

#[derive(Default)]
pub(crate) struct Compilations(Mutex<HashMap<(Group, Check), Compilation>>);

impl Compilations {
    /// Waits for the kernels for this group and check. They are compiled once, even if the task
    /// that started the compilation is cancelled.
    pub(crate) fn wait(
        &self,
        compile: &Compile,
        group: Group,
        check: Check,
    ) -> impl Future + use<> {
        let start = || {
            let compile = compile.clone();
            spawn_blocking(move || compile(group, check)).map(drop).boxed().shared()
        };
        let mut compilations = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        compilations.entry((group, check)).or_insert_with(start).clone()
    }
}
