//! The gRPC handlers, which only convert and forward.

use bucketworks_proto::{
    Failure, Reader,
    v1::{
        bases_service_server::BasesService, cluster_service_server::ClusterService,
        msm_service_server::MsmService, *,
    },
};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use tonic::{Request, Response, Status, Streaming};

use crate::{
    Coordinator,
    access::{Action, Roles, require},
    compute::compute,
    prepare,
    status::status,
    upload::IncomingUpload,
};

type RpcResult<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl MsmService for Coordinator {
    async fn compute(
        &self,
        request: Request<Streaming<ComputeRequest>>,
    ) -> RpcResult<ComputeResponse> {
        let (header, reader) = Reader::open(require(Action::RunJob, request)?).await?;
        Ok(Response::new(compute(&self.0, header, reader).await?))
    }
}

#[tonic::async_trait]
impl ClusterService for Coordinator {
    async fn get_status(&self, _: Request<GetStatusRequest>) -> RpcResult<GetStatusResponse> {
        Ok(Response::new(status(&self.0).await))
    }
}

#[tonic::async_trait]
impl BasesService for Coordinator {
    type PrepareBasesStream = BoxStream<'static, Result<PrepareBasesResponse, Status>>;

    async fn upload_bases(
        &self,
        request: Request<Streaming<UploadBasesRequest>>,
    ) -> RpcResult<UploadBasesResponse> {
        let (roles, state) = (Roles::of(&request), self.0.clone());
        // A token that may not even lease is turned away before its header is waited for.
        let (header, reader) = Reader::open(require(Action::Lease, request)?).await?;
        roles.allow(Action::of_upload(&header))?;
        // Spawned, because this future is dropped when the client goes, and the upload must clear up.
        let upload = tokio::spawn(async move {
            let _permit = state.admit()?;
            IncomingUpload::new(&state, header).await?.run(reader).await
        });
        Ok(Response::new(UploadBasesResponse {
            bases: Some(upload.await.map_err(Failure::from)??),
        }))
    }

    async fn find_missing_chunks(
        &self,
        request: Request<FindMissingChunksRequest>,
    ) -> RpcResult<FindMissingChunksResponse> {
        let (roles, header) =
            (Roles::of(&request), request.into_inner().header.unwrap_or_default());
        roles.allow(Action::of_upload(&header))?;
        let upload = IncomingUpload::new(&self.0, header).await?;
        Ok(Response::new(FindMissingChunksResponse { missing_chunks: upload.missing().await? }))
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
        let removed = self.0.catalog.remove(&require(Action::Manage, request)?.bases).await?;
        if let Some(id) = removed {
            prepare::forget(&self.0, id).await;
        }
        Ok(Response::new(RemoveBasesResponse { points_removed: removed.is_some() }))
    }

    async fn prepare_bases(
        &self,
        request: Request<PrepareBasesRequest>,
    ) -> RpcResult<Self::PrepareBasesStream> {
        let manifest = self.0.catalog.resolve(&require(Action::Manage, request)?.bases).await?;
        let reports = prepare::prepare(self.0.clone(), manifest.into()).await?;
        Ok(Response::new(
            reports.map_ok(|workers| PrepareBasesResponse { workers }).err_into().boxed(),
        ))
    }

    async fn get_warmth(&self, request: Request<GetWarmthRequest>) -> RpcResult<GetWarmthResponse> {
        let manifest = self.0.catalog.resolve(&request.get_ref().bases).await?;
        Ok(Response::new(GetWarmthResponse { workers: prepare::warmth(&self.0, &manifest).await }))
    }
}
