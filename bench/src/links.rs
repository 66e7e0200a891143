//! A job over links of limited speed, beside the least time that it could take.
//!
//! The client, the coordinator and one worker are hosts in network namespaces. A job can end no sooner
//! than the engine computes it, and no sooner than its scalars cross one link. The larger of those is
//! its floor. To be the client, this program starts itself again on the client's host.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use bucketworks_backend::Runner;

use crate::{
    cluster::{Process, Session, binary},
    input::{Input, Shape},
    race::{millis, race},
    report::{Target, head_of_rows, row},
    targets::BN254,
};

#[path = "../../tests/system/namespaces.rs"]
mod namespaces;

use namespaces::Network;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The job has 2 to this power of uniform scalars, on bn254-g1
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(..=26))]
    log_size: u32,
    /// The speeds of the links, in Mbit/s
    #[arg(long, value_delimiter = ',', default_value = "1000,200", value_parser = clap::value_parser!(u32).range(1..))]
    megabits: Vec<u32>,
    /// Be the client, on links of this speed
    #[arg(long, hide = true)]
    client_at: Option<u32>,
}

impl Args {
    pub(crate) fn run(&self, repeats: usize) -> Result<()> {
        if let Some(megabits) = self.client_at {
            return self.measure(megabits, repeats);
        }
        let network = Network::new(&["client", "coordinator", "worker"])
            .context("cannot make network namespaces")?;
        let backend = Runner::cpu(&crate::options())?.backend();
        let serve = |host: usize, arguments: &str| {
            let mut command = network.hosts[host].command(binary()?);
            command.args(arguments.split(' ')).args(["--insecure", "--listen", "0.0.0.0:7400"]);
            command.env("BUCKETWORKS_BACKEND", backend).env("BUCKETWORKS_LOG", "error");
            anyhow::Ok(Process(command.stdout(Stdio::null()).spawn()?))
        };
        let _worker = serve(2, "worker --table-memory 0")?;
        let _coordinator = serve(1, "coordinator --worker worker:7400")?;

        println!("In plain text. All three hosts, and the kernel's links, share the cores.\n");
        head_of_rows();
        for &megabits in &self.megabits {
            network.shape(megabits).context("cannot shape the links")?;
            let mut client = network.hosts[0].command(std::env::current_exe()?);
            client.args(std::env::args_os().skip(1)).arg(format!("--client-at={megabits}"));
            ensure!(client.status()?.success(), "the client failed");
        }
        Ok(())
    }

    pub(crate) fn is_client(&self) -> bool {
        self.client_at.is_some()
    }

    fn measure(&self, megabits: u32, repeats: usize) -> Result<()> {
        let input = Input::new(BN254, self.log_size, Shape::Uniform)?;
        let session = Session::new("coordinator:7400", &input)?;
        let contestants =
            [input.engine("floor", &crate::options())?, input.contestant("job", || session.run())];
        let times = race(&contestants, repeats)?;
        // The bare scalars at the link's full speed, with nothing allowed for headers.
        let transfer = 8.0 * input.scalars.len() as f64 / (1e6 * f64::from(megabits));
        let case = format!(
            "bn254-g1, 2^{}, {megabits} Mbit/s: {} ms to compute, {} to transfer",
            self.log_size,
            millis(times[0].median()),
            millis(transfer)
        );
        row(&case, &times[0].at_least(transfer), &times[1], Target::AtMost(1.15));
        Ok(())
    }
}
