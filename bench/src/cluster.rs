//! A contestant that goes through gRPC to a `bucketworks dev` process.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use anyhow::{Context, Result};
use bucketworks_client::{
    Client, Job, Msm, PointEncoding, Points, ScalarEncoding, Scalars, Upload,
};
use tokio::runtime::Runtime;

use crate::{input::Input, race::Contestant};

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

/// Starts `BUCKETWORKS_BINARY`, or the binary beside this one, with one worker on every core.
fn start() -> Result<(Server, String)> {
    let beside = std::env::current_exe()?.with_file_name("bucketworks");
    let binary = std::env::var_os("BUCKETWORKS_BINARY").map_or(beside, Into::into);
    let mut command = Command::new(&binary);
    command.args([
        "dev",
        "--workers",
        "1",
        "--listen",
        "127.0.0.1:0",
        "--metrics-listen",
        "127.0.0.1:0",
    ]);
    let child = command.env("BUCKETWORKS_LOG", "info").stderr(Stdio::piped()).spawn();
    let mut server = Server(child.with_context(|| format!("cannot run {}", binary.display()))?);
    let mut log =
        BufReader::new(server.0.stderr.take().context("no log")?).lines().map_while(Result::ok);
    let address =
        log.find_map(|line| Some(line.split_once("coordinator listening on ")?.1.to_owned()));
    std::thread::spawn(move || log.count());
    Ok((server, address.context("the server did not start")?))
}

/// Uploads the bases. Each run then sends the scalars and waits for the point.
pub(crate) fn contestant<'a>(input: &'a Input, name: &str) -> Result<Contestant<'a>> {
    let ((server, address), runtime) = (start()?, Runtime::new()?);
    let client = runtime.block_on(Client::connect(&address))?;
    let points = Points::from_bytes(input.group, PointEncoding::Raw, input.points.clone())?;
    let bases = runtime.block_on(client.add_bases(&points, &Upload::default()))?;
    let mut job = Job::default();
    let vector = job.vector(Scalars::new(input.group, ScalarEncoding::Le, input.scalars.clone())?);
    job.msm(Msm::new(vector, bases.id));
    Ok(input.contestant(name, move || {
        let _alive = &server;
        Ok(runtime.block_on(client.compute(job.clone()))?.remove(0).point)
    }))
}
