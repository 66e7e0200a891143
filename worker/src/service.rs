//! The gRPC handlers, which only convert and forward.

use bucketworks_curves::Check;
use bucketworks_proto::{
    Failure, Reader, Reason,
    worker::v1::{
        CheckPointsRequest, CheckPointsResponse, CompileRequest, CompileResponse, DescribeRequest,
        DescribeResponse, ForgetRequest, ForgetResponse, GetWarmthRequest, GetWarmthResponse,
        PROTOCOL, RunTaskRequest, RunTaskResponse, run_task_response::Part,
        worker_service_server::WorkerService,
    },
};
use futures::stream::{self, BoxStream, StreamExt};
use tonic::{Request, Response, Status, Streaming};

use crate::{State, Worker, tables, task::AdmittedTask, validate::validate};

#[tonic::async_trait]
impl WorkerService for Worker {
    type RunTaskStream = BoxStream<'static, Result<RunTaskResponse, Status>>;

    async fn describe(
        &self,
        _: Request<DescribeRequest>,
    ) -> Result<Response<DescribeResponse>, Status> {
        // Health checks come on an open connection, so they would pass while new connections fail.
        if self.has_expired() {
            return Err(Failure::new(Reason::Unavailable, "its certificate has expired").into());
        }
        let State { config, metrics, tables, .. } = &*self.0;
        let (points, warm_points) = tables.points();
        Ok(Response::new(DescribeResponse {
            name: config.name.clone(),
            instance: self.0.instance.clone(),
            backend: config.backend.name().to_owned(),
            threads: config.backend.threads() as u32,
            protocol: PROTOCOL,
            groups: config.backend.groups().iter().map(ToString::to_string).collect(),
            speed: config.speed * config.backend.speed(),
            memory_bytes: config.base_memory.saturating_add(config.tables.memory),
            base_bytes: metrics.base_bytes.get() as u64,
            table_bytes: metrics.table_bytes.get() as u64,
            tasks: metrics.door.active_tasks.get() as u32,
            points,
            warm_points,
        }))
    }

    async fn check_points(
        &self,
        request: Request<CheckPointsRequest>,
    ) -> Result<Response<CheckPointsResponse>, Status> {
        let raw = validate(&self.0.door, request.into_inner()).await?;
        Ok(Response::new(CheckPointsResponse { raw }))
    }

    async fn run_task(
        &self,
        request: Request<Streaming<RunTaskRequest>>,
    ) -> Result<Response<Self::RunTaskStream>, Status> {
        let (header, reader) = Reader::open(request).await?;
        let task = AdmittedTask::new(self.0.clone(), header).await?;
        let missing = stream::iter([Ok(Part::Missing(task.missing()))]);
        let sum = stream::once(async { Ok(Part::Sum(task.run(reader).await?)) });
        let parts =
            missing.chain(sum).map(|part| part.map(|part| RunTaskResponse { part: Some(part) }));
        Ok(Response::new(parts.boxed()))
    }

    async fn get_warmth(
        &self,
        request: Request<GetWarmthRequest>,
    ) -> Result<Response<GetWarmthResponse>, Status> {
        let warmth = Some(self.0.tables.warmth(&request.get_ref().set));
        Ok(Response::new(GetWarmthResponse { warmth }))
    }

    async fn forget(
        &self,
        request: Request<ForgetRequest>,
    ) -> Result<Response<ForgetResponse>, Status> {
        tables::forget(self.0.clone(), request.into_inner()).await?;
        Ok(Response::new(ForgetResponse {}))
    }

    async fn compile(
        &self,
        request: Request<CompileRequest>,
    ) -> Result<Response<CompileResponse>, Status> {
        let CompileRequest { group, subgroup_checked } = request.into_inner();
        let group = group.parse().map_err(Failure::from)?;
        let check = if subgroup_checked { Check::Subgroup } else { Check::Curve };
        if let Some(compile) = &self.0.config.compile {
            self.0.compilations.wait(compile, group, check).await;
        }
        Ok(Response::new(CompileResponse {}))
    }
}
