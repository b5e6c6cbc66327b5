//! The store. `tests/ledger.bats` kills the real process.

use std::fs;
use std::path::Path;

use fulmar_ledger::{Error, Ledger, Options, Time};
use sui_sdk_types::Address;

use crate::rig::*;
use crate::toy::BOARD;

fn stored(path: &Path) -> Options {
    Options { store: Some(path.into()), ..options() }
}

#[tokio::test]
async fn objects_results_and_the_clock_outlive_the_process() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ledger.db");
    let rig = Rig::with(stored(&path));
    let alice = rig.user(1);
    let transaction = rig.build(&alice, |p| p.keep_new(|p| p.split(5)));
    let effects = rig.submit(&alice, &transaction).await.unwrap();
    rig.ledger.set_time(START + 9).unwrap();
    let objects = rig.ledger.chain().objects().unwrap();
    let id = rig.ledger.chain().id();
    drop(rig);

    let rig = Rig::with(Options { time: Time::Manual(START - 1000), ..stored(&path) });
    assert_eq!(rig.submit(&alice, &transaction).await.unwrap(), effects);
    assert_eq!(rig.ledger.chain().objects().unwrap(), objects);
    assert_eq!(rig.ledger.now_ms(), START + 9);
    assert_eq!(rig.ledger.chain().id(), id);
    rig.succeeds(&alice, |p| p.on_board("look", 1, &[])).await;
}

#[test]
fn a_new_package_is_published_into_an_old_store_by_its_admin() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ledger.db");
    drop(Ledger::spawn(Options { packages: vec![], admin: Address::THREE, ..stored(&path) }).unwrap());
    assert!(matches!(Ledger::spawn(Options { admin: Address::TWO, ..stored(&path) }), Err(Error::OtherAdmin(_))));
    let ledger = Ledger::spawn(stored(&path)).unwrap();
    let chain = ledger.chain();
    let init = chain.transaction(chain.object(BOARD).unwrap().unwrap().previous_transaction()).unwrap().unwrap();
    assert_eq!(init.transaction.sender, Address::THREE);
}

#[test]
fn a_store_in_use_from_the_future_or_of_another_program_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let [ours, foreign, text] = ["ours", "foreign", "text"].map(|name| folder.path().join(name));
    for _ in ["new", "reopened"] {
        let _running = Ledger::spawn(stored(&ours)).unwrap();
        assert!(matches!(Ledger::spawn(stored(&ours)), Err(Error::InUse(_))));
    }
    rusqlite::Connection::open(&ours).unwrap().pragma_update(None, "user_version", 2).unwrap();
    rusqlite::Connection::open(&foreign).unwrap().execute_batch("CREATE TABLE t (x)").unwrap();
    fs::write(&text, "[chain]\n".repeat(100)).unwrap();
    for (path, words) in [(ours, "newer fulmar"), (foreign, "not a ledger's store"), (text, "not a ledger's store")] {
        let before = fs::read(&path).unwrap();
        let error = Ledger::spawn(stored(&path)).err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
        assert_eq!(fs::read(&path).unwrap(), before);
    }
}
