//! Storing points, of which only the chunks that the cluster lacks are sent.

use std::sync::Arc;

use bucketworks_curves::{BasesId, Check, Digest, chunk_range};
use bucketworks_proto::{
    Failure, Reason,
    v1::{self, upload_bases_request::Part},
};

use crate::{
    BaseSet, Bases, Client, Error, Points, Progress,
    bases::{Service, base_set},
    connection::Link,
    job::BasesSource,
};

/// How often an upload starts again because chunks that it left out have gone meanwhile.
pub(crate) const RESENDS: usize = 3;

/// How to store a base set. Start from the default.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Upload {
    /// A name for it: up to 128 characters from `A-Za-z0-9._-`.
    pub name: Option<String>,
    /// Allows the name to move from other points.
    pub replace: bool,
    /// What is verified of each point. By default, that it is in the subgroup.
    pub check: Check,
}

/// Points that have been hashed, with all that it takes to send them.
#[derive(Clone)]
pub(crate) struct Registered {
    pub(crate) id: String,
    pub(crate) points: Points,
    pub(crate) header: v1::UploadHeader,
    /// Whether the cluster reads the chunks that it has, so that an upload mends all damaged ones.
    pub(crate) mends: bool,
    /// The points' tags, if a client that verifies registered them.
    #[cfg(feature = "engine")]
    pub(crate) tags: Option<Arc<crate::verify::Tags>>,
}

impl Registered {
    pub(crate) fn new(points: Points, header: v1::UploadHeader, digests: &[Digest]) -> Self {
        let id = BasesId::new(points.group(), points.count(), digests).to_string();
        let chunk_digests = digests.iter().flat_map(|digest| digest.0).collect();
        Self {
            id,
            points,
            header: v1::UploadHeader { chunk_digests, ..header },
            mends: true,
            #[cfg(feature = "engine")]
            tags: None,
        }
    }
}

fn is_denied(error: &Error) -> bool {
    matches!(error, Error::Failed(Failure { reason: Reason::PermissionDenied, .. }))
}

/// Explains a refusal to upload points that the cluster already has. A `compute` token is normally
/// enough for those, but not to raise their check from the curve to the subgroup.
fn blame_trust(error: Error) -> Error {
    match error {
        Error::Failed(failure) if failure.reason == Reason::PermissionDenied => {
            let cause = "the cluster has these points only as trusted ones, with no subgroup check";
            failure.within(format_args!("{cause}; trust them too, or have them checked")).into()
        }
        other => other,
    }
}

impl Client {
    /// Stores points as a base set. Only the chunks that the cluster lacks are sent, so calling
    /// this again resumes an upload that was cut off. The cluster reads those that it has, and any
    /// that are damaged are sent too.
    pub async fn add_bases(&self, points: &Points, upload: &Upload) -> Result<BaseSet, Error> {
        if upload.name.as_deref() == Some("") {
            return Err(Failure::invalid("the name is empty").into());
        }
        let header = v1::UploadHeader {
            points: Some(points.announce(upload.check)),
            name: upload.name.clone().unwrap_or_default(),
            replace: upload.replace,
            ..Default::default()
        };
        // Hashing reads every point, so first let the server refuse what the header alone rules out.
        let request = &v1::FindMissingChunksRequest { header: Some(header.clone()), verify: false };
        self.unary(|mut bases| async move { bases.find_missing_chunks(request.clone()).await })
            .await?;
        #[cfg(feature = "engine")]
        if let Some(verifier) = self.verifier() {
            return Box::pin(verifier.add_bases(points, header, upload.check)).await;
        }
        let set = self.hash(points, header).await?;
        self.connection.call(|link| self.upload(link, &set)).await
    }

    /// As [`Provider::register_points`](crate::Provider::register_points). The points are stored for
    /// good, or [leased](Self::lease_points) if the token allows only that. If the cluster has them,
    /// none is sent and a `compute` token is enough. If it loses them, a job sends them again.
    pub async fn register_points(&self, points: &Points, check: Check) -> Result<Bases, Error> {
        self.keep_points(points, check, false).await
    }

    /// As [`Self::register_points`], but the set is leased: it counts against the cluster's limit
    /// on leases, and goes once no job has used it for a time. A later job then reads `points` and
    /// sends them again. At the limit, the reason is [`Reason::LimitExceeded`].
    ///
    /// It needs a `prove` or a `manage` token, unless the cluster has the points. A set that is
    /// stored for good stays so, and a coordinator of a release without leases stores every set for
    /// good.
    pub async fn lease_points(&self, points: &Points, check: Check) -> Result<Bases, Error> {
        self.keep_points(points, check, true).await
    }

    async fn keep_points(
        &self,
        points: &Points,
        check: Check,
        lease: bool,
    ) -> Result<Bases, Error> {
        let header =
            v1::UploadHeader { points: Some(points.announce(check)), lease, ..Default::default() };
        #[cfg(feature = "engine")]
        if let Some(verifier) = self.verifier() {
            return Box::pin(verifier.keep_points(points, header, check)).await;
        }
        self.keep(self.hash(points, header).await?, check).await
    }

    /// Sees to it that the cluster has a set, asking for no more rights than that takes.
    pub(crate) async fn keep(&self, set: Registered, check: Check) -> Result<Bases, Error> {
        let stored = match self.get_bases(&set.id).await {
            Err(Error::Failed(Failure { reason: Reason::UnknownBases, .. })) => None,
            stored => Some(stored?),
        };
        let upload = || self.connection.call(|link| self.upload_registered(link, &set));
        match stored {
            None => upload().await?,
            Some(stored) if check == Check::Subgroup && !stored.subgroup_checked => {
                upload().await.map_err(blame_trust)?;
            }
            // An upload renews the lease, or ends it by storing the set for good. It sends only the
            // chunks that the set has lost.
            Some(stored) if stored.leased || set.header.lease => {
                let set = Registered { mends: false, ..set.clone() };
                match self.connection.call(|link| self.upload(link, &set)).await {
                    Err(error) if !is_denied(&error) => return Err(error),
                    _ => {}
                }
            }
            Some(_) => {}
        }
        Ok(Bases(BasesSource::Registered(Arc::new(set))))
    }

    /// Uploads a registered set, or leases it if the token may not store it for good.
    pub(crate) async fn upload_registered(
        &self,
        link: Link,
        set: &Registered,
    ) -> Result<(), Error> {
        match self.upload(link.clone(), set).await {
            Err(error) if is_denied(&error) && !set.header.lease => {
                let mut leased = set.clone();
                leased.header.lease = true;
                self.upload(link, &leased).await.map(drop)
            }
            settled => settled.map(drop),
        }
    }

    /// Sends the chunks that the cluster lacks. A removal of the same points may delete others after
    /// the cluster has said which those are, and then it is asked again.
    pub(crate) async fn upload(&self, link: Link, set: &Registered) -> Result<BaseSet, Error> {
        for _ in 0..RESENDS {
            match self.send_missing(link.clone(), set).await {
                Err(Error::Failed(Failure { reason: Reason::ChunksMissing, .. })) => {}
                settled => return settled,
            }
        }
        self.send_missing(link, set).await
    }

    async fn send_missing(&self, link: Link, set: &Registered) -> Result<BaseSet, Error> {
        let (mut service, progress) = (Service::new(link), self.progress.clone());
        let (mut header, points) = (set.header.clone(), set.points.clone());
        let request =
            v1::FindMissingChunksRequest { header: Some(header.clone()), verify: set.mends };
        let found = service.find_missing_chunks(request).await.map_err(Error::from_status)?;
        let missing = found.into_inner().missing_chunks;
        let chunks = (0..).take(points.chunks().count());
        header.skipped_chunks =
            chunks.filter(|index| missing.binary_search(index).is_err()).collect();

        let call = |messages| async move { service.upload_bases(messages).await };
        let produce = move |send: &dyn Fn(v1::UploadBasesRequest) -> bool| {
            send(Part::Header(header).into());
            let total = points.count();
            for chunk in missing.into_iter().map(|index| chunk_range(index as usize, total)) {
                if !points.send(chunk.clone(), |piece| send(Part::Points(piece).into()))? {
                    break;
                }
                progress(Progress { step: "sending points", done: chunk.end, total });
            }
            Ok(())
        };
        base_set(Self::stream(call, produce).await?.bases)
    }

    pub(crate) async fn hash(
        &self,
        points: &Points,
        header: v1::UploadHeader,
    ) -> Result<Registered, Error> {
        Ok(Registered::new(points.clone(), header, &self.digests(points).await?))
    }
}
