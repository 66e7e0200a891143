//! The gRPC handlers, which only convert and forward.

use std::sync::Arc;

use bucketworks_proto::{
    Failure, Reader,
    v1::{
        bases_service_server::BasesService, cluster_service_server::ClusterService,
        msm_service_server::MsmService, *,
    },
};
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::oneshot;
use tonic::{Request, Response, Status, Streaming};
use tracing::Instrument;

use crate::{
    Coordinator, State,
    access::{Action, Grant, require},
    admission::Place,
    catalog::Name,
    compute::compute,
    intake::Delivery,
    integrity, prepare,
    recognise::recognise,
    record::JobRecord,
    removal,
    status::status,
    upload::{IncomingUpload, Interruptions},
};

type RpcResult<T> = Result<Response<T>, Status>;

impl Coordinator {
    /// Reads the header of a stream whose token allows this action.
    async fn open<M: bucketworks_proto::Request>(
        &self,
        action: Action,
        request: Request<Streaming<M>>,
    ) -> Result<(Grant, M::Header, Reader<M>), Failure> {
        let grant = Grant::of(&request);
        grant.allow(action)?;
        let (header, reader) = Reader::open(request).await?;
        Ok((grant, header, reader.with_min_rate(self.0.limits.min_rate)))
    }

    /// Runs a job. Its record is made first, so that even a refused job gets a line in the log.
    async fn job<M: bucketworks_proto::Request<Header = ComputeHeader> + 'static>(
        &self,
        request: Request<Streaming<M>>,
        delivery: Delivery,
    ) -> Result<ComputeResponse, Failure> {
        let mut record = JobRecord::new(&self.0, Grant::of(&request).label, request.metadata());
        let (span, effort) = (record.span.clone(), record.effort.clone());
        let job = async {
            let (grant, header, reader) = self.open(Action::RunJob, request).await?;
            let party = grant.job_party(header.priority());
            compute(&self.0, party, header, (reader, delivery), &mut record).await
        };
        let result = effort.count(job.instrument(span)).await;
        record.close(result)
    }

    /// Makes a change that needs a `manage` token. It is spawned, because a handler is dropped when
    /// its client goes, and would leave its locks behind.
    async fn change<
        M,
        T: Send + 'static,
        F: Future<Output = Result<T, Failure>> + Send + 'static,
    >(
        &self,
        request: Request<M>,
        change: impl FnOnce(Arc<State>, M) -> F,
    ) -> Result<T, Failure> {
        let party = Grant::of(&request).upload_party();
        let change = change(self.0.clone(), require(Action::Manage, request)?);
        let span = tracing::info_span!("change", label = self.0.labels[party.label]);
        tokio::spawn(change.instrument(span)).await?
    }
}

#[tonic::async_trait]
impl MsmService for Coordinator {
    type SendPiecesStream = BoxStream<'static, Result<SendPiecesResponse, Status>>;

    async fn compute(
        &self,
        request: Request<Streaming<ComputeRequest>>,
    ) -> RpcResult<ComputeResponse> {
        Ok(Response::new(self.job(request, Delivery::Bytes).await?))
    }

    async fn compute_in_pieces(
        &self,
        request: Request<Streaming<ComputeInPiecesRequest>>,
    ) -> RpcResult<ComputeInPiecesResponse> {
        let response = self.job(request, Delivery::Pieces).await?;
        Ok(Response::new(ComputeInPiecesResponse { response: Some(response) }))
    }

    async fn send_pieces(
        &self,
        request: Request<Streaming<SendPiecesRequest>>,
    ) -> RpcResult<Self::SendPiecesStream> {
        let (grant, header, reader) = self.open(Action::RunJob, request).await?;
        let closed = self.0.open_jobs.join(grant.label, &header.join_key, reader)?;
        // Ending the response stream ends the call, so keep it open until the job has read this
        // stream.
        let end = stream::pending().take_until(closed);
        Ok(Response::new(stream::iter([Ok(SendPiecesResponse {})]).chain(end).boxed()))
    }
}

#[tonic::async_trait]
impl ClusterService for Coordinator {
    async fn get_status(&self, request: Request<GetStatusRequest>) -> RpcResult<GetStatusResponse> {
        Ok(Response::new(status(&self.0, &Grant::of(&request)).await))
    }
}

#[tonic::async_trait]
impl BasesService for Coordinator {
    type PrepareBasesStream = BoxStream<'static, Result<PrepareBasesResponse, Status>>;
    type VerifyBasesStream = BoxStream<'static, Result<VerifyBasesResponse, Status>>;

    async fn upload_bases(
        &self,
        request: Request<Streaming<UploadBasesRequest>>,
    ) -> RpcResult<UploadBasesResponse> {
        // A token that may not even lease is turned away before its header is waited for.
        let (grant, header, reader) = self.open(Action::Lease, request).await?;
        grant.allow(Action::of_upload(&header))?;
        let (party, state) = (grant.upload_party(), self.0.clone());
        let span = tracing::info_span!("upload", label = state.labels[party.label]);
        // Spawned, because this future is dropped when the client goes, and the upload must clear up.
        let (_present, gone) = oneshot::channel::<()>();
        let upload = async move {
            let check = IncomingUpload::new(&state, header);
            let (place, upload) = Place::take(&state, party, check).await?;
            upload.run(party, reader, Interruptions { place: &place, gone }).await
        };
        let upload = tokio::spawn(upload.instrument(span));
        Ok(Response::new(UploadBasesResponse {
            bases: Some(upload.await.map_err(Failure::from)??),
        }))
    }

    async fn find_missing_chunks(
        &self,
        request: Request<FindMissingChunksRequest>,
    ) -> RpcResult<FindMissingChunksResponse> {
        let (grant, FindMissingChunksRequest { header, verify }) =
            (Grant::of(&request), request.into_inner());
        let header = header.unwrap_or_default();
        grant.allow(Action::of_upload(&header))?;
        let (party, check) = (grant.upload_party(), IncomingUpload::new(&self.0, header));
        // Reading a whole set is as much work as an upload, so it counts against the same limit.
        let missing_chunks = if verify {
            let (place, upload) = Place::take(&self.0, party, check).await?;
            tokio::select! {
                missing = upload.missing(party, true) => missing?,
                failure = place.displaced() => return Err(failure.into()),
            }
        } else {
            check.await?.missing(party, false).await?
        };
        Ok(Response::new(FindMissingChunksResponse { missing_chunks }))
    }

    async fn recognise_bases(
        &self,
        request: Request<RecogniseBasesRequest>,
    ) -> RpcResult<RecogniseBasesResponse> {
        let party = Grant::of(&request).upload_party();
        let chunk_digests = recognise(&self.0, party, request.into_inner()).await?.into();
        Ok(Response::new(RecogniseBasesResponse { chunk_digests }))
    }

    async fn list_bases(&self, _: Request<ListBasesRequest>) -> RpcResult<ListBasesResponse> {
        Ok(Response::new(ListBasesResponse { bases: self.0.catalog.list().await? }))
    }

    async fn get_bases(&self, request: Request<GetBasesRequest>) -> RpcResult<GetBasesResponse> {
        let bases = self.0.catalog.get(&request.get_ref().bases).await?;
        Ok(Response::new(GetBasesResponse { bases: Some(bases) }))
    }

    async fn remove_bases(
        &self,
        request: Request<RemoveBasesRequest>,
    ) -> RpcResult<RemoveBasesResponse> {
        let remove = |state, RemoveBasesRequest { bases }| removal::remove(state, bases);
        Ok(Response::new(self.change(request, remove).await?))
    }

    async fn prune_bases(
        &self,
        request: Request<PruneBasesRequest>,
    ) -> RpcResult<PruneBasesResponse> {
        Ok(Response::new(PruneBasesResponse { bases: self.change(request, removal::prune).await? }))
    }

    async fn name_key(&self, request: Request<NameKeyRequest>) -> RpcResult<NameKeyResponse> {
        let name_key = |state: Arc<State>, request: NameKeyRequest| async move {
            let name = Name::of_key(&request.name, request.sections)?;
            match (request.dry_run, request.replace) {
                (true, true) => Ok(None),
                (true, false) => state.catalog.check_unclaimed(&name).await.map(|()| None),
                (false, replace) => {
                    state.catalog.name_stored(&name, replace).await?;
                    tracing::info!(name = name.text, "named a key");
                    state.catalog.get_key(&name.text).await.map(Some)
                }
            }
        };
        Ok(Response::new(NameKeyResponse { key: self.change(request, name_key).await? }))
    }

    async fn get_key(&self, request: Request<GetKeyRequest>) -> RpcResult<GetKeyResponse> {
        let key = self.0.catalog.get_key(&request.get_ref().name).await?;
        Ok(Response::new(GetKeyResponse { key: Some(key) }))
    }

    async fn verify_bases(
        &self,
        request: Request<VerifyBasesRequest>,
    ) -> RpcResult<Self::VerifyBasesStream> {
        let party = Grant::of(&request).upload_party();
        let bases = require(Action::Manage, request)?.bases;
        let reports = integrity::verify(self.0.clone(), party, &bases).await?;
        Ok(Response::new(reports.err_into().boxed()))
    }

    async fn prepare_bases(
        &self,
        request: Request<PrepareBasesRequest>,
    ) -> RpcResult<Self::PrepareBasesStream> {
        let party = Grant::of(&request).upload_party();
        let manifest = self.0.catalog.resolve(&require(Action::Manage, request)?.bases).await?;
        let reports = prepare::prepare(self.0.clone(), party, manifest.into()).await?;
        Ok(Response::new(
            reports.map_ok(|workers| PrepareBasesResponse { workers }).err_into().boxed(),
        ))
    }

    async fn get_warmth(&self, request: Request<GetWarmthRequest>) -> RpcResult<GetWarmthResponse> {
        let manifest = self.0.catalog.resolve(&request.get_ref().bases).await?;
        Ok(Response::new(GetWarmthResponse { workers: prepare::warmth(&self.0, &manifest).await }))
    }
}
