//! The three sweeps of Srazali's study of MNT4-298: size, window and scalar width.

use anyhow::Result;
use bucketworks_backend::Tuning;
use bucketworks_curves::{Group, reference};

use crate::{
    compare::Switches,
    input::{self, Input},
    race::race,
    report::head,
};

const GROUP: Group = Group::Mnt4_298G1;
/// The size at which the window and the width are swept.
const LOG_SIZE: u32 = 12;

pub(crate) fn run(switches: &Switches, repeats: usize) -> Result<()> {
    let full = GROUP.scalar_bits() as usize;
    let sizes = [4, 6, 8, 10, 12, 14].map(|log_size| (log_size, full, vec![None]));
    let windows = [(LOG_SIZE, full, (2..=16).step_by(2).map(Some).collect())];
    let widths = [1, 16, 32, 64, 128, 256].map(|bits| (LOG_SIZE, bits, vec![None]));

    head(&["Size", "Scalar bits", "Window", "Double-and-add, ms", "Ours, ms", "Ratio"]);
    for (log_size, bits, windows) in sizes.into_iter().chain(windows).chain(widths) {
        let input = Input::with_scalars(GROUP, input::scalars(GROUP, 1 << log_size, bits));
        let mut contestants = vec![input.contestant("double-and-add", || {
            Ok(reference::double_and_add(GROUP, &input.points, &input.scalars))
        })];
        for window in windows {
            let mut options = switches.options();
            Tuning::of(&mut options).window = window;
            contestants.push(input.engine(
                &window.map_or("auto".to_owned(), |bits: u32| bits.to_string()),
                &options,
            )?);
        }
        let times = race(&contestants, repeats)?;
        for ours in &times[1..] {
            let (baseline, ratio) = (times[0].mean_and_error(), times[0].over(ours).median);
            println!(
                "| 2^{log_size} | {bits} | {} | {baseline} | {} | {ratio:.0} |",
                ours.name,
                ours.mean_and_error()
            );
        }
    }
    Ok(())
}
