//! What our clients make of a server that says anything: a Sui node, or upstream's SCION daemon.

use std::sync::LazyLock;

use fulmar_chain::hummingbird::Reader;
use fulmar_chain::{Error, Tx, Wallet, signet};
use fulmar_endhost::source::{Daemon, PathSource};
use prost::Message;
use prost::encoding::{bytes, uint64};
use sui_rpc::proto::sui::rpc::v2 as proto;

use super::grpc::{Mock, RUNTIME, Script};
use super::world::{LINKS, MARKET, SIGNET, WORLD, wallet};
use crate::fixture::{DESTINATION_AS, NOW, OUR_AS, SOURCE_AS};
use crate::input::{join, parts, step};
use crate::packets;

const QUESTIONS: u8 = 6;

static LIAR: LazyLock<(Mock, Wallet)> = LazyLock::new(|| {
    let _runtime = RUNTIME.enter();
    let mock = Mock::start(Script::Play([].into()));
    let wallet = wallet(&mock);
    (mock, wallet)
});

/// A client pauses and asks again after an answer that is not, which would only waste time.
pub fn is_protobuf(path: &str, answer: &[u8]) -> bool {
    match path.rsplit('/').next() {
        Some("BatchGetObjects") => proto::BatchGetObjectsResponse::decode(answer).is_ok(),
        Some("GetEpoch") => proto::GetEpochResponse::decode(answer).is_ok(),
        Some("GetServiceInfo") => proto::GetServiceInfoResponse::decode(answer).is_ok(),
        Some("ListDynamicFields") => proto::ListDynamicFieldsResponse::decode(answer).is_ok(),
        Some("ListOwnedObjects") => proto::ListOwnedObjectsResponse::decode(answer).is_ok(),
        Some("SimulateTransaction") => proto::SimulateTransactionResponse::decode(answer).is_ok(),
        _ => true,
    }
}

async fn ask(wallet: &Wallet, question: u8, profile: fulmar_chain::Address) -> Result<(), Error> {
    let (market, signet) = (Reader::new(wallet.client(), MARKET), signet::Reader::new(wallet.client(), SIGNET));
    match question % QUESTIONS {
        0 => market.shelf(LINKS[0]).await.map(drop),
        1 => market.assets(wallet.address()).await.map(drop),
        2 => market.inbox(OUR_AS).await.map(drop),
        3 => signet.subscriptions(&signet.profile(profile).await?, 0..2).await.map(drop),
        question => {
            let mut tx = Tx::new();
            // The second aborts.
            if question == 4 {
                SIGNET.calls(&mut tx).create_topic()
            } else {
                MARKET.calls(&mut tx).register_seller()
            }
            wallet.simulate(&tx).await.map(drop)
        }
    }
}

/// A byte for the question, and the node's answers in turn.
pub fn ledger(input: &[u8]) -> bool {
    let (Some((&question, answers)), (mock, wallet), profile) = (input.split_first(), &*LIAR, WORLD.profile) else {
        return false;
    };
    mock.play(parts(answers));
    RUNTIME.block_on(ask(wallet, question, profile)).inspect_err(|error| assert_ne!(error.to_string(), "")).is_ok()
}

pub fn ledger_seeds() -> Vec<Vec<u8>> {
    let world = &*WORLD;
    let seed = |question| {
        let outcome = RUNTIME.block_on(async { ask(&wallet(&world.tap), question, world.profile).await });
        assert_eq!(outcome.is_ok(), question != 5, "{outcome:?}");
        step([question], &join(world.tap.take().into_iter().map(|exchange| exchange.answer)))
    };
    (0..QUESTIONS).map(seed).collect()
}

pub fn daemon(input: &[u8]) -> bool {
    LIAR.0.play([input].into_iter());
    let Ok(paths) = Daemon::new(&LIAR.0.address.to_string(), SOURCE_AS).paths(DESTINATION_AS, NOW) else {
        return false;
    };
    assert!(
        paths
            .iter()
            .all(|path| (path.source(), path.destination()) == (SOURCE_AS, DESTINATION_AS) && path.expiry() > NOW)
    );
    true
}

pub fn daemon_seeds() -> Vec<Vec<u8>> {
    let field = |tag, content: Vec<u8>| {
        let mut out = Vec::new();
        bytes::encode(tag, &content, &mut out);
        out
    };
    let path = packets::scion::path();
    let mut offer =
        [field(1, path.forwarding().to_bytes().unwrap()), field(2, field(1, field(1, "10.0.0.1:1".into())))].concat();
    for hop in path.ases() {
        let mut interface = Vec::new();
        uint64::encode(1, &hop.isd_as.0, &mut interface);
        offer.extend(field(3, interface));
    }
    uint64::encode(4, &1400, &mut offer);
    vec![field(1, offer).repeat(2)]
}
