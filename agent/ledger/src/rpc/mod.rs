//! Sui's v2 gRPC API, and its faucet's HTTP API.

mod events;
mod execute;
mod faucet;
mod filter;
mod ledger;
mod render;
mod request;
mod state;
mod subscribe;

use axum::extract::State;
use axum::http::HeaderValue;
use axum::response::Response;
use axum::routing::post;
use sui_rpc::headers;
use sui_rpc::proto::sui::rpc::v2::ledger_service_server::LedgerServiceServer;
use sui_rpc::proto::sui::rpc::v2::state_service_server::StateServiceServer;
use sui_rpc::proto::sui::rpc::v2::subscription_service_server::SubscriptionServiceServer;
use sui_rpc::proto::sui::rpc::v2::transaction_execution_service_server::TransactionExecutionServiceServer;
use tonic::Status;
use tonic::service::Routes;

use crate::Error;
use crate::ledger::Node;

/// What a node calls any chain but mainnet and testnet.
const CHAIN_NAME: &str = "unknown";

type Reply<T> = Result<tonic::Response<T>, Status>;

pub(crate) fn routes(node: &Node) -> Routes {
    Routes::new(LedgerServiceServer::new(node.clone()))
        .add_service(StateServiceServer::new(node.clone()))
        .add_service(SubscriptionServiceServer::new(node.clone()))
        .add_service(TransactionExecutionServiceServer::new(node.clone()))
        .into_axum_router()
        .route("/v2/gas", post(faucet::gas).with_state(node.clone()))
        .layer(axum::middleware::map_response_with_state(node.clone(), stamp))
        .into()
}

/// A node says in every answer how far its chain has come.
async fn stamp(State(node): State<Node>, mut response: Response) -> Response {
    let (chain, map) = (node.chain(), response.headers_mut());
    map.insert(headers::X_SUI_CHAIN, HeaderValue::from_static(CHAIN_NAME));
    if let Ok(id) = chain.id().to_string().try_into() {
        map.insert(headers::X_SUI_CHAIN_ID, id);
    }
    map.insert(headers::X_SUI_EPOCH, chain.epoch().into());
    map.insert(headers::X_SUI_CHECKPOINT_HEIGHT, chain.height().into());
    map.insert(headers::X_SUI_LOWEST_AVAILABLE_CHECKPOINT, 0.into());
    map.insert(headers::X_SUI_TIMESTAMP_MS, chain.now_ms().into());
    response
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        if let Error::Refused(refusal) = error {
            return Self::invalid_argument(refusal.to_string());
        }
        tracing::error!(%error, "a request failed");
        Self::internal(error.to_string())
    }
}
