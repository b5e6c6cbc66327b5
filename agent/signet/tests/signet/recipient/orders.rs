//! Subscribing, and the settings.

use fulmar_chain::Mist;
use fulmar_chain::signet::Terms;
use fulmar_chain::testing::Cut;
use fulmar_ledger::Time;
use fulmar_signet::recipient::{Config, Error, Order, Recipient};
use serde_json::json;

use super::world::{DUE, TERMS, World, address, kinds};

#[tokio::test]
async fn a_bad_order_costs_nothing_and_says_why() {
    let world = World::new().await;
    let (recipient, before) = (world.open(), world.balance().await);
    for (order, cause) in [
        (Order { max_fee: Some(Mist(TERMS.fee - 1)), ..world.order() }, "the profile's fee is 1 SUI"),
        (Order { profile: world.topic, ..world.order() }, "Profile"),
        (Order { topics: [world.profile].into(), ..world.order() }, "Topic"),
        (Order { topics: [].into(), ..world.order() }, "1 to 16 topics"),
        (Order { witnesses: [world.topic].into(), ..world.order() }, "has no witness"),
        (Order { witnesses: [].into(), ..world.order() }, "EBadWitnesses"),
    ] {
        let error = recipient.subscribe(&world.wallet, &order).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(world.balance().await, before);

    let id =
        recipient.subscribe(&world.wallet, &Order { max_fee: Some(Mist(TERMS.fee)), ..world.order() }).await.unwrap();
    assert_eq!((before - world.balance().await) / TERMS.fee, 1);
    assert!(matches!(recipient.retract(&world.other, id).await, Err(Error::NotOurs { .. })));
    recipient.retract(&world.wallet, id).await.unwrap();
    assert_eq!((before - world.balance().await) / TERMS.fee, 0);
    assert_eq!(world.settle(&recipient).await[0]["reason"], "retracted");
}

#[tokio::test]
async fn terms_under_which_a_challenge_cannot_pay_are_refused() {
    for (terms, cause) in [
        (Terms { window: TERMS.sla + 1999, ..TERMS }, "in which to challenge"),
        (Terms { bond: TERMS.deposit + 1, ..TERMS }, "exceeds its deposit"),
    ] {
        let world = World::with(Time::Manual(1_800_000_000_000), terms).await;
        let error = world.open().subscribe(&world.wallet, &world.order()).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn subscribing_again_after_a_kill_pays_once() {
    for cut in [Cut::Request, Cut::Answer] {
        let world = World::new().await;
        let before = world.balance().await;
        world.killed_at(cut, world.open().subscribe(&world.wallet, &world.order())).await;
        let recipient = world.open();
        let id = recipient.subscribe(&world.wallet, &world.order()).await.unwrap();
        assert_eq!((before - world.balance().await) / TERMS.fee, 1);

        assert_ne!(recipient.subscribe(&world.wallet, &Order { again: true, ..world.order() }).await.unwrap(), id);
        assert_eq!(recipient.list(world.wallet.client()).await.unwrap().len(), 2);
    }
}

#[tokio::test]
async fn what_came_before_a_subscription_was_followed_is_not_challenged() {
    let world = World::new().await;
    let id = world.subscribe(&world.open()).await;
    let recipient = Recipient::open(&world.config, &world.file("another")).unwrap();
    let (ear, event) = (world.ear(&recipient), world.publish(b"x").await);
    assert!(!world.tell(&ear, &event.notification()));
    world.wait(&ear, event.ts + DUE + 1);
    recipient.follow(&world.wallet, id).await.unwrap();
    assert_eq!(kinds(&world.settle(&recipient).await), ["missing"]);
}

#[test]
fn bad_settings_are_refused_by_their_key() {
    let good = Config::at(address("1-1,10.0.0.2:31001"));
    let with = |key: &str, value| {
        let mut config = json!(good);
        config[key] = value;
        serde_json::from_value::<Config>(config).unwrap().validate().map_err(|error| error.to_string())
    };
    for (key, accepted, refused) in [
        ("address", json!("1-1,[::1]:1"), json!("1-1,0.0.0.0:31001")),
        ("address", json!("1-1,10.0.0.2:65535"), json!("1-1,10.0.0.2:0")),
        ("old_address", json!("1-1,10.0.0.2:31002"), json!("1-2,10.0.0.2:31001")),
        ("command", json!(["true"]), json!([])),
        ("command_timeout", json!("1h"), json!("1h 1ms")),
        ("command_timeout", json!("1ms"), json!("0s")),
        ("grace", json!("1m"), json!("1m 1ms")),
    ] {
        assert_eq!(with(key, accepted), Ok(()));
        assert!(with(key, refused).unwrap_err().starts_with(&format!("recipient.{key} ")), "{key}");
    }
    assert!(Config { output: Some("a".into()), command: Some(vec!["b".into()]), ..good }.validate().is_err());
}

#[test]
fn the_manual_has_every_key_with_its_default() {
    let manual = include_str!("../../../../../docs/recipient.md");
    let defaults = json!(Config::at(address("1-1,10.0.0.2:31001")));
    for (key, default) in defaults.as_object().unwrap() {
        let default = if default.is_null() || key == "address" { String::new() } else { format!(" `{default}` |") };
        assert!(manual.contains(&format!("\n| `{key}` |{default}")), "{key}");
    }
}

#[test]
fn a_store_of_a_later_version_is_left_alone() {
    let (folder, config) = (tempfile::tempdir().unwrap(), Config::at(address("1-1,10.0.0.2:31001")));
    drop(Recipient::open(&config, folder.path()).unwrap());
    let file = rusqlite::Connection::open(folder.path().join("recipient/state.sqlite")).unwrap();
    file.pragma_update(None, "user_version", 2).unwrap();
    assert!(matches!(Recipient::open(&config, folder.path()), Err(Error::Version { found: 2, .. })));
}
