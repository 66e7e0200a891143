//! Looking after a cluster's store: pruning sets, and checking that their chunks are sound.

use bucketworks_proto::v1;

use crate::{
    BaseSet, Client, Error, Progress,
    bases::{Service, base_set},
};

/// Which sets to prune. Start from the default, which takes the [orphaned](BaseSet::orphaned) ones.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Pruning {
    /// Also takes the sets that are stored for good and have never had a name.
    pub unnamed: bool,
    /// Only says what would go.
    pub dry_run: bool,
}

/// What reading a set from the store has found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Integrity {
    /// The set's id. There is none if the fault is a name that cannot be read.
    pub id: Option<String>,
    /// One of its names.
    pub name: Option<String>,
    /// The chunks that it should have.
    pub chunks: u32,
    /// The indices of the chunks that the store lacks.
    pub missing_chunks: Vec<u32>,
    /// The indices of the chunks that are not what was stored.
    pub damaged_chunks: Vec<u32>,
    /// Why its chunks could not be read at all.
    pub fault: Option<String>,
}

impl Integrity {
    /// Whether nothing is missing or damaged. Otherwise, adding the same points again mends the
    /// set.
    pub fn is_sound(&self) -> bool {
        self.missing_chunks.is_empty() && self.damaged_chunks.is_empty() && self.fault.is_none()
    }
}

impl Client {
    /// Removes sets that have no name, and returns them. One that a prover has asked to lease becomes
    /// a leased set instead, if there is room, and is returned as such.
    pub async fn prune_bases(&self, pruning: &Pruning) -> Result<Vec<BaseSet>, Error> {
        let request = v1::PruneBasesRequest { unnamed: pruning.unnamed, dry_run: pruning.dry_run };
        let prune = |mut bases: Service| async move { bases.prune_bases(request).await };
        let pruned = self.unary(prune).await?.bases;
        #[cfg(feature = "engine")]
        if let Some(verifier) = self.verifier().filter(|_| !pruning.dry_run) {
            verifier.remove_tags_of(pruned.iter().map(|set| set.id.clone()).collect()).await?;
        }
        pruned.into_iter().map(Some).map(base_set).collect()
    }

    /// Has the coordinator read every chunk of a set, of a key's sets, or with `None` of all sets.
    /// Nothing in the store changes.
    pub async fn verify_bases(&self, bases: Option<&str>) -> Result<Vec<Integrity>, Error> {
        if bases == Some("") {
            return Err(bucketworks_proto::Failure::invalid("the name is empty").into());
        }
        let verify = |link| async {
            let request = v1::VerifyBasesRequest { bases: bases.unwrap_or_default().to_owned() };
            let response = Service::new(link).verify_bases(request).await;
            let (mut reports, mut sets) =
                (response.map_err(Error::from_status)?.into_inner(), vec![]);
            while let Some(report) = reports.message().await.map_err(Error::from_status)? {
                let (done, total) = (report.read_chunks.into(), report.chunks.into());
                (self.progress)(Progress { step: "reading chunks", done, total });
                add_report(&mut sets, report);
            }
            Ok(sets)
        };
        self.connection.call(verify).await
    }
}

/// Adds a report to the results. A large set has several reports in a row, which are merged.
fn add_report(sets: &mut Vec<Integrity>, report: v1::VerifyBasesResponse) {
    let v1::VerifyBasesResponse { id, name, chunks, missing_chunks, damaged_chunks, fault, .. } =
        report;
    let [id, name, fault] =
        [id, name, fault].map(|text| Some(text).filter(|text| !text.is_empty()));
    match sets.last_mut().filter(|last| id.is_some() && last.id == id) {
        Some(last) => {
            last.missing_chunks.extend(missing_chunks);
            last.damaged_chunks.extend(damaged_chunks);
        }
        None => sets.push(Integrity { id, name, chunks, missing_chunks, damaged_chunks, fault }),
    }
}
