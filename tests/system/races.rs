//! Adding and removing bases at the same time, through two coordinators that share a store.

use bucketworks_client::{PointEncoding, Points, Split, Upload};
use bucketworks_curves::reference;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::time::{Instant, sleep};

use crate::{
    api::msm,
    harness::{BN254, Dev, Shell, known},
    redis::Redis,
};

/// Their workers must keep no bases, so that every job reads its chunks from the store.
pub(crate) async fn add_and_remove_at_once(servers: &[Dev; 2], rounds: usize) {
    let points = Points::from_bytes(BN254, PointEncoding::Raw, known(BN254).points(0..3)).unwrap();
    let (scalars, mut random) = (reference::uniform_scalars(BN254, 1, 3), StdRng::seed_from_u64(1));
    let [old, new] = ["old", "new"].map(|name| {
        let mut upload = Upload::default();
        upload.name = Some(name.to_owned());
        upload
    });
    let (adder, remover) = (servers[0].client().await, servers[1].client().await);
    for round in 0..rounds {
        let start = Instant::now();
        adder.add_bases(&points, &old).await.unwrap();
        let delay = start.elapsed().mul_f64(random.random());
        let removal = async {
            sleep(delay).await;
            remover.remove_bases("old").await.unwrap();
        };
        tokio::join!(adder.add_bases(&points, &new), removal).0.unwrap();
        let sum = msm(&remover, "new", 0, &scalars, Split::Auto).await;
        let sum = sum.unwrap_or_else(|error| panic!("round {round}: {error}"));
        assert_eq!(sum.point, known(BN254).msm(0, &scalars));
        assert!(remover.remove_bases("new").await.unwrap().points_removed);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_acknowledged_add_survives_the_removal_of_another_name() {
    let (redis, shell) = (Redis::start(""), Shell::new());
    for store in [format!("file://{}", shell.path("store").display()), redis.url()] {
        println!("on {store}");
        let flags = format!("--store {store} --base-memory 0 --table-memory 0");
        add_and_remove_at_once(&[Dev::start(&flags), Dev::start(&flags)], 40).await;
    }
    // A job's use is written down without a lock, so that may have come after the removal.
    assert_eq!(redis.keys("*"), redis.keys("*:used/*"));
}

/// A removal takes a lock, which is a write, and it is also the way out of a full store.
#[test]
fn bases_can_be_removed_from_a_redis_that_refuses_writes() {
    let redis = Redis::start("--maxmemory-policy noeviction");
    let dev = Dev::start(&format!("--store {} --table-memory 0", redis.url()));
    dev.add("key", 0..50);
    redis.run::<()>("CONFIG SET maxmemory 1");
    dev.shell.write("points", known(BN254).points(0..2));
    dev.shell.refuses("bases add points --format raw --group bn254-g1", "the store is full");
    dev.shell.ok("bases remove key");
    assert_eq!(redis.keys("*"), [""; 0]);
}
