//! `bucketworks prove`.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use bucketworks_client::{Check, Provider};
use bucketworks_provers::groth16::ZkeyProver;
use serde_json::{Value, json};

use crate::{Output, backends::EngineFlags, flags::Server, outputs::OutputFiles};

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  bucketworks prove circuit.zkey witness.wtns proof.json public.json"
)]
pub(crate) struct Args {
    /// The proving key, on BN254 or BLS12-381. The cluster keeps its points for the next proof: for good, or leased with a `prove` token
    #[arg(value_name = "KEY.zkey")]
    key: PathBuf,
    /// The witness, or its export as JSON
    #[arg(value_name = "WITNESS.wtns")]
    witness: PathBuf,
    /// Where the proof goes, once it has been verified. A key or a witness is never overwritten
    #[arg(value_name = "PROOF.json")]
    proof: PathBuf,
    /// Where its public inputs go
    #[arg(value_name = "PUBLIC.json")]
    public: PathBuf,
    /// Skip the subgroup check of the key's points. The proof's are still checked
    #[arg(long)]
    trusted: bool,
    #[command(flatten)]
    server: Server,
    /// Compute in this process, with no cluster
    #[arg(long, help_heading = "In this process")]
    local: bool,
    #[command(flatten, next_help_heading = "In this process")]
    engine: EngineFlags,
}

impl Args {
    pub(crate) fn run(self) -> Result<Output> {
        let Self { key, witness, proof, public, .. } = &self;
        let inputs: Vec<_> = self.server.files().chain([&**key, witness]).collect();
        let outputs = OutputFiles::check([proof, public], &inputs)?;
        let name = |path: &PathBuf| path.display().to_string();
        // Loading the key may take long, so a mistyped name is refused first.
        fs::metadata(witness).with_context(|| name(witness))?;

        let provider: Box<dyn Provider> = match self.local {
            true => Box::new(self.engine.local()?),
            false => {
                Box::new(self.server.connect_blocking().context("`--local` needs no cluster")?)
            }
        };
        let check = if self.trusted { Check::Curve } else { Check::Subgroup };
        let prover = ZkeyProver::open(provider, key, check).with_context(|| name(key))?;
        let made = prover.prove_file(witness).with_context(|| name(witness))?;
        outputs.write([&made.proof, &made.public])?;
        let [proof, public]: [Value; 2] = [made.proof.parse()?, made.public.parse()?];
        Ok(Output { text: String::new(), json: json!({ "proof": proof, "public": public }) })
    }
}
