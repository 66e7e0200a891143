//! Finding and mending damage in a store, and copying one.

use std::{
    fs::{self, File},
    path::PathBuf,
    time::{Duration, SystemTime},
};

use bucketworks_client::{Check, PointEncoding, Points, blocking::Client};
use bucketworks_curves::CHUNK_POINTS;
use bucketworks_store::Store;
use serde_json::{Value, json};

use crate::{
    harness::{BN254, Dev, Shell, known, wait_until},
    redis::Redis,
    synthetic::Ceremony,
};

const COUNT: usize = 2 * CHUNK_POINTS + 1;

fn directory(shell: &Shell, name: &str) -> String {
    format!("file://{}", shell.path(name).display())
}

fn chunk(home: &Shell, store: &str, id: &str, index: usize) -> PathBuf {
    home.path(&format!("{store}/chunks/{id}/{index}.subgroup"))
}

fn truncate(file: PathBuf) {
    File::options().write(true).open(file).unwrap().set_len(50).unwrap();
}

/// Stores a set of three chunks that has been used, an orphan, a key and a leased set. Returns the
/// first's id, and the listing.
pub(crate) fn fill(dev: &Dev) -> (String, Value) {
    dev.add("big", 0..7);
    let id = dev.add("big --replace", 0..COUNT);
    dev.check("big", 0..50);
    wait_until("the use is noted", || dev.shell.json("bases show big")["last_used"].is_string());
    Ceremony::bn254().write_groth16(&dev.shell);
    dev.shell.ok("bases add circuit.zkey --name v7");
    let points = Points::from_bytes(BN254, PointEncoding::Raw, known(BN254).points(0..2)).unwrap();
    Client::connect(&dev.server.address).unwrap().lease_points(&points, Check::Curve).unwrap();
    (id, dev.shell.json("bases list"))
}

/// Checks that a cluster has all that [`fill`] stored.
pub(crate) fn check_filled(dev: &Dev, listing: &Value) {
    assert_eq!(&dev.shell.json("bases list"), listing);
    assert_eq!(dev.shell.json("bases verify"), json!({ "sets": 8, "chunks": 10 }));
    dev.check("big --offset 32700", 32_700..COUNT);
    dev.shell.ok("bases show v7");
}

#[tokio::test(flavor = "multi_thread")]
async fn verify_finds_every_fault_and_one_add_mends_them_all() {
    let home = Shell::new();
    let url = directory(&home, "store");
    let dev = Dev::start(&format!("--store {url} --base-memory 0 --table-memory 0"));
    // More chunks than one report of the coordinator covers.
    dev.shell.write("many", known(BN254).points(0..64).repeat(CHUNK_POINTS / 64 * 66));
    let add = "bases add many --format raw --group bn254-g1 --name key";
    let (shell, id) = (&dev.shell, dev.shell.ok(add));
    assert_eq!(shell.ok("bases verify key"), "sound: sets 1, chunks 66");

    let key = |index: usize| format!("chunks/{id}/{index}.subgroup");
    let (store, file) = (Store::open(&url).unwrap(), |key: &str| home.path("store").join(key));
    let damage = async || {
        [0, 65].into_iter().for_each(|index| fs::remove_file(file(&key(index))).unwrap());
        (1..16).for_each(|index| truncate(file(&key(index))));
        // This one has a valid checksum, of other points.
        store.put(&key(64), known(BN254).points(0..1).into()).await.unwrap();
    };
    damage().await;
    let report = "2 of 66 chunks missing [0, 65]; 16 of 66 chunks damaged [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 64]";
    for bases in ["key", &id, ""] {
        shell.refuses(&format!("bases verify {bases}"), report);
    }
    shell.ok(add);
    shell.ok("bases verify");

    // An add needs no verification before it, and mends the manifest and the name too.
    damage().await;
    fs::remove_file(file(&format!("sets/{id}"))).unwrap();
    shell.refuses("bases verify", &format!("(key): stored object sets/{id} is missing"));
    truncate(fs::read_dir(file("names")).unwrap().next().unwrap().unwrap().path());
    shell.refuses("bases verify", "a name: stored object names/");
    shell.ok(add);
    assert_eq!(shell.ok("bases verify"), "sound: sets 1, chunks 66");
    dev.check("key", 0..64);
    shell.refuses(&format!("bases verify {}", "0".repeat(64)), "unknown bases");
}

#[test]
fn a_copy_has_all_of_a_store_and_resumes() {
    let (home, redis) = (Shell::new(), Redis::start(""));
    let [first, last] = ["first", "last"].map(|name| directory(&home, name));
    let (id, listing) = fill(&Dev::start(&format!("--store {first}")));
    let copy = |from: &str, to: &str| home.json(&format!("store copy {from} {to}"));
    let whole = copy(&first, &redis.url());
    assert_eq!([&whole["sets"], &whole["names"], &whole["present_bytes"]], [8, 2, 0]);
    assert_eq!(copy(&redis.url(), &last), whole);

    // As if it had been cut off in the middle of a set, and a disk had then failed.
    fs::remove_dir_all(home.path("last/names")).unwrap();
    fs::remove_file(home.path(&format!("last/sets/{id}"))).unwrap();
    fs::remove_file(chunk(&home, "last", &id, 2)).unwrap();
    truncate(chunk(&home, "last", &id, 1));
    assert_eq!(copy(&redis.url(), &last)["copied_bytes"], 64 * (CHUNK_POINTS + 1));
    assert_eq!(copy(&redis.url(), &last)["copied_bytes"], 0);
    check_filled(&Dev::start(&format!("--store {last}")), &listing);
}

#[test]
fn a_copy_says_what_it_cannot_copy_and_copies_the_rest() {
    let home = Shell::new();
    let [from, to] = ["from", "to"].map(|name| directory(&home, name));
    let [source, target] = [&from, &to].map(|url| Dev::start(&format!("--store {url}")));
    let copy = format!("store copy {from} {to}");
    home.refuses(&copy, "the source has no sets");
    home.refuses(&format!("store copy {from}-typo {to}"), "the source: cannot use the store's");
    home.refuses(&format!("store copy {from} memory:"), "the target: no other process");

    let damaged = source.add("damaged", 0..1);
    truncate(chunk(&home, "from", &damaged, 0));
    source.add("sound", 0..2);
    source.add("taken", 0..3);
    target.add("taken", 5..9);
    home.refuses(&copy, &format!("the source: chunk 0 of {damaged} is damaged"));
    home.refuses(&copy, "the name \"taken\" stands for other points");
    target.check("sound", 0..2);
    target.check("taken", 5..9);
    target.shell.refuses(&format!("bases show {damaged}"), "unknown bases");

    source.add("damaged", 0..1);
    home.ok(&format!("{copy} --replace"));
    target.check("taken", 0..3);
    target.check("damaged", 0..1);
}

#[test]
fn a_coordinator_sweeps_the_files_that_a_crash_left_staged() {
    let home = Shell::new();
    let staged =
        ["chunks/0123/7.subgroup#1", "names/4567#2"].map(|file| home.path("store").join(file));
    for file in &staged {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        let two_days_ago = SystemTime::now() - Duration::from_secs(48 * 3600);
        File::create(file).unwrap().set_modified(two_days_ago).unwrap();
    }
    let _dev = Dev::start(&format!("--store {}", directory(&home, "store")));
    wait_until("they have gone", || staged.iter().all(|file| !file.exists()));
}
