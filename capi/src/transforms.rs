//! `bucketworks_ntt`: checking its arguments, and keeping the tables of the cosets in use.

use std::{
    collections::VecDeque,
    num::NonZeroUsize,
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::Instant,
};

use bucketworks_client::{Group, InputError, ScalarEncoding};
use bucketworks_curves::ScalarCodec;
use bucketworks_embedding::log;
use bucketworks_ntt::{Coset, Element, Multiplier, Ntt};
use num_bigint::BigUint;
use rayon::{ThreadPool, ThreadPoolBuilder, prelude::*};

use crate::error::{Error, Result};

/// A prover has a few domains and cosets. Their tables grow only with the square root of the size.
const KEPT_COSETS: usize = 16;

/// A coset as the caller names it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct CosetName {
    pub(crate) group: Group,
    pub(crate) encoding: ScalarEncoding,
    pub(crate) size: usize,
    pub(crate) root: Element,
    pub(crate) shift: Element,
}

/// One provider's NTTs.
pub(crate) struct Transforms {
    threads: Option<NonZeroUsize>,
    /// It starts with the first NTT, and only if the threads are limited.
    pool: OnceLock<ThreadPool>,
    /// The last that was used comes first.
    kept: Mutex<VecDeque<(CosetName, Arc<Ntt>)>>,
    verbose: bool,
}

impl CosetName {
    /// Refuses the groups and encodings whose scalars are not [`Element`]s.
    pub(crate) fn check_field(group: Group, encoding: ScalarEncoding) -> Result<()> {
        if group.scalar_bytes() != size_of::<Element>() {
            return Err(Error::invalid(format!("there is no NTT for the scalars of {group}")));
        }
        match encoding {
            ScalarEncoding::Le | ScalarEncoding::Montgomery => Ok(()),
            _ => Err(Error::invalid(format!("an NTT does not take the encoding `{encoding}`"))),
        }
    }

    fn ntt(&self) -> Result<Ntt> {
        let Self { group, encoding, size, root, shift } = *self;
        if !size.is_power_of_two() {
            return Err(Error::invalid(format!(
                "there are {size} elements, which is no power of two"
            )));
        }
        let integer = |name: &str, element: &Element| {
            let decoded = ScalarCodec { group, encoding, reduce: false }.decode(element, 0);
            let refusal = |_| Error::invalid(format!("`{name}` is not below the group order"));
            decoded.map(|bytes| BigUint::from_bytes_le(&bytes)).map_err(refusal)
        };
        let (root, shift) = (integer("root", &root)?, integer("shift", &shift)?);
        let coset = Coset {
            modulus: group.parameters().order.clone(),
            log_size: size.ilog2(),
            root,
            shift,
        };
        Ntt::new(&coset, Multiplier::Auto).ok_or_else(|| {
            Error::invalid(format!("`root` must have order {size}, and `shift` must not be zero"))
        })
    }
}

impl Transforms {
    pub(crate) fn new(threads: Option<NonZeroUsize>, verbose: bool) -> Self {
        Self { threads, pool: OnceLock::new(), kept: Mutex::default(), verbose }
    }

    /// Takes coefficients in bit-reversed order to values, or back if it is `inverse`.
    pub(crate) fn run(
        &self,
        coset: &CosetName,
        inverse: bool,
        elements: &mut [Element],
    ) -> Result<()> {
        let (start, ntt, group) = (Instant::now(), self.tables(coset)?, coset.group);
        let mut work = || {
            check_range(group, elements)?;
            if inverse {
                ntt.interpolate(elements);
                ntt.reverse_order(elements);
            } else {
                ntt.reverse_order(elements);
                ntt.evaluate(elements);
            }
            Ok::<_, Error>(())
        };
        match self.pool()? {
            Some(pool) => pool.install(work)?,
            None => work()?,
        }
        if self.verbose {
            let millis = start.elapsed().as_secs_f64() * 1e3;
            log::line(format_args!("{group} NTT of {} elements, {millis:.2} ms", coset.size));
        }
        Ok(())
    }

    fn tables(&self, coset: &CosetName) -> Result<Arc<Ntt>> {
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        let known = kept.iter().position(|(name, _)| name == coset).and_then(|at| kept.remove(at));
        let ntt = known.map_or_else(|| coset.ntt().map(Arc::new), |(_, ntt)| Ok(ntt))?;
        kept.push_front((*coset, ntt.clone()));
        kept.truncate(KEPT_COSETS);
        Ok(ntt)
    }

    fn pool(&self) -> Result<Option<&ThreadPool>> {
        if let Some(threads) = self.threads.filter(|_| self.pool.get().is_none()) {
            let pool = ThreadPoolBuilder::new().num_threads(threads.get()).build();
            // Of two first calls at once, one drops its pool.
            self.pool.set(pool.map_err(Error::no_threads)?).ok();
        }
        Ok(self.pool.get())
    }
}

/// Names the first element that is not below the order.
fn check_range(group: Group, elements: &[Element]) -> Result<()> {
    let order = &group.parameters().order_words;
    let too_large = |element: &Element| {
        let words = element.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        words.rev().ge(order.iter().copied().rev())
    };
    match elements.par_iter().with_min_len(1 << 12).position_first(too_large) {
        Some(index) => Err(InputError::Scalar { index: index as u64 }.into()),
        None => Ok(()),
    }
}
