//! The gRPC handlers, which only convert and forward.

use bucketworks_proto::{
    Failure, Reader,
    v1::{bases_service_server::BasesService, msm_service_server::MsmService, *},
};
use tonic::{Request, Response, Status, Streaming};

use crate::{Coordinator, compute::compute, upload::Upload};

type Reply<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl MsmService for Coordinator {
    async fn compute(&self, request: Request<Streaming<ComputeRequest>>) -> Reply<ComputeResponse> {
        let (header, reader) = Reader::open(request.into_inner()).await?;
        Ok(Response::new(ComputeResponse { results: compute(&self.0, header, reader).await? }))
    }
}

#[tonic::async_trait]
impl BasesService for Coordinator {
    async fn upload_bases(
        &self,
        request: Request<Streaming<UploadBasesRequest>>,
    ) -> Reply<UploadBasesResponse> {
        let ((header, reader), state) = (Reader::open(request.into_inner()).await?, self.0.clone());
        // Spawned, because this future is dropped when the client goes, and the upload must clear up.
        let upload =
            tokio::spawn(async move { Upload::new(&state, header).await?.run(reader).await });
        Ok(Response::new(UploadBasesResponse {
            bases: Some(upload.await.map_err(Failure::from)??),
        }))
    }

    async fn find_missing_chunks(
        &self,
        request: Request<FindMissingChunksRequest>,
    ) -> Reply<FindMissingChunksResponse> {
        let upload = Upload::new(&self.0, request.into_inner().header.unwrap_or_default()).await?;
        Ok(Response::new(FindMissingChunksResponse { missing_chunks: upload.missing().await? }))
    }

    async fn list_bases(&self, _: Request<ListBasesRequest>) -> Reply<ListBasesResponse> {
        Ok(Response::new(ListBasesResponse { bases: self.0.catalog.list().await? }))
    }

    async fn get_bases(&self, request: Request<GetBasesRequest>) -> Reply<GetBasesResponse> {
        let manifest = self.0.catalog.resolve(&request.get_ref().bases).await?;
        Ok(Response::new(GetBasesResponse {
            bases: Some(self.0.catalog.describe(&manifest).await?),
        }))
    }

    async fn remove_bases(
        &self,
        request: Request<RemoveBasesRequest>,
    ) -> Reply<RemoveBasesResponse> {
        let points_removed = self.0.catalog.remove(&request.get_ref().bases).await?;
        Ok(Response::new(RemoveBasesResponse { points_removed }))
    }
}
