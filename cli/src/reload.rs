//! Files that a server reads again when they change, and on SIGHUP.
//!
//! Their contents are compared once a second. That sees every way of replacing a file, such as the
//! swap of a symbolic link higher up by which Kubernetes updates a Secret. A change is taken once two
//! looks agree, so that a file which is being written is not. Files that belong together, as a
//! certificate and its key do, are taken together or not at all.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use prometheus::{IntGauge, IntGaugeVec, Opts, Registry, register_int_gauge_vec_with_registry};
use tokio::{signal::unix::Signal, sync::watch, task::spawn_blocking, time::timeout};

use crate::security::read_text;

const POLL: Duration = Duration::from_secs(1);

/// The text of some files, by their paths.
pub(crate) type Texts = BTreeMap<PathBuf, String>;

/// Parses some files, and puts the result to use.
type Apply = Box<dyn Fn(&Texts) -> Result<()> + Send>;

/// All the files that a server watches.
pub(crate) struct Reloader {
    sets: Vec<FileSet>,
    failing: IntGaugeVec,
    /// For whoever parses certificates.
    pub(crate) expiry: IntGaugeVec,
}

/// Files that are taken together.
struct FileSet {
    name: &'static str,
    apply: Apply,
    /// Those that can be read again. A pipe, such as a shell's `<(...)`, keeps its first text.
    regular: Vec<PathBuf>,
    in_use: Texts,
    /// What the last look found, or why it found nothing.
    last_seen: Result<Texts, String>,
    /// Why the files as they are now are not in use.
    refusal: Option<String>,
    failing: IntGauge,
}

fn read_all(paths: &[PathBuf]) -> Result<Texts> {
    paths.iter().map(|path| Ok((path.clone(), read_text(path)?))).collect()
}

impl Reloader {
    pub(crate) fn new(registry: &Registry) -> Result<Self> {
        let gauges = |name: &str, help: &str, label: &str| {
            let opts = Opts::new(name, help).namespace("bucketworks");
            register_int_gauge_vec_with_registry!(opts, &[label], registry)
        };
        Ok(Self {
            sets: Vec::new(),
            failing: gauges("reload_failing", "1 while changed files cannot be used", "files")?,
            expiry: gauges(
                "certificate_expiry_timestamp_seconds",
                "When the certificate in use expires",
                "flag",
            )?,
        })
    }

    /// What `parse` makes of some files, now and after each change. It is also told whether there is
    /// an earlier value to fall back on. The log and the metrics call the files `name`.
    pub(crate) fn watch<'a, T: Send + Sync + 'static>(
        &mut self,
        name: &'static str,
        paths: impl IntoIterator<Item = &'a Path>,
        parse: impl Fn(&Texts, bool) -> Result<T> + Send + 'static,
    ) -> Result<watch::Receiver<T>> {
        let mut paths: Vec<_> = paths.into_iter().map(Path::to_owned).collect();
        let in_use = read_all(&paths)?;
        let (sender, receiver) = watch::channel(parse(&in_use, false)?);
        paths.retain(|path| path.is_file());
        self.sets.push(FileSet {
            name,
            apply: Box::new(move |texts| {
                sender.send_replace(parse(texts, true)?);
                Ok(())
            }),
            regular: paths,
            last_seen: Ok(in_use.clone()),
            in_use,
            refusal: None,
            failing: self.failing.with_label_values(&[name]),
        });
        Ok(receiver)
    }

    /// Looks at the files regularly, and takes them as they are at each signal.
    pub(crate) async fn run(self, mut hangup: Signal) -> Result<Infallible> {
        let mut sets = self.sets;
        loop {
            let signalled = timeout(POLL, hangup.recv()).await.is_ok();
            if signalled {
                tracing::info!("SIGHUP: reading any tokens and certificates again");
            }
            let look = move || {
                sets.iter_mut().for_each(|set| set.look(signalled));
                sets
            };
            sets = spawn_blocking(look).await?;
        }
    }
}

impl FileSet {
    /// Files that were refused are tried at every look, since a certificate may have become valid.
    fn look(&mut self, signalled: bool) {
        let with_pipes = |read: Texts| self.in_use.clone().into_iter().chain(read).collect();
        let seen: Result<Texts, _> =
            read_all(&self.regular).map(with_pipes).map_err(|error| format!("{error:#}"));
        let settled = std::mem::replace(&mut self.last_seen, seen.clone()) == seen;
        let pending = seen.as_ref() != Ok(&self.in_use) || self.refusal.is_some();
        if !(signalled || (settled && pending)) {
            return;
        }
        let applied = seen.and_then(|texts| match (self.apply)(&texts) {
            Ok(()) => Ok(texts),
            Err(error) => Err(format!("{error:#}")),
        });
        self.failing.set(applied.is_err().into());
        match applied {
            Ok(texts) => {
                tracing::info!(files = self.name, "reloaded");
                (self.in_use, self.refusal) = (texts, None);
            }
            Err(cause) => {
                if signalled || self.refusal.as_ref() != Some(&cause) {
                    tracing::error!(
                        files = self.name,
                        cause,
                        "cannot reload; keeping the old ones"
                    );
                }
                self.refusal = Some(cause);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_taken_once_it_has_settled_or_is_signalled() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "1").unwrap();
        let mut reloader = Reloader::new(&Registry::new()).unwrap();
        let parse = |texts: &Texts, _| Ok(texts.values().next().unwrap().parse::<u32>()?);
        let value = reloader.watch("number", [file.path()], parse).unwrap();
        let set = &mut reloader.sets[0];
        for (text, signalled, expected, failing) in [
            ("2", false, 1, 0),
            ("23", false, 1, 0),
            ("23", false, 23, 0),
            ("4", true, 4, 0),
            ("x", false, 4, 0),
            ("x", false, 4, 1),
            ("4", false, 4, 1),
            ("4", false, 4, 0),
        ] {
            std::fs::write(&file, text).unwrap();
            set.look(signalled);
            assert_eq!((*value.borrow(), set.failing.get()), (expected, failing), "{text}");
        }
    }
}
