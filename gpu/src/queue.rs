//! The queue for a card. Tasks get it in the order in which they ask, and a long one gives it up
//! when a much shorter one is waiting.

use parking_lot::{FairMutex, FairMutexGuard, Mutex};

use crate::card::Card;

/// A task yields to one that is this many times shorter than what it has left. Yielding costs it a
/// reduction of its buckets, which is not worth paying for a task of its own size.
const SHORTER: usize = 4;

pub(crate) struct CardQueue {
    card: FairMutex<Card>,
    /// The terms of each task that waits.
    waiting: Mutex<Vec<usize>>,
}

impl CardQueue {
    pub(crate) fn new(card: Card) -> Self {
        Self { card: card.into(), waiting: Mutex::default() }
    }

    /// Waits for the card, to compute this many terms on it.
    pub(crate) fn take(&self, terms: usize) -> FairMutexGuard<'_, Card> {
        self.waiting.lock().push(terms);
        let card = self.card.lock();
        let mut waiting = self.waiting.lock();
        let place = waiting.iter().position(|&other| other == terms).expect("it was pushed");
        waiting.swap_remove(place);
        card
    }

    /// Whether the task that has the card, with this many terms left, should give it up.
    pub(crate) fn should_yield(&self, left: usize) -> bool {
        self.waiting.lock().iter().any(|&terms| SHORTER * terms <= left)
    }
}
