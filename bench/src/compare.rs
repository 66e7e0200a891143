//! Free-form comparisons, for tuning.

use std::{num::NonZeroUsize, path::PathBuf, rc::Rc};

use anyhow::Result;
use bucketworks_backend::{
    Form, Group, Layout, Multipliers, Options, Runner, ScalarEncoding, Tuning,
};

use crate::{
    cluster, gnark,
    input::{Input, Shape},
    race::{millis, race},
    report::head,
};

/// Settings of the engine. Each that is left out is the engine's own choice.
#[derive(clap::Args)]
pub(crate) struct Switches {
    /// The engine's threads. The peers keep all cores
    #[arg(long)]
    threads: Option<NonZeroUsize>,
    /// Signed digits halve the buckets
    #[arg(long, action = clap::ArgAction::Set, default_value_t = true)]
    signed_digits: bool,
    /// Luo's gap method in the bucket reduction
    #[arg(long)]
    gap_reduction: Option<bool>,
}

impl Switches {
    pub(crate) fn options(&self) -> Options {
        let mut options = crate::options();
        options.threads = self.threads;
        let tuning = Tuning::of(&mut options);
        (tuning.signed_digits, tuning.gap_reduction) = (self.signed_digits, self.gap_reduction);
        options
    }
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Like every list here, separated by commas
    #[arg(long, value_delimiter = ',', default_value = "bn254-g1")]
    group: Vec<Group>,
    /// Base-2 logarithms of the sizes
    #[arg(long, value_delimiter = ',', default_value = "16", value_parser = clap::value_parser!(u32).range(..=28))]
    log_size: Vec<u32>,
    #[arg(long, value_enum, default_value = "uniform")]
    shape: Shape,
    /// Take the scalars from this file, in the `le` encoding, as far as the size reaches
    #[arg(long, conflicts_with = "shape")]
    scalars: Option<PathBuf>,
    #[command(flatten)]
    switches: Switches,
    /// Also run with each of these windows
    #[arg(long, value_delimiter = ',')]
    window: Vec<u32>,
    /// Also run with each of these batch sizes
    #[arg(long, value_delimiter = ',')]
    batch: Vec<usize>,
    /// Also run with GLV forced on or off: true, false
    #[arg(long, value_delimiter = ',')]
    glv: Vec<bool>,
    /// Also run with the merging of repeated scalars forced on or off: true, false
    #[arg(long, value_delimiter = ',')]
    merge: Vec<bool>,
    /// Also run in each of these forms: weierstrass, edwards
    #[arg(long, value_delimiter = ',')]
    form: Vec<Form>,
    /// Also run with tables that have a copy at each of these strides, and use all their columns
    #[arg(long, value_delimiter = ',')]
    stride: Vec<u32>,
    /// The multipliers of those tables: 1 or 1,2 or 1,3 or 1,2,3. Repeat the flag for several
    #[arg(long, default_value = "1")]
    multipliers: Vec<Multipliers>,
    /// Also run, with and without those tables, with windows in parts or whole: true, false
    #[arg(long, value_delimiter = ',')]
    parts: Vec<bool>,
    /// Also run through gRPC, with default settings
    #[arg(long)]
    grpc: bool,
    /// Run only this peer
    #[arg(long, conflicts_with = "alone", value_parser = ["arkworks", "blst", gnark::NAME, "halo2curves"])]
    peer: Option<String>,
    /// Leave the peers out
    #[arg(long)]
    alone: bool,
}

impl Args {
    fn input(&self, group: Group, log_size: u32) -> Result<Input> {
        let Some(path) = &self.scalars else { return Input::new(group, log_size, self.shape) };
        let mut scalars = std::fs::read(path)?;
        scalars.truncate(group.scalar_bytes() << log_size);
        Ok(Input::with_scalars(group, scalars))
    }

    pub(crate) fn run(&self, repeats: usize) -> Result<()> {
        let mut variants = vec![("bucketworks".to_owned(), self.switches.options())];
        let mut vary = |name: String, change: &dyn Fn(&mut Options)| {
            let mut options = self.switches.options();
            change(&mut options);
            variants.push((name, options));
        };
        self.window.iter().for_each(|&bits| {
            vary(format!("window {bits}"), &|options| Tuning::of(options).window = Some(bits))
        });
        self.batch.iter().for_each(|&size| {
            vary(format!("batch {size}"), &|options| Tuning::of(options).batch = Some(size))
        });
        self.glv.iter().for_each(|&glv| {
            vary(format!("GLV {glv}"), &|options| Tuning::of(options).glv = Some(glv))
        });
        self.merge.iter().for_each(|&merge| {
            vary(format!("merge {merge}"), &|options| {
                Tuning::of(options).merge_repeats = Some(merge)
            })
        });
        self.parts.iter().for_each(|&parts| {
            vary(format!("parts {parts}"), &|options| Tuning::of(options).parts = Some(parts))
        });
        self.form.iter().for_each(|&form| vary(form.to_string(), &|options| options.form = form));

        head(&["Group", "Size", "Contestant", "ms", "Times as long as the first"]);
        for &group in &self.group {
            for &log_size in &self.log_size {
                let input = self.input(group, log_size)?;
                let mut contestants: Vec<_> = variants
                    .iter()
                    .map(|(name, options)| input.engine(name, options))
                    .collect::<Result<_>>()?;
                for &multipliers in &self.multipliers {
                    for &stride in &self.stride {
                        let (layout, mut options) =
                            (Layout::new(group, stride, multipliers), self.switches.options());
                        Tuning::of(&mut options).whole_table = true;
                        let engine = Runner::cpu(&options)?;
                        let mut bases = engine.load_unchecked(group, &input.points)?;
                        engine.build(&mut bases, layout)?;
                        let (bases, input) = (Rc::new(bases), &input);
                        for parts in self.parts.iter().copied().map(Some).chain([None]) {
                            Tuning::of(&mut options).parts = parts;
                            let (engine, bases) = (Runner::cpu(&options)?, bases.clone());
                            let name = parts.map_or(layout.to_string(), |parts| {
                                format!("{layout}, parts {parts}")
                            });
                            contestants.push(input.contestant(&name, move || {
                                Ok(engine.msm_bytes(
                                    &bases,
                                    0,
                                    ScalarEncoding::Le,
                                    &input.scalars,
                                )?)
                            }));
                        }
                    }
                }
                if self.grpc {
                    contestants.push(cluster::contestant(&input, "through gRPC")?);
                }
                if !self.alone {
                    contestants.extend(input.peers(self.peer.as_deref())?);
                }
                let times = race(&contestants, repeats)?;
                for time in &times {
                    println!(
                        "| {group} | 2^{log_size} | {} | {} | {} |",
                        time.name,
                        millis(time.median()),
                        time.over(&times[0])
                    );
                }
            }
        }
        Ok(())
    }
}
