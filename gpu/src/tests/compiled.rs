//! What NVRTC makes of the kernels: their registers and their stacks.

use bucketworks_backend::Form;
use bucketworks_curves::{Check, Group};
use rayon::prelude::*;

use super::nvrtc;
use crate::{
    arithmetic::emit::Syntax,
    device::{Compiler, nvrtc::Nvrtc},
    model::Model,
    source,
};

/// By default a fifth of a card is left for stacks. An RTX 4090 holds 196,608 threads in 24 GiB,
/// which leaves each about 24 KiB. The manual names the one group that needs more.
fn stack_budget(group: Group) -> u32 {
    if group == Group::Mnt6_753G2 { 32 << 10 } else { 24 << 10 }
}

/// The registers of `accumulate`, its bytes of stack, and the most stack of any kernel.
fn usage(model: Model, capability: i32) -> [u32; 3] {
    let source = source::program(model, Syntax::Ptx, false);
    let compiled = nvrtc(capability).unwrap().build(&source).unwrap();
    assert!(compiled.cubin.starts_with(b"\x7fELF"));
    let properties = |kernel: &str| {
        let log =
            compiled.log.split_once(&format!("Function properties for {kernel}\n")).unwrap().1;
        let before = |what| log.split_once(what).unwrap().0.rsplit(' ').next().unwrap().parse();
        [" registers", " bytes stack frame"].map(|what| before(what).unwrap())
    };
    let [registers, own] = properties("accumulate");
    [
        registers,
        own,
        source::POINT_KERNELS.map(|kernel| properties(kernel)[1]).into_iter().max().unwrap(),
    ]
}

/// Prints the table of the manual. With `BUCKETWORKS_EVERY_KERNEL`, it has every group.
#[test]
fn nvrtc_compiles_the_kernels_within_their_registers_and_stacks() {
    use Group::*;
    if nvrtc(80).is_none() {
        return;
    }
    let every = std::env::var_os("BUCKETWORKS_EVERY_KERNEL").is_some();
    let some = [Bn254G1, Mnt4_298G1, Bls12_381G1, Bls12_377G1, Bn254G2, Mnt6_298G2, Bw6_761G1];
    let groups = if every { Group::ALL } else { &some };
    let models = groups.iter().flat_map(|&group| {
        [Form::Weierstrass, Form::Auto].map(|form| Model::new(group, form, Check::Subgroup))
    });
    let mut models: Vec<_> = models.collect();
    models.dedup();
    let rows = models.par_iter().map(|&model| {
        let name = format!("`{}`{}", model.group, if model.edwards { ", Edwards" } else { "" });
        let cells = [80, 89, 90].map(|capability| {
            let [registers, own, stack] = usage(model, capability);
            assert!(
                stack <= stack_budget(model.group),
                "{name} has {stack} bytes of stack on sm_{capability}"
            );
            // A few spilled words stay in the first cache, and buy room for one more block.
            if model.group.point_bytes() <= 96 {
                assert!(
                    registers <= 168 && own <= 128,
                    "{name} on sm_{capability}: {registers}, {own}"
                );
            }
            format!("{registers} | {stack}")
        });
        format!("| {name} | {} |\n", cells.join(" | "))
    });
    print!("{}", rows.collect::<String>());
}

#[test]
fn a_driver_gets_no_newer_nvrtc_than_itself() {
    let Some(newest) = nvrtc(80) else { return };
    let open =
        |driver| Nvrtc::open(driver, 80).map_or_else(|error| error.to_string(), |one| one.name());
    assert_eq!(open(13), newest.name());
    let older = open(12);
    assert!(
        older.starts_with("NVRTC 12.") || older.ends_with("put libnvrtc.so.12 on the library path")
    );
    assert!(open(11).ends_with("the driver is for CUDA 11, and the kernels need 12 or later"));
}
