//! The load of scripts/bench-key-server. Each level-1 key is a hash of its name, so every answer can be checked.
//!
//!     key_load fill STATE_DIR ASES       stores what a server holds after asking ASes 1 to ASES for three days
//!     key_load ask ADDRESS CA ASES       asks for a host's key from 10,000 of them, and prints what it measured

use std::error::Error;
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::time::{Instant, SystemTime};

use fulmar_keys::drkey::{Epoch, Key, KeyId, KeyKind, Protocol};
use fulmar_piskes::proto::{KeyRequest, KeyResponse, Method};
use fulmar_piskes::server::{Series, Store};
use fulmar_piskes::trust::Connector;
use fulmar_wire::{ClockOffset, IsdAs};
use futures_util::{StreamExt, stream};
use sha2::{Digest, Sha256};
use tonic::codegen::http::uri::PathAndQuery;

const LOCAL: IsdAs = IsdAs(4_200_000_000);
const ASKED: u64 = 10_000;
const AT_ONCE: usize = 32;

type Outcome = Result<(), Box<dyn Error>>;

fn main() -> Outcome {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["fill", state_dir, ases] => fill(state_dir.as_ref(), ases.parse()?),
        ["ask", address, ca, ases] => ask(address, ca.as_ref(), ases.parse()?),
        _ => Err("usage: key_load fill STATE_DIR ASES | ask ADDRESS CA ASES".into()),
    }
}

fn level1(Series { src, protocol }: Series, epoch: Epoch) -> Key {
    let hash = Sha256::digest(format!("{src} {} {}", protocol.0, epoch.begin));
    Key::from_bytes(std::array::from_fn(|index| hash[index]))
}

fn fill(state_dir: &Path, ases: u64) -> Outcome {
    let (store, now) = (Store::open(state_dir, LOCAL)?, SystemTime::now().into());
    let today = Epoch::at(now);
    for src in (1..=ases).map(IsdAs) {
        for series in [Protocol::GUARD, Protocol::DNS].map(|protocol| Series { src, protocol }) {
            store.note_use(series, now)?;
            for epoch in [today.previous(), today, today.next()] {
                store.put(series, epoch, &level1(series, epoch))?;
            }
        }
    }
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn ask(address: &str, ca: &Path, ases: u64) -> Outcome {
    let channel = &Connector::load(ca, None, LOCAL, ClockOffset::default())?.channel(address)?;
    let (epoch, protocol, start) = (Epoch::at(SystemTime::now().into()), Protocol::GUARD, Instant::now());
    let is_right = |src| async move {
        let kind = KeyKind::AsHost { src, dst: LOCAL, dst_host: IpAddr::from(Ipv4Addr::LOCALHOST).into() };
        let (id, mut client) = (KeyId { protocol, epoch, kind }, tonic::client::Grpc::new(channel.clone()));
        client.ready().await.ok()?;
        let (request, path) = (KeyRequest::from(&id), PathAndQuery::from_static(Method::AsHost.path()));
        let answer = client.unary(tonic::Request::new(request), path, tonic_prost::ProstCodec::new()).await.ok()?;
        let expected = id.derive_from_level1(&level1(Series { src, protocol }, epoch).into())?;
        (KeyResponse::key_of(answer.get_ref(), epoch)?.expose() == expected.expose()).then_some(())
    };
    let answers = stream::iter((0..ASKED).map(|n| IsdAs(1 + n * ases / ASKED))).map(is_right).buffer_unordered(AT_ONCE);
    let right = answers.filter_map(std::future::ready).count().await;
    let per_second = (ASKED as f64 / start.elapsed().as_secs_f64()).round();
    println!("{}", serde_json::json!({"right_answers": right, "answers_per_second": per_second}));
    Ok(())
}
