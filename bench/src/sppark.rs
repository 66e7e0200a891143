//! The CUDA backend beside sppark, which `scripts/bench-sppark` compiles into a library per group.
#![allow(unsafe_code)]

use std::{ffi::c_void, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, ensure};
use bucketworks_backend::{BackendKind, Cpu, Runner};
use bucketworks_curves::{Check, PointCodec, PointEncoding};
use bucketworks_gpu::{Gpu, Options};
use libloading::Library;

use crate::{
    input::{Input, Shape},
    race::{Contestant, race},
    report::{Target, head_of_rows, row},
    targets::{BLS12_381, BN254},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where the libraries are
    #[arg(long)]
    libraries: PathBuf,
    /// The base-2 logarithm of the size
    #[arg(long, default_value = "22")]
    log_size: u32,
}

/// sppark with its bases on the card.
struct Peer {
    library: Library,
    state: *mut c_void,
}

impl Drop for Peer {
    fn drop(&mut self) {
        // SAFETY: this is the signature in `peer.cu`, and the state is from `peer_new`.
        unsafe {
            if let Ok(free) = self.library.get::<unsafe extern "C" fn(*mut c_void)>(b"peer_free") {
                free(self.state);
            }
        }
    }
}

impl Args {
    pub(crate) fn run(&self, repeats: usize) -> Result<()> {
        let gpu = Gpu::new(
            BackendKind::Cuda,
            &Options::default(),
            Arc::new(Cpu::new(&Default::default())?),
        )?;
        println!("Card: {}.\n", gpu.device_name());
        head_of_rows();
        for group in [BN254, BLS12_381] {
            let (input, case) = (
                Input::new(group, self.log_size, Shape::Uniform)?,
                format!("{group}, 2^{}", self.log_size),
            );
            let contestants = [
                ours(&gpu, &input, "ours", 0)?,
                ours(&gpu, &input, "with a table", gpu.resident_bytes() / 2)?,
                self.peer(&input)?,
            ];
            let times = race(&contestants, repeats)?;
            row(&case, &times[0], &times[2], Target::AtLeast(1.0));
            row(&case, &times[1], &times[2], Target::AtLeast(1.2));
            drop(contestants);
            for (name, shape) in [
                ("equal scalars", Shape::EqualScalars),
                ("equal bases", Shape::EqualBases),
                ("all 0 or 1", Shape::Bits),
            ] {
                let skewed = Input::new(group, self.log_size, shape)?;
                let times = race(
                    &[ours(&gpu, &input, "uniform", 0)?, ours(&gpu, &skewed, name, 0)?],
                    repeats,
                )?;
                row(&case, &times[0], &times[1], Target::AtMost(1.0));
            }
        }
        Ok(())
    }

    fn peer<'a>(&self, input: &'a Input) -> Result<Contestant<'a>> {
        type New = unsafe extern "C" fn(*const u8, usize) -> *mut c_void;
        type Msm = unsafe extern "C" fn(*mut c_void, *const u8, usize, *mut u8) -> i32;
        let (codec, path) = (
            PointCodec::new(input.group, PointEncoding::Montgomery)?,
            self.libraries.join(format!("{}.so", input.group)),
        );
        let (points, count) =
            (codec.encode(&input.points), input.points.len() / codec.point_bytes());
        // SAFETY: the library is `peer.cu`, these are its signatures, and there are `count` points.
        let (peer, msm) = unsafe {
            let library = Library::new(&path).context("run `scripts/bench-sppark`")?;
            let (state, msm) = (
                library.get::<New>(b"peer_new")?(points.as_ptr(), count),
                *library.get::<Msm>(b"peer_msm")?,
            );
            (Peer { library, state }, msm)
        };
        ensure!(!peer.state.is_null(), "sppark cannot put its bases on the card");
        Ok(input.contestant("sppark", move || {
            let (peer, _alive, mut sum) = (&peer, &points, vec![0; codec.point_bytes()]);
            // SAFETY: the library is still loaded, there are `count` scalars, and `sum` holds a point.
            let code = unsafe { msm(peer.state, input.scalars.as_ptr(), count, sum.as_mut_ptr()) };
            ensure!(code == 0, "sppark failed with CUDA's error {code}");
            Ok(codec.decode(&sum, 0, Check::Curve)?)
        }))
    }
}

fn ours<'a>(gpu: &Gpu, input: &'a Input, name: &str, table_memory: u64) -> Result<Contestant<'a>> {
    let engine = Runner::on(Arc::new(gpu.clone()));
    let mut bases = engine.load_unchecked(input.group, &input.points)?;
    engine.prepare(&mut bases, table_memory)?;
    Ok(input.loaded(name, engine, bases))
}
