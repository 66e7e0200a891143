//! Results as Markdown tables, each ratio beside its target.

use anyhow::Result;

use crate::race::{Contestant, Times, millis, race};

#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
    None,
}

impl Target {
    /// The bound, and whether this value misses it.
    pub(crate) fn verdict(self, found: f64) -> String {
        let (sign, bound, met) = match self {
            Self::AtLeast(bound) => ("≥", bound, found >= bound),
            Self::AtMost(bound) => ("≤", bound, found <= bound),
            Self::None => return String::new(),
        };
        format!("{sign} {bound}{}", if met { "" } else { ", **missed**" })
    }
}

/// Prints how many times as long `second` took as `first`.
pub(crate) fn row(case: &str, first: &Times, second: &Times, target: Target) {
    let ratio = second.over(first);
    let target = target.verdict(ratio.median);
    let [first, second] =
        [first, second].map(|times| format!("{} {}", times.name, millis(times.median())));
    println!("| {case} | {first} | {second} | {ratio} | {target} |");
}

pub(crate) fn pair(
    case: &str,
    contestants: [Contestant<'_>; 2],
    target: Target,
    repeats: usize,
) -> Result<()> {
    let times = race(&contestants, repeats)?;
    row(case, &times[0], &times[1], target);
    Ok(())
}

/// Prints the head of a Markdown table.
pub(crate) fn head(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

/// Prints the head of a table of [`row`]s.
pub(crate) fn head_of_rows() {
    head(&["Case", "Timed, ms", "Compared with, ms", "Times as long", "Target"]);
}
