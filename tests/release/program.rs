//! Runs the Rust examples of the last release on today's packages. `scripts/test-release` takes the
//! included files from the history, and gives the address of a cluster as the argument.

// What the stable packages re-export from others, which cargo-semver-checks cannot see.
use bucketworks_client::{
    BackendKind as _, Check as _, Engine as _, EngineError as _, EngineOptions as _, Failure as _,
    Group as _, InputError as _, PointEncoding as _, PointFault as _, Reason as _,
    ScalarEncoding as _, ark::Curve as _,
};
use bucketworks_engine::{
    BackendKind as _, Bases as _, Check as _, Error as _, Form as _, Group as _, InputError as _,
    Options as _, PointEncoding as _, PointFault as _, ScalarEncoding as _,
};

fn readme(address: &str) -> Result<(), bucketworks_client::Error> {
    include!("readme.rs");
    Ok(())
}

fn readme_in_process() -> Result<(), bucketworks_client::Error> {
    use bucketworks_client::Engine;
    include!("readme_in_process.rs");
    Ok(())
}

fn engine() -> Result<(), bucketworks_engine::Error> {
    include!("engine.rs")
}

mod bytes {
    include!("bytes.rs");

    pub fn run() {
        let (generator, scalar) = (Group::Bn254G1.generator(), vec![1; 32]);
        tokio::runtime::Runtime::new().unwrap().block_on(example(generator, scalar)).unwrap();
    }
}

mod batch {
    include!("batch.rs");

    pub fn run(address: &str) {
        use ark_ec::AffineRepr;
        let client = bucketworks_client::blocking::Client::connect(address).unwrap();
        let a = client.register(vec![ark_bn254::G1Affine::generator(); 101]).unwrap();
        let b = client.register(vec![ark_bn254::G2Affine::generator(); 101]).unwrap();
        example(client, a, b, &[Fr::from(3); 101]).unwrap();
    }
}

mod groth16 {
    use ark_relations::{
        gr1cs::{ConstraintSynthesizer, ConstraintSystemRef, SynthesisError},
        lc,
    };
    use ark_std::rand::{SeedableRng, rngs::StdRng};

    include!("groth16.rs");

    /// Knowledge of a square root of nine.
    struct Root;

    impl ConstraintSynthesizer<Fr> for Root {
        fn generate_constraints(self, cs: ConstraintSystemRef<Fr>) -> Result<(), SynthesisError> {
            let square = cs.new_input_variable(|| Ok(Fr::from(9)))?;
            let root = cs.new_witness_variable(|| Ok(Fr::from(3)))?;
            cs.enforce_r1cs_constraint(|| lc!() + root, || lc!() + root, || lc!() + square)
        }
    }

    pub fn run() {
        let rng = &mut StdRng::seed_from_u64(1);
        let key =
            ark_groth16::Groth16::<Bn254>::generate_random_parameters_with_reduction(Root, rng);
        example(key.unwrap(), Root, rng).unwrap();
    }
}

fn main() {
    let address = std::env::args().nth(1).unwrap();
    readme(&address).unwrap();
    readme_in_process().unwrap();
    engine().unwrap();
    bytes::run();
    batch::run(&address);
    groth16::run();
}
