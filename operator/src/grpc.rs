//! The service that the adapter and the coordinator call.

use std::sync::Arc;

use shoal_cluster::Key;
use shoal_proto::{MetricRequest, MetricValue, Report, ReportRequest, shard_server};
use tonic::{Request, Response, Status, service::Routes};

use crate::{report, scaled_object::NoMetric, shard::Shard};

const MAX_REQUEST_BYTES: usize = 4096;

pub fn routes(shard: Arc<Shard>) -> axum::Router {
    let service = shard_server::ShardServer::from_arc(shard);
    Routes::new(service.max_decoding_message_size(MAX_REQUEST_BYTES)).into_axum_router()
}

#[tonic::async_trait]
impl shard_server::Shard for Shard {
    async fn get_metric(
        &self,
        request: Request<MetricRequest>,
    ) -> Result<Response<MetricValue>, Status> {
        let request = request.into_inner();
        let key = Key::new(&request.namespace, &request.scaled_object);
        let not_here = || Status::failed_precondition("this shard does not serve the object");
        let claim = self.fence.claim(key.slot()).ok_or_else(not_here)?;
        let object = match self.scaled_objects.get(&key) {
            Some(object) if object.record.claim == claim => object,
            None if self.scaled_objects.has_listed(claim) => {
                return Err(Status::not_found("there is no such ScaledObject"));
            }
            _ => return Err(not_here()),
        };
        match object.metric(&request.metric).await {
            Ok((metric, value)) => Ok(Response::new(MetricValue {
                metric,
                millis: value.0,
            })),
            Err(NoMetric::NotLoaded) => Err(not_here()),
            Err(error @ NoMetric::Unknown(_)) => Err(Status::not_found(error.to_string())),
            Err(error) => Err(Status::aborted(error.to_string())),
        }
    }

    async fn get_report(&self, _: Request<ReportRequest>) -> Result<Response<Report>, Status> {
        Ok(Response::new(report::of(self)))
    }
}
