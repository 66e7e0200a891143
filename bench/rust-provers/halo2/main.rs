//! halo2-axiom with SHPLONK on BN254. Each row squares a scalar of full size and adds a digit,
//! which a lookup keeps in range.

#[path = "../driver.rs"]
mod driver;

use halo2_axiom::{
    SerdeFormat::RawBytesUnchecked,
    circuit::{Layouter, SimpleFloorPlanner, Value},
    halo2curves::bn256::{Bn256, Fr, G1Affine},
    plonk::{
        Advice, Circuit, Column, ConstraintSystem, Error, Fixed, Instance, ProvingKey, TableColumn,
        VerifyingKey, create_proof, keygen_pk, keygen_vk, verify_proof,
    },
    poly::{
        Rotation,
        kzg::{
            commitment::{KZGCommitmentScheme, ParamsKZG},
            multiopen::{ProverSHPLONK, VerifierSHPLONK},
            strategy::SingleStrategy,
        },
    },
    transcript::{
        Blake2bRead, Blake2bWrite, Challenge255, TranscriptReadBuffer, TranscriptWriterBuffer,
    },
};
use rand::thread_rng;

type Kzg = KZGCommitmentScheme<Bn256>;

const START: u64 = 3;
const DIGITS: usize = 64;
/// halo2 keeps the last rows for blinding.
const SPARE_ROWS: usize = 16;

#[derive(Clone, Copy)]
struct Chain {
    log_size: u32,
}

#[derive(Clone)]
struct Columns {
    value: Column<Advice>,
    digit: Column<Advice>,
    active: Column<Fixed>,
    start: Column<Instance>,
    digits: TableColumn,
}

impl Circuit<Fr> for Chain {
    type Config = Columns;
    type FloorPlanner = SimpleFloorPlanner;
    type Params = ();

    fn without_witnesses(&self) -> Self {
        *self
    }

    fn configure(system: &mut ConstraintSystem<Fr>) -> Columns {
        let (value, digit) = (system.advice_column(), system.advice_column());
        let (active, start) = (system.fixed_column(), system.instance_column());
        let digits = system.lookup_table_column();
        system.enable_equality(value);
        system.enable_equality(start);
        system.create_gate("square and add", |cells| {
            let now = cells.query_advice(value, Rotation::cur());
            let next = now.square() + cells.query_advice(digit, Rotation::cur());
            let error = cells.query_advice(value, Rotation::next()) - next;
            [cells.query_fixed(active, Rotation::cur()) * error]
        });
        system.lookup("digit", |cells| vec![(cells.query_advice(digit, Rotation::cur()), digits)]);
        Columns { value, digit, active, start, digits }
    }

    fn synthesize(&self, columns: Columns, mut layouter: impl Layouter<Fr>) -> Result<(), Error> {
        layouter.assign_table(
            || "digits",
            |mut table| {
                (0..DIGITS).try_for_each(|row| {
                    let digit = Value::known(Fr::from(row as u64));
                    table.assign_cell(|| "digit", columns.digits, row, || digit)
                })
            },
        )?;
        let first = layouter.assign_region(
            || "chain",
            |mut region| {
                let mut value = Fr::from(START);
                let first = region.assign_advice(columns.value, 0, Value::known(value)).cell();
                for row in 0..(1 << self.log_size) - SPARE_ROWS {
                    let digit = Fr::from((row * 7 % DIGITS) as u64);
                    value = value * value + digit;
                    region.assign_fixed(columns.active, row, Fr::from(1));
                    region.assign_advice(columns.digit, row, Value::known(digit));
                    region.assign_advice(columns.value, row + 1, Value::known(value));
                }
                Ok(first)
            },
        )?;
        layouter.constrain_instance(first, columns.start, 0);
        Ok(())
    }
}

impl driver::ProofSystem for Chain {
    fn setup(log_size: u32) -> Vec<u8> {
        let (circuit, mut keys) = (Self { log_size }, Vec::new());
        let params = ParamsKZG::<Bn256>::setup(log_size, thread_rng());
        let key = keygen_pk(&params, keygen_vk(&params, &circuit).unwrap(), &circuit).unwrap();
        params.write_custom(&mut keys, RawBytesUnchecked).unwrap();
        key.write(&mut keys, RawBytesUnchecked).unwrap();
        keys
    }

    fn prover(log_size: u32, mut keys: &[u8]) -> impl Fn() -> Vec<u8> {
        let params = ParamsKZG::<Bn256>::read_custom(&mut keys, RawBytesUnchecked).unwrap();
        let key =
            ProvingKey::<G1Affine>::read::<_, Self>(&mut keys, RawBytesUnchecked, ()).unwrap();
        move || {
            let mut transcript = Blake2bWrite::<_, G1Affine, Challenge255<_>>::init(Vec::new());
            create_proof::<Kzg, ProverSHPLONK<_>, _, _, _, _>(
                &params,
                &key,
                &[Self { log_size }],
                &[&[&[Fr::from(START)]]],
                thread_rng(),
                &mut transcript,
            )
            .unwrap();
            transcript.finalize()
        }
    }

    fn verify(_: u32, mut keys: &[u8], proof: &[u8]) -> bool {
        let params = ParamsKZG::<Bn256>::read_custom(&mut keys, RawBytesUnchecked).unwrap();
        // A proving key starts with its verifying key.
        let key =
            VerifyingKey::<G1Affine>::read::<_, Self>(&mut keys, RawBytesUnchecked, ()).unwrap();
        verify_proof::<Kzg, VerifierSHPLONK<_>, _, _, _>(
            &params,
            &key,
            SingleStrategy::new(&params),
            &[&[&[Fr::from(START)]]],
            &mut Blake2bRead::<_, G1Affine, Challenge255<_>>::init(proof),
        )
        .is_ok()
    }
}

fn main() {
    driver::run::<Chain>();
}
