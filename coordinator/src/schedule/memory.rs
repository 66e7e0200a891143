//! Who gets a coordinator's memory.
//!
//! An *account* declares how much it will need in all, and then asks for that a part at a time, as
//! its data arrives. So a slow client holds only what it has sent. Four rules decide a request:
//!
//! 1. **Ceilings.** Memory cannot be taken back, so some is kept free. Each [`Class`], together
//!    with the less urgent ones, stays under a ceiling, and so does each party if there are several
//!    labels. An account that is larger than a ceiling may still have that much.
//! 2. **No deadlock.** After the grant, there must be an order in which all the unfinished accounts
//!    can get the rest of what they declared. This is the banker's algorithm.
//! 3. **Shares.** Of the requests that may be granted, the first is that of the party which holds
//!    least for its weight, and then the oldest. What its waiting accounts hold does not count, since
//!    they cannot give it back before they get more.
//! 4. **No overtaking.** While a request waits only for room under a ceiling, no later request
//!    under that ceiling gets an account's first bytes. Otherwise small requests would take each
//!    byte that came free, and a large one would never fit. Unfinished accounts go on, as rule 2
//!    counts on that.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{Class, Party, Queue, QueueTicket};

/// A group of accounts whose total has a ceiling.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scope {
    /// This class, and the less urgent ones.
    From(Class),
    Party(Party),
}

/// The scopes that a party belongs to, widest first. Each contains the next.
fn scopes(party: Party) -> impl Iterator<Item = Scope> {
    let classes = Class::ALL.into_iter().filter(move |&class| class <= party.class);
    classes.map(Scope::From).chain([Scope::Party(party)])
}

#[derive(Clone, Copy)]
struct Account {
    party: Party,
    declared: u64,
    held: u64,
    /// Whether there were several labels when the account was opened. It stays fixed, because
    /// lowering the ceiling of an unfinished account could break rule 2.
    several_labels: bool,
}

/// What is held in each scope.
#[derive(Default)]
struct Totals(HashMap<Scope, u64>);

impl Totals {
    fn of(&self, scope: Scope) -> u64 {
        self.0.get(&scope).copied().unwrap_or(0)
    }

    fn add(&mut self, party: Party, bytes: u64) {
        scopes(party).for_each(|scope| *self.0.entry(scope).or_default() += bytes);
    }

    fn subtract(&mut self, party: Party, bytes: u64) {
        scopes(party).for_each(|scope| *self.0.entry(scope).or_default() -= bytes);
    }
}

/// One memory budget. [`Queue::next_due`] grants a request, and returns its account.
pub(crate) struct Memory {
    capacity: u64,
    several_labels: bool,
    accounts: HashMap<QueueTicket, Account>,
    /// The accounts that hold some of what they declared, but not all.
    unfinished: BTreeSet<QueueTicket>,
    totals: Totals,
    /// Oldest first, with the bytes that each asks for.
    requests: Vec<(QueueTicket, u64)>,
}

impl Memory {
    pub(crate) fn new(capacity: u64, several_labels: bool) -> Self {
        let (accounts, unfinished, totals, requests) = Default::default();
        Self { capacity, several_labels, accounts, unfinished, totals, requests }
    }

    /// Says whether there are several labels, for the accounts that are opened from now on.
    pub(crate) fn share(&mut self, several_labels: bool) {
        self.several_labels = several_labels;
    }

    /// Opens an account. One that is larger than the whole budget counts as that.
    pub(crate) fn open(&mut self, ticket: QueueTicket, party: Party, declared: u64) {
        let (declared, several_labels) = (declared.min(self.capacity), self.several_labels);
        self.accounts.insert(ticket, Account { party, declared, held: 0, several_labels });
    }

    /// Asks for more bytes, up to what was declared, and returns how many that is. An account has
    /// one request at a time. A request for zero bytes is not queued, so the caller must not wait
    /// for it.
    pub(crate) fn request(&mut self, ticket: QueueTicket, bytes: u64) -> u64 {
        let Account { declared, held, .. } = self.accounts[&ticket];
        let bytes = bytes.min(declared - held);
        self.requests.extend((bytes > 0).then_some((ticket, bytes)));
        bytes
    }

    fn ceiling(&self, scope: Scope, several_labels: bool) -> u64 {
        match scope {
            Scope::From(Class::High) => self.capacity,
            Scope::From(Class::Normal) => self.capacity / 8 * 7,
            Scope::From(Class::Low) => self.capacity / 4 * 3,
            Scope::From(Class::Upload) => self.capacity / 2,
            Scope::Party(party) if several_labels => {
                self.ceiling(Scope::From(party.class), several_labels) / 4 * 3
            }
            Scope::Party(_) => self.capacity,
        }
    }

    /// The narrowest of an account's scopes that has no room for `bytes` more.
    fn full_scope(&self, totals: &Totals, account: Account, bytes: u64) -> Option<Scope> {
        let limit = |scope| self.ceiling(scope, account.several_labels).max(account.declared);
        let room = |scope| limit(scope).saturating_sub(totals.of(scope));
        scopes(account.party).filter(|&scope| bytes > room(scope)).last()
    }

    /// The positions of the requests, in the order of rule 3.
    fn ranking(&self) -> Vec<usize> {
        let account = |position: usize| self.accounts[&self.requests[position].0];
        let mut positions: Vec<_> = (0..self.requests.len()).collect();
        let mut waiting = HashMap::<Party, u64>::new();
        for Account { party, held, .. } in positions.iter().copied().map(account) {
            *waiting.entry(party).or_default() += held;
        }
        positions.sort_by_cached_key(|&position| {
            let party = account(position).party;
            party.usage(self.totals.of(Scope::Party(party)) - waiting[&party])
        });
        positions
    }

    /// The position of the next request to grant. By rule 4, a request that lacks room closes a
    /// scope to new accounts, but only the narrowest that is full. So a request that must wait for
    /// low jobs in any case does not hold up high ones meanwhile.
    fn first_to_grant(&self) -> Option<usize> {
        let mut closed = HashSet::new();
        for position in self.ranking() {
            let (ticket, bytes) = self.requests[position];
            let account = self.accounts[&ticket];
            if account.held == 0 && scopes(account.party).any(|scope| closed.contains(&scope)) {
                continue;
            }
            match self.full_scope(&self.totals, account, bytes) {
                None if self.is_safe(ticket, bytes) => return Some(position),
                Some(scope) if !closed.contains(&scope) && self.is_safe(ticket, bytes) => {
                    closed.insert(scope);
                }
                _ => {}
            }
        }
        None
    }

    /// Whether every account could finish if this one had `bytes` more. Those that have all they
    /// declared wait for nothing here, so they count as having left.
    fn is_safe(&self, ticket: QueueTicket, bytes: u64) -> bool {
        let mut grown = self.accounts[&ticket];
        grown.held += bytes;
        if grown.held == grown.declared {
            return true;
        }
        let others = self.unfinished.iter().filter(|&&other| other != ticket);
        let mut left: Vec<_> = others.map(|other| self.accounts[other]).chain([grown]).collect();
        left.sort_by_key(|account| account.declared - account.held);
        let mut totals = Totals::default();
        left.iter().for_each(|account| totals.add(account.party, account.held));
        loop {
            let before = left.len();
            left.retain(|&account| {
                let rest = account.declared - account.held;
                let finishes = self.full_scope(&totals, account, rest).is_none();
                if finishes {
                    totals.subtract(account.party, account.held);
                }
                !finishes
            });
            if left.is_empty() || left.len() == before {
                return left.is_empty();
            }
        }
    }
}

impl Queue for Memory {
    fn next_due(&mut self) -> Option<QueueTicket> {
        let position = self.first_to_grant()?;
        let (ticket, bytes) = self.requests.remove(position);
        let account = self.accounts.get_mut(&ticket)?;
        account.held += bytes;
        self.totals.add(account.party, bytes);
        if account.held < account.declared {
            self.unfinished.insert(ticket);
        } else {
            self.unfinished.remove(&ticket);
        }
        Some(ticket)
    }

    fn leave(&mut self, ticket: QueueTicket) {
        if let Some(Account { party, held, .. }) = self.accounts.remove(&ticket) {
            self.totals.subtract(party, held);
        }
        self.unfinished.remove(&ticket);
        self.requests.retain(|&(other, _)| other != ticket);
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;
    use crate::schedule::party::all_due;

    const NORMAL: Party = Party { label: 0, class: Class::Normal };

    /// Asks for one byte on each of these tickets, and returns how many are granted at once.
    fn flood(
        memory: &mut Memory,
        tickets: Range<QueueTicket>,
        label: usize,
        class: Class,
    ) -> usize {
        for ticket in tickets {
            memory.open(ticket, Party { label, class }, 1);
            memory.request(ticket, 1);
        }
        all_due(memory).len()
    }

    #[test]
    fn each_class_finds_memory_that_those_below_it_could_not_take() {
        let mut memory = Memory::new(64, false);
        let floods = Class::ALL.into_iter().rev().zip((0..).step_by(100));
        let granted = floods.map(|(class, first)| flood(&mut memory, first..first + 99, 0, class));
        assert_eq!(granted.collect::<Vec<_>>(), [32, 16, 8, 8]);
    }

    #[test]
    fn a_second_label_starts_at_once_and_ends_with_half() {
        let mut memory = Memory::new(64, true);
        assert_eq!(flood(&mut memory, 0..800, 0, Class::Normal), 42);
        assert_eq!(flood(&mut memory, 1000..1100, 1, Class::Normal), 14);
        for ticket in 0..42 {
            memory.leave(ticket);
            all_due(&mut memory);
        }
        let held = |label| memory.totals.of(Scope::Party(Party { label, ..NORMAL }));
        assert_eq!((held(0), held(1)), (28, 28));
    }

    #[test]
    fn a_low_request_is_not_starved_by_older_high_ones() {
        let mut memory = Memory::new(64, false);
        flood(&mut memory, 0..800, 0, Class::High);
        assert_eq!(flood(&mut memory, 1000..1001, 0, Class::Low), 0);
        memory.leave(0);
        assert_eq!(all_due(&mut memory), [1000]);
    }

    fn ask(memory: &mut Memory, ticket: QueueTicket, party: Party, bytes: u64) -> Vec<QueueTicket> {
        memory.open(ticket, party, bytes);
        memory.request(ticket, bytes);
        all_due(memory)
    }

    #[test]
    fn a_large_request_is_not_starved_by_a_flood_of_small_ones() {
        const LARGE: QueueTicket = 1000;
        let pairs = Class::ALL.into_iter().flat_map(|flood| Class::ALL.map(|large| (flood, large)));
        for ((flood, large), first_part) in pairs.flat_map(|pair| [(pair, 0), (pair, 5)]) {
            let (mut memory, party) = (Memory::new(64, false), |class| Party { label: 0, class });
            memory.open(LARGE, party(large), 15 + first_part);
            memory.request(LARGE, first_part);
            all_due(&mut memory);
            let start = (0..14).flat_map(|ticket| ask(&mut memory, ticket, party(flood), 5));
            let mut holders: Vec<_> = start.collect();
            memory.request(LARGE, 15);
            holders.extend(all_due(&mut memory));
            // The oldest holder leaves, and another request takes its place in the flood.
            for ticket in 14..40 {
                if !holders.contains(&LARGE) {
                    memory.leave(holders.remove(0));
                    holders.extend(ask(&mut memory, ticket, party(flood), 5));
                }
            }
            assert!(holders.contains(&LARGE), "{large:?} behind {flood:?}, holding {first_part}");
        }
    }

    #[test]
    fn a_request_that_waits_for_low_jobs_does_not_hold_up_high_ones() {
        let (mut memory, party) = (Memory::new(64, false), |class| Party { label: 0, class });
        assert_eq!(ask(&mut memory, 0, party(Class::Low), 48), [0]);
        assert_eq!(ask(&mut memory, 1, party(Class::Upload), 20), [0; 0]);
        assert_eq!(ask(&mut memory, 2, party(Class::High), 5), [2]);
    }

    #[test]
    fn declaring_everything_holds_up_only_those_who_need_everything() {
        let mut memory = Memory::new(64, false);
        for (ticket, declared, bytes, granted) in [(0, 64, 1, 1), (1, 40, 40, 1), (2, 64, 1, 0)] {
            memory.open(ticket, NORMAL, declared);
            memory.request(ticket, bytes);
            assert_eq!(all_due(&mut memory).len(), granted, "account {ticket}");
        }
        memory.leave(0);
        assert_eq!(all_due(&mut memory), [2]);
    }

    #[test]
    fn accounts_that_grow_in_any_order_all_finish_within_the_budget() {
        for seed in 0..200 {
            let (mut random, mut memory) = (StdRng::seed_from_u64(seed), Memory::new(64, true));
            let mut runnable: Vec<QueueTicket> = (0..12).collect();
            for &ticket in &runnable {
                let class = Class::ALL[random.random_range(0..4)];
                let party = Party { label: random.random_range(0..2), class };
                memory.open(ticket, party, random.random_range(1..80));
            }
            while !runnable.is_empty() {
                let ticket = runnable.swap_remove(random.random_range(0..runnable.len()));
                if memory.request(ticket, random.random_range(1..9 + seed % 40)) == 0 {
                    memory.leave(ticket);
                }
                runnable.extend(all_due(&mut memory));
                assert!(memory.accounts.values().map(|account| account.held).sum::<u64>() <= 64);
            }
            assert!(memory.accounts.is_empty(), "seed {seed} deadlocks");
        }
    }
}
