//! When a bond is staked, and when the deposit is claimed.

use fulmar_chain::signet::State;
use fulmar_chain::testing::Cut;
use fulmar_signet::recipient::Config;

use super::world::{DUE, SUI, TERMS, World, address, kinds, packet, source};

#[tokio::test]
async fn a_silent_notifier_is_challenged_and_loses_its_deposit_each_at_the_first_moment() {
    let world = World::new().await;
    let recipient = world.open();
    let (before, ear, id) = (world.balance().await, world.ear(&recipient), world.subscribe(&recipient).await);
    let event = world.publish(b"x").await;
    world.wait(&ear, event.ts + DUE);
    assert!(world.settle(&recipient).await.is_empty());
    world.wait(&ear, event.ts + DUE + 1);
    let lines = world.settle(&recipient).await;
    assert_eq!(kinds(&lines), ["missing", "challenged"]);
    assert!(lines[0]["watched"] == true && lines[0]["data"] == "x");

    let (recipient, deadline) = (world.open(), lines[1]["deadline_ms"].as_u64().unwrap());
    world.ledger.set_time(deadline).unwrap();
    assert!(world.settle(&recipient).await.is_empty());
    world.ledger.set_time(deadline + 1).unwrap();
    let lines = world.settle(&recipient).await;
    assert_eq!(kinds(&lines), ["claimed"]);
    assert_eq!(lines[0]["amount"], TERMS.deposit + TERMS.fee + TERMS.bond);
    assert_eq!(world.reader().subscription(id).await.unwrap().state, State::Claimed);
    assert!((TERMS.deposit - SUI..TERMS.deposit).contains(&(world.balance().await - before)), "the deposit less gas");
}

#[tokio::test]
async fn lateness_goes_by_the_arrival_however_late_it_is_read() {
    for (delay, expected) in [(DUE, &["notification"][..]), (DUE + 1, &["late", "challenged"])] {
        let world = World::new().await;
        let recipient = world.open();
        let (ear, _) = (world.ear(&recipient), world.subscribe(&recipient).await);
        let event = world.publish(b"x").await;
        world.ledger.set_time(event.ts + 3 * DUE).unwrap();
        assert!(world.settle(&recipient).await.is_empty(), "the socket has not been read");
        let packet = packet(source(), world.config.address, &event.notification());
        ear.hear([(&packet[..], event.ts + delay)], event.ts + 3 * DUE).unwrap();
        assert_eq!(kinds(&world.settle(&recipient).await), expected);
    }
}

#[tokio::test]
async fn a_recipient_that_was_down_keeps_its_bond_unless_told_to_stake_it() {
    for challenge_unwatched in [false, true] {
        let mut world = World::new().await;
        world.config.challenge_unwatched = challenge_unwatched;
        let recipient = world.open();
        let (_, id) = (world.ear(&recipient), world.subscribe(&recipient).await);
        let (event, before) = (world.publish(b"x").await, world.balance().await);
        let evidence = world.prove(&event).await;
        world.ledger.set_time(event.ts + 1).unwrap();
        let ear = world.ear(&recipient);
        world.wait(&ear, event.ts + DUE + 1);
        if challenge_unwatched {
            assert_eq!(kinds(&world.settle(&recipient).await), ["missing", "challenged"]);
            world.dispute(id, &event, &evidence).await;
        }
        world.wait(&ear, event.ts + TERMS.window);
        assert_eq!(kinds(&world.settle(&recipient).await), [if challenge_unwatched { "defeated" } else { "missing" }]);
        assert_eq!(before - world.balance().await >= TERMS.bond, challenge_unwatched);
    }
}

#[tokio::test]
async fn no_more_bonds_are_staked_than_allowed() {
    for (challenge, max_challenges, staked) in [(true, 16, 3), (true, 2, 2), (false, 16, 0)] {
        let mut world = World::new().await;
        world.config = Config { challenge, max_challenges, ..world.config };
        let recipient = world.open();
        let (ear, id) = (world.ear(&recipient), world.subscribe(&recipient).await);
        let events = [world.publish(b"1").await, world.publish(b"2").await, world.publish(b"3").await];
        world.wait(&ear, events[0].ts + DUE + 1);
        assert_eq!(kinds(&world.settle(&recipient).await), [vec!["missing"; 3], vec!["challenged"; staked]].concat());
        world.tell(&ear, &events[2].notification());
        assert_eq!(kinds(&world.settle(&recipient).await), ["late"]);
        assert_eq!(world.reader().subscription(id).await.unwrap().open, staked as u64);
    }
}

#[tokio::test]
async fn a_challenge_is_sent_only_while_the_chains_clock_allows_it() {
    let window = TERMS.window;
    for (age, sent) in [(TERMS.sla, false), (TERMS.sla + 1, true), (window, true), (window + 1, false)] {
        let world = World::new().await;
        let recipient = world.open();
        let (ear, _) = (world.ear(&recipient), world.subscribe(&recipient).await);
        let event = world.publish(b"x").await;
        ear.hear([], event.ts + DUE + 1).unwrap();
        world.ledger.set_time(event.ts + age).unwrap();
        assert_eq!(kinds(&world.settle(&recipient).await).contains(&"challenged"), sent, "{age}");
        world.ledger.set_time(event.ts + age + 1).unwrap();
        assert_eq!(kinds(&world.settle(&recipient).await) == ["challenged"], age == TERMS.sla, "{age}");
    }
}

#[tokio::test]
async fn a_kill_in_the_middle_of_a_challenge_stakes_one_bond() {
    for cut in [Cut::Request, Cut::Answer] {
        let world = World::new().await;
        let recipient = world.open();
        let (ear, _) = (world.ear(&recipient), world.subscribe(&recipient).await);
        let (event, before) = (world.publish(b"x").await, world.balance().await);
        world.wait(&ear, event.ts + DUE + 1);
        recipient.compare(world.wallet.client()).await.unwrap();
        world.killed_at(cut, recipient.contest(&world.wallet)).await;

        let recipient = world.open();
        let lines = [world.settle(&recipient).await, world.settle(&recipient).await].concat();
        assert_eq!(kinds(&lines), ["missing", "challenged"]);
        assert_eq!((before - world.balance().await) / TERMS.bond, 1);
    }
}

#[tokio::test]
async fn a_challenge_made_by_hand_is_followed_to_its_claim() {
    let mut world = World::new().await;
    world.config.challenge = false;
    let recipient = world.open();
    let (ear, id) = (world.ear(&recipient), world.subscribe(&recipient).await);
    let event = world.publish(b"x").await;
    world.tell(&ear, &event.notification());
    let refusal = recipient.challenge(&world.wallet, id, event.id).await.unwrap_err().to_string();
    assert!(refusal.contains("ESlaRunning"), "{refusal}");
    world.wait(&ear, event.ts + DUE);
    world.open().challenge(&world.wallet, id, event.id).await.unwrap();
    world.wait(&ear, event.ts + TERMS.window);
    assert_eq!(kinds(&world.settle(&recipient).await), ["notification", "challenged", "claimed"]);
}

#[tokio::test]
async fn after_a_move_each_event_is_expected_at_the_address_of_its_time() {
    let mut world = World::new().await;
    let (old, new) = (world.config.address, address("1-ff00:0:113,[fd00::3]:31001"));
    let id = world.subscribe(&world.open()).await;
    world.config.address = new;
    let recipient = world.open();
    let ear = world.ear(&recipient);
    recipient.move_here(&world.wallet, id).await.unwrap();
    let summary = recipient.summary(world.wallet.client(), id).await.unwrap();
    assert_eq!((summary.address, summary.proposed, summary.listening), (Some(old), Some(new), false));

    world.send(|calls| calls.accept_address(id, new)).await;
    let first = world.publish(b"to the old address").await;
    world.wait(&ear, first.ts + 1);
    let second = world.publish(b"to the new one").await;
    world.wait(&ear, second.ts + DUE + 1);
    let lines = world.settle(&recipient).await;
    assert_eq!(kinds(&lines), ["missing", "missing", "challenged"]);
    assert!(lines[0]["watched"] == false && lines[2]["event"] == second.id.to_string());
}
