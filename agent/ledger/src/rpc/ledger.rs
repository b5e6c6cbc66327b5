//! `LedgerService`: objects, transactions, checkpoints and epochs.

use std::sync::atomic::Ordering::Relaxed;

use sui_rpc::field::FieldMaskTree;
use sui_rpc::merge::Merge;
use sui_rpc::proto::sui::rpc::v2::get_checkpoint_request::CheckpointId;
use sui_rpc::proto::sui::rpc::v2::ledger_service_server::LedgerService;
use sui_rpc::proto::sui::rpc::v2::*;
use sui_rpc::proto::timestamp_ms_to_proto;
use sui_sdk_types::{Address, Digest};
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status};

use super::request::{batch, item_error, mask, parse};
use super::{CHAIN_NAME, Reply, events, render};
use crate::ledger::Node;
use crate::runtime::Clock;
use crate::{Chain, gas};

const OBJECT_MASK: &str = "object_id,version,digest";

impl Node {
    /// The outer error fails a batch, and the inner one only its item.
    fn find_object(&self, request: &GetObjectRequest, mask: &FieldMaskTree) -> Result<Result<Object, Status>, Status> {
        let id: Address = parse("object_id", request.object_id.as_deref())?;
        let chain = if id == Clock::ID { self.chain_now()? } else { self.chain() };
        // Like a node that prunes, the ledger has only the live version.
        let object = chain.object(id)?.filter(|object| request.version.is_none_or(|asked| asked == object.version()));
        Ok(object
            .map(|object| render::object(object, mask))
            .ok_or_else(|| Status::not_found(format!("Object {id} not found"))))
    }
}

fn find_transaction(
    chain: &Chain,
    digest: Digest,
    mask: &FieldMaskTree,
) -> Result<Result<ExecutedTransaction, Status>, Status> {
    let found = chain.store.transaction(digest)?.map(|executed| render::transaction(&executed, mask));
    Ok(found.ok_or_else(|| Status::not_found(format!("Transaction {digest} not found"))))
}

#[tonic::async_trait]
impl LedgerService for Node {
    async fn get_service_info(&self, _: Request<GetServiceInfoRequest>) -> Reply<GetServiceInfoResponse> {
        let chain = self.chain_now()?;
        let info = GetServiceInfoResponse::default()
            .with_chain_id(chain.id())
            .with_chain(CHAIN_NAME)
            .with_epoch(chain.epoch())
            .with_checkpoint_height(chain.height())
            .with_timestamp(timestamp_ms_to_proto(chain.now_ms()))
            .with_lowest_available_checkpoint(0)
            .with_lowest_available_checkpoint_objects(chain.height())
            .with_server(concat!("fulmar-ledger/", env!("CARGO_PKG_VERSION")));
        Ok(Response::new(info))
    }

    async fn get_object(&self, request: Request<GetObjectRequest>) -> Reply<GetObjectResponse> {
        let mut request = request.into_inner();
        let mask = mask::<Object>(request.read_mask.take(), OBJECT_MASK)?;
        Ok(Response::new(GetObjectResponse::default().with_object(self.find_object(&request, &mask)??)))
    }

    async fn batch_get_objects(&self, request: Request<BatchGetObjectsRequest>) -> Reply<BatchGetObjectsResponse> {
        let request = request.into_inner();
        let mask = mask::<Object>(request.read_mask, OBJECT_MASK)?;
        let mut results = Vec::new();
        for one in batch("requests", request.requests)? {
            results.push(match self.find_object(&one, &mask)? {
                Ok(object) => GetObjectResult::new_object(object),
                Err(status) => GetObjectResult::new_error(item_error(&status)),
            });
        }
        Ok(Response::new(BatchGetObjectsResponse::new(results)))
    }

    async fn get_transaction(&self, request: Request<GetTransactionRequest>) -> Reply<GetTransactionResponse> {
        let request = request.into_inner();
        let mask = mask::<ExecutedTransaction>(request.read_mask, "digest")?;
        if mask.contains("effects") && self.is_pruned.load(Relaxed) {
            return Err(Status::unimplemented("effects need old versions of objects, which are not kept"));
        }
        let transaction = find_transaction(&self.chain(), parse("digest", request.digest.as_deref())?, &mask)??;
        Ok(Response::new(GetTransactionResponse::default().with_transaction(transaction)))
    }

    async fn batch_get_transactions(
        &self,
        request: Request<BatchGetTransactionsRequest>,
    ) -> Reply<BatchGetTransactionsResponse> {
        let request = request.into_inner();
        let mask = mask::<ExecutedTransaction>(request.read_mask, "digest")?;
        let mut results = Vec::new();
        for digest in batch("digests", request.digests)? {
            results.push(match find_transaction(&self.chain(), parse("digests", Some(&digest))?, &mask)? {
                Ok(transaction) => GetTransactionResult::new_transaction(transaction),
                Err(status) => GetTransactionResult::new_error(item_error(&status)),
            });
        }
        Ok(Response::new(BatchGetTransactionsResponse::new(results)))
    }

    async fn get_checkpoint(&self, request: Request<GetCheckpointRequest>) -> Reply<GetCheckpointResponse> {
        let request = request.into_inner();
        let mask = mask::<Checkpoint>(request.read_mask, "sequence_number,digest")?;
        let chain = self.chain();
        let number = match request.checkpoint_id {
            None => chain.height(),
            Some(CheckpointId::SequenceNumber(number)) => number,
            Some(_) => return Err(Status::unimplemented("the local ledger finds checkpoints only by number")),
        };
        let executed =
            chain.checkpoint(number)?.ok_or_else(|| Status::not_found(format!("Checkpoint {number} not found")))?;
        Ok(Response::new(GetCheckpointResponse::default().with_checkpoint(render::checkpoint(
            chain.id(),
            &executed,
            &mask,
        ))))
    }

    async fn get_epoch(&self, request: Request<GetEpochRequest>) -> Reply<GetEpochResponse> {
        let request = request.into_inner();
        let mask = mask::<Epoch>(request.read_mask, "epoch")?;
        let chain = self.chain_now()?;
        let number = request.epoch.unwrap_or(chain.epoch());
        if number > chain.epoch() {
            return Err(Status::not_found(format!("Epoch {number} not found")));
        }
        let start = |epoch| timestamp_ms_to_proto(chain.epoch_start_ms(epoch));
        let mut epoch =
            Epoch::default().with_epoch(number).with_reference_gas_price(gas::PRICE).with_start(start(number));
        epoch.end = (number < chain.epoch()).then(|| start(number + 1));
        Ok(Response::new(GetEpochResponse::default().with_epoch(Epoch::merge_from(&epoch, &mask))))
    }

    async fn list_events(&self, request: Request<ListEventsRequest>) -> Reply<BoxStream<ListEventsResponse>> {
        let frames = events::list(&self.chain(), request.into_inner())?;
        Ok(Response::new(Box::pin(tokio_stream::iter(frames.into_iter().map(Ok)))))
    }
}
