//! `bucketworks prove`.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use bucketworks_client::{Check, Provider};
use bucketworks_provers::groth16::{JobReport, ZkeyFile, ZkeyOptions, ZkeyProver};
use serde_json::{Value, json};

use crate::{
    Output,
    backends::EngineFlags,
    flags::Server,
    outputs::{InputFiles, OutputFiles},
};

mod many;

type Prover = ZkeyProver<Box<dyn Provider>>;

#[derive(clap::Args)]
#[command(override_usage = "\
bucketworks prove [OPTIONS] <KEY.zkey> <WITNESS.wtns> <PROOF.json> <PUBLIC.json>
       bucketworks prove [OPTIONS] <KEY.zkey> --witnesses <FILE>... --out-dir <DIR>")]
#[command(after_help = "Examples:
  bucketworks prove circuit.zkey witness.wtns proof.json public.json
  bucketworks prove circuit.zkey --witnesses *.wtns --out-dir proofs")]
pub(crate) struct Args {
    /// The proving key, on BN254 or BLS12-381. The cluster keeps its points for the next proof: for good, or leased with a `prove` token
    #[arg(value_name = "KEY.zkey")]
    key: PathBuf,
    /// The witness, or its export as JSON
    #[arg(value_name = "WITNESS.wtns", required_unless_present = "witnesses")]
    witness: Option<PathBuf>,
    /// Where the proof goes, once it has been verified. It never replaces a key or a witness
    #[arg(value_name = "PROOF.json", required_unless_present = "witnesses")]
    proof: Option<PathBuf>,
    /// Where its public inputs go
    #[arg(value_name = "PUBLIC.json", required_unless_present = "witnesses")]
    public: Option<PathBuf>,
    /// Prove each of these witnesses, reading the key once. The first that fails ends the command
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "out_dir", conflicts_with = "witness")]
    witnesses: Vec<PathBuf>,
    /// Where their proofs go. NAME.wtns gives NAME.proof.json and NAME.public.json
    #[arg(long, value_name = "DIR", conflicts_with = "witness")]
    out_dir: Option<PathBuf>,
    /// Skip the subgroup check of the key's points. The proof's are still checked
    #[arg(long)]
    trusted: bool,
    /// Use the points that `bases add` stored of this key under a name, instead of hashing the file's
    #[arg(long, value_name = "NAME", conflicts_with = "local")]
    bases: Option<String>,
    #[command(flatten)]
    server: Server,
    /// Compute in this process, with no cluster
    #[arg(long, help_heading = "In this process")]
    local: bool,
    #[command(flatten, next_help_heading = "In this process")]
    engine: EngineFlags,
}

/// A witness that exists, and the files for its proof and its public inputs.
struct Request<'a> {
    witness: &'a Path,
    outputs: OutputFiles<'a, 2>,
}

impl Args {
    pub(crate) fn run(self) -> Result<Output> {
        let witnesses = self.witness.iter().chain(&self.witnesses);
        let paths = witnesses.chain([&self.key]).map(PathBuf::as_path);
        let inputs = InputFiles::new(paths.chain(self.server.files()));
        let json = match (&self.witness, &self.proof, &self.public, &self.out_dir) {
            (Some(witness), Some(proof), Some(public), _) => {
                let request = Request::check(witness, [proof, public], &inputs)?;
                let (prover, key_time) = self.open()?;
                let mut json = request.prove(&prover)?;
                json["seconds"]["key"] = key_time.as_secs_f64().into();
                json
            }
            (.., folder) => {
                let folder = folder.as_ref().context("`--witnesses` needs `--out-dir`")?;
                many::prove(&self.witnesses, folder, &inputs, || self.open())?
            }
        };
        Ok(Output { text: String::new(), json })
    }

    /// The prover, and how long it took to read the key.
    fn open(&self) -> Result<(Prover, Duration)> {
        let (start, mut options) = (Instant::now(), ZkeyOptions::default());
        options.check = if self.trusted { Check::Curve } else { Check::Subgroup };
        let provider: Box<dyn Provider> = if self.local {
            let engine = self.engine.local()?;
            // A GPU is no multiplier, and leaves the quotient to the CPU's fastest.
            options.multiplier = engine.backend().parse().unwrap_or_default();
            Box::new(engine)
        } else {
            let client = self
                .server
                .connect_blocking()
                .context("proving needs a cluster, or else `--local`")?;
            options.stored = self.bases.as_ref().map(|name| client.get_key(name)).transpose()?;
            // One bar cannot show the jobs of several proofs, so those get a line each instead.
            Box::new(if self.witnesses.is_empty() { client } else { client.with_progress(drop) })
        };
        let prover =
            ZkeyFile::open(&self.key).and_then(|key| ZkeyProver::new(provider, &key, &options));
        Ok((prover.with_context(|| self.key.display().to_string())?, start.elapsed()))
    }
}

impl<'a> Request<'a> {
    /// Loading the key may take long, so this refuses a mistyped name before that.
    fn check(witness: &'a Path, outputs: [&'a Path; 2], inputs: &InputFiles) -> Result<Self> {
        let outputs = OutputFiles::check(outputs, inputs)?;
        fs::metadata(witness).with_context(|| witness.display().to_string())?;
        Ok(Self { witness, outputs })
    }

    /// Writes the files, and returns what `--json` says of the proof.
    fn prove(self, prover: &Prover) -> Result<Value> {
        let (Self { witness, outputs }, start) = (self, Instant::now());
        let made = prover.prove_file(witness).with_context(|| witness.display().to_string())?;
        outputs.write([&made.proof, &made.public])?;
        let ([proof, public], report): ([Value; 2], _) =
            ([made.proof.parse()?, made.public.parse()?], made.report);
        Ok(json!({
            "proof": proof,
            "public": public,
            "jobs": { "witness": job(&report.witness_job), "quotient": job(&report.quotient_job) },
            "seconds": {
                "quotient": report.quotient.as_secs_f64(),
                "proof": start.elapsed().as_secs_f64(),
            },
        }))
    }
}

fn job(JobReport { ids, elapsed, timings, .. }: &JobReport) -> Value {
    let on_cluster = [
        ("admit", timings.admit),
        ("receive", timings.receive),
        ("compute", timings.compute),
        ("combine", timings.combine),
        ("workers", timings.workers),
    ];
    let times = on_cluster.into_iter().filter(|_| !ids.is_empty()).chain([("elapsed", *elapsed)]);
    let seconds: Value = times.map(|(name, time)| (name, time.as_secs_f64())).collect();
    json!({ "ids": ids, "seconds": seconds })
}
