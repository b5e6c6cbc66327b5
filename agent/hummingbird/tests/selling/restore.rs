//! A store that has gone back to an earlier state, with and without a hold.

use std::fs;
use std::path::Path;

use fulmar_hummingbird::GrantError;
use fulmar_wire::UnixTime;

use crate::world::*;

const fn at(second: u64) -> UnixTime {
    UnixTime::from_secs(START + second)
}

fn replace_folder(from: &Path, to: &Path) {
    let _ = fs::remove_dir_all(to);
    fs::create_dir(to).unwrap();
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

/// The store has the stock, and has forgotten a delivery. A second request waits.
async fn after_a_restore() -> World {
    let world = World::new().await;
    let backup = world.folder.path().join("backup");
    world.stock().await;
    replace_folder(&world.site.state_dir, &backup);
    world.request(slice(0, 100, 1024)).await;
    world.seller().0.answer().await.unwrap();
    replace_folder(&backup, &world.site.state_dir);
    world.request(slice(0, 100, 1024)).await;
    world
}

async fn delivered_ids(world: &World) -> Vec<u32> {
    world.delivered().await.iter().map(|it| it.terms.res_id.get()).collect()
}

#[tokio::test]
async fn without_a_hold_two_buyers_get_one_res_id() {
    let world = after_a_restore().await;
    world.seller().0.answer().await.unwrap();
    assert_eq!(delivered_ids(&world).await, [0, 0]);
}

#[tokio::test]
async fn a_held_issuer_delivers_and_lists_only_what_starts_after_the_hold() {
    let world = after_a_restore().await;
    world.store().hold(at(2 * LOT)).unwrap();
    let (mut seller, shop) = world.seller();
    seller.answer().await.unwrap();
    tend(&mut seller).await;
    assert_eq!(delivered_ids(&world).await, [0]);
    assert_eq!(world.shelf(link(1, false)).await.len(), 0);
    assert_eq!((shop.status().refused, shop.status().held_until), (1, Some(at(2 * LOT))));

    world.set_time(LOT);
    tend(&mut seller).await;
    assert_eq!(world.on_sale(link(1, false), [2 * LOT - 1, 2 * LOT]).await, [0, 9000]);
    world.request(slice(2 * LOT, 2 * LOT + 100, 1024)).await;
    seller.answer().await.unwrap();
    assert_eq!(world.delivered().await.len(), 2);
}

#[tokio::test]
async fn a_hold_refuses_earlier_grants_never_shrinks_and_ends_by_itself() {
    let world = World::new().await;
    world.grant((0, 1), slice(0, 60, 512)).unwrap();
    let store = world.store();
    for end in [100, 50] {
        store.hold(at(end)).unwrap();
    }
    assert!(matches!(world.grant((0, 1), slice(99, 160, 512)), Err(GrantError::Held(until)) if until == at(100)));
    // A new master key must not take over from reservations that the store has lost.
    assert_eq!(store.latest_start(at(0)).unwrap(), Some(at(100)));
    world.grant((0, 1), slice(100, 160, 512)).unwrap();
    assert_eq!(store.held_until(at(100)).unwrap(), None);

    fs::write(store.hold_file(), "{").unwrap();
    assert!(matches!(world.grant((0, 1), slice(200, 260, 512)), Err(GrantError::Store(_))));
}
