//! Concurrent changes to the catalog, with their calls to the store in seeded orders.
//!
//! Each change runs on a thread of its own, as if on its own coordinator, and stops after every call
//! to the store until it is told to go on. Between calls the test checks the catalog's invariant.

use std::{
    iter::repeat_with,
    net::TcpListener,
    panic::resume_unwind,
    process::{Child, Command, Stdio},
    sync::{Mutex, mpsc},
    thread::{self, JoinHandle},
    time::{Duration, Instant, SystemTime},
};

use bucketworks_curves::{CHUNK_POINTS, Check, Digest, Group};
use bucketworks_proto::{Failure, Reason};
use bucketworks_store::Store;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::runtime::Runtime;

use super::{Catalog, FOLDERS, Name, starts};
use crate::manifest::Manifest;

/// One of several sets of two chunks. The catalog does not look into a chunk.
pub(super) fn set(tag: u8) -> Manifest {
    Manifest::new(
        Group::Pallas,
        CHUNK_POINTS as u64 + 1,
        Check::Subgroup,
        vec![Digest([tag; 32]); 2],
    )
}

pub(super) async fn add(
    catalog: &Catalog,
    set: Manifest,
    name: &str,
    replace: bool,
) -> Result<Manifest, Failure> {
    upload(catalog, set, &[0, 1], Ok(()), Some(name), replace).await
}

/// Sends every chunk, and then ends as `received` says.
pub(super) async fn lease(
    catalog: &Catalog,
    set: Manifest,
    received: Result<(), Failure>,
) -> Result<Manifest, Failure> {
    upload(catalog, Manifest { leased: true, ..set }, &[0, 1], received, None, false).await
}

/// Stores these sets without names, and then makes a proving key of them, as the SDK does.
pub(super) async fn key(
    catalog: &Catalog,
    name: &str,
    tags: &[u8],
    replace: bool,
) -> Result<(), Failure> {
    for &tag in tags {
        upload(catalog, set(tag), &[0, 1], Ok(()), None, false).await?;
    }
    catalog.name_stored(&key_name(name, tags), replace).await
}

/// Each section is called by the tag of its set.
fn key_name(name: &str, tags: &[u8]) -> Name {
    let sections = tags.iter().map(|&tag| (tag.to_string(), set(tag).id.to_string()));
    Name::of_key(name, sections.collect()).unwrap()
}

/// An upload that sends these chunks, and whose stream then ends as `received` says.
async fn upload(
    catalog: &Catalog,
    set: Manifest,
    chunks: &[u32],
    received: Result<(), Failure>,
    name: Option<&str>,
    replace: bool,
) -> Result<Manifest, Failure> {
    let mut draft = catalog.draft(catalog.with_known_check(set).await?).await?;
    for &index in chunks {
        draft.put_chunk(index as usize, "points".into()).await?;
    }
    draft.finish(received, name, replace).await
}

/// A change to set 0, unless it says otherwise.
#[derive(Clone, Copy, Debug)]
enum CatalogChange {
    /// Sends every chunk, so nothing may make it fail.
    Add(&'static str, Check),
    /// Sends only the chunks that were missing when it asked, as the SDK does.
    AddMissing(&'static str),
    /// Moves a name to set 1.
    Replace(&'static str),
    /// Sends a chunk, and then ends for this reason.
    FailedUpload(Reason),
    Remove(&'static str),
    RemoveById,
    /// A sweep that finds every chunk old enough.
    Sweep,
    /// Stores the set for good, without a name.
    Keep,
    /// Leases this set, sending every chunk. There is room for one lease.
    Lease(u8),
    /// A leased upload whose points are refused.
    FailedLease,
    /// Notes that a job has used the set.
    Use,
    /// A collection that finds expired every lease that has not been renewed during the race.
    Collect,
    /// Makes a proving key of the sets 0 and 1, which are stored. The name may move.
    NameKey(&'static str),
    /// Stores set 1 for good, without a name.
    KeepSecond,
    /// Prunes the orphans, or with `true` all sets without a name.
    Prune(bool),
    Unindex,
    Reindex,
}

use CatalogChange::*;

const OLD: CatalogChange = Add("old", Check::Subgroup);
const NEW: CatalogChange = Add("new", Check::Subgroup);
const KEY: CatalogChange = NameKey("key");
const BAD: CatalogChange = FailedUpload(Reason::PointOffCurve);

/// More calls than any change makes if it does not have to wait.
const WHOLE_CHANGE: usize = 72;
/// Room for one set, and not for two.
const LEASE_LIMIT: u64 = 3 << 19;

/// The changes that come first, one after another, and those that then race.
type Race = (&'static [CatalogChange], &'static [CatalogChange]);

const RACES: [Race; 19] = [
    (&[OLD], &[AddMissing("new"), Remove("old")]),
    (&[OLD], &[NEW, Remove("old"), Add("other", Check::Curve)]),
    (&[OLD, NEW], &[Remove("old"), Remove("new")]),
    (&[OLD], &[Replace("old"), RemoveById]),
    (&[], &[BAD, NEW]),
    (&[], &[BAD, BAD]),
    (&[], &[NEW, Add("other", Check::Curve)]),
    (&[FailedUpload(Reason::Stalled)], &[Sweep, AddMissing("new")]),
    (&[Lease(0)], &[Collect, NEW]),
    (&[Lease(0)], &[Collect, Keep, Use]),
    (&[Lease(0)], &[Collect, AddMissing("new")]),
    (&[Lease(0)], &[Collect, Lease(0)]),
    (&[Lease(0)], &[Collect, Use, Collect]),
    (&[Lease(0)], &[Use, RemoveById]),
    (&[Lease(0)], &[Collect, Lease(1)]),
    (&[], &[Lease(0), Keep, Collect]),
    (&[], &[Lease(0), Lease(1)]),
    (&[], &[Lease(0), FailedLease]),
    (&[OLD], &[Lease(0), Remove("old")]),
];

/// These are longer, so they get fewer seeds.
const UPKEEP_RACES: [Race; 9] = [
    (&[OLD, KeepSecond], &[KEY, Remove("old")]),
    (&[Keep, KeepSecond], &[KEY, Prune(true)]),
    (&[Lease(0), KeepSecond], &[KEY, Collect]),
    (&[Keep, KeepSecond, KEY], &[Remove("key"), NEW]),
    (&[Lease(0), KeepSecond, KEY], &[Remove("key"), NEW]),
    (&[Lease(0), KeepSecond, KEY], &[Remove("key"), Lease(1)]),
    (&[OLD, Replace("old")], &[Prune(false), NEW]),
    (&[OLD, Unindex], &[Reindex, NEW]),
    (&[OLD, Unindex], &[Reindex, Remove("old")]),
];

impl CatalogChange {
    /// A lease that has not been used since `cutoff` has expired.
    async fn make(self, catalog: &Catalog, cutoff: SystemTime) -> Result<(), Failure> {
        match self {
            Add(name, check) => {
                add(catalog, Manifest { check, ..set(0) }, name, false).await.map(drop)
            }
            AddMissing(name) => {
                let missing = catalog.missing(&set(0)).await?;
                upload(catalog, set(0), &missing, Ok(()), Some(name), false).await.map(drop)
            }
            Replace(name) => add(catalog, set(1), name, true).await.map(drop),
            FailedUpload(reason) => {
                let fault = Err(Failure::new(reason, "the upload's own fault"));
                upload(catalog, set(0), &[0], fault, Some("failed"), false).await.map(drop)
            }
            Remove(name) => catalog.remove(name).await.map(drop),
            RemoveById => catalog.remove(&set(0).id.to_string()).await.map(drop),
            Sweep => catalog.sweep_chunks(tomorrow()).await,
            Keep => upload(catalog, set(0), &[0, 1], Ok(()), None, false).await.map(drop),
            Lease(tag) => lease(catalog, set(tag), Ok(())).await.map(drop),
            FailedLease => lease(catalog, set(0), Err(Failure::invalid("bad"))).await.map(drop),
            Use => catalog.renew_lease(&set(0)).await,
            Collect => catalog.collect(cutoff).await.map(drop),
            NameKey(name) => catalog.name_stored(&key_name(name, &[0, 1]), true).await,
            KeepSecond => upload(catalog, set(1), &[0, 1], Ok(()), None, false).await.map(drop),
            Prune(unnamed) => catalog.prune(unnamed, false).await.map(drop),
            Unindex => {
                unindex(catalog, &set(0)).await;
                Ok(())
            }
            Reindex => catalog.reindex().await,
        }
    }

    /// Checks that the change had its effect, or failed in a way that it may.
    async fn verify(self, result: Result<(), Failure>, catalog: &Catalog) -> Result<(), String> {
        let stands_for = async |name: &str, expected: Manifest| {
            let found = catalog.resolve(name).await;
            found.is_ok_and(|found| {
                found.id == expected.id && found.check >= expected.check && !found.leased
            })
        };
        let holds = match (self, result.as_ref().map_err(|failure| failure.reason)) {
            (Add(name, check), Ok(())) => stands_for(name, Manifest { check, ..set(0) }).await,
            (AddMissing(name), Ok(())) => stands_for(name, set(0)).await,
            (NameKey(name), Ok(())) => {
                stands_for(&format!("{name}/0"), set(0)).await
                    && stands_for(&format!("{name}/1"), set(1)).await
            }
            (AddMissing(name), Err(Reason::ChunksMissing))
            | (NameKey(name), Err(Reason::UnknownBases))
            | (Remove(name), Ok(())) => catalog.named(name).await == Ok(None),
            (Replace(name), Ok(())) => stands_for(name, set(1)).await,
            (FailedUpload(expected), Err(reason)) => reason == expected,
            (RemoveById, Ok(())) => catalog.manifest(set(0).id).await == Ok(None),
            (Keep, Ok(())) => catalog.manifest(set(0).id).await == Ok(Some(set(0))),
            (
                Sweep | Use | Collect | Lease(_) | KeepSecond | Prune(_) | Unindex | Reindex,
                Ok(()),
            )
            | (Lease(_), Err(Reason::LimitExceeded))
            | (FailedLease, Err(Reason::InvalidRequest)) => true,
            _ => false,
        };
        ensure(
            holds,
            format_args!("{self:?} answered {result:?}, which is wrong or has not lasted"),
        )
    }
}

/// Leaves a set as a coordinator from before notes and starts writes it.
pub(super) async fn unindex(catalog: &Catalog, set: &Manifest) {
    catalog.store.put(&super::set_key(set.id), set.encode()).await.unwrap();
    catalog.store.delete(&starts::start_key(set).unwrap()).await.unwrap();
}

pub(super) fn tomorrow() -> SystemTime {
    SystemTime::now() + Duration::from_secs(24 * 3600)
}

fn ensure(holds: bool, otherwise: impl ToString) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| otherwise.to_string())
}

/// A change in progress. Dropping `go` kills its coordinator, which gets no chance to clear up.
struct Stepper {
    go: mpsc::Sender<()>,
    stopped: mpsc::Receiver<()>,
    thread: JoinHandle<Result<(), Failure>>,
}

impl Stepper {
    fn new(
        change: CatalogChange,
        RaceStore { runtime, catalog }: &RaceStore,
        cutoff: SystemTime,
    ) -> Self {
        let ((go, told), (stop, stopped)) = (mpsc::channel(), mpsc::channel());
        let (told, runtime, store) =
            (Mutex::new(told), runtime.handle().clone(), catalog.store.clone());
        let wait = move || {
            if stop.send(()).is_err() || told.lock().unwrap().recv().is_err() {
                resume_unwind(Box::new("killed"));
            }
        };
        let thread = thread::spawn(move || {
            wait();
            let mut catalog =
                Catalog::new(store.observed(move |_, _| wait())).with_lease_limit(LEASE_LIMIT);
            catalog.locks.longest_pause = Duration::ZERO;
            runtime.block_on(change.make(&catalog, cutoff))
        });
        stopped.recv().unwrap();
        Self { go, stopped, thread }
    }

    /// Lets it make one call to the store. False if it has ended instead.
    fn step(&self) -> bool {
        self.go.send(()).is_ok() && self.stopped.recv().is_ok()
    }
}

/// A store in which races are run, one after another.
struct RaceStore {
    runtime: Runtime,
    catalog: Catalog,
}

impl RaceStore {
    fn new(url: &str) -> Self {
        Self { runtime: Runtime::new().unwrap(), catalog: Catalog::new(Store::open(url).unwrap()) }
    }

    async fn keys(&self, folder: &str) -> Vec<String> {
        self.catalog.store.list(folder).await.unwrap().into_iter().map(|blob| blob.key).collect()
    }

    /// Empties the store, and makes these changes. Returns the time of the lease that they leave, if any.
    async fn reset(&self, changes: &[CatalogChange]) -> Option<SystemTime> {
        for folder in FOLDERS {
            for key in self.keys(folder).await {
                self.catalog.store.delete(&key).await.unwrap();
            }
        }
        for change in changes {
            change
                .verify(change.make(&self.catalog, tomorrow()).await, &self.catalog)
                .await
                .unwrap();
        }
        self.catalog.leases().await.unwrap().first().map(|lease| lease.used)
    }

    async fn check_invariant(&self) -> Result<(), String> {
        let names = self.catalog.names_by_set().await.unwrap();
        let leases = self.catalog.leases().await.unwrap();
        ensure(leases.len() <= 1, "the leases are beyond their limit")?;
        for id in [set(0).id, set(1).id] {
            let stored = self.catalog.stored(id).await.unwrap();
            if let Some(notes) = stored.as_ref().and_then(|set| set.notes.as_ref()) {
                let are_noted = names.of(id).iter().all(|name| notes.names.contains(&name.text));
                ensure(are_noted, "a name is not among its set's notes")?;
            }
            match stored.map(|set| set.manifest) {
                Some(set) if set.leased && leases.iter().all(|lease| lease.id != id) => {
                    return Err("a leased set has no lease".to_owned());
                }
                Some(set) => ensure(
                    self.catalog.missing(&set).await.unwrap().is_empty(),
                    "a visible set lacks chunks",
                )?,
                None => ensure(names.of(id).is_empty(), "a name has no set")?,
            }
        }
        Ok(())
    }

    /// Whether set 0 is visible, and whether it has a lease that was used after `cutoff`.
    async fn lease_state(&self, cutoff: SystemTime) -> (bool, bool) {
        let (id, leases) = (set(0).id, self.catalog.leases().await.unwrap());
        let renewed = leases.iter().any(|lease| lease.id == id && lease.used > cutoff);
        (self.catalog.manifest(id).await.unwrap().is_some(), renewed)
    }

    /// What the changes of a race must have done to leased sets, taken together. `renewed` tells
    /// whether set 0 was at some point visible with a lease that had not expired.
    async fn check_leases(&self, racing: &[CatalogChange], renewed: bool) -> Result<(), String> {
        let sets = self.catalog.list().await.unwrap();
        if racing.iter().all(|change| matches!(change, Lease(_) | FailedLease)) {
            ensure(sets.len() == 1 && sets[0].leased, "no set was leased, though there was room")
        } else if renewed && !racing.iter().any(|change| matches!(change, Remove(_) | RemoveById)) {
            ensure(sets.iter().any(|one| one.id == set(0).id.to_string()), "a set in use has gone")
        } else if racing.iter().all(|change| matches!(change, Collect | Use)) {
            ensure(sets.is_empty(), "an unused set has stayed")
        } else {
            Ok(())
        }
    }

    /// `kept` tells whether a set has been stored for good without a name.
    async fn check_nothing_is_left_over(&self, kept: bool) -> Result<(), String> {
        let (sets, chunks) = (self.catalog.list().await.unwrap(), self.keys("chunks").await);
        let (leased, others): (Vec<_>, Vec<_>) = sets.iter().partition(|set| set.leased);
        ensure(
            kept || others.iter().all(|set| !set.names.is_empty()),
            "a set has outlived its names",
        )?;
        ensure(self.keys("leases").await.len() == leased.len(), "a lease has outlived its set")?;
        ensure(
            chunks.len() == 2 * sets.len(),
            format_args!("there are unused chunks: {chunks:?}"),
        )?;
        let starts = self.keys(starts::FOLDER).await;
        ensure(starts.len() == sets.len(), "the index of starts does not match the sets")?;
        ensure(self.catalog.store.marks().await.unwrap().is_empty(), "a lock or a pin is left")
    }

    /// A turn lets one change, by its position, make some calls. The `opening` turns come first, and
    /// the seed chooses the others.
    fn race(
        &self,
        (before, racing): Race,
        opening: &[(usize, usize)],
        seed: u64,
    ) -> Result<(), String> {
        let cutoff = self.runtime.block_on(self.reset(before)).unwrap_or_else(tomorrow);
        let mut renewed = false;
        let mut running: Vec<_> =
            racing.iter().map(|&change| Some(Stepper::new(change, self, cutoff))).collect();
        let (mut random, mut ended) = (StdRng::seed_from_u64(seed), Vec::new());
        // Short turns mix the calls finely. Long ones fit a whole change between two calls of another.
        let longest = [2, 8, WHOLE_CHANGE][seed as usize % 3];
        let seeded = repeat_with(|| {
            (random.random_range(0..racing.len()), random.random_range(1..=longest))
        });
        for (index, calls) in opening.iter().copied().chain(seeded) {
            for _ in 0..calls {
                if let Some(stepper) = running[index].take_if(|stepper| !stepper.step()) {
                    ended.push((racing[index], stepper.thread.join().unwrap()));
                }
                if running[index].is_none() {
                    break;
                }
                self.runtime.block_on(self.check_invariant())?;
                renewed =
                    renewed || self.runtime.block_on(self.lease_state(cutoff)) == (true, true);
            }
            if ended.len() == racing.len() {
                break;
            }
        }
        let keeps_unnamed = ended.iter().any(|end| matches!(end, (Keep, _) | (NameKey(_), Err(_))));
        let resumable = ended.iter().any(|end| matches!(end, (AddMissing(_), Err(_))));
        self.runtime.block_on(async {
            for (change, result) in ended {
                change.verify(result, &self.catalog).await?;
            }
            if resumable {
                self.catalog.sweep_chunks(tomorrow()).await.unwrap();
            }
            self.check_leases(racing, renewed).await?;
            self.check_nothing_is_left_over(keeps_unnamed).await
        })
    }

    /// How many calls a change makes if no other is running.
    fn calls_alone(&self, before: &[CatalogChange], change: CatalogChange) -> usize {
        let cutoff = self.runtime.block_on(self.reset(before)).unwrap_or_else(tomorrow);
        let stepper = Stepper::new(change, self, cutoff);
        (0..).take_while(|_| stepper.step()).count()
    }

    fn run_races(&self, seeds: u64) {
        let races = RACES.map(|race| (race, seeds)).into_iter();
        for (index, (race, count)) in
            (0..).zip(races.chain(UPKEEP_RACES.map(|race| (race, seeds / 3))))
        {
            for seed in index * seeds..index * seeds + count {
                self.race(race, &[], seed)
                    .unwrap_or_else(|fault| panic!("{race:?}, seed {seed}: {fault}"));
            }
        }
    }
}

#[test]
fn races_lose_nothing_in_memory() {
    RaceStore::new("memory:").run_races(30);
}

/// Seeds seldom hit a gap that is one call wide, so this tries each.
#[test]
fn a_change_may_be_interrupted_by_another_after_any_call() {
    let store = RaceStore::new("memory:");
    for race in RACES.into_iter().chain(UPKEEP_RACES) {
        for (first, second) in [(0, 1), (1, 0)] {
            for calls in 1..=store.calls_alone(race.0, race.1[first]) {
                let opening = [(first, calls), (second, WHOLE_CHANGE)];
                assert_eq!(store.race(race, &opening, 2), Ok(()), "{race:?}, {opening:?}");
            }
        }
    }
}

#[test]
fn races_lose_nothing_in_a_directory() {
    let directory = tempfile::tempdir().unwrap();
    RaceStore::new(&format!("file://{}", directory.path().display())).run_races(9);
}

#[test]
fn races_lose_nothing_in_redis() {
    let (_server, store) = RedisProcess::start();
    store.run_races(9);
}

#[test]
fn a_coordinator_that_dies_after_any_call_blocks_nobody_for_good() {
    let mut store = RaceStore::new("memory:");
    store.catalog.locks.expiry = Duration::ZERO;
    let on_a_name = &[NEW, BAD, Replace("old"), Remove("old"), RemoveById, Lease(1)];
    let on_a_lease = &[Keep, Use, Collect, RemoveById];
    let cases: [Race; 5] = [
        (&[OLD], on_a_name),
        (&[Lease(0)], on_a_lease),
        (&[Lease(0), KeepSecond], &[KEY, Prune(true)]),
        (&[Lease(0), KeepSecond, KEY], &[Remove("key")]),
        (&[OLD, Unindex], &[Reindex]),
    ];
    let cases = cases.iter().flat_map(|&(before, each)| each.iter().map(move |&one| (before, one)));
    for (before, change) in cases {
        for calls in 1.. {
            store.runtime.block_on(store.reset(before));
            let stepper = Stepper::new(change, &store, tomorrow());
            let survived = !(0..calls).all(|_| stepper.step());
            drop(stepper.go);
            assert_eq!(stepper.thread.join().is_ok(), survived);
            assert!(calls < WHOLE_CHANGE);
            let recovery = store.runtime.block_on(async {
                let catalog = &store.catalog;
                store.check_invariant().await?;
                NEW.verify(NEW.make(catalog, tomorrow()).await, catalog).await?;
                catalog.remove("key").await.ok();
                for set in catalog.list().await.unwrap() {
                    catalog.remove(&set.id).await.unwrap();
                }
                catalog.sweep(tomorrow()).await.unwrap();
                catalog.collect(tomorrow()).await.unwrap();
                store.check_nothing_is_left_over(false).await
            });
            assert_eq!(recovery, Ok(()), "{change:?} died after {calls} calls");
            if survived {
                break;
            }
        }
    }
}

/// Killed when dropped. It saves nothing.
struct RedisProcess(Child);

impl RedisProcess {
    /// Another process may take the port first. Then this server exits, and a new port is tried. The
    /// password keeps the test from taking that process for its own.
    fn start() -> (Self, RaceStore) {
        let (password, start) = (rand::random::<u64>(), Instant::now());
        loop {
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let flags = format!("--bind 127.0.0.1 --port {port} --requirepass {password} --save ");
            let child =
                Command::new("redis-server").args(flags.split(' ')).stdout(Stdio::null()).spawn();
            let mut server =
                Self(child.expect("redis-server is not installed; scripts/test installs it"));
            let store = RaceStore::new(&format!("redis://:{password}@127.0.0.1:{port}"));
            loop {
                assert!(start.elapsed() < Duration::from_secs(60), "Redis does not start");
                thread::sleep(Duration::from_millis(10));
                if server.0.try_wait().unwrap().is_some() {
                    break;
                } else if store.runtime.block_on(store.catalog.store.marks()).is_ok() {
                    return (server, store);
                }
            }
        }
    }
}

impl Drop for RedisProcess {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}
