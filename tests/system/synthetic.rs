//! Small key and witness files, made from secrets that the tests know.
//!
//! Every point is a known multiple of the generator. So the right answer of an MSM is a sum of
//! integers and one multiplication, and owes nothing to the readers under test.

use bucketworks_curves::{Group, PointCodec, PointEncoding, reference};
use num_bigint::BigUint;
use serde_json::{Value, json};

use crate::harness::{Shell, le};

/// Domains have `2^LOG_SIZE` points. On BLS12-381, it takes eight for the roots of unity of snarkjs
/// to differ from those of arkworks.
pub(crate) const LOG_SIZE: u32 = 3;
const SIZE: usize = 1 << LOG_SIZE;

/// A ceremony on one curve.
#[derive(Clone)]
pub(crate) struct Ceremony {
    pub(crate) g1: Group,
    pub(crate) g2: Group,
    pub(crate) tau: BigUint,
}

/// Multiples of a group's generator.
pub(crate) fn multiples(group: Group, encoding: PointEncoding, factors: &[BigUint]) -> Vec<u8> {
    let raw = factors.iter().flat_map(|factor| {
        let factor = le(group, [factor % &group.parameters().order]);
        reference::double_and_add(group, &group.generator(), &factor)
    });
    PointCodec::new(group, encoding).unwrap().encode(&raw.collect::<Vec<_>>())
}

/// As snarkjs and halo2 store them.
fn stored(group: Group, factors: &[BigUint]) -> Vec<u8> {
    multiples(group, PointEncoding::Montgomery, factors)
}

/// As snarkjs prints one: projective, in decimal.
fn json_point(group: Group, factor: &BigUint) -> Value {
    let raw = multiples(group, PointEncoding::Raw, std::slice::from_ref(factor));
    let numbers = raw.chunks(8 * group.parameters().field_words);
    let numbers: Vec<_> = numbers.map(|bytes| BigUint::from_bytes_le(bytes).to_string()).collect();
    match &numbers[..] {
        [x, y] => json!([x, y, "1"]),
        both => json!([both[..2], both[2..], ["1", "0"]]),
    }
}

/// The JSON form of a setup of [`Ceremony::eth_setup`].
pub(crate) fn as_json(text: &str) -> Value {
    let points: Vec<_> = text.lines().skip(2).map(|line| format!("0x{line}")).collect();
    let count: usize = text.lines().next().unwrap().parse().unwrap();
    let mut json = json!({ "g1_lagrange": points[..count], "g2_monomial": points[count..][..2] });
    if points.len() > count + 2 {
        json["g1_monomial"] = json!(points[count + 2..]);
    }
    json
}

fn words(words: &[usize]) -> Vec<u8> {
    words.iter().flat_map(|&word| (word as u32).to_le_bytes()).collect()
}

/// A prime in the header of an iden3 container.
fn prime(prime: &BigUint) -> Vec<u8> {
    let bytes = prime.to_bytes_le();
    [words(&[bytes.len()]), bytes].concat()
}

pub(crate) fn container(magic: &str, version: usize, sections: &[(usize, Vec<u8>)]) -> Vec<u8> {
    let mut file = [magic.into(), words(&[version, sections.len()])].concat();
    for (id, body) in sections {
        file.extend(words(&[*id, body.len(), 0]));
        file.extend(body);
    }
    file
}

impl Ceremony {
    pub(crate) fn bn254() -> Self {
        Self { g1: Group::Bn254G1, g2: Group::Bn254G2, tau: 1_234_567u32.into() }
    }

    pub(crate) fn bls12_381() -> Self {
        Self { g1: Group::Bls12_381G1, g2: Group::Bls12_381G2, ..Self::bn254() }
    }

    /// It has no G2.
    pub(crate) fn pasta(group: Group) -> Self {
        Self { g1: group, g2: group, ..Self::bn254() }
    }

    fn order(&self) -> &'static BigUint {
        &self.g1.parameters().order
    }

    fn divide(&self, a: BigUint, b: &BigUint) -> BigUint {
        a * b.modinv(self.order()).unwrap() % self.order()
    }

    fn subtract(&self, a: &BigUint, b: &BigUint) -> BigUint {
        (a + self.order() - b % self.order()) % self.order()
    }

    fn dot(&self, a: &[BigUint], b: &[BigUint]) -> BigUint {
        a.iter().zip(b).map(|(a, b)| a * b).sum::<BigUint>() % self.order()
    }

    fn powers_of(&self, base: &BigUint, count: usize) -> Vec<BigUint> {
        (0..count).map(|power| base.modpow(&power.into(), self.order())).collect()
    }

    pub(crate) fn powers(&self, count: usize) -> Vec<BigUint> {
        self.powers_of(&self.tau, count)
    }

    /// The roots of unity that a tool derives from `generator`, which is 5 or 7.
    pub(crate) fn domain(&self, generator: u8, size: usize) -> Vec<BigUint> {
        let root = BigUint::from(generator).modpow(&((self.order() - 1u8) / size), self.order());
        self.powers_of(&root, size)
    }

    /// The value at `x` of each Lagrange polynomial of a domain.
    fn lagrange_at(&self, x: &BigUint, domain: &[BigUint]) -> Vec<BigUint> {
        let value = |own: &BigUint| {
            let others = domain.iter().filter(|other| *other != own);
            let product = |x| others.clone().map(|other| self.subtract(x, other)).product();
            self.divide(product(x), &(product(own) % self.order()))
        };
        domain.iter().map(value).collect()
    }

    pub(crate) fn lagrange(&self, generator: u8, size: usize) -> Vec<BigUint> {
        self.lagrange_at(&self.tau, &self.domain(generator, size))
    }

    /// Ethereum's text, with these multiples as its first and last G1 points.
    pub(crate) fn eth_setup(&self, lagrange: &[BigUint], monomial: &[BigUint]) -> String {
        let lines = |group: Group, factors| {
            let points = multiples(group, PointEncoding::ZcashCompressed, factors);
            points.chunks(group.point_bytes() / 2).map(|point| hex::encode(point) + "\n").collect()
        };
        let [first, g2, last]: [String; 3] =
            [lines(self.g1, lagrange), lines(self.g2, &self.powers(2)), lines(self.g1, monomial)];
        format!("{}\n2\n{first}{g2}{last}", lagrange.len())
    }

    /// halo2's parameters, with these multiples as their G1 points.
    pub(crate) fn halo2(&self, monomial: &[BigUint], lagrange: &[BigUint]) -> Vec<u8> {
        self.halo2_in(PointEncoding::Montgomery, monomial, lagrange)
    }

    pub(crate) fn halo2_in(
        &self,
        encoding: PointEncoding,
        monomial: &[BigUint],
        lagrange: &[BigUint],
    ) -> Vec<u8> {
        let (k, g1) = (monomial.len().ilog2() as usize, [monomial, lagrange].concat());
        let g2 = multiples(self.g2, encoding, &self.powers(2));
        [words(&[k]), multiples(self.g1, encoding, &g1), g2].concat()
    }

    /// The parameters of Zcash's halo2, in which a point is x with the parity of y in its top bit.
    pub(crate) fn ipa(&self, monomial: &[BigUint], lagrange: &[BigUint]) -> Vec<u8> {
        let factors = [monomial, lagrange, &self.powers(2)].concat();
        let mut file = words(&[monomial.len().ilog2() as usize]);
        for point in multiples(self.g1, PointEncoding::Raw, &factors).chunks(64) {
            file.extend(&point[..31]);
            file.push(point[31] | point[32] << 7);
        }
        file
    }

    /// gnark's `kzg.ProvingKey`.
    pub(crate) fn gnark(&self, encoding: PointEncoding, factors: &[BigUint]) -> Vec<u8> {
        [(factors.len() as u32).to_be_bytes().into(), multiples(self.g1, encoding, factors)]
            .concat()
    }

    /// A file that is prepared for phase 2, with alpha and beta 1.
    pub(crate) fn ptau(&self) -> Vec<u8> {
        let header = [prime(&self.g1.parameters().modulus), words(&[LOG_SIZE as usize; 2])];
        let levels = |last: u32| -> Vec<_> {
            (0..=last).flat_map(|level| self.lagrange(5, 1 << level)).collect()
        };
        let (powers, basis) =
            (stored(self.g1, &self.powers(SIZE)), stored(self.g1, &levels(LOG_SIZE)));
        let sections = [
            (1, header.concat()),
            (2, stored(self.g1, &self.powers(2 * SIZE - 1))),
            (3, stored(self.g2, &self.powers(SIZE))),
            (4, powers.clone()),
            (5, powers),
            (6, stored(self.g2, &self.powers(1))),
            (7, words(&[0])),
            (12, stored(self.g1, &levels(LOG_SIZE + 1))),
            (13, stored(self.g2, &levels(LOG_SIZE))),
            (14, basis.clone()),
            (15, basis),
        ];
        container("ptau", 1, &sections)
    }

    fn zkey_header(&self, variables: usize) -> Vec<u8> {
        [prime(&self.g1.parameters().modulus), prime(self.order()), words(&[variables, 1, SIZE])]
            .concat()
    }

    /// Writes `circuit.zkey`, with the sections that a PLONK key's commitments need, and those
    /// commitments in `verification_key.json`.
    pub(crate) fn write_plonk(&self, shell: &Shell) {
        let powers = self.powers(SIZE + 6);
        let mut sections =
            vec![(1, words(&[2])), (2, self.zkey_header(4)), (14, stored(self.g1, &powers))];
        let mut key = json!({ "power": LOG_SIZE });
        for (selector, id) in ["Qm", "Ql", "Qr", "Qo", "Qc"].into_iter().zip(7..) {
            let coefficients = self.powers_of(&BigUint::from(id).pow(40), SIZE);
            key[selector] = json_point(self.g1, &self.dot(&coefficients, &powers));
            let montgomery = coefficients.iter().map(|value| (value << 256) % self.order());
            sections.push((id, le(self.g1, montgomery)));
        }
        shell.write("circuit.zkey", container("zkey", 1, &sections));
        shell.write("verification_key.json", key.to_string());
    }

    pub(crate) fn wtns(&self, values: &[BigUint]) -> Vec<u8> {
        let header = [prime(self.order()), words(&[values.len()])].concat();
        container("wtns", 2, &[(1, header), (2, le(self.g1, values.to_vec()))])
    }

    /// The variables of the circuit of [`Self::write_groth16`]: one, the result, and each x.
    pub(crate) fn witness(&self, x: u8) -> Vec<BigUint> {
        let next = |x: &BigUint| Some((x + 7u8) * 3u8 * x % self.order());
        let mut steps: Vec<_> =
            std::iter::successors(Some(x.into()), next).take(STEPS + 1).collect();
        steps.rotate_right(1);
        [vec![1u8.into()], steps].concat()
    }

    /// Writes the files of a `groth16` folder of the public vectors; see docs/contributing.md. The
    /// circuit takes x to `(x + 7) * 3 x` several times, and its result is public.
    pub(crate) fn write_groth16(&self, shell: &Shell) {
        let (g1, g2, witness) = (self.g1, self.g2, self.witness(2));
        let [alpha, beta, gamma, delta] = [11u8, 13, 17, 19].map(BigUint::from);
        let (entries, domain) = (entries(), self.domain(5, SIZE));

        // The polynomials of each variable in A, B and C, at some point.
        let polynomials = |x: &BigUint| {
            let (basis, mut values) = (
                self.lagrange_at(x, &domain),
                [(); 3].map(|()| vec![BigUint::ZERO; witness.len()]),
            );
            for &[matrix, row, variable, value] in &entries {
                values[matrix][variable] += &basis[row] * value;
            }
            values
        };
        // `a b - c` for this witness, which is zero on the domain.
        let remainder = |x: &BigUint| {
            let [a, b, c] = polynomials(x).map(|values| self.dot(&values, &witness));
            self.subtract(&(a * b), &c)
        };
        let [a, b, c] = polynomials(&self.tau);
        let mixed = |variable: usize, divisor| {
            self.divide(&beta * &a[variable] + &alpha * &b[variable] + &c[variable], divisor)
        };
        let inputs = [0, 1].map(|variable| mixed(variable, &gamma));
        let private: Vec<_> = (2..witness.len()).map(|variable| mixed(variable, &delta)).collect();
        let odd = |all: Vec<BigUint>| all.into_iter().skip(1).step_by(2);
        let h: Vec<_> =
            odd(self.lagrange(5, 2 * SIZE)).map(|value| self.divide(value, &delta)).collect();

        let fixed =
            [(g1, &alpha), (g1, &beta), (g2, &beta), (g2, &gamma), (g1, &delta), (g2, &delta)];
        let mut header = self.zkey_header(witness.len());
        header.extend(
            fixed
                .into_iter()
                .flat_map(|(group, factor)| stored(group, std::slice::from_ref(factor))),
        );
        // The key has no matrix C, and keeps its values times R^2.
        let kept: Vec<_> = entries.iter().filter(|entry| entry[0] < 2).collect();
        let mut coefficients = words(&[kept.len()]);
        for entry in kept {
            coefficients.extend(words(&entry[..3]));
            coefficients.extend(le(g1, [(BigUint::from(entry[3]) << 512) % self.order()]));
        }
        // In the order in which snarkjs writes them.
        let sections = [
            (1, words(&[1])),
            (2, header),
            (4, coefficients),
            (3, stored(g1, &inputs)),
            (9, stored(g1, &h)),
            (8, stored(g1, &private)),
            (5, stored(g1, &a)),
            (6, stored(g1, &b)),
            (7, stored(g2, &b)),
        ];
        shell.write("circuit.zkey", container("zkey", 1, &sections));
        shell.write("witness.wtns", self.wtns(&witness));
        shell.write("public.json", json!([witness[1].to_string()]).to_string());
        let key = json!({
            "protocol": "groth16",
            "curve": if g1 == Group::Bn254G1 { "bn128" } else { "bls12381" },
            "vk_alpha_1": json_point(g1, &alpha),
            "vk_beta_2": json_point(g2, &beta),
            "vk_gamma_2": json_point(g2, &gamma),
            "vk_delta_2": json_point(g2, &delta),
            "IC": inputs.map(|input| json_point(g1, &input)),
        });
        shell.write("verification_key.json", key.to_string());
        let h_scalars = odd(self.domain(5, 2 * SIZE)).map(|x| remainder(&x).to_string());
        let sums = json!({
            "nPublic": 1,
            "A_sec5_w": json_point(g1, &self.dot(&a, &witness)),
            "B1_sec6_w": json_point(g1, &self.dot(&b, &witness)),
            "B2_sec7_w": json_point(g2, &self.dot(&b, &witness)),
            "C_sec8_w_from_nPublic_plus_1": json_point(g1, &self.dot(&private, &witness[2..])),
            "h_scalars": h_scalars.collect::<Value>(),
            "H_sec9_h": json_point(g1, &self.divide(remainder(&self.tau), &delta)),
        });
        shell.write("derived_expected_msm.json", sums.to_string());
    }
}

/// The constraints of the Groth16 circuit. With those of its inputs, they leave a row of the domain
/// empty.
const STEPS: usize = SIZE - 3;

/// Each entry of the circuit's matrices: A, B or C, its row, its variable and its value.
fn entries() -> Vec<[usize; 4]> {
    let step = |row| {
        let (x, next) = (row + 2, if row + 1 == STEPS { 1 } else { row + 3 });
        [[0, row, x, 1], [0, row, 0, 7], [1, row, x, 3], [2, row, next, 1]]
    };
    // snarkjs gives the constant one and each public input a row of A.
    (0..STEPS).flat_map(step).chain([0, 1].map(|input| [0, STEPS + input, input, 1])).collect()
}
