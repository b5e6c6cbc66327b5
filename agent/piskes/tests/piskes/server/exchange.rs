//! Fetching from another AS: B's host asks for keys of A.

use std::net::TcpListener;

use fulmar_keys::drkey::KeyKind;
use fulmar_piskes::client::fetch_offset;
use fulmar_piskes::server::{Series, Store};
use futures_util::future::join_all;
use tonic::Code;

use super::*;

const ON_DEMAND: &str = "prefetch = []\n";

fn host_key(protocol: Protocol, epoch: Epoch) -> KeyId {
    KeyId { protocol, epoch, kind: KeyKind::between(A, B, None, "127.0.0.1".parse().ok()) }
}

fn holds(site: &Site, protocol: Protocol, epoch: Epoch) -> bool {
    Store::open(&site.path("state"), B).unwrap().get(Series { src: A, protocol }, epoch).unwrap().is_some()
}

#[tokio::test]
async fn many_requests_cause_one_fetch_whose_key_outlasts_both_servers() {
    let (a, b, id) = (Site::new(A), Site::new(B), host_key(Protocol(7), TODAY));
    let far = a.start(&b.entry(&[]));
    let table = ON_DEMAND.to_owned() + &a.entry(std::slice::from_ref(&far.address));
    let (near, host) = (b.start(&table), b.connector(None));
    for key in join_all((0..20).map(|_| near.fetch(&host, &id))).await {
        assert_eq!(key.unwrap(), a.derive(&id));
    }
    // The other is tomorrow's.
    assert!(far.server.status().requests["served"] <= 2);
    drop((far, near));

    let near = b.start(&table);
    assert_eq!(near.fetch(&host, &id).await.unwrap(), a.derive(&id));
    assert_eq!(near.fetch(&host, &host_key(Protocol::DNS, TODAY)).await.unwrap_err().code(), Code::Unavailable);
    near.server.reload(b.policy(&hosts("")).unwrap()).unwrap();
    assert_eq!(near.fetch(&host, &id).await.unwrap_err().code(), Code::NotFound);
}

#[tokio::test]
async fn a_silent_server_and_an_impostor_are_passed_over() {
    let (a, impostor, b, id) = (Site::new(A), Site::new(A), Site::new(B), host_key(Protocol::GUARD, TODAY));
    let (far, false_one) = (a.start(&b.entry(&[])), impostor.start(&b.entry(&[])));
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let servers = [silent.local_addr().unwrap().to_string(), false_one.address.clone(), far.address.clone()];
    let near = b.start(&(ON_DEMAND.to_owned() + &a.entry(&servers)));
    assert_eq!(near.fetch(&b.connector(None), &id).await.unwrap(), a.derive(&id));
    assert!(false_one.server.status().requests.is_empty());
}

#[tokio::test]
async fn a_peer_that_refuses_is_asked_less_and_less_until_it_relents() {
    let (a, b, id) = (Site::new(A), Site::new(B), host_key(Protocol::GUARD, TODAY));
    let far = a.start("");
    let table = "handshake_rate = 1000\n".to_owned() + ON_DEMAND + &a.entry(std::slice::from_ref(&far.address));
    let (near, host) = (b.start(&table), b.connector(None));
    for _ in 0..30 {
        let status = near.fetch(&host, &id).await.unwrap_err();
        assert!(status.code() == Code::PermissionDenied && status.message().contains("unknown here"), "{status}");
    }
    assert!((1..8).contains(&near.fetches("peer_refused")));
    far.server.reload(a.policy(&b.entry(&[])).unwrap()).unwrap();
    eventually(async || near.fetch(&host, &id).await.is_ok()).await;
}

#[tokio::test]
async fn tomorrows_key_is_fetched_at_the_pairs_own_time_of_day() {
    let (a, mut b) = (Site::new(A), Site::new(B));
    let far = a.start(&b.entry(&[]));
    let table = "prefetch = ['guard']\n".to_owned() + &a.entry(std::slice::from_ref(&far.address));
    let due = TODAY.start() + fetch_offset(A, B, None);
    b.time = due - Duration::from_secs(60);
    let near = b.start(&table);
    eventually(async || near.fetches("fetched") > 0).await;
    // A fetch for a host queues behind any that the prefetcher has begun.
    near.fetch(&b.connector(None), &host_key(Protocol::DNS, TODAY)).await.unwrap();
    assert!(holds(&b, Protocol::GUARD, TODAY) && !holds(&b, Protocol::GUARD, TODAY.next()));
    drop(near);

    b.time = due - Duration::from_secs(1);
    let _near = b.start(&table);
    eventually(async || holds(&b, Protocol::GUARD, TODAY.next())).await;
}

#[tokio::test]
async fn what_hosts_use_is_prefetched_for_a_week_and_old_keys_are_erased() {
    let (a, b) = (Site::new(A), Site::new(B));
    let store = Store::open(&b.path("state"), B).unwrap();
    let (recent, stale) = (Series { src: A, protocol: Protocol::DNS }, Series { src: A, protocol: Protocol::GUARD });
    store.note_use(recent, NOON - 6 * DAY).unwrap();
    store.note_use(stale, NOON - 8 * DAY).unwrap();
    let epochs = [TODAY.previous(), TODAY.previous().previous()];
    epochs.iter().for_each(|&epoch| store.put(stale, epoch, &Key::from_bytes([1; 16])).unwrap());
    let far = a.start(&b.entry(&[]));
    let near = b.start(&(ON_DEMAND.to_owned() + &a.entry(std::slice::from_ref(&far.address))));
    eventually(async || holds(&b, Protocol::DNS, TODAY)).await;
    near.fetch(&b.connector(None), &host_key(Protocol::SCMP, TODAY)).await.unwrap();
    assert_eq!([TODAY, epochs[0], epochs[1]].map(|epoch| holds(&b, Protocol::GUARD, epoch)), [false, true, false]);
}

#[test]
fn a_store_of_another_version_is_refused_and_left_alone() {
    let folder = TempDir::new().unwrap();
    drop(Store::open(folder.path(), B).unwrap());
    let path = folder.path().join("key-server-0-64497.sqlite");
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 2).unwrap();
    let before = fs::read(&path).unwrap();
    assert!(Store::open(folder.path(), B).err().unwrap().to_string().contains("version 2"));
    assert_eq!(fs::read(&path).unwrap(), before);
}
