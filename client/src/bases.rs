//! Finding, preparing and removing base sets.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bucketworks_curves::Group;
use bucketworks_proto::{
    Failure, Reason,
    v1::{self, bases_service_client::BasesServiceClient},
};

use crate::{Client, Error, Progress, connection::Link};

pub(crate) type Service = BasesServiceClient<Link>;

/// A base set that the cluster has.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BaseSet {
    /// A hash of its points, in 64 hex digits. It never changes.
    pub id: String,
    /// Its group.
    pub group: Group,
    /// The number of points.
    pub count: u64,
    /// Whether the points are known to be in the prime-order subgroup.
    pub subgroup_checked: bool,
    /// The names that stand for it.
    pub names: Vec<String>,
    /// Whether the cluster removes it once no job has used it for a while. See
    /// [`Client::lease_points`].
    pub leased: bool,
    /// When it was first stored, if the coordinator knows.
    pub added: Option<SystemTime>,
    /// When a job last used it, if one is known to have. This may be up to ten minutes too early.
    pub last_used: Option<SystemTime>,
    /// Whether it had names, and all of them have moved to other points. See [`Client::prune_bases`].
    pub orphaned: bool,
}

/// How much of a base set has its *table* on one worker. A table holds precomputed multiples of the
/// bases, which make MSMs faster.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Warmth {
    /// The worker's name.
    pub worker: String,
    /// How many of the set's points the worker has been given.
    pub points: u64,
    /// How many of those have their table.
    pub warm_points: u64,
    /// The table's memory.
    pub table_bytes: u64,
    /// The table's layout, in words for people.
    pub layout: String,
    /// Why the table cannot be built, if it cannot.
    pub failure: Option<String>,
}

/// The result of removing a name or an id.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Removal {
    /// Whether any set was removed. It is false if the set stays under another name, or if all the
    /// sets of a proving key stay.
    pub points_removed: bool,
    /// The ids of the sets that were removed. A coordinator of a release without proving keys gives
    /// none.
    pub removed: Vec<String>,
    /// The ids of the sets that stay, under another name or as leased sets.
    pub kept: Vec<String>,
}

fn warmths(workers: Vec<v1::Warmth>) -> Vec<Warmth> {
    let warmth =
        |v1::Warmth { worker, points, warm_points, table_bytes, layout, failure, .. }| {
            let failure = Some(failure).filter(|failure: &String| !failure.is_empty());
            Warmth { worker, points, warm_points, table_bytes, layout, failure }
        };
    workers.into_iter().map(warmth).collect()
}

pub(crate) fn base_set(set: Option<v1::BaseSet>) -> Result<BaseSet, Error> {
    let v1::BaseSet {
        id,
        group,
        count,
        subgroup_checked,
        names,
        leased,
        added_at,
        used_at,
        orphaned,
    } = set.ok_or_else(|| Failure::new(Reason::Internal, "the reply has no base set"))?;
    let [added, last_used] = [added_at, used_at].map(|seconds| {
        UNIX_EPOCH.checked_add(Duration::from_secs(seconds)).filter(|_| seconds > 0)
    });
    let group = group.parse()?;
    Ok(BaseSet { id, group, count, subgroup_checked, names, leased, added, last_used, orphaned })
}

impl Client {
    /// Every base set in a group that this version knows.
    pub async fn list_bases(&self) -> Result<Vec<BaseSet>, Error> {
        let list =
            |mut bases: Service| async move { bases.list_bases(v1::ListBasesRequest {}).await };
        let sets = self.unary(list).await?.bases.into_iter();
        sets.filter(|set| set.group.parse::<Group>().is_ok()).map(Some).map(base_set).collect()
    }

    /// The set with this name or id.
    pub async fn get_bases(&self, bases: &str) -> Result<BaseSet, Error> {
        #[cfg(feature = "engine")]
        if let Some(verifier) = self.verifier() {
            return verifier.get_bases(bases).await;
        }
        let request = &v1::GetBasesRequest { bases: bases.to_owned() };
        base_set(
            self.unary(|mut bases| async move { bases.get_bases(request.clone()).await })
                .await?
                .bases,
        )
    }

    /// Removes a name, an id or a [proving key](crate::Key).
    ///
    /// Removing a name also removes its set, unless that has another name. Removing an id removes
    /// the set with all its names. Removing a key also removes each of its sets that has no other
    /// name, except that one which a prover has asked to lease becomes a leased set if there is
    /// room.
    pub async fn remove_bases(&self, bases: &str) -> Result<Removal, Error> {
        #[cfg(feature = "engine")]
        if let Some(verifier) = self.verifier() {
            return verifier.remove_bases(bases).await;
        }
        let request = &v1::RemoveBasesRequest { bases: bases.to_owned() };
        let remove = |mut bases: Service| async move { bases.remove_bases(request.clone()).await };
        let v1::RemoveBasesResponse { points_removed, removed_ids, kept_ids } =
            self.unary(remove).await?;
        Ok(Removal { points_removed, removed: removed_ids, kept: kept_ids })
    }

    /// Has the workers build their tables of precomputed multiples for a set, and returns once
    /// those are ready. Without this call, a worker builds one only after enough jobs that it would
    /// have paid for itself.
    pub async fn prepare_bases(&self, bases: &str) -> Result<Vec<Warmth>, Error> {
        #[cfg(feature = "engine")]
        if let Some(verifier) = self.verifier() {
            return verifier.prepare_bases(bases).await;
        }
        let prepare = |link| async {
            let request = v1::PrepareBasesRequest { bases: bases.to_owned() };
            let mut reports = Service::new(link)
                .prepare_bases(request)
                .await
                .map_err(Error::from_status)?
                .into_inner();
            let mut last = Vec::new();
            while let Some(v1::PrepareBasesResponse { workers }) =
                reports.message().await.map_err(Error::from_status)?
            {
                (self.progress)(Progress {
                    step: "making tables",
                    done: workers.iter().map(|worker| worker.warm_points).sum(),
                    total: workers.iter().map(|worker| worker.points).sum(),
                });
                last = workers;
            }
            Ok(warmths(last))
        };
        self.connection.call(prepare).await
    }

    /// The workers that hold some of a set, and how much of it has a table on each.
    pub async fn warmth(&self, bases: &str) -> Result<Vec<Warmth>, Error> {
        let request = &v1::GetWarmthRequest { bases: bases.to_owned() };
        let ask = |mut bases: Service| async move { bases.get_warmth(request.clone()).await };
        Ok(warmths(self.unary(ask).await?.workers))
    }

    pub(crate) async fn unary<T, F: Future<Output = Result<tonic::Response<T>, tonic::Status>>>(
        &self,
        call: impl Fn(Service) -> F,
    ) -> Result<T, Error> {
        self.connection
            .call(|link| async {
                Ok(call(Service::new(link)).await.map_err(Error::from_status)?.into_inner())
            })
            .await
    }
}
