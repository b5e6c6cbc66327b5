//! Which requests are answered, with what, and when not.

use std::time::Duration;

use fulmar_chain::testing::{Cut, Proxy};
use fulmar_hummingbird::sealed::{DeliveryKey, SealError, seal};
use fulmar_keys::MasterKeys;
use fulmar_wire::Bandwidth;

use crate::world::*;

#[tokio::test]
async fn one_transaction_answers_all_but_a_bad_request_with_the_lowest_free_ids() {
    let world = World::new().await;
    world.stock().await;
    world.grant((0, 1), slice(0, 100, 512)).unwrap();
    world.request(slice(0, 100, 1024)).await;
    let bad = world.request_with((1, 0), slice(300, 400, 1024), &[0; 32]).await;
    world.request(slice(0, 100, 2048)).await;
    world.request(slice(100, 200, 1024)).await;

    let proxy = Proxy::start(world.ledger.address()).await.unwrap();
    let (mut seller, shop) = world.seller_at(&proxy.url());
    for _ in 0..2 {
        seller.answer().await.unwrap();
    }
    assert_eq!((shop.status().delivered, shop.status().refused, proxy.transactions().len()), (3, 1, 1));
    let delivered = world.delivered().await;
    let got: Vec<_> = delivered.iter().map(|it| (it.terms.res_id.get(), it.bandwidth)).collect();
    assert_eq!(got, [(1, 1024), (2, 2048), (0, 1024)].map(|(id, kbps)| (id, Bandwidth::from_kbps(kbps))));
    let secrets = world.site.schedule.secrets(&MasterKeys::load(&world.site.config_dir).unwrap().master0);
    assert!(delivered.iter().all(|it| it.key.expose() == secrets.reservation_key(&it.terms).expose()));
    assert_eq!(world.grant((0, 1), slice(0, 200, 256)).unwrap().terms.res_id.get(), 3);

    assert_eq!(world.store().read(Default::default()).unwrap().sales().count(), 3);
    assert!(world.reader().request(AS, bad).await.unwrap().is_some());
    world.set_time(400);
    seller.answer().await.unwrap();
    assert_eq!(world.reader().inbox(AS).await.unwrap(), []);
}

/// The deadline is at 30 s, and the last quarter of that is too late.
#[tokio::test]
async fn no_key_is_sent_close_to_the_deadline_even_if_it_was_signed_before_a_crash() {
    for (second, sent) in [(22, 1), (23, 0), (31, 0)] {
        let world = World::new().await;
        world.stock().await;
        world.request(slice(0, 100, 1024)).await;
        let proxy = Proxy::start(world.ledger.address()).await.unwrap();
        proxy.fail(Cut::Request);
        let mut seller = world.seller_at(&proxy.url()).0;
        tokio::select! {
            outcome = seller.answer() => panic!("{outcome:?}"),
            () = until(async || proxy.cuts() > 0) => drop(seller),
        }

        world.set_time(second);
        let proxy = Proxy::start(world.ledger.address()).await.unwrap();
        world.seller_at(&proxy.url()).0.answer().await.unwrap();
        assert_eq!((proxy.transactions().len(), world.delivered().await.len()), (sent, sent), "at {second} s");
    }
}

/// The node shows the second of the request. An issuer that knows no better publishes the key, whatever the true time.
#[tokio::test]
async fn no_key_is_sent_late_through_a_node_that_lags() {
    for (own_time, sent) in [(START - 3600, 1), (START + 23, 0)] {
        let mut world = World::new().await;
        world.stock().await;
        world.request(slice(0, 100, 1024)).await;
        world.site.clock_offset = clock_at(own_time);
        let proxy = Proxy::start(world.ledger.address()).await.unwrap();
        let (mut seller, shop) = world.seller_at(&proxy.url());
        seller.answer().await.unwrap();
        assert_eq!((proxy.transactions().len(), world.delivered().await.len()), (sent, sent));
        assert_eq!(shop.status().refused, u64::from(sent == 0));
    }
}

#[tokio::test]
async fn an_event_wakes_the_role_long_before_it_would_poll() {
    let mut world = World::new().await;
    world.site.config.answer_time = Duration::from_secs(3600);
    world.site.config.poll = Duration::from_secs(1800);
    let (seller, shop) = world.seller();
    let buy = async {
        until(async || shop.status().listings == 4).await;
        for count in 1..=3 {
            world.request(slice(0, 100, 1024)).await;
            until(async || shop.status().delivered == count).await;
        }
    };
    tokio::select! {
        never = seller.run() => match never {},
        () = buy => assert_eq!(shop.status().last_error, None),
    }
}

#[tokio::test]
async fn a_delivery_opens_only_whole_with_its_key_and_for_its_request() {
    let world = World::new().await;
    let reservation = world.grant((0, 1), slice(0, 100, 512)).unwrap();
    let sealed = seal(&reservation, &world.key.public_key(), 7).unwrap();
    let stored: DeliveryKey = serde_json::from_value(serde_json::json!(world.key)).unwrap();
    assert_eq!(serde_json::json!(stored.open(&sealed, 7).unwrap()), serde_json::json!(reservation));

    assert_eq!(world.key.open(&sealed, 8).unwrap_err(), SealError::Unreadable);
    assert_eq!(DeliveryKey::generate().open(&sealed, 7).unwrap_err(), SealError::Unreadable);
    for place in 0..sealed.len() {
        let mut damaged = sealed.clone();
        damaged[place] ^= 2;
        assert!(world.key.open(&damaged, 7).is_err() && world.key.open(&sealed[..place], 7).is_err());
    }
    assert_eq!(seal(&reservation, &[0; 32], 7), Err(SealError::BadKey));
}

#[tokio::test]
async fn a_request_that_can_soon_be_swept_goes_apart_and_one_not_on_record_gets_nothing() {
    let mut world = World::new().await;
    world.stock().await;
    for (start, end) in [(0, 10), (10, 100), (100, 200)] {
        world.request(slice(start, end, 1024)).await;
    }
    let proxy = Proxy::start(world.ledger.address()).await.unwrap();
    world.seller_at(&proxy.url()).0.answer().await.unwrap();
    assert_eq!((proxy.transactions().len(), world.delivered().await.len()), (2, 3));

    world.request(slice(300, 400, 1024)).await;
    world.site.state_dir.push("another");
    let (mut seller, shop) = world.seller();
    seller.answer().await.unwrap();
    assert_eq!((shop.status().delivered, shop.status().refused), (0, 1));
}
