//! `SubscriptionService`. A subscriber reads from the store at its own pace, so a slow one holds no memory.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use sui_rpc::proto::sui::rpc::v2::subscription_service_server::SubscriptionService;
use sui_rpc::proto::sui::rpc::v2::*;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status};

use super::events::{DEFAULT_MASK, SCAN, watermark};
use super::filter::Filter;
use super::request::mask;
use super::{Reply, render};
use crate::Chain;
use crate::ledger::Node;
use crate::store::Position;

/// A real chain makes checkpoints even when idle, and clients take silence for a dead connection.
const HEARTBEAT: Duration = Duration::from_secs(2);

impl Node {
    /// Streams what `read` makes of the checkpoints after `seen`, one at a time, and of each quiet spell.
    fn follow<T, R>(&self, seen: u64, read: R) -> BoxStream<T>
    where
        T: Send + 'static,
        R: Fn(&Chain, u64, bool) -> Result<Vec<T>, Status> + Send + 'static,
    {
        let state = (self.clone(), self.chain().watch(), seen, read);
        let batches = stream::try_unfold(state, |(node, mut checkpoints, seen, read)| async move {
            let fresh = tokio::time::timeout(HEARTBEAT, checkpoints.wait_for(|&count| count > seen + 1)).await.is_ok();
            let seen = seen + u64::from(fresh);
            let frames = read(&node.chain(), seen, fresh)?;
            Ok::<_, Status>(Some((stream::iter(frames).map(Ok), (node, checkpoints, seen, read))))
        });
        Box::pin(batches.try_flatten())
    }
}

fn progress(position: Position) -> SubscribeEventsResponse {
    SubscribeEventsResponse::default().with_watermark(watermark(position, position.covers_up_to()))
}

#[tonic::async_trait]
impl SubscriptionService for Node {
    async fn subscribe_events(
        &self,
        request: Request<SubscribeEventsRequest>,
    ) -> Reply<BoxStream<SubscribeEventsResponse>> {
        let request = request.into_inner();
        let (mask, filter) = (mask::<Event>(request.read_mask, DEFAULT_MASK)?, Filter::new(request.filter)?);
        let height = self.chain().height();
        let rest = self.follow(height, move |chain, number, fresh| {
            let (start, end) = (Position::start(number), Position::end(number));
            let events = if fresh { chain.store.events(start, end, false, SCAN)? } else { Vec::new() };
            let wanted = events.into_iter().filter(|emitted| filter.passes(&emitted.event));
            let items = wanted.map(|emitted| progress(emitted.position).with_event(render::event(emitted, &mask)));
            Ok(items.chain([progress(end)]).collect())
        });
        Ok(Response::new(Box::pin(stream::iter([Ok(progress(Position::end(height)))]).chain(rest))))
    }

    async fn subscribe_checkpoints(
        &self,
        request: Request<SubscribeCheckpointsRequest>,
    ) -> Reply<BoxStream<SubscribeCheckpointsResponse>> {
        let request = request.into_inner();
        if request.filter.is_some() {
            return Err(Status::unimplemented("the local ledger does not filter checkpoints"));
        }
        let mask = mask::<Checkpoint>(request.read_mask, "sequence_number,digest")?;
        let height = self.chain().height();
        Ok(Response::new(self.follow(height, move |chain, number, fresh| {
            let executed = if fresh { chain.checkpoint(number)? } else { None };
            let checkpoint = executed.map(|executed| render::checkpoint(chain.id(), &executed, &mask));
            let frame =
                |checkpoint| SubscribeCheckpointsResponse::default().with_cursor(number).with_checkpoint(checkpoint);
            Ok(checkpoint.map(frame).into_iter().collect())
        })))
    }
}
