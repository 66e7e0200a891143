//! Which jobs and uploads a coordinator takes, when it has only so many places for them.
//!
//! Anyone may take a free place, so one party alone can use them all. When none is free, a newcomer
//! whose party has less than its share *displaces* the youngest job of the party that has most. That
//! job has had the least work done for it, and its client is told to try again.
//!
//! A party's oldest job is never displaced, and a party with no job may displace even a more urgent
//! one. So every party makes progress, as long as there are more places than parties.

use std::collections::HashMap;

use super::{Party, Queue, QueueTicket};

/// The jobs and uploads in progress. [`Queue::next_due`] returns those that have been displaced.
pub(crate) struct Places {
    capacity: usize,
    /// Oldest first.
    taken: Vec<(QueueTicket, Party)>,
    displaced: Vec<QueueTicket>,
}

impl Places {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity, taken: Vec::new(), displaced: Vec::new() }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.taken.len() >= self.capacity
    }

    /// What [`Self::enter`] would return now.
    pub(crate) fn would_admit(&self, party: Party) -> bool {
        !self.is_full() || self.to_displace(party).is_some()
    }

    /// Whether the newcomer gets a place.
    pub(crate) fn enter(&mut self, ticket: QueueTicket, party: Party) -> bool {
        if self.is_full() {
            let Some(position) = self.to_displace(party) else { return false };
            self.displaced.push(self.taken.remove(position).0);
        }
        self.taken.push((ticket, party));
        true
    }

    fn to_displace(&self, newcomer: Party) -> Option<usize> {
        let mut counts = HashMap::<Party, u64>::new();
        self.taken.iter().for_each(|&(_, party)| *counts.entry(party).or_default() += 1);
        let own = counts.get(&newcomer).copied().unwrap_or(0);
        let yields = |party: Party, count: u64| {
            let richer =
                party.class >= newcomer.class && party.usage(count) > newcomer.usage(own + 1);
            count > 1 && (own == 0 || richer)
        };
        let jobs = self.taken.iter().map(|&(_, party)| (party, counts[&party])).enumerate();
        let jobs = jobs.filter(|&(_, (party, count))| yields(party, count));
        let chosen = jobs.max_by_key(|&(position, (party, count))| (party.usage(count), position));
        chosen.map(|(position, _)| position)
    }
}

impl Queue for Places {
    fn next_due(&mut self) -> Option<QueueTicket> {
        self.displaced.pop()
    }

    fn leave(&mut self, ticket: QueueTicket) {
        self.taken.retain(|&(other, _)| other != ticket);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::{Class, party::all_due};

    /// How many of `count` jobs get a place.
    fn offer(
        places: &mut Places,
        first: QueueTicket,
        count: u64,
        label: usize,
        class: Class,
    ) -> usize {
        (first..first + count)
            .filter(|&ticket| places.enter(ticket, Party { label, class }))
            .count()
    }

    #[test]
    fn one_label_may_fill_the_places_until_another_wants_its_half() {
        let mut places = Places::new(8);
        assert_eq!(offer(&mut places, 0, 64, 0, Class::Normal), 8);
        assert_eq!(all_due(&mut places), [0; 0]);
        assert_eq!(offer(&mut places, 100, 64, 1, Class::Normal), 4);
        assert_eq!(all_due(&mut places), [4, 5, 6, 7], "the youngest go");
        assert_eq!(offer(&mut places, 200, 64, 0, Class::Normal), 0);
        places.leave(100);
        assert_eq!(offer(&mut places, 300, 64, 0, Class::Normal), 1);
    }

    #[test]
    fn urgent_jobs_displace_all_but_the_oldest_of_the_others() {
        let mut places = Places::new(8);
        offer(&mut places, 0, 4, 0, Class::Low);
        offer(&mut places, 10, 4, 0, Class::Upload);
        assert_eq!(offer(&mut places, 100, 64, 0, Class::High), 6);
        assert!(!all_due(&mut places).iter().any(|ticket| [0, 10].contains(ticket)));
    }

    #[test]
    fn a_low_job_gets_one_place_among_any_number_of_high_ones() {
        let mut places = Places::new(256);
        offer(&mut places, 0, 256, 0, Class::High);
        assert_eq!(offer(&mut places, 1000, 64, 1, Class::Low), 1);
        assert_eq!(offer(&mut places, 2000, 64, 0, Class::High), 0);
    }
}
