//! The client against a stand-in for a control service, on loopback.

use std::convert::Infallible;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use fulmar_keys::drkey::{AsName, Epoch, Key, KeyId, KeyKind, KeySource, KeyUnavailable, Master, Protocol};
use fulmar_piskes::client::{self, KeysConfig};
use fulmar_piskes::proto::{KeyRequest, KeyResponse, Method};
use fulmar_wire::{ClockOffset, HostAddr, IsdAs, MasterKey, UnixTime};
use hyper_util::rt::{TokioExecutor, TokioIo};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prost::Message;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tonic::Status;
use tonic_prost::ProstCodec;

const LOCAL: IsdAs = IsdAs(64497);
const REMOTE: IsdAs = IsdAs(64496);
const TODAY: Epoch = Epoch::at(UnixTime::from_secs(1_800_000_000));

type Answer = fn(Method, &KeyRequest) -> Result<KeyResponse, Status>;
type Asked = Arc<Mutex<Vec<(Method, KeyRequest)>>>;

async fn serve(answer: Answer) -> (KeysConfig, Asked) {
    let (listener, asked) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Asked::default());
    let control_service = Some(listener.local_addr().unwrap().to_string());
    let log = Arc::clone(&asked);
    let service = hyper::service::service_fn(move |call: hyper::Request<hyper::body::Incoming>| {
        let method = Method::ALL.into_iter().find(|method| method.path() == call.uri().path()).unwrap();
        let log = Arc::clone(&log);
        let handler = tower::service_fn(move |request: tonic::Request<KeyRequest>| {
            log.lock().unwrap().push((method, request.get_ref().clone()));
            std::future::ready(answer(method, request.get_ref()).map(tonic::Response::new))
        });
        async move { Ok::<_, Infallible>(tonic::server::Grpc::new(ProstCodec::new()).unary(handler, call).await) }
    });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let http = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
            tokio::spawn(http.serve_connection(TokioIo::new(stream), service.clone()));
        }
    });
    (KeysConfig { control_service, ..KeysConfig::new(AsName(LOCAL)) }, asked)
}

/// The key that its source AS derives.
fn truth(id: &KeyId) -> Key {
    let src = id.kind.ases().map_or(LOCAL, |(src, _)| src);
    Master::new(src, MasterKey::new([src.0 as u8; 16])).get(id).unwrap()
}

fn honest(method: Method, request: &KeyRequest) -> Result<KeyResponse, Status> {
    let (src, dst, host) = (IsdAs(request.src_ia), IsdAs(request.dst_ia), request.host.parse().ok());
    let kind = match method {
        Method::SecretValue => KeyKind::SecretValue,
        Method::AsHost => KeyKind::between(src, dst, None, host),
        _ => KeyKind::between(src, dst, host, request.second_host.parse().ok()),
    };
    let id = KeyId { protocol: request.protocol().unwrap(), epoch: request.epoch().unwrap(), kind };
    Ok(KeyResponse::new(id.epoch, &truth(&id)))
}

/// A client for which it is half an hour before the end of `TODAY`.
fn open(config: &KeysConfig, state_dir: Option<&Path>) -> Arc<dyn KeySource> {
    let late = TODAY.next().start() - Duration::from_secs(1800);
    let offset = late.as_nanos() as i64 - UnixTime::from(SystemTime::now()).as_nanos() as i64;
    client::open(config, state_dir, ClockOffset::from_nanos(offset)).unwrap()
}

fn scmp(src: IsdAs, dst: IsdAs, src_host: Option<u8>, dst_host: Option<u8>) -> KeyId {
    let [src_host, dst_host] = [src_host, dst_host].map(|n| n.map(|n| HostAddr::V4([192, 0, 2, n].into())));
    KeyId { protocol: Protocol::SCMP, epoch: TODAY, kind: KeyKind::between(src, dst, src_host, dst_host) }
}

async fn assert_gives(source: &dyn KeySource, id: KeyId) {
    assert_eq!(source.fetch(&id).await.unwrap().expose(), truth(&id).expose(), "{id}");
}

fn methods(asked: &Asked) -> Vec<Method> {
    let asked = asked.lock().unwrap();
    asked.iter().filter(|(_, request)| request.epoch() == Some(TODAY)).map(|(method, _)| *method).collect()
}

async fn eventually(condition: impl Fn() -> bool) {
    let waiting = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), waiting).await.unwrap();
}

#[tokio::test]
async fn many_askers_share_one_fetch() {
    let (config, asked) = serve(honest).await;
    let (source, id) = (open(&config, None), scmp(REMOTE, LOCAL, None, Some(2)));
    assert_eq!(source.get(&id).unwrap_err(), KeyUnavailable::Pending);
    futures_util::future::join_all((0..50).map(|_| assert_gives(&*source, id))).await;
    assert_eq!(methods(&asked), [Method::AsHost]);
}

#[tokio::test]
async fn a_delegate_derives_the_keys_of_all_hosts_from_one_secret_value() {
    let (config, asked) = serve(honest).await;
    let source = open(&config, None);
    for n in 1..10 {
        assert_gives(&*source, scmp(LOCAL, REMOTE, None, Some(n))).await;
        assert_gives(&*source, scmp(LOCAL, LOCAL, None, Some(n))).await;
        assert_gives(&*source, scmp(LOCAL, REMOTE, Some(1), Some(n))).await;
    }
    assert_eq!(methods(&asked), [Method::SecretValue]);
}

#[tokio::test]
async fn a_host_that_is_no_delegate_gets_its_own_keys_only() {
    let (config, asked) = serve(|method, request| match method {
        Method::SecretValue => Err(Status::permission_denied("not\nlisted")),
        _ => honest(method, request),
    })
    .await;
    let source = open(&config, None);
    for n in 1..10 {
        assert_gives(&*source, scmp(LOCAL, REMOTE, Some(1), Some(n))).await;
    }
    let refusal = source.fetch(&scmp(LOCAL, REMOTE, None, Some(2))).await.unwrap_err();
    assert_eq!(refusal, KeyUnavailable::Refused("notlisted".into()));
    let for_hosts = Vec::from_iter(methods(&asked).into_iter().filter(|&method| method != Method::SecretValue));
    assert_eq!(for_hosts, [Method::HostAs]);
}

#[tokio::test]
async fn each_failure_is_told_from_the_others() {
    let id = scmp(REMOTE, LOCAL, None, Some(2));
    let cases: [(Answer, &str); 4] = [
        (|_, _| Err(Status::not_found("who?")), "no keys are known for AS 0-64496"),
        (|_, _| Err(Status::unavailable("the peer is down")), "no key server answered"),
        (|_, _| Ok(KeyResponse::new(TODAY.next(), &Key::from_bytes([1; 16]))), "another epoch or length"),
        (|_, _| Ok(KeyResponse::default()), "another epoch or length"),
    ];
    for (answer, words) in cases {
        let problem = open(&serve(answer).await.0, None).fetch(&id).await.unwrap_err().to_string();
        assert!(problem.contains(words), "{problem}");
    }
    let (config, asked) = serve(honest).await;
    for unfit in [KeyId { epoch: TODAY.next().next(), ..id }, scmp(REMOTE, IsdAs(1), None, None)] {
        assert!(matches!(open(&config, None).fetch(&unfit).await, Err(KeyUnavailable::Refused(_))));
    }
    assert!(asked.lock().unwrap().is_empty());
}

#[tokio::test]
async fn todays_and_tomorrows_keys_outlast_a_restart_without_servers() {
    let (folder, id) = (TempDir::new().unwrap(), scmp(REMOTE, LOCAL, None, Some(2)));
    let state_dir = folder.path().join("state");
    let (file, source) = (state_dir.join("drkeys-0-64497.json"), open(&serve(honest).await.0, Some(&state_dir)));
    assert!(!state_dir.exists());
    assert_gives(&*source, id).await;
    eventually(|| fs::read_to_string(&file).is_ok_and(|text| text.matches("\"key\"").count() == 2)).await;
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    drop(source);

    let (down, _) = serve(|_, _| Err(Status::unavailable("down"))).await;
    assert!(open(&down, None).fetch(&id).await.is_err());
    let source = open(&down, Some(&state_dir));
    for id in [id, KeyId { epoch: TODAY.next(), ..id }] {
        assert_eq!(source.get(&id).unwrap().expose(), truth(&id).expose());
    }

    fs::write(&file, "{\"version\": 1, \"keys\": [{").unwrap();
    assert_gives(&*open(&serve(honest).await.0, Some(&state_dir)), id).await;
}

#[test]
fn a_bad_table_is_refused_with_the_key_at_fault() {
    for (table, words) in [
        ("as = 0\nmaster = 'm'", "an AS number from 1"),
        ("as = 4294967296\nmaster = 'm'", "an AS number from 1"),
        ("as = 'AS64496'", "names no source"),
        ("as = 1\nservers = ['a:1']", "keys.ca is missing"),
        ("as = 1\nservers = ['a']\nca = 'c'", "has the address \"a\""),
        ("as = 1\nservers = ['a:1']\nca = 'c'\nkey = 'k'", "go together"),
        ("as = 1\ndaemon = 'a:1'\ncontrol_service = 'a:2'", "only one of"),
        ("as = '1-ff00:0:110'\ndaemon = 'a:1'\nnat = true", "need keys.servers"),
    ] {
        let read = toml::from_str::<KeysConfig>(table).map_err(|error| error.to_string());
        let problem = read.and_then(|config| config.validate().map_err(|error| error.to_string())).unwrap_err();
        assert!(problem.contains(words), "{table}: {problem}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_as_reads_back_as_it_is_written(isd in prop_oneof![Just(0u64), 1..65_536u64], number in 1..1u64 << 48, shift in 0..48u32) {
        let name = AsName(IsdAs(isd << 48 | (number >> shift).max(1)));
        prop_assert_eq!(name.to_string().parse::<AsName>(), Ok(name));
    }

    #[test]
    fn a_damaged_response_gives_no_key_for_another_epoch(at: prop::sample::Index, byte: u8) {
        let mut bytes = KeyResponse::new(TODAY, &Key::from_bytes([1; 16])).encode_to_vec();
        *at.get_mut(&mut bytes) = byte;
        prop_assert!(KeyResponse::decode(&*bytes).ok().and_then(|response| response.key_of(TODAY.next())).is_none());
    }
}
