//! The machine of a worker, as a plan sees it: this one, or one that is only described.

use std::{num::NonZeroUsize, sync::Arc};

use anyhow::{Context, Result, ensure};
use bucketworks_backend::{Backend, BackendKind, Check, Cpu, Group, Options};

use crate::backends::{EngineFlags, WorkerBackends};

/// Planning a table starts a described machine's threads, so their number has a limit.
const MOST_THREADS: usize = 1024;
/// What a worker keeps for bases and tables on a card of 80 GB, by default.
const H100_ROOM: u64 = 59 << 30;

/// The machines whose speed has been measured.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(super) enum MachineKind {
    /// A CPU without AVX2, at the speed of a Zen 3 that leaves it unused
    Portable,
    /// A CPU with AVX2, at the speed of a Zen 3
    Avx2,
    /// A CPU with AVX-512 IFMA, at the speed of a Zen 4
    Ifma,
    /// One NVIDIA H100 of 80 GB
    H100,
}

impl MachineKind {
    /// The cost model's additions a second, from measured times of `bn254-g1`. A
    /// worker states a rounder and higher figure, which only has to rank it among others.
    fn speed(self, threads: usize) -> f64 {
        match self {
            Self::Portable => 3.4e6 * threads as f64,
            Self::Avx2 => 9.4e6 * threads as f64,
            Self::Ifma => 12e6 * threads as f64,
            Self::H100 => 2.8e9,
        }
    }

    /// The bytes of a base as it holds it. SIMD lanes leave some bits of each word unused.
    fn base_bytes(self, group: Group) -> u64 {
        let (words, degree) = (group.parameters().field_words, group.parameters().degree);
        let pair_words = match (self, words) {
            (Self::Avx2, 4) => 9,
            (Self::Avx2, 5) => 11,
            (Self::Avx2, 6) => 14,
            (Self::Avx2, 12) => 28,
            (Self::Ifma, 5) => 12,
            (Self::Ifma, 6) => 16,
            (Self::Ifma, 12) => 30,
            // A GPU holds this group in Edwards form, which has a third coordinate.
            (Self::H100, _) if group == Group::Bls12_377G1 => 3 * words,
            _ => 2 * words,
        };
        (8 * pair_words * degree) as u64
    }
}

pub(super) struct Machine {
    pub(super) name: &'static str,
    pub(super) threads: usize,
    /// In the cost model's additions a second.
    pub(super) speed: f64,
    pub(super) base_bytes: u64,
    /// Has the machine's costs of tables. There is none for a GPU that is only described.
    pub(super) backend: Option<Arc<dyn Backend>>,
    /// The bases and tables that fit on its GPU, if it has one.
    pub(super) card_room: Option<u64>,
}

impl Machine {
    /// This one, as a worker with these flags would use it.
    pub(super) fn present(engine: &EngineFlags, group: Group) -> Result<Self> {
        let WorkerBackends { large: backend, table_room, .. } = engine.worker(NonZeroUsize::MIN)?;
        let (name, threads) = (backend.name(), backend.threads());
        Ok(Self {
            name,
            threads,
            // A GPU measures itself.
            speed: name
                .parse()
                .map_or_else(|_| backend.speed(), |kind: MachineKind| kind.speed(threads)),
            base_bytes: backend.load(group, &group.generator(), Check::Subgroup)?.bytes as u64,
            card_room: table_room.checked_mul(2),
            backend: Some(backend),
        })
    }

    pub(super) fn described(
        kind: MachineKind,
        threads: Option<NonZeroUsize>,
        group: Group,
    ) -> Result<Self> {
        let (name, base_bytes) = (kind.into(), kind.base_bytes(group));
        if kind == MachineKind::H100 {
            let (threads, card_room) = (threads.map_or(1, NonZeroUsize::get), Some(H100_ROOM));
            let speed = kind.speed(threads);
            return Ok(Self { name, threads, speed, base_bytes, backend: None, card_room });
        }
        let threads = threads.with_context(|| format!("`--machine {name}` needs `--threads`"))?;
        ensure!(threads.get() <= MOST_THREADS, "a machine has at most {MOST_THREADS} threads");
        // The CPU backends differ in speed and in the size of a base, but all rank tables alike.
        let mut options = Options::default();
        (options.backend, options.threads) = (BackendKind::Portable, Some(threads));
        let backend: Arc<dyn Backend> = Arc::new(Cpu::new(&options)?);
        let (threads, speed) = (threads.get(), kind.speed(threads.get()));
        Ok(Self { name, threads, speed, base_bytes, backend: Some(backend), card_room: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_described_base_has_the_size_of_a_real_one() {
        for backend in Cpu::KINDS {
            let mut options = Options::default();
            options.backend = backend;
            let Ok(cpu) = Cpu::new(&options) else { continue };
            let kind: MachineKind = cpu.name().parse().unwrap();
            for &group in Group::ALL {
                let real = cpu.load(group, &group.generator(), Check::Subgroup).unwrap().bytes;
                assert_eq!(kind.base_bytes(group), real as u64, "{backend} {group}");
            }
        }
    }
}
