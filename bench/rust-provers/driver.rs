//! The commands that both provers have: `setup`, `prove` or `verify`, then `LOG_SIZE DIR`.
//!
//! `prove` loads its key, prints `ready`, and makes one proof for each line on stdin. So a benchmark
//! can give several builds their turns, and time nothing but the proof.

use std::{env, fs, io, path::Path, time::Instant};

pub trait ProofSystem {
    /// Makes the keys for a circuit of about `2^log_size` rows.
    fn setup(log_size: u32) -> Vec<u8>;
    /// Returns what makes a proof.
    fn prover(log_size: u32, keys: &[u8]) -> impl Fn() -> Vec<u8>;
    fn verify(log_size: u32, keys: &[u8], proof: &[u8]) -> bool;
}

pub fn run<System: ProofSystem>() {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [command, log_size, dir] = &arguments[..] else { panic!("expected COMMAND LOG_SIZE DIR") };
    let log_size = log_size.parse().unwrap();
    let [keys, proof] = ["keys", "proof"].map(|name| Path::new(dir).join(name));
    match command.as_str() {
        "setup" => {
            fs::create_dir_all(dir).unwrap();
            fs::write(keys, System::setup(log_size)).unwrap();
        }
        "prove" => {
            let keys = fs::read(keys).unwrap();
            let prove = System::prover(log_size, &keys);
            println!("ready");
            for _ in io::stdin().lines() {
                let start = Instant::now();
                let bytes = prove();
                let millis = start.elapsed().as_secs_f64() * 1e3;
                fs::write(&proof, bytes).unwrap();
                println!("proved in {millis:.2} ms");
            }
        }
        "verify" => {
            let [keys, proof] = [keys, proof].map(|file| fs::read(file).unwrap());
            assert!(System::verify(log_size, &keys, &proof), "the proof is wrong");
        }
        _ => panic!("expected setup, prove or verify"),
    }
}
