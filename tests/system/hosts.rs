//! A cluster on seven hosts, with TLS, shaped links and partitions.

use std::io::{self, ErrorKind};

use bucketworks_curves::reference;
use serde_json::Value;

use crate::{
    harness::{BINARY, BN254, Server, Shell, known, say_skipped, skip, wait_until},
    namespaces::{Host, Network},
    security::certificates,
};

const NAMES: [&str; 7] =
    ["client", "coordinators", "coordinators", "workers", "workers", "workers", "workers"];
const CLIENT: usize = 0;
const COORDINATORS: [usize; 2] = [1, 2];
const WORKERS: [usize; 4] = [3, 4, 5, 6];
/// 1 MiB of scalars, of which a worker gets a quarter.
const POINTS: usize = 1 << 15;

/// Drops all of a host's packets once it has exchanged 100 KiB more. Health checks are small, so that
/// happens in the middle of its next job, on a machine of any speed.
const PARTITION: &str = "nft -f - <<END
table ip partition {
    quota left { over 100 kbytes }
    counter dropped {}
    chain input { type filter hook input priority 0; quota name left counter name dropped drop; }
    chain output { type filter hook output priority 0; quota name left counter name dropped drop; }
}
END";
const HEAL: &str = "nft delete table ip partition";

fn is_partitioned(host: &Host) -> bool {
    !host.run("nft list counter ip partition dropped").unwrap().contains("packets 0 ")
}

struct Site {
    network: Network,
    /// The certificates, the tokens, the job's files and the store.
    files: Shell,
}

impl Site {
    fn new() -> io::Result<Self> {
        let network = Network::new(&NAMES)?;
        network.shape(200)?;
        for script in [PARTITION, HEAL] {
            network.hosts[CLIENT].run(script)?;
        }
        let [first, second] = COORDINATORS.map(|host| Network::address(host).to_string());
        Ok(Self { network, files: certificates(&["coordinators", "workers", &first, &second]) })
    }

    /// Or else says that the test is skipped.
    fn if_possible() -> Option<Self> {
        match Self::new() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                skip(&format!("it needs util-linux, iproute2 and nftables: {error}"));
            }
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                say_skipped(&format!("it needs to make network namespaces: {error}"));
            }
            site => return Some(site.unwrap()),
        }
        None
    }

    /// The binary on a host, with `@` in its arguments standing for the directory of files.
    fn command(&self, host: usize, arguments: &str) -> std::process::Command {
        let mut command = self.network.hosts[host].command(BINARY);
        command.args(self.files.with_paths(arguments).split_whitespace());
        command
    }

    fn serve(&self, host: usize, arguments: &str) -> Server {
        let flags = "--listen 0.0.0.0:7400 --tls-cert @good --tls-key @good.key";
        Server::spawn(self.command(host, &format!("{arguments} {flags}")))
    }

    fn call(&self, server: &str, token: &str, arguments: &str) -> Value {
        let flags = format!("--json --server {server} --ca @ca --token-file @{token}");
        let output = self.command(CLIENT, &format!("{arguments} {flags}")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    /// Until a coordinator has every worker, and holds nothing for any job.
    fn wait_until_idle(&self, server: &str) {
        wait_until("the coordinator is idle, with four workers", || {
            let status = self.call(server, "compute", "status");
            let workers = status["workers"].as_array().unwrap();
            workers.iter().filter(|worker| worker["state"] == "ready").count() == WORKERS.len()
                && status["jobs"] == 0
                && status["buffered_bytes"] == 0
        });
    }
}

#[test]
fn a_coordinator_with_tls_warns_of_remote_workers_without() {
    let Some(site) = Site::if_possible() else { return };
    for (host, link, exposed) in [(COORDINATORS[0], "", 1), (COORDINATORS[1], "--worker-ca @ca", 0)]
    {
        let flags = format!("coordinator --worker workers:7400 --tokens @tokens {link}");
        let (front, url) = (site.serve(host, &flags), format!("{}:7400", Network::address(host)));
        let status = || site.call(&url, "compute", "status");
        wait_until("it has all addresses", || status()["down_workers"][3].is_object());
        assert_eq!(status()["warnings"].as_array().unwrap().len(), exposed);
        front.wait_for_log("no usable worker");
        let is_warning = |line: &&str| line.contains("ERROR") && line.contains("in plain text");
        wait_until("each is logged", || {
            front.log().lines().filter(is_warning).count() == 4 * exposed
        });
    }
}

#[test]
fn jobs_outlast_the_partition_of_a_worker_and_of_a_coordinator() {
    let Some(site) = Site::if_possible() else { return };
    let worker = "worker --threads 1 --table-memory 0 --client-ca @ca --name";
    let _workers = WORKERS.map(|host| site.serve(host, &format!("{worker} {host}")));
    let coordinator = "coordinator --worker workers:7400 --store file://@store --tokens @tokens \
        --worker-ca @ca --client-cert @good --client-key @good.key --hedge-after 600";
    let coordinators = COORDINATORS.map(|host| site.serve(host, coordinator));
    let [first, second] = COORDINATORS.map(|host| format!("{}:7400", Network::address(host)));
    let by_name = "coordinators:7400";
    [&first, &second].into_iter().for_each(|server| site.wait_until_idle(server));

    let scalars = reference::uniform_scalars(BN254, 1, POINTS);
    let expected = hex::encode(known(BN254).msm(0, &scalars));
    site.files.write("scalars", scalars);
    site.files.write("points", known(BN254).points(0..POINTS));
    site.call(by_name, "manage", "bases add @points --format raw --group bn254-g1 --name key");
    // Checks a job's sum, and returns whether the first worker had a share in it.
    let msm = |server: &str, retries: u32| {
        let job = "msm --bases key --scalars @scalars --scalar-format le --split points";
        let sum = site.call(server, "compute", &format!("{job} --retries {retries}"));
        assert_eq!(sum["point"], expected);
        let name = WORKERS[0].to_string();
        sum["shares"].as_array().unwrap().iter().any(|share| share["worker"] == name)
    };
    assert!(msm(by_name, 0));

    // Each partition takes 15 s to notice, so the two jobs run side by side.
    let cut = [COORDINATORS[0], WORKERS[0]].map(|host| &site.network.hosts[host]);
    cut.iter().for_each(|host| _ = host.run(PARTITION).unwrap());
    std::thread::scope(|scope| {
        scope.spawn(|| assert!(!msm(&second, 0)));
        // A client that hears late from the first coordinator starts with the second.
        wait_until("a job has lost its coordinator", || {
            msm(&format!("{first},{second}"), 1);
            is_partitioned(cut[0])
        });
    });
    assert!(is_partitioned(cut[1]));
    coordinators[1].wait_for_log("a call failed");
    // One of the name's addresses is a black hole now, and no call may go there.
    (0..4).for_each(|_| assert!(!msm(by_name, 0)));

    cut.iter().for_each(|host| _ = host.run(HEAL).unwrap());
    for server in [&first, &second] {
        site.wait_until_idle(server);
    }
    assert!(msm(&first, 0));
}
