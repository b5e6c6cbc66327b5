//! A change of master key, as two routers with separate state folders and a running issuer see it.

use std::fs;
use std::time::Duration;

use fulmar_endhost::Reservation;
use fulmar_hummingbird::{Keyring, RotateError};
use fulmar_keys::{KeyRecord, MasterKeys};
use fulmar_wire::UnixTime;

use crate::world::*;

const NOW: UnixTime = UnixTime::from_secs(START);
const MINUTE: Duration = Duration::from_secs(60);

fn keyring(world: &World, state: &str) -> Keyring {
    Keyring::new(&world.site.config_dir, &world.folder.path().join(state), AS)
}

/// Notes the current key in a router's state folder, as its start does.
fn start_router(world: &World, state: &str) {
    let (_, record) = keyring(world, state).load(NOW).unwrap();
    fs::create_dir_all(world.folder.path().join(state)).unwrap();
    record.save(&KeyRecord::path(&world.folder.path().join(state), AS)).unwrap();
}

fn honours(world: &World, state: &str, Reservation { terms, key, .. }: &Reservation) -> bool {
    let (keys, record) = keyring(world, state).load(NOW).unwrap();
    let secrets = world.site.schedule.secrets(record.master_for(&keys, terms.starts_at(), NOW));
    secrets.reservation_key(terms).expose() == key.expose()
}

/// Sells a reservation 500 s ahead, changes the key, and sells one to either side of it.
async fn sell_across(change: impl FnOnce(&World)) -> (World, Vec<Reservation>) {
    let world = World::new().await;
    ["state", "sibling"].iter().for_each(|state| start_router(&world, state));
    let (mut seller, _) = world.seller();
    tend(&mut seller).await;
    world.request(slice(500, 600, 1024)).await;
    seller.answer().await.unwrap();
    change(&world);
    for start in [400, 700] {
        world.request(slice(start, start + 100, 1024)).await;
        seller.answer().await.unwrap();
    }
    let delivered = world.delivered().await;
    assert_eq!(delivered.len(), 3);
    (world, delivered)
}

#[tokio::test]
async fn the_record_beside_the_keys_makes_both_routers_agree() {
    let rotate = |world: &World| {
        assert_eq!(keyring(world, "state").rotate(MINUTE, NOW).unwrap().as_secs(), START + 501);
    };
    let (world, delivered) = sell_across(rotate).await;
    assert!(delivered.iter().all(|it| honours(&world, "state", it) && honours(&world, "sibling", it)));

    let ends = UnixTime::from_secs(START + 501 + 86_400);
    assert!(matches!(keyring(&world, "state").rotate(MINUTE, NOW), Err(RotateError::UnderWay(end)) if end == ends));

    fs::remove_file(KeyRecord::path_beside(&world.site.config_dir)).unwrap();
    assert!(!honours(&world, "sibling", &delivered[0]));
}

#[tokio::test]
async fn a_change_by_hand_is_settled_by_whoever_sees_it_first() {
    let by_hand = |world: &World| {
        let master1 = MasterKeys::load(&world.site.config_dir).unwrap().master0;
        MasterKeys { master1, ..MasterKeys::generate().unwrap() }.replace(&world.site.config_dir).unwrap();
    };
    let (world, delivered) = sell_across(by_hand).await;
    assert!(delivered.iter().all(|it| honours(&world, "state", it)));
}

#[tokio::test]
async fn a_rotation_that_was_cut_short_changes_nothing_and_can_be_done_again() {
    let world = World::new().await;
    let (ring, old) = (keyring(&world, "state"), world.grant((0, 1), slice(0, 100, 512)).unwrap());
    assert_eq!(ring.rotate(MINUTE, NOW).unwrap().as_secs(), START + 61);
    let keys = world.site.config_dir.join("keys");
    fs::copy(keys.join("master1.key"), keys.join("master0.key")).unwrap();

    assert_eq!(ring.load(NOW).unwrap().1.activation(NOW), None);
    assert!(honours(&world, "state", &old));
    assert_eq!(ring.rotate(2 * MINUTE, NOW).unwrap().as_secs(), START + 121);
    assert!(honours(&world, "sibling", &old));
}
