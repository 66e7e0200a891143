//! What a client believes about its coordinators, and the choice of one for a call. It does no I/O.

use std::{collections::BTreeMap, net::SocketAddr};

/// The connections that a client may open to one coordinator.
pub(super) const CONNECTIONS: usize = 16;
/// The most causes that an error lists.
const MOST_CAUSES: usize = 4;

/// One address of one URL. Coordinators are preferred in the order of their ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CoordinatorId {
    /// The position of its URL.
    pub(super) url: usize,
    /// Random, so that the clients of one name do not all prefer the same address.
    pub(super) rank: u64,
    pub(super) address: SocketAddr,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Health {
    /// It has not been checked since it was found, or since it last failed.
    Unknown,
    Alive,
    /// A proxy answers there, and says that it cannot reach a coordinator.
    ProxyOnly,
    Dead,
}

/// The known coordinators, each with its health and its connections of type `C`.
pub(super) struct Roster<C> {
    coordinators: BTreeMap<CoordinatorId, (Health, [C; CONNECTIONS])>,
    /// For each URL, whether a lookup is awaited.
    looking_up: Vec<bool>,
    /// The coordinator that last failed a call of turn 0 (see [`Self::route`]). The order of
    /// preference now starts after it.
    passed_over: Option<CoordinatorId>,
    /// Why lookups and checks have failed, without repeats.
    causes: Vec<String>,
}

impl<C: Clone> Roster<C> {
    pub(super) fn new(urls: usize) -> Self {
        let looking_up = vec![true; urls];
        Self { coordinators: BTreeMap::new(), looking_up, passed_over: None, causes: Vec::new() }
    }

    /// Replaces a URL's coordinators with these. Those that are new get connections from `add`.
    pub(super) fn found(
        &mut self,
        url: usize,
        ids: &[CoordinatorId],
        mut add: impl FnMut(CoordinatorId) -> [C; CONNECTIONS],
    ) {
        self.looking_up[url] = false;
        self.coordinators.retain(|id, _| id.url != url || ids.contains(id));
        for &id in ids {
            self.coordinators.entry(id).or_insert_with(|| (Health::Unknown, add(id)));
        }
    }

    /// Notes a failed lookup. The URL keeps the coordinators that it had.
    pub(super) fn lookup_failed(&mut self, url: usize, cause: String) {
        self.looking_up[url] = false;
        self.add_cause(cause);
    }

    pub(super) fn checked(&mut self, id: CoordinatorId, outcome: Result<Health, String>) {
        self.set_health(id, *outcome.as_ref().unwrap_or(&Health::Dead));
        outcome.err().into_iter().for_each(|cause| self.add_cause(cause));
    }

    pub(super) fn set_health(&mut self, id: CoordinatorId, health: Health) {
        self.coordinators.entry(id).and_modify(|coordinator| coordinator.0 = health);
    }

    fn add_cause(&mut self, cause: String) {
        if self.causes.len() < MOST_CAUSES && !self.causes.contains(&cause) {
            self.causes.push(cause);
        }
    }

    pub(super) fn causes(&self) -> &[String] {
        &self.causes
    }

    /// Every lookup, and the check of every dead address, is awaited once more.
    pub(super) fn forget_failures(&mut self) {
        self.looking_up.fill(true);
        let dead = self.coordinators.values_mut().filter(|(health, _)| *health == Health::Dead);
        dead.for_each(|(health, _)| *health = Health::Unknown);
    }

    pub(super) fn pass_over(&mut self, id: CoordinatorId) {
        self.passed_over = Some(id);
    }

    fn with_health(&self, wanted: Health) -> impl Iterator<Item = CoordinatorId> {
        self.coordinators
            .iter()
            .filter(move |(_, (health, _))| *health == wanted)
            .map(|(&id, _)| id)
    }

    pub(super) fn has_answer(&self) -> bool {
        self.with_health(Health::Alive).chain(self.with_health(Health::ProxyOnly)).next().is_some()
    }

    /// Whether no lookup and no check is awaited.
    pub(super) fn is_settled(&self) -> bool {
        !self.looking_up.contains(&true) && self.with_health(Health::Unknown).next().is_none()
    }

    /// A name with addresses of both families, such as `localhost`, has each coordinator twice. So
    /// its IPv6 addresses count only while none of IPv4 is alive.
    pub(super) fn alive(&self) -> Vec<CoordinatorId> {
        let mut alive: Vec<_> = self.with_health(Health::Alive).collect();
        let mut has_ipv4 = vec![false; self.looking_up.len()];
        alive.iter().for_each(|id| has_ipv4[id.url] |= id.address.is_ipv4());
        alive.retain(|id| id.address.is_ipv4() || !has_ipv4[id.url]);
        alive
    }

    /// Chooses a coordinator and a connection for a call. Concurrent calls are numbered by `turn`:
    /// of n live coordinators, turn t goes to number `t % n`, on its connection `t / n`. A call
    /// that has `failed` on one goes to the next instead. While none is alive, the choice is among
    /// those that are not known to be dead, or else among all.
    ///
    /// There must be a coordinator. Once there is one, no lookup leaves the roster empty.
    pub(super) fn route(&self, turn: usize, failed: Option<CoordinatorId>) -> (CoordinatorId, C) {
        let mut ids = self.alive();
        if ids.is_empty() {
            let hopeful =
                self.coordinators.iter().filter(|(_, (health, _))| *health != Health::Dead);
            ids.extend(hopeful.map(|(id, _)| id));
        }
        if ids.is_empty() {
            ids.extend(self.coordinators.keys());
        }
        let after = |last: Option<CoordinatorId>| ids.partition_point(|&id| Some(id) <= last);
        let position =
            if failed.is_some() { after(failed) } else { after(self.passed_over) + turn };
        let id = ids[position % ids.len()];
        (id, self.coordinators[&id].1[turn / ids.len() % CONNECTIONS].clone())
    }
}

#[cfg(test)]
mod tests {
    use super::{Health::*, *};

    /// A connection is its coordinator's port and its own number.
    type TestRoster = Roster<(u16, usize)>;

    fn id(url: usize, address: &str) -> CoordinatorId {
        CoordinatorId { url, rank: 0, address: address.parse().unwrap() }
    }

    /// A URL for each health, with ports from 0 on.
    fn roster<const N: usize>(healths: [Health; N]) -> (TestRoster, [CoordinatorId; N]) {
        let ids = std::array::from_fn(|url| id(url, &format!("127.0.0.1:{url}")));
        let mut roster = Roster::new(N);
        for (id, health) in ids.into_iter().zip(healths) {
            list(&mut roster, &[id]);
            roster.set_health(id, health);
        }
        (roster, ids)
    }

    fn list(roster: &mut TestRoster, ids: &[CoordinatorId]) {
        roster.found(ids[0].url, ids, |id| std::array::from_fn(|at| (id.address.port(), at)));
    }

    #[test]
    fn turns_go_round_the_live_coordinators_and_then_to_new_connections() {
        let (roster, _) = roster([Dead, Alive, Unknown, ProxyOnly, Alive]);
        let routes = [0, 1, 2, 3, 31, 32].map(|turn| roster.route(turn, None).1);
        assert_eq!(routes, [(1, 0), (4, 0), (1, 1), (4, 1), (4, 15), (1, 0)]);
    }

    #[test]
    fn calls_that_fail_together_move_on_by_one_coordinator() {
        let (mut roster, ids) = roster([Alive, Alive, Alive]);
        (0..2).for_each(|_| roster.pass_over(ids[0]));
        assert_eq!([0, 1, 2].map(|turn| roster.route(turn, None).0), [ids[1], ids[2], ids[0]]);
        assert_eq!(ids.map(|failed| roster.route(0, Some(failed)).0), [ids[1], ids[2], ids[0]]);
    }

    #[test]
    fn the_dead_are_tried_last() {
        let (mut roster, ids) = roster([Dead, Unknown]);
        assert_eq!(ids.map(|failed| roster.route(0, Some(failed)).0), [ids[1]; 2]);
        roster.set_health(ids[1], Dead);
        assert_eq!(ids.map(|failed| roster.route(0, Some(failed)).0), [ids[1], ids[0]]);
    }

    #[test]
    fn a_name_counts_the_addresses_of_one_family() {
        let (mut roster, ids) = (Roster::new(1), [id(0, "127.0.0.1:1"), id(0, "[::1]:1")]);
        list(&mut roster, &ids);
        ids.into_iter().for_each(|id| roster.set_health(id, Alive));
        assert_eq!(roster.alive(), [ids[0]]);
        roster.set_health(ids[0], Dead);
        assert_eq!(roster.alive(), [ids[1]]);
    }
}
