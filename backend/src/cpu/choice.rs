//! Choosing among the CPU backends.

use super::Cpu;
use crate::{BackendKind, Error};

/// The first CPU backend that starts. One that computes wrongly is a sign of a bad machine, so
/// passing it over is logged.
pub(super) fn fastest_sound<T>(
    start: impl Fn(BackendKind) -> Result<T, Error>,
) -> Result<T, Error> {
    let [faster @ .., last] = Cpu::KINDS;
    for kind in faster {
        match start(kind) {
            Err(Error::Unavailable(_)) => {}
            Err(error @ Error::KnownAnswer { .. }) => {
                tracing::warn!(%error, "going on without {kind}")
            }
            started => return started,
        }
    }
    start(last)
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    };

    use bucketworks_curves::Group;
    use tracing::{Event, Level, Metadata, span};

    use super::*;

    struct Warnings(AtomicUsize);

    impl tracing::Subscriber for Warnings {
        fn enabled(&self, metadata: &Metadata<'_>) -> bool {
            *metadata.level() == Level::WARN
        }
        fn event(&self, _: &Event<'_>) {
            self.0.fetch_add(1, Relaxed);
        }
        fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
            span::Id::from_u64(1)
        }
        fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
        fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
        fn enter(&self, _: &span::Id) {}
        fn exit(&self, _: &span::Id) {}
    }

    #[test]
    fn a_backend_that_is_wrong_is_dropped_aloud_and_one_that_is_absent_silently() {
        let start = |backend| match backend {
            BackendKind::Ifma => Err(Error::Unavailable(backend)),
            BackendKind::Avx2 => Err(Error::KnownAnswer { backend, group: Group::Bn254G1 }),
            _ => Ok(backend),
        };
        let warnings = Arc::new(Warnings(0.into()));
        let chosen = tracing::subscriber::with_default(warnings.clone(), || fastest_sound(start));
        assert_eq!((chosen, warnings.0.load(Relaxed)), (Ok(BackendKind::Portable), 1));
    }
}
