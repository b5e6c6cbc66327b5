//! Proofs on disk.

use std::sync::Arc;

use fulmar_chain::Address;
use fulmar_signet::notifier::store::{Stage, Store};
use fulmar_signet::notifier::{Notice, Proof};
use fulmar_wire::ScionSocketAddr;
use fulmar_wire::signet::{Message, StampKey};

use super::courier::witness;
use super::network::{DELAY, INTERVAL, START, WITNESSES, chain, schedule};

fn from() -> ScionSocketAddr {
    "0-1,10.0.1.1:31000".parse().unwrap()
}

fn key(ts: u64) -> StampKey {
    chain(WITNESSES[0]).key(schedule().key_at(ts).index).unwrap().stamp_key()
}

fn proof(n: u8, ts: u64) -> Proof {
    let (notice, to) = (Notice::new(Address::new([n; 32]), START, &[n]), "0-4,[fd00::4]:31001".parse().unwrap());
    let tag = key(ts).tag(&Message::new(from(), to, &notice.payload), ts);
    Proof { subscription: Address::TWO, notice: Arc::new(notice), to, witness: witness(WITNESSES[0]), ts, tag }
}

#[test]
fn a_sealed_window_keeps_its_leaves_until_it_is_pruned() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Store::open(&folder.path().join("proofs"), from()).unwrap();
    let proofs = [proof(1, START), proof(2, START + INTERVAL - 1), proof(3, START + INTERVAL)];
    assert_eq!(open().add(&proofs).unwrap(), 3);
    let mut store = open();
    let [first, second] = store.windows(Stage::Open).unwrap()[..] else { panic!("there should be two windows") };
    assert_eq!((first.count, second.count, first.release), (2, 1, START + INTERVAL + DELAY));

    let root = store.seal(first.number).unwrap().root();
    assert_eq!(store.add(&[proof(4, START + 1), proof(5, START + INTERVAL)]).unwrap(), 1);
    let Proof { notice, to, ts, tag, .. } = &proofs[1];
    let [held] = store.held(Address::TWO, notice).unwrap()[..] else { panic!("there should be one proof") };
    let branch = store.seal(first.number).unwrap().branch(held.position).unwrap();
    assert_eq!(branch.root(Message::new(from(), *to, &notice.payload).leaf(*ts, tag)), root);
    assert_eq!([START, START + INTERVAL].map(|ts| store.audit(first.number, &key(ts)).unwrap()), [0, 2]);

    for (time, left) in [(first.release, 1), (first.release + 1, 0)] {
        store.prune(time).unwrap();
        assert_eq!(store.held(Address::TWO, notice).unwrap().len(), left);
        assert_eq!(store.audit(second.number, &key(START)).unwrap(), 2, "the other window keeps its notices");
    }
}

#[test]
fn a_store_of_another_version_or_kind_is_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let (newer, text) = (folder.path().join("newer"), folder.path().join("text"));
    rusqlite::Connection::open(&newer).unwrap().execute_batch("PRAGMA user_version = 2").unwrap();
    assert!(Store::open(&newer, from()).unwrap_err().to_string().contains("newer: it is of version 2"));
    std::fs::write(&text, "some notes").unwrap();
    assert!(Store::open(&text, from()).unwrap_err().to_string().contains("not a database"));
    assert_eq!(std::fs::read(&text).unwrap(), b"some notes");
}
