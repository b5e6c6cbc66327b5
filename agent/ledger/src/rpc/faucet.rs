//! The faucet's `POST /v2/gas`.

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use sui_rpc::faucet::CoinInfo;
use sui_sdk_types::Address;

use crate::ledger::Node;

/// Five coins of 200 SUI.
const COINS: [u64; 5] = [200_000_000_000; 5];

#[derive(Deserialize)]
pub(super) enum Request {
    FixedAmountRequest { recipient: Address },
}

pub(super) async fn gas(
    State(node): State<Node>,
    request: Result<Json<Request>, JsonRejection>,
) -> (StatusCode, Json<Value>) {
    let failure =
        |code, why: String| (code, Json(json!({"status": {"Failure": {"Internal": why}}, "coins_sent": null})));
    let recipient = match request {
        Ok(Json(Request::FixedAmountRequest { recipient })) => recipient,
        Err(rejection) => return failure(rejection.status(), rejection.body_text()),
    };
    match node.chain_now().and_then(|mut chain| chain.mint_coins(recipient, &COINS)) {
        Ok(executed) => {
            let transfer_tx_digest = executed.digest();
            let coins: Vec<_> = executed
                .types
                .keys()
                .zip(COINS)
                .map(|(&id, amount)| CoinInfo { amount, id, transfer_tx_digest })
                .collect();
            (StatusCode::OK, Json(json!({"status": "Success", "coins_sent": coins})))
        }
        Err(error) => failure(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    }
}
