// Has snarkjs set a small circuit up, on the curve that the argument names.
//
// It writes circuit.zkey, verification_key.json and witness.wtns to the current folder, and a proof of snarkjs's own as
// their_proof.json and their_public.json. The circuit takes x to (x + 7) (3 - x) again and again, and its first and last x
// are public. Its domain has 64 points, the least that fills every lane.

import { writeFileSync } from "node:fs";
import { curves, groth16, powersOfTau, zKey } from "snarkjs";

const [LOG_SIZE, STEPS] = [6, 40];
const curve = await curves.getCurveFromName(process.argv[2]);
const reduce = (value) => ((value % curve.r) + curve.r) % curve.r;

function littleEndian(bytes, value) {
  return Buffer.from(BigInt(value).toString(16).padStart(2 * bytes, "0"), "hex").reverse();
}
const word = (value) => littleEndian(4, value);
const element = (value) => littleEndian(32, reduce(value));

// Each section is a nested list of buffers. They are numbered from 1.
function writeContainer(path, magic, version, sections) {
  const bodies = sections.map((parts) => Buffer.concat(parts.flat(Infinity)));
  const framed = bodies.flatMap((body, index) => [word(index + 1), littleEndian(8, body.length), body]);
  writeFileSync(path, Buffer.concat([Buffer.from(magic), word(version), word(bodies.length), ...framed]));
}

// The variables are one, the last x, and then the others in order.
const xs = [2n];
while (xs.length <= STEPS) xs.push(reduce((xs.at(-1) + 7n) * (3n - xs.at(-1))));
const witness = [1n, xs.at(-1), ...xs.slice(0, -1)];
const variable = (step) => (step === STEPS ? 1 : step + 2);
const sum = (...terms) => [word(terms.length), terms.map(([index, factor]) => [word(index), element(factor)])];
const constraints = Array.from({ length: STEPS }, (_, step) => [
  sum([0, 7n], [variable(step), 1n]),
  sum([0, 3n], [variable(step), -1n]),
  sum([variable(step + 1), 1n]),
]);

const field = [word(32), littleEndian(32, curve.r), word(witness.length)];
const [outputs, publicInputs, privateInputs, labels] = [1, 1, 0, witness.map((_, index) => littleEndian(8, index))];
const header = [field, [outputs, publicInputs, privateInputs].map(word), littleEndian(8, labels.length), word(STEPS)];
writeContainer("circuit.r1cs", "r1cs", 1, [header, constraints, labels]);
writeContainer("witness.wtns", "wtns", 2, [field, witness.map(element)]);

await powersOfTau.newAccumulator(curve, LOG_SIZE, "new.ptau");
await powersOfTau.contribute("new.ptau", "contributed.ptau", "first", "some entropy");
await powersOfTau.preparePhase2("contributed.ptau", "prepared.ptau");
await zKey.newZKey("circuit.r1cs", "prepared.ptau", "new.zkey");
await zKey.contribute("new.zkey", "circuit.zkey", "second", "more entropy");
writeFileSync("verification_key.json", JSON.stringify(await zKey.exportVerificationKey("circuit.zkey")));

const { proof, publicSignals } = await groth16.prove("circuit.zkey", "witness.wtns");
writeFileSync("their_proof.json", JSON.stringify(proof));
writeFileSync("their_public.json", JSON.stringify(publicSignals));
await curve.terminate();
