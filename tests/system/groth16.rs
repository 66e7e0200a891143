//! Whole proofs: against ark-groth16, and against the verification keys of snarkjs.

use std::{fs, path::Path};

use ark_bls12_381::Bls12_381;
use ark_bn254::Bn254;
use ark_ec::short_weierstrass::{Affine, SWCurveConfig};
use ark_ff::{Field, PrimeField, UniformRand, Zero};
use ark_groth16::{
    Groth16, Proof, VerifyingKey, prepare_verifying_key,
    r1cs_to_qap::{LibsnarkReduction, R1CSToQAP},
};
use ark_poly::EvaluationDomain;
use ark_relations::{
    gr1cs::{
        ConstraintSynthesizer, ConstraintSystem, ConstraintSystemRef, R1CS_PREDICATE_LABEL,
        SynthesisError,
        instance_outliner::{InstanceOutliner, outline_r1cs},
    },
    lc,
    utils::matrix::Matrix,
};
use ark_serialize::CanonicalSerialize;
use ark_std::rand::{SeedableRng, rngs::StdRng};
use bucketworks_client::{Check, Engine, blocking::Client};
use bucketworks_curves::{PointCodec, PointEncoding, reference};
use bucketworks_provers::groth16::{Groups, Prover, ZkeyProver, verify_snarkjs};
use serde_json::Value;

use crate::{
    harness::{Dev, Shell, vectors},
    key_files::section,
    synthetic::Ceremony,
};

/// Squares three this many times. The result is public.
#[derive(Clone, Copy)]
pub(crate) struct Squares(pub(crate) usize);

impl<F: PrimeField> ConstraintSynthesizer<F> for Squares {
    fn generate_constraints(self, system: ConstraintSystemRef<F>) -> Result<(), SynthesisError> {
        let mut value = F::from(3u8);
        let mut last = system.new_witness_variable(|| Ok(value))?;
        for left in (0..self.0).rev() {
            value.square_in_place();
            let next = match left {
                0 => system.new_input_variable(|| Ok(value))?,
                _ => system.new_witness_variable(|| Ok(value))?,
            };
            system.enforce_r1cs_constraint(|| lc!() + last, || lc!() + last, || lc!() + next)?;
            last = next;
        }
        Ok(())
    }
}

fn bytes(value: impl CanonicalSerialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.serialize_uncompressed(&mut bytes).unwrap();
    bytes
}

fn equals_ark_groth16<E: Groups>() {
    let (dev, circuit, rng) =
        (Dev::start("--workers 2"), Squares(11), &mut StdRng::seed_from_u64(1));
    let key = Groth16::<E>::generate_random_parameters_with_reduction(circuit, rng).unwrap();
    let prover = Prover::<E, _>::new(Client::connect(&dev.server.address).unwrap(), &key).unwrap();
    let (zero, s) = (E::ScalarField::zero(), UniformRand::rand(rng));
    for r in [zero, UniformRand::rand(rng)] {
        let theirs = Groth16::<E>::create_proof_with_reduction(circuit, &key, r, s).unwrap();
        assert_eq!(bytes(prover.prove_with(circuit, r, s).unwrap()), bytes(theirs));
    }
    // The witness travels once, and the quotient once.
    assert_eq!(dev.server.metric("jobs_total", &[]), 4.0);

    let system = ConstraintSystem::new_ref();
    circuit.generate_constraints(system.clone()).unwrap();
    system.finalize();
    let witness =
        [system.instance_assignment().unwrap(), system.witness_assignment().unwrap()].concat();
    let matrices = &system.to_matrices().unwrap()[R1CS_PREDICATE_LABEL];
    let kept = prover.prove_with_matrices(matrices, 11, &witness, s, s).unwrap();
    assert_eq!(kept, prover.prove_with(circuit, s, s).unwrap());
    let refusal = prover.prove(Squares(12), rng).unwrap_err().to_string();
    assert_eq!(refusal, "the witness has 14 variables, but the key is for 13");
}

#[derive(Clone, Copy)]
struct Outlined;

impl<F: PrimeField> ConstraintSynthesizer<F> for Outlined {
    fn generate_constraints(self, system: ConstraintSystemRef<F>) -> Result<(), SynthesisError> {
        let func = std::rc::Rc::new(outline_r1cs);
        system.set_instance_outliner(InstanceOutliner {
            pred_label: R1CS_PREDICATE_LABEL.into(),
            func,
        });
        Squares(3).generate_constraints(system)
    }
}

#[test]
fn a_circuit_may_outline_its_inputs_and_be_proved_on_every_thread_of_rayon() {
    let (engine, one) = (Engine::new(&Default::default()).unwrap(), Field::ONE);
    let key = Groth16::<Bn254>::generate_random_parameters_with_reduction(
        Outlined,
        &mut ark_std::test_rng(),
    )
    .unwrap();
    let prover = Prover::<Bn254, _>::new(&engine, &key).unwrap();
    let theirs = Groth16::<Bn254>::create_proof_with_reduction(Outlined, &key, one, one).unwrap();
    rayon::broadcast(|_| assert_eq!(prover.prove_with(Outlined, one, one).unwrap(), theirs));
}

/// The default reduction with its quotient doubled, and the bases for that halved.
struct Doubled;

impl R1CSToQAP for Doubled {
    fn instance_map_with_evaluation<F: PrimeField, D: EvaluationDomain<F>>(
        system: ConstraintSystemRef<F>,
        at: &F,
    ) -> Result<(Vec<F>, Vec<F>, Vec<F>, F, usize, usize), SynthesisError> {
        LibsnarkReduction::instance_map_with_evaluation::<F, D>(system, at)
    }

    fn witness_map_from_matrices<F: PrimeField, D: EvaluationDomain<F>>(
        matrices: &[Matrix<F>],
        inputs: usize,
        constraints: usize,
        witness: &[F],
    ) -> Result<Vec<F>, SynthesisError> {
        let map = LibsnarkReduction::witness_map_from_matrices::<F, D>;
        Ok(map(matrices, inputs, constraints, witness)?.iter().map(F::double).collect())
    }

    fn h_query_scalars<F: PrimeField, D: EvaluationDomain<F>>(
        powers: usize,
        at: F,
        vanishing: F,
        over_delta: F,
    ) -> Result<Vec<F>, SynthesisError> {
        LibsnarkReduction::h_query_scalars::<F, D>(powers, at, vanishing / F::from(2), over_delta)
    }
}

/// Its domain of 64 points is the least that fills the lanes.
fn equals_ark_groth16_in_process<Qap: R1CSToQAP>() {
    let (engine, one, circuit) =
        (Engine::new(&Default::default()).unwrap(), Field::ONE, Squares(33));
    let rng = &mut ark_std::test_rng();
    let key = Groth16::<Bn254, Qap>::generate_random_parameters_with_reduction(circuit, rng);
    let key = key.unwrap();
    let ours = Prover::<Bn254, _, Qap>::new(&engine, &key).unwrap().prove_with(circuit, one, one);
    let theirs = Groth16::<Bn254, Qap>::create_proof_with_reduction(circuit, &key, one, one);
    assert_eq!(ours.unwrap(), theirs.unwrap());
}

#[test]
fn the_default_reduction_runs_on_the_lanes_and_another_is_left_as_it_is() {
    equals_ark_groth16_in_process::<LibsnarkReduction>();
    equals_ark_groth16_in_process::<Doubled>();
}

#[test]
fn proofs_equal_those_of_ark_groth16_on_bn254() {
    equals_ark_groth16::<Bn254>();
}

#[test]
fn proofs_equal_those_of_ark_groth16_on_bls12_381() {
    equals_ark_groth16::<Bls12_381>();
}

#[test]
fn proofs_equal_those_of_ark_groth16_on_mnt4_298() {
    equals_ark_groth16::<ark_mnt4_298::MNT4_298>();
}

pub(crate) fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn element<F: Field>(value: &Value) -> F {
    let coefficients = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let parsed = coefficients.iter().map(|one| one.as_str().unwrap().parse().ok().unwrap());
    F::from_base_prime_field_elems(parsed).unwrap()
}

fn point<C: SWCurveConfig>(value: &Value) -> Affine<C> {
    assert_eq!(element::<C::BaseField>(&value[2]), C::BaseField::ONE);
    Affine::new(element(&value[0]), element(&value[1]))
}

/// `write` gives a shell the files of a `groth16` folder of the public vectors.
fn proves_for_snarkjs<E: Groups>(write: impl Fn(&Shell)) {
    let Dev { shell, server: _server } = &Dev::start("--workers 2");
    write(shell);
    let key = read_json(shell.path("verification_key.json"));
    let verifying = prepare_verifying_key(&VerifyingKey::<E> {
        alpha_g1: point(&key["vk_alpha_1"]),
        beta_g2: point(&key["vk_beta_2"]),
        gamma_g2: point(&key["vk_gamma_2"]),
        delta_g2: point(&key["vk_delta_2"]),
        gamma_abc_g1: key["IC"].as_array().unwrap().iter().map(point).collect(),
    });
    let proofs = ["", "", "--local"].map(|flags| {
        assert_eq!(shell.ok(&format!("prove circuit.zkey witness.wtns proof public {flags}")), "");
        let (proof, public) = (read_json(shell.path("proof")), read_json(shell.path("public")));
        assert_eq!((&proof["protocol"], &proof["curve"]), (&key["protocol"], &key["curve"]));
        assert_eq!(public, read_json(shell.path("public.json")));
        let proof =
            Proof { a: point(&proof["pi_a"]), b: point(&proof["pi_b"]), c: point(&proof["pi_c"]) };
        let mut public: Vec<E::ScalarField> =
            public.as_array().unwrap().iter().map(element).collect();
        assert!(Groth16::<E>::verify_proof(&verifying, &proof, &public).unwrap());
        public[0] += E::ScalarField::ONE;
        assert!(!Groth16::<E>::verify_proof(&verifying, &proof, &public).unwrap());
        proof
    });
    assert!(proofs[0].a != proofs[1].a && proofs[0].b != proofs[1].b);

    let mut witness = fs::read(shell.path("witness.wtns")).unwrap();
    *witness.iter_mut().nth_back(31).unwrap() ^= 1;
    shell.write("changed.wtns", witness);
    shell.refuses("prove circuit.zkey changed.wtns new public", "does not satisfy");
    assert!(!shell.path("new").exists());
}

pub(crate) fn copy(folder: &Path, shell: &Shell) {
    for file in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        shell.write(file.file_name().to_str().unwrap(), fs::read(file.path()).unwrap());
    }
}

#[test]
fn zkey_proofs_verify_on_bn254() {
    proves_for_snarkjs::<Bn254>(|shell| Ceremony::bn254().write_groth16(shell));
}

#[test]
fn zkey_proofs_verify_on_bls12_381() {
    proves_for_snarkjs::<Bls12_381>(|shell| Ceremony::bls12_381().write_groth16(shell));
}

#[test]
fn proofs_from_public_zkeys_verify() {
    let Some(root) = vectors("groth16") else { return };
    for name in ["multiplier2-bn254", "poseidon-bn254"] {
        proves_for_snarkjs::<Bn254>(|shell| copy(&root.join(name), shell));
    }
    proves_for_snarkjs::<Bls12_381>(|shell| copy(&root.join("multiplier2-bls12_381"), shell));
}

#[test]
fn a_witness_may_be_json() {
    let (shell, ceremony) = (Shell::new(), Ceremony::bn254());
    ceremony.write_groth16(&shell);
    let mut witness: Vec<_> = ceremony.witness(2).iter().map(ToString::to_string).collect();
    let prove = "prove --local circuit.zkey witness.json proof public";
    shell.write("witness.json", format!("{witness:#?}").replace(",\n]", "\n]"));
    shell.ok(prove);
    assert_eq!(read_json(shell.path("public")), read_json(shell.path("public.json")));
    witness.swap(2, 3);
    shell.write("witness.json", format!("{witness:?}"));
    shell.refuses(prove, "does not satisfy");
}

#[test]
fn a_key_gets_the_same_check_in_process_as_on_a_cluster() {
    let (Dev { shell, server: _server }, ceremony) = (&Dev::start(""), Ceremony::bls12_381());
    ceremony.write_groth16(shell);
    let mut key = fs::read(shell.path("circuit.zkey")).unwrap();
    let start = section(&key, 5).as_ptr().addr() - key.as_ptr().addr();
    let codec = PointCodec::new(ceremony.g1, PointEncoding::Montgomery).unwrap();
    key[start + 96..][..96].copy_from_slice(&codec.encode(&reference::curve_point(ceremony.g1, 1)));
    shell.write("circuit.zkey", key);
    for place in ["", "--local"] {
        let prove = format!("prove circuit.zkey witness.wtns proof public {place}");
        shell.refuses(&prove, "section `a`: point 1 is not in the prime-order subgroup");
        shell.refuses(&format!("{prove} --trusted"), "the proof does not verify");
    }
}

#[test]
fn files_that_do_not_belong_together_are_refused() {
    let (shell, ceremony, other) = (Shell::new(), Ceremony::bn254(), Ceremony::bls12_381());
    let rename = |name| fs::rename(shell.path("circuit.zkey"), shell.path(name)).unwrap();
    ceremony.write_plonk(&shell);
    rename("plonk");
    ceremony.write_groth16(&shell);
    rename("key");
    shell.write("witness", ceremony.wtns(&ceremony.witness(2)));
    shell.write("longer", ceremony.wtns(&ceremony.powers(215)));
    shell.write("foreign", other.wtns(&other.witness(2)));
    shell.write("list", r#"["1", "2"]"#);
    let mut damaged = fs::read(shell.path("longer")).unwrap();
    damaged[16] = 212;
    shell.write("damaged", damaged);
    for (arguments, cause) in [
        ("key damaged a b", "damaged: section 2 of 2 of the wtns file repeats an id, or runs past"),
        ("key longer a b", "longer: the witness has 215 variables, but the key is for 7"),
        ("key foreign a b", "is for bls12-381-g1, not for bn254-g1"),
        ("key list a b", "list: the witness has 2 variables, but the key is for 7"),
        ("key key a b", "key: this is a zkey file, not a wtns file"),
        ("key absent a b", "absent: No such file"),
        ("plonk witness a b", "a PLONK key"),
        ("witness key a b", "this is a wtns file, not a zkey file"),
    ] {
        shell.refuses(&format!("prove --local {arguments}"), cause);
    }
}

/// Whether the files of a proof are right for the shell's `verification_key.json`.
pub(crate) fn verifies(shell: &Shell, public: &str, proof: &str) -> bool {
    let [key, public, proof] = ["verification_key.json", public, proof]
        .map(|name| fs::read_to_string(shell.path(name)).unwrap());
    verify_snarkjs(&key, &public, &proof).unwrap()
}

/// Gives the shell's key other coefficients. Each is its matrix, row, variable and value.
fn edit_coefficients(shell: &Shell, edit: impl FnOnce(&mut [[u8; 44]])) {
    let mut key = fs::read(shell.path("circuit.zkey")).unwrap();
    let entries = &section(&key, 4)[4..];
    let (start, length) = (entries.as_ptr().addr() - key.as_ptr().addr(), entries.len());
    edit(key[start..][..length].as_chunks_mut().0);
    shell.write("circuit.zkey", key);
}

#[test]
fn coefficients_may_come_in_any_order_but_must_be_in_range() {
    let (shell, prove) = (Shell::new(), "prove --local circuit.zkey witness.wtns proof public");
    Ceremony::bn254().write_groth16(&shell);
    edit_coefficients(&shell, <[_]>::reverse);
    shell.ok(prove);
    let key = fs::read(shell.path("circuit.zkey")).unwrap();
    // The first matrix, row and variable that are too large, and a value that is.
    for (byte, value) in [(0, 2), (4, 8), (8, 7), (43, 0xff)] {
        shell.write("circuit.zkey", &key);
        edit_coefficients(&shell, |entries| entries[3][byte] = value);
        shell.refuses(prove, "circuit.zkey: the key's coefficient 3 is out of range");
    }
}

#[test]
fn a_prover_reads_its_key_only_once() {
    let (shell, ceremony) = (Shell::new(), Ceremony::bn254());
    ceremony.write_groth16(&shell);
    let engine = Engine::new(&Default::default()).unwrap();
    let prover = ZkeyProver::open(engine, &shell.path("circuit.zkey"), Check::Subgroup).unwrap();
    shell.write("circuit.zkey", "");
    let made = prover.prove(ceremony.wtns(&ceremony.witness(5))).unwrap();
    shell.write("proof", made.proof);
    shell.write("public", made.public);
    assert!(verifies(&shell, "public", "proof") && !verifies(&shell, "public.json", "proof"));
}

/// Writes a key and the witnesses `1.wtns` to `3.wtns`.
fn write_three_witnesses(shell: &Shell) -> Ceremony {
    let ceremony = Ceremony::bn254();
    ceremony.write_groth16(shell);
    for x in 1..=3 {
        shell.write(&format!("{x}.wtns"), ceremony.wtns(&ceremony.witness(x)));
    }
    ceremony
}

#[test]
fn many_witnesses_are_proved_in_one_command_which_shows_progress_and_names_the_jobs() {
    let Dev { shell, server } = &Dev::start("");
    let ceremony = write_three_witnesses(shell);
    let prove = "prove circuit.zkey --witnesses 3.wtns 1.wtns 2.wtns --out-dir a/b --json";
    let output = shell.command(prove).output().unwrap();
    let progress = String::from_utf8(output.stderr).unwrap();
    assert!((1..=3).all(|done| progress.contains(&format!("proved {done} of 3"))), "{progress}");
    let printed: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(printed["proofs"].as_array().unwrap().len(), 3);
    for (made, x) in printed["proofs"].as_array().unwrap().iter().zip([3, 1, 2]) {
        let [public, proof] = ["public", "proof"].map(|kind| format!("a/b/{x}.{kind}.json"));
        assert!(verifies(shell, &public, &proof));
        assert_eq!(made["witness"], format!("{x}.wtns"));
        assert_eq!(made["proof"], read_json(shell.path(&proof)));
        assert_eq!(made["public"][0], ceremony.witness(x)[1].to_string());
        for job in [&made["jobs"]["witness"], &made["jobs"]["quotient"]] {
            server.wait_for_log(job["ids"][0].as_str().unwrap());
            assert!(job["seconds"]["workers"].as_f64().unwrap() > 0.0);
        }
    }
    assert_eq!(server.metric("jobs_total", &[]), 6.0);

    let alone = shell.json("prove --local circuit.zkey 1.wtns proof public");
    assert_eq!(alone["jobs"]["witness"]["ids"], Value::Array(Vec::new()));
    assert!(["key", "quotient", "proof"].iter().all(|step| alone["seconds"][step].is_f64()));
}

#[test]
fn many_witnesses_stop_at_the_first_that_fails_and_overwrite_nothing() {
    let shell = Shell::new();
    let ceremony = write_three_witnesses(&shell);
    let prove = |rest: &str| format!("prove --local circuit.zkey {rest}");
    shell.write("wrong.wtns", ceremony.wtns(&ceremony.powers(7)));
    shell.write("1.public.json", "[]");
    for (arguments, cause) in [
        ("--witnesses 1.wtns absent --out-dir .", "absent: No such file"),
        ("--witnesses 1.wtns ./1.json --out-dir .", "would both be proved to ./1.proof.json"),
        ("--witnesses 1.wtns 1.public.json --out-dir .", "1.public.json is named twice"),
        ("--witnesses 1.wtns --out-dir 2.wtns", "2.wtns: File exists"),
        ("--witnesses 1.wtns", "--out-dir"),
        ("1.wtns 2.wtns 3.wtns --out-dir .", "cannot be used with"),
        ("1.wtns proof", "<PUBLIC.json>"),
    ] {
        shell.refuses(&prove(arguments), cause);
        assert!(!shell.path("1.proof.json").exists(), "{arguments}");
    }
    let some_wrong = prove("--witnesses 1.wtns 2.wtns wrong.wtns circuit.zkey --out-dir .");
    shell.refuses(&some_wrong, "error: wrong.wtns: the proof does not verify");
    assert!(verifies(&shell, "1.public.json", "1.proof.json"));
    assert!(verifies(&shell, "2.public.json", "2.proof.json"));
    assert!(!shell.path("wrong.proof.json").exists());
}
