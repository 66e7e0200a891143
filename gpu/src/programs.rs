//! The compiled kernels of a card, and the groups whose kernels it cannot run.
//!
//! A group may fail by itself: its stacks may not fit, or the compiler may get it wrong. As long as
//! the card still passes its known-answer test on BN254, only that group is given up.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use bucketworks_backend::Error;
use bucketworks_curves::Group;
use parking_lot::Mutex;

use crate::{
    binaries,
    device::{About, Compiler, Program},
    model::Model,
    probation,
    queue::CardQueue,
    source,
};

/// The kernels that every card loads at its start.
pub(crate) const FIRST_MODEL: Model = Model { group: Group::Bn254G1, edwards: false };

type Verdict = OnceLock<Result<Program, Error>>;

pub(crate) struct Programs {
    about: About,
    compiler: Arc<dyn Compiler>,
    cache: Option<PathBuf>,
    /// Each program, once it has passed its known-answer test.
    verdicts: Mutex<HashMap<Model, Arc<Verdict>>>,
    /// Entry k has the groups that are left after k + 1 have failed. Callers borrow these lists, so
    /// none is ever changed.
    groups_left: Vec<OnceLock<Vec<Group>>>,
}

impl Programs {
    pub(crate) fn new(about: About, compiler: Arc<dyn Compiler>, cache: Option<PathBuf>) -> Self {
        let groups_left = Group::ALL.iter().map(|_| OnceLock::new()).collect();
        Self { about, compiler, cache, verdicts: Mutex::default(), groups_left }
    }

    /// The groups that have not been given up.
    pub(crate) fn groups(&self) -> &[Group] {
        self.groups_left.iter().map_while(OnceLock::get).last().map_or(Group::ALL, Vec::as_slice)
    }

    /// The first call compiles the kernels, without holding the card, and tests them.
    pub(crate) fn get(&self, model: Model, card: &CardQueue) -> Result<Program, Error> {
        let verdict = self.verdicts.lock().entry(model).or_default().clone();
        let prove = || {
            self.prove(model, card).inspect_err(|error| {
                if model != FIRST_MODEL && self.is_sound(card) {
                    tracing::error!(%error, "the card goes on without {}", model.group);
                    self.give_up(model.group);
                }
            })
        };
        verdict.get_or_init(prove).clone()
    }

    fn prove(&self, model: Model, card: &CardQueue) -> Result<Program, Error> {
        let source = source::program(model, self.about.syntax, self.about.processor);
        let load = |binary: &[u8]| card.take(0).device.load(binary);
        let program = binaries::load(&*self.compiler, &source, self.cache.as_deref(), load)?;
        let mut card = card.take(0);
        card.device.reserve_stacks(program)?;
        probation::known_answer(&mut card, model, program).map(|()| program)
    }

    fn is_sound(&self, card: &CardQueue) -> bool {
        let test = |program| probation::known_answer(&mut card.take(0), FIRST_MODEL, program);
        self.get(FIRST_MODEL, card).and_then(test).is_ok()
    }

    fn give_up(&self, group: Group) {
        // Another thread may fill the same entry first, for another group.
        let mut left = Group::ALL;
        for entry in &self.groups_left {
            if left.contains(&group) {
                left = entry.get_or_init(|| left.iter().copied().filter(|&g| g != group).collect());
            }
        }
    }
}
